"""Recursive least squares, in the square-root form that rounding cannot destabilise."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from rnnpred.checks import Number, Scalar, real
from rnnpred.online.cells.base import Weights
from rnnpred.online.precision import full_precision
from rnnpred.online.rules.base import Rule


class LeastSquaresState(NamedTuple):
    root: Float[Array, "weights weights"]
    """S, where the inverse correlation matrix is P = SᵀS."""
    turn: Int[Array, ""]
    """The weight to which the ridge is applied next."""


class LeastSquares(Rule):
    """The update of RLS, with exponential forgetting and a ridge that is never forgotten:

        K = P Hᵀ / (forgetting + H P Hᵀ),   Δw = K e,   P = (I - KH) P / forgetting

    It keeps a factor S of P = SᵀS, by Potter's update. Any S gives a symmetric P that is not
    negative, so a rounding error is forgotten like an old sample. In P itself it would grow.

    Textbook RLS lets P grow as forgetting⁻ᵏ in silence or on a tone, until it overflows. Here each
    step also observes one weight, in turn, at its present value. That keeps P⁻¹ above about
    `ridge`·I at the cost of a second rank-one update.

    Args:
        forgetting: The weight of each squared error, relative to the next.
        ridge: The least eigenvalue of P⁻¹. With 0, this is the textbook filter.
        p0: P starts as p0·I.

    Example:
        >>> import rnnpred as rp
        >>> model = rp.Learner(rp.Linear(8), rp.LeastSquares(forgetting=0.99, ridge=1e-4))
        >>> model.init().rule.root.shape
        (8, 8)
    """

    forgetting: Scalar
    ridge: Scalar
    p0: Scalar

    def __init__(self, forgetting: Number, ridge: Number, p0: Number = 1.0):
        self.forgetting = real("forgetting", forgetting, "(0, 1]")
        self.ridge = real("ridge", ridge, "[0, inf)")
        self.p0 = real("p0", p0, "(0, inf)")

    def init(self, weights: Weights) -> LeastSquaresState:
        root = jnp.sqrt(self.p0).astype(weights.dtype) * jnp.eye(weights.size, dtype=weights.dtype)
        return LeastSquaresState(root, jnp.zeros((), jnp.int32))

    @full_precision
    def update(
        self, state: LeastSquaresState, weights: Weights, error: Scalar, gradient: Weights
    ) -> tuple[Weights, LeastSquaresState]:
        root, turn = state
        f = root @ gradient.ravel()
        spread = f @ root
        precision = 1 / (self.forgetting + f @ f)
        shrink = _potter(precision, self.forgetting * precision) * spread

        # Each round of the weights puts back as much of the ridge as it forgets.
        information = self.ridge * (1 / self.forgetting - 1) * weights.size
        column = root[:, turn] - shrink[turn] * f
        slack = 1 / (1 + information * (column @ column))
        ridge_shrink = _potter(information * slack, slack) * (column @ root - shrink * (f @ column))

        root = root - jnp.outer(f, shrink) - jnp.outer(column, ridge_shrink)
        change = (spread * (precision * error)).reshape(weights.shape)
        return change, LeastSquaresState(root * self.forgetting**-0.5, (turn + 1) % weights.size)


SquareRootLeastSquares = LeastSquares
"""Another name for `LeastSquares`."""


def _potter(precision: Scalar, noise_share: Scalar) -> Scalar:
    """The c for which (I - c f fᵀ)S is a root of Sᵀ(I - precision f fᵀ)S."""
    return precision / (1 + jnp.sqrt(noise_share))
