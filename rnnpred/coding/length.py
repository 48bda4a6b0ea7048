"""The ideal length of a lossless code that is built on a predictor."""

from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float
from scipy.linalg import blas

from rnnpred.checks import real_array
from rnnpred.online.mixture.model import Mixture

_RATES, _SHARES = (0.25, 0.03), (0.65, 0.45)
"""The default scale is a weighted sum of running means of |error|, at these rates."""
_LEAST_SCALE = 0.1
_PIECE = 2**16


def bits_per_sample(samples: ArrayLike, error: ArrayLike, scale: ArrayLike | None = None) -> float:
    """The ideal length of a lossless code, in bits a sample.

    Each sample costs -log₂ of its probability under Student's t with 6 degrees of freedom, around
    the prediction. An arithmetic coder would come within a few bytes of the total. As in the gains,
    the first sample does not count.

    Args:
        samples: Whole numbers, such as 16-bit audio times 32768.
        error: The a priori error, in the same unit.
        scale: The scale of each error, predicted without the sample, as `mixture` gives it with
            `record="scale"`. By default it follows the earlier errors.

    Example:
        >>> import rnnpred as rp
        >>> pcm = rp.demo_corpus()[0].audio.samples * 32768
        >>> 6 < rp.bits_per_sample(pcm, rp.predict("rls", pcm).error) < 11
        True
    """
    s = real_array("samples", samples, "audio.samples * 32768")
    e = real_array("error", error, "a result's .error")
    if s.ndim != 1 or s.shape != e.shape or len(s) < 2:
        raise ValueError(
            f"samples and error must be 1-D and of one length, 2 or more; got {s.shape}, {e.shape}"
        )
    given = None if scale is None else real_array("scale", scale, "a result's .recorded['scale']")
    if given is not None and (given.shape != e.shape or (given < 0).any()):
        raise ValueError(f"scale must have the error's shape, {e.shape}, and not be negative")
    length = CodeLength()
    for start in range(0, len(s), _PIECE):
        piece = slice(start, start + _PIECE)
        if (s[piece] % 1 != 0).any():
            raise ValueError("samples must be whole numbers; multiply 16-bit audio by 32768")
        length.add(e[piece], None if given is None else given[piece])
    return length.bits_per_sample


def scale_of(model: Any) -> tuple[str, ...]:
    """What to `record` of a preset, so as to have its own scale if it predicts one."""
    return ("scale",) if isinstance(model, Mixture) else ()


class CodeLength:
    """`bits_per_sample` of a signal that comes in chunks."""

    def __init__(self):
        self._bits, self._seen = 0.0, 0
        self._means = [16.0] * len(_RATES)

    def add(self, error: Float[Any, " time"], scale: Float[Any, " time"] | None = None) -> None:
        """Count in the next errors and any predicted scales, in steps of the quantiser."""
        counted = slice(self._seen == 0, None)
        size = np.abs(np.asarray(error, float)[counted])
        self._seen += len(error)
        if not len(size):
            return
        width = self._following(size) if scale is None else np.asarray(scale, float)[counted]
        width = width + _LEAST_SCALE
        with np.errstate(all="ignore"):
            # In the lower tail, where the difference does not cancel.
            upper, lower = (_student_cdf((edge - size) / width) for edge in (0.5, -0.5))
            self._bits -= float(np.log2(upper - lower).sum())

    def _following(self, size: np.ndarray) -> np.ndarray:
        scale = np.zeros_like(size)
        for k, (rate, share) in enumerate(zip(_RATES, _SHARES, strict=True)):
            means = _running_means(self._means[k], size, rate)
            scale, self._means[k] = scale + share * means[:-1], means[-1]
        return scale

    @property
    def bits_per_sample(self) -> float:
        """The mean so far."""
        return self._bits / (self._seen - 1) if self._seen > 1 else np.nan


def _running_means(first: float, x: np.ndarray, rate: float) -> np.ndarray:
    """The mean before each value, and after the last.

    The recursion is solved as a banded system, since importing `scipy.signal` takes a second.
    """
    band = np.full((2, len(x) + 1), rate - 1, order="F")
    return blas.dtbsv(1, band, np.r_[first, rate * x], lower=True, diag=True)  # pyright: ignore[reportAttributeAccessIssue]


def _student_cdf(t: np.ndarray) -> np.ndarray:
    """For 6 degrees of freedom it is the beta distribution (3, 3) of z, which is a polynomial."""
    root = np.sqrt(6 + t * t)
    z = 3 / (root * (root - t))
    return z * z * z * (10 + z * (6 * z - 15))
