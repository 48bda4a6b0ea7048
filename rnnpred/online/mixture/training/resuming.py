"""The file from which an interrupted training carries on."""

import hashlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from rnnpred.data.output import replacing


def fingerprint(job: Any) -> str:
    """A hash of all the numbers that decide a training."""
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(job):
        digest.update(np.ascontiguousarray(leaf).data)
    return digest.hexdigest()


def write(path: Path, job: str, done: int, training: Any) -> None:
    """Keep the arrays of a training that has done that many steps."""
    arrays = {str(k): np.array(x, order="C") for k, x in enumerate(jax.tree.leaves(training))}
    with replacing(path) as draft:
        draft.write_bytes(safetensors.numpy.save(arrays, {"job": job, "done": str(done)}))


def read(path: Path, job: str, like: Any) -> tuple[int, Any]:
    """The steps done and the training. Any other file is refused, so it is never replaced."""
    refusal = f"{path}: is no checkpoint of a training with this speech and these settings"
    try:
        with safetensors.safe_open(path, "np") as file:
            if (file.metadata() or {}).get("job") != job:
                raise ValueError(refusal)
            structure: Any = jax.tree.structure(like)
            leaves = [file.get_tensor(str(k)) for k in range(structure.num_leaves)]
            return int(file.metadata()["done"]), structure.unflatten(leaves)
    except safetensors.SafetensorError as error:
        raise ValueError(refusal) from error
