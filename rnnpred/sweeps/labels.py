"""Settings as a dataset's coordinates, which hold only numbers and text, and back."""

import ast
import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import equinox as eqx
import numpy as np

from rnnpred.checkpoint.models import build, describe
from rnnpred.online.printing import described

POINT = "point"
"""The axis of a list of points."""
UNSET = "(default)"
"""The value, and the label, of a setting that a point does not give."""

Coordinate = tuple[str, np.ndarray, dict[str, str], dict[str, Any]]
"""As xarray takes it: the axis, the labels, the attributes and the encoding."""


class _Objects(dict):
    """The object behind each label. They stay in this process, for not all can be pickled."""

    def __deepcopy__(self, memo: Any) -> _Objects:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _Objects, ()


def coordinate(axis: str, values: Sequence[Any], names: Sequence[Any] | None = None) -> Coordinate:
    """The values if all are numbers. Otherwise their names, with what `setting` needs."""
    plain = [_scalar(x) for x in values]
    if names is None and all(isinstance(x, Real) for x in plain):
        return axis, np.array(plain), {}, {}
    labels = _distinct_labels(plain) if names is None else [text(str(name)) for name in names]
    behind = dict(zip(labels, plain, strict=True))
    literals = {name: x for name, x in behind.items() if isinstance(x, int | float | None)}
    objects = _Objects(
        (name, x)
        for name, x in behind.items()
        if name not in literals and not (isinstance(x, str) and x == name)
    )
    stored = {name: _stored(x) for name, x in objects.items()}
    attributes = {"literals": json.dumps(literals), "objects": json.dumps(stored)}
    return axis, np.array(labels), attributes, {"objects": objects}


def setting(selected: Any) -> Any:
    """The value for which a coordinate's one remaining label stands."""
    name, attributes = selected.item(), selected.attrs
    for known in (
        selected.encoding.get("objects", {}),
        json.loads(attributes.get("literals", "{}")),
    ):
        if name in known:
            return known[name]
    stored = json.loads(attributes.get("objects", "{}"))
    if stored.get(name):
        return _restored(stored[name])
    # Files without the attribute `objects` show an object only by its brackets.
    unlisted = "literals" in attributes and "objects" not in attributes and "(" in name
    if name in stored or unlisted:
        raise ValueError(
            f"the chosen {selected.name} is labelled {name!r}, but a saved sweep does not hold "
            f"that object; for the other settings, first take "
            f"runs.sel({selected.name}={name!r}, drop=True)"
        )
    return name


def label(value: Any) -> str:
    """A value as one line of text."""
    if isinstance(value, eqx.Module):
        return " ".join(described(value).split()).replace("( ", "(").replace(" )", ")")
    if eqx.is_array(value):
        return str(value.tolist())
    return text(getattr(value, "__name__", None) or str(value))


def text(name: str) -> str:
    """File names can hold bytes that are not text, which netCDF refuses."""
    return name.encode(errors="backslashreplace").decode()


def _scalar(value: Any) -> Any:
    return value.item() if eqx.is_array(value) and value.ndim == 0 else value


def _distinct_labels(values: Sequence[Any]) -> list[str]:
    """Different values that print alike, such as two lambdas, are numbered."""
    alike, labels = defaultdict(list), []
    for value in values:
        earlier = alike[name := label(value)]
        same = (i for i, x in enumerate(earlier) if x is value or eqx.tree_equal(x, value))
        if (number := next(same, len(earlier))) == len(earlier):
            earlier.append(value)
        labels.append(f"{name} #{number + 1}" if number else name)
    return labels


def _stored(value: Any) -> dict[str, Any] | None:
    """JSON for an array, a Python literal, or one of the package's parts that holds no array."""
    if eqx.is_array(value):
        return {"array": value.tolist(), "dtype": value.dtype.name}
    with suppress(ValueError, SyntaxError):
        if isinstance(value, eqx.Module):
            description, arrays = describe(value)
            return None if arrays or '"part": "own"' in json.dumps(description) else description
        if eqx.tree_equal(ast.literal_eval(repr(value)), value):
            return {"literal": repr(value)}
    return None


def _restored(stored: dict[str, Any]) -> Any:
    if "part" in stored:
        return build(stored, {}, None)
    if "array" in stored:
        return np.array(stored["array"], stored["dtype"])
    return ast.literal_eval(stored["literal"])
