"""RTRL and ERLS on a Williams-Zipser network, one step at a time, for a loop of your own.

The signal lies in (0, 1), and `w` has shape (N, p + 1 + N), with columns in the order of
u = s(k-1) … s(k-p), 1, y₁(k-1) … y_N(k-1). The steps are those of the presets with `scaling=None`.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from rnnpred.checks import Number, Scalar
from rnnpred.online.cells.base import Memory, Past, Weights
from rnnpred.online.cells.recurrent import Recurrent
from rnnpred.online.learner import Learner, LearnerState
from rnnpred.online.rules.base import Rule
from rnnpred.online.rules.descent import GradientDescent
from rnnpred.online.rules.kalman import Covariance, Kalman
from rnnpred.online.sensitivities.exact import Pi


class StepState(NamedTuple):
    """The network's delay line and outputs after sample k, and its a priori result for it."""

    past: Past
    outputs: Memory
    prediction: Scalar
    error: Scalar


def initial_state(w: Float[ArrayLike, "neurons inputs"]) -> tuple[StepState, Pi]:
    """Zero history, and π = 0 with `π[j, n, l]` = ∂yⱼ / ∂w[n, l]."""
    state = Learner(_cell(w, 2.0), GradientDescent(0.0), scaling=None).init(weights=w)
    zero = jnp.zeros((), state.weights.dtype)
    return StepState(state.past, state.memory, zero, zero), state.pi


def rtrl_step(
    state: StepState, w: Weights, pi: Pi, sample: Number, eta: Number, beta: Number = 2.0
) -> tuple[StepState, Weights, Pi]:
    """Predict one sample, then take a gradient step (9-16).

    Example:
        >>> import jax.numpy as jnp, rnnpred as rp
        >>> w = jnp.zeros((3, 12 + 1 + 3))
        >>> state, pi = rp.initial_state(w)
        >>> state, w, pi = rp.rtrl_step(state, w, pi, 0.75, eta=0.3)
        >>> float(state.error)
        0.25
    """
    return _step(_cell(w, beta), GradientDescent(eta), state, w, pi, None, sample)[:3]


def erls_step(
    state: StepState,
    w: Weights,
    pi: Pi,
    cov: Covariance,
    sample: Number,
    q: Number,
    r: Number,
    beta: Number = 2.0,
) -> tuple[StepState, Weights, Pi, Covariance]:
    """Predict one sample, then take a Kalman step (17-22). Start from `p0 * jnp.eye(w.size)`."""
    if jnp.shape(cov) != (jnp.size(w), jnp.size(w)):
        raise ValueError(f"cov must have shape {(jnp.size(w),) * 2}; got {jnp.shape(cov)}")
    # The rule drifts after each sample, ready for the next; the paper's P is the one before that.
    prior = Kalman(q, r).drift(jnp.asarray(cov))
    return _step(_cell(w, beta), Kalman(0.0, r), state, w, pi, prior, sample)


def _cell(w: Float[ArrayLike, "neurons inputs"], beta: Number) -> Recurrent:
    shape = jnp.shape(w)
    if len(shape) != 2 or shape[1] < shape[0] + 2:
        raise ValueError(f"w must have shape (N, p + 1 + N) with p ≥ 1; got {shape}")
    neurons, inputs = shape
    return Recurrent(inputs - 1 - neurons, neurons, beta=beta)


@jax.jit
def _step(
    cell: Recurrent,
    rule: Rule,
    state: StepState,
    w: Weights,
    pi: Pi,
    rule_state: Any,
    sample: Array,
) -> tuple[StepState, Weights, Pi, Any]:
    sample = sample.astype(w.dtype)
    before = LearnerState(w, state.past, state.outputs, pi, rule_state, None, None)
    after, info = Learner(cell, rule, scaling=None).step(before, sample)
    state = StepState(after.past, after.memory, info.prediction, sample - info.prediction)
    return state, after.weights, after.pi, after.rule
