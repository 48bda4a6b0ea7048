"""Placing decoded samples on their container's timeline.

A block's offset is its timestamp minus the duration of the blocks before it. A step in the offset
that persists is a gap or an overlap. Rounding and jitter do not persist, and clock drift has no
step, so those change no sample.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from rnnpred.data.integrity import DamageError

Frames = Float[np.ndarray, "time channels"]

_TOLERANCE_SECONDS = 0.008
"""Above the rounding of timestamps to 1 ms, and below one lost packet of 10 ms."""
_DRIFT_SECONDS = _TOLERANCE_SECONDS / 2
"""The increment by which the expected offset follows a drifting clock."""
_MAX_SILENCE_SECONDS = 1800
"""By how much the inserted silence may exceed the decoded audio."""
_MAX_OVERLAP_SECONDS = 1
_LOOKAHEAD_BLOCKS = 64
_SILENCE_BLOCK_LENGTH = 2**16
_REMEDY = "`ffmpeg -i IN OUT.wav` ignores the timestamps"


class Block(NamedTuple):
    """Consecutive samples from a decoder."""

    rate: int
    frames: Frames
    timestamp: float | None = None
    """The time of the first sample in seconds, if the container states it."""


def align_to_timestamps(blocks: Iterable[Block]) -> Iterator[Block]:
    """Yield `blocks` from time 0 on, with silence in the gaps and without the overlaps.

    Raises:
        DamageError: If the silence or an overlap exceeds its limit.
    """
    silence = overlap = 0.0  # in seconds: all gaps so far, and the current run of overlaps
    excess_count = 0  # samples of that overlap which are yet to be dropped
    for (rate, frames, _), start, step_count in _detect_steps(blocks):
        silence += max(step_count, 0) / rate
        overlap += max(-step_count, 0) / rate
        excess_count += max(-step_count, 0)
        if silence - start > _MAX_SILENCE_SECONDS:
            cause = f"its timestamps jump by {step_count / rate:,.0f} s"
            limit = f"the gaps may exceed the audio by at most {_MAX_SILENCE_SECONDS} s"
            raise DamageError(cause, f"{limit}, and {_REMEDY}")
        if overlap > _MAX_OVERLAP_SECONDS:
            cause = f"its timestamps overlap by more than {_MAX_OVERLAP_SECONDS} s"
            raise DamageError(cause, _REMEDY)
        yield from _generate_silence(step_count, rate, frames.shape[1])
        if excess_count < len(frames):
            yield Block(rate, frames[excess_count:])
        overlap = overlap if excess_count else 0.0
        excess_count = max(excess_count - len(frames), 0)


def _detect_steps(blocks: Iterable[Block]) -> Iterator[tuple[Block, float, int]]:
    """Yield each block, the seconds decoded before it, and the step at it in samples, or 0."""
    expected = 0.0  # the offset that needs no correction
    jitter = 0.0  # the largest deviation from it that was no step
    for block, start, offsets in _iterate_with_offsets(blocks):
        deviation, step_count = 0.0 if offsets[0] is None else offsets[0] - expected, 0
        # Near the end, too few blocks remain to tell a step from the jitter seen so far.
        tolerance = _TOLERANCE_SECONDS + jitter * (len(offsets) < _LOOKAHEAD_BLOCKS)
        if _is_persistent(offsets, expected, tolerance):
            step_count = round(deviation * block.rate)
            expected += step_count / block.rate
            # FFmpeg estimates the timestamps in Matroska's first lace of Vorbis 128 samples late.
            if start < 0.5 and -0.02 < deviation < 0:
                step_count = 0
        else:
            jitter = max(jitter, abs(deviation))
            if _is_persistent(offsets, expected, _DRIFT_SECONDS):
                expected += math.copysign(_DRIFT_SECONDS, deviation)
        yield block, start, step_count


def _iterate_with_offsets(
    blocks: Iterable[Block],
) -> Iterator[tuple[Block, float, deque[float | None]]]:
    """Yield each block, the seconds decoded before it, and the offsets from it on."""
    pending: deque[tuple[Block, float]] = deque()
    offsets: deque[float | None] = deque()

    def drain(remaining_count: int) -> Iterator[tuple[Block, float, deque[float | None]]]:
        while len(pending) > remaining_count:
            yield *pending.popleft(), offsets
            offsets.popleft()

    decoded = 0.0
    try:
        for block in blocks:
            pending.append((block, decoded))
            offsets.append(None if block.timestamp is None else block.timestamp - decoded)
            decoded += len(block.frames) / block.rate
            yield from drain(_LOOKAHEAD_BLOCKS - 1)
    except DamageError:
        yield from drain(0)  # so that the reader reports the time of the damage
        raise
    yield from drain(0)


def _is_persistent(offsets: deque[float | None], expected: float, tolerance: float) -> bool:
    """Return whether all known `offsets` lie on one side of `expected`, beyond `tolerance`."""
    if offsets[0] is None or abs(offsets[0] - expected) <= tolerance:
        return False
    sign = math.copysign(1, offsets[0] - expected)
    return all(offset is None or sign * (offset - expected) > tolerance for offset in offsets)


def _generate_silence(length: int, rate: int, channel_count: int) -> Iterator[Block]:
    for start in range(0, length, _SILENCE_BLOCK_LENGTH):
        shape = min(length - start, _SILENCE_BLOCK_LENGTH), channel_count
        yield Block(rate, np.zeros(shape, np.float32))
