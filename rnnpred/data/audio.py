"""Reading audio, whole or in chunks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
import soxr
from jaxtyping import Float

from rnnpred.checks import MAX_RATE, whole
from rnnpred.data.decoding import CHUNK, AudioError, PathLike, Stream, opened
from rnnpred.data.timeline import Frames
from rnnpred.metrics import Moments

Samples = Float[np.ndarray, " time"]


class _OneChannel:
    channel: int
    channels: int

    @property
    def channel_note(self) -> str:
        """Which channel this is, as in "channel 1 of 0-1"; empty if the file has only one."""
        return f"channel {self.channel} of 0-{self.channels - 1}" if self.channels > 1 else ""


@dataclass(frozen=True, eq=False)
class Audio(_OneChannel):
    """One channel of a recording, from `load` or from samples of your own.

    Example:
        >>> import numpy as np, rnnpred as rp
        >>> rp.Audio(np.zeros(4000, np.float32), 8000)
        Audio(0.50 s at 8000 Hz)
    """

    samples: Samples
    """1-D. From `load` they are float32, with full scale at ±1."""
    rate: int
    """In Hz."""
    channel: int = 0
    """Which of the file's channels this is, counting from 0."""
    channels: int = 1
    """How many channels the file has."""

    def __repr__(self) -> str:
        note = self.channel_note and f", {self.channel_note}"
        return f"Audio({self.duration:.2f} s at {self.rate} Hz{note})"

    @property
    def duration(self) -> float:
        """In seconds."""
        return len(self.samples) / self.rate


@dataclass(frozen=True)
class Recording(_OneChannel):
    """One channel of a file that has been read through once and found sound."""

    path: Path
    rate: int
    channel: int
    channels: int
    length: int
    mean: float
    rms: float
    depth: int | None
    """The bits of the integers that hold every sample exactly, if 8, 16 or 24 do."""

    def chunks(self, size: int = CHUNK) -> Iterator[Samples]:
        """The samples, `size` at a time."""
        seen = 0
        with opened(self.path) as file:
            for frames in iterate_chunks(file, size):
                seen += len(frames)
                yield frames[:, self.channel]
        if seen != self.length:
            raise AudioError(self.path, "it changed while it was being read")


@dataclass(frozen=True, eq=False)
class Clip:
    """Samples in memory, read as a `Recording` is."""

    samples: np.ndarray
    rate: int
    mean: float

    @property
    def length(self) -> int:
        return len(self.samples)

    def chunks(self, size: int = CHUNK) -> Iterator[Samples]:
        """The samples, `size` at a time."""
        return (self.samples[start : start + size] for start in range(0, self.length, size))


def load(path: PathLike, *, channel: int | None = None, rate: int | None = None) -> Audio:
    """Read WAV, FLAC, MP3, Ogg, M4A, NIST SPHERE, HTK waveforms and more, whatever the suffix.

    Args:
        path: The file.
        channel: Counting from 0. The default is the loudest, since a mix can cancel the signal
            and the first channel can be empty.
        rate: Resample to this many Hz. The default keeps the file's rate.

    Raises:
        ValueError: If the file is not audio, is empty or cut short, or holds NaN or infinity.

    Example:
        >>> import rnnpred as rp
        >>> rp.load(rp.demo_corpus()[0].path, rate=8000).rate
        8000
    """
    data = bytearray()  # it grows in place, whereas joining chunks would hold them twice
    with opened(path) as file:
        if channel is None:
            channel = survey(path).channel if file.channels > 1 else 0
        hertz: int = file.rate if rate is None else whole("rate", rate, most=MAX_RATE)
        chunks = (rows[0] for rows in _sound_rows(path, file, channel))
        for chunk in chunks if hertz == file.rate else _resampled(chunks, file, hertz):
            data += chunk.data
        return Audio(np.frombuffer(data, np.float32), hertz, int(channel), file.channels)


def survey(path: PathLike, channel: int | None = None) -> Recording:
    """Check a file in constant memory, and choose its channel as `load` does."""
    with opened(path) as file:
        depths = [8, 16, 24]

        def measured(rows: Float[np.ndarray, "channels time"]) -> Moments:
            while depths and not _is_whole(rows, depths[0]):
                del depths[0]
            return Moments.of(rows.astype(np.float64))

        moments = reduce(Moments.merge, map(measured, _sound_rows(path, file, channel)))
        loudest = int(np.argmax(moments.variance))
        length, mean, variance = (float(x[loudest]) for x in moments)
        chosen = loudest if channel is None else int(channel)
        rms = (variance + mean**2) ** 0.5
        facts = int(length), mean, rms, min(depths, default=None)
        return Recording(Path(path), file.rate, chosen, file.channels, *facts)


def _is_whole(x: np.ndarray, depth: int) -> bool:
    return np.abs(x).max() <= 1 and np.array_equal(scaled := x * 2 ** (depth - 1), np.rint(scaled))


def stated_rate(path: PathLike) -> int | None:
    """The file's rate, or `None` if its beginning cannot be read."""
    try:
        with opened(path) as file:
            return file.rate
    except AudioError, OSError:
        return None


def _sound_rows(
    path: PathLike, file: Stream, channel: int | None
) -> Iterator[Float[np.ndarray, "channels time"]]:
    """Chunks of one channel or of all, as long as there is nothing wrong with them."""
    if channel is not None and channel not in range(file.channels):
        allowed = f"0 to {file.channels - 1}" if file.channels > 1 else "only 0"
        raise AudioError(path, f"there is no channel {channel!r}; it has {allowed}")
    for frames in iterate_chunks(file, CHUNK):
        rows = np.ascontiguousarray(frames.T if channel is None else frames.T[None, int(channel)])
        if not np.isfinite(rows).all():
            raise AudioError(path, "it holds samples that are NaN or infinite")
        yield rows


def _resampled(chunks: Iterator[Samples], file: Stream, rate: int) -> Iterator[Samples]:
    stream = soxr.ResampleStream(file.rate, rate, num_channels=1)
    yield from map(stream.resample_chunk, chunks)
    yield stream.resample_chunk(np.empty(0, np.float32), last=True)


def iterate_chunks(file: Stream, size: int) -> Iterator[Frames]:
    """Yield all channels of `file`, `size` samples at a time."""
    held, count = [], 0
    for block in file.blocks:
        held.append(block)
        count += len(block)
        if count >= size:
            joined, used = np.concatenate(held), count - count % size
            yield from (joined[start : start + size] for start in range(0, used, size))
            held, count = [joined[used:]], count - used
    if count:
        yield np.concatenate(held)
