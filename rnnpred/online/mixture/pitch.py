"""Pitch, as attention over lags: read what followed the moments that resemble the present."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Query = Float[Array, "heads channels"]
History = Float[Array, " history"]
"""Earlier values, newest first."""
Distance = Float[Array, "channels lags"]
"""The running mean of (value now - value one lag ago)²."""

HEADS = 4
SIDE = 3
"""How many taps a head reads on either side of its lag."""
SPANS = (0.3e-3, 0.9e-3, 2.5e-3, 9e-3)
"""Over how many seconds a resemblance is judged."""
CHANNELS = 2 * len(SPANS)
"""Each span, on the signal and on the experts' residual."""
SHARPEST = 50.0
"""The largest sum of a head's query, under which its exponentials cannot overflow."""

_SHORTEST, _RANGE = 1e-3, 24e-3
_MOST_LAGS = 1024


class PitchTaps(NamedTuple):
    """What each head finds one period back, in order of time, for the samples of one hop."""

    residual: Float[Array, "hop+2*side heads"]
    innovation: Float[Array, "hop heads"]
    """What the whole mixture failed to predict there. Without it, a tap averages many periods."""

    def advanced(self) -> PitchTaps:
        """The taps for one sample later."""
        return PitchTaps(*(jnp.concatenate([x[1:], x[:1]]) for x in self))


class Match(NamedTuple):
    """How each head's period compares with the present."""

    magnitude: Float[Array, " heads"]
    """That of the residual there."""
    likeness: Float[Array, " heads"]
    """Near 0 for a perfect match, and lower for a worse one."""


class Pitch(eqx.Module):
    """Attention over lags of 1 to 25 ms, but 1024 of them at most, once every `hop` samples."""

    rate: int = eqx.field(static=True)
    hop: int = eqx.field(static=True)

    @property
    def lags(self) -> range:
        first = max(round(_SHORTEST * self.rate), 2)
        return range(first, first + int(np.clip(round(_RANGE * self.rate), 16, _MOST_LAGS)))

    @property
    def reach(self) -> int:
        """How long a history must be."""
        return self.lags.stop + max(self.hop, SIDE)

    @property
    def decay(self) -> Float[np.ndarray, "1 spans"]:
        """What a running mean keeps of itself at each sample."""
        return np.exp(-1 / (np.array([SPANS]) * self.rate))

    def compare(self, distance: Distance, past: History, errors: History) -> Distance:
        """Compare the last hop's samples and residuals with those at every lag."""

        def gaps(history: History) -> Float[Array, " lags"]:
            each = [(history[k] - self._lagged(history, -k - 1)) ** 2 for k in range(self.hop)]
            return sum(each[1:], each[0]) * (1 / self.hop)

        decay = (self.decay[..., None] ** self.hop).astype(past.dtype)
        before, new = distance.reshape(2, len(SPANS), -1), jnp.stack([gaps(past), gaps(errors)])
        return (before * decay + (1 - decay) * new[:, None]).reshape(distance.shape)

    def attend(
        self,
        distance: Distance,
        rms: Float[Array, "2 spans"],
        query: Query,
        residual: History,
        innovation: History,
    ) -> tuple[PitchTaps, Match]:
        """Attend to lag l with a weight near softmax(Σ query · (1 - distance[l] / rms²))."""
        # In a sudden silence, the power over a short span falls far below the distances.
        inverse = (1 / (rms + 0.05 * rms[:, -1:])).reshape(1, -1)
        strength = query.sum(1)
        attention = _nearly_exp(strength[:, None] - (query * inverse * inverse) @ distance)
        taps = [self._lagged(residual, k) for k in range(-SIDE, self.hop + SIDE)]
        size = sum(jnp.abs(tap) for tap in taps[SIDE:-SIDE]) * (1 / self.hop)
        novel = [self._lagged(innovation, k) for k in range(self.hop)]
        sums = jnp.stack([*taps, *novel, size, jnp.ones_like(size)]) @ attention.T
        log_total = jnp.log(sums[-1] + 1e-30)
        means = sums * jnp.exp(-log_total)[None]
        match = Match(means[-2], log_total - jnp.log(_nearly_exp(strength)))
        return PitchTaps(means[: len(taps)], means[len(taps) : -2]), match

    def _lagged(self, history: History, ahead: int) -> Float[Array, " lags"]:
        """Each lag's value before the sample that far ahead of the next. The future reads as 0."""
        start = self.lags.start - 1 - ahead
        return jnp.pad(history[max(start, 0) : start + len(self.lags)], (max(-start, 0), 0))


def _nearly_exp(x: Array) -> Array:
    """Six squarings, which cost a third as much."""
    return jnp.maximum(1 + x / 64, 0) ** 64


def refilter(past: History, coefficients: Float[Array, " order"]) -> History:
    """The residual that today's filter would have left of the past.

    It is the excitation that would make the present filter repeat the earlier waveform.
    """
    length = len(past) - len(coefficients)
    terms = [coefficients[k] * past[k + 1 : k + 1 + length] for k in range(len(coefficients))]
    while len(terms) > 1:  # in pairs, so that the additions need not wait for each other
        terms = [*terms[2:], terms[0] + terms[1]]
    return past[:length] - terms[0]
