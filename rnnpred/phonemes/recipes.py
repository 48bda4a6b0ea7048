"""How each kind of network is trained, and for how long."""

import math
from typing import NamedTuple

import optax
import optax.contrib

from rnnpred.phonemes.augmentation import Augmentation

EPOCHS = 20
"""The steps are divided into this many epochs or more, each followed by validation."""
_USUAL_SECONDS, _GROWTH = 200, 0.6
_LARGEST_POOL = 2**17  # frames: 22 minutes


class Recipe(NamedTuple):
    """Each step draws `batch` stretches of `frames` frames for each of the networks."""

    networks: int
    steps: int
    """For a corpus of 200 s."""
    batch: int
    frames: int
    learning_rate: float
    weight_decay: float
    reuse: float
    """How often a network draws a frame before new degraded speech is made, which takes time."""
    augmentation: Augmentation
    no_speech: float = 0.1
    """The share of recordings that are followed by one of hiss, room tone or digital silence."""


_PROBE = Recipe(3, 400, 24, 48, 0.015, 0.15, 3.6, Augmentation(0, 0, 0, 0, 0.5))
RECIPES = {
    "whisper": _PROBE,
    "whisper-base": _PROBE,
    "conv": Recipe(4, 2400, 16, 96, 0.015, 0.1, 3, Augmentation(0.2, 0.04, 0.3, 0.1, 0.3)),
    # It hears only 120 ms, so it needs more examples to tell a hum from a vowel.
    "paper": Recipe(1, 1000, 24, 64, 0.03, 0.02, 3, Augmentation(0.2, 0.04, 0.3, 0.1, 0.0), 0.2),
}


class Plan(NamedTuple):
    """The length of a training run, and the pools of speech that it goes through."""

    epochs: int
    steps: int
    """In an epoch."""
    pools: int
    pool_frames: int


def plan(recipe: Recipe, steps: int | None, seconds: float, hop: float) -> Plan:
    """For a corpus of so many seconds. Unless the steps are too few, all of it is used."""
    per_step, frames = recipe.batch * recipe.frames, seconds / hop
    if steps is None:
        grown = recipe.steps * (seconds / _USUAL_SECONDS) ** _GROWTH
        steps = round(max(grown, 2 * frames / per_step, 3 * EPOCHS))
    drawn = steps * per_step
    fresh = max(drawn / recipe.reuse, min(1.1 * frames, drawn))
    pools = math.ceil(fresh / _LARGEST_POOL)
    epochs = max(EPOCHS, pools)
    return Plan(epochs, max(steps // epochs, 1), pools, 2 * math.ceil(fresh / pools / 2))


def optimiser(recipe: Recipe, steps: int) -> optax.GradientTransformation:
    """Muon, whose orthogonalised steps suit these few, small matrices: Adam needs more steps."""
    schedule = optax.warmup_cosine_decay_schedule(0, recipe.learning_rate, steps // EPOCHS, steps)
    muon = optax.contrib.muon(
        schedule, ns_steps=3, weight_decay=recipe.weight_decay, consistent_rms=0.2
    )
    return optax.chain(optax.clip_by_global_norm(1.0), muon)
