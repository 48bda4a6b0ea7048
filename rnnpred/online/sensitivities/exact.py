"""Exact sensitivities: π = d memory / d weights, carried forward one sample at a time."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from rnnpred.online.cells.base import AbstractCell, Memory, Past, Weights
from rnnpred.online.cells.diagonal import LRU
from rnnpred.online.products import matmul
from rnnpred.online.sensitivities.base import Sensitivity

Pi = Float[Array, "memory neurons inputs"]


class ExactSensitivity(Sensitivity):
    """All of π, as in Williams and Zipser's RTRL (15, 22), for any cell:

        π(k) = (∂ memory(k) / ∂ memory(k-1)) π(k-1) + ∂ memory(k) / ∂ weights,   H(k) = π[0]

    The work per sample grows as the fourth power of the neurons.

    Example:
        >>> import rnnpred as rp
        >>> rp.preset("rtrl").init().pi.shape
        (3, 3, 16)
    """

    def init(self, cell: AbstractCell, weights: Weights) -> Pi:
        return jnp.zeros((cell.memory_size, *weights.shape), weights.dtype)

    def step(
        self, cell: AbstractCell, weights: Weights, past: Past, memory: Memory, pi: Pi
    ) -> tuple[Memory, Pi, Weights]:
        memory, by_memory, by_weights = cell.linearise(weights, past, memory)
        pi = matmul(by_memory, pi) + by_weights
        return memory, pi, pi[0]


class DiagonalSensitivity(Sensitivity):
    """The exact gradient for an `LRU`, as in Zucchet et al. (2023).

    A unit depends on its own row of the weights alone, so π has two numbers for each weight.

    Example:
        >>> import rnnpred as rp
        >>> sensitivity = rp.DiagonalSensitivity()
        >>> model = rp.Learner(rp.LRU(2, 50), rp.GradientDescent(0.1), sensitivity=sensitivity)
        >>> model.init().pi.shape
        (2, 50, 6)
    """

    def init(self, cell: LRU, weights: Weights) -> Float[Array, "2 units columns"]:
        if not isinstance(cell, LRU):
            raise ValueError("DiagonalSensitivity is exact only for an LRU")
        return jnp.zeros((2, *weights.shape), weights.dtype)

    def step(
        self, cell: LRU, weights: Weights, past: Past, memory: Memory, pi: Array
    ) -> tuple[Memory, Array, Weights]:
        before = memory[1:].reshape(-1, 2)

        def part(index: int) -> Weights:
            # The units are independent, so the gradient of their sum is each one's own.
            summed = jax.grad(lambda w, h: cell.recur(w, past, h)[:, index].sum(), (0, 1))
            return _chained(summed(weights, before), pi)

        pi, hidden = jnp.stack([part(0), part(1)]), cell.recur(weights, past, before)
        prediction, slopes = jax.value_and_grad(cell.read_out, (0, 1))(weights, hidden)
        return jnp.append(prediction, hidden), pi, _chained(slopes, pi)


def _chained(slopes: tuple[Weights, Float[Array, "units 2"]], pi: Array) -> Weights:
    by_weights, by_hidden = slopes
    return by_weights + by_hidden[:, :1] * pi[0] + by_hidden[:, 1:] * pi[1]
