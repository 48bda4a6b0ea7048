"""The leaves of a pytree as named arrays, and back."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from rnnpred.checkpoint.container import Arrays

Filter = Callable[[Any], bool]


def is_array(leaf: Any) -> bool:
    """Whether a leaf is an array, or stands for one in the result of `eval_shape`."""
    return eqx.is_array(leaf) or isinstance(leaf, jax.ShapeDtypeStruct)


def is_traced(leaf: Any) -> bool:
    """Whether `predict` takes a leaf for a value. All others are structure."""
    return is_array(leaf) or isinstance(leaf, float)


def gather(root: str, tree: Any, keep: Filter = eqx.is_array_like) -> Arrays:
    """The leaves to keep, under names such as `root.level.last`."""
    return {
        name_of(root, path): np.asarray(_plain(leaf), order="C")
        for path, leaf in jax.tree.leaves_with_path(tree)
        if keep(leaf)
    }


def fill(root: str, template: Any, arrays: Arrays, keep: Filter = is_array) -> Any:
    """The template with its leaves taken out of `arrays`, at the precision that they have there."""

    def take(path: jax.tree_util.KeyPath, blank: Any) -> Any:
        if not keep(blank):
            return blank
        name = name_of(root, path)
        if name not in arrays:
            raise ValueError(f"the array {name} is missing")
        array = arrays.pop(name)
        expected = jax.eval_shape(_plain, blank)
        if (array.shape, array.dtype.kind) != (expected.shape, expected.dtype.kind):
            raise ValueError(
                f"{name} is {array.dtype}{list(array.shape)}, "
                f"but the model needs {expected.dtype}{list(expected.shape)}"
            )
        if isinstance(blank, float):
            return float(array)
        if _is_key(blank):
            return jax.random.wrap_key_data(jnp.asarray(array), dtype=blank.dtype)
        # A NumPy array may be wider than JAX allows, and must not be rounded.
        fits = jax.dtypes.canonicalize_dtype(array.dtype) == array.dtype
        return jnp.asarray(array) if fits else array

    return jax.tree.map_with_path(take, template)


def find_nodes(root: str, tree: Any, node_type: type) -> list[tuple[str, Any]]:
    """Return the name and the value of each node of that type."""
    nodes = jax.tree.leaves_with_path(tree, is_leaf=lambda node: isinstance(node, node_type))
    return [(name_of(root, path), node) for path, node in nodes if isinstance(node, node_type)]


def name_of(root: str, path: jax.tree_util.KeyPath) -> str:
    return ".".join([root, *(jax.tree_util.keystr((key,), simple=True) for key in path)])


def _is_key(leaf: Any) -> bool:
    return is_array(leaf) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _plain(leaf: Any) -> Any:
    return jax.random.key_data(leaf) if _is_key(leaf) else leaf
