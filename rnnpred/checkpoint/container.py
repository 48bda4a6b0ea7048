"""The file itself: safetensors, with a version, a checksum and JSON in its metadata."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from rnnpred.data.kinds import Kind
from rnnpred.data.output import check_outputs, replacing

FORMAT = 3

Arrays = dict[str, np.ndarray]

_KEY = "rnnpred"


def write(path: Path, content: dict[str, Any], arrays: Arrays) -> None:
    """Replace `path` in one step, so that a crash leaves the earlier file whole."""
    check_outputs([path], [], (Kind.PREDICTOR, Kind.DETECTOR))
    header = {"format": FORMAT, "sha256": _checksum(content, arrays), "content": content}
    with replacing(path) as draft:
        draft.write_bytes(safetensors.numpy.save(arrays, {_KEY: json.dumps(header)}))


def read(path: Path) -> tuple[dict[str, Any], Arrays]:
    """What `write` was given. The caller adds the file's name to a ValueError."""
    # The key comes first in the file, so it outlasts truncation.
    with path.open("rb") as file:
        if f'"{_KEY}"'.encode() not in file.read(64):
            raise ValueError("is not an rnnpred model file")
    try:
        with safetensors.safe_open(path, "np") as file:
            header = json.loads(file.metadata()[_KEY])
            if header["format"] > FORMAT:
                raise ValueError(
                    f"has format {header['format']}, and this release reads up to {FORMAT}; "
                    "upgrade rnnpred"
                )
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
        intact = header["sha256"] == _checksum(header["content"], arrays)
    except (
        safetensors.SafetensorError,
        json.JSONDecodeError,
        KeyError,
        TypeError,
        RecursionError,
    ) as error:
        raise ValueError("is truncated or damaged") from error
    if not intact:
        raise ValueError("is damaged: its checksum does not match")
    return {"format": header["format"]} | header["content"], arrays


def _checksum(content: dict[str, Any], arrays: Arrays) -> str:
    layout = {name: [array.dtype.name, array.shape] for name, array in arrays.items()}
    digest = hashlib.sha256(json.dumps([content, layout], sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
