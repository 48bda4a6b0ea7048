"""The detector's networks. Each maps frames to a block of raw outputs per phone, for a `Head`."""

import math
from collections.abc import Sequence
from typing import Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from rnnpred.phonemes import blocks
from rnnpred.phonemes.features import Features

Rows = Float[Array, "rows width"]
Raw = Float[Array, "blocks phones size"]

REACH = 24
"""No network's answer for a frame depends on frames further away than this."""

_WINDOW, _HIDDEN = 12, 256
_PATCH_FRAMES, _PATCH_BANDS, _FILTERS = 6, 8, 32
_WIDTH, _DILATIONS, _DROPOUT = 128, (1, 2, 4, 1), 0.2
_PROBE_LAYERS = 2


class Network(Protocol):
    """The number of frames is a multiple of 8. A key switches on dropout, if there is any."""

    def __init__(self, bands: int, phones: int, key: PRNGKeyArray): ...
    def __call__(self, x: Features, key: PRNGKeyArray | None = None) -> Raw: ...


class Dense(eqx.Module):
    """A linear layer over rows, which starts by multiplying their size by `gain`."""

    weight: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]

    def __init__(self, inputs: int, outputs: int, gain: float, key: PRNGKeyArray):
        self.weight = (
            gain / math.sqrt(inputs) * jax.random.normal(key, (inputs, outputs), "float32")
        )
        self.bias = jnp.zeros(outputs, "float32")

    def __call__(self, x: Rows) -> Rows:
        return x @ self.weight + self.bias[None]


class BlockPerceptron(eqx.Module):
    """The paper's network: one hidden layer of sigmoids, which reads a window of 12 frames."""

    hidden: Dense
    output: Dense

    def __init__(self, bands: int, phones: int, key: PRNGKeyArray):
        first, second = jax.random.split(key)
        self.hidden = Dense(_WINDOW * bands, _HIDDEN, 2.0, first)
        self.output = Dense(_HIDDEN, phones * blocks.SIZE, 0.1, second)

    def __call__(self, x: Features, key: PRNGKeyArray | None = None) -> Raw:
        windows = jax.lax.collapse(blocks.cut(x, _WINDOW), 1)
        # Centring the hidden layer changes only what the output biases mean, and speeds learning.
        return _by_phone(self.output(jax.nn.sigmoid(self.hidden(windows)) - 0.5))


class Convolutional(eqx.Module):
    """Filters that slide over time and frequency, then residual dilated convolutions in time."""

    local: Dense
    entry: Dense
    layers: list[Dense]
    output: Dense

    def __init__(self, bands: int, phones: int, key: PRNGKeyArray):
        if bands < _PATCH_BANDS + 3:
            raise ValueError(f"conv needs {_PATCH_BANDS + 3} bands or more; got {bands}")
        local, entry, output, *layers = jax.random.split(key, 3 + len(_DILATIONS))
        pooled = len(_patch_starts(bands)) // 2 * _FILTERS
        self.local = Dense(_PATCH_FRAMES * _PATCH_BANDS, _FILTERS, 1.4, local)
        self.entry = Dense(pooled + blocks.STRIDE * bands, _WIDTH, 1.0, entry)
        self.layers = [Dense(3 * _WIDTH, _WIDTH, 0.7, k) for k in layers]
        self.output = Dense(_WIDTH, phones * blocks.SIZE, 0.1, output)

    def __call__(self, x: Features, key: PRNGKeyArray | None = None) -> Raw:
        count = len(_DILATIONS) + 2
        first, last, *keys = [None] * count if key is None else jax.random.split(key, count)
        # Convolutions are written as products, whose gradients XLA computes far faster on a CPU.
        windows = blocks.cut(x, _PATCH_FRAMES)
        rows, starts = len(windows), _patch_starts(x.shape[1])
        patches = jnp.stack([windows[..., i : i + _PATCH_BANDS] for i in starts], axis=1)
        local = jax.nn.relu(self.local(patches.reshape(rows * len(starts), -1)))
        pairs = local.reshape(rows, -1, 2, _FILTERS)
        pooled = jnp.maximum(pairs[:, :, 0], pairs[:, :, 1]).reshape(rows, -1)
        h = self.entry(jnp.hstack([_dropout(pooled, _DROPOUT / 2, first), x.reshape(rows, -1)]))
        return _by_phone(self.output(_activate(_residual(self.layers, h, keys), last)))


class Probe(eqx.Module):
    """Reads an encoder's steps, one for each block: a projection, then convolutions in time."""

    entry: Dense
    layers: list[Dense]
    output: Dense

    def __init__(self, bands: int, phones: int, key: PRNGKeyArray):
        entry, output, *layers = jax.random.split(key, 2 + _PROBE_LAYERS)
        self.entry = Dense(bands, _WIDTH, 1.0, entry)
        self.layers = [Dense(3 * _WIDTH, _WIDTH, 0.7, k) for k in layers]
        self.output = Dense(_WIDTH, phones * blocks.SIZE, 0.1, output)

    def __call__(self, x: Features, key: PRNGKeyArray | None = None) -> Raw:
        count = _PROBE_LAYERS + 2
        first, last, *keys = [None] * count if key is None else jax.random.split(key, count)
        h = self.entry(_dropout(x, _DROPOUT, first))
        return _by_phone(self.output(_activate(_residual(self.layers, h, keys), last)))


NETWORKS: dict[str, type[Network]] = {
    "whisper": Probe,
    "whisper-base": Probe,
    "conv": Convolutional,
    "paper": BlockPerceptron,
}


def _residual(layers: list[Dense], h: Rows, keys: Sequence[PRNGKeyArray | None]) -> Rows:
    """Dilated convolutions in time, each added to its input."""
    for layer, gap, key in zip(layers, _DILATIONS, keys, strict=False):
        padded = jnp.pad(_activate(h, key), [(gap, gap), (0, 0)])
        h += layer(jnp.hstack([padded[i * gap : i * gap + len(h)] for i in range(3)]))
    return h


def _patch_starts(bands: int) -> range:
    """Every second band, an even number of times, so that neighbours pool in pairs."""
    return range(1, 4 * ((bands - _PATCH_BANDS + 1) // 4), 2)


def _activate(h: Rows, key: PRNGKeyArray | None) -> Rows:
    centred = h - h.mean(1, keepdims=True)
    normalised = centred * jax.lax.rsqrt(jnp.mean(centred**2, 1, keepdims=True) + 1e-5)
    return _dropout(jax.nn.relu(normalised), _DROPOUT, key)


def _dropout(h: Rows, rate: float, key: PRNGKeyArray | None) -> Rows:
    if key is None:
        return h
    # The mask repeats every four rows, since random bits would otherwise cost more than the layer.
    kept = jax.random.bernoulli(key, 1 - rate, (1, 4, h.shape[1]))
    return jnp.where(kept, h.reshape(-1, 4, h.shape[1]) / (1 - rate), 0).reshape(h.shape)


def _by_phone(h: Rows) -> Raw:
    """Shape the outputs, and start each coarse coefficient at the share of an average phone."""
    raw = h.reshape(len(h), -1, blocks.SIZE)
    coarse = jnp.arange(blocks.SIZE) < blocks.SIZE >> blocks.LEVELS
    return jnp.where(coarse[None, None], raw - math.log(raw.shape[1]), raw)
