"""How gains are averaged: over runs, and over speakers with an interval."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike


class Estimate(NamedTuple):
    """A mean over speakers."""

    mean: float
    margin: float
    """Half the width of the 95% interval; NaN for a single speaker, or if a gain is infinite."""


@np.errstate(invalid="ignore")
def mean_gain(gains: ArrayLike, axis: Any = None) -> np.ndarray:
    """The mean of gains in dB, by the one rule that all results follow.

    NaN stands for a signal that has no gain, and is left out. -inf stands for a run that
    overflowed, and makes the mean -inf, even beside the +inf of an exact prediction.
    """
    gains = np.asarray(gains, float)
    mean = np.nansum(gains, axis) / (~np.isnan(gains)).sum(axis)
    return np.where(np.isneginf(gains).any(axis), -np.inf, mean)


def speaker_means(gains: ArrayLike, speakers: Sequence[str]) -> Float[np.ndarray, " speakers"]:
    """Each speaker's mean in order of first appearance, from a gain and a speaker per recording."""
    own: dict[str, list[float]] = {}
    for speaker, gain in zip(speakers, np.asarray(gains, float), strict=True):
        own.setdefault(speaker, []).append(gain)
    return np.array([mean_gain(x) for x in own.values()])


@np.errstate(invalid="ignore")
def over_speakers(gains: ArrayLike, speakers: Sequence[str]) -> Estimate:
    """The mean of the speakers' means, with its interval from Student's t."""
    from scipy.special import stdtrit  # here, because importing it takes longer than a short run

    means = speaker_means(gains, speakers)
    means = means[~np.isnan(means)]
    count = len(means)
    margin = stdtrit(count - 1, 0.975) * means.std(ddof=1) / count**0.5 if count > 1 else np.nan
    return Estimate(float(mean_gain(means)), float(margin))
