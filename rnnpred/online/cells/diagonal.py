"""The linear recurrent unit of Orvieto et al. (2023), whose recurrence is diagonal."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rnnpred.checks import Scalar, whole
from rnnpred.online.cells.base import AbstractCell, Memory, Past, Weights

Hidden = Float[Array, "units 2"]
"""The real and imaginary part of each unit."""


class LRU(AbstractCell):
    """Complex resonators h, each with its own pole λ, and a linear read-out y:

        h[j](k) = λ[j] h[j](k-1) + b[j]·past,   y = Σⱼ Re((1 + c[j]) h[j](k)) / units

    Row j of the weights is b[j], then a, θ, Re c and Im c, where |λ| = Φ(a) is always below 1, and
    the angle of λ is θ + π(j + ½) / units. So zero weights spread the poles over all frequencies.
    The memory is y, h. `DiagonalSensitivity` gives its exact gradient cheaply.

    Args:
        order: How many past samples each unit reads.
        units: How many resonators there are.

    Example:
        >>> import rnnpred as rp
        >>> rule, sensitivity = rp.Kalman(1e-4, 1e-3), rp.DiagonalSensitivity()
        >>> rp.Learner(rp.LRU(order=2, units=4), rule, sensitivity=sensitivity).weight_shape
        (4, 6)
    """

    order: int = eqx.field(static=True)
    units: int = eqx.field(static=True)

    def __init__(self, order: int, units: int):
        self.order, self.units = whole("order", order), whole("units", units)

    @property
    def memory_size(self) -> int:
        return 1 + 2 * self.units

    @property
    def weight_shape(self) -> tuple[int, int]:
        return self.units, self.order + 4

    def __call__(self, weights: Weights, past: Past, memory: Memory) -> Memory:
        hidden = self.recur(weights, past, memory[1:].reshape(-1, 2))
        return jnp.append(self.read_out(weights, hidden), hidden)

    def recur(self, weights: Weights, past: Past, hidden: Hidden) -> Hidden:
        """The next h. Each unit depends on its own row of the weights and of `hidden` alone."""
        spacing = (np.pi * (np.arange(self.units) + 0.5) / self.units).astype(weights.dtype)
        radius, angle = jax.nn.sigmoid(weights[:, -4]), weights[:, -3] + spacing
        (real, imaginary), cos, sin = hidden.T, radius * jnp.cos(angle), radius * jnp.sin(angle)
        driven = jnp.sum(weights[:, :-4] * past[None], axis=1)
        return jnp.stack([cos * real - sin * imaginary + driven, sin * real + cos * imaginary], 1)

    def read_out(self, weights: Weights, hidden: Hidden) -> Scalar:
        """The prediction y."""
        return jnp.mean((1 + weights[:, -2]) * hidden[:, 0] - weights[:, -1] * hidden[:, 1])
