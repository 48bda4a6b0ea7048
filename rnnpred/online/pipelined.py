"""Haykin and Li's pipelined recurrent neural network: nested modules, then a linear section."""

import dataclasses
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from rnnpred.checks import Number, Scalar, real, whole
from rnnpred.online.cells.base import AbstractCell, Memory, Past, Weights
from rnnpred.online.divergence import Tally
from rnnpred.online.learner import MAX_WEIGHTS, Learner, scaled_parts
from rnnpred.online.precision import full_precision
from rnnpred.online.printing import Part, described
from rnnpred.online.rules.base import Rule, checked_update
from rnnpred.online.scaling import RunningLevel, huber_weighted, robust_update
from rnnpred.online.sensitivities.exact import ExactSensitivity, Pi

MAX_MODULES = 64

Memories = Float[Array, "modules memory"]
Sensitivities = Float[Array, "modules memory neurons inputs"]


class PipelinedState(NamedTuple):
    """All that a `Pipelined` carries from one sample to the next."""

    weights: Weights
    """The one matrix that the modules share."""
    past: Past
    memory: Memories
    pi: Sensitivities
    rule: Any
    level: Any
    outputs: Float[Array, " taps"]
    """The first module's last outputs, newest first, in the unit of the samples."""
    linear_weights: Float[Array, "1 taps"]
    linear_rule: Any
    tally: Tally | None

    def __repr__(self) -> str:
        return described(self)


class PipelinedInfo(NamedTuple):
    """What one step reports. Both predictions are from the samples before k alone."""

    prediction: Scalar
    weights: Weights
    """The shared matrix after the update."""
    nonlinear_prediction: Scalar
    """The first module's output, before the linear section."""


