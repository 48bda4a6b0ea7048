"""The loop as a JAX primitive, with its rules for `vmap`, dead code and `checkify`.

`vmap` does not open the primitive. It adds a level to the parameter `batch_masks`, so that the
layout in memory is chosen last, when the program is lowered.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax._src import checkify  # `jax.experimental.checkify` has no way to register a primitive
from jax.extend.core import JaxprEqn, Primitive, unmapped_aval
from jax.interpreters import batching, partial_eval
from jaxtyping import Array

from rnnpred.loops.fallback import scan_prefix_with_lax
from rnnpred.loops.loop import Loop, Mask, remove_dead_code, select_by_mask, trace_step

BatchMasks = tuple[Mask, ...]
"""For each level of `vmap`, outermost first, which operands have a leading axis for that level."""

loop_p = Primitive("rnnpred_loop")
loop_p.multiple_results = True


def bind_loop(loop: Loop, operands: Sequence[Any], batch_masks: BatchMasks = ()) -> list[Array]:
    """Run the loop. A body with effects, which a custom derivative may add, goes to `lax.scan`."""
    if loop.body.effects:
        return run_with_lax(*operands, loop=loop, batch_masks=batch_masks)
    return loop_p.bind(*operands, loop=loop, batch_masks=batch_masks)


def bind_step(
    step: Callable[..., Any], carry: Any, xs: Any, step_count: Any, length: int, reverse: bool
) -> tuple[Any, Any]:
    """Run the first `step_count` of `length` steps, for a step that keeps its carry's type."""
    body, consts, shapes = trace_step(step, carry, xs)
    loop = Loop(body, len(consts), len(jax.tree.leaves(carry)), length, reverse)
    results = bind_loop(loop, [step_count, *consts, *jax.tree.leaves((carry, xs))])
    return jax.tree.structure(tuple(shapes)).unflatten(results)


def run_with_lax(*operands: Any, loop: Loop, batch_masks: BatchMasks) -> list[Array]:
    """Compute the primitive's results by `vmap` of `lax.scan`."""

    def run(*flat: Any) -> list[Array]:
        step_count, consts, carry, xs = loop.split_operands(flat)
        step = partial(loop.step, consts)
        carry, ys = scan_prefix_with_lax(step, carry, xs, step_count, loop.length, loop.reverse)
        return carry + ys

    return vmap_levels(run, batch_masks, get_result_masks(loop, batch_masks))(*operands)


def vmap_levels(
    function: Callable[..., list[Any]], in_masks: BatchMasks, out_masks: BatchMasks
) -> Callable[..., list[Any]]:
    """Map a function of flat arguments over each level."""
    for masks in reversed(list(zip(in_masks, out_masks, strict=True))):
        in_axes, out_axes = ([0 if flag else None for flag in mask] for mask in masks)
        function = jax.vmap(function, tuple(in_axes), out_axes)
    return function


def get_result_masks(loop: Loop, batch_masks: BatchMasks) -> BatchMasks:
    """Return, for each level, which results have a leading axis for it."""
    return tuple(map(loop.find_dependent_results, batch_masks))


def select_batch_masks(batch_masks: BatchMasks, operand_mask: Sequence[bool]) -> BatchMasks:
    """Return the levels of the masked operands, without those that none of them has."""
    return tuple(filter(any, (tuple(select_by_mask(mask, operand_mask)) for mask in batch_masks)))


def get_batch_sizes(operands: Sequence[Any], batch_masks: BatchMasks) -> list[int]:
    """Return the size of each level."""
    sizes = []
    for level, mask in enumerate(batch_masks):
        index = mask.index(True)
        sizes.append(operands[index].shape[sum(outer[index] for outer in batch_masks[:level])])
    return sizes


def prune_equation(equation: JaxprEqn, used_results: Sequence[bool]) -> tuple[Mask, JaxprEqn]:
    """Return the operands that `used_results` need, and the equation that computes only those."""
    loop, used_operands, kept_results = remove_dead_code(
        equation.params["loop"], tuple(used_results)
    )
    batch_masks = select_batch_masks(equation.params["batch_masks"], used_operands)
    return used_operands, equation.replace(
        invars=select_by_mask(equation.invars, used_operands),
        outvars=select_by_mask(equation.outvars, kept_results),
        params={"loop": loop, "batch_masks": batch_masks},
    )


@lru_cache(256)
def _compile_loop(loop: Loop, batch_masks: BatchMasks) -> Callable[..., Any]:
    return jax.jit(partial(loop_p.bind, loop=loop, batch_masks=batch_masks))


@loop_p.def_impl
def _run_eagerly(*operands: Any, loop: Loop, batch_masks: BatchMasks) -> list[Array]:
    if jax.config.jax_debug_nans or jax.config.jax_debug_infs or jax.config.jax_disable_jit:  # pyright: ignore[reportAttributeAccessIssue]
        return run_with_lax(*operands, loop=loop, batch_masks=batch_masks)
    return _compile_loop(loop, batch_masks)(*operands)


@loop_p.def_abstract_eval
def _get_result_avals(*operands: Any, loop: Loop, batch_masks: BatchMasks) -> list[Any]:
    avals = loop.result_avals
    levels = zip(
        get_batch_sizes(operands, batch_masks), get_result_masks(loop, batch_masks), strict=True
    )
    for size, mask in reversed(list(levels)):
        avals = [
            unmapped_aval(size, 0, x) if flag else x for x, flag in zip(avals, mask, strict=True)
        ]
    return avals


def _batch_loop(
    axis_data: Any, operands: Any, axes: Any, *, loop: Loop, batch_masks: BatchMasks
) -> tuple[list[Array], list[int | None]]:
    mask = tuple(axis is not None for axis in axes)
    operands = [
        x if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in zip(operands, axes, strict=True)
    ]
    batch_masks = (mask, *batch_masks) if any(mask) else batch_masks
    if isinstance(axis_data.size, int) and axis_data.size > 0:
        results = bind_loop(loop, operands, batch_masks)
    else:  # an empty or symbolic batch cannot be divided into blocks
        results = run_with_lax(*operands, loop=loop, batch_masks=batch_masks)
    return results, [0 if flag else None for flag in loop.find_dependent_results(mask)]


def _remove_dead_results(
    used_results: list[bool], _live_references: list[bool], equation: JaxprEqn
) -> tuple[list[bool], JaxprEqn | None]:
    if not any(used_results):
        return [False] * len(equation.invars), None
    used_operands, pruned = prune_equation(equation, used_results)
    return list(used_operands), pruned


def _check_loop(
    context: Any, error: Any, enabled_errors: Any, *operands: Any, **params: Any
) -> Any:
    jaxpr = jax.make_jaxpr(partial(run_with_lax, **params))(*operands)
    return checkify.checkify_jaxpr(context, jaxpr, enabled_errors, error, *operands)


batching.fancy_primitive_batchers[loop_p] = _batch_loop
partial_eval.dce_rules[loop_p] = _remove_dead_results
checkify.error_checks[loop_p] = _check_loop
