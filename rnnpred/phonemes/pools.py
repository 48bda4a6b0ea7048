"""A corpus of any size as a series of pools of training frames, of which one is in memory."""

import tempfile
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import soxr
from jaxtyping import Float, Int

from rnnpred.buffers import aligned_zeros
from rnnpred.data.labels.segments import Segment
from rnnpred.phonemes.degradation import Samples, degraded, no_speech
from rnnpred.phonemes.features import LogMel
from rnnpred.phonemes.targets import similarity

_LONGEST = 9.0  # seconds
_SPEED = 0.1
_VALIDATION_FRAMES = 4096


class Piece(NamedTuple):
    """Up to 9 s of a recording, whose samples are in a `Store`."""

    utterance: int
    position: int
    length: int
    labels: list[Segment]
    """In seconds from the piece's start."""


class Store:
    """Labelled audio in a temporary file, so that each recording is decoded only once."""

    def __init__(self, rate: int):
        self.rate, self.pieces = rate, list[Piece]()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def close(self) -> None:
        self._file.close()

    def add(self, utterance: int, samples: Samples, labels: Sequence[Segment]) -> None:
        """Cut a recording into equal pieces, and keep those that have labels."""
        starts, ends = [s.start for s in labels], [s.end for s in labels]
        start = 0.0
        for x in np.array_split(samples, 1 + int(len(samples) / self.rate / _LONGEST)):
            end = start + len(x) / self.rate
            inside = labels[bisect_right(ends, start) : bisect_left(starts, end)]
            if inside and len(x):
                moved = [Segment(a - start, b - start, label) for a, b, label in inside]
                self.pieces.append(Piece(utterance, self._file.tell(), len(x), moved))
                x = x - x.mean(dtype=float)
                self._file.write((x / (x.std() or 1)).astype(np.float16).tobytes())
            start = end

    def drop_empty_intervals(self) -> None:
        """Leave them unlabelled."""
        for piece in self.pieces:
            piece.labels[:] = [segment for segment in piece.labels if segment.label]
        self.pieces = [piece for piece in self.pieces if piece.labels]

    def samples(self, piece: Piece) -> Samples:
        self._file.seek(piece.position)
        return np.frombuffer(self._file.read(2 * piece.length), np.float16).astype(np.float32)


class Table(NamedTuple):
    """Pieces laid end to end. The inputs have a row for every frame, or for every second one."""

    inputs: Float[np.ndarray, "rows width"]
    targets: Float[np.ndarray, "frames phones"]


@dataclass(frozen=True)
class Source:
    """Makes a network's inputs and targets from the pieces in a store."""

    store: Store
    groups: dict[int, int]
    """For each utterance, the number of the speaker or utterance that it is held out with."""
    inputs: Callable[[Samples], np.ndarray]
    stride: int
    """The frames to a row of inputs."""
    features: LogMel
    classes: tuple[str, ...]
    pause: str
    """The class of a recording with no speech."""
    junction: float
    no_speech: float
    """The share of pieces that are followed by a recording with no speech."""

    def pools(
        self, frames: int, rng: np.random.Generator
    ) -> Iterator[tuple[Table, Int[np.ndarray, " frames"]]]:
        """Tables of newly degraded speech in order of group, each with the group of each frame."""
        pieces = self._shuffled(rng)
        while True:
            parts, filled = [], 0
            while filled < frames:
                piece = next(pieces)
                for part in self._variants(piece, rng):
                    parts.append((self.groups[piece.utterance], part))
                    filled += len(part.targets)
            parts.sort(key=lambda pair: pair[0])
            groups = np.concatenate([np.full(len(part.targets), group) for group, part in parts])
            yield self._joined([part for _, part in parts], frames), groups[:frames]

    def validation(self, groups: range, rng: np.random.Generator) -> Table:
        """A sample of these groups' speech as it was recorded."""
        pieces = [piece for piece in self.store.pieces if self.groups[piece.utterance] in groups]
        parts = []
        for i in rng.permutation(len(pieces)):
            parts.append(self._table(self.store.samples(pieces[i]), pieces[i].labels))
            if sum(len(part.targets) for part in parts) >= _VALIDATION_FRAMES:
                break
        return self._joined(parts, _VALIDATION_FRAMES)

    def _shuffled(self, rng: np.random.Generator) -> Iterator[Piece]:
        while True:
            yield from (self.store.pieces[i] for i in rng.permutation(len(self.store.pieces)))

    def _variants(self, piece: Piece, rng: np.random.Generator) -> Iterator[Table]:
        """The piece at another speed and degraded; at times, also a recording with no speech."""
        rate, slowing = self.store.rate, 1 + rng.uniform(-_SPEED, _SPEED)
        x = soxr.resample(np.pad(self.store.samples(piece), (0, 2)), rate, round(rate * slowing))
        labels = [Segment(a * slowing, b * slowing, label) for a, b, label in piece.labels]
        yield self._table(degraded(x, rate, rng), labels)
        if rng.random() < self.no_speech:
            x = no_speech(len(x), rate, rng)
            table = self._table(x, [Segment(-1, 2 * _LONGEST, self.pause)])
            # A part is enough, but the encoder should see recordings of every length.
            rows = max(len(table.inputs) // 2, 1)
            first = rng.choice([0, len(table.inputs) - rows])
            targets = table.targets[: rows * self.stride]
            yield Table(table.inputs[first : first + rows], targets)

    def _table(self, samples: Samples, labels: Sequence[Segment]) -> Table:
        rows = 1 + len(samples) // self.features.stride // self.stride
        times = self.features.times(rows * self.stride)
        targets = similarity(labels, self.classes, times, self.junction)
        return Table(self.inputs(samples)[:rows].astype(np.float16), targets)

    def _joined(self, parts: list[Table], frames: int) -> Table:
        """Exactly `frames` frames: the parts are cut short, or followed by unlabelled ones."""
        inputs = aligned_zeros((frames // self.stride, parts[0].inputs.shape[1]), "f4")
        targets, filled = aligned_zeros((frames, len(self.classes)), "f4"), 0
        for x, y in parts:
            count = min(len(y), frames - filled)
            inputs[filled // self.stride :][: count // self.stride] = x[: count // self.stride]
            targets[filled : filled + count] = y[:count]
            filled += count
        targets[filled:] = np.nan
        return Table(inputs, targets)
