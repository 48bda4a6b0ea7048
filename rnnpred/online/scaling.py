"""Causal scaling, which lets one set of settings serve signals of any unit, level and offset."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, DTypeLike, Float

from rnnpred.checks import Number, Scalar, real
from rnnpred.online.cells.base import Cell, Memory, Past, Weights
from rnnpred.online.printing import Part
from rnnpred.online.rules.base import Rule, checked_update

SILENCE = 1e-18
"""Magnitudes below this count as silence. Its square, which gradients need, is a float32."""
_RANGE_RATE = 2.0**-14
_TRUST_DECAY = 1 - 2.0**-10
_TRUSTED_FRACTION = 0.125
"""Predictions are trusted in full while they explain this fraction of the recent power."""
_UNTRUSTED_MAGNITUDES, _UNTRUSTED_DEVIATIONS = 8.0, 0.5
"""An untrusted prediction is clipped at these multiples of the magnitude and the last deviation."""


class Level(NamedTuple):
    """What `RunningLevel` knows of the samples so far."""

    last: Scalar
    """The last sample."""
    deviation: Scalar
    """The last sample less the running mean before it."""
    magnitude: Scalar
    """The running mean of |deviation|; negative before the first sample."""
    low: Scalar
    high: Scalar
    """The extremes of the samples, which fade over about a second."""
    deviation_rms: Scalar
    error_rms: Scalar
    """Of the deviation and of the model's error, over about 1000 samples."""

    def held(self, later: Level) -> Level:
        """The level after a missing sample."""
        return self._replace(last=later.last, deviation=later.deviation)


class RunningLevel(Part):
    """Show the cell the signal less its running mean, in units of its running magnitude.

    All past samples are divided by the present unit, so a changing level does not distort their
    linear relation to the next one.

    Args:
        spread: The mean magnitude of what the cell sees. A logistic neuron spans ±0.5.
        rate: How fast the magnitude is tracked, per sample.
        mean_rate: How fast the mean is tracked, per sample.
        outlier: An error of more than this many mean magnitudes teaches no more than one of that
            size. An onset has no bound in the units of the silence before it.

    Example:
        >>> import rnnpred as rp
        >>> float(rp.preset("rls", scaling=rp.RunningLevel(rate=0.5)).scaling.rate)
        0.5
    """

    spread: Scalar
    rate: Scalar
    mean_rate: Scalar
    outlier: Scalar

    def __init__(
        self,
        spread: Number = 0.1,
        rate: Number = 0.01,
        mean_rate: Number = 0.004,
        outlier: Number = 2.0,
    ):
        self.spread = real("spread", spread, "(0, inf)")
        self.rate = real("rate", rate, "(0, 1]")
        self.mean_rate = real("mean_rate", mean_rate, "[0, 1]")
        self.outlier = real("outlier", outlier, "(0, inf)")

    def init(self, dtype: DTypeLike) -> Level:
        """The level before the first sample."""
        return Level(*jnp.array([0, 0, -1, 0, 0, SILENCE, SILENCE], dtype))

    def mean_and_unit(self, level: Level) -> tuple[Scalar, Scalar]:
        """The mean and the unit in which to predict the next sample."""
        mean = level.last - (1 - self.mean_rate) * level.deviation
        return mean, jnp.maximum(level.magnitude, SILENCE) / self.spread

    def update(self, level: Level, sample: Scalar) -> tuple[Scalar, Level]:
        """The sample less the mean, and the next level. The first sample sets the mean."""
        # Differencing first makes the deviation of a constant decay to zero, not to rounding error.
        deviation = (sample - level.last) + (1 - self.mean_rate) * level.deviation
        deviation = jnp.where(level.magnitude < 0, 0, deviation)
        magnitude = jnp.maximum(level.magnitude, 0)
        magnitude += self.rate * (jnp.abs(deviation) - magnitude)
        fade = jnp.where(level.magnitude < 0, 1, _RANGE_RATE).astype(magnitude.dtype)
        low, high = (x + fade * (sample - x) for x in (level.low, level.high))
        extremes = jnp.minimum(low, sample), jnp.maximum(high, sample)
        rms = update_rms(level.deviation_rms, deviation, _TRUST_DECAY), level.error_rms
        return deviation, Level(sample, deviation, magnitude, *extremes, *rms)

    def track_error(self, level: Level, error: Scalar) -> Level:
        """Return the level from `update` with that sample's error, before `limit`, counted in."""
        error = jnp.minimum(jnp.abs(error), 1.25 * (level.high - level.low))
        return level._replace(error_rms=update_rms(level.error_rms, error, _TRUST_DECAY))

    def limit(self, level: Level, prediction: Scalar) -> Scalar:
        """The prediction, held near the recent range of the samples. NaN stays NaN.

        After a silence, least squares fits the first few samples exactly, and then overshoots.
        With the limit, no error is over 2.5 times the signal's peak.

        A click widens that range, and a filter would repeat it once for each tap. So while the
        model explains little of the recent power, its prediction is also held near the mean.
        """
        prediction = near_range(prediction, level.low, level.high)
        explained = 1 - (level.error_rms * (1 / level.deviation_rms)) ** 2
        distrust = jnp.clip(1 - explained * (1 / _TRUSTED_FRACTION), 0, 1)
        mean, _ = self.mean_and_unit(level)
        radius = _UNTRUSTED_MAGNITUDES * jnp.maximum(level.magnitude, 0)
        radius += _UNTRUSTED_DEVIATIONS * jnp.abs(level.deviation)
        clipped = jnp.clip(prediction, mean - radius, mean + radius)
        return prediction + distrust * (clipped - prediction)

    @property
    def knee(self) -> Scalar:
        """The error, in the cell's unit, beyond which the Huber weight falls below 1."""
        return self.outlier * self.spread


