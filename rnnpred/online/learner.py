"""A predictor put together from a cell, a rule and a scaling."""

import dataclasses
import math
from types import EllipsisType
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from rnnpred.checks import Number, Scalar, flag, real, shown
from rnnpred.online.cells.base import AbstractCell, Cell, Memory, Past, Weights
from rnnpred.online.cells.recurrent import Linear
from rnnpred.online.divergence import Tally
from rnnpred.online.leaves import cast
from rnnpred.online.precision import full_precision
from rnnpred.online.printing import Part, described
from rnnpred.online.rules.base import Rule
from rnnpred.online.scaling import (
    Centred,
    Level,
    RunningLevel,
    Unscaled,
)
from rnnpred.online.sensitivities.base import Sensitivity, checked_sensitivity_step
from rnnpred.online.sensitivities.exact import ExactSensitivity
from rnnpred.online.settling import Settled, SettlingLevel
from rnnpred.online.taps import Inputs, Taps, checked_sizes
from rnnpred.online.views import linear_view, running_view, settled_view

MAX_WEIGHTS = 5000
"""At this size a Kalman covariance takes 100 MB, and each sample takes milliseconds."""
MAX_SPARSE_WEIGHTS = 25_000
"""For a sensitivity other than the exact one, with a rule that keeps no larger a state."""

_EXACT = ExactSensitivity()


class LearnerState(NamedTuple):
    """All that a `Learner` carries from one sample to the next."""

    weights: Weights
    past: Past
    memory: Memory
    pi: Any
    rule: Any
    level: Level | Settled | None
    tally: Tally | None

    def __repr__(self) -> str:
        return described(self)


class Info(NamedTuple):
    """What one step reports. `predict` keeps the prediction, and the rest only on request."""

    prediction: Scalar
    """y(k), from the samples before k alone."""
    weights: Weights
    """w(k+1), the weights after the update."""
    posteriori_error: Scalar
    """ē(k) of (25). It has seen the sample, so it is a diagnostic and never a score."""


