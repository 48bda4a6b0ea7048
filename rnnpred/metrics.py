"""Prediction gain, over a whole signal or frame by frame.

Traced arrays are scored by JAX, so the scores work under `jit`, `vmap` and `grad`. All others are
scored by NumPy in float64, a piece at a time, which compiles nothing and needs little memory.
"""

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple, Self

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from rnnpred.checks import real_array, whole

Signals = Float[Array | np.ndarray, "*batch time"]
Mask = Bool[Array | np.ndarray, "*batch time"]
Values = Float[Array | np.ndarray, "*batch"]
Lengths = Int[ArrayLike, "*batch"] | None

_PIECE = 2**16


def prediction_gain(samples: Any, error: ArrayLike, *, length: Lengths = None) -> Values:
    """R_p = 10 log₁₀(var s / var e) in dB, equation (36), along the last axis.

    The first sample does not count. Nothing comes before it, so its error is just the signal's
    offset. The gain of a signal that never varies is NaN.

    Args:
        samples: The signal s, or an `Audio`.
        error: The a priori error e, such as a result's `.error`.
        length: How many of the samples are real, if the rest is padding.

    Example:
        >>> import rnnpred as rp
        >>> float(rp.prediction_gain([5, 25, 5, 25, 5], [5, -1, 1, -1, 1]))
        20.0
    """
    pieces = _pieces(samples, error, length, _PIECE)
    gains = (Gain.of(s, e, live & later) for s, e, live, later in pieces)
    return reduce(Gain.merge, gains).decibels


def segmental_gain(
    samples: Any, error: ArrayLike, *, frame: int | None = None, length: Lengths = None
) -> Values:
    """The mean of 10 log₁₀(mean s² / mean e²) over whole frames, in dB, along the last axis.

    Quiet sounds count as much as loud ones. The signal's mean is removed first, and digitally
    silent frames, whose samples are all equal, are left out. With no frame left the gain is NaN.
    As in `prediction_gain`, the first sample does not count.

    Args:
        samples: The signal s, or an `Audio`.
        error: The a priori error e.
        frame: The samples in a frame: by default 20 ms of an `Audio`, and otherwise 320.
        length: How many of the samples are real, if the rest is padding.

    Example:
        >>> import rnnpred as rp
        >>> float(rp.segmental_gain([10, -10, 100, -100], [0, 1, 1, -1], frame=2))
        30.0
    """
    frame = frame_length(getattr(samples, "rate", 16_000)) if frame is None else frame
    whole("frame, in samples,", frame, least=2)
    size = frame * max(_PIECE // frame, 1)
    moments = (Moments.of(s, live) for s, _, live, _ in _pieces(samples, error, length, size))
    mean = reduce(Moments.merge, moments).mean[..., None]
    pieces = _pieces(samples, error, length, size)
    frames = (SegmentalGain.of(s - mean, e, live, later, frame) for s, e, live, later in pieces)
    return reduce(SegmentalGain.merge, frames).decibels


def frame_length(rate: int) -> int:
    """The samples in one frame of the segmental gain, which lasts 20 ms."""
    return max(round(rate * 0.02), 2)


class Moments(NamedTuple):
    """The size, mean and variance of part of a signal. Those of a constant are exact."""

    size: Values
    mean: Values
    variance: Values

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, x: Signals, live: Mask | None = None) -> Self:
        """Those of the values that `live` marks, by default all."""
        xp: Any = x.__array_namespace__()

        def only(values: Signals, otherwise: float = 0) -> Signals:
            return values if live is None else xp.where(live, values, otherwise)

        count = x.shape[-1] if live is None else live.sum(-1)
        size = xp.full(x.shape[:-1], count, x.dtype)
        pivot = xp.where(size > 0, only(x, -xp.inf).max(-1), 0)
        x = only(x - pivot[..., None])
        shift = x.sum(-1) / xp.maximum(size, 1)
        squares = only(x - shift[..., None]) ** 2
        return cls(size, pivot + shift, squares.sum(-1) / xp.maximum(size, 1))

    @np.errstate(all="ignore")
    def merge(self, other: Self) -> Self:
        xp: Any = other.mean.__array_namespace__()
        size = self.size + other.size
        mine, theirs = self.size / xp.maximum(size, 1), other.size / xp.maximum(size, 1)
        gap = other.mean - self.mean
        mean = xp.where(self.size > 0, self.mean + theirs * gap, other.mean)
        variance = mine * self.variance + theirs * other.variance + (mine * gap) * (theirs * gap)
        return type(self)(size, mean, variance)


