"""The mixture's step: the experts, and then their correction."""

import dataclasses
from types import EllipsisType
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from rnnpred.checks import MAX_RATE, Number, Scalar, flag, real, shown, whole
from rnnpred.online.cells.base import Weights
from rnnpred.online.divergence import Tally
from rnnpred.online.mixture.corrector import Corrector, CorrectorState
from rnnpred.online.mixture.experts import Experts, ExpertsState
from rnnpred.online.mixture.gate import Gate
from rnnpred.online.mixture.pitch import Pitch
from rnnpred.online.precision import full_precision
from rnnpred.online.printing import Part, described
from rnnpred.online.scaling import Level, RunningLevel

MAX_ORDER, MAX_HOP = 256, 8
HOP = 2
LEVEL = {"rate": 0.005, "mean_rate": 0.005, "outlier": 0.31}


class MixtureState(NamedTuple):
    """All that a `Mixture` carries from one sample to the next."""

    experts: ExpertsState
    corrector: CorrectorState
    age: Int[Array, ""]
    """How many samples of the present hop have passed."""
    tally: Tally

    @property
    def level(self) -> Level:
        """The signal's running mean, magnitude and range."""
        return self.experts.level

    @property
    def weights(self) -> Weights:
        """Those of the longest expert."""
        return self.experts.filters[-1].weights

    def __repr__(self) -> str:
        return described(self)


class MixtureInfo(NamedTuple):
    """What one step reports. Every prediction here was made without the sample."""

    prediction: Scalar
    weights: Weights
    experts: Scalar
    """The prediction of the experts alone."""
    regression: Scalar
    """The prediction with the pitch taps and the regression, but without the gate's correction."""
    scale: Scalar
    """How large an error to expect: the scale of Student's t with 6 degrees of freedom."""


class Mixture(Part):
    """Linear experts, corrected from earlier pitch periods by a regression and a trained gate.

    Args:
        order: The taps of the longest expert: by default 32, or 64 from a rate of 32 kHz up. The
            others have a half and a quarter as many.
        rate: The signal's sampling rate in Hz, which sets the lags at which pitch is sought.
        forgetting: That of the longest expert. The others forget faster.
        ridge: That of `LeastSquares`.
        scaling: The running mean and level, as for a `Learner`. It cannot be `None`.
        gate: By default, the shipped one. `train_gate` makes another.
        learning: Whether the experts and the regression adapt. The gate never does.
        hop: The pitch attention and the gate's recurrent layers run once in this many samples,
            from 1 to 8. A longer hop is faster and less accurate.

    Example:
        >>> import rnnpred as rp
        >>> audio = rp.demo_corpus()[0].audio
        >>> errors = (rp.predict(m, audio.samples).error for m in (rp.Mixture(), rp.preset("rls")))
        >>> ours, linear = (rp.prediction_gain(audio.samples, error) for error in errors)
        >>> bool(ours > linear + 1)
        True
    """

    order: int = eqx.field(static=True)
    rate: int = eqx.field(static=True)
    forgetting: Scalar
    ridge: Scalar
    scaling: RunningLevel
    gate: Gate
    learning: bool = eqx.field(static=True)
    hop: int = eqx.field(static=True)

    def __init__(
        self,
        order: int | None = None,
        rate: int = 16_000,
        forgetting: Number = 0.995,
        ridge: Number = 1e-8,
        scaling: RunningLevel | EllipsisType = ...,
        gate: Gate | None = None,
        learning: bool = True,
        hop: int = HOP,
    ):
        self.rate = whole("rate", rate, most=MAX_RATE)
        self.order = (32 if rate < 32_000 else 64) if order is None else whole("order", order)
        if self.order > MAX_ORDER:
            raise ValueError(f"the mixture's order is {order}; the limit is {MAX_ORDER}")
        if scaling is ...:  # not a default argument, which would start JAX on import
            scaling = RunningLevel(**LEVEL)
        if not isinstance(scaling, RunningLevel):
            raise ValueError(f"the mixture's scaling must be a RunningLevel; got {shown(scaling)}")
        if not isinstance(gate, Gate | None):
            raise ValueError(f"gate must be a Gate, such as train_gate makes; got {shown(gate)}")
        self.forgetting = real("forgetting", forgetting, "[0.9, 1]")
        self.ridge = real("ridge", ridge, "[0, inf)")
        self.scaling, self.gate = scaling, Gate.shipped() if gate is None else gate
        self.learning = flag("learning", learning)
        self.hop = whole("hop", hop, most=MAX_HOP)

    def frozen(self) -> Self:
        """The same model with learning switched off. The two accept each other's states."""
        return dataclasses.replace(self, learning=False)

    def init(
        self,
        key: PRNGKeyArray | None = None,
        *,
        weights: Float[ArrayLike, "1 order"] | MixtureState | None = None,
    ) -> MixtureState:
        """The state before the first sample.

        Args:
            key: Not used, since nothing in the state is random.
            weights: Those of the longest expert, or an earlier state, for those of every filter.
        """
        age = jnp.zeros((), jnp.int32)
        state = MixtureState(self.experts.init(), self.corrector.init(), age, Tally.empty(float))
        return state if weights is None else _with_weights(state, weights)

    @full_precision
    def step(self, state: MixtureState, sample: Scalar) -> tuple[MixtureState, MixtureInfo]:
        """Predict `sample` from the state alone, then learn from it."""
        experts, average, deviation = self.experts.step(state.experts, sample)
        corrected, (best, scale, regression) = self.corrector.step(
            state.corrector, average, state.age, deviation
        )

        def refreshed() -> CorrectorState:
            return self.corrector.refresh(corrected, self.experts.average(experts))

        # It comes last, so that a caller who needs only the prediction does not pay for it.
        age = (state.age + 1) % self.hop
        ready = lax.cond(age == 0, refreshed, lambda: corrected)
        level = self.scaling.track_error(experts.level, deviation - best)
        later = MixtureState(experts._replace(level=level), ready, age, state.tally)
        mean, _ = self.scaling.mean_and_unit(state.level)
        prediction = self.scaling.limit(state.level, mean + best)
        stages = mean + average.prediction, mean + regression
        return later, MixtureInfo(prediction, later.weights, *stages, scale)

    @property
    def experts(self) -> Experts:
        """The first stage."""
        return Experts(self.order, self.forgetting, self.ridge, self.scaling, self.learning)

    @property
    def corrector(self) -> Corrector:
        """The later stages."""
        return Corrector(self.gate, Pitch(self.rate, self.hop), self.order, self.learning)


def _with_weights(state: MixtureState, weights: Any) -> MixtureState:
    def learned(state: MixtureState) -> list[Weights]:
        filters = state.experts.fallback, state.corrector.regression, *state.experts.filters
        return [f.weights for f in filters]

    given = learned(weights) if isinstance(weights, MixtureState) else [jnp.asarray(weights, float)]
    if given[-1].shape != state.weights.shape:
        raise ValueError(f"weights must have shape {state.weights.shape}; got {given[-1].shape}")
    return eqx.tree_at(lambda state: learned(state)[-len(given) :], state, given)
