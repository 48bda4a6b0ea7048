"""Training any Equinox model with Optax: compiled epochs, early stopping, many seeds at once."""

import itertools
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from rnnpred.checks import Scalar, whole
from rnnpred.progress import Progress, reporting


class DivergenceWarning(RuntimeWarning):
    """Some of the runs of `fit` failed, and the others went on."""


@dataclass(frozen=True, eq=False)
class Fit:
    """What `fit` returns. It unpacks as `model, errors`.

    With several keys, each array has the runs on its first axis.
    """

    model: Any
    """The model of the epoch with the lowest validation error, or else of the last epoch."""
    errors: Float[np.ndarray, "*runs epochs+1"]
    """The validation error before training and after each epoch; NaN once a run has stopped."""
    losses: Float[np.ndarray, "*runs epochs"]
    """The mean training loss of each epoch; NaN once a run has stopped."""
    diverged: Bool[np.ndarray, " *runs"]
    """Whether a run failed. Its model is then the best from before the epoch in which it did."""

    def __getitem__(self, index: int) -> Any:
        return (self.model, self.errors)[index]


class _Run(NamedTuple):
    weights: Any
    optimiser: optax.OptState
    best: Any
    best_error: Scalar
    stale: Array
    fixed: Any
    failed_step: Int[Array, ""]
    """The first step whose loss or weights were not finite, counting from 1; otherwise 0."""


def fit(
    model: Any,
    loss: Callable[[Any, Any, PRNGKeyArray], Scalar],
    data: Any,
    optimiser: optax.GradientTransformation,
    key: PRNGKeyArray,
    *,
    epochs: int,
    steps: int = 1,
    validate: Callable[[Any, Any], Scalar] | None = None,
    patience: int | None = None,
    progress: Progress = None,
) -> Fit:
    """Minimise `loss(model, data, key)`, which draws its own batch, `steps` times an epoch.

    Args:
        model: Any pytree. Its floating-point arrays are trained.
        loss: Gives a number to minimise.
        data: Any pytree of arrays. It is put on the device once, and shared by all runs.
            Data too large for memory can be an iterator, which gives each epoch its own.
        optimiser: From Optax.
        key: One key, or a 1-D array of them for as many runs at once. The model's arrays then have
            the runs on their first axis, as `eqx.filter_vmap(make_model)(keys)` makes them. No run
            affects another.
        epochs: The most epochs. Each is one compiled call.
        steps: The optimiser's steps in an epoch.
        validate: `validate(model, data)` gives the error by which the best epoch is chosen.
        patience: Stop a run after this many epochs without a lower validation error.
        progress: Whether to show a bar, or a function to call with each epoch's validation error,
            or with its training loss if there is no `validate`.

    Returns:
        `.model`, from the best epoch; `.errors`, the validation error before training and after
        each epoch; `.losses`, the mean training loss of each epoch; and `.diverged`.

    Raises:
        ValueError: If the loss or a weight becomes NaN or infinite, or if `validate` never gives a
            number. The message names the step. If only some of several runs fail, those stop with
            a `RuntimeWarning` and are marked in `.diverged`.

    Example:
        >>> import jax, jax.numpy as jnp, optax, rnnpred as rp
        >>> def loss(w, target, key):
        ...     return (w - target) ** 2
        >>> fitted = rp.fit(jnp.zeros(()), loss, 3.0, optax.sgd(0.5), jax.random.key(0), epochs=2)
        >>> float(fitted.model)
        3.0
    """
    epochs, steps = whole("epochs", epochs), whole("steps", steps)
    patience = None if patience is None else whole("patience", patience)
    weights, rest = eqx.partition(model, eqx.is_inexact_array)
    # Arrays that are not trained, such as indices, have the runs on their first axis too.
    fixed, rest = eqx.partition(rest, eqx.is_array if key.ndim else False)
    limit = epochs if patience is None or validate is None else patience

    def error_of(weights: Any, fixed: Any, data: Any) -> Scalar:
        if validate is None:
            return jnp.array(jnp.nan)
        return validate(eqx.combine(weights, fixed, rest), data)

    def start(arrays: tuple[Any, Any], data: Any) -> _Run:
        weights, fixed = arrays
        error = error_of(weights, fixed, data)
        return _Run(
            weights, optimiser.init(weights), weights, error, jnp.int32(0), fixed, jnp.int32(0)
        )

    def epoch(state: tuple[_Run, PRNGKeyArray], inputs: tuple[Any, Array]) -> tuple[Any, Any]:
        (run, key), (data, first_step) = state, inputs
        loss_and_gradient = jax.value_and_grad(
            lambda weights, key: loss(eqx.combine(weights, run.fixed, rest), data, key)
        )

        def step(carry: tuple[Any, Any], key: PRNGKeyArray) -> tuple[tuple[Any, Any], Any]:
            weights, moments = carry
            value, gradient = loss_and_gradient(weights, key)
            with jax.numpy_dtype_promotion("standard"):  # Optax mixes floats with its step count
                change, moments = optimiser.update(gradient, moments, weights)
            updated = optax.apply_updates(weights, change)
            is_finite = _stay_finite(weights, updated) & (
                jnp.isfinite(value) | _skips_nans(moments)
            )
            return (updated, moments), (value, is_finite)

        keys = jax.random.split(key, steps + 1)
        (weights, moments), (values, is_finite) = jax.lax.scan(
            step, (run.weights, run.optimiser), keys[1:]
        )
        is_active = run.stale < limit
        fails = is_active & ~is_finite.all()
        failed_step = jnp.where(
            fails, first_step + jax.lax.argmin(is_finite, 0, jnp.int32), run.failed_step
        )
        is_active &= ~fails
        error = jnp.where(is_active, error_of(weights, run.fixed, data), jnp.nan)
        mean_loss = jnp.where(is_active, jnp.mean(values, where=jnp.isfinite(values)), jnp.nan)
        # An error that was undefined before training must not stay the best.
        to_beat = jnp.where(jnp.isnan(run.best_error), jnp.inf, run.best_error)
        better = is_active if validate is None else error < to_beat
        best, best_error = jax.tree.map(
            lambda new, old: jnp.where(better, new, old),
            (weights, error),
            (run.best, run.best_error),
        )
        stale = jnp.where(fails, limit, jnp.where(better, 0, run.stale + 1))
        run = _Run(weights, moments, best, best_error, stale, run.fixed, failed_step)
        return (run, keys[0]), (error, mean_loss)

    def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
        return jax.jit(jax.vmap(function, (0, None)) if key.ndim else function)

    stream = data if isinstance(data, Iterator) else itertools.repeat(jax.device_put(data))
    with reporting(progress, epochs, "epoch") as report:
        data = jax.device_put(next(stream))
        state, advance = (compiled(start)((weights, fixed), data), key), compiled(epoch)
        errors, losses = [np.asarray(state[0].best_error)], []
        while True:
            state, (error, mean_loss) = advance(state, (data, np.int32(len(losses) * steps + 1)))
            errors.append(np.asarray(error))
            losses.append(np.asarray(mean_loss))
            report(losses[-1] if validate is None else errors[-1])
            if len(losses) == epochs or np.asarray(state[0].stale).min() >= limit:
                break
            del data  # before the next is made
            data = jax.device_put(next(stream))
    errors, losses = np.stack(errors, axis=-1), np.stack(losses, axis=-1)
    is_unscored = ~np.isfinite(errors[..., 1:]).any(axis=-1) & (validate is not None)
    diverged = _report_failures(np.asarray(state[0].failed_step), is_unscored, steps)
    return Fit(eqx.combine(state[0].best, fixed, rest), errors, losses, diverged)


