"""A model as values to trace and a structure to compile."""

import weakref
from collections.abc import Hashable, Sequence
from typing import Any

import equinox as eqx
import jax
from jaxtyping import DTypeLike

_SPLITS: dict[int, tuple[list[Any], Hashable]] = {}


def split(model: Any) -> tuple[list[Any], Hashable]:
    """The leaves to trace, Python floats among them, and the hashable rest of the model."""
    if not isinstance(model, eqx.Module):
        return _split(model)
    if id(model) not in _SPLITS:  # a module never changes, and a stream passes it with every chunk
        _SPLITS[id(model)] = _split(model)
        weakref.finalize(model, _SPLITS.pop, id(model), None)
    return _SPLITS[id(model)]


def _split(model: Any) -> tuple[list[Any], Hashable]:
    leaves, structure = jax.tree.flatten(model)
    traced = [x if eqx.is_array(x) or isinstance(x, float) else None for x in leaves]
    static = tuple(x if y is None else None for x, y in zip(leaves, traced, strict=True))
    return traced, (static, structure)


def join(traced: Sequence[Any], rest: Any) -> Any:
    """The inverse of `split`."""
    static, structure = rest
    return structure.unflatten(x if y is None else y for x, y in zip(static, traced, strict=True))


def cast(tree: Any, dtype: DTypeLike) -> Any:
    """The tree with its floats at one precision."""
    return jax.tree.map(lambda x: x.astype(dtype) if eqx.is_inexact_array(x) else x, tree)
