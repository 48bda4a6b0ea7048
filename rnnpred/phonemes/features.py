"""Log-mel spectrograms."""

import math
from dataclasses import dataclass

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

Frames = Float[np.ndarray, "frames bands"]
Features = Float[Array, "frames bands"]
"""Frames as a network reads them, with each band standardised."""

_BLOCK = 256
_LEVEL_SECONDS = 3.0
_FLOOR = 1e-7  # 70 dB under the level


@dataclass(frozen=True)
class LogMel:
    """Hann-windowed power spectra on Slaney's mel scale, as librosa's `melspectrogram` makes them.

    Call it on 1-D samples to get (frames, bands). Frame i is centred on second i·hop, and the
    signal is zero beyond its ends.

    Example:
        >>> import rnnpred as rp
        >>> rp.LogMel()(rp.demo_corpus()[0].audio.samples[:16000]).shape
        (101, 40)
    """

    rate: int = 16_000
    """The rate in Hz that the samples must have."""
    bands: int = 40
    """The mel bands, which reach from 0 to half the rate."""
    hop: float = 0.01
    """Seconds from one frame to the next."""
    window: float = 0.025
    """Seconds in a frame."""

    def __post_init__(self) -> None:
        if not (1000 <= self.rate <= 192_000 and 1 <= self.bands <= 256):
            raise ValueError(f"rate must be 1000 to 192000 Hz, and bands 1 to 256; got {self}")
        if not 1 / self.rate <= self.hop <= self.window <= 1:
            raise ValueError(f"hop and window must rise from one sample to 1 s at most; got {self}")

    @property
    def stride(self) -> int:
        """The hop in whole samples."""
        return round(self.hop * self.rate)

    def times(self, frames: int) -> Float[np.ndarray, " frames"]:
        """The centre of each frame, in seconds."""
        return np.arange(frames) * self.stride / self.rate

    def __call__(self, samples: ArrayLike, offset: float = 0.0) -> Frames:
        """The natural log of `power` over its mean in the 3 s on either side.

        So the loudness of a recording does not matter, nor a slow change in it. In a long pause the
        level falls at most 20 dB below the whole recording's, so that noise is not made speech.
        """
        power = np.asarray(self.power(np.asarray(samples), offset))
        total = np.concatenate([[0], np.cumsum(power.mean(1), dtype=float)])
        reach, index = round(_LEVEL_SECONDS / self.hop), np.arange(len(power))
        first, last = np.maximum(index - reach, 0), np.minimum(index + reach + 1, len(power))
        level = np.maximum(
            (total[last] - total[first]) / (last - first), total[-1] / len(power) / 100
        )
        power /= np.where(level > 0, level, 1)[:, None]
        return np.log(np.add(power, _FLOOR, out=power), out=power)

    def power(
        self, samples: ArrayLike, offset: float = 0.0
    ) -> Float[Array | np.ndarray, "frames bands"]:
        """The power in each band of `samples - offset`. It works under `jit`, `vmap` and `grad`."""
        traced = isinstance(samples, jax.core.Tracer)
        x = jnp.asarray(samples) if traced else np.asarray(samples)
        if x.ndim != 1 or x.size == 0:
            raise ValueError(f"samples must be 1-D and not empty; got shape {x.shape}")
        count, half = 1 + len(x) // self.stride, self.fft_size // 2
        if traced:
            return _power(self, jnp.pad(x.astype(jnp.float32) - offset, half))
        # Blocks of one size compile once, whatever the length.
        power = np.empty((count, self.bands), np.float32)
        span = (_BLOCK - 1) * self.stride + self.fft_size
        for first in range(0, count, _BLOCK):
            start, block = first * self.stride - half, np.zeros(span, np.float32)
            part = x[max(start, 0) : start + span]
            block[max(-start, 0) :][: len(part)] = part - offset
            power[first : first + _BLOCK] = np.asarray(_power(self, block))[: count - first]
        if not np.isfinite(power).all():
            raise ValueError("samples must be finite, with no NaN or infinity")
        return power

    @property
    def fft_size(self) -> int:
        """The window in samples, rounded up to a power of two."""
        return 2 ** math.ceil(math.log2(max(round(self.window * self.rate), 2)))


@jax.jit(static_argnums=0)
def _power(mel: LogMel, padded: Float[Array, " time"]) -> Float[Array, "frames bands"]:
    size, width = mel.fft_size, round(mel.window * mel.rate)
    taper = np.zeros((1, size), np.float32)
    taper[0, (size - width) // 2 :][:width] = np.hanning(width + 1)[:-1]
    starts = jnp.arange(0, len(padded) - size + 1, mel.stride)
    frames = jax.vmap(lambda start: jax.lax.dynamic_slice(padded, [start], [size]))(starts)
    spectrum = jnp.fft.rfft(frames * taper)
    triangles = _triangles(mel.rate, size, mel.bands).astype(np.float32)
    return jnp.matmul(spectrum.real**2 + spectrum.imag**2, triangles, precision="highest")


def _triangles(rate: int, size: int, bands: int) -> Float[np.ndarray, "bins bands"]:
    """Filters of equal area, spaced evenly up to 1 kHz (15 mel), then 27 mel to a factor of 6.4."""
    top = 15 * rate / 2000 if rate < 2000 else 15 + 27 * math.log(rate / 2000, 6.4)
    mels = np.linspace(0, top, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * 6.4 ** ((mels - 15) / 27))
    hertz = np.fft.rfftfreq(size, 1 / rate)
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    return np.stack([np.interp(hertz, c, [0, 2 / (c[2] - c[0]), 0]) for c in corners], axis=1)
