"""The trained part: a recurrent network that weighs corrections and steers the attention."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from safetensors.numpy import load_file

from rnnpred.checks import Scalar
from rnnpred.online.mixture.experts import EXPERTS
from rnnpred.online.mixture.pitch import CHANNELS, HEADS, SHARPEST, SIDE, SPANS, Query

SHIPPED = Path(__file__).with_name("gate.safetensors")

REGRESSORS = EXPERTS + 3 * HEADS
"""The experts' disagreements, and the three middle taps of each head."""
RECENT = 16
"""How many of the latest samples and residuals the gate reads."""
LATEST = 4
"""How many of the latest errors it reads."""
CORRECTIONS = REGRESSORS + 1 + (2 * SIDE - 1) * HEADS + 1
"""The regressors, the regression, each head's outer taps and innovation, and the fallback."""
TERMS = CORRECTIONS + RECENT // 2
"""What the gate weighs: the corrections, recent residuals and a constant."""

_FEATURES = CORRECTIONS + TERMS + 2 * (RECENT + LATEST + HEADS) + 3 * len(SPANS) + EXPERTS + 1
_FRESH = TERMS + LATEST + 2
_MEMORY, _WIDTH, _CONTEXT = 32, 160, 48
_OUTPUTS = 48
"""The terms' weights, the scale, and two unused ones that fill the last vector register."""


class GateState(NamedTuple):
    """What the recurrent layers gave at the start of this hop."""

    memory: Float[Array, " memory"]
    query: Query
    outputs: Float[Array, " outputs"]
    context: Float[Array, " context"]


class Gate(eqx.Module):
    """A recurrent network that runs once a hop, and a small one that adjusts it at each sample.

    The first has three dense layers, of which the last also updates a gated memory. The second
    has one hidden layer, whose bias is the first's `context`.

    Example:
        >>> import jax, rnnpred as rp
        >>> rp.preset("mixture", gate=rp.Gate.untrained(jax.random.key(0))).gate.middle.shape
        (160, 160)
    """

    first: Float[Array, "features+memory width"]
    first_bias: Float[Array, " width"]
    middle: Float[Array, "width width"]
    middle_bias: Float[Array, " width"]
    last: Float[Array, "width all_outputs"]
    last_bias: Float[Array, " all_outputs"]
    fresh: Float[Array, "fresh context"]
    adjustment: Float[Array, "context outputs"]

    @classmethod
    def shipped(cls) -> Gate:
        """The gate that `scripts/train_gate.py` made."""
        return cls(**{name: jnp.asarray(x, float) for name, x in _shipped().items()})

    @classmethod
    def untrained(cls, key: PRNGKeyArray) -> Gate:
        """A gate that corrects nothing, and whose heads start on different channels."""
        draw = jax.nn.initializers.lecun_normal()
        first, middle, candidate, context, fresh = jax.random.split(key, 5)
        focus = np.full((HEADS, CHANNELS), -3.5)
        focus[range(HEADS), [2, 6, 5, 1]] = -0.7
        update = np.linspace(-3.5, 1.5, _MEMORY)
        bias = np.r_[update, np.zeros(_MEMORY), focus.ravel(), np.zeros(_OUTPUTS + _CONTEXT)]
        last = jnp.zeros((_WIDTH, len(bias)))
        last = last.at[:, _MEMORY : 2 * _MEMORY].set(0.5 * draw(candidate, (_WIDTH, _MEMORY)))
        return cls(
            draw(first, (_FEATURES + _MEMORY, _WIDTH)),
            jnp.zeros(_WIDTH),
            draw(middle, (_WIDTH, _WIDTH)),
            jnp.zeros(_WIDTH),
            last.at[:, -_CONTEXT:].set(0.5 * draw(context, (_WIDTH, _CONTEXT))),
            jnp.asarray(bias, float),
            draw(fresh, (_FRESH, _CONTEXT)),
            jnp.zeros((_CONTEXT, _OUTPUTS)),
        )

    def init(self) -> GateState:
        query = jnp.ones((HEADS, CHANNELS))
        return GateState(jnp.zeros(_MEMORY), query, jnp.zeros(_OUTPUTS), jnp.zeros(_CONTEXT))

    def step(self, state: GateState, features: Float[Array, " features"]) -> GateState:
        """Run the recurrent layers."""
        inputs = jnp.concatenate([features, state.memory])
        hidden = jax.nn.silu(inputs @ self.first + self.first_bias)
        hidden += jax.nn.silu(hidden @ self.middle + self.middle_bias)
        cuts = np.cumsum([_MEMORY, _MEMORY, HEADS * CHANNELS, _OUTPUTS])
        update, candidate, focus, *rest = jnp.split(hidden @ self.last + self.last_bias, cuts)
        memory = state.memory + jax.nn.sigmoid(update) * (jnp.tanh(candidate) - state.memory)
        odds = jnp.exp(jnp.minimum(focus, 10)).reshape(HEADS, CHANNELS)
        return GateState(memory, SHARPEST * odds / (1 + odds.sum(1, keepdims=True)), *rest)

    def weigh(
        self, state: GateState, fresh: Float[Array, " fresh"]
    ) -> tuple[Float[Array, " terms"], Scalar]:
        """The weight of each term at this sample, and the log of a factor on the error's scale."""
        outputs = state.outputs + jax.nn.silu(fresh @ self.fresh + state.context) @ self.adjustment
        return 0.1 * outputs[:TERMS], 0.3 * outputs[TERMS]


@cache
def _shipped() -> dict[str, np.ndarray]:
    return load_file(SHIPPED)