class Gain(NamedTuple):
    """The prediction gain of part of a signal, in a form that merges with the other parts'."""

    signal: Moments
    error: Moments

    @classmethod
    def of(cls, samples: Signals, error: Signals, live: Mask | None = None) -> Self:
        return cls(Moments.of(samples, live), Moments.of(error, live))

    def merge(self, other: Self) -> Self:
        return type(self)(self.signal.merge(other.signal), self.error.merge(other.error))

    @property
    @np.errstate(all="ignore")
    def decibels(self) -> Values:
        xp: Any = self.signal.variance.__array_namespace__()
        power = xp.where(self.signal.variance > 0, self.signal.variance, xp.nan)
        return 10 * (xp.log10(power) - xp.log10(self.error.variance))


class SegmentalGain(NamedTuple):
    """The segmental gain of some whole frames, in a form that merges with the other frames'."""

    frames: Values
    total: Values

    @classmethod
    def of(cls, centred: Signals, error: Signals, live: Mask, later: Mask, frame: int) -> Self:
        """`later` marks every sample but the signal's first."""
        energies = frame_energy(centred, later, frame), frame_energy(error, later, frame)
        return cls.of_energies(*energies, scored_frames(centred, live, frame))

    @classmethod
    @np.errstate(all="ignore")
    def of_energies(cls, signal: Signals, error: Signals, scored: Mask) -> Self:
        xp: Any = signal.__array_namespace__()
        signal_db, error_db = (10 * xp.log10(xp.where(scored, x, 1)) for x in (signal, error))
        return cls(scored.astype(signal.dtype).sum(-1), (signal_db - error_db).sum(-1))

    def merge(self, other: Self) -> Self:
        return type(self)(self.frames + other.frames, self.total + other.total)

    @property
    @np.errstate(all="ignore")
    def decibels(self) -> Values:
        return self.total / self.frames


@np.errstate(all="ignore")
def frame_energy(x: Signals, counted: Mask, frame: int) -> Signals:
    """The sum of the counted squares in each whole frame."""
    xp: Any = x.__array_namespace__()
    return (_frames(xp.where(counted, x, 0), frame) ** 2).sum(-1)


def scored_frames(samples: Signals, live: Mask, frame: int) -> Mask:
    """Which frames are live throughout, and not digitally silent."""
    frames = _frames(samples, frame)
    return _frames(live, frame).all(-1) & (frames != frames[..., :1]).any(-1)


def _frames(x: Any, frame: int) -> Any:
    count = x.shape[-1] // frame
    return x[..., : count * frame].reshape(*x.shape[:-1], count, frame)


def _pieces(
    samples: ArrayLike, error: ArrayLike, length: Lengths, size: int
) -> Iterator[tuple[Signals, Signals, Mask, Mask]]:
    """Samples and errors as floats, which are not padding, and which are not the first."""
    samples = getattr(samples, "samples", samples)
    traced = any(isinstance(x, jax.core.Tracer) for x in (samples, error, length))
    xp: Any = jnp if traced else np
    s = xp.asarray(real_array("samples", samples, "audio.samples"))
    e = xp.asarray(real_array("error", error, "a result's .error"))
    if s.ndim == 0 or s.shape[-1:] != e.shape[-1:]:
        raise ValueError(f"samples and error must be equally long; got {s.shape} and {e.shape}")
    time = s.shape[-1]
    if time == 0:
        raise ValueError("there are no samples to score")
    end = xp.asarray(time if length is None else length)[..., None]
    if not traced and not ((end >= 0) & (end <= time) & (end % 1 == 0)).all():
        raise ValueError(f"length must be a whole number between 0 and {time}; got {length}")
    dtype = np.float64 if not traced or np.float64 in (s.dtype, e.dtype) else np.float32
    size = time if traced else size
    for start in range(0, time, size):
        stop = min(start + size, time)
        index, limit = xp.broadcast_arrays(xp.arange(start, stop, dtype=end.dtype), end)
        values = (x[..., start:stop].astype(dtype) for x in (s, e))
        yield tuple(xp.broadcast_arrays(*values, index < limit, index > 0))
