"""Divergence as data: a flag for each run, kept up across the chunks of a stream."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, DTypeLike, Float, Int

from rnnpred.loops.scan import scan_first
from rnnpred.online.samples import FAINTEST, LOUDEST

WARM_UP = 1000
"""The samples that a model may spend on learning before its error is judged."""


class Tally(NamedTuple):
    """What a stream must remember to tell whether it has diverged.

    `predict` keeps it up in any state that is a named tuple with a field `tally`, which `step`
    only passes on. With another state, `diverged` is about one call alone.

    Example:
        >>> import rnnpred as rp
        >>> rp.Tally.empty().values.shape
        (5,)
    """

    values: Float[Array, " 5"]
    """The samples seen; their peak, or NaN after an error that was not finite; and since the
    warm-up, their mean, their variance and the error's power. One array is quickest to pass."""

    @classmethod
    def empty(cls, dtype: DTypeLike = float) -> Self:
        """The tally before the first sample."""
        return cls(jnp.zeros(5, dtype))

    def add(
        self, samples: Float[Array, " time"], error: Float[Array, " time"], length: Int[Array, ""]
    ) -> Self:
        """Count in the first `length` samples."""
        values, inputs = jax.lax.stop_gradient((tuple(self.values), (samples, error)))
        return type(self)(jnp.stack(scan_first(_count, values, inputs, length)[0]))

    def reaching(self, sample: Float[Array, ""]) -> Self:
        """The tally with its peak raised to that sample."""
        return self.with_peak(jnp.maximum(self.peak, jnp.abs(jax.lax.stop_gradient(sample))))

    def with_peak(self, peak: Float[Array, ""]) -> Self:
        """The tally with another peak, unless an error has not been finite."""
        chosen = (jnp.arange(len(self.values)) == 1) & ~jnp.isnan(self.values)
        return type(self)(jnp.where(chosen, peak, self.values))

    @property
    def peak(self) -> Float[Array, ""]:
        """The largest |sample| so far."""
        return self.values[..., 1]

    @property
    def diverged(self) -> Bool[Array, ""]:
        """The flag that `predict` reports."""
        seen, peak, _, variance, power = jnp.moveaxis(self.values, -1, 0)
        usable = (peak == 0) | (peak >= FAINTEST) & (peak <= LOUDEST)
        return (seen <= 0) | ~usable | too_large(power, variance)


def tally_of(state: Any) -> Tally | None:
    """The tally of a state that keeps one."""
    tally = getattr(state, "tally", None)
    return tally if isinstance(tally, Tally) else None


def too_large(error_power: Any, signal_variance: Any) -> Bool[Array, "*batch"]:
    """Whether the error's power is over twice the variance of a signal that varies."""
    # Written so that an overflow to NaN also counts as too large.
    return ~(error_power <= 2 * signal_variance) & (signal_variance > 0)


def _count(values: tuple[Array, ...], inputs: tuple[Array, Array]) -> tuple[Any, None]:
    """Welford's update, in which the variance of a constant is exactly zero."""
    (seen, peak, mean, variance, power), (sample, error) = values, inputs
    peak = jnp.where(jnp.isfinite(error), jnp.maximum(peak, jnp.abs(sample)), jnp.nan)
    judged = seen >= WARM_UP
    share, deviation = jnp.where(judged, 1 / (seen - (WARM_UP - 1)), 0), sample - mean
    variance = (1 - share) * (variance + share * deviation * deviation)
    power = jnp.where(judged, power + share * (error**2 - power), 0)
    return (seen + 1, peak, mean + share * deviation, variance, power), None
