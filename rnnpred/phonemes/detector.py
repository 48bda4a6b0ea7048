"""A trained detector: everything needed to get from audio to phones."""

import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import soxr
from jaxtyping import Array, Float, PRNGKeyArray

from rnnpred.data.audio import Audio, PathLike, Samples
from rnnpred.head import Head, RangeReduction
from rnnpred.phonemes import blocks, whisper
from rnnpred.phonemes.augmentation import warped
from rnnpred.phonemes.decoding import Decoder, Scores
from rnnpred.phonemes.detection import Detection
from rnnpred.phonemes.encoder import ENCODERS, WINDOW, Encoder
from rnnpred.phonemes.features import Frames, LogMel
from rnnpred.phonemes.networks import NETWORKS, REACH, Network

_CHUNK = 256
_WARPS = (-0.02, 0.02)


class Detector(eqx.Module):
    """Made by `train_detector` or `load_detector`. Call it on an `Audio` to get a `Detection`.

    Its answer is the mean over its networks and over overlapping blocks. Without an encoder, it is
    also the mean over two slight warps of the spectrum.

    Example:
        >>> import rnnpred as rp
        >>> found = rp.load_detector("english-small")(rp.demo_corpus()["john/sx54"].audio)
        >>> found.similarity.shape[1], found.segments[-1].label
        (40, 'sil')
    """

    networks: Network
    """One or more networks of one kind, stacked on the first axis of each array."""
    mean: Float[Array, " bands"]
    """Of each band of the training features, or each of the encoder's outputs."""
    deviation: Float[Array, " bands"]
    """Their standard deviation."""
    head: Head
    """The output stage that the networks share."""
    kind: str = eqx.field(static=True)
    """The name of the network, as `train_detector` takes it."""
    phones: tuple[str, ...] = eqx.field(static=True)
    """The classes. A last one, "", is for pauses without a label and phones not looked for."""
    features: LogMel = eqx.field(static=True)
    """Audio is resampled to its rate."""
    junction: float = eqx.field(static=True)
    """The width in seconds of the slopes of its training targets."""
    gaps_are_pauses: bool = eqx.field(static=True, default=False)
    """Whether the class "" holds pauses alone, so that a phone not in `phones` is unknown."""
    decoder: Decoder | None = None
    """The phone bigram and priors. Without them, every change of phone has the same penalty."""
    encoder: Encoder | None = eqx.field(static=True, default=None)
    """The pretrained weights that its networks read speech through, if any."""
    removes_offset: bool = eqx.field(static=True, default=False)
    """Whether the recording's mean, and the frames that hang over its ends, are left out."""

    def __repr__(self) -> str:
        return f"Detector({self.kind}, {self.features.rate} Hz: {' '.join(self.phones).strip()})"

    def __call__(self, audio: Audio) -> Detection:
        """Detect phones in audio of any rate, loudness and length."""
        samples = resampled(audio, self.features.rate)
        if self.encoder is None:
            frames = spectrogram(self.features, samples, self.removes_offset)
            similarity = self._of_frames(frames)
        else:
            similarity = self._of_steps(self.encoder, whisper.spectrogram(samples))
            frames = spectrogram(self.features, samples)  # afterwards, to keep the peak memory low
        times = self.features.times(len(frames))
        return Detection(
            self.phones, similarity, times, audio.duration, frames, self.junction, self.decoder
        )

    def with_encoder_folder(self, folder: PathLike | None) -> Self:
        """A copy that reads its encoder's `model.safetensors` from a folder, with no download."""
        if self.encoder is None or folder is None:
            return self
        return replace(self, encoder=replace(self.encoder, folder=Path(folder)))

    def _of_frames(self, frames: Frames) -> Scores:
        similarity = np.empty((len(frames), len(self.phones)), np.float32)
        # A frame that hangs over an end hears a click, which would sound like a phone if held.
        edge = min(math.ceil(self.features.window / 2 / self.features.hop), (len(frames) - 1) // 2)
        edge *= self.removes_offset
        # Chunks of one size compile once. Each has enough on either side to be exact.
        for start in range(0, len(frames), _CHUNK):
            index = np.arange(start - REACH, start + _CHUNK + REACH)
            chunk = frames[index.clip(edge, len(frames) - 1 - edge)]
            found = np.asarray(_similarity(self, chunk))[REACH:-REACH]
            similarity[start : start + _CHUNK] = found[: len(frames) - start]
        return similarity

    def _of_steps(self, encoder: Encoder, mel: Frames) -> Scores:
        similarity = np.empty((len(mel), len(self.phones)), np.float32)
        margin = encoder.reach + REACH  # on either side of what is kept, so that it is exact
        for first in range(0, max(len(mel) - 2 * margin, 1), WINDOW - 2 * margin):
            window, kept = mel[first : first + WINDOW], margin if first else 0
            found = np.asarray(_similarity(self, encoder.steps(window)))
            similarity[first + kept : first + len(window)] = found[kept : len(window)]
        return similarity

    def describe(self) -> dict[str, Any]:
        """All but the arrays, as JSON can hold it."""
        encoder = self.encoder and {k: v for k, v in asdict(self.encoder).items() if k != "folder"}
        return {
            "kind": self.kind,
            "networks": len(jax.tree.leaves(self.networks)[0]),
            "phones": self.phones,
            "features": asdict(self.features),
            "junction": self.junction,
            "gaps_are_pauses": self.gaps_are_pauses,
            "wavelet": self.head.wavelet,
            "levels": self.head.levels,
            "scale": self.head.reduction.scale,
            "shift": self.head.reduction.shift,
            "decoder": self.decoder is not None,
            "encoder": encoder,
            "removes_offset": self.removes_offset,
        }

    @classmethod
    def blank(cls, description: dict[str, Any]) -> Self:
        """An untrained detector that fits the result of `describe`, of this release or earlier."""
        d = description
        features, phones = LogMel(**d["features"]), tuple(map(str, d["phones"]))
        # The kind names the repository, so that a file cannot ask for any other download.
        encoder = ENCODERS.get(d["kind"])
        encoder = encoder and replace(encoder, sha256=str(d["encoder"]["sha256"]))
        width = encoder.width if encoder else features.bands
        keys = jax.random.split(jax.random.key(0), d["networks"])
        return cls(
            networks=new_networks(d["kind"], width, len(phones), keys),
            mean=jnp.ones(width, jnp.float32),
            deviation=jnp.ones(width, jnp.float32),
            head=Head(RangeReduction(d["scale"], d["shift"]), d["wavelet"], d["levels"]),
            kind=d["kind"],
            phones=phones,
            features=features,
            junction=float(d["junction"]),
            gaps_are_pauses=bool(d.get("gaps_are_pauses")),
            decoder=Decoder.uniform(len(phones)) if d.get("decoder") else None,
            encoder=encoder,
            removes_offset=bool(d.get("removes_offset")),
        )


@eqx.filter_jit
def new_networks(kind: str, bands: int, phones: int, keys: PRNGKeyArray) -> Network:
    """One network for each key, stacked."""
    return eqx.filter_vmap(lambda key: NETWORKS[kind](bands, phones, key))(keys)


def resampled(audio: Audio, rate: int) -> Samples:
    """The samples at a detector's rate."""
    if not isinstance(audio, Audio):
        raise TypeError("expected rp.load(path) or rp.Audio(samples, rate), which know their rate")
    samples = np.asarray(audio.samples, np.float32)
    return samples if audio.rate == rate else soxr.resample(samples, audio.rate, rate)


def spectrogram(features: LogMel, samples: Samples, removes_offset: bool = True) -> Frames:
    """What a network without an encoder reads."""
    finite = samples.size and np.isfinite([samples.min(), samples.max()]).all()
    return features(samples, float(samples.mean(dtype=float)) if finite and removes_offset else 0)


def estimate(network: Network, head: Head, x: Array) -> Float[Array, "frames phones"]:
    """One network's similarity for standardised features, with overlapping blocks averaged."""
    return blocks.average(head(network(x)).swapaxes(1, 2))


@jax.jit
def _similarity(detector: Detector, frames: Array) -> Float[Array, "frames phones"]:
    x = (frames - detector.mean[None]) / detector.deviation[None]
    if detector.encoder is None:
        views = jnp.stack([warped(x, jnp.full(4, warp, x.dtype)) for warp in _WARPS])
    else:
        views = x[None]
    on_views = jax.vmap(estimate, (None, None, 0))
    found = jax.vmap(on_views, (0, None, None))(detector.networks, detector.head, views)
    return jnp.clip(found.mean((0, 1)), 0, 1)
