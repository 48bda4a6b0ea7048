"""Training the gate, by truncated backpropagation through many streams of speech at once."""

import os
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float

from rnnpred.checks import Scalar, real, seed_number, whole
from rnnpred.data.audio import Audio
from rnnpred.data.corpora import Utterance
from rnnpred.loops.kernel import wide_options
from rnnpred.loops.scan import scan_first
from rnnpred.online.leaves import cast
from rnnpred.online.mixture.experts import ExpertsState
from rnnpred.online.mixture.gate import Gate
from rnnpred.online.mixture.model import Mixture
from rnnpred.online.mixture.training import resuming
from rnnpred.online.mixture.training.excerpts import LENGTH, excerpts
from rnnpred.online.mixture.training.loss import WINDOW, Stream, window_loss
from rnnpred.online.precision import full_precision
from rnnpred.progress import Progress, reporting

HOPS = (2, 2, 4, 2, 2, 8, 2, 4)
"""The hops of successive updates, so that one gate serves them all. Each has its own streams."""

_WINDOWS = LENGTH // WINDOW
_MOST_EXCERPTS = 2**14
_KEPT_EVERY = 500

Streams = tuple[ExpertsState, Stream]


class _Training(NamedTuple):
    gate: Gate
    moments: Any
    streams: dict[int, Streams]
    """By hop."""


def train_gate(
    speech: Iterable[Utterance | Audio],
    start: Gate | None = None,
    *,
    steps: int = 1000,
    streams: int = 64,
    learning_rate: float = 1e-3,
    augment: bool = True,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Progress = None,
) -> Gate:
    """Train a gate for `preset("mixture", gate=...)`. The recordings are held in memory.

    Args:
        speech: A corpus, or recordings.
        start: The gate to go on from: by default the shipped one, or `Gate.untrained(key)`.
        steps: The updates, each of which sees 16 samples of every stream.
        streams: How many excerpts are predicted side by side.
        learning_rate: The peak rate of the Muon optimiser.
        augment: Vary the speed, bandwidth, microphone and noise. Otherwise the speech is only
            resampled to 16 kHz.
        seed: Decides the excerpts and their order.
        checkpoint: A file in which the training is kept every 500 steps. The same call carries on
            from it after an interruption, and ends with the same gate.
        progress: Whether to show a bar. A function is called instead, with each update's mean
            gain over the experts alone, in dB.
    """
    steps, streams = whole("steps", steps), whole("streams", streams)
    peak = float(real("learning_rate", learning_rate, "(0, inf)"))
    gate = cast(Mixture(gate=start).gate, jnp.float32)
    rng = np.random.default_rng(seed_number(seed))
    hops = np.resize(HOPS, steps)
    fresh = {hop: _fresh(Mixture(hop=hop)) for hop in set(hops.tolist())}
    count = min(streams * (2 * len(fresh) + steps // _WINDOWS), _MOST_EXCERPTS)
    pool = excerpts(speech, count, augment, rng).reshape(count * _WINDOWS, WINDOW)
    # All streams read on through the pool from evenly spread places, out of step with each other.
    places = np.arange(streams) * (len(pool) // streams) + rng.integers(_WINDOWS, size=streams)
    offsets = _offsets(hops)

    carried = jax.tree.map(lambda x: np.repeat(x[None], streams, 0), jax.device_get(fresh))
    training = _Training(gate, jax.device_get(cast(_optimiser().init(gate), jnp.float32)), carried)
    done, path = 0, None if checkpoint is None else Path(checkpoint)
    job = resuming.fingerprint((gate, pool, steps, streams, peak)) if path else ""
    if path and path.exists():
        done, training = resuming.read(path, job, training)
    gate, moments, carried = jax.tree.map(jnp.array, training)
    with reporting(progress, steps - done, "step") as report:
        for step in range(done, steps):
            hop, at = int(hops[step]), (places + offsets[step]) % len(pool)
            rate = np.float32(peak * min((step + 1) / (steps // 20 + 1), 1 - step / steps))
            gate, moments, carried[hop], gain = _compiled()(
                hop, gate, moments, carried[hop], at % _WINDOWS == 0, pool[at], rate
            )
            if path and ((step + 1) % _KEPT_EVERY == 0 or step + 1 in (1, steps)):
                resuming.write(path, job, step + 1, _Training(gate, moments, carried))
            report(jax.block_until_ready(gain))
    return gate


def _offsets(hops: np.ndarray) -> np.ndarray:
    """How far each update's streams are from their places. One hop's follow another's."""
    return np.argsort(np.argsort(hops, kind="stable"))


def _fresh(model: Mixture) -> Streams:
    state = model.init()
    return cast((state.experts, Stream(state.corrector, jnp.zeros(2))), jnp.float32)


def _optimiser() -> optax.GradientTransformation:
    """At a learning rate of 1."""
    muon = optax.contrib.muon(1.0, weight_decay=0.02)
    return optax.chain(optax.zero_nans(), optax.clip_by_global_norm(0.3), muon)


@cache
def _compiled() -> Any:
    return jax.jit(_update, static_argnums=0, donate_argnums=3, compiler_options=wide_options())


@full_precision
def _update(
    hop: int,
    gate: Any,
    moments: Any,
    carried: Streams,
    restart: Bool[Array, " streams"],
    samples: Float[Array, "streams window"],
    rate: Scalar,
) -> tuple[Gate, Any, Streams, Scalar]:
    model = cast(Mixture(gate=gate, hop=hop), jnp.float32)

    def expert_step(state: ExpertsState, sample: Scalar) -> tuple[ExpertsState, Any]:
        state, *outputs = model.experts.step(state, sample)
        return state, outputs

    @jax.vmap
    def linear(carried: Streams, restart: Array, samples: Array) -> tuple[Any, Stream]:
        experts, stream = jax.tree.map(partial(jnp.where, restart), _fresh(model), carried)
        return scan_first(expert_step, experts, samples, WINDOW), stream

    (experts, inputs), streams = linear(carried, restart, samples)

    def loss(gate: Gate) -> tuple[Scalar, Any]:
        corrector = eqx.tree_at(lambda part: part.gate, model.corrector, gate)
        losses, *rest = jax.vmap(partial(window_loss, corrector))(streams, *inputs)
        return losses.mean(), rest

    slope, (streams, gains) = jax.grad(loss, has_aux=True)(gate)
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        change, moments = _optimiser().update(slope, moments, gate)
    gate = jax.tree.map(lambda x, dx: x + rate * dx.astype(x.dtype), gate, change)
    return gate, moments, (experts, streams), gains.mean()
