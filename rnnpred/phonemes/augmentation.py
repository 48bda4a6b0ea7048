"""Random stretches of training speech, disguised as other speakers in other rooms."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rnnpred.phonemes.features import Features

Targets = Float[Array, "frames classes"]


class Pool(NamedTuple):
    """Speech laid end to end in a ring, of which `size` frames from `start` may be drawn."""

    features: Features
    """A row for each frame, or an encoder's step for every second one."""
    targets: Targets
    """NaN where there is no label."""
    start: Int[Array, ""]
    size: Int[Array, ""]


class Augmentation(NamedTuple):
    """The largest change of each kind, on features that have unit variance."""

    tempo: float
    """The natural log of the factor on speed."""
    warp: float
    """The shift of the spectrum, in shares of its width, as by another vocal tract."""
    colour: float
    """The standard deviation of a smooth curve added to the spectrum, as by another microphone."""
    mask: float
    """The share of the bands that each of two masks hides."""
    mix: float
    """The share of another stretch that is blended in, targets and all."""


def draw(
    pool: Pool, frames: int, limits: Augmentation, key: PRNGKeyArray
) -> tuple[Features, Targets]:
    """One random stretch of `frames` frames."""
    first, second, blend = jax.random.split(key, 3)
    stretch = _stretch if len(pool.features) == len(pool.targets) else _encoded_stretch
    x, y = stretch(pool, frames, limits, first)
    if not limits.mix:
        return x, y
    other_x, other_y = stretch(pool, frames, limits, second)
    share = limits.mix * jax.random.uniform(blend, dtype=x.dtype) ** 2
    other_y = jnp.where(jnp.isnan(other_y), y, other_y)
    return x + share * (other_x - x), y + share * (other_y - y)


def warped(features: Features, shifts: Float[Array, " 4"]) -> Features:
    """Move the spectrum by these shares of its width, from bottom to top; less at the ends."""
    shifts *= jnp.array([0.5, 1, 1, 0.5], shifts.dtype)
    bands = features.shape[1]
    index = jnp.arange(bands, dtype=features.dtype)
    source = jnp.clip(index + bands * _curve(shifts, bands), 0, bands - 1)
    return features @ jnp.maximum(1 - jnp.abs(index[:, None] - source[None]), 0)


def _stretch(
    pool: Pool, frames: int, limits: Augmentation, key: PRNGKeyArray
) -> tuple[Features, Targets]:
    where, how = jax.random.split(key)
    bands, dtype = pool.features.shape[1], pool.features.dtype
    u = jax.random.uniform(how, (6, 4), dtype, -1, 1)
    speeds = jnp.exp(limits.tempo * _curve(u[0], frames))
    offsets = jnp.cumsum(speeds)
    before = jax.random.randint(where, (), 0, pool.size, jnp.int32) + offsets.astype(jnp.int32)
    share = (offsets % 1)[:, None]

    def read(table: Array) -> Array:
        early, late = (table[(pool.start + (before + i) % pool.size) % len(table)] for i in (0, 1))
        return early + share * (late - early)

    x = warped(read(pool.features), limits.warp * (u[1, 0] + u[2] / 2))
    x += limits.colour * (u[1, 1] + _curve(u[3:5].ravel(), bands))[None]
    position = jnp.linspace(-1, 1, bands, dtype=dtype)[:, None]
    hidden = (jnp.abs(position - u[None, 5, :2]) < limits.mask * jnp.abs(u[None, 5, 2:])).any(1)
    return jnp.where(hidden[None], 0, x), read(pool.targets)


def _encoded_stretch(
    pool: Pool, frames: int, limits: Augmentation, key: PRNGKeyArray
) -> tuple[Features, Targets]:
    """An encoder's steps have no spectrum to disguise, so they are taken as they are."""
    first = 2 * jax.random.randint(key, (), 0, pool.size // 2, jnp.int32)
    offsets = (first + jnp.arange(frames, dtype=jnp.int32)) % pool.size
    index = (pool.start + offsets) % len(pool.targets)
    return pool.features[index[::2] // 2], pool.targets[index]


def _curve(knots: Float[Array, " knots"], size: int) -> Float[Array, " size"]:
    grid = jnp.linspace(0, len(knots) - 1, size, dtype=knots.dtype)[:, None]
    return (
        jnp.maximum(1 - jnp.abs(grid - jnp.arange(len(knots), dtype=knots.dtype)[None]), 0) @ knots
    )
