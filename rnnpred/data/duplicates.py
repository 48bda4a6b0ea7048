"""Telling copies of one recording from different recordings with the same name."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from rnnpred.data.audio import Audio, iterate_chunks, load
from rnnpred.data.decoding import CHUNK, AudioError, opened
from rnnpred.data.layout import AUDIO_SUFFIXES, LOSSY_SUFFIXES

_COMPARISON_RATE = 4000
_MAX_PADDING_SECONDS = 0.15
_MIN_CORRELATION = 0.9
_MAX_ROUNDING_ERROR = 2**-14  # writers round to 16 bits in different ways


def merge_duplicates(files: Sequence[Path]) -> tuple[list[Path], dict[Path, str]]:
    """Return the distinct recordings among `files`, and the reason for each one that is left out.

    A file with the same samples as one that is kept loses nothing, and has no entry.
    """
    unique: list[Path] = []
    for file in sorted(files, key=lambda f: (AUDIO_SUFFIXES.index(f.suffix.lower()), f.name)):
        if not any(_have_same_samples(file, other) for other in unique):
            unique.append(file)
    if len(unique) == 1:
        return unique, {}
    kept: dict[Path, Audio] = {}
    reasons: dict[Path, str] = {}
    for file in unique:
        try:
            audio = load(file, rate=_COMPARISON_RATE)
        except (AudioError, OSError) as error:
            reasons[file] = str(error.args[-1])
            continue
        candidates = kept if file.suffix.lower() in LOSSY_SUFFIXES else {}
        if original := next((path for path in candidates if _is_copy(audio, kept[path])), None):
            reasons[file] = f"it is a compressed copy of {original.name}"
        else:
            kept[file] = audio
    # If none is readable, each raises its own error when it is read.
    return (list(kept), reasons) if kept else (unique, {})


def _have_same_samples(first_path: Path, second_path: Path) -> bool:
    """Compare all channels in constant memory. An unreadable file equals no other."""
    with suppress(ValueError, OSError), opened(first_path) as first, opened(second_path) as second:
        pairs = zip(iterate_chunks(first, CHUNK), iterate_chunks(second, CHUNK), strict=True)
        return first.rate == second.rate and all(
            a.shape == b.shape
            and np.abs(a - b).max() <= min(_MAX_ROUNDING_ERROR, np.abs(a).max() / 100)
            for a, b in pairs
        )
    return False


def _is_copy(audio: Audio, original: Audio) -> bool:
    """Return whether both have the same waveform and duration, up to a lossy codec's changes."""
    length = min(len(audio.samples), len(original.samples))
    a, b = audio.samples[:length], original.samples[:length]
    is_correlated = a @ b > _MIN_CORRELATION * np.linalg.norm(a) * np.linalg.norm(b)
    return bool(is_correlated) and abs(audio.duration - original.duration) <= _MAX_PADDING_SECONDS
