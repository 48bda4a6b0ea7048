"""`rp.scan` equals `lax.scan` in particular cases, and keeps its bounds on memory."""

import os
import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify
from numpy.testing import assert_allclose

import rnnpred as rp
from rnnpred.loops.scan import scan_first


def smoothed(scan, decay, xs, init=0.0):
    return scan(lambda s, x: (decay * s + x, s), init, xs)


XS = np.float32(np.random.default_rng(0).normal(size=(12, 40)))


def test_outside_jit_a_step_and_its_gradient_compile_once(compilations):
    def step(s, x):
        return jnp.tanh(s + x), s

    def both(xs):
        return rp.scan(step, 0.0, xs)[1], jax.grad(lambda xs: rp.scan(step, 0.0, xs)[0])(xs)

    both(XS[0])
    compilations.clear()
    ys, slopes = both(XS[1])
    assert not compilations
    assert_allclose(ys, lax.scan(step, 0.0, XS[1])[1], atol=1e-6)
    assert_allclose(slopes, jax.grad(lambda xs: lax.scan(step, 0.0, xs)[0])(XS[1]), atol=1e-6)


def test_what_depends_on_no_run_stays_unmapped():
    def count(xs):
        return rp.scan(lambda c, x: ((c[0] + 1, c[1] + x), None), (0, 0.0), xs)[0]

    assert jax.vmap(count, out_axes=(None, 0))(XS)[0] == 40


def test_a_linear_loop_transposes():
    ours, theirs = (
        jax.linear_transpose(lambda xs, s=scan: smoothed(s, 0.9, xs)[1], XS[0])(XS[1])[0]
        for scan in (rp.scan, lax.scan)
    )
    assert_allclose(ours, theirs, atol=1e-5)


def test_a_custom_gradient_is_obeyed():
    @jax.custom_vjp
    def straight(x):
        return jnp.round(x)

    straight.defvjp(lambda x: (jnp.round(x), None), lambda _, g: (g,))
    slopes = jax.grad(lambda xs: rp.scan(lambda s, x: (s + straight(x), None), 0.0, xs)[0])(XS[0])
    assert_allclose(slopes, 1)


@pytest.mark.parametrize("runs", [3, 40])
def test_each_run_stops_at_its_own_length_also_under_grad(runs):
    lengths = np.int32(np.arange(runs) * 7 % 41)

    def masked(step, init, xs, n):
        def guarded(s, now):
            later, y = step(s, now[1])
            return jnp.where(now[0] < n, later, s), jnp.where(now[0] < n, y, 0)

        return lax.scan(guarded, init, (jnp.arange(40), xs))

    def found(scan):
        def loss(decay, n):
            last, ys = smoothed(lambda *args: scan(*args, n), decay, XS[0], jnp.float32(1))
            return last + (ys**2).sum()

        return jax.jit(jax.vmap(jax.value_and_grad(loss), (None, 0)))(0.8, lengths)

    assert_allclose(found(scan_first), found(masked), rtol=1e-4)


def test_reset_carry_keeps_its_first_value_if_no_step_runs():
    def run(step_count):
        return scan_first(lambda s, x: (jnp.float32(2), x), jnp.float32(1), XS[0], step_count)[0]

    assert jax.vmap(run)(np.int32([0, 1, 40])).tolist() == [1, 2, 2]


