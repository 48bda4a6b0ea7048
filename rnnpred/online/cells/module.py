"""Any Equinox module as a cell."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PRNGKeyArray

from rnnpred.checks import Scalar, shown, whole
from rnnpred.online.cells.base import AbstractCell, Memory, Past, Weights


class ModuleCell(AbstractCell):
    """A cell that calls `net(past, memory) -> memory`. All of the module's float arrays learn.

    The weights are those arrays, end to end in one row, and they start as they are in `net`. A key
    for `Learner.init`, or a sweep's `seed`, adds random weights to them.

    Args:
        net: An Equinox module. The first entry of the memory that it returns is the prediction.
        order: The length of `past`, which holds the latest samples, newest first.
        memory_size: The length of `memory`, which starts at zero.

    Example:
        >>> import equinox as eqx, jax, rnnpred as rp
        >>> net = eqx.nn.GRUCell(10, 3, key=jax.random.key(0))
        >>> model = rp.Learner(rp.ModuleCell(net, order=10, memory_size=3), rp.Kalman(1e-4, 1e-2))
        >>> out = rp.predict(model, rp.demo_corpus()[0].audio.samples[:100])
        >>> model.cell.with_weights(out.state.weights).weight_ih.shape
        (9, 10)
    """

    net: Any
    order: int = eqx.field(static=True)
    memory_size: int = eqx.field(static=True)
    learns: tuple[bool, ...] = eqx.field(static=True)
    """Which leaves are weights. It is settled here, since tracing makes arrays of Python floats."""

    def __init__(self, net: Any, order: int, memory_size: int):
        self.learns = tuple(map(eqx.is_inexact_array, jax.tree.leaves(net)))
        if not callable(net) or not any(self.learns):
            raise TypeError(
                "net must be an Equinox module that holds the arrays to learn; those that a "
                f"function closes over would not. Got {shown(net)}"
            )
        self.net = net
        self.order, self.memory_size = whole("order", order), whole("memory_size", memory_size)

    @property
    def weight_shape(self) -> tuple[int, int]:
        return 1, sum(x.size for x in jax.tree.leaves(self._parts[0]))

    def __call__(self, weights: Weights, past: Past, memory: Memory) -> Memory:
        with jax.numpy_rank_promotion("allow"):  # as Equinox's layers assume
            return self.with_weights(weights)(past, memory)

    def initial_weights(self, key: PRNGKeyArray | None, scale: Scalar) -> Weights:
        own = jnp.concatenate([x.ravel() for x in jax.tree.leaves(self._parts[0])])[None]
        own = own.astype(scale.dtype)
        return own if key is None else own + super().initial_weights(key, scale)

    def with_weights(self, weights: Float[Array, "1 weights"]) -> Any:
        """The module with those weights, such as a result's `.state.weights`."""
        arrays, rest = self._parts
        _, unravel = ravel_pytree(jax.tree.map(lambda x: x.astype(weights.dtype), arrays))
        return eqx.combine(unravel(weights[0]), rest)

    @property
    def _parts(self) -> tuple[Any, Any]:
        return eqx.partition(self.net, jax.tree.structure(self.net).unflatten(self.learns))
