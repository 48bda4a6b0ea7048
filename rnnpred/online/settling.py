"""A scaling that comes to rest, for filters and for stationary signals."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, DTypeLike, Float

from rnnpred.checks import Number, Scalar, real
from rnnpred.online.printing import Part
from rnnpred.online.scaling import SILENCE

Signals = Float[Array, " signals"]
"""One value for each signal."""

MEAN_WINDOW = 4096
"""The time constant, in samples, of the means that a linear filter removes."""

_FAST, _SLOW = 2.0**-6, 2.0**-10


class Range(NamedTuple):
    """What `SettlingLevel` knows of some signals."""

    low: Signals
    high: Signals
    """The extremes so far."""
    centre: Signals
    radius: Signals
    """The range that is in use. The radius is negative before the first sample."""


class Fit(NamedTuple):
    """Running powers, in the unit that the rule sees."""

    recent_error: Scalar
    error: Scalar
    desired: Scalar

    @property
    def is_poor(self) -> Array:
        """Whether the model removes less than half of the desired signal's power."""
        return 2 * self.error > self.desired


class TapMeans(NamedTuple):
    """The running mean of each tap of a linear filter."""

    values: Float[Array, " taps"]
    sample_count: Scalar
    """How many samples they average, up to `MEAN_WINDOW`."""


class Settled(NamedTuple):
    """The state of a `SettlingLevel`."""

    desired: Range
    inputs: Range | None
    fit: Fit
    tap_means: TapMeans | None = None

    def held(self, later: Settled) -> Settled:
        """The state after a missing sample, whose inputs are still known."""
        return self._replace(inputs=later.inputs)


class SettlingLevel(Part):
    """Show the cell each signal within the range that it has covered so far.

    A fixed system cannot be learned in units that keep moving. These move only when a sample falls
    well outside the range in use, so on a stationary signal they soon stop. Each time that they
    do move, the rule starts afresh from the present weights.

    A `Linear` cell sees the signals less their running means, so its weights are the impulse
    response whatever their offsets. Only its rule sees them scaled, each by its peak, and that rule
    never needs to start afresh.

    Args:
        spread: The cell sees the range as ±spread. A logistic neuron spans ±0.5.
        slack: How far outside the range a sample may fall, in half ranges, before that is renewed.
        tolerance: Each squared error has the weight 1 / (1 + (recent rms error / tolerance)²), in
            half ranges. So learning slows while something that the inputs do not explain is loud,
            such as a speaker at the near end. About 0.02 suits the normalised rules, least
            squares and the Kalman filters. With infinity, all errors weigh the same.

    Example:
        >>> import rnnpred as rp
        >>> float(rp.preset("erls", scaling=rp.SettlingLevel(spread=0.3)).scaling.slack)
        0.5
    """

    spread: Scalar
    slack: Scalar
    tolerance: Scalar

    def __init__(self, spread: Number = 0.35, slack: Number = 0.5, tolerance: Number = 1.0):
        self.spread = real("spread", spread, "(0, inf)")
        self.slack = real("slack", slack, "[0, inf)")
        self.tolerance = real("tolerance", tolerance, "(0, inf]")

    def init(self, dtype: DTypeLike, channels: int = 0, tap_count: int = 0) -> Settled:
        """The state before the first sample. Only a linear filter gives its `tap_count`."""

        def empty(*shape: int) -> Range:
            return Range(*(jnp.full(shape, value, dtype) for value in (0, 0, 0, -1)))

        inputs, fit = empty(channels) if channels else None, Fit(*jnp.zeros(3, dtype))
        means = TapMeans(jnp.zeros(tap_count, dtype), jnp.zeros((), dtype)) if tap_count else None
        return Settled(empty(), inputs, fit, means)

    def widen(self, known: Range, values: Signals) -> Range:
        """The range after those values."""
        first = known.radius < 0
        low = jnp.where(first, values, jnp.minimum(known.low, values))
        high = jnp.where(first, values, jnp.maximum(known.high, values))
        centre, radius = (high + low) / 2, (high - low) / 2
        outside = jnp.abs(values - known.centre) > (1 + self.slack) * known.radius
        centre = jnp.where(outside, centre, known.centre)
        return Range(low, high, centre, jnp.where(outside, radius, known.radius))

    def widen_about_mean(self, known: Range, values: Signals, rate: Scalar) -> Range:
        """Return the range after `values`, with a running mean of that `rate` as its centre."""
        deviation = values - known.centre
        distance = jnp.where(known.radius < 0, 0, jnp.abs(deviation))
        radius = jnp.where(distance > (1 + self.slack) * known.radius, distance, known.radius)
        return self.widen(known, values)._replace(
            centre=known.centre + rate * deviation, radius=radius
        )

    def unit(self, known: Range) -> Signals:
        """What the cell sees as 1. It is zero for a signal that has not varied yet."""
        return jnp.maximum(known.radius, 0) / self.spread

    def gain(self, known: Range) -> Signals:
        """The reciprocal of the unit, or zero for a signal that has not varied yet."""
        varies = known.radius > SILENCE
        return jnp.where(varies, self.spread / jnp.where(varies, known.radius, 1), 0)

    def weigh(self, fit: Fit, error: Scalar, desired: Scalar) -> tuple[Scalar, Fit]:
        """The root of the weight of this squared error, and the powers with it counted in."""
        fit = Fit(
            fit.recent_error + _FAST * (error**2 - fit.recent_error),
            fit.error + _SLOW * (error**2 - fit.error),
            fit.desired + _SLOW * (desired**2 - fit.desired),
        )
        relative = fit.recent_error * (1 / self.tolerance / self.spread) ** 2
        return 1 / jnp.sqrt(1 + relative), fit
