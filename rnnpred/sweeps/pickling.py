"""Making a model usable after it has been sent to a worker.

Dask sends a class from a notebook or a script by value: it makes an empty class, then fills it in.
Equinox has registered it as a pytree by then, without its fields, so JAX would drop their values.
"""

import sys
from functools import cache
from typing import Any

import equinox as eqx
import jax


def reregistered(tree: Any) -> Any:
    """The tree, with each module's class registered with JAX together with its fields."""
    return jax.tree.map(_reregistered_node, tree, is_leaf=lambda node: isinstance(node, eqx.Module))


def _reregistered_node(node: Any) -> Any:
    if not isinstance(node, eqx.Module):
        return node
    copy = object.__new__(_registered(type(node)))
    vars(copy).update({name: reregistered(value) for name, value in vars(node).items()})
    return copy


@cache  # so that all blocks have one class, and compile once
def _registered(cls: Any) -> Any:
    if getattr(sys.modules.get(cls.__module__), cls.__qualname__, None) is cls:
        return cls
    return type(cls)(cls.__name__, (cls,), {"__init__": cls.__init__})
