"""Evaluating a jaxpr with runs is `jax.vmap` over a last axis."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose

from rnnpred.loops.batch_last import evaluate
from rnnpred.loops.stepping import with_runs

WIDTH = 4  # as long as one axis of a run, so that a mix-up of the two raises no error
ZEROS = jnp.zeros


def batch_last(function, *one_run):
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*one_run)
    return lambda *args: jax.tree.structure(shapes).unflatten(evaluate(traced, args))


@jax.custom_vjp
def doubled(x):
    return 2 * x


doubled.defvjp(lambda x: (2 * x, None), lambda _, g: (2 * g,))


def blank_rows(m):
    return jnp.concatenate([ZEROS((2, 4)), ZEROS((1, 4)), m, ZEROS((1, 4))])


def small(x):
    return (30 * x).astype(jnp.int8)


# Of a matrix (3, 4) and a vector (4,).
FUNCTIONS = {
    "arithmetic": lambda m, v: jnp.tanh(m * v[None] + 1) ** 2 / (2 + jnp.abs(v[0])),
    "select-and-clamp": lambda m, v: lax.select(v[0] > 0, lax.clamp(-0.5, m, v[1] ** 2), m),
    "custom-derivatives": lambda m, v: doubled(jax.nn.relu(m)) + jax.nn.softplus(v[0]),
    "constant": lambda m, v: (jnp.ones(2), 3.0, v),
    "reshape": lambda m, v: (m.reshape(2, 6), lax.reshape(m, (12,), (1, 0)), v[None].squeeze()),
    "transpose": lambda m, v: (m[:, :, None] * v[None, None]).transpose(2, 0, 1),
    "join": lambda m, v: (jnp.vstack([m, v]), jnp.stack([v, m[0], jnp.ones(4)], -1)),
    "cut": lambda m, v: (m[::2, ::-1], jnp.split(v, 2), jnp.pad(m, 1, constant_values=v[0])),
    "sums": lambda m, v: (m.sum(), m.sum(0), (m * v[None]).sum(1), (v * v[0]).sum(), m.sum(())),
    "long-sums": lambda m, v: [(jnp.tile(v, n) * jnp.tile(m[0], n)).sum() for n in (9, 100, 300)],
    "empty-sums": lambda m, v: (m[:0].sum(0), m[:0].sum(1), m[:, :0] @ v[:0]),
    "other-reductions": lambda m, v: (m.max(1), v.prod(), m.argmin(0), (m > 0).sum(), v.cumsum()),
    "zeros-first": lambda m, v: (jnp.concatenate([ZEROS(3), v]) * m.ravel()[:7]).sum(),
    "zeros-last": lambda m, v: (jnp.concatenate([v, ZEROS(3)]) * m.ravel()[:7]).sum(),
    "ones-first": lambda m, v: (jnp.concatenate([jnp.ones(3), v]) * m.ravel()[:7]).sum(),
    "zeros-only": lambda m, v: ((ZEROS(4) * v).sum(), (ZEROS(3)[:, None] * m).sum(1)),
    "zero-rows": lambda m, v: [(blank_rows(m) * v[None]).sum(axis) for axis in (0, 1, None)],
    "zeros-broadcast": lambda m, v: [
        (jnp.concatenate([ZEROS(1), v[:2]])[:, None] * m).sum(axis) for axis in (0, 1, None)
    ],
    "jacobian": lambda m, v: jax.jacfwd(lambda y: jnp.sin((m * jnp.append(v[:2], y)[None]).sum(1)))(
        v[2:]
    ),
    "products": lambda m, v: (
        m @ v,
        v @ m.T,
        v @ v,
        m.T @ m,
        lax.dot_general(v, m, (((), ()),) * 2),
    ),
    "batched-products": lambda m, v: jnp.einsum(
        "ibj,jkb->kbi", m.reshape(3, 2, 2), jnp.outer(v, m[:, 0]).reshape(2, 3, 2)
    ),
    "two-contractions": lambda m, v: jnp.einsum("ij,kji->k", m, v[:, None, None] * m.T[None]),
    "widening-product": lambda m, v: jnp.dot(small(m), small(v), preferred_element_type=jnp.int32),
    "widening-mul": lambda m, v: lax.mul(small(m[0]), small(v), out_dtype=jnp.int32).sum(),
    "boolean-product": lambda m, v: (m > 0) @ (v > 0),
    "gather": lambda m, v: (m[:, v.argmax()], m[jnp.array([2, 0])], m[0][jnp.argsort(v)]),
    "slice-from-a-place": lambda m, v: (
        m[v.argmax() % 3],
        lax.dynamic_slice(m, (v.argmax(), m[0].argmin()), (2, 3)),
    ),
    "large-sums": lambda m, v: [
        (jnp.tile(m, (n, n)) * jnp.tile(v, n)[None]).sum(axis) for n in (9, 30) for axis in (0, 1)
    ],
    "scatter": lambda m, v: (m.at[1].set(v), m.at[:, v.argmin()].add(1.0)),
    "cond": lambda m, v: lax.cond(v[0] > 0, lambda: m + 1, lambda: m * v[1]),
    "scan": lambda m, v: lax.scan(lambda c, row: (c * row, c.sum()), v, m),
    "while": lambda m, v: lax.while_loop(lambda x: x < 9, lambda x: 2 * x + 1, v[0] ** 2),
    "solve": lambda m, v: jnp.linalg.solve(m.T @ m + jnp.eye(4), v),
    "fft": lambda m, v: jnp.abs(jnp.fft.rfft(m)),
    "random": lambda m, v: jax.random.normal(jax.random.key(v.argmax()), (2,)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_is_vmap_whichever_arguments_have_runs(name):
    function, rng = FUNCTIONS[name], np.random.default_rng(0)
    m, v = (rng.normal(size=(*shape, WIDTH)).astype(np.float32) for shape in ((3, 4), (4,)))
    one = m[..., 0], v[..., 0]
    cases = {(-1, -1): (m, v), (-1, None): (m, one[1]), (None, -1): (one[0], v)}
    shapes = jax.eval_shape(function, *one)

    def both(arguments, axes):
        ours = batch_last(function, *one)(*arguments)
        ours = jax.tree.map(lambda x, s: with_runs(x, s.shape, WIDTH), ours, shapes)
        return jax.tree.leaves(ours), jax.tree.leaves(jax.vmap(function, axes, -1)(*arguments))

    compiled = jax.jit(
        lambda given: list(map(both, given, cases, strict=True)),
        compiler_options={"xla_backend_optimization_level": 0},
    )
    for ours, theirs in compiled(list(cases.values())):
        for x, y in zip(ours, theirs, strict=True):
            assert_allclose(x, y, rtol=1e-4, atol=1e-5, strict=True)


def test_what_depends_on_no_run_stays_shared():
    step = batch_last(lambda count, x: (count + 1, x * 2), 0, 0.0)
    count, x = step(jnp.int32(0), jnp.ones(WIDTH))
    assert (count.shape, x.shape) == ((), (WIDTH,))
