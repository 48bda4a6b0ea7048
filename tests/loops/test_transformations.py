"""`rp.scan` equals `lax.scan` on generated steps, under each transformation and their pairs."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify
from numpy.testing import assert_allclose

import rnnpred as rp

SHORT, CHUNKED = 19, 290
P = np.float32([0.3, -0.7, 0.5])
QUICK = {"xla_backend_optimization_level": 0}

OPERATIONS = [
    lambda v, m, w: jnp.tanh(m @ v),
    lambda v, m, w: jnp.sin(v @ m) * w,
    lambda v, m, w: jnp.concatenate([v[-1:] * w, v[:-1]]),
    lambda v, m, w: jnp.where(v > 0, v, w * v),
    lambda v, m, w: jax.nn.softplus(v) - jax.nn.relu(v[::-1]),
    lambda v, m, w: jnp.tanh(m @ m).sum(0) * v,
    lambda v, m, w: v * v[jnp.int32(v[0] > 0)] / (1 + v @ v),
    lambda v, m, w: lax.cond(w > 0, lambda: v * w, lambda: jnp.cos(v)),
    lambda v, m, w: lax.scan(lambda c, row: (jnp.tanh(c + row), c[0]), v, m)[1],
    lambda v, m, w: v - lax.stop_gradient(w * v),
]


@jax.custom_vjp
def clip_gradient(x):
    return x


clip_gradient.defvjp(lambda x: (x, None), lambda _, g: (jnp.clip(g, -0.01, 0.01),))


@jax.custom_vjp
def scale_gradient(x):
    return jnp.sin(x)


scale_gradient.defvjp(lambda x: (scale_gradient(x), x), lambda x, g: (g * x,))


@jax.custom_jvp
def surrogate_tanh(x):
    return jnp.tanh(x)


# The rule does not call the function, so a second derivative takes the true slope of the value.
surrogate_tanh.defjvp(lambda xs, ts: (jnp.tanh(xs[0]), ts[0] / (1 + xs[0] ** 2)))


def use_stopped_carry(extra, v, w):
    return extra / 2 + lax.stop_gradient(v**2), v + 0.1 * jnp.sqrt(extra), None


def use_carry_beside_cond(extra, v, w):
    extra_next, v = lax.cond(extra[0] > 1, lambda: (extra / 2, v * w), lambda: (extra + 0.7, v))
    return extra_next, v + 0.1 * jnp.sqrt(extra), None


def use_carry_beside_scan(extra, v, w):
    (extra_next, v), _ = lax.scan(
        lambda c, _: ((c[0] / 2 + 1, c[1] * w), None), (extra, v), length=2
    )
    return extra_next, v + 0.1 * jnp.sqrt(extra), None


def use_while_on_stopped_carry(extra, v, w):
    scale = lax.while_loop(lambda x: x < 2, lambda x: 2 * x + 1, extra[0])
    return 0.1 * lax.stop_gradient(v**2), v / scale, None


# Each maps (an extra carry that starts at 0, v, w) to (that carry, v, an output that is unused).
HAZARDS = {
    "unused-output": lambda extra, v, w: (extra + w * v, v, jnp.linalg.norm(extra)),
    "unused-carry": lambda extra, v, w: (jnp.sqrt(extra**2) / 2 + v, v, None),
    "stopped-carry": use_stopped_carry,
    "carry-beside-cond": use_carry_beside_cond,
    "carry-beside-scan": use_carry_beside_scan,
    "while": use_while_on_stopped_carry,
    "forwarded-carry": lambda extra, v, w: (extra, v + jnp.sqrt(extra), extra),
    "reset-carry": lambda extra, v, w: (jnp.full(3, w), v, None),
    "custom-jvp": lambda extra, v, w: (extra, surrogate_tanh(v) * surrogate_tanh(w), None),
}
REVERSE_ONLY_HAZARDS = {
    "clipped-gradient": lambda extra, v, w: (extra, clip_gradient(v) * clip_gradient(w), None),
    "custom-vjp": lambda extra, v, w: (extra, scale_gradient(v), None),
}


def generate_function(seed, scan, hazards):
    """Return a function of one vector, which sets the consts, the first carry and the inputs."""
    rng = np.random.default_rng(seed)
    operations = [OPERATIONS[i] for i in rng.choice(len(OPERATIONS), 3)]
    reverse, length = bool(rng.integers(2)), int(rng.choice([SHORT, CHUNKED]))
    mixing, xs = (np.float32(rng.normal(0, 0.5, shape)) for shape in ((3, 3), (length, 3)))

    def function(p, shared):
        def step(carry, x):
            v, m, count, extras = carry
            for operation in operations:
                v = operation(v / 2 + x["a"], m, p[0])  # halved, or rounding would grow chaotically
            next_extras, unused = [], []
            for hazard, extra in zip(hazards, extras, strict=True):
                extra, v, output = hazard(extra, v, shared)
                next_extras.append(extra)
                unused.append(output)
            m = 0.9 * m + 0.1 * jnp.outer(v, x["a"])
            return (jnp.tanh(v), m, count + 1, next_extras), (v[1], count, unused)

        inputs = {"a": xs * p[1] if seed % 2 else xs}
        init = p if seed % 3 else jnp.zeros(3), mixing, 0, [jnp.zeros(3)] * len(hazards)
        (v, m, count, extras), (ys, counts, _) = scan(step, init, inputs, reverse=reverse)
        v += extras[hazards.index(HAZARDS["reset-carry"])]
        return v + m[0] + jnp.sum(ys * counts.astype(float)) / count.astype(float) ** 2

    return function


def make_vmap(run_count):
    shifts = np.float32(np.linspace(-1, 1, 3 * run_count).reshape(run_count, 3))
    return lambda f: lambda p, s: jax.vmap(f, (0, None))(p[None] + shifts, s).mean(0)


def apply_vmap_over_shared(f):
    shifts = np.float32([-0.1, 0.0, 0.1, 0.2, 0.3])
    return lambda p, s: jax.vmap(f, (None, 0))(p, s + shifts).mean(0)


def apply_grad(f):
    def gradient(p, s):
        by_p, by_s = jax.grad(lambda p, s: jnp.sin(f(p, s)).sum(), (0, 1))(p, s)
        return by_p + by_s

    return gradient


def apply_checkify(f):
    def checked(p, s):
        error, value = checkify.checkify(f, checkify.index_checks)(p, s)
        return value + sum(flag.astype(float) for flag in error._pred.values())

    return checked


TRANSFORMATIONS = {
    "few-runs": make_vmap(2),
    "many-runs": make_vmap(35),
    "other-runs": apply_vmap_over_shared,
    "grad": apply_grad,
    "jacfwd": lambda f: lambda p, s: jax.jacfwd(f)(p, s).sum(1) + jax.jacfwd(f, 1)(p, s),
    "linearize": lambda f: lambda p, s: jax.linearize(f, p, s)[1](jnp.cos(p), s),
    "checkpoint": jax.checkpoint,
    "checkify": apply_checkify,
}
FORWARD_MODES = ("jacfwd", "linearize")


def assert_agreement(seed, names):
    """The step has every hazard under which `lax.scan` supports these transformations."""
    hazards = list(HAZARDS.values())
    if "checkify" in names and any(name.endswith("runs") for name in names):
        hazards.remove(use_while_on_stopped_carry)
    modes = [name for name in names if name in ("grad", *FORWARD_MODES)]
    if modes in ([], ["grad"], ["grad", "grad"]):
        hazards += REVERSE_ONLY_HAZARDS.values()
    elif modes[0] == "grad":
        hazards.append(REVERSE_ONLY_HAZARDS["clipped-gradient"])

    def run(scan):
        function = generate_function(seed, scan, hazards)
        for name in names:
            function = TRANSFORMATIONS[name](function)
        return jax.jit(function, compiler_options=QUICK)(P, np.float32(0.8))

    expected = run(lax.scan)
    assert np.isfinite(expected).all()
    assert_allclose(run(rp.scan), expected, rtol=2e-3, atol=1e-4)


CASES = [(), *zip(TRANSFORMATIONS), *itertools.product(TRANSFORMATIONS, repeat=2)]


@pytest.mark.parametrize(("seed", "names"), list(enumerate(CASES)), ids=str)
def test_generated_step_under_each_pair_of_transformations(seed, names):
    assert_agreement(seed, names)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 160))
def test_generated_step_under_three_transformations(seed):
    rng, names = np.random.default_rng(seed), list(TRANSFORMATIONS)
    # JAX cannot differentiate a checkified `lax.scan` twice, or under `checkpoint`.
    inner_names = rng.choice([name for name in names if name != "checkify"], 2)
    assert_agreement(seed, [*inner_names, rng.choice(names)])
