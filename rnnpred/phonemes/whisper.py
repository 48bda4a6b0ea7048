"""The first layers of Whisper's encoder, with attention made local and positions made relative.

Radford et al., "Robust Speech Recognition via Large-Scale Weak Supervision", 2022. The weights are
Whisper's, but each step attends only to its neighbours, and sees them as if it stood at one fixed
place in the table of positions. So its output does not depend on where a window starts.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from rnnpred.phonemes.features import Frames, LogMel

Steps = Float[Array, "steps width"]
"""One row for every 20 ms. Step i is centred on frame 2i."""
Affine = tuple[Array, Array]
"""A weight and a bias."""

RADIUS = 64
"""A step attends to this many steps on either side."""
_BANDS, _HEAD_WIDTH = 80, 64
_LEVEL, _FLOOR = 0.025, 1e-6
"""The mean power in a band for speech of a usual loudness, and Whisper's floor as a share of it."""
_MASKED = -1e9


class _WhisperMel(LogMel):
    @property
    def fft_size(self) -> int:
        return 400


def spectrogram(samples: Float[np.ndarray, " time"]) -> Frames:
    """Whisper's input for samples at 16 kHz, brought to no offset and a standard loudness."""
    mel = _WhisperMel(bands=_BANDS)(samples, float(samples.mean(dtype=float)))
    np.maximum(mel, math.log(_FLOOR), out=mel)
    mel += math.log(_LEVEL * 1e4)
    return np.divide(mel, math.log(1e4), out=mel)


class Layer(eqx.Module):
    """Self-attention and a feed-forward network, each with a norm before it and a residual."""

    attention_norm: Affine
    query_key_value: Affine
    projection: Affine
    feed_forward_norm: Affine
    expansion: Affine
    contraction: Affine
    offsets: Float[ArrayLike, "2*radius+1 width"]
    """What is added to each neighbour of a step, as that step sees it."""

    def __call__(self, h: Steps, inside: Bool[ArrayLike, " steps"]) -> Steps:
        h += _linear(self.projection, self._attended(h, inside))
        hidden = _gelu(_linear(self.expansion, _normalised(self.feed_forward_norm, h)))
        return h + _linear(self.contraction, hidden)

    def _attended(self, h: Steps, inside: Bool[ArrayLike, " steps"]) -> Steps:
        """Each block of `radius` queries is scored against the keys of three blocks."""
        offsets = jnp.asarray(self.offsets)
        radius, heads = len(offsets) // 2, h.shape[1] // _HEAD_WIDTH
        packed = _linear(self.query_key_value, _normalised(self.attention_norm, h))
        q, k, v = packed.reshape(-1, radius, 3, heads, _HEAD_WIDTH).transpose(2, 0, 3, 1, 4)
        q, k, v = q / _HEAD_WIDTH**0.5, _with_neighbours(k, 2), _with_neighbours(v, 2)
        scale, known = (
            _with_neighbours(jnp.reshape(x, (-1, 1, 1, radius)), 3) for x in (1 / h.std(1), inside)
        )
        # Keys and values are linear in an offset, but for the norm's divisor, which is `scale`.
        centred = (offsets - offsets.mean(1, keepdims=True)) * self.attention_norm[0][None]
        moved = (centred @ self.query_key_value[0]).reshape(-1, 3, heads, _HEAD_WIDTH)

        scores = q @ k.swapaxes(2, 3)
        scores += _by_key(jnp.einsum("bhqc,ohc->bhqo", q, moved[:, 1])) * scale
        scores = jnp.where(known, scores, _MASKED)
        weights = jnp.exp(scores - scores.max(3, keepdims=True))
        total = weights @ v + jnp.einsum("bhqo,ohc->bhqc", _by_offset(weights * scale), moved[:, 2])
        return (total / weights.sum(3, keepdims=True)).swapaxes(1, 2).reshape(h.shape)


