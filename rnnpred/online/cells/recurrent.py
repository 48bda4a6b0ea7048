"""The paper's networks, and the linear filter. Numbers in brackets are Cidota's equations."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from rnnpred.checks import Number, Scalar, flag, real, whole
from rnnpred.online.cells.base import Cell, Memory, Past


class Recurrent(Cell):
    """Cidota's networks: logistic neurons, Φ(v) = 1 / (1 + exp(-βv)), that read

        u = s(k-1) … s(k-order), 1, y₁(k-1) … y₁(k-feedback), y₂(k-1) … y_neurons(k-1)

    `feedback=1` is the Williams-Zipser network (4), `neurons=1` the NARMA perceptron (8), and the
    general case NARMA(p, q) with output feedback (7). With `error_feedback`, the errors
    e(k-1) … e(k-feedback) take the place of the y₁ taps (5, 6).

    All that is fed back enters u multiplied by `feedback_gain`, which is 1 in the paper. Other
    values give the same networks under rescaled weights. A small one makes the feedback weights
    learn slowly, which keeps learning from turning chaotic.

    Args:
        order: p, the past samples that it reads.
        neurons: N.
        feedback: q, the past outputs or errors that it reads.
        beta: The neurons' slope β.
        error_feedback: Whether errors are fed back in place of outputs.
        feedback_gain: See above.

    Example:
        >>> import rnnpred as rp
        >>> rp.Learner(rp.Recurrent(order=12, neurons=3), rp.GradientDescent(0.5)).weight_shape
        (3, 16)
    """

    order: int = eqx.field(static=True)
    neurons: int = eqx.field(static=True)
    feedback: int = eqx.field(static=True)
    error_feedback: bool = eqx.field(static=True)
    beta: Scalar
    feedback_gain: Scalar

    def __init__(
        self,
        order: int,
        neurons: int = 1,
        feedback: int = 1,
        beta: Number = 2.0,
        error_feedback: bool = False,
        feedback_gain: Number = 1.0,
    ):
        self.order = whole("order", order)
        self.neurons = whole("neurons", neurons)
        self.feedback = whole("feedback", feedback)
        self.error_feedback = flag("error_feedback", error_feedback)
        self.beta = real("beta", beta, "(0, inf)")
        self.feedback_gain = real("feedback_gain", feedback_gain, "[0, inf)")

    @property
    def window(self) -> int:
        return max(self.order, self.feedback) if self.error_feedback else self.order

    @property
    def memory_size(self) -> int:
        return self.feedback + self.neurons - 1

    @property
    def driven(self) -> tuple[int, ...]:
        return (0, *range(self.feedback, self.memory_size))

    def inputs(self, past: Past, memory: Memory) -> Float[Array, " inputs"]:
        if self.error_feedback:
            q = self.feedback
            memory = jnp.concatenate([past[:q] - memory[:q], memory[q:]])
        bias = jnp.ones(1, past.dtype)
        return jnp.concatenate([past[: self.order], bias, self.feedback_gain * memory])

    def advance(self, v: Float[Array, " neurons"], memory: Memory) -> Memory:
        y = jax.nn.sigmoid(self.beta * v)
        return jnp.concatenate([y[:1], memory[: self.feedback - 1], y[1:]])


class Linear(Cell):
    """A transversal filter: the prediction is a weighted sum of the last `order` samples.

    Args:
        order: The taps.

    Example:
        >>> import rnnpred as rp
        >>> rp.Learner(rp.Linear(8), rp.NormalisedDescent(0.5, 0.1)).weight_shape
        (1, 8)
    """

    order: int = eqx.field(static=True)
    neurons: int = eqx.field(static=True)

    def __init__(self, order: int):
        self.order = whole("order", order)
        self.neurons = 1

    def inputs(self, past: Past, memory: Memory) -> Float[Array, " inputs"]:
        return past

    def advance(self, v: Float[Array, " neurons"], memory: Memory) -> Memory:
        return v
