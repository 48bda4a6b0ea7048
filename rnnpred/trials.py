"""Fair trials of output stages: one perceptron under SGD, at many seeds and learning rates."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from rnnpred.checks import Scalar
from rnnpred.head import Head, Headed, Placement, RangeReduction
from rnnpred.training import DivergenceWarning, Fit, fit


class Examples(NamedTuple):
    """What a network reads, and the blocks that it should give."""

    inputs: Float[np.ndarray, "examples inputs"]
    targets: Float[np.ndarray, "examples size"]


class Arm(NamedTuple):
    """One side of a comparison."""

    name: str
    head: Head
    on: Placement = "coefficients"
    biased: bool = False
    """Start each output's bias where it gives that output's mean target."""


class Perceptron(eqx.Module):
    """A layer of sigmoids, then the raw outputs that a `Head` takes."""

    hidden_weight: Float[ArrayLike, "inputs hidden"]
    hidden_bias: Float[ArrayLike, "1 hidden"]
    output_weight: Float[ArrayLike, "hidden size"]
    output_bias: Float[ArrayLike, "1 size"]

    @classmethod
    def drawn(cls, seed: int, inputs: int, hidden: int, size: int) -> Self:
        """Uniform within ±1/√fan-in, as in Equinox. NumPy draws them, so nothing is compiled."""
        rng = np.random.default_rng(seed)
        return cls(
            *(
                (rng.uniform(-1, 1, (rows, fan_out)) / np.sqrt(fan_in)).astype(np.float32)
                for fan_in, fan_out in ((inputs, hidden), (hidden, size))
                for rows in (fan_in, 1)
            )
        )

    def __call__(self, x: Float[ArrayLike, "examples inputs"]) -> Float[Array, "examples size"]:
        hidden = jax.nn.sigmoid(jnp.matmul(x, self.hidden_weight) + self.hidden_bias)
        return hidden @ self.output_weight + self.output_bias


@dataclass(frozen=True)
class Trial:
    """What all the arms of a comparison share."""

    training: Examples
    hidden: int
    batch: int
    epochs: int

    def run(self, arm: Arm, rates: Sequence[float], seeds: Sequence[int], watched: Examples) -> Fit:
        """Train every seed at every rate, all at once.

        A seed fixes the first weights and the batches, whatever the arm or the rate. The `errors`
        are mean absolute errors on `watched`, shaped (rates, seeds, epochs + 1). The `model` is a
        `Headed` with each run's best weights on its first axis, in the same order.
        """
        starts = [(self._start(arm, s), np.float32(rate)) for rate in rates for s in seeds]
        keys = np.array([(0, seed) for _ in rates for seed in seeds], np.uint32)

        def loss(model: tuple[Headed, Scalar], data: Any, key: PRNGKeyArray) -> Scalar:
            (network, rate), (inputs, targets) = model, data[0]
            rows = jax.random.bits(key, (self.batch,), jnp.uint32) % len(inputs)
            # Under SGD a factor on the loss is a learning rate, and each run can have its own.
            error = network.head.loss(network.body(inputs[rows]), targets[rows], arm.on)
            return jax.lax.stop_gradient(rate) * error

        # A grid of learning rates is meant to reach past the stable ones.
        with warnings.catch_warnings(action="ignore", category=DivergenceWarning):
            fitted = fit(
                jax.tree.map(lambda *leaves: np.stack(leaves), *starts),
                loss,
                (self.training, watched),
                optax.sgd(1.0),
                jax.random.wrap_key_data(jax.device_put(keys), impl="threefry2x32"),
                epochs=self.epochs,
                steps=-(-len(self.training.inputs) // self.batch),
                validate=lambda model, data: _misses(model[0], data[1]).mean(),
            )
        errors = fitted.errors.reshape(len(rates), len(seeds), -1)
        return replace(fitted, model=fitted.model[0], errors=errors)

    def _start(self, arm: Arm, seed: int) -> Headed:
        inputs, targets = self.training
        body = Perceptron.drawn(seed, inputs.shape[1], self.hidden, arm.head.size)
        if arm.biased:
            mean = np.asarray(arm.head.encode(jnp.asarray(targets))).mean(0, keepdims=True)
            body = eqx.tree_at(lambda b: b.output_bias, body, np.log(mean / (1 - mean)))
        return Headed(body, arm.head)


def scaled_head(size: int, k: float = 1) -> Head:
    """Sigmoids that learn k times their targets. With k = 1 that is the plain perceptron."""
    return Head(RangeReduction(np.full(size, k), np.zeros(size)), levels=0)


def absolute_errors(networks: Headed, examples: Examples) -> Float[np.ndarray, "runs count size"]:
    """How far each network of a `Trial.run` is from each target value."""
    return np.asarray(_misses_of_each(networks, examples))


def epochs_to(
    threshold: float, errors: Float[np.ndarray, "*runs epochs"]
) -> Float[np.ndarray, " *runs"]:
    """The first epoch whose error is at most the threshold, or infinity if there is none."""
    reached = errors <= threshold
    return np.where(reached.any(-1), reached.argmax(-1), np.inf)


def fastest(threshold: float, errors: Float[np.ndarray, "rates seeds epochs"]) -> int:
    """The rate with the fewest median epochs to the threshold. The lower error breaks a tie."""
    epochs = np.median(epochs_to(threshold, errors), axis=1)
    return int(np.lexsort([lowest_errors(errors), epochs])[0])


def lowest_errors(errors: Float[np.ndarray, "rates seeds epochs"]) -> Float[np.ndarray, " rates"]:
    """The error of each run's best epoch, averaged over the seeds."""
    return np.nanmin(errors, axis=-1).mean(-1)


def shown_rate(rate: float, grid: Sequence[float]) -> str:
    """A chosen rate for a table, with a warning if a better one may lie beyond the grid."""
    return f"{rate:g}" + " (edge of the grid)" * (rate in (min(grid), max(grid)))


def _misses(network: Headed, examples: Examples) -> Float[Array, "examples size"]:
    return jnp.abs(network(examples.inputs) - examples.targets)


_misses_of_each = jax.jit(jax.vmap(_misses, (0, None)))
