"""Any Optax optimiser as a rule."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from rnnpred.checks import Scalar, real, shown
from rnnpred.online.cells.base import Weights
from rnnpred.online.rules.base import Rule

Optimiser = optax.GradientTransformation


class Optax(Rule):
    """Minimise e²/2 with an Optax optimiser.

    Args:
        optimiser: A function that makes one, such as `optax.adam`. A finished optimiser,
            `optax.adam(1e-3)`, also works, but compiles once per instance.
        settings: The function's keywords. Floats are leaves, so they sweep and compile once.
            Counts, switches and schedules are passed as they are.

    Example:
        >>> import optax, rnnpred as rp
        >>> rule = rp.Optax(optax.sgd, learning_rate=0.1, momentum=0.5, nesterov=True)
        >>> sorted(rule.settings), rule.options
        (['learning_rate', 'momentum'], (('nesterov', True),))
    """

    optimiser: Optimiser | Callable[..., Optimiser] = eqx.field(static=True)
    settings: dict[str, Scalar]
    options: tuple[tuple[str, Any], ...] = eqx.field(static=True)

    def __init__(self, optimiser: Optimiser | Callable[..., Optimiser], **settings: Any):
        if not (callable(optimiser) or isinstance(optimiser, Optimiser)):
            raise TypeError(f"optimiser must be Optax's, as in optax.adam; got {shown(optimiser)}")
        if settings and not callable(optimiser):
            raise ValueError(f"a finished optimiser takes no settings; got {', '.join(settings)}")
        floats = {name: x for name, x in settings.items() if _is_float(optimiser, name, x)}
        self.optimiser = optimiser
        self.settings = {name: real(name, x, "(-inf, inf)") for name, x in floats.items()}
        self.options = tuple(sorted((k, x) for k, x in settings.items() if k not in floats))

    def _build(self) -> optax.GradientTransformationExtraArgs:
        built = self.optimiser
        if callable(built):
            built = built(**self.settings, **dict(self.options))
        return optax.with_extra_args_support(built)

    def init(self, weights: Weights) -> optax.OptState:
        with _optax_promotion():
            return self._build().init(weights)

    def update(
        self, state: optax.OptState, weights: Weights, error: Scalar, gradient: Weights
    ) -> tuple[Weights, optax.OptState]:
        def linearised_loss(trial: Weights) -> Scalar:  # for optimisers with a line search
            return (error - jnp.sum(gradient * (trial - weights))) ** 2 / 2

        grad = -error * gradient
        with _optax_promotion():
            change, state = self._build().update(
                grad, state, weights, value=error**2 / 2, grad=grad, value_fn=linearised_loss
            )
        return jnp.asarray(change), state


def _is_float(optimiser: Any, name: str, value: Any) -> bool:
    """Whether a setting is a float. A whole number is one where the optimiser asks for a float."""
    if isinstance(value, bool | np.bool_) or not isinstance(value, Real | jax.Array | np.ndarray):
        return False
    parameter = inspect.signature(optimiser).parameters.get(name)
    if not isinstance(value, Integral) or parameter is None:
        return not isinstance(value, Integral)
    if isinstance(parameter.default, Real):
        return isinstance(parameter.default, float)
    return "float" in str(parameter.annotation)


@contextmanager
def _optax_promotion() -> Iterator[None]:
    """Optax mixes floats with its step count, and arrays of different ranks."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield
