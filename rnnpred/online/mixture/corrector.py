"""The stages after the experts: pitch, regression and gate, and the choice among them.

The costly work is `refresh`, once a hop. All that the gate reads is in units of the experts'
residual, so the signal's level cannot matter.
"""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from rnnpred.checks import Scalar
from rnnpred.online.mixture.experts import Average, Filter
from rnnpred.online.mixture.gate import (
    CORRECTIONS,
    LATEST,
    RECENT,
    REGRESSORS,
    TERMS,
    Gate,
    GateState,
)
from rnnpred.online.mixture.pitch import (
    CHANNELS,
    HEADS,
    SIDE,
    SPANS,
    Distance,
    History,
    Pitch,
    PitchTaps,
    refilter,
)
from rnnpred.online.rules.least_squares import LeastSquares
from rnnpred.online.scaling import SILENCE, update_rms

_PRIORS, _SHARPNESS, _STAGE_DECAY = (1, 1, 2, 32), 32, 0.997
"""The gate loses half of its weight once it has cost 0.75 dB over some 300 samples."""
_CORRECTION_LIMIT, _FEATURE_LIMIT = 16.0, 3.0
"""In units of the residual, where corrections and the gate's inputs level off."""


class CorrectorState(NamedTuple):
    """Its three series are the signal, the experts' error, and the innovation or final error."""

    latest: Float[Array, "3 latest"]
    """The newest values of each series."""
    history: Float[Array, "3 history"]
    """Each series up to the start of this hop."""
    rms: Float[Array, "3 spans"]
    distance: Distance
    unit: Scalar
    """The size of the experts' error at the start of this hop."""
    taps: PitchTaps
    recent: Float[Array, " recent"]
    """The latest residuals, in that unit."""
    regression: Filter
    gate: GateState
    agreement: Float[Array, " terms"]
    """The running correlation of each of the gate's terms with the innovation."""
    stage_errors: Float[Array, " stages"]
    """The running size of the error of the fallback, the experts, the regression and the gate."""

    def held(self, later: CorrectorState) -> CorrectorState:
        """The state after a missing sample. Pitch and level would feed on themselves."""
        return later._replace(rms=self.rms, distance=self.distance)


class Corrected(NamedTuple):
    """Predictions of the deviation from the running mean."""

    best: Scalar
    scale: Scalar
    """That of Student's t for the error of `best`."""
    regression: Scalar


