"""Padding the rows of a single run's matrices, inside the loop, to fill whole vector registers.

LLVM turns the update of a 26 x 26 covariance into scalar code, and vectorises that of 26 x 32. The
extra columns are kept at zero.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import JaxprEqn, Literal
from jaxtyping import Array

from rnnpred.loops.kernel import ELEMENTWISE
from rnnpred.loops.loop import Loop, bind_equation, get_shape

_REGISTER, _NARROWEST = 16, 13


def padded(loop: Loop, flat: Sequence[Any]) -> tuple[Loop, list[Any]]:
    """The loop and its operands with wider carries. Its jaxpr must be a rewritten one."""
    jaxpr = loop.body
    chosen = {v for v in loop.variables.carry if _pays(v, jaxpr.eqns)}
    if not chosen:
        return loop, list(flat)
    flags = [v in chosen for v in jaxpr.invars]
    types = [
        jax.eval_shape(_widened, t) if flag else t
        for t, flag in zip(loop.body.in_avals, flags, strict=True)
    ]
    body = jax.make_jaxpr(lambda args: _evaluate(loop, chosen, args))(types)
    operands = [_widened(x) if flag else x for x, flag in zip(flat[1:], flags, strict=True)]
    return replace(loop, body=body), [flat[0], *operands]


def _pays(carry: Any, eqns: Sequence[JaxprEqn]) -> bool:
    """Whether it is a matrix that meets vectors, perhaps after elementwise operations."""
    shape = get_shape(carry)
    if (
        carry.aval.dtype != jnp.float32
        or len(shape) != 2
        or shape[1] < _NARROWEST
        or not shape[1] % _REGISTER
    ):
        return False
    derived, products = {carry}, 0
    for eqn in eqns:
        if any(not isinstance(v, Literal) and v in derived for v in eqn.invars):
            if eqn.primitive.name in ELEMENTWISE:
                derived.update(eqn.outvars)
            products += _matrix_operand(eqn) is not None
    return products > 0


def _evaluate(loop: Loop, chosen: set[Any], args: list[Any]) -> list[Array]:
    """Each value is computed on demand, at the width that its user needs."""
    jaxpr = loop.body
    given = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*loop.body.consts, *args], strict=True))
    values = {v: x[:, : get_shape(v)[1]] if v in chosen else x for v, x in given.items()}
    makers = {variable: eqn for eqn in jaxpr.eqns for variable in eqn.outvars}
    columns = {get_shape(v)[1] for v in chosen}

    def narrow(variable: Any) -> Any:
        return variable.val if isinstance(variable, Literal) else values[variable]

    @cache
    def wide(variable: Any) -> Array:
        eqn = makers.get(variable)
        if eqn is None:
            return given[variable] if variable in chosen else _widened(given[variable])
        if eqn.primitive.name in ELEMENTWISE:
            return bind_equation(
                eqn, *(wide(v) if get_shape(v) else narrow(v) for v in eqn.invars)
            )[0]
        if _matrix_operand(eqn) == 1:
            return bind_equation(eqn, narrow(eqn.invars[0]), stored(eqn.invars[1]))[0]
        if eqn.primitive.name == "broadcast_in_dim":
            (source,), axes, shape = (
                eqn.invars,
                eqn.params["broadcast_dimensions"],
                get_shape(variable),
            )
            along_rows = len(shape) - 1 in axes and get_shape(source)[-1] > 1
            x = wide(source) if along_rows else narrow(source)
            return lax.broadcast_in_dim(x, (*shape[:-1], _width(shape[-1])), axes)
        return _widened(narrow(variable))

    def stored(matrix: Any) -> Array:
        x = wide(matrix)
        if matrix not in makers:
            return x
        # The mask is needed only for a sum along the rows. But without it, LLVM unrolls a very
        # simple loop into scalar code, even over 32 values.
        return jnp.where(lax.broadcasted_iota(jnp.int32, x.shape, 1) < get_shape(matrix)[1], x, 0)

    for eqn in jaxpr.eqns:
        side = _matrix_operand(eqn)
        size = 0 if side is None else get_shape(eqn.invars[side])[1]
        if size in columns and side == 1:
            results = [wide(eqn.outvars[0])[:size]]
        elif size in columns:
            results = bind_equation(eqn, stored(eqn.invars[0]), _widened(narrow(eqn.invars[1])))
        else:
            results = bind_equation(eqn, *map(narrow, eqn.invars))
        values.update(zip(eqn.outvars, results, strict=True))
    carry, ys = loop.split_results(jaxpr.outvars)
    pairs = zip(loop.variables.carry, carry, strict=True)
    return [stored(v) if before in chosen else narrow(v) for before, v in pairs] + [
        *map(narrow, ys)
    ]


def _matrix_operand(eqn: JaxprEqn) -> int | None:
    """Return 0 for `matrix @ vector` in float32, 1 for `vector @ matrix`, and otherwise `None`."""
    variables: list[Any] = [*eqn.invars, *eqn.outvars]
    if eqn.primitive.name != "dot_general" or any(v.aval.dtype != jnp.float32 for v in variables):
        return None
    ranks, (summed, _) = (
        tuple(len(get_shape(v)) for v in eqn.invars),
        eqn.params["dimension_numbers"],
    )
    forms: list[Any] = [((2, 1), ((1,), (0,))), ((1, 2), ((0,), (0,)))]
    return forms.index((ranks, summed)) if (ranks, summed) in forms else None


def _width(columns: int) -> int:
    return columns + -columns % _REGISTER


def _widened(x: Array) -> Array:
    return jnp.concatenate([x, jnp.zeros((*x.shape[:-1], -x.shape[-1] % _REGISTER), x.dtype)], -1)