def _stay_finite(weights: Any, updated: Any) -> Bool[Array, ""]:
    """Return whether each weight is finite, or an infinite setting that has not changed."""
    flags = jax.tree.map(
        lambda old, new: jnp.all(jnp.isfinite(new) | (new == old)), weights, updated
    )
    return jax.tree.reduce(jnp.logical_and, flags, jnp.array(True))


def _skips_nans(state: optax.OptState) -> bool:
    """Return whether the optimiser itself discards the gradient of a loss that is NaN."""

    def is_guard(node: Any) -> bool:
        return isinstance(node, optax.ApplyIfFiniteState | optax.ZeroNansState)

    return any(map(is_guard, jax.tree.leaves(state, is_guard)))


def _report_failures(
    failed_steps: Int[np.ndarray, " *runs"], is_unscored: Bool[np.ndarray, " *runs"], steps: int
) -> Bool[np.ndarray, " *runs"]:
    """Return which runs failed. Raise an error if all did, and warn if some did."""
    diverged = np.asarray((failed_steps > 0) | is_unscored)
    if not diverged.any():
        return diverged
    indices = np.flatnonzero(diverged)
    step = failed_steps.flat[indices[0]]
    message = "validate returned NaN or infinity after every epoch"
    if step:
        message = (
            f"the loss or a weight became NaN or infinite at step {step}, in epoch "
            f"{(step - 1) // steps + 1}; lower the learning rate, or skip such batches with "
            "optax.apply_if_finite"
        )
    if diverged.ndim:
        message = f"{len(indices)} of {diverged.size} runs failed; in run {indices[0]}, {message}"
    if diverged.all():
        raise ValueError(message)
    warnings.warn(message, DivergenceWarning, stacklevel=3)
    return diverged
