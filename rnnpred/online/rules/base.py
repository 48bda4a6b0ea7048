"""What a rule is."""

import abc
from typing import Any

from rnnpred.checks import Scalar, shown
from rnnpred.online.cells.base import Weights
from rnnpred.online.contract import carried, pair
from rnnpred.online.printing import Part


class Rule(Part):
    """A weight update. Any rule goes with any cell.

    Example:
        >>> import jax.numpy as jnp, rnnpred as rp
        >>> class SignSign(rp.Rule):
        ...     eta: float
        ...
        ...     def update(self, state, weights, error, gradient):
        ...         return self.eta * jnp.sign(error * gradient), state
        >>> rp.Learner(rp.Linear(4), SignSign(0.001)).weight_shape
        (1, 4)
    """

    def init(self, weights: Weights) -> Any:
        """The rule's own state, as a pytree of arrays. By default it has none."""
        return None

    @abc.abstractmethod
    def update(
        self, state: Any, weights: Weights, error: Scalar, gradient: Weights
    ) -> tuple[Weights, Any]:
        """The change to add to the weights, and the next state."""


def checked_update(
    rule: Rule, state: Any, weights: Weights, error: Scalar, gradient: Weights
) -> tuple[Weights, Any]:
    """The rule's update, or an error that says what is wrong with it."""
    returned = rule.update(state, weights, error, gradient)
    change, later = pair(returned, rule, "update", "(change, state), where the state may be None")
    if getattr(change, "shape", None) not in (weights.shape, (weights.size,)):
        raise TypeError(
            f"{type(rule).__name__}.update must return the change first, in the weights' shape "
            f"{weights.shape}; got {shown(change)}"
        )
    return change.reshape(weights.shape), carried(state, later, rule, "update")
