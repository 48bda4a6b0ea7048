"""The migration of mixtures from format 1, whose model is today's with some weights at zero."""

import numpy as np

from rnnpred.checkpoint.container import Arrays

# Each axis of the gate's arrays as blocks, with the size of each then and now.
_INPUTS = (16, 37), (21, 24), (24, 24), (16, 45), (8, 12), (3, 4), (32, 32)
_UNITS = ((96, 160),)
_OUTPUTS = (112, 133), (8, 59)
_AXES = {
    "first": (_INPUTS, _UNITS),
    "first_bias": (_UNITS,),
    "middle": (_UNITS, _UNITS),
    "middle_bias": (_UNITS,),
    "last": (_UNITS, _OUTPUTS),
    "last_bias": (_OUTPUTS,),
}
_ADDED = {"fresh": (51, 48), "adjustment": (48, 48)}
_STAGE_ERRORS = np.array([1.5, 1.3, 1.2, 1])
_MOVED = {"level.": "experts.", "regression.": "corrector.", "gate.": "corrector."}


def gates(old: Arrays) -> Arrays:
    """The file's arrays, with every gate at today's sizes."""
    new = dict(old)
    for gate in (name.removesuffix("first") for name in old if name.endswith(".first")):
        if all(_fits(old.get(gate + name), axes) for name, axes in _AXES.items()):
            new |= {gate + name: _widened(old[gate + name], axes) for name, axes in _AXES.items()}
            dtype = old[gate + "first"].dtype
            new |= {gate + name: np.zeros(shape, dtype) for name, shape in _ADDED.items()}
    return new


def state(name: str, fresh: Arrays, old: Arrays) -> Arrays:
    """The file's arrays, with the mixture's state of that name in today's layout.

    `fresh` is that state before the first sample, and gives what the file lacks.
    """
    new = dict(old)
    for part, owner in _MOVED.items():
        for key in (key for key in old if key.startswith(f"{name}.{part}")):
            new[f"{name}.{owner}{key.removeprefix(f'{name}.')}"] = new.pop(key)
    past, errors, last_error, distance, rms, agreement = (
        new.pop(f"{name}.{part}")
        for part in ("past", "errors", "last_error", "pitch.distance", "pitch.rms", "agreement")
    )
    blank = {part: fresh[f"{name}.corrector.{part}"] for part in ("latest", "history", "agreement")}
    series = np.zeros(blank["history"].shape, past.dtype)
    series[0, : len(past)], series[1, : len(errors)], series[2, 0] = past, errors, last_error
    corrector = {
        "latest": series[:, : blank["latest"].shape[1]].copy(),
        "history": series,
        "distance": distance,
        "rms": rms[[0, 1, 1]],
        "unit": np.asarray(rms[1, -2]),
        "agreement": np.pad(agreement, (0, len(blank["agreement"]) - len(agreement))),
        # The safeguards start afresh, and defer to the gate until they have some evidence.
        "stage_errors": new[f"{name}.experts.misses"].min() * _STAGE_ERRORS.astype(past.dtype),
    }
    new |= {f"{name}.corrector.{part}": x for part, x in corrector.items()}
    return fresh | new | {f"{name}.experts.past": past[: len(fresh[f"{name}.experts.past"])]}


def _fits(array: np.ndarray | None, axes: tuple) -> bool:
    shape = tuple(sum(then for then, _ in blocks) for blocks in axes)
    return array is not None and array.shape == shape


def _widened(array: np.ndarray, axes: tuple) -> np.ndarray:
    for axis, blocks in enumerate(axes):
        then, now = np.transpose(blocks)
        array = np.insert(array, np.repeat(np.cumsum(then), now - then), 0, axis)
    return array
