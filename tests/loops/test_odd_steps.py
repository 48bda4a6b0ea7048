"""Steps that might make XLA abort, or that a rewriting might get wrong, against `lax.scan`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose

import rnnpred as rp

XS = np.float32(np.random.default_rng(0).normal(size=(12, 20)))
M = np.float32(np.random.default_rng(1).normal(0, 0.1, (20, 20)))


def drawing(key, x):
    key, draw = jax.random.split(key)
    return key, x * jax.random.normal(draw)


def covariance(p, x):
    h = jnp.sin(x * M[0])
    return p / 2 + jnp.outer(p @ h, h @ p) / 9 + M + 1 / (2 + p**2), p[1, 2]


def widest(s, x):
    return lax.while_loop(lambda v: v < 4, lambda v: 2 * v + 1, lax.stop_gradient(x**2)), s * x


# Each is of a scan and the inputs.
LOOPS = {
    "nothing-changes": lambda scan, xs: scan(lambda s, x: (s, None), xs[0], xs),
    "no-carry": lambda scan, xs: scan(lambda s, x: (s, x * x), (), xs),
    "constants": lambda scan, xs: scan(lambda s, x: (1.0, 2), xs[0], xs),
    "swap": lambda scan, xs: scan(lambda s, x: (s[::-1], (x, x)), (xs[0], xs[1]), xs),
    "unused-input": lambda scan, xs: scan(lambda s, x: (s * x[0], s), 1.0, (xs, M)),
    "empty-array": lambda scan, xs: scan(lambda s, x: (s + x, s.sum() + x), jnp.zeros(0), xs),
    "booleans": lambda scan, xs: scan(lambda s, x: (s ^ (x > 0), jnp.where(s, x, 0)), False, xs),
    "complex": lambda scan, xs: scan(lambda s, x: (s * 0.5j + lax.complex(x, x), s.real), 0j, xs),
    "half": lambda scan, xs: scan(lambda s, x: (s + x.astype(s.dtype), x), jnp.bfloat16(0), xs),
    "key": lambda scan, xs: scan(drawing, jax.random.key(jnp.int32(9 * xs[0] ** 2)), xs)[1],
    "padded-rows": lambda scan, xs: scan(covariance, M, xs),
    "while": lambda scan, xs: scan(widest, 0.0, xs),
    "index": lambda scan, xs: scan(
        lambda i, x: ((i + 3) % 20, jnp.take(xs, i) * x), xs.argmax(), xs
    )[1],
    "nested": lambda scan, xs: scan(
        lambda s, x: scan(lambda t, v: (jnp.tanh(t / 2 + v * x), t), s, xs, reverse=True), 0.0, xs
    ),
    "mapped-inside": lambda scan, xs: scan(
        lambda s, x: (jax.vmap(lambda m: scan(lambda t, v: (t / 2 + v * x, 0), s, m)[0])(M)[0], s),
        0.0,
        xs,
    ),
    "inside-cond": lambda scan, xs: lax.cond(
        xs[0] > 0, lambda: scan(lambda s, x: (s / 2 + x, s), 0.0, xs)[1], lambda: xs
    ),
}


@pytest.mark.parametrize("name", LOOPS)
def test_alone_mapped_and_differentiated(name):
    def results(scan):
        def run(xs):
            return LOOPS[name](scan, xs)

        def total(xs):
            parts = [jnp.asarray(x) for x in jax.tree.leaves(run(xs))]
            return sum(jnp.sum(x**2) for x in parts if x.dtype == np.float32) + xs[0]

        everything = run(XS[0]), jax.vmap(run)(XS), jax.vmap(jax.grad(total))(XS)
        return jax.tree.leaves(everything)

    quick = {"xla_backend_optimization_level": 0}
    found = (jax.jit(lambda s=s: results(s), compiler_options=quick)() for s in (rp.scan, lax.scan))
    for ours, theirs in zip(*found, strict=True):
        assert ours.dtype == theirs.dtype
        assert_allclose(np.complex64(ours), np.complex64(theirs), rtol=1e-3, atol=1e-4, strict=True)
