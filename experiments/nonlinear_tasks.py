"""Benchmarks on which a linear filter is not enough. Each is drawn from a seed."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

import rnnpred as rp

Series = Float[np.ndarray, " time"]

VOICES = 3
"""Of the demo clips. Seeds that differ by a multiple of it share a voice."""


class Trial(NamedTuple):
    desired: Series
    inputs: Series | None


class Task(NamedTuple):
    draw: Callable[[int, int], Trial]
    order: int
    """The taps of the desired signal's own past."""
    input_order: int


def mackey_glass(seed: int, length: int, steps: int = 1) -> Trial:
    """dx/dt = 0.2 x(t-17) / (1 + x(t-17)¹⁰) - 0.1 x(t), sampled at every 6th unit of time.

    For more than one step ahead, the input is the series that many samples earlier.
    """
    per_unit, settling = 10, 100
    delay, stride = 17 * per_unit, 6 * per_unit
    x = np.random.default_rng(seed).uniform(0.5, 1.3, delay + 1).tolist()
    for _ in range((settling + steps + length) * stride):  # Euler's method
        earlier = x[-1 - delay]
        x.append(x[-1] + (0.2 * earlier / (1 + earlier**10) - 0.1 * x[-1]) / per_unit)
    series = np.array(x[::stride])[-length - steps :]
    return Trial(series[steps:], None if steps == 1 else series[:-steps])


def narma_10(seed: int, length: int) -> Trial:
    """y(k) = 0.3 y(k-1) + 0.05 y(k-1) Σ₁¹⁰ y(k-i) + 1.5 u(k) u(k-9) + 0.1, u uniform in (0, ½).

    The system runs away for a few inputs, which are drawn again.
    """
    rng, settling = np.random.default_rng(seed), 100
    while True:
        u, y = rng.uniform(0, 0.5, settling + length), [0.0] * 10
        while len(y) < len(u) and y[-1] < 1.5:
            k = len(y)
            y.append(y[-1] * (0.3 + 0.05 * sum(y[-10:])) + 1.5 * u[k] * u[k - 9] + 0.1)
        if len(y) == len(u):
            return Trial(np.array(y[settling:]), u[settling:])


def equaliser(seed: int, length: int) -> Trial:
    """Recover bits of ±1, two samples late, from z - 0.9 z² + noise at 20 dB SNR.

    z is the bits through the channel 1 + 0.5 z⁻¹.
    """
    rng = np.random.default_rng(seed)
    bits = rng.choice([-1.0, 1.0], length + 2)
    z = np.convolve(bits, [1, 0.5])[2 : length + 2]
    return Trial(bits[:length], _noisy(rng, z - 0.9 * z**2, 20))


def loudspeaker(seed: int, length: int) -> Trial:
    """The echo of speech through a saturating loudspeaker and a room of 8 taps, at 40 dB SNR."""
    rng, clips = np.random.default_rng(seed), rp.demo_corpus()
    voice = sorted({clip.speaker for clip in clips})[seed % VOICES]
    speech = np.concatenate([clip.audio.samples for clip in clips if clip.speaker == voice])
    far = np.resize(np.roll(speech, rng.integers(len(speech))), length) / speech.std()
    room = rng.normal(size=8) * 0.7 ** np.arange(8)
    played = np.tanh(far / 2 + 0.2) - np.tanh(0.2)
    return Trial(_noisy(rng, np.convolve(played, room)[:length], 40), far)


def _noisy(rng: np.random.Generator, signal: Series, snr_db: float) -> Series:
    return signal + rng.normal(size=len(signal)) * signal.std() * 10 ** (-snr_db / 20)


TASKS = {
    "mackey-glass-1": Task(mackey_glass, 7, 0),
    "mackey-glass-6": Task(partial(mackey_glass, steps=6), 0, 7),
    "mackey-glass-14": Task(partial(mackey_glass, steps=14), 0, 7),
    "narma-10": Task(narma_10, 10, 10),
    "equaliser": Task(equaliser, 0, 5),
    "loudspeaker": Task(loudspeaker, 0, 8),
}