class Learner(Part):
    """A cell whose weights a rule updates after every sample.

    Args:
        cell: What the network computes.
        rule: How its weights change.
        scaling: By default `RunningLevel()`, or with inputs `SettlingLevel()`, for signals in any
            unit. With `None` the cell sees the samples as they are, so a logistic cell needs them
            in (0, 1).
        sensitivity: How the gradient is carried forward: by default, exactly.
        bound: If given, learn a posteriori (23-35): feed back the outputs recomputed with the new
            weights, and cut the step so that η(k) = min(η, bound / |u·π|).
        weight_scale: The standard deviation of the random initial weights. A `Linear` cell under a
            `SettlingLevel` starts from zero, since its weights are in the signals' units.
        learning: Whether the weights change; see `frozen`.
        channels: How many input signals come with the desired one.
        input_order: The taps of each input, the present value included. They are the last of the
            cell's `order` taps, and the rest hold the signal's own past. By default there is no
            rest.

    Example:
        >>> import optax, rnnpred as rp
        >>> cell = rp.Recurrent(order=8, neurons=2, feedback=2, error_feedback=True)
        >>> rp.Learner(cell, rp.Optax(optax.adam, learning_rate=0.01)).init().weights.shape
        (2, 12)
    """

    cell: AbstractCell
    rule: Rule
    scaling: RunningLevel | SettlingLevel | None
    sensitivity: Sensitivity
    bound: Scalar | None
    weight_scale: Scalar
    learning: bool = eqx.field(static=True)
    channels: int = eqx.field(static=True)
    input_order: int = eqx.field(static=True)

    def __init__(
        self,
        cell: AbstractCell,
        rule: Rule,
        scaling: RunningLevel | SettlingLevel | EllipsisType | None = ...,
        *,
        sensitivity: Sensitivity = _EXACT,
        bound: Number | None = None,
        weight_scale: Number = 0.1,
        learning: bool = True,
        channels: int = 0,
        input_order: int = 0,
    ):
        _check_cell(cell, bound is not None)
        if not isinstance(rule, Rule):
            raise TypeError(f"rule must be a Rule, such as Kalman or Optax(…); got {shown(rule)}")
        self.channels, self.input_order = checked_sizes(cell, channels, input_order)
        if scaling is ...:  # not a default argument, which would start JAX on import
            scaling = SettlingLevel() if channels else RunningLevel()
        if not isinstance(scaling, RunningLevel | SettlingLevel | None):
            raise ValueError(
                f"scaling must be a RunningLevel or None, or a SettlingLevel; got {shown(scaling)}"
            )
        if channels and isinstance(scaling, RunningLevel):
            raise ValueError(
                "with inputs, scaling must be a SettlingLevel or None: a RunningLevel would keep "
                "changing the system to be learned"
            )
        if not isinstance(sensitivity, Sensitivity):
            raise TypeError(
                "sensitivity must be a Sensitivity, such as SparseSensitivity(); "
                f"got {shown(sensitivity)}"
            )
        self.cell, self.rule, self.scaling, self.sensitivity = cell, rule, scaling, sensitivity
        self.bound = None if bound is None else real("bound", bound, "(0, 1)")
        self.weight_scale = real("weight_scale", weight_scale, "[0, inf)")
        self.learning = flag("learning", learning)
        _check_size(self.weight_shape, rule, not isinstance(sensitivity, ExactSensitivity))

    @property
    def weight_shape(self) -> tuple[int, int]:
        """That of the cell's weights."""
        return self.cell.weight_shape

    @property
    def _is_linear_filter(self) -> bool:
        return type(self.cell) is Linear and isinstance(self.scaling, SettlingLevel)

    def frozen(self) -> Self:
        """The same model with learning switched off. The two accept each other's states.

        It computes no sensitivity, so that starts from its initial value when learning resumes.
        """
        return dataclasses.replace(self, learning=False)

    def init(
        self,
        key: PRNGKeyArray | None = None,
        *,
        weights: Float[ArrayLike, "neurons inputs"] | LearnerState | None = None,
    ) -> LearnerState:
        """The state before the first sample: given or random weights, and no history.

        Args:
            key: Draws the weights. The default is `jax.random.key(0)`, so runs repeat.
            weights: The weights to start from, or an earlier state whose weights to take.
        """
        shape = self.weight_shape
        if weights is None:
            key = None if key is None else _checked_key(key)
            weights = self.cell.initial_weights(key, self.weight_scale)
            weights = jnp.zeros_like(weights) if self._is_linear_filter else weights
        weights = jnp.asarray(weights.weights if isinstance(weights, LearnerState) else weights)
        if weights.shape != shape:
            raise ValueError(f"weights must have shape {shape}; got {weights.shape}")
        if not jnp.issubdtype(weights.dtype, jnp.floating):
            weights = weights.astype(float)
        dtype = weights.dtype
        _check_output(self.cell, weights)
        sizes = (self.channels,) if self.channels else ()
        if self._is_linear_filter:
            sizes = self.channels, self.cell.window
        return LearnerState(
            weights=weights,
            past=jnp.zeros(self.cell.window, dtype),
            memory=jnp.zeros(self.cell.memory_size, dtype),
            pi=self.sensitivity.init(self.cell, weights),
            rule=self.rule.init(weights),
            level=None if self.scaling is None else self.scaling.init(dtype, *sizes),
            tally=Tally.empty(dtype),
        )

    @full_precision
    def step(
        self, state: LearnerState, sample: Scalar, inputs: Inputs | None = None
    ) -> tuple[LearnerState, Info]:
        """Predict `sample` from the state and the present inputs alone, then learn from it."""
        own = self.cell.window - self.channels * self.input_order
        taps = Taps(own, self.channels, self.input_order)
        state = state._replace(past=taps.with_inputs(state.past, inputs))
        cell, scaling = scaled_parts(self)
        if not isinstance(scaling, SettlingLevel):
            view = running_view(scaling, state.level, state.past, sample)
        elif self._is_linear_filter:
            view = linear_view(scaling, state.level, taps, state.past, sample, self.learning)
        else:
            view = settled_view(scaling, state.level, taps, state.past, sample, inputs)

        weights, memory, rule_state = state.weights, state.memory, state.rule
        if self.learning:
            weights = view.carried(weights)
            prior, pi, gradient = checked_sensitivity_step(
                self.sensitivity, cell, weights, view.past, memory, state.pi
            )
        else:
            # A stale π would misdirect later learning. From its initial value, the gradient is
            # exact for the changes of the weights that follow, as it is at the first sample.
            prior, gradient = cell(weights, view.past, memory), None
            pi = self.sensitivity.init(self.cell, weights)
        error = view.target - prior[0]
        weight, level = view.weigh(error)
        if gradient is not None:
            change, rule_state = view.update(
                self.rule, rule_state, weights, weight * error, weight * gradient
            )
            if self.bound is not None:
                limit = self.bound * jnp.abs(weight * error)
                change = _bounded(change, cell.inputs(view.past, memory), limit)
            weights = weights + change
        posterior = cell(weights, view.past, memory)

        past = taps.with_sample(state.past, view.remembered)
        memory = prior if self.bound is None else posterior
        info = Info(view.prediction(prior[0]), weights, view.residual(posterior[0]))
        return LearnerState(weights, past, memory, pi, rule_state, level, state.tally), info


