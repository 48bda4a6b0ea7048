"""Handing host memory to JAX cheaply."""

import math
from collections.abc import Iterable

import jax
import jax.core
import numpy as np
from jaxlib import xla_client
from numpy.typing import DTypeLike


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Zeros on a 64-byte boundary, which `jax.device_put` on a CPU uses without making a copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def small_arrays(values: Iterable[np.ndarray], beside: jax.Array) -> list[jax.Array]:
    """`jax.device_put` onto the device of an array, without the 30 µs of checks on each value."""
    sharding, devices = beside.sharding, list(beside.devices())
    try:
        put = xla_client.batched_device_put  # pyright: ignore[reportAttributeAccessIssue]
        return [
            put(jax.core.ShapedArray(x.shape, x.dtype), sharding, [x], devices, beside.committed)
            for x in values
        ]
    except AttributeError, TypeError:  # it is not public, so a later JAX may change it
        return jax.device_put(list(values))
