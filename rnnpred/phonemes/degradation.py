"""Speech as worse rooms, lines and microphones would record it, and recordings without speech."""

import numpy as np
import soxr
from jaxtyping import Float
from scipy import fft, signal

Samples = Float[np.ndarray, " time"]

_CLEAN, _REVERBERANT, _NOISY, _NARROW = 0.3, 0.25, 0.65, 0.4
"""The share of recordings that are left clean, and of the others the share with each fault."""


def degraded(x: Samples, rate: int, rng: np.random.Generator) -> Samples:
    """The samples with a random choice of faults, or with none."""
    if rng.random() < _CLEAN:
        return x
    if rng.random() < _REVERBERANT:
        x = reverberant(x, rate, rng.uniform(0.15, 0.7), rng.uniform(0, 12), rng)
    if rng.random() < _NOISY:
        x = mixed(x, noise(len(x), rate, rng), rng.uniform(8, 35))
    return _perhaps_narrow(x, rate, rng)


def no_speech(length: int, rate: int, rng: np.random.Generator) -> Samples:
    """Hiss, room tone or digital silence."""
    if rng.random() < 0.1:
        return np.zeros(length, np.float32)
    return _perhaps_narrow(noise(length, rate, rng), rate, rng)


def noise(length: int, rate: int, rng: np.random.Generator) -> Samples:
    """White noise, or noise of a random colour, at times with the hum of the mains."""
    if rng.random() < 0.3:
        return rng.standard_normal(length, np.float32)
    size = fft.next_fast_len(length + 1, real=True)
    octaves = np.log2(np.maximum(fft.rfftfreq(size, 1 / rate) / 20, 1))
    ripple = np.interp(octaves, np.arange(10), rng.normal(0, rng.uniform(0, 5), 10))
    gain = 10 ** ((rng.uniform(-8, 2) * octaves + ripple) / 20)
    x = np.asarray(fft.irfft(np.asarray(fft.rfft(rng.standard_normal(size))) * gain, size))[:length]
    if rng.random() < 0.3:
        phase = 2 * np.pi * rng.choice([50, 60]) / rate * np.arange(length)
        hum = np.sum([rng.random() ** 2 / n * np.sin(n * phase) for n in range(1, 6)], 0)
        x = mixed(x, hum, rng.uniform(-25, 10))
    return x.astype(np.float32)


def mixed(x: Samples, other: Samples, decibels: float) -> Samples:
    """The samples with `other` added, at a signal-to-noise ratio of `decibels`."""
    return (x + other * (x.std() / (other.std() or 1) / 10 ** (decibels / 20))).astype(np.float32)


def reverberant(
    x: Samples, rate: int, seconds: float, direct: float, rng: np.random.Generator
) -> Samples:
    """In a room whose echo falls by 60 dB in `seconds`, and is `direct` dB under the sound."""
    size = round(seconds * rate)
    response = rng.standard_normal(size) * np.logspace(0, -3, size)
    response /= np.linalg.norm(response) * 10 ** (direct / 20)
    response[0] = 1
    return signal.fftconvolve(x, response.astype(np.float32))[: len(x)]


def narrowband(x: Samples, rate: int) -> Samples:
    """As if it had been stored at 8 kHz."""
    narrow = soxr.resample(soxr.resample(x, rate, 8000), 8000, rate)[: len(x)]
    return np.pad(narrow, (0, len(x) - len(narrow)))


def telephone(x: Samples, rate: int, low: float = 300, high: float = 3400) -> Samples:
    """Through a telephone's band, in Hz, with no delay."""
    band = signal.butter(3, [low, min(high, 0.45 * rate)], "bandpass", fs=rate, output="sos")
    return narrowband(signal.sosfiltfilt(band, x, padlen=0).astype(np.float32), rate)


def _perhaps_narrow(x: Samples, rate: int, rng: np.random.Generator) -> Samples:
    if rng.random() >= _NARROW:
        return x
    if rng.random() < 0.5:
        return narrowband(x, rate)
    return telephone(x, rate, rng.uniform(100, 350), rng.uniform(3200, 3800))
