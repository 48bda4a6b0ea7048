"""Free running: a predictor that is fed its own predictions where samples are missing."""

from typing import Any

import equinox as eqx
import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax import lax

from rnnpred.checks import Scalar
from rnnpred.online.divergence import tally_of
from rnnpred.online.scaling import near_range
from rnnpred.online.settling import Settled


class Concealing(eqx.Module):
    """A predictor for which a sample of NaN is missing. Its state is that of the `model`."""

    model: Any

    def init(self) -> Any:
        return self.model.init()

    def step(self, state: Any, sample: Scalar, *inputs: Any) -> tuple[Any, Any]:
        def observed() -> tuple[Any, Any]:
            # Under vmap both branches run, and a NaN in this one would spoil gradients.
            heard = jnp.where(missing, 0, sample)
            later, info = self.model.step(state, heard, *inputs)
            if tally := tally_of(later):  # `_bounded` cannot wait for the end of the call
                later = later._replace(tally=tally.reaching(heard))
            return later, info

        missing = jnp.isnan(sample)
        return lax.cond(missing, lambda: self._run_free(state, sample, inputs), observed)

    def _run_free(self, state: Any, sample: Scalar, inputs: tuple[Any, ...]) -> tuple[Any, Any]:
        """Nothing is learned. Level and pitch are held, or they would feed on themselves."""
        model = self.model.frozen() if hasattr(self.model, "frozen") else self.model
        _, info = model.step(state, jnp.zeros_like(sample), *inputs)  # it does not use the sample
        prediction = jnp.asarray(info.prediction, sample.dtype)
        if not inputs:
            prediction = _bounded(prediction, state)
        later, info = model.step(state, prediction, *inputs)
        later = jax.tree.map(_held, state, later, is_leaf=_holds)
        return later, info._replace(prediction=prediction)


def with_gaps(signal: Any, missing: Any, value: float) -> Any:
    """The signal with that value where it is missing."""
    traced = any(isinstance(x, jax.core.Tracer) for x in (signal, missing))
    xp: Any = jnp if traced else np
    mask = xp.asarray(missing)
    if mask.dtype != bool or mask.shape != signal.shape:
        raise ValueError(
            f"missing must be true or false for each sample, in the shape {signal.shape}; "
            f"got {mask.dtype} in the shape {mask.shape}"
        )
    return xp.where(mask, value, signal)


def _bounded(prediction: Scalar, state: Any) -> Scalar:
    """A learned filter may be unstable. A `RunningLevel` limits its predictions by itself."""
    level = getattr(state, "level", None)
    if isinstance(level, Settled):
        return near_range(prediction, level.desired.low, level.desired.high)
    if level is None and (tally := tally_of(state)):
        limit = jnp.where(tally.peak > 0, 2 * tally.peak, jnp.inf)
        return jnp.clip(prediction, -limit, limit)
    return prediction


def _holds(part: Any) -> bool:
    """Whether a part of a state says, by `held(later)`, what a missing sample may change in it."""
    return hasattr(part, "held")


def _held(before: Any, later: Any) -> Any:
    return before.held(later) if _holds(before) else later