class Pipelined(Part):
    """Copies of one network that share their weights, followed by a transversal filter.

    Module i = 1 … M predicts s(k-i+1) from the samples before it. In place of its own last output
    it reads the present output of module i + 1; the last module reads its own. The weights descend
    Σ forgetting^(i-1) eᵢ². The linear section predicts s(k) from the first module's last `taps`
    outputs, and starts by passing the newest one through.

    Args:
        network: One module, with the rule, scaling and initial weights of them all.
        linear_rule: How the linear section's weights change.
        modules: M.
        forgetting: The weight of each module's squared error, relative to the one before.
        taps: The length of the linear section.

    Example:
        >>> import rnnpred as rp
        >>> network = rp.preset("rtrl", order=4, neurons=2)
        >>> rp.Pipelined(network, rp.GradientDescent(0.1), modules=5).init().memory.shape
        (5, 2)
    """

    network: Learner
    linear_rule: Rule
    modules: int = eqx.field(static=True)
    forgetting: Scalar
    taps: int = eqx.field(static=True)

    def __init__(
        self,
        network: Learner,
        linear_rule: Rule,
        modules: int = 5,
        forgetting: Number = 0.9,
        taps: int = 12,
    ):
        if not (isinstance(network, Learner) and isinstance(linear_rule, Rule)):
            raise TypeError("network must be a Learner, and linear_rule a Rule")
        if network.bound is not None or type(network.sensitivity) is not ExactSensitivity:
            raise ValueError(
                "network must learn a priori, with ExactSensitivity itself, whose recursion the "
                "modules carry through their nesting"
            )
        if network.channels or not isinstance(network.scaling, RunningLevel | None):
            raise ValueError("network must have no inputs, and a RunningLevel or no scaling")
        self.network, self.linear_rule = network, linear_rule
        self.modules, self.taps = whole("modules", modules), whole("taps", taps)
        self.forgetting = real("forgetting", forgetting, "(0, inf)")
        for name, size, limit in ("modules", modules, MAX_MODULES), ("taps", taps, MAX_WEIGHTS):
            if size > limit:
                raise ValueError(f"the model would have {size} {name}; the limit is {limit}")

    @property
    def weight_shape(self) -> tuple[int, int]:
        """The shape of the shared matrix."""
        return self.network.weight_shape

    def frozen(self) -> Self:
        """The same model with both sections' learning switched off."""
        return dataclasses.replace(self, network=self.network.frozen())

    def init(
        self,
        key: PRNGKeyArray | None = None,
        *,
        weights: Float[ArrayLike, "neurons inputs"] | PipelinedState | None = None,
    ) -> PipelinedState:
        """The state before the first sample, with the shared weights of `Learner.init`.

        An earlier state as `weights` also gives those of the linear section.
        """
        earlier = weights if isinstance(weights, PipelinedState) else None
        one = self.network.init(key, weights=earlier.weights if earlier else weights)  # pyright: ignore[reportArgumentType]
        passing = jnp.eye(1, self.taps, dtype=one.weights.dtype)
        if earlier and earlier.linear_weights.shape != passing.shape:
            raise ValueError(f"weights must come from a model with taps={self.taps}")
        return PipelinedState(
            weights=one.weights,
            past=jnp.pad(one.past, (0, self.modules - 1)),
            memory=jnp.stack([one.memory] * self.modules),
            pi=jnp.stack([one.pi] * self.modules),
            rule=one.rule,
            level=one.level,
            outputs=jnp.zeros_like(passing[0]),
            linear_weights=earlier.linear_weights if earlier else passing,
            linear_rule=self.linear_rule.init(passing),
            tally=one.tally,
        )

    @full_precision
    def step(self, state: PipelinedState, sample: Scalar) -> tuple[PipelinedState, PipelinedInfo]:
        """Predict `sample` from the state alone, then learn from it."""
        weights, past, memory, pi, rule, level, outputs, linear_weights, linear_rule, _ = state
        cell, scaling = scaled_parts(self.network)
        mean, unit = scaling.mean_and_unit(level)
        memory, pi = _nest(cell, weights, past * (1 / unit), memory, pi)
        if not self.network.learning:  # as in `Learner.step`; the unused sensitivity is removed
            pi = jnp.zeros_like(pi)
        outputs = jnp.concatenate([unit * memory[:1, 0], outputs[:-1]])
        taps = outputs[None] * (1 / unit)
        filtered = jnp.sum(linear_weights * taps)
        prediction = scaling.limit(level, mean + unit * filtered)

        deviation, level = scaling.update(level, sample)
        level = scaling.track_error(level, deviation - unit * filtered)
        past = jnp.concatenate([deviation[None], past[:-1]])
        if self.network.learning:
            targets = past[: self.modules] * (1 / unit)
            weights, rule = self._learn(scaling, weights, rule, targets - memory[:, 0], pi[:, 0])
            error = targets[0] - filtered
            change, linear_rule = robust_update(
                self.linear_rule, linear_rule, linear_weights, error, taps, scaling.knee
            )
            linear_weights = linear_weights + change

        info = PipelinedInfo(prediction, weights, mean + outputs[0])
        linear = outputs, linear_weights, linear_rule
        return PipelinedState(weights, past, memory, pi, rule, level, *linear, state.tally), info

    def _learn(
        self,
        scaling: Any,
        weights: Weights,
        rule_state: Any,
        errors: Float[Array, " modules"],
        gradients: Float[Array, "modules neurons inputs"],
    ) -> tuple[Weights, Any]:
        """Give the rule one module's error after another, less what the changes so far explain.

        For a Kalman rule, that is the same as measuring all of the errors at once.
        """

        def learn(carry: tuple[Weights, Any, Scalar], module: tuple[Scalar, Weights]) -> Any:
            (moved, rule_state, share), (error, gradient) = carry, module
            error, gradient = huber_weighted(
                error - jnp.sum(gradient * moved), gradient, scaling.knee
            )
            change, rule_state = checked_update(
                self.network.rule, rule_state, weights + moved, share * error, share * gradient
            )
            return (moved + change, rule_state, share * jnp.sqrt(self.forgetting)), None

        start = jnp.zeros_like(weights), rule_state, jnp.ones_like(self.forgetting)
        (moved, rule_state, _), _ = lax.scan(learn, start, (errors, gradients))
        return weights + moved, rule_state


def _nest(
    cell: AbstractCell, weights: Weights, past: Past, memory: Memories, pi: Sensitivities
) -> tuple[Memories, Sensitivities]:
    """Run the modules from the last to the first. Each output brings its sensitivity along."""
    window = len(past) - len(memory) + 1

    def run(inner: tuple[Scalar, Weights], module: tuple[Past, Memory, Pi]) -> Any:
        (output, slope), (delayed, memory, pi) = inner, module
        memory = jnp.concatenate([output[None], memory[1:]])
        pi = jnp.concatenate([slope[None], pi[1:]])
        memory, pi, _ = ExactSensitivity().step(cell, weights, delayed, memory, pi)
        return (memory[0], pi[0]), (memory, pi)

    delayed = jnp.stack([past[i : i + window] for i in range(len(memory))])
    return lax.scan(run, (memory[-1, 0], pi[-1, 0]), (delayed, memory, pi), reverse=True)[1]
