"""The one-kernel loop is used where it should be, and never breaks what would work without it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose

import rnnpred as rp
from rnnpred.loops import kernel
from tests.signals import errors, speech

X = speech()[4000:4300]
M = np.random.default_rng(0).normal(size=(80, 80)).astype(np.float32) / 80
on_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="concerns XLA's CPU backend")


def is_one_kernel(function, *args):
    return "xla_cpu_small_call" in jax.jit(function).lower(*args).compile().as_text()


@on_cpu
@pytest.mark.parametrize("name", rp.PRESETS)
def test_every_preset_is_one_kernel_alone_and_mapped(name):
    def run(x):
        return rp.predict(rp.preset(name), x).error

    assert is_one_kernel(run, X)
    assert is_one_kernel(jax.vmap(run), np.stack([X] * 12))


@on_cpu
def test_a_global_matmul_precision_leaves_the_kernels_products_alone():
    model = rp.preset("mixture")
    with jax.default_matmul_precision("float32"):  # as importing dynamax sets it
        text = jax.jit(lambda x: rp.predict(model, x).error).lower(X).as_text()
    assert "dot_general" in text
    assert "HIGHEST" not in text


def safe_operations(v):
    x = jnp.abs(v) + 0.5
    parts = [f(x) for f in (jnp.exp, jnp.expm1, jnp.log, jnp.log1p, jnp.sin, jnp.cos, lax.erf)]
    parts += [f(x) for f in (lax.rsqrt, jnp.sqrt, jnp.square, jnp.floor, jnp.ceil, jnp.sign)]
    parts += [x**1.5, x**3, x % 0.3, lax.clamp(0.6, x, 0.7), jax.nn.relu(v), jnp.tanh(v)]
    parts += [jnp.where(jnp.isfinite(x) & ~(x == 1) | (x != 2).all() | (x >= 3).any(), x, 0)]
    parts += [jnp.pad(jnp.split(x[::-1], 2)[0], 20), lax.dynamic_update_slice(x, v[:2], [3])]
    parts += [jnp.arange(80.0), lax.stop_gradient(jnp.copy(x)), M @ v, v @ M]
    parts += [x[jnp.int32(3 * x) % 80], lax.while_loop(lambda y: y[0] < 2, lambda y: 2 * y, x)]
    key = jax.random.fold_in(jax.random.split(jax.random.key(jnp.int32(x[0] > 9)))[0], 1)
    parts += [jax.random.normal(key, (80,)), jax.random.rademacher(key, (80,), float)]
    parts += [jnp.exp2(v), jnp.round(x), jax.grad(lambda v: jnp.tanh(v).sum())(v)]
    parts += jnp.unstack(jnp.stack([x, v]))
    stacked = jnp.stack(parts).T
    return (stacked.sum(1) + stacked.max(1) + stacked.min(1)) / 100


AWKWARD = {
    "all-that-is-safe": safe_operations,
    "large-constant": lambda v: (jnp.eye(80) * v[0] + M) @ v,
    "nothing": lambda v: jnp.zeros(80),
    "scatter": lambda v: v.at[jnp.array([1, 5])].add(1.0),
    "sort": jnp.sort,
    "fft": lambda v: jnp.abs(jnp.fft.fft(v)) / 80,
    "solve": lambda v: jnp.linalg.solve(M + jnp.eye(80) * (2 + v[0] ** 2), v),
    "matrix-product": lambda v: (v[:9].reshape(3, 3) @ M[:3])[0],
    "large-sum": lambda v: (M * v[None]).sum(1),
    "cumsum": lambda v: jnp.cumsum(v) / 80,
    "callback": lambda v: jax.pure_callback(np.sin, jax.ShapeDtypeStruct(v.shape, v.dtype), v),
}


@pytest.mark.parametrize("operation", AWKWARD)
def test_any_loop_gives_the_plain_result(operation):
    def loop(v, unused, xs, scan=lax.scan):
        return scan(lambda v, x: (jnp.tanh(AWKWARD[operation](v + x)), v[0]), v, xs)

    args = (M[0], M, X[:20])
    expected = loop(*args)
    fused = jax.jit(lambda *args: loop(*args, rp.scan))
    for found in (fused(*args), jax.jit(lambda: fused(*args))()):
        assert_allclose(found[0], expected[0], atol=1e-4)
        assert_allclose(found[1], expected[1], atol=1e-4)
    if (
        operation in ("all-that-is-safe", "matrix-product", "large-sum")
        and jax.default_backend() == "cpu"
    ):
        assert is_one_kernel(fused, *args)


@pytest.mark.parametrize(("order", "neurons"), [(1, 1), (24, 4), (61, 1), (4, 12), (200, 2)])
@pytest.mark.parametrize("name", ["rtrl", "erls"])
def test_sizes_on_both_sides_of_xlas_limits_compile(name, order, neurons):
    model = rp.preset(name, order=order, neurons=neurons)
    state = model.init()
    all_constant = jax.jit(lambda: rp.predict(model, X, state).error)()
    assert_allclose(all_constant, errors(model, X), atol=1e-4)


@pytest.mark.slow
def test_transformations_compose_around_a_jitted_call():
    @jax.jit
    def loss(eta, x):
        return jnp.sum(rp.predict(rp.preset("rtrl", eta=eta), x).error ** 2)

    etas, xs = jnp.linspace(0.1, 0.5, 128), np.stack([X, -X])
    grid = jax.vmap(jax.vmap(loss, (0, None)), (None, 0))(etas, xs)
    assert grid[1, 5] == pytest.approx(float(loss(etas[5], xs[1])), rel=1e-4)
    slopes = jax.jit(jax.vmap(jax.grad(loss), (0, None)))(etas, X)
    summed = jax.grad(lambda etas: jax.vmap(loss, (0, None))(etas, X).sum())(etas)
    assert_allclose(slopes, summed, rtol=1e-3)
    assert_allclose(slopes[1:-1], np.gradient(grid[0], etas)[1:-1], rtol=0.05)


def test_it_runs_with_jit_disabled():
    model = rp.preset("nlms")
    with jax.disable_jit():
        eager = errors(model, X[:10])
    assert_allclose(eager, errors(model, X[:10]), atol=1e-6)


@on_cpu
def test_a_compiler_option_that_xla_lacks_is_left_out():
    known = kernel._known(xla_cpu_prefer_vector_width=256, xla_cpu_no_such_option=True)
    assert known == {"xla_cpu_prefer_vector_width": 256}
