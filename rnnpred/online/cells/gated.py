"""Gated cells, each with all of its gates and its read-out in one weight matrix."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from rnnpred.checks import Number, Scalar, real, whole
from rnnpred.online.cells.base import Cell, Memory, Past


class _Gated(Cell):
    """A read-out and four rows for each unit, which read the samples, 1 and the units' outputs."""

    order: int = eqx.field(static=True)
    units: int = eqx.field(static=True)
    neurons: int = eqx.field(static=True)
    feedback_gain: Scalar

    def __init__(self, order: int, units: int, feedback_gain: Number = 1.0):
        self.order = whole("order", order)
        self.units = whole("units", units)
        self.neurons = 1 + 4 * self.units
        self.feedback_gain = real("feedback_gain", feedback_gain, "[0, inf)")

    def inputs(self, past: Past, memory: Memory) -> Float[Array, " inputs"]:
        hidden = memory[1 : 1 + self.units]
        return jnp.concatenate([past, jnp.ones(1, past.dtype), self.feedback_gain * hidden])


class GRU(_Gated):
    """Gated recurrent units h (Cho et al., 2014), and a linear read-out y. With
    u = s(k-1) … s(k-order), 1, h(k-1):

        y, z, r, a, b = weights @ u,   n = tanh(a + Φ(r) b),   h(k) = (1 - Φ(z)) n + Φ(z) h(k-1)

    Φ is the logistic function, and each of z, r, a and b takes `units` rows. The reset gate acts
    after the product: this is PyTorch's GRU when a ignores h and b ignores the samples. The memory
    is y, h.

    Args:
        order: How many past samples it reads.
        units: The length of h.
        feedback_gain: h enters u multiplied by this.

    Example:
        >>> import rnnpred as rp
        >>> rp.Learner(rp.GRU(order=8, units=2), rp.GradientDescent(0.1)).weight_shape
        (9, 11)
    """

    def __init__(self, order: int, units: int, feedback_gain: Number = 1.0):
        super().__init__(order, units, feedback_gain)

    @property
    def memory_size(self) -> int:
        return 1 + self.units

    @property
    def driven(self) -> tuple[int, ...]:
        return (0, *4 * tuple(range(1, self.memory_size)))

    def advance(self, v: Float[Array, " neurons"], memory: Memory) -> Memory:
        update, reset, direct, gated = v[1:].reshape(4, self.units)
        candidate = jnp.tanh(direct + jax.nn.sigmoid(reset) * gated)
        hidden = candidate + jax.nn.sigmoid(update) * (memory[1:] - candidate)
        return jnp.concatenate([v[:1], hidden])


class LSTM(_Gated):
    """Long short-term memory (Hochreiter and Schmidhuber, 1997), with a forget gate and a linear
    read-out y. With u as in `GRU`:

        y, i, f, g, o = weights @ u,   c(k) = Φ(f) c(k-1) + Φ(i) tanh(g),   h(k) = Φ(o) tanh(c(k))

    The memory is y, h, c.

    Args:
        order: How many past samples it reads.
        units: The length of h and of c.
        feedback_gain: h enters u multiplied by this.

    Example:
        >>> import rnnpred as rp
        >>> rp.Learner(rp.LSTM(order=8, units=2), rp.DecoupledKalman(1e-4, 1e-3)).weight_shape
        (9, 11)
    """

    def __init__(self, order: int, units: int, feedback_gain: Number = 1.0):
        super().__init__(order, units, feedback_gain)

    @property
    def memory_size(self) -> int:
        return 1 + 2 * self.units

    @property
    def driven(self) -> tuple[int, ...]:
        hidden = range(1, 1 + self.units)
        return (0, *3 * tuple(entry + self.units for entry in hidden), *hidden)

    def advance(self, v: Float[Array, " neurons"], memory: Memory) -> Memory:
        entering, forget, candidate, leaving = v[1:].reshape(4, self.units)
        cell = jax.nn.sigmoid(forget) * memory[1 + self.units :]
        cell += jax.nn.sigmoid(entering) * jnp.tanh(candidate)
        return jnp.concatenate([v[:1], jax.nn.sigmoid(leaving) * jnp.tanh(cell), cell])