def scaled_parts(learner: Learner) -> tuple[Any, Any]:
    """The cell and the scaling that a step runs."""
    if learner.scaling is None:
        return learner.cell, Unscaled()
    cell = learner.cell
    return Centred(cell) if isinstance(cell, Cell) else cell, learner.scaling


def _check_cell(cell: Any, bounded: bool) -> None:
    if not isinstance(cell, AbstractCell):
        raise TypeError(
            f"cell must be a Cell, such as Recurrent, or a ModuleCell around a module; "
            f"got {shown(cell)}"
        )
    if bounded and not isinstance(cell, Cell):
        raise ValueError("bound needs a Cell, whose first row of weights makes the prediction")
    if isinstance(cell, Cell):
        fields = [getattr(cell, field.name) for field in dataclasses.fields(cell)]
        for part in jax.tree.leaves(fields, lambda node: isinstance(node, eqx.Module)):
            is_layer = isinstance(part, eqx.Module) and not isinstance(part, Cell)
            if is_layer and any(eqx.is_inexact_array(x) and x.ndim for x in jax.tree.leaves(part)):
                raise TypeError(
                    f"the {type(part).__name__} in {type(cell).__name__} would not learn, since "
                    "a Cell has only one weight matrix; put the network in an rp.ModuleCell"
                )


def _check_output(cell: AbstractCell, weights: Weights) -> None:
    past, memory = (jnp.zeros(n, weights.dtype) for n in (cell.window, cell.memory_size))
    later = jax.eval_shape(lambda: cast(cell, weights.dtype)(weights, past, memory))
    if getattr(later, "shape", None) != memory.shape:
        method = "advance" if isinstance(cell, Cell) else "network"
        raise TypeError(
            f"a cell's {method} must return an array like its memory, of memory_size={len(memory)} "
            f"values; got {shown(later)}"
        )


def _checked_key(key: Any) -> PRNGKeyArray:
    dtype = getattr(key, "dtype", float)
    if not (jnp.issubdtype(dtype, jax.dtypes.prng_key) or dtype == jnp.uint32):
        raise TypeError(f"init takes jax.random.key(seed), or weights=…; got {shown(key)}")
    return key


def _check_size(shape: tuple[int, int], rule: Rule, sparse: bool) -> None:
    if (count := math.prod(shape)) <= MAX_WEIGHTS:
        return
    if sparse and count <= MAX_SPARSE_WEIGHTS:
        state = jax.eval_shape(lambda: rule.init(jnp.zeros(shape)))
        if sum(leaf.size for leaf in jax.tree.leaves(state)) <= MAX_WEIGHTS**2:
            return
    raise ValueError(
        f"the model would have {count} weights; the limit is {MAX_WEIGHTS}, or "
        f"{MAX_SPARSE_WEIGHTS} with a sparse sensitivity and a rule that keeps no large covariance"
    )


def _bounded(change: Weights, u: Float[Array, " inputs"], limit: Scalar) -> Weights:
    """Shrink a change until it moves the output neuron's pre-activation by `limit` at most.

    Gradient descent moves it by η e u·π, so this is the bound (35), in a form that suits any rule.
    """
    shift = jnp.abs(jnp.sum(u * change[0]))
    over = shift > limit
    return change * jnp.where(over, limit / jnp.where(over, shift, 1), 1)
