"""Filters that are linear in their weights, over nonlinear features of the taps."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rnnpred.checks import Number, Scalar, real, seed_number, whole
from rnnpred.online.cells.base import Cell, Memory, Past

MAX_FREQUENCIES = 10**7
"""The most numbers in Ω, which is drawn before a learner can count the weights."""


class _Expansion(Cell):
    order: int = eqx.field(static=True)
    neurons: int = eqx.field(static=True)

    def advance(self, v: Float[Array, " neurons"], memory: Memory) -> Memory:
        return v


class Volterra(_Expansion):
    """A second-order Volterra filter: u = 1, each tap x[i], and each product x[i] x[j], i ≤ j.

    Args:
        order: The taps. Their products make the weights grow as its square.

    Example:
        >>> import rnnpred as rp
        >>> rp.Learner(rp.Volterra(4), rp.LeastSquares(0.999, 0), channels=1).weight_shape
        (1, 15)
    """

    def __init__(self, order: int):
        self.order, self.neurons = whole("order", order), 1

    @property
    def weight_shape(self) -> tuple[int, int]:
        return 1, (self.order + 1) * (self.order + 2) // 2

    def inputs(self, past: Past, memory: Memory) -> Float[Array, " inputs"]:
        products = (past[i] * past[i:] for i in range(self.order))
        return jnp.concatenate([jnp.ones(1, past.dtype), past, *products])


class RandomFourier(_Expansion):
    """A kernel filter of fixed size, by the random features of Rahimi and Recht (2007):

        u = √(2 / features) cos(Ω x / bandwidth + b),   u(x)·u(y) ≈ exp(-|x - y|² / 2 bandwidth²)

    Ω is standard normal and b uniform. Under `GradientDescent` it approximates kernel LMS, and
    under `LeastSquares` kernel RLS.

    Args:
        order: The taps x.
        features: The length of u.
        bandwidth: The width of the Gaussian kernel, in the unit that the cell sees.
        seed: Decides Ω and b.

    Example:
        >>> import rnnpred as rp
        >>> cell = rp.RandomFourier(order=6, features=100, bandwidth=0.3)
        >>> rp.Learner(cell, rp.LeastSquares(1, 0, p0=1e4), rp.SettlingLevel()).weight_shape
        (1, 100)
    """

    features: int = eqx.field(static=True)
    bandwidth: Scalar
    seed: int = eqx.field(static=True)

    def __init__(self, order: int, features: int, bandwidth: Number = 0.5, seed: int = 0):
        self.order, self.neurons = whole("order", order), 1
        self.features = whole("features", features, 1, MAX_FREQUENCIES // self.order)
        self.bandwidth = real("bandwidth", bandwidth, "(0, inf)")
        self.seed = seed_number(seed)

    def inputs(self, past: Past, memory: Memory) -> Float[Array, " inputs"]:
        # Saved weights depend on these draws, and NumPy keeps only this generator's unchanged.
        random = np.random.RandomState(self.seed)
        frequencies = random.normal(size=(self.order, self.features)).astype(past.dtype)
        phases = random.uniform(0, 2 * np.pi, self.features).astype(past.dtype)
        angles = jnp.sum(frequencies * (past / self.bandwidth)[:, None], axis=0) + phases
        return (2 / self.features) ** 0.5 * jnp.cos(angles)