def test_a_gradient_keeps_few_states():
    def loss(decay, xs):
        return rp.scan(lambda m, x: (decay * m + x, None), jnp.zeros((30, 30)), xs)[0].sum()

    compiled = jax.jit(jax.grad(loss)).lower(0.5, jnp.zeros(100_000)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 0.02 * 100_000 * 900 * 4


def test_effects_and_names_of_axes_are_left_to_lax():
    seen = []
    rp.scan(lambda s, x: (s, jax.debug.callback(seen.append, x, ordered=True)), 0, XS[0])
    jax.effects_barrier()
    assert_allclose(seen, XS[0])

    def total(xs):
        return rp.scan(lambda s, x: (s + lax.psum(x, "runs"), None), 0.0, xs)[0]

    assert_allclose(jax.vmap(total, axis_name="runs")(XS), XS.sum(), atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((lambda s, x: (jnp.zeros(2), x), 0.0, XS[0]), "carry input and carry output"),
        ((lambda s, x: s, 0.0, XS[0]), "must be a pair"),
        ((lambda s, x: (s, x), 0.0, (XS[0], XS[:, 0])), "different leading axis"),
        ((lambda s, x: (s, x), 0.0, None), "no values to scan over"),
    ],
)
def test_mistakes_get_the_messages_of_lax(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rp.scan(*arguments)


def test_without_inputs_and_with_no_runs():
    last, ys = rp.scan(lambda s, _: (s + 1, s), 0, length=20, reverse=True)
    assert (last, ys.tolist()) == (20, list(range(20))[::-1])
    assert jax.vmap(lambda xs: smoothed(rp.scan, 0.5, xs)[1])(XS[:0]).shape == (0, 40)


def test_the_switch_leaves_everything_to_lax(monkeypatch):
    def traced():
        model = rp.preset("nlms", order=3)
        return str(
            jax.make_jaxpr(lambda x: (smoothed(rp.scan, 0.5, x), rp.predict(model, x)))(XS[0])
        )

    monkeypatch.setenv("RNNPRED_PLAIN_SCAN", "1")
    plain = traced()
    monkeypatch.delenv("RNNPRED_PLAIN_SCAN")
    jax.clear_caches()
    assert "rnnpred_loop" not in plain
    assert "rnnpred_loop" in traced()


SHARDED = """
import jax, numpy as np, rnnpred as rp
from jax.sharding import PartitionSpec as P

xs = np.float32(np.random.default_rng(0).normal(size=(24, 50)))
model = rp.preset("rls", order=3)

def own(x):
    return rp.scan(lambda s, v: (0.5 * s + v, s), 0.0, x)[1]

def slope(x):
    return jax.grad(lambda x: (own(x) ** 2).sum())(x)

for run in own, slope, lambda x: rp.predict(model, x).error:
    mesh = jax.make_mesh((2,), ("runs",), (jax.sharding.AxisType.Auto,))
    spec = P("runs")
    sharded = jax.jit(jax.shard_map(jax.vmap(run), mesh=mesh, in_specs=spec, out_specs=spec))
    np.testing.assert_allclose(sharded(xs), jax.vmap(run)(xs), atol=1e-3)
    placed = jax.device_put(xs, jax.NamedSharding(mesh, P("runs")))
    np.testing.assert_allclose(jax.jit(jax.vmap(run))(placed), jax.vmap(run)(xs), atol=1e-3)
"""


@pytest.mark.slow
def test_over_several_devices():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    done = subprocess.run([sys.executable, "-c", SHARDED], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-2000:]


def assert_same_results(function, *args):
    """`function` takes the scan first."""
    actual, expected = (jax.tree.leaves(function(scan, *args)) for scan in (rp.scan, lax.scan))
    for x, y in zip(actual, expected, strict=True):
        assert_allclose(x, y, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    "transform", [lambda f: f, jax.jit, jax.grad], ids=["eager", "jit", "grad"]
)
def test_checkify_finds_errors_inside_the_loop(transform):
    def run(xs):
        return rp.scan(lambda s, x: (s + jnp.log(x), None), 0.0, xs)[0]

    checked = checkify.checkify(transform(run), checkify.float_checks)
    assert checked(np.abs(XS[0]))[0].get() is None
    assert "nan generated by primitive: log" in checked(XS[0])[0].get()


def test_debug_nans_raises_inside_the_loop():
    with jax.debug_nans(True), pytest.raises(FloatingPointError):
        jax.jit(lambda xs: rp.scan(lambda s, x: (s + jnp.log(x), None), 0.0, xs)[0])(XS[0])


@pytest.mark.parametrize("shape", ["runs, time", "runs, 40", "12, time"])
def test_export_with_symbolic_shapes(shape):
    def run(scan, xs):
        def loss(x):
            return jnp.sum(smoothed(scan, 0.5, x)[1] ** 2)

        spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), xs.dtype)
        return jax.export.export(jax.jit(jax.vmap(jax.value_and_grad(loss))))(spec).call(xs)

    assert_same_results(run, XS)


def test_integer_product_beside_a_padded_carry():
    def step(m, x):
        counts = jnp.int32(m > 0) @ jnp.arange(20, dtype=jnp.int32)
        return m / 2 + jnp.outer(m @ jnp.sin(x * XS[0, :20]), XS[1, :20]) / 9, counts

    assert_same_results(lambda scan: scan(step, np.resize(XS, (20, 20)), XS[2]))


def test_zero_times_infinity_in_a_sum_is_nan():
    def step(s, x):
        return s, jnp.sum(jnp.concatenate([jnp.zeros(2), x[2:]]) * x)

    assert np.isnan(rp.scan(step, 0.0, np.full((20, 4), np.inf, np.float32))[1]).all()


