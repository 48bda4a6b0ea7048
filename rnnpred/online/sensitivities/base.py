"""What a sensitivity is."""

import abc
from typing import Any

import equinox as eqx

from rnnpred.checks import shown
from rnnpred.online.cells.base import Memory, Past, Weights
from rnnpred.online.contract import carried


class Sensitivity(eqx.Module):
    """Runs a cell, and estimates H = d prediction / d weights from what it carries along.

    `cell(weights, past, memory)` gives the next memory, whose first entry is the prediction.

    Example:
        >>> import jax, rnnpred as rp
        >>> class OneStep(rp.Sensitivity):  # ignores the memory's dependence on the weights
        ...     def init(self, cell, weights):
        ...         return None
        ...
        ...     def step(self, cell, weights, past, memory, pi):
        ...         gradient = jax.grad(lambda w: cell(w, past, memory)[0])(weights)
        ...         return cell(weights, past, memory), None, gradient
        >>> model = rp.Learner(rp.Recurrent(8, 2), rp.GradientDescent(1.0), sensitivity=OneStep())
        >>> bool(rp.predict(model, rp.demo_corpus()[0].audio).diverged)
        False
    """

    @abc.abstractmethod
    def init(self, cell: Any, weights: Weights) -> Any:
        """What it carries before the first sample, as a pytree of arrays."""

    @abc.abstractmethod
    def step(
        self, cell: Any, weights: Weights, past: Past, memory: Memory, pi: Any
    ) -> tuple[Memory, Any, Weights]:
        """The next memory, the next of what it carries, and H in the shape of the weights."""


def checked_sensitivity_step(
    sensitivity: Sensitivity, cell: Any, weights: Weights, past: Past, memory: Memory, pi: Any
) -> tuple[Memory, Any, Weights]:
    """The sensitivity's step, or an error that says what is wrong with it."""
    returned = sensitivity.step(cell, weights, past, memory, pi)
    parts = returned if isinstance(returned, tuple | list) and len(returned) == 3 else [None] * 3
    if [getattr(x, "shape", None) for x in parts[::2]] != [memory.shape, weights.shape]:
        raise TypeError(
            f"{type(sensitivity).__name__}.step must return (memory, pi, gradient), with a memory "
            f"of shape {memory.shape} and a gradient of {weights.shape}; got {shown(returned)}"
        )
    return returned[0], carried(pi, returned[1], sensitivity, "step"), returned[2]