def trust_predictions(state: Any) -> Any:
    """Return a predictor's state with each `Level`'s record of the recent error cleared."""

    def clear_error(node: Any) -> Any:
        return node._replace(error_rms=0 * node.error_rms) if isinstance(node, Level) else node

    return jax.tree.map(clear_error, state, is_leaf=lambda node: isinstance(node, Level))


def near_range(x: Scalar, low: Scalar, high: Scalar) -> Scalar:
    """x, but no further outside a range than a quarter of its width."""
    margin = 0.25 * (high - low)
    return jnp.clip(x, low - margin, high + margin)


def update_rms(rms: Array, value: Array, decay: Any) -> Array:
    """Return the next running rms. As a root, its reciprocal has a finite derivative in silence."""
    return jnp.sqrt(decay * rms**2 + (1 - decay) * value**2 + SILENCE**2)


def robust_update(
    rule: Rule, state: Any, weights: Weights, error: Scalar, gradient: Weights, knee: Any
) -> tuple[Weights, Any]:
    """The rule's change and next state, under the weight that makes it minimise Huber's loss."""
    return checked_update(rule, state, weights, *huber_weighted(error, gradient, knee))


def huber_weighted(error: Scalar, gradient: Weights, knee: Any) -> tuple[Scalar, Weights]:
    """Both times the root of the Huber weight."""
    weight = huber_root(error, knee)
    return weight * error, weight * gradient


def huber_root(error: Scalar, knee: Any) -> Any:
    """The root of the Huber weight. With a `knee` of `None` that is 1."""
    return 1.0 if knee is None else jnp.sqrt(knee / jnp.maximum(jnp.abs(error), knee))


class Unscaled:
    """The methods of `RunningLevel`, for a cell that sees the samples as they are."""

    knee = None

    def mean_and_unit(self, level: None) -> tuple[float, float]:
        return 0.0, 1.0

    def update(self, level: None, sample: Scalar) -> tuple[Scalar, None]:
        return jnp.asarray(sample), None

    def track_error(self, level: None, error: Scalar) -> None:
        return None

    def limit(self, level: None, prediction: Scalar) -> Scalar:
        return prediction


class Centred(Cell):
    """A cell shifted to rest at zero, where a scaled signal lies: Φ becomes Φ - ½."""

    cell: Cell
    order: int = eqx.field(static=True)
    neurons: int = eqx.field(static=True)

    def __init__(self, cell: Cell):
        self.cell, self.order, self.neurons = cell, cell.order, cell.neurons

    @property
    def window(self) -> int:
        return self.cell.window

    @property
    def memory_size(self) -> int:
        return self.cell.memory_size

    @property
    def driven(self) -> tuple[int, ...]:
        return self.cell.driven

    def inputs(self, past: Past, memory: Memory) -> Float[Array, " inputs"]:
        return self.cell.inputs(past, memory)

    def advance(self, v: Float[Array, " neurons"], memory: Memory) -> Memory:
        rest = self.cell.advance(jnp.zeros_like(v), jnp.zeros_like(memory))
        return self.cell.advance(v, memory) - rest
