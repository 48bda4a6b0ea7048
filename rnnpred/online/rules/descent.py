"""Rules that step along the gradient."""

import jax.numpy as jnp

from rnnpred.checks import Number, Scalar, real
from rnnpred.online.cells.base import Weights
from rnnpred.online.rules.base import Rule


class GradientDescent(Rule):
    """The update of RTRL (10, 16): Δw = η e H.

    When the feedback weights near instability, H explodes, and one such step can saturate the
    network for good. With a `limit`, which the paper lacks, η shrinks by limit/|H|² above it.
    A `leak` subtracts leak·w, so that minutes of a tone cannot drive the weights far away.

    Args:
        eta: The step size η.
        limit: The |H|² above which the step shrinks.
        leak: The share of the weights that each step removes.

    Example:
        >>> import rnnpred as rp
        >>> float(rp.Learner(rp.Recurrent(8, 2), rp.GradientDescent(0.5, limit=0.5)).rule.eta)
        0.5
    """

    eta: Scalar
    limit: Scalar | None
    leak: Scalar | None

    def __init__(self, eta: Number, limit: Number | None = None, leak: Number | None = None):
        self.eta = real("eta", eta, "[0, inf)")
        self.limit = None if limit is None else real("limit", limit, "(0, inf)")
        self.leak = None if leak is None else real("leak", leak, "[0, 1)")

    def update(
        self, state: None, weights: Weights, error: Scalar, gradient: Weights
    ) -> tuple[Weights, None]:
        eta = self.eta
        if self.limit is not None:
            eta *= self.limit / jnp.maximum(jnp.sum(gradient**2), self.limit)
        change = eta * error * gradient
        return change if self.leak is None else change - self.leak * weights, None


class NormalisedDescent(Rule):
    """The update of NLMS: Δw = η e H / (eps + |H|²) - leak·w.

    The leak clears what a disturbance leaves in the directions that speech seldom excites.

    Args:
        eta: The step size η. It is stable below 2.
        eps: Keeps the step finite where H is small.
        leak: The share of the weights that each step removes.

    Example:
        >>> import rnnpred as rp
        >>> rp.Learner(rp.Linear(8), rp.NormalisedDescent(0.5, eps=0.1)).init().weights.shape
        (1, 8)
    """

    eta: Scalar
    eps: Scalar
    leak: Scalar

    def __init__(self, eta: Number, eps: Number, leak: Number = 0.0):
        self.eta = real("eta", eta, "[0, inf)")
        self.eps = real("eps", eps, "(0, inf)")
        self.leak = real("leak", leak, "[0, 1)")

    def update(
        self, state: None, weights: Weights, error: Scalar, gradient: Weights
    ) -> tuple[Weights, None]:
        step = self.eta * error / (self.eps + jnp.sum(gradient**2))
        return step * gradient - self.leak * weights, None


class SignError(Rule):
    """The update of sign-error LMS: Δw = η sign(e) H. It minimises |e|, so outliers do little harm.

    Args:
        eta: The step size η.

    Example:
        >>> import rnnpred as rp
        >>> rp.Learner(rp.Linear(8), rp.SignError(0.01), channels=1).weight_shape
        (1, 8)
    """

    eta: Scalar

    def __init__(self, eta: Number):
        self.eta = real("eta", eta, "[0, inf)")

    def update(
        self, state: None, weights: Weights, error: Scalar, gradient: Weights
    ) -> tuple[Weights, None]:
        return self.eta * jnp.sign(error) * gradient, None
