"""Excerpts of speech as other speakers, microphones and sampling rates would give them."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import soxr
from jaxtyping import Complex, Float

from rnnpred.checks import shown
from rnnpred.data.audio import Audio
from rnnpred.data.corpora import Utterance
from rnnpred.online.samples import checked_signal
from rnnpred.threads import Pool

Signal = Float[np.ndarray, " time"]

LENGTH = 2**14

_UNCHANGED = 0.55
"""The share that keeps its speed, bandwidth and noise. Resampling alone changes the top octave."""
_RATES = {8_000: 0.25, 16_000: 0.45, 22_050: 0.1, 32_000: 0.08, 44_100: 0.12}
_FREQUENCIES = np.fft.rfftfreq(LENGTH)
_DELAY = np.exp(-2j * np.pi * _FREQUENCIES)


class _Voice(NamedTuple):
    recordings: Sequence[Audio]
    seconds: Float[np.ndarray, " recordings"]


def excerpts(
    speech: Iterable[Utterance | Audio], count: int, augment: bool, rng: np.random.Generator
) -> Float[np.ndarray, "count time"]:
    """Each is of one speaker. Speakers with little speech get more than their share."""
    given: Any = [speech] if isinstance(speech, str | os.PathLike) else speech  # to be named whole
    with Pool() as pool:
        by_speaker = defaultdict(list)
        for speaker, audio in pool.map(_read, given):
            by_speaker[speaker].append(audio)
        if not by_speaker:
            raise ValueError("there is no speech to train on")
        voices = [
            _Voice(all_audio, np.array([len(audio.samples) / audio.rate for audio in all_audio]))
            for all_audio in by_speaker.values()
        ]
        odds = np.array([voice.seconds.sum() for voice in voices]) ** 0.7
        found = np.empty((count, LENGTH), np.float32)

        def fill(row: np.ndarray, rng: np.random.Generator) -> None:
            voice = voices[rng.choice(len(voices), p=odds / odds.sum())]
            row[:] = _augmented(voice, rng) if augment else _joined(voice, 16_000, rng)

        list(pool.map(fill, found, rng.spawn(count)))
    return found


def _read(given: Utterance | Audio) -> tuple[str, Audio]:
    if not isinstance(given, Utterance | Audio):
        raise TypeError(f"speech must be rp.corpus(folder) or a list of Audio; got {shown(given)}")
    speaker, audio = ("", given) if isinstance(given, Audio) else (given.speaker, given.audio)
    samples = checked_signal(audio.samples).astype(np.float32, copy=False)
    return speaker, Audio(samples, audio.rate)


def _joined(voice: _Voice, rate: float, rng: np.random.Generator) -> Signal:
    """Random stretches end to end, at about one level."""
    parts, missing = [], LENGTH
    while missing > 0:
        audio = voice.recordings[
            rng.choice(len(voice.seconds), p=voice.seconds / voice.seconds.sum())
        ]
        needed = int(LENGTH * audio.rate / rate) + 1
        start = rng.integers(max(len(audio.samples) - needed, 0) + 1)
        part = soxr.resample(audio.samples[start : start + needed], audio.rate, rate)
        parts.append(_standard(part if len(part) else np.zeros(1)) * np.exp(rng.normal(0, 0.3)))
        missing -= len(parts[-1])
    return np.concatenate(parts)[:LENGTH]


def _augmented(voice: _Voice, rng: np.random.Generator) -> Signal:
    """Level is left alone, since the mixture's answers are in proportion to it."""
    if rng.random() < _UNCHANGED:
        x = rng.choice([-1, 1]) * _joined(voice, 16_000, rng)
        return _filtered(x, _microphone(16_000, rng)) if rng.random() < 0.4 else x
    rate = rng.choice(list(_RATES), p=list(_RATES.values())) * np.exp(rng.uniform(-0.2, 0.25))
    x = rng.choice([-1, 1]) * _filtered(_joined(voice, rate, rng), _microphone(rate, rng))
    x += 10 ** rng.uniform(-4, -1.7) * _filtered(rng.normal(size=LENGTH), _microphone(rate, rng))
    if rng.random() < 0.15:
        x = _filtered(x, 1 / (1 + (_FREQUENCIES / rng.uniform(0.15, 0.48)) ** 40))
    if rng.random() < 0.06:
        x[: LENGTH // 2] = _interruption(LENGTH // 2, rng)
    return x + 10 ** rng.uniform(-5, -2.7) * rng.normal(size=LENGTH)


def _microphone(rate: float, rng: np.random.Generator) -> Complex[np.ndarray, " frequencies"]:
    """A smooth minimum-phase response, with a high-pass and at times a tilt."""
    cepstrum = np.r_[0, rng.normal(0, 0.25, 6) / np.arange(1, 7)]
    pole = np.exp(-2 * np.pi * 10 * 30 ** rng.random() / rate)
    tilt = 1 - rng.uniform(-0.4, 0.9) * (rng.random() < 0.5) * _DELAY
    return np.exp(np.polyval(cepstrum[::-1], _DELAY)) * tilt * (1 - _DELAY) / (1 - pole * _DELAY)


def _interruption(length: int, rng: np.random.Generator) -> Signal:
    """A tone or white noise, which the gate must learn to leave alone."""
    tone = np.cos(np.pi * rng.random() ** 2 * np.arange(length))
    return 10 ** rng.uniform(-2, 0.5) * (tone if rng.random() < 0.5 else rng.normal(size=length))


def _filtered(x: Signal, response: np.ndarray) -> Signal:
    return _standard(np.fft.irfft(np.fft.rfft(x) * response))


def _standard(x: Signal) -> Signal:
    return (x - x.mean()) / (x.std() or 1)
