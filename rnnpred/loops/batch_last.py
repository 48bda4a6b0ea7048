"""Evaluating a loop and its jaxpr with the runs on the last axis of every value.

`jax.vmap` puts the runs first, so a CPU's vector instructions work along rows of 3 or 16 values.
Here they work across runs, and every lane is busy. A value with one more axis than the jaxpr says
has runs. Any other is shared by all of them, so the same code also serves a single run.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Jaxpr, JaxprEqn, Literal
from jaxtyping import Array

from rnnpred.loops import kernel, rows, sums
from rnnpred.loops.loop import CALLS, Loop, Shape, bind_equation, get_shape, propagate_mask
from rnnpred.loops.primitive import loop_p
from rnnpred.loops.stepping import has_runs, run_loop, with_runs

_REUSE = 16
"""A value that is broadcast to this many times its size is worth storing."""


def run(loop: Loop, flat: Sequence[Any]) -> list[Array]:
    """The loop's results, with its step rewritten to suit one kernel."""
    if any(has_runs(loop, flat)):
        return run_loop(loop, flat, partial(kernel.in_sequence, partial(evaluate, loop.body)))
    wide, operands = rows.padded(replace(loop, body=rewrite_body(loop.body)), flat)
    results = zip(
        run_loop(wide, operands, wide.evaluate_body),
        loop.result_avals,
        strict=True,
    )
    return [x if x.shape == t.shape else x[:, : t.shape[1]] for x, t in results]


@lru_cache(256)
def rewrite_body(body: Any) -> Any:
    """The closed jaxpr that a single run executes."""
    return jax.make_jaxpr(partial(evaluate, body))(list(body.in_avals))


def evaluate(jaxpr: Jaxpr, args: Sequence[Any]) -> list[Array]:
    """Return the results of a jaxpr, each of whose arguments may have runs."""
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*jaxpr.consts, *args], strict=True))
    factors: dict[Any, list[Array]] = {}

    def read(variable: Any) -> Any:
        return variable.val if isinstance(variable, Literal) else values[variable]

    for eqn in jaxpr.eqns:
        name, operands = eqn.primitive.name, [read(v) for v in eqn.invars]
        mapped = [
            jnp.ndim(x) > len(get_shape(v)) for x, v in zip(operands, eqn.invars, strict=True)
        ]
        if name in CALLS:
            results = evaluate(eqn.params[CALLS[name]], operands)
        elif name == loop_p.name and not eqn.params["batch_masks"]:
            results = run(eqn.params["loop"], operands)
        elif name == "scan" and eqn.params["length"]:
            results = run(_scan_as_loop(eqn), [jnp.int32(eqn.params["length"]), *operands])
        elif name == "cond" and not any(mapped):
            branches = [partial(evaluate, branch) for branch in eqn.params["branches"]]
            results = lax.switch(operands[0], branches, operands[1:])
        elif name == "dot_general" and not any(mapped) and sums.is_few_vectors(eqn):
            results = [sums.by_vectors(eqn, *operands)]
        elif name == "dot_general" and sums.is_small_product(eqn, any(mapped)):
            results = [sums.product(eqn, operands, mapped)]
        elif name == "dot_general" and not any(mapped) and _asks_for_all_bits(eqn):
            # A CPU keeps them anyway, and XLA makes scalar code if it is asked to.
            results = bind_equation(eqn.replace(params=eqn.params | {"precision": None}), *operands)
        elif name == "reduce_sum":
            terms = factors.get(eqn.invars[0], operands)
            results = [sums.sum_product(terms, eqn.params["axes"], any(mapped))]
        elif name in kernel.ELEMENTWISE:
            operands = _of_one_shape(operands, mapped, get_shape(eqn.outvars[0]))
            results = bind_equation(eqn, *operands)
            if name == "mul" and sums.of_one_number_type(eqn):
                factors[eqn.outvars[0]] = operands
        else:
            results = (
                _rearranged(eqn, operands, mapped) if any(mapped) else bind_equation(eqn, *operands)
            )
        values.update(zip(eqn.outvars, results, strict=True))
    return [read(v) for v in jaxpr.outvars]


def _asks_for_all_bits(eqn: JaxprEqn) -> bool:
    return eqn.params["precision"] == (lax.Precision.HIGHEST,) * 2


def _of_one_shape(operands: list[Any], mapped: list[bool], shape: Shape) -> list[Array]:
    shape = (*shape, operands[mapped.index(True)].shape[-1]) if any(mapped) else shape

    def spread(x: Any, wide: bool) -> Array:
        if wide and x.size * _REUSE <= math.prod(shape):
            x = lax.optimization_barrier(x)  # or XLA would compute it again for each use
        axes = [*range(jnp.ndim(x) - wide), *[len(shape) - 1] * wide]
        return lax.broadcast_in_dim(x, shape, axes)

    return list(map(spread, operands, mapped, strict=True))


def _rearranged(eqn: JaxprEqn, operands: list[Array], mapped: list[bool]) -> list[Array]:
    """The operations for which `vmap` would move the runs; it is trusted with all others."""
    x, params = operands[0], eqn.params
    width = operands[mapped.index(True)].shape[-1]
    shape = get_shape(eqn.outvars[0]) if eqn.outvars else ()
    match eqn.primitive.name:
        case "broadcast_in_dim":
            axes = (*params["broadcast_dimensions"], len(shape))
            return [lax.broadcast_in_dim(x, (*shape, width), axes)]
        case "dynamic_slice" if any(mapped[1:]):
            return [_sliced(x, mapped[0], operands[1:], shape, width)]
        case "squeeze":
            return bind_equation(eqn, x)
        case "reshape" if params["dimensions"] is None:
            return [x.reshape(*shape, width)]
        case "transpose":
            return [lax.transpose(x, (*params["permutation"], len(shape)))]
        case "concatenate" | "stack":
            pairs = zip(operands, eqn.invars, strict=True)
            return bind_equation(eqn, *(with_runs(x, get_shape(v), width) for x, v in pairs))
    axes = [-1 if m else None for m in mapped]
    out_axes = [-1 if flag else None for flag in propagate_mask(eqn, mapped)]
    return jax.vmap(lambda *one_run: list(bind_equation(eqn, *one_run)), axes, out_axes)(*operands)


def _sliced(x: Array, mapped: bool, starts: list[Array], sizes: Shape, width: int) -> Array:
    """A slice from a different place in each run, gathered without moving the runs."""
    shape = x.shape if mapped else (*x.shape, 1)
    index = lax.broadcasted_iota(np.int32, (*sizes, width), len(sizes)) * np.int32(mapped)
    for axis, (start, size) in enumerate(zip(starts, sizes, strict=True)):
        last = min(shape[axis] - size, np.iinfo(start.dtype).max)
        first = jnp.clip(start, 0, last).astype(np.int32)
        along = lax.broadcasted_iota(np.int32, index.shape, axis)
        index += (jnp.broadcast_to(first, index.shape) + along) * math.prod(shape[axis + 1 :])
    return jnp.ravel(x).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _scan_as_loop(eqn: JaxprEqn) -> Loop:
    """The operands are told apart by rank, since the parameters that count them vary by release."""
    body = eqn.params["jaxpr"]
    pairs = (eqn.invars, body.in_avals), (eqn.outvars, body.out_avals)
    fixed, carry = (
        sum(len(get_shape(v)) == t.ndim for v, t in zip(*p, strict=True)) for p in pairs
    )
    return Loop(body, fixed - carry, carry, eqn.params["length"], eqn.params["reverse"])
