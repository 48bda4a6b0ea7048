"""What a cell is."""

import abc
from collections.abc import Hashable
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from rnnpred.checks import Scalar, shown
from rnnpred.online.leaves import join, split
from rnnpred.online.printing import Part

Past = Float[Array, " window"]
Memory = Float[Array, " memory"]
Weights = Float[Array, "neurons inputs"]
Jacobian = Float[Array, "memory memory"]


class AbstractCell(Part):
    """A function from weights, past samples and a memory to the next memory.

    The new `memory[0]` is the prediction. A cell holds no derivative code.
    """

    order: eqx.AbstractVar[int]
    memory_size: eqx.AbstractVar[int]
    weight_shape: eqx.AbstractVar[tuple[int, int]]

    @property
    def window(self) -> int:
        """The length of `past`, which holds s(k-1), s(k-2), and so on."""
        return self.order

    @abc.abstractmethod
    def __call__(self, weights: Weights, past: Past, memory: Memory) -> Memory:
        """The next memory."""

    def linearise(
        self, weights: Weights, past: Past, memory: Memory
    ) -> tuple[Memory, Jacobian, Float[Array, "memory neurons inputs"]]:
        """The next memory, and its Jacobians by the present memory and by the weights."""
        by_weights, by_memory = jax.jacrev(self, (0, 2))(weights, past, memory)
        return self(weights, past, memory), by_memory, by_weights

    def initial_weights(self, key: PRNGKeyArray | None, scale: Scalar) -> Weights:
        """Random weights of that standard deviation. The default key is `jax.random.key(0)`."""
        # Drawn in float32, so that a seed means the same weights at either precision.
        key = jax.random.key(0) if key is None else key
        return scale * jax.random.normal(key, self.weight_shape, jnp.float32).astype(scale.dtype)


class Cell(AbstractCell):
    """A network on either side of its one weight matrix:

        u = inputs(past, memory),   v = weights @ u,   memory = advance(v, memory)

    The new `memory[0]` is the prediction. A subclass has the fields `order` and `neurons`, and
    holds no weights and no derivative code. For a network of any other form, see `ModuleCell`.

    Example:
        >>> import jax.numpy as jnp, rnnpred as rp
        >>> class Elman(rp.Cell):
        ...     order: int
        ...     neurons: int
        ...
        ...     def inputs(self, past, memory):
        ...         return jnp.concatenate([past, memory])
        ...
        ...     def advance(self, v, memory):
        ...         return jnp.tanh(v)
        >>> rp.Learner(Elman(order=8, neurons=2), rp.GradientDescent(0.1)).weight_shape
        (2, 10)
    """

    neurons: eqx.AbstractVar[int]

    @property
    def weight_shape(self) -> tuple[int, int]:
        """One row per neuron, and one column per entry of u."""
        return self.neurons, _inputs.eval_shape(*split(self)).size

    @property
    def memory_size(self) -> int:
        """The length of `memory`."""
        return self.neurons

    @property
    def driven(self) -> tuple[int, ...]:
        """For each neuron, the entry of `memory` that it sets. Sparse sensitivities need it."""
        return tuple(range(self.neurons))

    @abc.abstractmethod
    def inputs(self, past: Past, memory: Memory) -> Float[Array, " inputs"]:
        """The vector u that every neuron reads."""

    @abc.abstractmethod
    def advance(self, v: Float[Array, " neurons"], memory: Memory) -> Memory:
        """The next memory, from the neurons' pre-activations v."""

    def __call__(self, weights: Weights, past: Past, memory: Memory) -> Memory:
        return self.advance(_preactivations(weights, self.inputs(past, memory)), memory)

    def linearise(
        self, weights: Weights, past: Past, memory: Memory
    ) -> tuple[Memory, Jacobian, Float[Array, "memory neurons inputs"]]:
        later, by_memory, by_v, u = self.factors(weights, past, memory)
        return later, by_memory, by_v[:, :, None] * u[None, None]

    def factors(
        self, weights: Weights, past: Past, memory: Memory
    ) -> tuple[Memory, Jacobian, Float[Array, "memory neurons"], Float[Array, " inputs"]]:
        """As `linearise`, with the Jacobian by the weights as its factors ∂ memory / ∂ v and u.

        Differentiating by v is many times faster than differentiating by every weight.
        """
        # Pulling each row of the weights back through `inputs` selects its feedback columns.
        # Forward mode would multiply all the other columns by zero.
        u, pull_back = jax.vjp(partial(self.inputs, past), memory)
        v, (v_by_memory,) = _preactivations(weights, u), jax.vmap(pull_back)(weights)
        by_memory = jax.vmap(lambda *d: jax.jvp(self.advance, (v, memory), d)[1], 1, 1)(
            v_by_memory, jnp.eye(len(memory), dtype=memory.dtype)
        )
        return self.advance(v, memory), by_memory, jax.jacfwd(self.advance)(v, memory), u


def _preactivations(weights: Weights, u: Float[Array, " inputs"]) -> Float[Array, " neurons"]:
    # Under jacfwd, `weights @ u` would become a product of matrices, which is slower.
    return jnp.sum(weights * u[None], axis=1)


@jax.jit(static_argnames="rest")  # for its cache of traces: a sweep builds many like models
def _inputs(traced: list[Any], rest: Hashable) -> Float[Array, " inputs"]:
    cell = join(traced, rest)
    dtype = jnp.result_type(float, *filter(eqx.is_inexact_array, traced))
    u = cell.inputs(jnp.zeros(cell.window, dtype), jnp.zeros(cell.memory_size, dtype))
    if getattr(u, "ndim", None) != 1:
        raise TypeError(f"{type(cell).__name__}.inputs must return a 1-D array; got {shown(u)}")
    return u
