"""Fitting a detector's networks to pools of frames."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rnnpred.checks import Scalar
from rnnpred.head import Head
from rnnpred.phonemes import blocks
from rnnpred.phonemes.augmentation import Pool, draw
from rnnpred.phonemes.detector import estimate, new_networks
from rnnpred.phonemes.networks import Network
from rnnpred.phonemes.pools import Source, Table
from rnnpred.phonemes.recipes import Plan, Recipe, optimiser
from rnnpred.progress import Progress
from rnnpred.training import fit

_HELD_OUT = 0.1


class _Data(NamedTuple):
    pool: Table
    held_out: Int[np.ndarray, "networks 2"]
    """For each network, the first frame of the pool that it does not train on, and how many."""
    validation: Table
    """With the networks on the first axis."""


class _Member(eqx.Module):
    network: Network
    number: Int[Array, ""]


def learn(
    source: Source, kind: str, recipe: Recipe, plan: Plan, seed: int, progress: Progress
) -> tuple[Network, Array, Array, Head]:
    """The trained networks, the mean and deviation that standardise their inputs, and the head."""
    rng = np.random.default_rng(seed % 2**64)
    held_out = folds(max(source.groups.values()) + 1, recipe.networks)
    validation = Table(
        *map(np.stack, zip(*(source.validation(fold, rng) for fold in held_out), strict=True))
    )
    pools = source.pools(plan.pool_frames, rng)
    first = [next(pools)]
    mean, deviation = _moments(first[0][0].inputs)
    head = _head(first[0][0].targets)

    def standardise(table: Table) -> Table:
        np.divide(np.subtract(table.inputs, mean, out=table.inputs), deviation, out=table.inputs)
        return table

    def epochs() -> Iterator[_Data]:
        standardise(validation)
        for share in np.array_split(range(plan.epochs), plan.pools):
            pool, groups = first.pop() if first else next(pools)
            data = _Data(standardise(pool), spans(groups, held_out), validation)
            yield from [jax.device_put(data)] * len(share)
            del pool, data

    keys = jax.random.split(jax.random.key(seed), (2, recipe.networks))
    networks = new_networks(kind, len(mean), len(source.classes), keys[0])
    trained = fit(
        _Member(networks, jnp.asarray(np.arange(recipe.networks, dtype=np.int32))),
        partial(_loss, head, recipe),
        epochs(),
        optimiser(recipe, plan.epochs * plan.steps),
        keys[1],
        epochs=plan.epochs,
        steps=plan.steps,
        validate=partial(_validation_error, head),
        progress=progress,
    )
    if trained.diverged.any():
        raise ValueError(
            f"training failed for {trained.diverged.sum()} of {recipe.networks} networks"
        )
    return trained.model.network, jnp.asarray(mean), jnp.asarray(deviation), head


def folds(groups: int, networks: int) -> list[range]:
    """For each network, a run of a tenth of the groups. The runs are evenly spaced."""
    width = max(round(_HELD_OUT * groups), 1)
    firsts = np.linspace(0, groups - width, networks).round().astype(int)
    return [range(first, first + width) for first in firsts]


def spans(groups: Int[np.ndarray, " frames"], folds: list[range]) -> Int[np.ndarray, "folds 2"]:
    """Each fold's first frame and length. A fold that fills a tiny pool is not held out."""
    first, end = np.searchsorted(groups, [(fold.start, fold.stop) for fold in folds]).T
    return np.stack([first, (end - first) % len(groups)], 1).astype(np.int32)


def _moments(inputs: Float[np.ndarray, "rows width"]) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of each column, over an even sample of the rows."""
    sample = inputs[:: 1 + len(inputs) // 10_000].astype(float)
    # A band above the recordings' bandwidth barely varies.
    return sample.mean(0).astype(np.float32), np.maximum(sample.std(0), 0.1).astype(np.float32)


def _head(targets: Float[np.ndarray, "frames phones"]) -> Head:
    """The head that just holds the labelled blocks, or an even sample of them if there are many."""
    labelled = np.concatenate([[0], np.cumsum(~np.isnan(targets[:, 0]))])
    (starts,) = np.nonzero(labelled[blocks.SIZE :] - labelled[: -blocks.SIZE] == blocks.SIZE)
    if not len(starts):
        raise ValueError(f"the labels never cover {blocks.SIZE} frames in a row")
    index = starts[:: 1 + len(starts) // 5000, None] + np.arange(blocks.SIZE)
    # Cross-entropy needs no margin, and one would blur the rare phones into the background.
    return Head.fit(targets[index].swapaxes(1, 2), "haar", blocks.LEVELS, margin=0)


def _loss(head: Head, recipe: Recipe, member: _Member, data: _Data, key: PRNGKeyArray) -> Scalar:
    """The cross-entropy of the sigmoids against the scaled coefficients of the targets."""
    inputs, targets = map(jnp.asarray, data.pool)
    first, count = jnp.asarray(data.held_out)[member.number]
    pool = Pool(inputs, targets, first + count, len(targets) - count)

    def of_stretch(key: PRNGKeyArray) -> Scalar:
        stretch, dropout = jax.random.split(key)
        x, y = draw(pool, recipe.frames, recipe.augmentation, stretch)
        inside = slice(2, -2)  # the blocks that do not hang over an end
        raw, target = member.network(x, dropout)[inside], blocks.cut(y).swapaxes(1, 2)[inside]
        known = ~jnp.isnan(target[:, :1]).any(2, keepdims=True)
        # Sped-up speech can be steeper than the head's range.
        coefficients = jnp.clip(head.encode(jnp.where(known, target, 0)), 0, 1)
        entropy = optax.sigmoid_binary_cross_entropy(raw, coefficients)
        return jnp.where(known, entropy, 0).sum(1).mean()

    return jax.vmap(of_stretch)(jax.random.split(key, recipe.batch)).mean()


def _validation_error(head: Head, member: _Member, data: _Data) -> Scalar:
    """The squared error of P per labelled frame of the held-out speech."""
    inputs, targets = (jnp.asarray(table)[member.number] for table in data.validation)
    return jnp.nanmean(jnp.sum((estimate(member.network, head, inputs) - targets) ** 2, axis=-1))
