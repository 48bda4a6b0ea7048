"""Placing the boundaries of a known sequence of phones between frames.

The best path puts a boundary wherever two noisy curves happen to cross. The mean over all nearby
paths errs less, and more so if paths are favoured that change phone where the spectrum changes.
"""

import numpy as np
from jaxtyping import Float, Int

from rnnpred.phonemes.decoding import Scores
from rnnpred.phonemes.features import Frames

_SHARPNESS = 0.25
"""The weight of a frame's log likelihood. Neighbouring frames are far from independent."""
_CHANGE, _DURATION = 3.0, 2.0
"""The powers of a boundary's spectral change and of a phone's duration in a path's weight."""
_REACH = 6
"""How many frames a boundary may move."""
_QUIETEST, _STEADY = -9.0, 0.3
"""In log power: the level below which a band is ignored, and the change within a steady sound."""


def expected_boundaries(
    scores: Scores,
    features: Frames,
    firsts: Int[np.ndarray, " segments"],
    classes: Int[np.ndarray, " segments"],
    shortest: int,
) -> Float[np.ndarray, " segments-1"]:
    """The mean first frame of each segment but the first, by the forward-backward algorithm."""
    frames, moves = len(scores), np.arange(-_REACH, _REACH + 1)
    places = firsts[1:, None] + moves
    # Moving a boundary past a frame hands that frame from one of its phones to the other.
    at = places.clip(0, frames - 1)
    gains = scores[at, classes[:-1, None]] - scores[at, classes[1:, None]]
    evidence = _SHARPNESS * (gains.cumsum(1, float) - gains) + _CHANGE * _change(features, at)
    evidence[classes[:-1] == classes[1:]] = 0  # nothing marks where a phone is repeated
    weights = np.exp(evidence - evidence.max(1, keepdims=True))

    lengths = np.diff(firsts, append=frames)
    least = min(shortest, lengths.min())
    spans = np.arange(lengths.max() + 2 * _REACH + 1)
    by_length = np.r_[np.where(spans >= least, spans**_DURATION, 0), np.zeros(2 * _REACH)]
    growth, fixed = moves[None] - moves[:, None], (moves == 0).astype(float)

    def carried(weights: np.ndarray, lengths: np.ndarray, growth: np.ndarray) -> np.ndarray:
        """For each place of each boundary, the weight of all paths up to it from one end."""
        reaching, last = np.empty_like(weights), fixed
        for i, weight in enumerate(weights):
            total = last @ by_length[lengths[i] + growth]
            reaching[i] = total / total.max()
            last = reaching[i] * weight
        return reaching

    posterior = weights * carried(weights, lengths, growth)
    posterior *= carried(weights[::-1], lengths[::-1], -growth)[::-1]
    return (posterior * places).sum(1) / posterior.sum(1)


def _change(features: Frames, at: Int[np.ndarray, "boundaries places"]) -> np.ndarray:
    """The log of the distance between each of these frames and the one before it."""
    distances = np.empty(at.shape)
    for column, frames in enumerate(at.T):
        after, before = (np.maximum(features[i], _QUIETEST) for i in (frames, frames - 1))
        distances[:, column] = np.sqrt(np.mean((after - before) ** 2, 1))
    return np.log(distances + _STEADY)
