"""Checks on what users pass in, whose errors name the setting and say what is allowed."""

import inspect
import math
from numbers import Integral
from typing import Any

import jax.core
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Scalar = Float[Array, ""]
Number = float | Scalar

MAX_RATE = 1_000_000
"""In Hz. Memory grows with a sampling rate, so a slip must not pass."""


def whole(name: str, value: int, least: int = 1, most: float = math.inf) -> int:
    """Check a size or a count. A model's sizes are static: changing one compiles it again."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= value <= most:
        allowed = f", {least} or more" if most == math.inf else f" from {least} to {most}"
        raise ValueError(f"{name} must be a whole number{allowed}; got {shown(value)}")
    return int(value)


def seed_number(value: int) -> int:
    """Check a seed. JAX would cut a larger one to 32 bits, so that two seeds gave one key."""
    return whole("seed", value, 0, 2**32 - 1)


def flag(name: str, value: bool) -> bool:
    """Check a switch, which is static like a size."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {shown(value)}")
    return bool(value)


def real(name: str, value: Number, interval: str) -> Scalar:
    """Check a float against an interval such as `"(0, 1]"`, and make it an array leaf.

    As a leaf it can be swept by `vmap` and differentiated, and changing it compiles nothing.
    A traced value cannot be checked; if it is impossible, the run is flagged as diverged.
    """
    if isinstance(value, jax.core.Tracer):
        return jnp.asarray(value)
    given = np.asarray(value)
    number = float(given) if given.ndim == 0 and given.dtype.kind in "iuf" else math.nan
    low, high = map(float, interval[1:-1].split(","))
    on_closed_end = (number == low and interval[0] == "[") or (
        number == high and interval[-1] == "]"
    )
    if not (low < number < high or on_closed_end):
        raise ValueError(f"{name} must be a number in {interval}; got {shown(value)}")
    return jnp.asarray(number)


def real_array(name: str, values: Any, example: str) -> Any:
    """A tracer as it is, and anything else as a NumPy array of integers or floats."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values; fill them in, or take each stretch by itself")
    if type(values) is np.ndarray and values.dtype.kind in "iuf":
        return values
    array: Any = values
    if not isinstance(values, jax.core.Tracer):  # a named tuple, such as a result, is no signal
        array = np.asarray(None if hasattr(values, "_fields") else values)
    if array.dtype.kind in "OSU" or not jnp.isdtype(array.dtype, ("integral", "real floating")):
        given = array.dtype if array.ndim and array.dtype != object else shown(values)
        raise TypeError(f"{name} must be real numbers, such as {example}; got {given}")
    return array


def shown(value: Any) -> str:
    """A wrong value, in a few words on one line."""
    if inspect.isclass(value):
        return f"the class {value.__name__}, which must be called: {value.__name__}(…)"
    if getattr(value, "shape", ()):
        return f"an array of shape {value.shape}"
    text = " ".join(repr(value).split())
    return text if len(text) <= 60 else f"{text[:59]}…"
