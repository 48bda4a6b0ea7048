"""From a sweep's keywords to a grid of settings."""

import itertools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from rnnpred.checks import shown
from rnnpred.sweeps.labels import POINT, UNSET

MAX_RUNS = 10**7
"""The plan and the results of this many runs take about 1 GB."""

Columns = dict[str, list[Any]]
"""The settings that vary along one axis, and their values there."""


class Grid(NamedTuple):
    """The keywords of a sweep. Its points are numbered in row-major order."""

    axes: dict[str, Columns]
    fixed: dict[str, Any]

    @classmethod
    def of(cls, settings: Mapping[str, Any], points: Iterable[Mapping[str, Any]] | None) -> Self:
        """Each listed setting is an axis, all the points are one more, and the rest is fixed."""
        listed = {key: x for key, x in settings.items() if _is_listed(key, x)}
        check_size(math.prod(map(_length, listed.values())))  # before a range becomes a list
        axes = {} if points is None else {POINT: _columns(points, settings)}
        axes |= {key: {key: _values(key, x)} for key, x in listed.items()}
        return cls(axes, {key: x for key, x in settings.items() if key not in listed})

    @property
    def listed(self) -> Columns:
        return {key: values for axis in self.axes.values() for key, values in axis.items()}

    @property
    def sizes(self) -> dict[str, int]:
        return {name: len(next(iter(axis.values()))) for name, axis in self.axes.items()}

    def at(self, index: Mapping[str, int]) -> dict[str, Any]:
        """The fixed settings, and those at a position along some of the axes."""
        values = {key: x[i] for name, i in index.items() for key, x in self.axes[name].items()}
        return self.fixed | {key: x for key, x in values.items() if x is not UNSET}

    def without(self, keys: Collection[str]) -> Self:
        """The grid without these settings, or the axes along which nothing else varies."""

        def others(settings: dict[str, Any]) -> dict[str, Any]:
            return {key: x for key, x in settings.items() if key not in keys}

        axes = {name: kept for name, axis in self.axes.items() if (kept := others(axis))}
        return type(self)(axes, others(self.fixed))


def check_size(runs: int) -> None:
    """Refuse a sweep that is too large."""
    if runs > MAX_RUNS:
        raise ValueError(f"the sweep would have {runs:,} runs or more; the limit is {MAX_RUNS:,}")


def _columns(points: Any, settings: Mapping[str, Any]) -> Columns:
    rows = list(itertools.islice(points, MAX_RUNS + 1)) if isinstance(points, Iterable) else []
    if not all(isinstance(row, Mapping) for row in rows) or not any(rows):
        raise ValueError(
            f"points must be a list of dicts of settings, such as [{{'eta': 0.1, 'order': 8}}]; "
            f"got {shown(points)}"
        )
    keys = dict.fromkeys(key for row in rows for key in row)
    if "seed" in keys:
        raise ValueError("give seed beside the points, so that their gains are averaged over it")
    if twice := [key for key in keys if key in settings]:
        raise ValueError(f"{twice[0]} is given both in the points and beside them")
    return {key: [row.get(key, UNSET) for row in rows] for key in keys}


def _is_listed(key: str, value: Any) -> bool:
    if key == "weights":  # one array of them may be 1-D, and several need names
        return type(value) in (list, dict)
    return type(value) in (list, tuple, range) or getattr(value, "ndim", 0) == 1


def _length(values: Any) -> int:
    if isinstance(values, range) and values:  # `len` overflows past 2**63
        return values.index(values[-1]) + 1
    return len(values)


def _values(key: str, given: Any) -> list[Any]:
    if isinstance(given, dict):
        given = list(given.values())
    if getattr(given, "dtype", None) == np.float32:  # so that 0.1 is not labelled 0.100000001
        given = np.asarray(given).astype(str).astype(float)
    values = list(given) if isinstance(given, Sequence) else np.asarray(given).tolist()
    if not values:
        raise ValueError(f"{key} lists no values")
    return values
