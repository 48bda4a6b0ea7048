"""Reverse mode for the loop, from its JVP, by the two rules that JAX has for `lax.scan`.

Partial evaluation splits the JVP into a loop over the values, which stores its carry at each step,
and a loop that is linear in the tangents and computes the rest of each step again. The transpose of
the linear loop runs in the other direction.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
from jax.extend.core import JaxprEqn
from jax.interpreters import ad, partial_eval
from jaxtyping import Array

from rnnpred.loops.loop import (
    Loop,
    Mask,
    invert_mask,
    remove_dead_code,
    replace_by_mask,
    select_by_mask,
)
from rnnpred.loops.primitive import (
    BatchMasks,
    bind_loop,
    bind_step,
    get_batch_sizes,
    get_result_masks,
    loop_p,
    prune_equation,
    select_batch_masks,
)


def _evaluate_partially(
    trace: Any, *tracers: Any, loop: Loop, batch_masks: BatchMasks
) -> list[Any]:
    unknown_mask = loop.close_mask([not tracer.is_known() for tracer in tracers])
    known_results = invert_mask(loop.find_dependent_results(unknown_mask))
    known_loop, known_mask, unknown_loop, input_mask = _split_loop(loop, unknown_mask)
    values = [tracer.pval.get_known() for tracer in select_by_mask(tracers, known_mask)]
    outputs = (
        bind_loop(known_loop, values, select_batch_masks(batch_masks, known_mask))
        if known_loop.body.outvars
        else []
    )
    results, states = outputs[: sum(known_results)], outputs[sum(known_results) :]
    results = replace_by_mask(known_results, known_results, results)
    if all(known_results):
        return results

    # The inputs of the unknown loop are among the operands and the stored states of each carry.
    states = replace_by_mask([None] * loop.carry_count, input_mask[len(tracers) :], states)
    levels = zip(batch_masks, get_result_masks(loop, batch_masks), strict=True)
    batch_masks = tuple(mask + result_mask[: loop.carry_count] for mask, result_mask in levels)
    inputs = select_by_mask([*tracers, *states], input_mask)
    params = {"loop": unknown_loop, "batch_masks": select_batch_masks(batch_masks, input_mask)}
    unknown_results = trace.default_process_primitive(loop_p, inputs, params)
    return replace_by_mask(results, invert_mask(known_results), unknown_results)


@lru_cache(256)
def _split_loop(loop: Loop, unknown_mask: Mask) -> tuple[Loop, Mask, Loop, Mask]:
    """Return the known loop and the unknown loop, each with a mask of the inputs that it takes.

    After its results, the known loop returns the states that the unknown loop needs. The latter's
    mask covers the operands and then one stored state for each carry.
    """
    variables, unknown = loop.variables, loop.split_operands(unknown_mask)
    unknown_results = loop.find_dependent_results(unknown_mask)
    known_carry = invert_mask(unknown.carry)
    inputs = variables._replace(
        carry=select_by_mask(variables.carry, unknown.carry),
        xs=variables.xs + select_by_mask(variables.carry, known_carry),
    )
    outputs = select_by_mask(loop.body.outvars, unknown_results)
    unknown_loop, used, _ = remove_dead_code(
        loop.with_variables(inputs, outputs), (True,) * len(outputs)
    )
    available = unknown._replace(
        step_count=True, consts=[True] * loop.const_count, xs=[True] * len(variables.xs)
    )
    available = [*available.flatten(), *known_carry]
    input_mask = tuple(replace_by_mask(available, available, used))

    states = select_by_mask(variables.carry, input_mask[len(unknown_mask) :])
    storing_loop = loop.with_variables(variables, [*loop.body.outvars, *states])
    known_loop, known_mask, _ = remove_dead_code(
        storing_loop, invert_mask(unknown_results) + (True,) * len(states)
    )
    return known_loop, known_mask, unknown_loop, input_mask


def _split_for_remat(
    _policy: Any,
    unknown_mask: Sequence[bool],
    instantiated_mask: Sequence[bool],
    equation: JaxprEqn,
) -> tuple[JaxprEqn | None, JaxprEqn, list[bool], list[bool], list[Any]]:
    """Under `jax.checkpoint`, compute the known results now, and the whole loop again later."""
    unknown_results = equation.params["loop"].find_dependent_results(unknown_mask)
    known_results = invert_mask(unknown_results)
    known = prune_equation(equation, known_results)[1] if any(known_results) else None
    residuals = select_by_mask(equation.invars, invert_mask(instantiated_mask))
    return known, equation, list(unknown_results), [True] * len(unknown_results), residuals


def _transpose(cotangents: Any, *operands: Any, loop: Loop, batch_masks: BatchMasks) -> list[Any]:
    undefined_mask = list(map(ad.is_undefined_primal, operands))
    linear_mask = loop.close_mask(undefined_mask)
    pairs = zip(cotangents, loop.find_dependent_results(linear_mask), strict=True)
    result_mask = [is_linear and not isinstance(c, ad.Zero) for c, is_linear in pairs]
    args = [x.aval if flag else x for x, flag in zip(operands, undefined_mask, strict=True)]
    if not all(loop.split_operands(linear_mask).carry):  # partial evaluation separates the others
        run = partial(bind_loop, loop, batch_masks=batch_masks)
        outputs = _transpose_function(
            run, args, undefined_mask, result_mask, select_by_mask(cotangents, result_mask)
        )
        return replace_by_mask([None] * len(operands), undefined_mask, outputs)

    # As in `lax.scan`, each carry has a cotangent, but an output's may be a symbolic zero.
    result_mask = (True,) * loop.carry_count + tuple(result_mask[loop.carry_count :])
    run, known_mask = _make_transpose(loop, linear_mask, result_mask), invert_mask(linear_mask)
    for size, mask in zip(get_batch_sizes(args, batch_masks)[::-1], batch_masks[::-1], strict=True):
        masks = (
            select_by_mask(mask, known_mask),
            select_by_mask(loop.find_dependent_results(mask), result_mask),
            select_by_mask(mask, linear_mask),
        )
        run = partial(_vmap_transpose, run, size, *masks)
    cotangents = list(map(ad.instantiate_zeros, select_by_mask(cotangents, result_mask)))
    outputs = run(select_by_mask(operands, known_mask), cotangents)
    return replace_by_mask([None] * len(operands), linear_mask, outputs)


@lru_cache(256)
def _make_transpose(loop: Loop, linear_mask: Mask, result_mask: Mask) -> Callable[..., list[Array]]:
    """Return the map from known operands and masked results' cotangents to the other cotangents."""
    linear = loop.split_operands(linear_mask)
    const_count, carry_end = sum(linear.consts), sum(linear.consts) + loop.carry_count
    const_avals = [v.aval for v in select_by_mask(loop.variables.consts, linear.consts)]

    @jax.jit
    def run_transpose(known: list[Array], cotangents: list[Array]) -> list[Array]:
        operands = replace_by_mask([None, *loop.body.in_avals], invert_mask(linear_mask), known)
        step_count, consts, carry, xs = loop.split_operands(operands)

        def step_back(accumulated: Any, inputs: Any) -> Any:
            (const_cotangents, carry_cotangents), (known_x, y_cotangents) = accumulated, inputs
            args = [*consts, *carry, *replace_by_mask(xs, invert_mask(linear.xs), known_x)]
            outputs = _transpose_function(
                loop.evaluate_body,
                args,
                linear_mask[1:],
                result_mask,
                carry_cotangents + y_cotangents,
            )
            sums = list(map(jnp.add, const_cotangents, outputs[:const_count], strict=True))
            return (sums, outputs[const_count:carry_end]), outputs[carry_end:]

        carry_cotangents, y_cotangents = loop.split_results(cotangents)
        start = list(map(ad.zeros_like_aval, const_avals)), carry_cotangents
        inputs = select_by_mask(xs, invert_mask(linear.xs)), y_cotangents
        return jax.tree.leaves(
            bind_step(step_back, start, inputs, step_count, loop.length, not loop.reverse)
        )

    return run_transpose


