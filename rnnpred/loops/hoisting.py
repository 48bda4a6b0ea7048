"""Moving the carries that do not evolve out of a loop, so that they are neither written nor stored.

A frozen model has both kinds: its weights are forwarded, and its sensitivity is reset at each step.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import jax.core
import jax.numpy as jnp
from jax import lax
from jax.interpreters import partial_eval
from jaxtyping import Array

from rnnpred.loops.loop import (
    Loop,
    Mask,
    Operands,
    find_dependent_outputs,
    invert_mask,
    remove_dead_code,
    replace_by_mask,
    select_by_mask,
)
from rnnpred.loops.primitive import bind_loop


def run_with_hoisting(loop: Loop, operands: Sequence[Any]) -> list[Array]:
    """Return the results of `bind_loop`. A carry that the step forwards becomes a const."""
    inner_loop, forwarded_mask = _hoist_forwarded_carry(loop)
    values = loop.split_operands(operands)
    results = _run_without_reset_carry(
        inner_loop, _move_to_consts(values, forwarded_mask).flatten()
    )
    carry, ys = inner_loop.split_results(results)
    return [
        *map(jnp.asarray, replace_by_mask(values.carry, invert_mask(forwarded_mask), carry)),
        *ys,
    ]


@lru_cache(256)
def _hoist_forwarded_carry(loop: Loop) -> tuple[Loop, Mask]:
    carry, ys = loop.split_results(loop.body.outvars)
    forwarded_mask = tuple(a is b for a, b in zip(loop.variables.carry, carry, strict=True))
    outputs = select_by_mask(carry, invert_mask(forwarded_mask)) + ys
    return loop.with_variables(
        _move_to_consts(loop.variables, forwarded_mask), outputs
    ), forwarded_mask


def _move_to_consts(operands: Operands, carry_mask: Mask) -> Operands:
    return operands._replace(
        consts=operands.consts + select_by_mask(operands.carry, carry_mask),
        carry=select_by_mask(operands.carry, invert_mask(carry_mask)),
    )


def _run_without_reset_carry(loop: Loop, operands: Sequence[Any]) -> list[Array]:
    """Compute once each carry that the step never reads, and sets from the consts alone."""
    if not any(reset_mask := _find_reset_carry(loop)):
        return bind_loop(loop, operands)
    inner_loop, operand_mask, result_mask = remove_dead_code(loop, invert_mask(reset_mask))
    results = bind_loop(inner_loop, select_by_mask(operands, operand_mask))
    jaxpr, input_mask = partial_eval.dce_jaxpr(loop.body, reset_mask)
    values = jax.core.eval_jaxpr(jaxpr, jaxpr.consts, *select_by_mask(operands[1:], input_mask))
    step_count, _, carry, _ = loop.split_operands(operands)
    pairs = zip(values, select_by_mask(carry, reset_mask[: loop.carry_count]), strict=True)
    final_values = [lax.select(step_count > 0, value, initial) for value, initial in pairs]
    return replace_by_mask(
        replace_by_mask(reset_mask, reset_mask, final_values), result_mask, results
    )


@lru_cache(256)
def _find_reset_carry(loop: Loop) -> Mask:
    """Return a mask over the results."""
    _, read_mask = partial_eval.dce_jaxpr(loop.body, used_outputs=True)
    varying_inputs = [index >= loop.const_count for index in range(len(read_mask))]
    carry_varies, ys = loop.split_results(find_dependent_outputs(loop.body, varying_inputs))
    pairs = zip(loop.split_operands([None, *read_mask]).carry, carry_varies, strict=True)
    return (*(not (is_read or varies) for is_read, varies in pairs), *[False] * len(ys))
