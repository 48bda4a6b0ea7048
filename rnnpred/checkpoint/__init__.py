"""One versioned file for a model and its state. Opening it runs no code from it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from rnnpred.checkpoint import container, format_1, format_1_mixture, format_2, models
from rnnpred.checkpoint.leaves import fill, gather
from rnnpred.checks import shown

__all__ = ["Saved", "restore", "save"]


class Saved(NamedTuple):
    """What `restore` returns."""

    model: Any
    """A predictor or a detector."""
    state: Any
    """The state that was saved with a predictor, or `None`."""

    def __repr__(self) -> str:
        numbers = sum(map(np.size, jax.tree.leaves(self.state)))
        state = None if self.state is None else f"<{numbers} numbers>"
        return f"Saved(model={self.model!r}, state={state})"


def save(path: str | os.PathLike[str], model: Any, state: Any = None) -> None:
    """Write a predictor or a detector to exactly `path`, replacing any earlier file in one step.

    Args:
        path: The file. Missing folders are made.
        model: A predictor, a phoneme detector, a gate, or any other Equinox module, such as one
            that `fit` trained.
        state: For a predictor, a result's `.state` or `model.init(...)`. The weights are in there.

    Raises:
        ValueError: If the state is not this model's. Nothing is written.

    Example:
        >>> import tempfile, rnnpred as rp
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     rp.save(f"{folder}/nlms.model", rp.preset("nlms", order=4))
        ...     model, state = rp.restore(f"{folder}/nlms.model")
        >>> model.cell.order, state
        (4, None)
    """
    if not (hasattr(model, "init") and hasattr(model, "step")):
        if not isinstance(model, eqx.Module):
            raise TypeError(
                f"model must be a predictor or a detector, or a module; got {shown(model)}"
            )
        if state is not None:
            raise ValueError("only a predictor is saved with a state")
    with _blaming(f"{path}: cannot be saved"):
        description, arrays = models.describe(model)
        arrays |= gather("state", state)
        x64 = any(map(_needs_x64, jax.tree.leaves((model, state))))
        content = _as_json({"model": description, "state": state is not None, "x64": x64})
        _build(content, arrays, model)  # never write a file that would not open
    container.write(Path(path), content, arrays)


def restore(path: str | os.PathLike[str], like: Any = None) -> Saved:
    """Read what `save` wrote.

    Args:
        path: The file.
        like: A model of the same structure, to fill with the file's values. It is needed if the
            model holds code: your own cell, rule or predictor, or an Optax rule.

    Returns:
        `(model, state)`, also as `.model` and `.state`. The state is `None` if none was saved.

    Raises:
        ValueError: If the file is foreign, damaged or of a newer format, if it holds float64 and
            JAX has that disabled, or if `like` is missing or does not fit.
    """
    with _blaming(str(path)):
        content, arrays = container.read(Path(path))
        if content["x64"] and jax.dtypes.canonicalize_dtype(np.float64) != np.float64:
            raise ValueError("holds float64, which would be rounded; set JAX_ENABLE_X64=1")
        return _build(content, arrays, like)


def _build(content: dict[str, Any], arrays: container.Arrays, like: Any) -> Saved:
    is_old, description, state = content.get("format") == 1, content["model"], None
    unused = format_1_mixture.gates(arrays) if is_old else dict(arrays)
    if is_old:
        description = format_1.description(description)
    if like is not None:
        models.check_alike(description, _as_json(models.describe(like)[0]))
    with jax.enable_x64(content["x64"]):  # constructors make settings at the present precision
        model = models.build(description, unused, like)
        if content["state"]:
            unused = format_1.arrays(model, content["model"], unused) if is_old else unused
            if content.get("format") in (1, 2):
                unused = format_2.migrate_state(model, unused)
            state = fill("state", jax.eval_shape(lambda: model.init()), unused)
    if unused:
        raise ValueError(f"the model has no place for the array {min(unused)}")
    return Saved(model, state)


def _needs_x64(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and leaf.dtype.name in ("float64", "int64", "complex128")


def _as_json(value: Any) -> Any:
    """The value as a file gives it back: tuples become lists, and keys strings."""
    return json.loads(json.dumps(value))


@contextmanager
def _blaming(subject: str) -> Iterator[None]:
    """Turn whatever a bad description raises into one line about the file."""
    try:
        yield
    except (
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        cause = str(error) if isinstance(error, ValueError) else f"invalid model: {error!r:.200}"
        raise ValueError(f"{subject}: {' '.join(cause.split())}") from error
