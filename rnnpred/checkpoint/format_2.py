"""The migration of model files from format 2, whose scalings had smaller states."""

from typing import Any

import numpy as np

from rnnpred.checkpoint.container import Arrays
from rnnpred.checkpoint.leaves import find_nodes
from rnnpred.online.scaling import SILENCE, Level
from rnnpred.online.settling import MEAN_WINDOW, TapMeans


def migrate_state(model: Any, stored: Arrays) -> Arrays:
    """Return the file's arrays, with values for the new fields that change no prediction."""
    arrays, template = dict(stored), model.init()
    for name, _ in find_nodes("state", template, Level):
        # A stream's predictions are trusted until they give cause. A fresh state stays fresh.
        magnitude = arrays[f"{name}.magnitude"]
        arrays[f"{name}.deviation_rms"] = np.asarray(np.maximum(magnitude, SILENCE))
        arrays[f"{name}.error_rms"] = np.full_like(magnitude, SILENCE)
    for name, means in find_nodes("state", template, TapMeans):
        # A stream was filtered as if its means were zero.
        radius = arrays[f"{name.removesuffix('tap_means')}desired.radius"]
        arrays[f"{name}.values"] = np.zeros(means.values.shape, radius.dtype)
        arrays[f"{name}.sample_count"] = np.full_like(radius, MEAN_WINDOW if radius >= 0 else 0)
    return arrays
