"""From each frame's similarities to a sequence of phones, by Viterbi's algorithm.

The network's outputs over the classes' priors stand for likelihoods, as in Bourlard and Morgan's
"Connectionist Speech Recognition", 1994.
"""

from collections.abc import Iterable, Sequence
from typing import Self

import equinox as eqx
import jax
import numpy as np
from jaxtyping import ArrayLike, Float, Int

from rnnpred.phonemes.targets import Segments, segment_classes

Scores = Float[np.ndarray, "frames phones"]
Path = tuple[Int[np.ndarray, " segments"], Int[np.ndarray, " segments"]]
"""The first frame of each segment, and what it holds."""

SHORTEST = 0.02
"""No phone lasts fewer seconds than this."""
_FLOOR = 1e-4
_PRIOR_WEIGHT = 0.5
_SMOOTHING = 0.5


class Decoder(eqx.Module):
    """What the training labels say of the order and the frequency of the classes."""

    bigram: Float[ArrayLike, "phones phones"]
    """The probability that the row's class is followed by the column's."""
    priors: Float[ArrayLike, " phones"]
    """Each class's share of the frames."""

    @classmethod
    def uniform(cls, classes: int) -> Self:
        """With no labels to count, every change of phone has the same penalty."""
        even = np.full((classes, classes), 1 / classes, np.float32)
        return cls(even, even[0])

    @classmethod
    def counted(cls, transcriptions: Iterable[Segments], phones: Sequence[str]) -> Self:
        """From labels, smoothed so that no class and no pair of classes is impossible."""
        pairs, seconds = np.full((len(phones),) * 2, _SMOOTHING), np.full(len(phones), 0.1)
        for segments in map(list, transcriptions):
            classes = segment_classes(segments, phones)
            np.add.at(pairs, (classes[:-1], classes[1:]), 1)
            np.add.at(seconds, classes, [end - start for start, end, _ in segments])
        np.fill_diagonal(pairs, _SMOOTHING)
        shares = pairs / pairs.sum(1, keepdims=True), seconds / seconds.sum()
        return cls(*(jax.device_put(x.astype(np.float32)) for x in shares))

    def scores(self, similarity: Scores) -> Scores:
        """The log likelihood of each class at each frame, up to a constant."""
        scores = np.maximum(similarity, _FLOOR)
        scores /= np.asarray(self.priors) ** _PRIOR_WEIGHT
        return np.log(scores, out=scores)


def viterbi(scores: Scores, transitions: Float[np.ndarray, "phones phones"], shortest: int) -> Path:
    """The path with the greatest sum of its frames' scores and its changes' log probabilities."""
    frames, classes = scores.shape
    shortest, every = min(shortest, frames), np.arange(classes)
    into = np.where(np.eye(classes, dtype=bool), -np.inf, transitions.T)
    # Row i holds the paths whose last phone has had i + 1 frames; the last row, that many or more.
    best = np.full((shortest, classes), -np.inf)
    best[0] = scores[0]
    sources = np.zeros((frames, classes), np.min_scalar_type(classes))
    stayed = np.zeros((frames, classes), bool)
    for t in range(1, frames):
        complete = best[-1].copy()
        changes = into + complete
        sources[t] = source = changes.argmax(1)
        best[1:] = best[:-1]
        best[0] = changes[every, source]
        np.greater_equal(complete, best[-1], out=stayed[t])
        np.maximum(complete, best[-1], out=best[-1])
        best += scores[t]

    t, phone, path = frames - 1, best[-1].argmax(), []
    while t >= 0:
        if stayed[t, phone]:
            t -= 1
        else:
            path.append((first := t - shortest + 1, phone))
            t, phone = first - 1, sources[first, phone]
    firsts, phones = np.array(path[::-1], int).T
    return firsts, phones
