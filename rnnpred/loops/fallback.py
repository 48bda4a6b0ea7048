"""The loops as `lax.scan`, for the cases that the primitive does not handle."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import ArrayLike, Int

type Step[Carry] = Callable[[Carry, Any], tuple[Carry, Any]]


def scan_with_lax[Carry](f: Step[Carry], init: Carry, xs: Any, *options: Any) -> tuple[Carry, Any]:
    """`lax.scan`, which under `shard_map` needs a first carry that varies as the later ones do."""
    if axes := set(jax.sharding.get_abstract_mesh().manual_axes):
        x = jax.tree.map(lambda x: x[0], xs)
        axes &= {axis for leaf in jax.tree.leaves(f(init, x)[0]) for axis in get_varying_axes(leaf)}
        init = jax.tree.map(
            lambda x: lax.pcast(x, tuple(axes - get_varying_axes(x)), to="varying"), init
        )
    return lax.scan(f, init, xs, *options)


def scan_prefix_with_lax[Carry](
    f: Step[Carry],
    init: Carry,
    xs: Any,
    step_count: Int[ArrayLike, ""],
    length: int,
    reverse: bool = False,
) -> tuple[Carry, Any]:
    """Run the steps with an index below `step_count`. The other steps' outputs are zero."""

    def skip_step(carry: Carry, x: Any) -> tuple[Carry, Any]:
        return carry, jax.tree.map(jnp.zeros_like, jax.eval_shape(f, carry, x)[1])

    def masked_step(carry: Carry, inputs: tuple[Any, Any]) -> tuple[Carry, Any]:
        is_valid, x = inputs
        if not jax.sharding.get_abstract_mesh().manual_axes:
            return lax.cond(is_valid, f, skip_step, carry, x)
        next_carry, y = f(carry, x)  # `cond` would need both results to vary over the same devices
        skipped = carry, jax.tree.map(jnp.zeros_like, y)
        return jax.tree.map(partial(jnp.where, is_valid), (next_carry, y), skipped)

    valid_mask = jnp.arange(length, dtype=jnp.int32) < step_count
    return scan_with_lax(masked_step, init, (valid_mask, xs), length, reverse)


def get_varying_axes(x: Any) -> frozenset[str]:
    """Return the axes of a `shard_map` along which a value varies."""
    return jax.typeof(x).manual_axis_type.varying
