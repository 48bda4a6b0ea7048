"""Scoring a predictor on a recording of any length, in constant memory."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int

from rnnpred.averages import mean_gain
from rnnpred.data.audio import Clip, PathLike, Recording, Samples, survey
from rnnpred.metrics import Gain, Moments, SegmentalGain, frame_energy, frame_length, scored_frames
from rnnpred.online.divergence import WARM_UP, too_large
from rnnpred.online.driver import Predictor
from rnnpred.online.inputs import as_inputs, check_input_values
from rnnpred.online.prediction import predict
from rnnpred.online.samples import check_level

Sums = Float[Array | np.ndarray, "frames 2 2 runs"]
"""For each frame, within the warm-up and after it, the sums of the errors and of their squares."""
Scores = Float[np.ndarray, "runs 3"]
"""The gain, the segmental gain and the divergence flag of each run."""
Reference = tuple[Recording | Clip, ...]
"""The inputs that go with a recording: one source for each channel, or none."""

_CHUNK = 2**18


class Score(NamedTuple):
    """Gains in dB: NaN for a signal that never varies, and -inf for a run that overflowed."""

    gain_db: float
    segmental_gain_db: float
    diverged: bool


def predictable(path: PathLike, channel: int | None = None) -> Recording:
    """A file that has been read through once, or an error that says why it cannot be predicted."""
    recording = survey(path, channel)
    try:
        check_level(recording.rms)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return recording


def reference_for(recording: Recording | Clip, inputs: Any) -> Reference:
    """Each channel of a file, an `Audio` or an array, if it has the recording's length and rate."""
    if not isinstance(inputs, str | os.PathLike):
        array = np.asarray(as_inputs(inputs, recording.length, recording.rate))
        check_input_values(array, len(array), whole=True)
        return tuple(Clip(x, recording.rate, float(x.mean(dtype=float))) for x in array.T)
    first = predictable(path := Path(inputs).absolute(), 0)
    for unit, own, wanted in [
        ("Hz", first.rate, recording.rate),
        ("samples", first.length, recording.length),
    ]:
        if own != wanted:
            raise ValueError(f"{inputs}: the inputs have {own} {unit}, but the signal has {wanted}")
    return first, *(predictable(path, channel) for channel in range(1, first.channels))


def chunks_with(
    recording: Recording | Clip, reference: Reference, size: int
) -> Iterator[tuple[Samples, Float[np.ndarray, "time channels"] | None]]:
    """A recording's samples and their inputs, `size` at a time."""
    readers = (source.chunks(size) for source in (recording, *reference))
    for samples, *channels in zip(*readers, strict=True):
        yield samples, np.column_stack(channels) if channels else None


