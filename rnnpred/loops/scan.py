"""`scan`: the loop over samples."""

import os
from numbers import Integral
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.core import ShapedArray
from jax.export import is_symbolic_dim
from jax.extend.core import JaxprEqn, valid_jaxtype
from jaxtyping import ArrayLike, Int

from rnnpred.loops import forward_mode, layout, reverse_mode
from rnnpred.loops.fallback import Step, get_varying_axes, scan_prefix_with_lax, scan_with_lax
from rnnpred.loops.hoisting import run_with_hoisting
from rnnpred.loops.loop import (
    Loop,
    any_equation,
    trace_step,
)

SWITCH = "RNNPRED_PLAIN_SCAN"
_MAX_PLAIN_LENGTH = 16
"""So few steps do not repay a new layout of the runs, or computing their states twice."""

forward_mode.register_rule()
reverse_mode.register_rules()
layout.register_lowerings()


def scan[Carry](
    f: Step[Carry],
    init: Carry,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Carry, Any]:
    """`jax.lax.scan`, made fast for small steps on a CPU, also under `vmap` and `grad`.

    Alone, the whole loop is one kernel. Under `vmap`, the runs lie along the last axis, so that
    each vector instruction advances many of them. Under `grad`, states are computed again in
    chunks instead of being stored. On an accelerator, for a step that cannot be one kernel, or if
    the environment has `RNNPRED_PLAIN_SCAN=1`, this is `lax.scan` itself.

    Args:
        f: The step, `(carry, x) -> (carry, y)`.
        init: The first carry.
        xs: The inputs, with time on the first axis of each leaf.
        length: The number of steps, which is needed if there are no inputs.
        reverse: Whether to go from the last input to the first.
        unroll: Passed on where this is `lax.scan`.

    Returns:
        The last carry, and the outputs stacked along a first axis.

    Example:
        >>> import jax.numpy as jnp, rnnpred as rp
        >>> total, sums = rp.scan(lambda total, x: (total + x, total), 0.0, jnp.ones(3))
        >>> float(total), sums.tolist()
        (3.0, [0.0, 1.0, 2.0])
    """
    traced = _trace_scan(f, init, xs, length, reverse) if jax.default_backend() == "cpu" else None
    if (
        traced
        and traced.loop.length > _MAX_PLAIN_LENGTH
        and layout.fits_one_kernel(traced.loop.body)
    ):
        return traced.run(traced.loop.length)
    return scan_with_lax(f, init, xs, length, reverse, unroll)


def scan_first[Carry](
    f: Step[Carry], init: Carry, xs: Any, step_count: Int[ArrayLike, ""]
) -> tuple[Carry, Any]:
    """`scan` over the first `step_count` inputs, which may be traced. Later outputs are zero."""
    if _is_plain_array(step_count) and (traced := _trace_scan(f, init, xs, None, False)):
        return traced.run(step_count)
    return scan_prefix_with_lax(f, init, xs, step_count, jax.tree.leaves(xs)[0].shape[0])


class _TracedScan(NamedTuple):
    loop: Loop
    operands: list[Any]
    """All but the step count."""
    result_structure: Any

    def run(self, step_count: Int[ArrayLike, ""]) -> Any:
        operands = [jnp.asarray(step_count, jnp.int32), *self.operands]
        return self.result_structure.unflatten(run_with_hoisting(self.loop, operands))


def _trace_scan(
    f: Step[Any], init: Any, xs: Any, length: int | None, reverse: bool
) -> _TracedScan | None:
    """Return the traced scan, or `None` to leave it to `lax.scan`.

    That includes every invalid call, for which `lax.scan` has good messages.
    """
    if os.environ.get(SWITCH, "0") not in ("", "0") or jax.config.jax_disable_jit:  # pyright: ignore[reportAttributeAccessIssue]
        return None
    leaves = jax.tree.leaves((init, xs))
    if not all(map(_is_plain_array, leaves)) or not all(map(jnp.ndim, jax.tree.leaves(xs))):
        return None
    lengths = {len(x) for x in jax.tree.leaves(xs)} | {length} - {None}
    if len(lengths) != 1 or not isinstance(steps := lengths.pop(), Integral) or int(steps) < 2:
        return None

    body, consts, shapes = trace_step(f, init, xs)
    if not isinstance(shapes, tuple | list) or len(shapes) != 2:
        return None
    if jax.tree.structure(shapes[0]) != jax.tree.structure(init):
        return None
    if _get_types(init) != _get_types(shapes[0]):
        init = jax.tree.map(_promote_weak_type, init, shapes[0])
        body, consts, shapes = trace_step(f, init, xs)
    if body.effects or body.is_high or _get_types(init) != _get_types(shapes[0]):
        return None
    if not all(map(_is_plain_array, consts)) or any_equation(body, _has_symbolic_shape):
        return None
    loop = Loop(body, len(consts), len(jax.tree.leaves(init)), int(steps), bool(reverse))
    return _TracedScan(
        loop, [*consts, *jax.tree.leaves((init, xs))], jax.tree.structure(tuple(shapes))
    )


def _is_plain_array(x: Any) -> bool:
    """Return whether `x` is an array, not a reference, with a fixed shape and no mesh axes."""
    if not valid_jaxtype(x) or type(aval := jax.typeof(x)) is not ShapedArray:
        return False
    is_fixed = not any(map(is_symbolic_dim, aval.shape))
    return is_fixed and not aval.sharding.mesh.explicit_axes and not get_varying_axes(x)


def _has_symbolic_shape(equation: JaxprEqn) -> bool:
    return any(
        is_symbolic_dim(size) for v in equation.outvars for size in getattr(v.aval, "shape", ())
    )


def _get_types(tree: Any) -> list[Any]:
    return [(jnp.shape(x), jnp.result_type(x)) for x in jax.tree.leaves(tree)]


def _promote_weak_type(x: Any, next_x: Any) -> Any:
    """Give a Python number the type that the step gives it."""
    is_weak = jax.typeof(x).weak_type
    return lax.convert_element_type(x, jax.dtypes.result_type(x, next_x)) if is_weak else x
