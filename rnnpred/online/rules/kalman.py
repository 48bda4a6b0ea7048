"""Extended Kalman filters whose state is the weights."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rnnpred.checks import Number, Scalar, real
from rnnpred.online.cells.base import Weights
from rnnpred.online.precision import full_precision
from rnnpred.online.rules.base import Rule

Covariance = Float[Array, "weights weights"]
Blocks = Float[Array, "neurons inputs inputs"]


class Kalman(Rule):
    """The update of ERLS (17-21), an extended Kalman filter whose state is the weights:

        P⁻ = (P + qI) / (1 + q/ceiling),   K = P⁻Hᵀ / (r + H P⁻ Hᵀ),
        Δw = K e,   P = (I - KH) P⁻,   P(0) = p0·I

    With no ceiling this is the paper's filter, in which P grows without limit along any direction
    that the signal does not excite, as in silence. A ceiling makes P level off there instead.

    Args:
        q: The variance of each weight's drift in one sample.
        r: The variance of the measurement noise.
        p0: The variance of the initial weights.
        ceiling: The variance at which an unexcited weight levels off.

    Example:
        >>> import rnnpred as rp
        >>> rp.Learner(rp.Recurrent(10, 2), rp.Kalman(q=1e-3, r=1e-3)).init().rule.shape
        (26, 26)
    """

    q: Scalar
    r: Scalar
    p0: Scalar
    ceiling: Scalar

    def __init__(self, q: Number, r: Number, p0: Number = 1.0, ceiling: Number = math.inf):
        self.q = real("q", q, "[0, inf)")
        self.r = real("r", r, "(0, inf)")
        self.p0 = real("p0", p0, "(0, inf)")
        self.ceiling = real("ceiling", ceiling, "(0, inf]")

    def init(self, weights: Weights) -> Covariance:
        identity = jnp.eye(weights.size, dtype=weights.dtype)
        return self.drift(self.p0.astype(weights.dtype) * identity)

    @full_precision
    def update(
        self, state: Covariance, weights: Weights, error: Scalar, gradient: Weights
    ) -> tuple[Weights, Covariance]:
        # The state is P⁻, so that both changes to it take one pass over the matrix.
        h = gradient.ravel()
        spread = h @ state
        variance = _innovation_variance(self.r, spread, h)
        change = (spread * (error / variance)).reshape(gradient.shape)
        return change, self.drift(_downdate(state, spread, variance))

    def drift(self, cov: Covariance) -> Covariance:
        """P⁻ from P."""
        q, ceiling = self.q.astype(cov.dtype), self.ceiling.astype(cov.dtype)
        return (cov + q * np.eye(*cov.shape, dtype=cov.dtype)) * (1 / (1 + q / ceiling))


class DecoupledKalman(Kalman):
    """`Kalman` with one block of P for each neuron n, after Puskorius and Feldkamp (1991):

        K[n] = P⁻[n] H[n]ᵀ / (r + Σₘ H[m] P⁻[m] H[m]ᵀ),   P[n] = (I - K[n] H[n]) P⁻[n]

    Work and memory fall by a factor of the number of neurons. The blocks share the denominator, or
    each would correct the whole error by itself.

    Args:
        q: The variance of each weight's drift in one sample.
        r: The variance of the measurement noise.
        p0: The variance of the initial weights.
        ceiling: The variance at which an unexcited weight levels off.

    Example:
        >>> import rnnpred as rp
        >>> rp.Learner(rp.Recurrent(10, 2), rp.DecoupledKalman(1e-3, 1e-3)).init().rule.shape
        (2, 13, 13)
    """

    def __init__(self, q: Number, r: Number, p0: Number = 1.0, ceiling: Number = math.inf):
        super().__init__(q, r, p0, ceiling)

    def init(self, weights: Weights) -> Blocks:
        neurons, inputs = weights.shape
        block = self.drift(self.p0.astype(weights.dtype) * jnp.eye(inputs, dtype=weights.dtype))
        return jnp.broadcast_to(block, (neurons, inputs, inputs))

    def update(
        self, state: Blocks, weights: Weights, error: Scalar, gradient: Weights
    ) -> tuple[Weights, Blocks]:
        spread = jnp.sum(state * gradient[:, :, None], axis=1)
        variance = _innovation_variance(self.r, spread, gradient)
        blocks = jax.vmap(lambda cov, s: self.drift(_downdate(cov, s, variance)))(state, spread)
        return spread * (error / variance), blocks


def _downdate(cov: Covariance, spread: Float[Array, " weights"], variance: Scalar) -> Covariance:
    """(I - KH) P. Both factors are one vector, so it is symmetric however it is rounded."""
    half = spread / jnp.sqrt(variance)
    return cov - jnp.outer(half, half)


def _innovation_variance(noise: Scalar, spread: Array, gradient: Array) -> Scalar:
    """r + H P Hᵀ. Rounding can take a tiny H P Hᵀ below zero."""
    return noise + jnp.abs(jnp.sum(spread * gradient))
