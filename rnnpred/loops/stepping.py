"""The `while` loop itself, for one run or for runs on the last axis of its operands."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from rnnpred.loops.loop import Loop, Shape


def run_loop(loop: Loop, flat: Sequence[Any], body: Callable[[list[Any]], Any]) -> list[Array]:
    """The loop's results, where `body` evaluates its jaxpr."""
    n, consts, init, xs = loop.split_operands(flat)
    mapped = has_runs(loop, flat)
    width = next((x.shape[-1] for x, m in zip(flat, mapped, strict=True) if m), 0)
    avals: list[Any] = loop.body.out_avals
    carry_types, y_types = loop.split_results(avals)
    wide_carry, wide_ys = loop.split_results(loop.find_dependent_results([False, *mapped[1:]]))
    if mapped[0]:
        wide_carry, wide_ys = [flag or loop.reverse for flag in wide_carry], [True] * len(wide_ys)

    def widened(values: Sequence[Any], types: Sequence[Any], flags: Sequence[bool]) -> list[Array]:
        triples = zip(values, types, flags, strict=True)
        return [with_runs(x, t.shape, width) if flag else x for x, t, flag in triples]

    def step(position: Array, state: Any) -> Any:
        (carry, ys), k = state, loop.length - 1 - position if loop.reverse else position
        x = [lax.dynamic_index_in_dim(x, k, 0, False, allow_negative_indices=False) for x in xs]
        carry, y = loop.split_results(body([*consts, *carry, *x]))
        y = widened(y, y_types, wide_ys)
        if mapped[0]:
            y = [_where(k < n, value, jnp.zeros_like(value)) for value in y]
        ys = [_put(whole, value, k) for whole, value in zip(ys, y, strict=True)]
        return widened(carry, carry_types, wide_carry), ys

    init = widened(init, carry_types, wide_carry)
    shapes = [(loop.length, *t.shape, *[width] * m) for t, m in zip(y_types, wide_ys, strict=True)]
    ys = [jnp.zeros(shape, t.dtype) for shape, t in zip(shapes, y_types, strict=True)]
    zero, end = jnp.int32(0), jnp.int32(loop.length)
    if not mapped[0]:
        carry, ys = lax.fori_loop(
            *((end - n, end) if loop.reverse else (zero, n)), step, (init, ys)
        )
        return carry + ys

    # Masking the carry at every step would cost as much as the step. So all runs go on together,
    # and a run's carry is touched only at its own end or, in reverse, at its own start.
    edges, every = end - n if loop.reverse else n, [True] * loop.carry_count

    def to_next_edge(state: Any) -> Any:
        position, carry, ys, kept = state
        if loop.reverse:
            carry = [_where(edges == position, a, b) for a, b in zip(init, carry, strict=True)]
        stop = jnp.where(edges > position, edges, end).min()
        carry, ys = lax.fori_loop(position, stop, step, (carry, ys))
        valid, now = (
            edges < stop if loop.reverse else edges == stop,
            widened(carry, carry_types, every),
        )
        return stop, carry, ys, [_where(valid, a, b) for a, b in zip(now, kept, strict=True)]

    first, last = (edges.min(), end) if loop.reverse else (zero, edges.max())
    state = first, init, ys, widened(init, carry_types, every)
    _, _, ys, kept = lax.while_loop(lambda state: state[0] < last, to_next_edge, state)
    return kept + ys


def has_runs(loop: Loop, flat: Sequence[Any]) -> list[bool]:
    """Which operands have one more axis than in a single run."""
    _, consts, carry, xs = loop.split_operands([None, *loop.body.in_avals])
    ranks = [0, *(t.ndim for t in consts + carry), *(t.ndim + 1 for t in xs)]
    return [jnp.ndim(x) > rank for x, rank in zip(flat, ranks, strict=True)]


def with_runs(x: Any, shape: Shape, width: int) -> Array:
    """A value of that shape in each of `width` runs, whether or not it has runs already."""
    return lax.broadcast_in_dim(x, (*shape, width), range(jnp.ndim(x)))


def _where(chosen: Array, a: Array, b: Array) -> Array:
    return lax.select(jnp.broadcast_to(chosen, a.shape), a, b)


def _put(whole: Array, value: Any, k: Array) -> Array:
    value = jnp.asarray(value, whole.dtype)
    return lax.dynamic_update_index_in_dim(whole, value, k, 0, allow_negative_indices=False)
