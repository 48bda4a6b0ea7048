"""Cheaper estimates of the gradient, for networks of dozens of neurons."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from rnnpred.checks import Scalar, seed_number
from rnnpred.online.cells.base import AbstractCell, Cell, Memory, Past, Weights
from rnnpred.online.sensitivities.base import Sensitivity


class SparseSensitivity(Sensitivity):
    """SnAp-1 (Menick et al., 2021): only the effect of each neuron's weights on its own state.

    With J = ∂ memory(k) / ∂ memory(k-1), and d = `cell.driven[n]` for neuron n:

        π[n](k) = J[d, d] π[n](k-1) + (∂ memory[d] / ∂ v[n]) u
        H[n](k) = J[0, d] π[n](k-1) + (∂ memory[0] / ∂ v[n]) u

    H takes one exact step from the sparse π. Read off π itself, it would be zero for every hidden
    neuron, and they would never learn.

    Example:
        >>> import rnnpred as rp
        >>> rp.preset("rtrl", neurons=32, sparse=True).init().pi.shape
        (32, 45)
    """

    def init(self, cell: Cell, weights: Weights) -> Weights:
        if not isinstance(cell, Cell):
            raise ValueError("SparseSensitivity needs a Cell, whose neurons are the weights' rows")
        if len(cell.driven) != cell.neurons or not set(cell.driven) <= set(range(cell.memory_size)):
            raise ValueError(
                f"cell.driven must give each of {cell.neurons} neurons an index into a memory of "
                f"{cell.memory_size}; got {cell.driven}"
            )
        return jnp.zeros_like(weights)

    def step(
        self, cell: Cell, weights: Weights, past: Past, memory: Memory, pi: Weights
    ) -> tuple[Memory, Weights, Weights]:
        later, by_memory, by_v, u = cell.factors(weights, past, memory)
        driven, neurons = np.array(cell.driven), np.arange(cell.neurons)

        def effect_on(entries: np.ndarray) -> Weights:
            return by_memory[entries, driven][:, None] * pi + jnp.outer(by_v[entries, neurons], u)

        return later, effect_on(driven), effect_on(np.zeros_like(driven))


class RankOne(NamedTuple):
    """π ≈ of_memory ⊗ of_weights."""

    of_memory: Memory
    of_weights: Weights
    key: PRNGKeyArray


class UORO(Sensitivity):
    """Unbiased online recurrent optimisation (Tallec and Ollivier, 2018), for any cell.

    π is kept as one outer product, into which each step's own term is folded with random signs. Its
    mean is the exact π, and it costs a few forward passes. H takes one exact step from it.

    Args:
        seed: Decides the signs.

    Example:
        >>> import rnnpred as rp
        >>> model = rp.Learner(rp.Recurrent(8, 32), rp.GradientDescent(0.1), sensitivity=rp.UORO())
        >>> model.init().pi.of_weights.shape
        (32, 41)
    """

    seed: int = eqx.field(static=True)

    def __init__(self, seed: int = 0):
        self.seed = seed_number(seed)

    def init(self, cell: AbstractCell, weights: Weights) -> RankOne:
        of_memory = jnp.zeros(cell.memory_size, weights.dtype)
        return RankOne(of_memory, jnp.zeros_like(weights), jax.random.key(self.seed))

    def step(
        self, cell: AbstractCell, weights: Weights, past: Past, memory: Memory, pi: RankOne
    ) -> tuple[Memory, RankOne, Weights]:
        key, draw = jax.random.split(pi.key)
        signs = jax.random.rademacher(draw, memory.shape, memory.dtype)
        later, carried = jax.jvp(lambda m: cell(weights, past, m), (memory,), (pi.of_memory,))
        _, pull_back = jax.vjp(lambda w: cell(w, past, memory), weights)
        (own,), (direct,) = (
            pull_back(signs),
            pull_back(jnp.eye(1, len(memory), dtype=memory.dtype)[0]),
        )

        # Factors of equal norm give the least variance.
        old, new = _balance(pi.of_weights, carried), _balance(own, signs)
        folded = RankOne(old * carried + new * signs, pi.of_weights / old + own / new, key)
        return later, folded, carried[0] * pi.of_weights + direct


def _balance(a: Array, b: Array) -> Scalar:
    """√(|a| / |b|), kept finite where either is zero."""
    return jnp.sqrt(jnp.sqrt((jnp.sum(a**2) + 1e-14) / (jnp.sum(b**2) + 1e-14)))
