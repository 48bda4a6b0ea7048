"""Least-squares filters at three time scales, averaged by their recent success."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from rnnpred.checks import Scalar
from rnnpred.online.cells.base import Weights
from rnnpred.online.rules.base import Rule
from rnnpred.online.rules.least_squares import LeastSquares
from rnnpred.online.scaling import SILENCE, Level, RunningLevel, robust_update, update_rms

PerExpert = Float[Array, " experts"]

# Against the longest expert: how many times fewer taps, faster forgetting, and more ridge.
_SCALES = ((4, 8.0, 100.0), (2, 3.2, 1.0), (1, 1.0, 1.0))
EXPERTS = len(_SCALES)
_DECAY = 0.98
_FALLBACK_ORDER = 16
_LEVERAGE = 1000.0
"""Where the fallback takes half of the weight. On speech it is mostly under 1."""


class Filter(NamedTuple):
    """Linear weights, and the state of the rule that adapts them."""

    weights: Weights
    rule: Any

    @classmethod
    def start(cls, rule: Rule, size: int) -> Filter:
        weights = jnp.zeros((1, size))
        return cls(weights, rule.init(weights))

    def output(self, inputs: Float[Array, " inputs"]) -> Scalar:
        return self.weights[0] @ inputs[: self.weights.size]

    def learn(self, rule: Rule, error: Scalar, inputs: Array, knee: Any) -> Filter:
        gradient = inputs[None, : self.weights.size]
        change, state = robust_update(rule, self.rule, self.weights, error, gradient, knee)
        return Filter(self.weights + change, state)


class ExpertsState(NamedTuple):
    level: Level
    past: Float[Array, " order"]
    """The latest deviations from the running mean, newest first."""
    filters: tuple[Filter, ...]
    misses: PerExpert
    """The running size of each one's error."""
    fallback: Filter
    """A filter with a large ridge, which is safe on input that the experts have not met."""


class Average(NamedTuple):
    """The experts' predictions, and their weighted average."""

    predictions: PerExpert
    shares: PerExpert
    prediction: Scalar
    coefficients: Float[Array, " order"]
    """The one filter that the average amounts to."""
    fallback: Scalar
    confidence: Scalar
    """The experts' weight against the fallback's, from 0 to 1."""


class Experts(eqx.Module):
    """Filters that read the same past. The arguments are the longest one's."""

    order: int = eqx.field(static=True)
    forgetting: Scalar
    ridge: Scalar
    scaling: RunningLevel
    learning: bool = eqx.field(static=True)

    def init(self) -> ExpertsState:
        orders = [max(self.order // fewer, 1) for fewer, *_ in _SCALES]
        *filters, fallback = map(
            Filter.start, self._rules, [*orders, min(self.order, _FALLBACK_ORDER)], strict=True
        )
        level, past = self.scaling.init(float), jnp.zeros(self.order)
        return ExpertsState(level, past, tuple(filters), jnp.full(EXPERTS, SILENCE), fallback)

    def step(self, state: ExpertsState, sample: Scalar) -> tuple[ExpertsState, Average, Scalar]:
        """The next state, the predictions of the sample's deviation, and that deviation.

        Each filter adapts as a `Learner` would.
        """
        _, unit = self.scaling.mean_and_unit(state.level)
        seen = state.past * (1 / unit)
        average = self.average(state)
        deviation, level = self.scaling.update(state.level, sample)
        errors = deviation - jnp.append(average.predictions, average.fallback)
        filters = [*state.filters, state.fallback]
        if self.learning:
            filters = [
                f.learn(rule, errors[i] * (1 / unit), seen, self.scaling.knee)
                for i, (f, rule) in enumerate(zip(filters, self._rules, strict=True))
            ]
        past, misses = (
            jnp.append(deviation, state.past[:-1]),
            update_rms(state.misses, errors[:-1], _DECAY),
        )
        return (
            ExpertsState(level, past, tuple(filters[:-1]), misses, filters[-1]),
            average,
            deviation,
        )

    def average(self, state: ExpertsState) -> Average:
        """Each expert's share goes as its recent error's power to the power -4.

        A clean tone leaves most directions unexcited, and at a small ridge the weights leap when
        it ends. The leverage H P Hᵀ shows such an input before it can do harm.
        """
        merits = (state.misses.min() / state.misses) ** 8
        shares = merits / merits.sum()
        _, unit = self.scaling.mean_and_unit(state.level)
        factor = state.filters[-1].rule.root @ (state.past * (1 / unit))
        confidence = 1 / (1 + jnp.minimum((factor @ factor) * (1 / _LEVERAGE), 1e6) ** 2)
        filters = (*state.filters, state.fallback)
        outputs = jnp.stack([f.output(state.past) for f in filters])
        rows = [jnp.pad(f.weights[0], (0, self.order - f.weights.size)) for f in filters]
        mix = jnp.append(confidence * shares, 1 - confidence)
        average, coefficients = mix @ outputs, mix @ jnp.stack(rows)
        return Average(outputs[:-1], shares, average, coefficients, outputs[-1], confidence)

    @property
    def _rules(self) -> list[LeastSquares]:
        """The fallback's comes last, and is that of the preset `rls`."""
        experts = [
            LeastSquares(self.forgetting**faster, more * self.ridge, p0=70.0)
            for _, faster, more in _SCALES
        ]
        return [*experts, LeastSquares(forgetting=0.9844, ridge=2.1e-4, p0=71.0)]