class Whisper(eqx.Module):
    """Two convolutions in time, positions, and transformer layers."""

    convolutions: tuple[Affine, Affine]
    positions: Float[np.ndarray, "steps width"]
    """Whisper's table, or one row for all steps."""
    layers: list[Layer]

    @classmethod
    def of(cls, tensors: Mapping[str, np.ndarray], layers: int, radius: int = RADIUS) -> Self:
        """From tensors named as in `transformers`. Up to `radius` steps, it is Whisper itself."""
        positions = tensors["embed_positions.weight"]

        def affine(*names: str) -> tuple[np.ndarray, np.ndarray]:
            weights = [tensors[f"{name}.weight"].T for name in names]
            none = np.zeros(weights[0].shape[-1], np.float32)  # the keys have no bias
            biases = [tensors.get(f"{name}.bias", none) for name in names]
            return np.concatenate(weights, -1), np.concatenate(biases)

        def layer(name: str) -> Layer:
            attention = [f"self_attn.{part}_proj" for part in "qkv"]
            groups = ["self_attn_layer_norm"], attention, ["self_attn.out_proj"]
            groups += ["final_layer_norm"], ["fc1"], ["fc2"]
            weights = jax.device_put([affine(*(name + n for n in group)) for group in groups])
            return Layer(*weights, offsets=np.zeros_like(positions[: 2 * radius + 1]))

        convolutions = jax.device_put((affine("conv1"), affine("conv2")))
        return cls(convolutions, positions, [layer(f"layers.{i}.") for i in range(layers)])

    def relative(self) -> Self:
        """A copy in which every step has the same position, and its neighbours have offsets.

        Each layer's offsets are how its input varies with position when the spectrogram is flat.
        """
        place, flat = 2 * RADIUS, np.zeros((8 * RADIUS, _BANDS), np.float32)
        layers = [
            replace(layer, offsets=h[place - RADIUS : place + RADIUS + 1] - h[place])
            for layer, h in zip(self.layers, self(flat, len(flat)), strict=False)
        ]
        return replace(self, positions=self.positions[None, place], layers=layers)

    def __call__(self, mel: Frames, frames: int) -> list[Float[np.ndarray, "steps width"]]:
        """The input of the first layer, and the output of each.

        All of `mel` after its first `frames` frames is padding, to a whole number of blocks.
        """
        inside = np.arange(len(mel)) < frames
        h = np.asarray(_convolved(self.convolutions, mel, inside))
        states = [h + self.positions[: len(h)]]
        for layer in self.layers:
            states.append(np.asarray(_through(layer, states[-1], inside[::2])))
        return states


_through = jax.jit(Layer.__call__)  # one compilation serves all layers


@jax.jit
def _convolved(convolutions: tuple[Affine, Affine], h: Array, inside: Array) -> Steps:
    for stride, (weight, bias) in enumerate(convolutions, 1):
        padded = jnp.pad(jnp.where(inside[:, None], h, 0), [(1, 1), (0, 0)])
        taps = jnp.hstack([padded[i : i + len(h) : stride] for i in range(3)])
        h = _gelu(_linear((jax.lax.collapse(weight, 0, 2), bias), taps))
    return h


def _with_neighbours(blocks: Array, axis: int) -> Array:
    """Each block between the one before it and the one after, with zeros beyond the ends."""
    padded = jnp.pad(blocks, [(1, 1), (0, 0), (0, 0), (0, 0)])
    return jnp.concatenate([padded[:-2], blocks, padded[2:]], axis)


def _by_key(x: Float[Array, "blocks heads r 2*r+1"]) -> Float[Array, "blocks heads r 3*r"]:
    """Row i moved i places to the right, and masked on either side."""
    *leading, radius, _ = x.shape
    padded = jnp.pad(x, [(0, 0), (0, 0), (0, 0), (0, radius)], constant_values=_MASKED)
    return padded.reshape(*leading, -1)[..., :-radius].reshape(*leading, radius, -1)


def _by_offset(x: Float[Array, "blocks heads r 3*r"]) -> Float[Array, "blocks heads r 2*r+1"]:
    """The inverse of `_by_key`."""
    *leading, radius, _ = x.shape
    padded = jnp.pad(x.reshape(*leading, -1), [(0, 0), (0, 0), (0, radius)])
    return padded.reshape(*leading, radius, -1)[..., :-radius]


def _linear(affine: Affine, h: Steps) -> Steps:
    return h @ affine[0] + affine[1][None]


def _normalised(affine: Affine, h: Steps) -> Steps:
    standard = jax.nn.standardize(h, 1, variance=h.var(1, keepdims=True))
    return standard * affine[0][None] + affine[1][None]


def _gelu(h: Steps) -> Steps:
    return h * (1 + jax.lax.erf(h * 0.5**0.5)) / 2
