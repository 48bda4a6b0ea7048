"""What a detector found in a recording."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int

from rnnpred.data.labels.segments import Segment, composed
from rnnpred.phonemes.boundaries import expected_boundaries
from rnnpred.phonemes.decoding import SHORTEST, Decoder, Scores, viterbi
from rnnpred.phonemes.features import Frames
from rnnpred.phonemes.targets import OTHER


class Occurrence(Segment):
    """A `Segment` that a detector found. It unpacks as `start, end, label` too."""

    confidence: float = math.nan
    """The mean similarity to its phone over its frames, from 0 to 1."""


def occurrence(start: float, end: float, label: str, confidence: float) -> Occurrence:
    """A segment with its confidence."""
    found = Occurrence(float(start), float(end), label)
    found.confidence = round(float(confidence), 4)
    return found


@dataclass(frozen=True, eq=False)
class Detection:
    """What a detector found in one recording. `rp.plot.detection` draws it.

    Example:
        >>> import rnnpred as rp
        >>> found = rp.load_detector("english-small")(rp.demo_corpus()["john/sx54"].audio)
        >>> [round(segment.start, 1) for segment in found.occurrences("zh")]  # in "pleasure"
        [2.4]
    """

    phones: tuple[str, ...]
    """The detector's classes, one for each column of `similarity`."""
    similarity: Float[np.ndarray, "frames phones"]
    """The estimate of Astapov's P(t, Ω), from 0 to 1."""
    times: Float[np.ndarray, " frames"]
    """The centre of each frame, in seconds."""
    duration: float
    """The recording's length in seconds."""
    features: Frames
    """The recording's log-mel spectrogram."""
    junction: float
    """The width in seconds of the slopes of the targets that the detector was trained on."""
    decoder: Decoder | None = None
    """The phone bigram and priors that `segments` are decoded with. The default is uniform."""

    def __repr__(self) -> str:
        labels = [segment.label for segment in self.segments]
        heard = " ".join(labels[:40]) + " …" * (len(labels) > 40)
        return f"Detection({self.duration:.2f} s, {len(self.phones)} classes: {heard or 'none'})"

    @property
    def segments(self) -> list[Occurrence]:
        """The most likely sequence of phones, with gaps for pauses and phones not looked for."""
        return [segment for segment in self.intervals if segment.label != OTHER]

    def occurrences(self, phone: str) -> list[Occurrence]:
        """The segments of one phone, which must be among the detector's."""
        check_phone(phone, self.phones)
        return [segment for segment in self.segments if segment.label == composed(phone)]

    def scores(self) -> Scores:
        """The log likelihood of each class at each frame, up to a constant."""
        return self._decoder.scores(self.similarity)

    def frames_in(self, seconds: float) -> int:
        """How many frames last that long; at least one."""
        return max(round(seconds / self.times[1]), 1) if len(self.times) > 1 else 1

    def timed(
        self,
        scores: Scores,
        firsts: Int[np.ndarray, " segments"],
        classes: Int[np.ndarray, " segments"],
    ) -> list[Occurrence]:
        """Segments that cover the recording, from a path through these scores."""
        p, shortest = self.similarity, self.frames_in(SHORTEST)
        moved = expected_boundaries(scores, self.features, firsts, classes, shortest)
        before, share = np.divmod(moved - 0.5, 1)
        # Off the frames' centres, so that each frame lies in one segment.
        inner = np.interp(before + share.clip(0.05, 0.95), np.arange(len(p)), self.times).round(4)
        firsts = np.r_[0, before.astype(int) + 1]
        edges = [0.0, *inner, self.duration]
        lengths = np.diff(firsts, append=len(p))
        means = np.add.reduceat(p[np.arange(len(p)), classes.repeat(lengths)], firsts) / lengths
        labels = (self.phones[i] for i in classes)
        return list(map(occurrence, edges[:-1], edges[1:], labels, means, strict=True))

    @cached_property
    def intervals(self) -> tuple[Occurrence, ...]:
        """The segments, and between them the gaps, whose label is `""`."""
        scores, transitions = self.scores(), np.log(np.asarray(self._decoder.bigram, float))
        return tuple(self.timed(scores, *viterbi(scores, transitions, self.frames_in(SHORTEST))))

    @property
    def _decoder(self) -> Decoder:
        return Decoder.uniform(len(self.phones)) if self.decoder is None else self.decoder


def check_phone(phone: str, phones: tuple[str, ...]) -> None:
    """Refuse a phone that a detector cannot find, which would otherwise seem never to occur."""
    if phone == OTHER or composed(phone) not in phones:
        raise ValueError(f"the detector has no phone {phone!r}; it has {' '.join(phones).strip()}")
