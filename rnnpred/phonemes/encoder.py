"""A pretrained encoder that a detector reads speech through, and where its weights come from."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import safetensors
from jaxtyping import Float

from rnnpred.phonemes.features import Frames
from rnnpred.phonemes.whisper import RADIUS, Whisper, spectrogram

WINDOW = 4096
"""The most frames that should be encoded at once."""
_FILE, _PREFIX = "model.safetensors", "model.encoder."


@dataclass(frozen=True)
class Encoder:
    """Names frozen weights, which are read when they are first needed."""

    repository: str
    """On Hugging Face."""
    layers: int
    width: int
    """Of a step, which holds three layers' outputs."""
    sha256: str = ""
    """Of the tensors that are used. If it is empty, any that fit are accepted."""
    folder: Path | None = field(default=None, compare=False)
    """Where the user keeps the repository's `model.safetensors`, so that nothing is downloaded."""

    def pinned(self) -> Self:
        """A copy that accepts only the weights that are found now."""
        return replace(self, sha256=self._loaded()[1])

    @property
    def reach(self) -> int:
        """No step depends on frames further away than this."""
        return 2 * (self.layers * RADIUS + 1)

    def __call__(self, samples: Float[np.ndarray, " time"]) -> Float[np.ndarray, "steps width"]:
        """The `steps` of samples at 16 kHz."""
        return self.steps(spectrogram(samples))

    def steps(self, mel: Frames) -> Float[np.ndarray, "steps width"]:
        """The outputs of the first layer, which has finer timing, and of the last two.

        The last step is repeated to a round length, so that few shapes are compiled.
        """
        padded = np.pad(mel, [(0, -len(mel) % (512 if len(mel) <= 1024 else 1024)), (0, 0)])
        states = self._loaded()[0](padded, len(mel))
        steps = np.hstack([states[1], *states[-2:]])
        steps[(len(mel) + 1) // 2 :] = steps[(len(mel) - 1) // 2]
        return steps

    def _loaded(self) -> tuple[Whisper, str]:
        path, model, sha256 = _load(self, self.folder)
        if self.sha256 not in ("", sha256):
            cause = f"is not the {self.repository} that the detector was trained on"
            remedy = "Give --encoder-folder the directory with the weights used in training"
            raise ValueError(f"{path}: {cause}; its checksum differs. {remedy}")
        return model, sha256


ENCODERS = {
    "whisper": Encoder("openai/whisper-tiny", layers=4, width=3 * 384),
    "whisper-base": Encoder("openai/whisper-base", layers=4, width=3 * 512),
}


class Release(NamedTuple):
    """The version of a repository that is downloaded."""

    revision: str
    """A commit hash."""
    sha256: str
    """The `Encoder.sha256` of that commit's weights."""


RELEASES = {
    "openai/whisper-tiny": Release(
        "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
        "10a914dc107d8c49f09ec7972852951e8acc25464dd348b6e0c9679ef7fd49e5",
    ),
    "openai/whisper-base": Release(
        "e37978b90ca9030d5170a5c07aadb050351a65bb",
        "2b294cf7c50dfae2dd72a502eb23ab856f14ac01133b136e8d718133cd8c6900",
    ),
}


@lru_cache(2)
def _load(encoder: Encoder, folder: Path | None) -> tuple[Path, Whisper, str]:
    path = _download(encoder.repository) if folder is None else folder / _FILE
    if not path.is_file():
        raise ValueError(f"{folder}: has no {_FILE}; copy it from {encoder.repository}")
    try:
        tensors = read_tensors(path, encoder.layers)
        model = Whisper.of(tensors, encoder.layers)
    except safetensors.SafetensorError, KeyError, TypeError, ValueError:
        model, tensors = None, {}
    digest = hashlib.sha256()
    for tensor in tensors.values():
        digest.update(tensor.tobytes())
    if folder is None and digest.hexdigest() != RELEASES[encoder.repository].sha256:
        # `path` is a symbolic link; if only the link is deleted, the damaged blob is linked again.
        raise ValueError(
            f"{path.resolve()}: the cached weights of {encoder.repository} are damaged; "
            "delete this file, and they will be downloaded again"
        )
    if model is None or 3 * model.positions.shape[1] != encoder.width:
        raise ValueError(
            f"{path}: is damaged, or is not the weights of {encoder.repository}; copy it again"
        )
    return path, model.relative(), digest.hexdigest()


def read_tensors(path: Path, layers: int) -> dict[str, np.ndarray]:
    """Those that the encoder's first layers need, in order of name."""
    parts = ("conv", "embed_positions", *(f"layers.{i}." for i in range(layers)))
    with safetensors.safe_open(path, "np") as file:
        names = sorted(key.removeprefix(_PREFIX) for key in file.offset_keys())
        return {
            name: file.get_tensor(_PREFIX + name).astype(np.float32, copy=False)
            for name in names
            if name.startswith(parts)
        }


def _download(repository: str) -> Path:
    """Return the path of the pinned weights in Hugging Face's cache, downloading them if absent."""
    from rnnpred.phonemes.download import download_weights  # deferred: its imports are slow

    return download_weights(repository, _FILE, RELEASES[repository].revision)
