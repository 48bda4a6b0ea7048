"""What counts as a signal, and the precision at which it is predicted."""

from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, DTypeLike, Int, Real

from rnnpred.checks import real_array

Samples = Real[ArrayLike, " time"] | Sequence[float]

FAINTEST, LOUDEST = 1e-12, 1e15
"""The limits on a signal's peak, beyond which float32 cannot hold the squares of its errors."""

_TELLING = 1000
"""Fewer samples say too little about the level and the range of a stream."""
_LARGE_OFFSET = 100
"""In units of the signal's range. Float32 then has 17 bits left for the signal."""


def pad(signals: Iterable[Samples]) -> tuple[Real[np.ndarray, "n time"], Int[np.ndarray, " n"]]:
    """Stack signals of unequal length, padded with zeros, and return their lengths too.

    Example:
        >>> import jax, rnnpred as rp
        >>> padded, lengths = rp.pad(u.audio.samples for u in rp.demo_corpus()[:3])
        >>> model = rp.preset("rls")
        >>> outs = jax.vmap(lambda x, n: rp.predict(model, x, length=n))(padded, lengths)
        >>> rp.prediction_gain(padded, outs.error, length=lengths).shape
        (3,)
    """
    rows = [checked_signal(signal) for signal in signals]
    if not rows:
        raise ValueError("there are no signals to pad")
    lengths = np.array([len(row) for row in rows], np.int32)
    padded = np.zeros((len(rows), lengths.max()), np.result_type(*{row.dtype for row in rows}))
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return padded, lengths


def checked_signal(samples: Samples) -> Real[np.ndarray, " time"]:
    """The samples as an array, or the error that `predict` would raise."""
    signal = np.asarray(as_signal(samples))
    check_values(signal, len(signal), whole=True)
    return signal


def as_signal(samples: Samples) -> Array | np.ndarray:
    """A tracer or a NumPy array, if it is 1-D and not empty."""
    signal = real_array("samples", samples, "rp.load(path).samples")
    if signal.ndim != 1:
        raise ValueError(
            f"samples must be 1-D; got shape {signal.shape}. "
            "Pick one channel, or use jax.vmap for several signals"
        )
    if signal.size == 0:
        raise ValueError("there are no samples: the signal is empty")
    return signal


def check_values(signal: Array | np.ndarray, length: Any, whole: bool) -> None:
    """Check the first `length` samples. A chunk that is not `whole` may be as faint as it likes."""
    given = np.asarray(length)
    if given.ndim or given.dtype.kind not in "iu" or not 1 <= given <= len(signal):
        raise ValueError(f"length must be a whole number from 1 to {len(signal)}; got {length!r}")
    if not isinstance(signal, np.ndarray):
        return
    live = signal[: int(length)]
    peak = max(-float(live.min()), float(live.max()))
    if not np.isfinite(peak):
        first = np.argmin(np.isfinite(live))
        raise ValueError(
            f"samples must be finite, with no NaN or infinity; sample {first} is {live[first]}"
        )
    check_level(peak, whole and len(live) >= _TELLING)


def check_level(level: float, whole: bool = True) -> None:
    """Refuse a level that float32 cannot work at."""
    if level > LOUDEST or (whole and 0 < level < FAINTEST):
        raise ValueError(
            f"the level is {level:.3g}, outside the limits of {FAINTEST:g} to {LOUDEST:g} "
            "within which the errors' squares stay finite and exact; scale the samples"
        )


def precision(signal: Array | np.ndarray) -> np.dtype:
    """Float32, or float64 if the samples are that and JAX has it enabled."""
    return jax.dtypes.canonicalize_dtype(np.float64 if signal.dtype == np.float64 else np.float32)


def needed_precision(signal: np.ndarray, earlier: DTypeLike | None = None) -> np.dtype:
    """As `precision`, but float64 for a signal that float32 would lose in its offset.

    A stream, whose precision was `earlier`, keeps what its first chunk needed.
    """
    if np.can_cast(signal.dtype, np.float32):
        return np.dtype(np.float32)
    if earlier != np.float64 and len(signal) >= _TELLING:
        low, high = float(signal.min()), float(signal.max())
        earlier = np.float64 if 0 < (high - low) * _LARGE_OFFSET < abs(low) else None
    return (
        np.dtype(np.float64) if earlier is not None and earlier == np.float64 else precision(signal)
    )