def score(
    model: Predictor,
    recording: Recording | Clip,
    on_chunk: Callable[..., None] = lambda samples, error: None,
    state: Any = None,
    reference: Reference = (),
    record: tuple[str, ...] = (),
) -> Score:
    """Predict a recording from its start, showing each chunk and its error to `on_chunk`.

    `reference` holds the inputs, as `reference_for` returns them. What `record` names goes to
    `on_chunk` by keyword.
    """
    frame = frame_length(recording.rate)
    size = frame * max(_CHUNK // frame, 1)
    totals = Totals([recording], np.zeros(1, int))
    for number, (samples, inputs) in enumerate(chunks_with(recording, reference, size)):
        result = predict(model, samples, state, inputs=inputs, record=record)
        state, error = result.state, np.asarray(result.error)
        on_chunk(samples, error, **result.recorded)
        padding = 0, -len(samples) % frame
        totals.add_signals(number * size, np.pad(samples, padding)[None])
        totals.add_errors(_sums(number * size, np.pad(error, padding), frame))
    gain, segmental, diverged = totals.scores()[0].tolist()
    return Score(gain, segmental, bool(diverged))


def mean_score(scores: Sequence[Score]) -> tuple[float, float, str]:
    """The two mean gains, and words on what went into them."""
    gains = np.reshape([(s.gain_db, s.segmental_gain_db) for s in scores], (-1, 2))
    gain, segmental = mean_gain(gains, 0).tolist()
    constant, frameless = np.isnan(gains).sum(0)
    counts = {
        "diverged, included": sum(s.diverged for s in scores),
        "undefined, left out": constant,
        "with no segmental gain, left out of it": frameless - constant,
    }
    return gain, segmental, "; ".join(f"{n} {what}" for what, n in counts.items() if n > 0)


class Totals:
    """The running sums, in float64, from which any number of runs get their scores.

    Args:
        sources: The signals, all of one rate.
        which: For each run, the index of its signal.
    """

    def __init__(self, sources: Sequence[Recording | Clip], which: Int[np.ndarray, " runs"]):
        self.which, self.frame = which, frame_length(sources[0].rate)
        self.lengths = np.array([source.length for source in sources])
        self.means = np.array([source.mean for source in sources])
        self.warm_up = self.judged = Moments(*np.zeros((3, len(sources))))
        self.sums = np.zeros((2, 2, len(which)))
        self.segmental = SegmentalGain(*np.zeros((2, len(which))))

    def add_signals(self, start: int, chunk: Float[np.ndarray, "sources time"]) -> None:
        """Add whole frames of samples from `start` on. This can be done while the device works."""
        samples = chunk.astype(float)
        index = np.arange(start, start + samples.shape[1])
        live, later = index < self.lengths[:, None], index[None] > 0
        if cut := max(WARM_UP - start, 0):
            self.warm_up = self.warm_up.merge(Moments.of(samples[:, :cut], (live & later)[:, :cut]))
        if cut < samples.shape[1]:
            self.judged = self.judged.merge(Moments.of(samples[:, cut:], live[:, cut:]))
        centred = samples - self.means[:, None]
        self._frames = (
            frame_energy(centred, later, self.frame),
            scored_frames(centred, live, self.frame),
        )

    @np.errstate(all="ignore")
    def add_errors(self, sums: Sums) -> None:
        """Add the errors on the samples that were added last."""
        sums = np.asarray(sums, float)
        self.sums += sums.sum(0)
        energy, scored = (x[self.which] for x in self._frames)
        frames = SegmentalGain.of_energies(energy, sums[:, :, 1].sum(1).T, scored)
        self.segmental = self.segmental.merge(frames)

    @np.errstate(all="ignore")
    def scores(self) -> Scores:
        """The scores of all that has been added."""
        whole = self._gain(self.warm_up.merge(self.judged), self.sums.sum(0))
        finite = np.isfinite(self.sums[:, 0]).all(0)
        signal, error = self._gain(self.judged, self.sums[1])
        diverged = ~finite | too_large(error.variance + error.mean**2, signal.variance)
        gains = np.column_stack([whole.decibels, self.segmental.decibels])
        gains[np.isnan(gains) & diverged[:, None]] = -np.inf  # means would leave NaN out
        return np.column_stack([gains, diverged])

    def _gain(self, signals: Moments, sums: Float[np.ndarray, "2 runs"]) -> Gain:
        signal = Moments(*(x[self.which] for x in signals))
        mean, power = sums / np.maximum(signal.size, 1)
        return Gain(signal, Moments(signal.size, mean, np.maximum(power - mean**2, 0)))


@np.errstate(all="ignore")
def _sums(start: int, error: Samples, frame: int) -> Sums:
    """One run's sums over whole frames from `start` on, as a sweep's loop keeps them."""
    index = np.arange(start, start + len(error))
    counted = np.stack([(index > 0) & (index < WARM_UP), index >= WARM_UP])
    parts = np.where(counted, error.astype(float), 0).reshape(2, -1, frame)
    return np.stack([parts.sum(-1).T, (parts**2).sum(-1).T], -1)[..., None]
