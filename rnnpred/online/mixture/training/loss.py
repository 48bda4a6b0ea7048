"""What the gate is trained to minimise, over one short window of one stream of speech."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from rnnpred.checks import Scalar
from rnnpred.online.mixture.corrector import Corrected, Corrector, CorrectorState
from rnnpred.online.mixture.experts import Average
from rnnpred.online.scaling import SILENCE

WINDOW = 16
"""The samples through which one update's gradient flows."""

_USUAL_DECAY = 1 - WINDOW / 16_000

Window = Float[Array, " window"]


class Stream(NamedTuple):
    corrector: CorrectorState
    usual: Float[Array, " 2"]
    """Fading sums of the experts' error power and of 1, whose ratio is its mean over a second."""


def window_loss(
    corrector: Corrector, stream: Stream, averages: Average, deviations: Window
) -> tuple[Scalar, Stream, Scalar]:
    """The loss, the stream after the window, and the gain over the experts in dB."""
    state, (best, scale, _) = corrected(corrector, stream.corrector, averages, deviations)
    power, plain = (jnp.mean((deviations - y) ** 2) + SILENCE for y in (best, averages.prediction))
    usual = _USUAL_DECAY * stream.usual + jnp.stack([plain, jnp.ones_like(plain)])
    # One term is nearly linear in the power, as the gain is. The other is like the segmental gain.
    loss = 8 * jnp.log(power + 8 * usual[0] / usual[1]) + 0.25 * jnp.log(power + 0.25 * plain)
    ratio = jnp.clip(lax.stop_gradient(deviations - best), -1e3 * scale, 1e3 * scale) / scale
    student = jnp.log(scale) + 3.5 * jnp.log1p(ratio**2 / 6)
    return loss + 0.1 * student.mean(), Stream(state, usual), 10 * jnp.log10(plain / power)


def corrected(
    corrector: Corrector, state: CorrectorState, averages: Average, deviations: Window
) -> tuple[CorrectorState, Corrected]:
    """What `Mixture.step` does after the experts, a hop at a time.

    Gradients pass through the gate's own state alone. The rest would double their cost for nothing.
    """
    hop = corrector.pitch.hop

    def one_hop(state: CorrectorState, inputs: Any) -> tuple[CorrectorState, Corrected]:
        each = [jax.tree.map(lambda x, age=age: x[age], inputs) for age in range(hop)]
        state, outputs = corrector.refresh(state, each[0][0]), []
        for age, (average, deviation) in enumerate(each):
            state, output = corrector.step(state, average, jnp.int32(age), deviation)
            state = lax.stop_gradient(state)._replace(gate=state.gate, taps=state.taps)
            outputs.append(output)
        return state, jax.tree.map(lambda *x: jnp.stack(x), *outputs)

    inputs = jax.tree.map(lambda x: x.reshape(-1, hop, *x.shape[1:]), (averages, deviations))
    state, outputs = lax.scan(one_hop, state, inputs)
    return state, jax.tree.map(jnp.ravel, outputs)