class Corrector(eqx.Module):
    """Corrects the experts' average. `order` is theirs."""

    gate: Gate
    pitch: Pitch
    order: int = eqx.field(static=True)
    learning: bool = eqx.field(static=True)

    def init(self) -> CorrectorState:
        hop, reach = self.pitch.hop, max(self.pitch.reach, RECENT)
        return CorrectorState(
            latest=jnp.zeros((3, max(hop, LATEST))),
            history=jnp.zeros((3, reach + self.order)),
            rms=jnp.full((3, len(SPANS)), SILENCE),
            distance=jnp.zeros((CHANNELS, len(self.pitch.lags))),
            unit=jnp.array(SILENCE),
            taps=PitchTaps(jnp.zeros((hop + 2 * SIDE, HEADS)), jnp.zeros((hop, HEADS))),
            recent=jnp.zeros(TERMS - CORRECTIONS - 1),
            regression=Filter.start(_regression_rule(), REGRESSORS),
            gate=self.gate.init(),
            agreement=jnp.zeros(TERMS),
            stage_errors=jnp.full(len(_PRIORS), SILENCE),
        )

    def refresh(self, state: CorrectorState, average: Average) -> CorrectorState:
        """Start a hop: find the pitch taps for all of its samples, and run the recurrent layers."""
        hop = self.pitch.hop
        history = jnp.concatenate([state.latest[:, :hop], state.history[:, :-hop]], axis=1)
        past, errors, innovations = history
        signal_size, unit, _ = _sizes(state.rms)
        distance = self.pitch.compare(state.distance, past, errors)
        # Without a costly last operation, XLA would refilter the past anew for each of its uses.
        residual = _limited(self.residual(history, average) * (1 / unit), _CORRECTION_LIMIT)
        novel = _limited(innovations * (1 / unit), _CORRECTION_LIMIT)
        taps, match = self.pitch.attend(distance, state.rms[:2], state.gate.query, residual, novel)
        recent = residual[: len(state.recent)]
        state = state._replace(
            history=history, distance=distance, unit=unit, taps=taps, recent=recent
        )
        waveforms = [
            self.terms(state, average)[:CORRECTIONS],
            residual[:RECENT],
            history[1:, :LATEST].ravel() * (1 / unit),
            past[:RECENT] * (1 / signal_size),
            match.magnitude,
            0.1 * match.likeness,
        ]
        features = [
            _limited(jnp.concatenate(waveforms), _FEATURE_LIMIT),
            _FEATURE_LIMIT * state.agreement,
            0.5 * jnp.log(state.rms.ravel() * (1 / unit)),
            average.shares,
            jnp.full(1, hop.bit_length() - 2, unit.dtype),
        ]
        return state._replace(gate=self.gate.step(state.gate, jnp.concatenate(features)))

    def step(
        self, state: CorrectorState, average: Average, age: Array, deviation: Scalar
    ) -> tuple[CorrectorState, Corrected]:
        """Predict the deviation, which is `age` samples into its hop, and then learn from it."""
        unit, size, terms = state.unit, _sizes(state.rms)[2], self.terms(state, average)
        latest = state.latest[2, :LATEST] * (1 / unit)
        bounded = _limited(jnp.concatenate([terms, latest]), _FEATURE_LIMIT)
        extras = jnp.stack([0.5 * jnp.log(size * (1 / unit)), 0.25 * age.astype(unit.dtype)])
        weights, log_factor = self.gate.weigh(state.gate, jnp.concatenate([bounded, extras]))
        linear, regressed = average.prediction, terms[REGRESSORS]
        regression = linear + unit * regressed
        gated = regression + unit * (weights @ terms)
        stages = jnp.stack([average.fallback, linear, regression, gated])
        best = _best_of(stages, state.stage_errors, average.confidence)
        scale = size * jnp.exp(_limited(log_factor, 4.0))

        values = jnp.stack([deviation, deviation - linear, deviation - best])
        error = values[1] * (1 / unit)
        fitted = state.regression
        if self.learning:
            miss = _limited(error - regressed, _CORRECTION_LIMIT)
            fitted = fitted.learn(_regression_rule(), miss, terms[:REGRESSORS], knee=2.0)
        innovation = _limited(values[2] * (1 / unit), _FEATURE_LIMIT)
        later = state._replace(
            latest=jnp.concatenate([values[:, None], state.latest[:, :-1]], axis=1),
            rms=update_rms(state.rms, values[:, None], self.pitch.decay.astype(unit.dtype)),
            taps=state.taps.advanced(),
            recent=jnp.append(_limited(error, _CORRECTION_LIMIT), state.recent[:-1]),
            regression=fitted,
            agreement=0.97 * state.agreement + 0.03 * innovation * bounded[:TERMS],
            stage_errors=update_rms(state.stage_errors, deviation - stages, _STAGE_DECAY),
        )
        return later, Corrected(best, scale, regression)

    def residual(self, history: Float[Array, "3 history"], average: Average) -> History:
        """The past excitation, which the pitch taps and the gate read."""
        return refilter(history[0], average.coefficients)

    def terms(self, state: CorrectorState, average: Average) -> Float[Array, " terms"]:
        """What might be added to the experts' average, in the order that `gate` describes."""
        others = jnp.append(average.predictions, average.fallback)
        gaps = _limited((others - average.prediction) * (1 / state.unit), _CORRECTION_LIMIT)
        taps = state.taps.residual
        regressors = jnp.concatenate([gaps[:-1], taps[SIDE - 1 : SIDE + 2][::-1].ravel()])
        regressed = _limited(state.regression.output(regressors), _CORRECTION_LIMIT)
        outer = taps[: SIDE - 1], taps[SIDE + 2 : 2 * SIDE + 1], state.taps.innovation[0]
        rest = [*map(jnp.ravel, outer), gaps[-1:], state.recent, jnp.ones(1, gaps.dtype)]
        return jnp.concatenate([regressors, regressed[None], *rest])


def _regression_rule() -> LeastSquares:
    return LeastSquares(forgetting=0.997, ridge=1.0)


def _sizes(rms: Float[Array, "3 spans"]) -> Float[Array, " 3"]:
    """The present size of each series."""
    return rms[:, -2] + 0.1 * rms[:, -1]


def _best_of(stages: Float[Array, " stages"], errors: Array, confidence: Scalar) -> Scalar:
    """The last stage, unless an earlier one has lately done clearly better."""
    merits = jnp.asarray(_PRIORS, stages.dtype) * (errors.min() / errors) ** _SHARPNESS
    return stages[0] + confidence * (merits @ (stages - stages[0])) / merits.sum()


def _limited(x: Array, bound: float) -> Array:
    """x where it is small, levelling off at ±bound."""
    return bound * jnp.tanh(x * (1 / bound))
