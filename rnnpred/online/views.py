"""One sample as a learner's cell and rule see it, under each kind of scaling."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from rnnpred.checks import Scalar
from rnnpred.online.cells.base import Past, Weights
from rnnpred.online.rules.base import Rule, checked_update
from rnnpred.online.scaling import huber_root
from rnnpred.online.settling import MEAN_WINDOW, Settled, SettlingLevel, TapMeans
from rnnpred.online.taps import Taps


class View(NamedTuple):
    """The conversions between the signals' units and the cell's, for one step."""

    past: Past
    """What the cell reads."""
    target: Scalar
    """What it should put out."""
    remembered: Scalar
    """The sample as the delay line keeps it."""
    prediction: Callable[[Scalar], Scalar]
    """From the cell's output. It does not depend on the sample."""
    residual: Callable[[Scalar], Scalar]
    """From the cell's output, in the signal's unit."""
    weigh: Callable[[Scalar], tuple[Scalar, Any]]
    """From the cell's error, the root of its weight and the scaling's next state."""
    update: Callable[[Rule, Any, Weights, Scalar, Weights], tuple[Weights, Any]] = checked_update
    carried: Callable[[Weights], Weights] = lambda weights: weights
    """The weights to predict with, from those that the last step left."""


def running_view(scaling: Any, level: Any, past: Past, sample: Scalar) -> View:
    """Under a `RunningLevel`, or no scaling."""
    mean, unit = scaling.mean_and_unit(level)
    deviation, later = scaling.update(level, sample)
    return View(
        past * (1 / unit),
        deviation * (1 / unit),
        deviation,
        prediction=lambda output: scaling.limit(level, mean + unit * output),
        residual=lambda output: deviation - unit * output,
        weigh=lambda error: (
            huber_root(error, scaling.knee),
            scaling.track_error(later, unit * error),
        ),
    )


def settled_view(
    scaling: SettlingLevel, level: Any, taps: Taps, past: Past, sample: Scalar, inputs: Any
) -> View:
    """Under a `SettlingLevel`, for a cell whose weights hold only in the scaled units."""
    before, after = level.desired, scaling.widen(level.desired, sample)
    sources = level.inputs and scaling.widen(level.inputs, jnp.reshape(inputs, -1))
    centres = taps.each(before.centre, sources and sources.centre)
    gains = taps.each(scaling.gain(before), sources and scaling.gain(sources))
    reach = (1 + scaling.slack) * scaling.spread  # only the zeros before the start lie beyond it
    target = (sample - after.centre) * scaling.gain(after)

    def weigh(error: Scalar) -> tuple[Scalar, Settled]:
        weight, fit = scaling.weigh(level.fit, error, target)
        return weight, Settled(after, sources, fit)

    def update(
        rule: Rule, state: Any, weights: Weights, error: Scalar, gradient: Weights
    ) -> tuple[Weights, Any]:
        # What the rule learned in other units would hold the weights to a wrong answer.
        renewed = after.radius != before.radius
        if sources is not None:
            renewed |= jnp.any(sources.radius != level.inputs.radius)
        change, state = checked_update(rule, state, weights, error, gradient)
        return change, jax.tree.map(partial(jnp.where, renewed), rule.init(weights), state)

    return View(
        jnp.clip((past - centres) * gains, -reach, reach),
        target,
        jnp.asarray(sample),
        prediction=lambda output: before.centre + scaling.unit(before) * output,
        residual=lambda output: sample - after.centre - scaling.unit(after) * output,
        weigh=weigh,
        update=update,
    )


def linear_view(
    scaling: SettlingLevel, level: Any, taps: Taps, past: Past, sample: Scalar, learning: bool
) -> View:
    """Under a `SettlingLevel`, for a linear filter, which a change of units need not disturb.

    The desired signal and each tap lose their running means. All are averaged at one rate, so a
    linear system holds exactly between what remains, and only the offsets are gone.
    """
    means, offset = level.tap_means, level.desired.centre
    count, is_excited = _count_for_means(level, taps, past)
    rate = jnp.where(is_excited & learning, 1 / count, 0)
    centred, target = past - means.values, sample - offset
    means = TapMeans(means.values + rate * centred, jnp.where(rate > 0, count, means.sample_count))
    desired = scaling.widen_about_mean(level.desired, sample, rate)
    sources = level.inputs and scaling.widen_about_mean(level.inputs, taps.get_inputs(past), rate)
    gain, unit = scaling.gain(desired), scaling.unit(desired)
    gains = taps.each(gain, sources and scaling.gain(sources))[None]

    def weigh(error: Scalar) -> tuple[Scalar, Settled]:
        weight, fit = scaling.weigh(level.fit, gain * error, gain * target)
        return jnp.where(is_excited, weight * (1 - rate), 0), Settled(desired, sources, fit, means)

    def update(
        rule: Rule, state: Any, weights: Weights, error: Scalar, gradient: Weights
    ) -> tuple[Weights, Any]:
        units = taps.each(unit, sources and scaling.unit(sources))[None]
        scaled = weights * units * gain, gain * error, gains * gradient
        change, state = checked_update(rule, state, *scaled)
        return change * gains * unit, state

    def carried(weights: Weights) -> Weights:
        # Weights that were fitted to a faint input, and explain nothing, can be huge. They shrink
        # as the input's peak grows, or its first loud sound would come out amplified.
        if sources is None:
            return weights
        shrinks = level.fit.is_poor & (level.inputs.radius > 0)
        ratio = level.inputs.radius / jnp.where(shrinks, sources.radius, 1)
        return weights * taps.each(jnp.ones_like(gain), jnp.where(shrinks, ratio, 1))[None]

    return View(
        centred,
        target,
        jnp.asarray(sample),
        prediction=lambda y: offset + y,
        residual=lambda y: target - y,
        weigh=weigh,
        update=update,
        carried=carried,
    )


def _count_for_means(level: Any, taps: Taps, past: Past) -> tuple[Scalar, Bool[Array, ""]]:
    """Return how many samples the means cover with this one, and whether to learn from it."""
    ranges = [r for r in (taps.own and level.desired, level.inputs) if r]
    has_offset = jnp.hstack([jnp.abs(r.centre) > r.radius for r in ranges])
    # Beside a large offset, the zeros that the delay line starts with are no samples.
    is_filling = jnp.any(has_offset & (taps.get_oldest(past) == 0))
    count = jnp.where(is_filling, 1, jnp.minimum(level.tap_means.sample_count + 1, MEAN_WINDOW))
    # Inputs that have fallen silent say nothing about the system, however loud the near end is.
    has_varied = level.inputs is not None and jnp.any(level.inputs.radius > 0)
    return count, ~((past @ past == 0) & has_varied)
