"""Sums and small products, in forms that one kernel can do and LLVM can vectorise."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import jax.numpy as jnp
from jax import lax
from jax.extend.core import JaxprEqn
from jaxtyping import Array

from rnnpred.loops.kernel import LIBRARY_SIZE, LONGEST_SUM
from rnnpred.loops.loop import get_shape

_SHORTEST_PIECE, _MOST_PIECES = 4, 32
_SMALL_PRODUCT, _FEW_VECTORS = 2**15, 4


def is_small_product(eqn: JaxprEqn, mapped: bool) -> bool:
    """Whether a `dot_general` is best done by multiplying and summing."""
    a, b = map(get_shape, eqn.invars)
    summed = math.prod(a[axis] for axis in eqn.params["dimension_numbers"][0][0])
    small = summed * math.prod(get_shape(eqn.outvars[0])) <= _SMALL_PRODUCT
    by_vector = min(len(a), len(b)) == 1 and len(a) + len(b) <= 3  # for which XLA has good code
    return small and (mapped or not by_vector) and of_one_number_type(eqn)


def product(eqn: JaxprEqn, operands: list[Array], mapped: list[bool]) -> Array:
    """The result of a `dot_general`."""
    summed, batch = eqn.params["dimension_numbers"]
    common = len(summed[0]) + len(batch[0])
    a, b = (
        jnp.moveaxis(x if m else jnp.expand_dims(x, -1), (*first, *second), range(common))
        for x, m, first, second in zip(operands, mapped, summed, batch, strict=True)
    )
    wide_a = jnp.expand_dims(a, range(a.ndim - 1, a.ndim + b.ndim - common - 2))
    wide_b = jnp.expand_dims(b, range(common, a.ndim - 1))
    factors = [x if any(mapped) else x[..., 0] for x in jnp.broadcast_arrays(wide_a, wide_b)]
    return sum_product(factors, range(len(summed[0])), any(mapped))


def is_few_vectors(eqn: JaxprEqn) -> bool:
    """Whether a `dot_general` takes a long matrix with a few vectors."""
    a, b = map(get_shape, eqn.invars)
    (left, right), (batch, _) = eqn.params["dimension_numbers"]
    if not (len(a) == len(b) == 2 and len(left) == 1 and not batch and of_one_number_type(eqn)):
        return False
    few, many = sorted([a[1 - left[0]], b[1 - right[0]]])
    return few <= _FEW_VECTORS and few * many * a[left[0]] >= LIBRARY_SIZE


def by_vectors(eqn: JaxprEqn, a: Array, b: Array) -> Array:
    """The result of such a product, one vector at a time, for which XLA has good code."""
    ((left,), (right,)), _ = eqn.params["dimension_numbers"]
    # Under a global `jax_default_matmul_precision`, XLA would make scalar code.
    dot = partial(jnp.tensordot, precision=lax.Precision.DEFAULT)
    if a.shape[1 - left] <= b.shape[1 - right]:
        return jnp.stack([dot(x, b, (0, right)) for x in jnp.unstack(a, axis=1 - left)])
    return jnp.stack([dot(a, x, (left, 0)) for x in jnp.unstack(b, axis=1 - right)], 1)


def of_one_number_type(eqn: JaxprEqn) -> bool:
    variables: list[Any] = [*eqn.invars, *eqn.outvars]
    first, *others = (variable.aval.dtype for variable in variables)
    return jnp.issubdtype(first, jnp.number) and all(dtype == first for dtype in others)


def sum_product(factors: Sequence[Array], axes: Sequence[int], mapped: bool) -> Array:
    """The sum of a product, in pieces that are too small for XLA to hand to its library.

    The factors are cut before they are multiplied, so that the product is never stored.
    """
    if not mapped and jnp.size(factors[0]) < LIBRARY_SIZE:
        return lax.reduce_sum(reduce(lax.mul, factors), tuple(axes))
    for axis in sorted(axes, reverse=True):
        factors = [_sum_in_pieces(factors, axis, LONGEST_SUM if mapped else LIBRARY_SIZE)]
    return reduce(lax.mul, factors)


def _sum_in_pieces(factors: Sequence[Array], axis: int, longest: int) -> Array:
    shape = factors[0].shape
    length, others = shape[axis], math.prod(shape[:axis] + shape[axis + 1 :])
    most = min(longest, (LIBRARY_SIZE - 1) // max(others, 1))
    first = next((k for k, size in enumerate(shape[:-1]) if k != axis and size > 1), None)
    if most < length <= _SHORTEST_PIECE:
        terms = (reduce(lax.mul, term) for term in _pieces(factors, axis, length))
        return lax.squeeze(reduce(lax.add, terms), [axis])
    if most < min(length, _SHORTEST_PIECE) and first is not None:
        # XLA would compute a long sum of single terms again in each operation that uses it.
        parts = _pieces(factors, first, math.ceil(_SHORTEST_PIECE * others / LIBRARY_SIZE) + 1)
        if len(parts) <= _MOST_PIECES:
            sums = [_sum_in_pieces(part, axis, longest) for part in parts]
            return lax.concatenate(sums, first - (first > axis))
    count = math.ceil(length / max(most, 1))
    pieces = _pieces(factors, axis, count if count <= _MOST_PIECES and most > 1 else 1)
    return reduce(lax.add, (lax.reduce_sum(reduce(lax.mul, piece), [axis]) for piece in pieces))


def _pieces(factors: Sequence[Array], axis: int, count: int) -> list[list[Array]]:
    length = factors[0].shape[axis]
    size = math.ceil(length / count) if length else 1
    return [
        [lax.slice_in_dim(x, start, min(start + size, length), axis=axis) for x in factors]
        for start in range(0, max(length, 1), size)
    ]
