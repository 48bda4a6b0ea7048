"""A sweep's results as an xarray dataset that says what made it."""

import json
import math
import platform
from collections.abc import Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np
import xarray as xr
from jaxtyping import Float

from rnnpred import __version__
from rnnpred.data.audio import Recording
from rnnpred.online.by_name import takes_rate
from rnnpred.sweeps.choosing import ABOUT_UTTERANCES, GAINS
from rnnpred.sweeps.grid import Grid
from rnnpred.sweeps.labels import POINT, UNSET, Coordinate, coordinate, label, text
from rnnpred.sweeps.models import Model, preset_defaults
from rnnpred.sweeps.netcdf import FORMAT, FORMAT_KEY
from rnnpred.sweeps.signals import Signal

_COUNTS = ("runs", "diverged", "undefined", "undefined_segmental")
_TAKEN = (*ABOUT_UTTERANCES, *GAINS, *_COUNTS, POINT)


def setting_labels(grid: Grid, weights: Any) -> dict[str, Coordinate]:
    """The coordinate of each listed setting. `weights` is that keyword as it was given."""
    labels = {}
    for axis, columns in grid.axes.items():
        for key, values in columns.items():
            if key in _TAKEN:
                raise ValueError(
                    f"a swept setting cannot be named {key!r}, as part of the result is"
                )
            names = _weights_names(values, weights) if key == "weights" else None
            labels[key] = coordinate(axis, values, names)
        if axis == POINT:
            labels[axis] = coordinate(axis, range(grid.sizes[axis]))
        _check_distinct(labels[axis])
    return labels


def model_labels(models: Any, grid: Grid, own: Sequence[Grid]) -> Coordinate:
    """The coordinate of a list or dict of models, which notes the settings that each ignores."""
    if "model" in grid.listed:
        raise ValueError("a swept setting cannot be named 'model' if there are several models")
    named = isinstance(models, Mapping)
    labels = coordinate(
        "model", list(models.values() if named else models), [*models] if named else None
    )
    _check_distinct(labels)
    swept = {*grid.axes, *grid.listed}
    ignored = [sorted(swept - {*x.axes, *x.listed}) for x in own]
    labels[2]["ignored"] = json.dumps(dict(zip(labels[1].tolist(), ignored, strict=True)))
    return labels


def labelled(
    scores: Float[np.ndarray, "signals *axes 3"],
    axes: Sequence[str],
    labels: Mapping[str, Coordinate],
    signals: Sequence[Signal],
    models: Sequence[tuple[Model, Grid]],
) -> xr.Dataset:
    """The dataset that `sweep` returns."""
    dims = ("utterance", *axes)
    gain, segmental, diverged = np.moveaxis(scores, -1, 0)
    variables = {
        "gain_db": (dims, gain, {"long_name": "prediction gain", "units": "dB"}),
        "segmental_gain_db": (dims, segmental, {"long_name": "segmental gain", "units": "dB"}),
        "diverged": (dims, diverged > 0),
    }
    coords: dict[str, Any] = {
        "utterance": [text(s.id) if isinstance(s.id, str) else s.id for s in signals],
        "speaker": ("utterance", [text(s.speaker) for s in signals]),
        "seconds": ("utterance", [s.source.length / s.source.rate for s in signals]),
        "sample_rate": ("utterance", [s.source.rate for s in signals], {"units": "Hz"}),
    }
    if any(isinstance(s.source, Recording) and s.source.channels > 1 for s in signals):
        coords["channel"] = ("utterance", [getattr(s.source, "channel", 0) for s in signals])
    if any(s.dialect for s in signals):
        coords["dialect"] = ("utterance", [s.dialect or "" for s in signals])
    return xr.Dataset(variables, coords | dict(labels), _provenance(models, labels.get("model")))


def _check_distinct(labels: Coordinate) -> None:
    distinct, counts = np.unique(labels[1], return_counts=True)
    if counts.max() > 1:
        raise ValueError(f"{labels[0]} lists {distinct[counts.argmax()]} more than once")


def _weights_names(values: Sequence[Any], given: Any) -> list[Any]:
    """Weights are too long to print, so they go by a dict's keys or by their first position."""
    if isinstance(given, Mapping):
        return list(given)
    first: dict[int, int] = {}
    return [
        x if x is None or x is UNSET else first.setdefault(id(x), i) for i, x in enumerate(values)
    ]


def _provenance(models: Sequence[tuple[Model, Grid]], labels: Coordinate | None) -> dict[str, Any]:
    names, held = [label(models[0][0])], _fixed_settings(*models[0])
    if labels is not None and "ignored" in labels[2]:  # and not a setting of that name
        names = labels[1].tolist()
        held = {name: _fixed_settings(*x) for name, x in zip(names, models, strict=True)}
    versions = {"rnnpred": __version__, "python": platform.python_version()}
    versions |= {module.__name__: module.__version__ for module in (jax, eqx, np)}
    return {
        FORMAT_KEY: FORMAT,
        "model": ", ".join(names),
        "settings": json.dumps(held),
        "versions": json.dumps(versions),
    }


def _fixed_settings(model: Model, grid: Grid) -> dict[str, Any]:
    """The settings that hold in every run, with a preset's defaults."""
    common = {}
    if isinstance(model, str):
        first, *others = preset_defaults(model, grid)
        common = {key: x for key, x in first.items() if all(x == o.get(key, ...) for o in others)}
        if takes_rate(model):  # each utterance has its own, unless one is given
            del common["rate"]
    return {key: _for_json(x) for key, x in (common | grid.fixed).items() if key not in grid.listed}


def _for_json(value: Any) -> Any:
    value = value.tolist() if eqx.is_array(value) else value
    if isinstance(value, int | list | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return label(value)
