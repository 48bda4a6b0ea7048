"""How a loop and its runs are laid out when it is compiled."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.interpreters import mlir
from jaxtyping import Array, Int

from rnnpred.loops import batch_last, kernel
from rnnpred.loops.loop import Loop, Mask, replace_by_mask, select_by_mask
from rnnpred.loops.primitive import (
    BatchMasks,
    get_batch_sizes,
    get_result_masks,
    loop_p,
    vmap_levels,
)
from rnnpred.loops.stepping import run_loop

Runs = Int[Array, " *block"]
"""The index of one run, or those of a block, counted over all levels of `vmap`."""

_MIN_BLOCK_RUNS = 10
"""With fewer, it is faster to take one run at a time."""
_MAX_WIDE_BLOCK_FLOATS = 500
"""With more in a carry, the widest block falls out of the cache."""


def choose_block_width(run_count: int, float_count: int) -> int:
    """Return how many runs should advance together, if each carries `float_count` floats."""
    if run_count < _MIN_BLOCK_RUNS or float_count > kernel.MOST_FLOATS:
        return 1
    padding = -run_count % kernel.WIDEST_BLOCK
    is_narrow = padding >= kernel.BLOCK or float_count > _MAX_WIDE_BLOCK_FLOATS
    return kernel.BLOCK if is_narrow else kernel.WIDEST_BLOCK


def fits_one_kernel(body: Any) -> bool:
    """Return whether a loop over this jaxpr can be one kernel."""
    return kernel.fits(batch_last.rewrite_body(body))


class _Rows(NamedTuple):
    """The leading axes of an operand or a result, merged into one.

    Under nested `vmap`, many runs share each row. They index it, and it is never broadcast.
    """

    levels: Mask
    """Which levels of `vmap` the value has."""
    batch_sizes: list[int]

    @property
    def shape(self) -> list[int]:
        return select_by_mask(self.batch_sizes, self.levels)

    @property
    def is_partial(self) -> bool:
        return any(self.levels) and not all(self.levels)

    def merge(self, x: Array) -> Array:
        return lax.collapse(x, 0, len(self.shape)) if self.shape else x

    def get_indices(self, runs: Runs) -> Runs:
        """Return the row of each run."""
        indices, stride = jnp.zeros_like(runs), math.prod(self.batch_sizes)
        for size, has_level in zip(self.batch_sizes, self.levels, strict=True):
            stride //= size
            indices = indices * size + runs // stride % size if has_level else indices
        return indices

    def gather(self, rows: Array, runs: Runs) -> Array:
        """Return the value of one run, or those of a block along a last axis."""
        if not self.shape:
            return rows
        x = rows.at[self.get_indices(runs)].get(
            mode="promise_in_bounds", wrap_negative_indices=False
        )
        return jnp.moveaxis(x, 0, -1) if runs.ndim else x

    def scatter(self, rows: Array, runs: Runs, x: Array) -> Array:
        """Return `rows` with the value of one run, or those of a block, stored in them."""
        if not self.shape:
            return x
        x = jnp.moveaxis(x, -1, 0) if runs.ndim else x
        return rows.at[self.get_indices(runs)].set(
            x, mode="promise_in_bounds", wrap_negative_indices=False
        )


def _lower_unoptimized(*operands: Array, loop: Loop, batch_masks: BatchMasks) -> list[Array]:
    def run(*flat: Array) -> list[Array]:
        return run_loop(loop, flat, loop.evaluate_body)

    return vmap_levels(run, batch_masks, get_result_masks(loop, batch_masks))(*operands)


def _lower_for_cpu(*operands: Array, loop: Loop, batch_masks: BatchMasks) -> list[Array]:
    if not batch_masks:
        run = _make_kernel(loop, operands)
        return run(operands) if run else _lower_unoptimized(*operands, loop=loop, batch_masks=())
    run_count = math.prod(get_batch_sizes(operands, batch_masks))
    float_count = sum(math.prod(v.aval.shape) for v in loop.variables.carry)
    width = choose_block_width(run_count, float_count)
    results = _run_blocks(loop, operands, batch_masks, (width,)) if width > 1 else None
    results = results or _run_blocks(loop, operands, batch_masks, ())
    return results or _lower_unoptimized(*operands, loop=loop, batch_masks=batch_masks)


def _make_kernel(loop: Loop, operands: Sequence[Any]) -> Callable[..., list[Array]] | None:
    """Return the loop as one kernel for operands of these types, if it can be one."""
    traced = jax.make_jaxpr(partial(batch_last.run, loop))(list(operands))
    return partial(kernel.one_kernel, traced) if kernel.fits(traced) else None


def _run_blocks(
    loop: Loop, operands: Sequence[Array], batch_masks: BatchMasks, block_shape: tuple[int, ...]
) -> list[Array] | None:
    """Run one block after another, or return `None` if a block cannot be one kernel."""
    batch_sizes = get_batch_sizes(operands, batch_masks)
    inputs, outputs = (
        [_Rows(levels, batch_sizes) for levels in zip(*masks, strict=True)]
        for masks in (batch_masks, get_result_masks(loop, batch_masks))
    )
    arrays = [rows.merge(x) for rows, x in zip(inputs, operands, strict=True)]
    if block_shape:
        loop, inputs, arrays = _index_shared_signals(loop, inputs, arrays)

    def gather_operands(runs: Runs) -> list[Array]:
        return [rows.gather(x, runs) for rows, x in zip(inputs, arrays, strict=True)]

    run = _make_kernel(loop, jax.eval_shape(gather_operands, jnp.zeros(block_shape, jnp.int32)))
    if run is None:
        return None

    def run_block(results: list[Array], runs: Runs) -> tuple[list[Array], None]:
        triples = zip(outputs, results, run(gather_operands(runs)), strict=True)
        return [rows.scatter(stored, runs, x) for rows, stored, x in triples], None

    runs = jnp.arange(math.prod(batch_sizes), dtype=jnp.int32)
    if block_shape:
        (width,) = block_shape
        if inputs[0].shape and len(runs) > width:  # a block lasts as long as its longest run
            runs = jnp.argsort(-inputs[0].gather(arrays[0], runs)).astype(jnp.int32)
        runs = jnp.pad(runs, (0, -len(runs) % width), mode="edge").reshape(-1, width)
    pairs = list(zip(outputs, loop.result_avals, strict=True))
    results = [
        rows.merge(jnp.zeros((*rows.shape, *aval.shape), aval.dtype)) for rows, aval in pairs
    ]
    results, _ = lax.scan(run_block, results, runs)
    return [
        x.reshape((*rows.shape, *aval.shape))
        for x, (rows, aval) in zip(results, pairs, strict=True)
    ]


def _index_shared_signals(
    loop: Loop, inputs: list[_Rows], arrays: list[Array]
) -> tuple[Loop, list[_Rows], list[Array]]:
    """Make each step read by index from the `xs` whose rows several runs share.

    Otherwise a block would hold a copy of a whole signal for each of its runs.
    """
    rows, values = loop.split_operands(inputs), loop.split_operands(arrays)
    shared_mask = [x.is_partial for x in rows.xs]
    if not any(shared_mask):
        return loop, inputs, arrays
    shared_rows, signals = (select_by_mask(x.xs, shared_mask) for x in (rows, values))
    indices = [jnp.arange(len(x), dtype=jnp.int32) for x in signals]

    def step(indices: list[Array], consts: list[Array], carry: list[Array], x: list[Array]) -> Any:
        pairs = zip(select_by_mask(x, shared_mask), indices, strict=True)
        samples = [
            lax.dynamic_index_in_dim(x, i, 0, False, allow_negative_indices=False) for x, i in pairs
        ]
        return loop.step(consts, carry, replace_by_mask(x, shared_mask, samples))

    _, consts, carry, x = loop.split_operands([None, *loop.body.in_avals])
    x = replace_by_mask(
        x, shared_mask, [jax.ShapeDtypeStruct((len(x), *x.shape[2:]), x.dtype) for x in signals]
    )
    body = jax.make_jaxpr(step)([np.int32(0)] * len(indices), consts, carry, x)
    unbatched = [x._replace(levels=(False,) * len(x.levels)) for x in shared_rows]
    time_major = [jnp.moveaxis(x, 0, 1) for x in signals]
    rows = rows._replace(
        consts=shared_rows + rows.consts, xs=replace_by_mask(rows.xs, shared_mask, unbatched)
    )
    values = values._replace(
        consts=indices + values.consts, xs=replace_by_mask(values.xs, shared_mask, time_major)
    )
    return replace(loop, body=body, const_count=len(rows.consts)), rows.flatten(), values.flatten()


def register_lowerings() -> None:
    """Tell JAX how to compile the loop."""
    mlir.register_lowering(loop_p, mlir.lower_fun(_lower_unoptimized))
    mlir.register_lowering(loop_p, mlir.lower_fun(_lower_for_cpu), platform="cpu")
