"""The migration of model files from format 1."""

import json
from typing import Any

import numpy as np

from rnnpred.checkpoint import format_1_mixture
from rnnpred.checkpoint.container import Arrays
from rnnpred.checkpoint.leaves import find_nodes, gather
from rnnpred.metrics import Moments
from rnnpred.online.divergence import Tally
from rnnpred.online.mixture.model import MixtureState
from rnnpred.online.rules.least_squares import LeastSquaresState
from rnnpred.online.scaling import Level

_RENAMED = {"square-root-least-squares": "least-squares", "SquareRootLeastSquares": "LeastSquares"}


def description(old: Any) -> Any:
    """The model's JSON, in which the two least-squares rules have become one.

    A mixture did all of its work at every sample.
    """
    if not isinstance(old, dict):
        return old
    return {
        key: _RENAMED.get(value, value) if key in ("part", "class") else description(value)
        for key, value in old.items()
    } | ({"hop": 1} if old.get("part") == "mixture" else {})


def arrays(model: Any, old_description: Any, old: Arrays) -> Arrays:
    """The file's arrays, with the state as format 2 keeps it."""
    new, text = dict(old), json.dumps(old_description)
    had_roots = any(f'"{name}"' in text for name in _RENAMED)
    had_covariances = any(f'"{name}"' in text for name in _RENAMED.values())
    fresh = model.init()

    for name, state in find_nodes("state", fresh, MixtureState):
        new = format_1_mixture.state(name, gather(name, state), new)
    for name, _ in find_nodes("state", fresh, LeastSquaresState):
        if f"{name}.0" in new:
            matrix = new.pop(f"{name}.0")
            matrix = matrix[:, : len(matrix)]
            symmetric = had_covariances and np.allclose(matrix, matrix.T)
            is_root = ".experts.filters." in name or (had_roots and not symmetric)
            new[f"{name}.root"] = matrix.T if is_root else _root(matrix)
            new[f"{name}.turn"] = new.pop(f"{name}.1")
    for name, _ in find_nodes("state", fresh, Level):
        # No deviation of the last few hundred samples was above this.
        last, reach = new[f"{name}.last"], 200 * np.maximum(new[f"{name}.magnitude"], 0)
        new[f"{name}.low"], new[f"{name}.high"] = np.asarray(last - reach), np.asarray(last + reach)
    for name, blank in gather("state", fresh).items():
        if name in new and blank.ndim == new[name].ndim == 2 and len(blank) == blank.shape[1]:
            padded = new[name].shape == (len(blank), len(blank) + -len(blank) % 16)
            new[name] = new[name][:, : len(blank)] if padded else new[name]

    tally = {name: new.pop(name) for name in old if name.startswith("tally.")}
    for name, empty in find_nodes("state", fresh, Tally):
        is_stream = tally and name == "state.tally"
        new[f"{name}.values"] = _tally(tally) if is_stream else np.asarray(empty.values)
    return new


def _tally(old: Arrays) -> np.ndarray:
    """It was kept beside the state, as separate numbers and without the peak."""
    signal, error = (
        Moments(*(old[f"tally.gain.{part}.{name}"] for name in Moments._fields))
        for part in ("signal", "error")
    )
    peak = 1.0 if old["tally.finite"] else np.nan
    seen, power = old["tally.warmed"] + signal.size, error.variance + error.mean**2
    return np.array([seen, peak, signal.mean, signal.variance, power], signal.mean.dtype)


def _root(cov: np.ndarray) -> np.ndarray:
    """An S with SᵀS = P. Rounding may have left P a little indefinite, or have ruined it."""
    if not np.isfinite(cov).all():
        return cov
    values, vectors = np.linalg.eigh(cov.astype(float))
    return (vectors * np.sqrt(np.abs(values))).T.astype(cov.dtype)
