"""The JVP of the loop: one loop that carries the nonzero tangents beside the values.

For a long loop it is an outer loop over chunks. Reverse mode then stores one carry for each chunk,
and the carries of one chunk at a time.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Jaxpr
from jax.interpreters import ad, partial_eval
from jaxtyping import Array

from rnnpred.loops.loop import (
    Loop,
    Mask,
    Operands,
    find_dependent_outputs,
    has_primitive,
    replace_by_mask,
    select_by_mask,
)
from rnnpred.loops.primitive import (
    BatchMasks,
    bind_loop,
    bind_step,
    get_result_masks,
    loop_p,
    run_with_lax,
    vmap_levels,
)

_MAX_CHUNK_LENGTH = 256


def _compute_jvp(primals: Any, tangents: Any, *, loop: Loop, batch_masks: BatchMasks) -> Any:
    nonzero_mask = tuple(
        not isinstance(t, ad.Zero) and jnp.result_type(t) != jax.dtypes.float0 for t in tangents
    )
    is_linearizing = any(isinstance(t, partial_eval.JaxprTracer) for t in tangents)
    has_custom_jvp = has_primitive(loop.body, "custom_jvp_call")
    differentiate = _linearize_jaxpr if is_linearizing and has_custom_jvp else ad.jvp_jaxpr
    if batch_masks and has_primitive(loop.body, "custom_vjp_call"):
        # Its backward function may be nonlinear, as in gradient clipping. Then the cotangent of a
        # shared value must be summed over the runs before that function, as it is in `lax.scan`.
        plain = jax.make_jaxpr(partial(run_with_lax, loop=loop, batch_masks=batch_masks))(*primals)
        jaxpr, result_mask = differentiate(plain, nonzero_mask, [False] * len(plain.outvars))
        run, operand_mask = partial(jax.core.eval_jaxpr, jaxpr, jaxpr.consts), nonzero_mask
    else:
        run, operand_mask, result_mask = _make_jvp(loop, nonzero_mask, differentiate)
        in_masks = tuple((*mask, *select_by_mask(mask, operand_mask)) for mask in batch_masks)
        out_masks = get_result_masks(loop, batch_masks)
        out_masks = tuple((*mask, *select_by_mask(mask, result_mask)) for mask in out_masks)
        run = vmap_levels(run, in_masks, out_masks)
    outputs = run(*primals, *map(ad.instantiate_zeros, select_by_mask(tangents, operand_mask)))
    results, tangents = outputs[: len(result_mask)], outputs[len(result_mask) :]
    zeros = [ad.Zero(jax.typeof(x).to_tangent_aval()) for x in results]
    return results, replace_by_mask(zeros, result_mask, tangents)


def _linearize_jaxpr(
    jaxpr: Jaxpr, nonzero_mask: Sequence[bool], instantiate: Sequence[bool]
) -> tuple[Jaxpr, list[bool]]:
    """Return what `ad.jvp_jaxpr` does, by way of `jax.linearize`.

    They differ where a custom rule returns zeros as a tangent, which only this keeps symbolic.
    """

    def compute_jvp(primals: list[Array], tangents: list[Array]) -> Any:
        def evaluate(*inputs: Array) -> list[Array]:
            args = replace_by_mask(primals, nonzero_mask, inputs)
            return jax.core.eval_jaxpr(jaxpr, jaxpr.consts, *args)

        outputs, apply_linear = jax.linearize(evaluate, *select_by_mask(primals, nonzero_mask))
        return outputs, apply_linear(*tangents)

    tangent_avals = [x.to_tangent_aval() for x in select_by_mask(jaxpr.in_avals, nonzero_mask)]
    joint, count = jax.make_jaxpr(compute_jvp)(jaxpr.in_avals, tangent_avals), len(instantiate)
    is_tangent = [False] * len(nonzero_mask) + [True] * len(tangent_avals)
    pairs = zip(find_dependent_outputs(joint, is_tangent)[count:], instantiate, strict=True)
    output_mask = [is_nonzero or is_forced for is_nonzero, is_forced in pairs]
    pruned, _ = partial_eval.dce_jaxpr(joint, [True] * count + output_mask, instantiate=True)
    return pruned, output_mask


@lru_cache(256)
def _make_jvp(
    loop: Loop, nonzero_mask: Mask, differentiate: Callable[..., Any]
) -> tuple[Callable[..., list[Array]], Mask, Mask]:
    """Return the JVP, and which operands and results have tangents in it.

    The JVP maps `(*operands, *their tangents)` to `(*results, *their tangents)`.
    """
    nonzero = loop.split_operands(nonzero_mask)
    ys_instantiated = [False] * (len(loop.body.outvars) - loop.carry_count)
    while True:
        instantiate = nonzero.carry + ys_instantiated
        body, result_mask = differentiate(loop.body, nonzero.flatten()[1:], instantiate)
        if (carry_mask := result_mask[: loop.carry_count]) == nonzero.carry:
            break
        nonzero = nonzero._replace(carry=carry_mask)

    def group_operands(flat: Sequence[Any]) -> Operands:
        """Put the tangents of the consts, the carry and xs after the values of each."""
        values = loop.split_operands(flat[: len(nonzero_mask)])
        tangents = iter(flat[len(nonzero_mask) :])
        groups = zip(values[1:], nonzero[1:], strict=True)
        return Operands(values.step_count, *([*x, *islice(tangents, sum(m))] for x, m in groups))

    # Likewise the results: the carry, its tangents, the outputs, their tangents.
    is_output = [i >= loop.carry_count for i in range(len(result_mask))]
    order = np.argsort(is_output + select_by_mask(is_output, result_mask), kind="stable")
    joint_loop = replace(loop, body=body).with_variables(
        group_operands([None, *body.invars]), [body.outvars[i] for i in order]
    )

    @jax.jit
    def run_jvp(*flat: Array) -> list[Array]:
        results = _run_in_chunks(joint_loop, group_operands(flat))
        return [results[i] for i in np.argsort(order)]

    return run_jvp, tuple(nonzero.flatten()), tuple(result_mask)


def _run_in_chunks(loop: Loop, operands: Operands) -> list[Array]:
    """Run a long loop as a loop over chunks, with the same results."""
    if loop.length <= _MAX_CHUNK_LENGTH:
        return bind_loop(loop, operands.flatten())
    step_count, consts, carry, xs = operands
    chunk_length = min(math.isqrt(loop.length), _MAX_CHUNK_LENGTH)
    starts = np.arange(0, loop.length, chunk_length, dtype=step_count.dtype)

    def split_into_chunks(x: Array) -> Array:
        padding = x[: len(starts) * chunk_length - len(x)]  # never read
        return jnp.concatenate([x, padding]).reshape(len(starts), chunk_length, *x.shape[1:])

    def run_chunk(carry: list[Array], inputs: tuple[Array, list[Array]]) -> Any:
        step_count, xs = inputs
        chunk = replace(loop, length=chunk_length)
        return loop.split_results(bind_loop(chunk, [step_count, *consts, *carry, *xs]))

    inputs = jnp.clip(step_count - starts, 0, chunk_length), list(map(split_into_chunks, xs))
    carry, ys = bind_step(
        run_chunk, carry, inputs, jnp.int32(len(starts)), len(starts), loop.reverse
    )
    return carry + [lax.collapse(y, 0, 2)[: loop.length] for y in ys]


def register_rule() -> None:
    """Tell JAX how to differentiate the loop."""
    ad.primitive_jvps[loop_p] = _compute_jvp