def test_padded_carry_keeps_the_sign_of_zero():
    def step(m, x):
        return -m, m @ jnp.full(20, x)

    assert_same_results(lambda scan: 1 / scan(step, jnp.zeros((20, 20)), XS[0, :21])[0])


def test_result_beside_a_batched_one_in_cond_stays_unbatched():
    def count(xs):
        def step(c, x):
            return lax.cond(c[0] < 5, lambda: (c[0] + 1, c[1] + x), lambda: c), None

        return rp.scan(step, (0, 0.0), xs)[0]

    assert jax.vmap(count, out_axes=(None, 0))(XS)[0] == 5


def test_custom_rule_may_scan_values_and_tangents_together():
    def differentiate(scan, xs):
        @jax.custom_jvp
        def total(xs):
            return scan(lambda s, x: (jnp.tanh(s + x), None), 0.0, xs)[0]

        @total.defjvp
        def total_jvp(primals, tangents):
            def step(carry, x):
                return jax.jvp(lambda s, x: jnp.tanh(s + x), *zip(carry, x, strict=True)), None

            return scan(step, (0.0, 0.0), (*primals, *tangents))[0]

        return jax.grad(total)(xs)

    assert_same_results(differentiate, XS[0])


def test_zero_tangent_of_a_custom_rule_stays_symbolic_when_linearized():
    floor = jax.custom_jvp(jnp.floor)
    floor.defjvp(lambda xs, ts: (floor(*xs), jnp.zeros_like(*ts)))

    def differentiate(scan):
        def run(w):
            return scan(lambda s, x: (s / 2 + jnp.sqrt(floor(w)) + w * x, None), 0.0, XS[0])[0]

        slope = jax.linearize(run, 0.5)[1](1.0)
        assert np.isfinite(slope)
        return slope, jax.jvp(run, (0.5,), (1.0,))

    assert_same_results(differentiate)


def test_loop_without_a_carry_or_any_cotangent():
    discard_gradient = jax.custom_vjp(lambda x: x)
    discard_gradient.defvjp(lambda x: (x, None), lambda _, g: (None,))

    def compute_loss(xs):
        ys = jax.vmap(lambda x: rp.scan(lambda _, v: (None, 2 * v), None, x)[1])(xs)
        return jnp.sum(discard_gradient(ys) + xs)

    assert_allclose(jax.grad(compute_loss)(XS), 1)


def test_effects_of_a_backward_function_run_at_each_step():
    cotangents = []
    observe = jax.custom_vjp(lambda x: x)
    observe.defvjp(
        lambda x: (x, None), lambda _, g: (jax.debug.callback(cotangents.append, g) or g,)
    )
    jax.grad(lambda xs: rp.scan(lambda s, x: (s + observe(x), None), 0.0, xs)[0])(XS[0])
    jax.effects_barrier()
    assert_allclose(cotangents, np.ones(40))


def map_over_grid(function):
    return jax.jit(jax.vmap(jax.vmap(function, (None, 0)), (0, None)))


@pytest.mark.parametrize("setting_count", [2, 7, 30])
def test_nested_vmap_pairs_each_setting_with_each_signal(setting_count):
    def run(scan, decays):
        def step(decay, carry, x):
            return (decay * carry[0] + x, carry[1] + x, carry[2] * decay), carry

        return map_over_grid(lambda d, xs: scan(partial(step, d), (0.0, 0.0, 1.0), xs))(
            decays, XS[:3]
        )

    assert_same_results(run, np.linspace(0, 0.9, setting_count, dtype=np.float32))


@pytest.mark.parametrize(("setting_count", "signal_count"), [(500, 100), (50, 4)])
def test_nested_vmap_needs_at_most_twice_the_memory_of_lax(setting_count, signal_count):
    def measure_bytes(scan):
        run = map_over_grid(lambda decay, xs: smoothed(scan, decay, xs)[0])
        shapes = [(setting_count,), (signal_count, 160_000)]
        compiled = run.lower(*(jax.ShapeDtypeStruct(s, np.float32) for s in shapes)).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    assert measure_bytes(rp.scan) < 2 * measure_bytes(lax.scan)


def test_nested_vmap_of_predict_holds_each_signal_a_few_times():
    run = map_over_grid(lambda eta, x: rp.predict(rp.preset("nlms", eta=eta), x).state.weights)
    signals = jax.ShapeDtypeStruct((100, 160_000), np.float32)
    memory = run.lower(jnp.zeros(500), signals).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 3 * memory.argument_size_in_bytes
