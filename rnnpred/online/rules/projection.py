"""The affine projection algorithm, between NLMS and RLS in cost and in speed of learning."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from rnnpred.checks import Number, Scalar, real, whole
from rnnpred.online.cells.base import Weights
from rnnpred.online.precision import full_precision
from rnnpred.online.rules.base import Rule

MAX_PROJECTIONS = 32
"""Compiling takes longer with each one."""


class ProjectionState(NamedTuple):
    """The latest samples, newest first."""

    gradients: Float[Array, "projections weights"]
    products: Float[Array, "projections projections"]
    """G Gᵀ."""
    errors: Float[Array, " projections"]
    """Under the present weights."""


class AffineProjection(Rule):
    """The update of Ozeki and Umeda (1984), which corrects several recent errors at once:

        Δw = η Gᵀ (G Gᵀ + eps·I)⁻¹ e

    G holds the latest gradients as rows, and e their errors under the present weights. It learns
    faster than NLMS from a coloured input, such as speech. With one projection, it is NLMS.

    Args:
        eta: The step size η. It is stable below 2.
        eps: Keeps the step finite where the gradients are small or alike.
        projections: How many samples each step corrects.

    Example:
        >>> import rnnpred as rp
        >>> model = rp.Learner(rp.Linear(64), rp.AffineProjection(0.5, 1e-3, 4), channels=1)
        >>> model.init().rule.gradients.shape
        (4, 64)
    """

    eta: Scalar
    eps: Scalar
    projections: int = eqx.field(static=True)

    def __init__(self, eta: Number, eps: Number, projections: int = 4):
        self.eta = real("eta", eta, "[0, inf)")
        self.eps = real("eps", eps, "(0, inf)")
        self.projections = whole("projections", projections, 1, MAX_PROJECTIONS)

    def init(self, weights: Weights) -> ProjectionState:
        n = self.projections
        shapes = (n, weights.size), (n, n), (n,)
        return ProjectionState(*(jnp.zeros(shape, weights.dtype) for shape in shapes))

    @full_precision
    def update(
        self, state: ProjectionState, weights: Weights, error: Scalar, gradient: Weights
    ) -> tuple[Weights, ProjectionState]:
        newest = gradient.reshape(1, -1)
        gradients = jnp.concatenate([newest, state.gradients[:-1]])
        errors = jnp.concatenate([error[None], state.errors[:-1]])
        row = jnp.sum(gradients * newest, axis=1)
        older = jnp.concatenate([row[1:, None], state.products[:-1, :-1]], axis=1)
        products = jnp.concatenate([row[None], older])

        steps = self.eta * _solve(products, self.eps, errors)
        change = jnp.sum(steps[:, None] * gradients, axis=0)
        errors -= jnp.sum(gradients * change[None], axis=1)
        return change.reshape(weights.shape), ProjectionState(gradients, products, errors)


def _solve(products: Float[Array, "n n"], eps: Scalar, b: Float[Array, " n"]) -> Float[Array, " n"]:
    """(products + eps·I)⁻¹ b by elimination, since a call to LAPACK would split the loop."""
    # Rounding makes the products of a tone indefinite, unless the ridge is above it.
    ridge = jnp.maximum(eps, 256 * jnp.finfo(b.dtype).eps * jnp.trace(products))
    identity = jnp.eye(len(b), dtype=b.dtype)
    table = jnp.concatenate([products + ridge * identity, b[:, None]], axis=1)
    for i in range(len(b)):
        table -= (table[:, i] - identity[i])[:, None] * (table[i] / table[i, i])[None]
    return table[:, -1]