def _transpose_function(
    function: Callable[[list[Any]], list[Array]],
    args: Sequence[Any],
    linear_mask: Sequence[bool],
    output_mask: Sequence[bool],
    cotangents: list[Any],
) -> list[Array]:
    """Return the cotangents of the linear `args`, given as avals, from those of masked outputs."""

    def apply_linear(*inputs: Array) -> list[Array]:
        return select_by_mask(function(replace_by_mask(args, linear_mask, inputs)), output_mask)

    return list(jax.linear_transpose(apply_linear, *select_by_mask(args, linear_mask))(cotangents))


def _vmap_transpose(
    transpose: Callable[..., list[Array]],
    size: int,
    known_mask: list[bool],
    result_mask: list[bool],
    linear_mask: list[bool],
    known: list[Array],
    cotangents: list[Array],
) -> list[Array]:
    """Apply a transpose over one level of `vmap`. The masks say which values have that level."""
    # The cotangent of a shared result counts once, so only the first run receives it.
    cotangents = [
        c if is_batched else jnp.pad(c[None], [(0, size - 1)] + [(0, 0)] * c.ndim)
        for c, is_batched in zip(cotangents, result_mask, strict=True)
    ]
    known_axes = [0 if is_batched else None for is_batched in known_mask]
    outputs = jax.vmap(transpose, (known_axes, 0))(known, cotangents)
    return [
        c if is_batched else c.sum(0) for c, is_batched in zip(outputs, linear_mask, strict=True)
    ]


def register_rules() -> None:
    """Tell JAX how to split and transpose the loop."""
    partial_eval.custom_partial_eval_rules[loop_p] = _evaluate_partially
    partial_eval.partial_eval_jaxpr_custom_rules[loop_p] = _split_for_remat
    ad.primitive_transposes[loop_p] = _transpose
