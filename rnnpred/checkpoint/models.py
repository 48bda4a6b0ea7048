"""Models as JSON and arrays, and back. A file can only pick from the parts listed here."""

import dataclasses
import inspect
import math
from typing import Any

import equinox as eqx

from rnnpred.checkpoint.container import Arrays
from rnnpred.checkpoint.leaves import fill, gather, is_array, is_traced
from rnnpred.online.cells.diagonal import LRU
from rnnpred.online.cells.expansions import RandomFourier, Volterra
from rnnpred.online.cells.gated import GRU, LSTM
from rnnpred.online.cells.recurrent import Linear, Recurrent
from rnnpred.online.learner import Learner
from rnnpred.online.mixture.gate import Gate
from rnnpred.online.mixture.model import Mixture
from rnnpred.online.pipelined import Pipelined
from rnnpred.online.rules.descent import GradientDescent, NormalisedDescent, SignError
from rnnpred.online.rules.kalman import DecoupledKalman, Kalman
from rnnpred.online.rules.least_squares import LeastSquares
from rnnpred.online.rules.projection import AffineProjection
from rnnpred.online.scaling import RunningLevel
from rnnpred.online.sensitivities.approximate import UORO, SparseSensitivity
from rnnpred.online.sensitivities.exact import DiagonalSensitivity, ExactSensitivity
from rnnpred.online.settling import SettlingLevel

# These names, and those of the constructors' arguments, are the file format. A new argument needs
# a migration, or a default that keeps the earlier behaviour, because earlier files do not give it.
PARTS: dict[str, type] = {
    "learner": Learner,
    "recurrent": Recurrent,
    "linear": Linear,
    "gradient-descent": GradientDescent,
    "normalised-descent": NormalisedDescent,
    "kalman": Kalman,
    "least-squares": LeastSquares,
    "running-level": RunningLevel,
    "pipelined": Pipelined,
    "gru": GRU,
    "decoupled-kalman": DecoupledKalman,
    "exact-sensitivity": ExactSensitivity,
    "sparse-sensitivity": SparseSensitivity,
    "mixture": Mixture,
    "lstm": LSTM,
    "lru": LRU,
    "diagonal-sensitivity": DiagonalSensitivity,
    "uoro": UORO,
    "settling-level": SettlingLevel,
    "sign-error": SignError,
    "affine-projection": AffineProjection,
    "volterra": Volterra,
    "random-fourier": RandomFourier,
}
_NAMES = {part: name for name, part in PARTS.items()}
_INFINITY = "inf"  # JSON has no such number


def is_detector(model: Any) -> bool:
    """Told by its methods, so that saving a predictor does not import the detector."""
    return hasattr(model, "describe") and hasattr(model, "blank")


def describe(part: Any, name: str = "model") -> tuple[dict[str, Any], Arrays]:
    """The JSON and the arrays from which `build` makes a model, or a part of one."""
    if is_detector(part):
        return {"part": "detector", "description": part.describe()}, gather(name, part, is_array)
    if isinstance(part, Gate):
        return {"part": "gate"}, gather(name, part)
    if type(part) not in _NAMES:
        return {"part": "own", "outline": _outline(part)}, gather(name, part, is_traced)
    description: dict[str, Any] = {"part": _NAMES[type(part)]}
    arrays: Arrays = {}
    for argument in list(inspect.signature(type(part).__init__).parameters)[1:]:
        value = getattr(part, argument)
        if isinstance(value, eqx.Module):
            value, inner = describe(value, f"{name}.{argument}")
            arrays |= inner
        elif is_traced(value):
            if getattr(value, "ndim", 0):
                raise ValueError(f"{name}.{argument} is a batch; take one model at a time")
            value = _INFINITY if float(value) == math.inf else float(value)
        description[argument] = value
    return description, arrays


def build(description: Any, arrays: Arrays, like: Any, name: str = "model") -> Any:
    """The part described. It takes its values out of `arrays`, and any code from `like`."""
    if not isinstance(description, dict):
        return math.inf if description == _INFINITY else description
    arguments = dict(description)
    part = arguments.pop("part")
    if part == "detector":
        from rnnpred.phonemes.detector import Detector

        # Shapes only, so that nothing is allocated that the file does not hold.
        blank = eqx.filter_eval_shape(lambda: Detector.blank(description["description"]))
        return fill(name, blank, arrays)
    if part == "gate":
        return fill(name, Gate.shipped(), arrays)
    if part == "own":
        if like is None:
            raise ValueError(
                f"{name} is code ({description['outline']['class']}), which a file does not hold; "
                "pass a model of the same structure as like="
            )
        return fill(name, like, arrays, is_traced)
    if part not in PARTS:
        raise ValueError(f"{name} is a {part!r}, which this release lacks; upgrade rnnpred")
    return PARTS[part](
        **{
            key: build(value, arrays, getattr(like, key, None), f"{name}.{key}")
            for key, value in arguments.items()
        }
    )


def check_alike(saved: Any, given: Any, name: str = "model") -> None:
    """Refuse descriptions that differ in more than float settings, `learning` and `hop`."""
    if isinstance(saved, dict) and isinstance(given, dict):
        for key in saved:
            if key not in ("learning", "hop"):
                check_alike(saved[key], given.get(key), f"{name}.{key}")
    elif saved != given and not all(isinstance(x, float) or x == _INFINITY for x in (saved, given)):
        raise ValueError(f"{name} is {saved} in the file, but {given} in like=")


def _outline(node: Any, static: bool = False) -> Any:
    """What arrays do not show of a part that holds code: its classes, sizes and switches."""
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        return {"class": type(node).__name__} | {
            field.name: _outline(
                getattr(node, field.name), static or field.metadata.get("static", False)
            )
            for field in dataclasses.fields(node)
        }
    if isinstance(node, dict | list | tuple):
        items = node.items() if isinstance(node, dict) else enumerate(node)
        inner = {f"[{key}]": _outline(value, static) for key, value in items}
        return {"class": type(node).__name__, "length": len(node)} | inner
    if is_traced(node) and not static:
        return "a value"
    if isinstance(node, int | float | str | None):
        return repr(node)
    # The name of a closure is private to the library that made it, and may change.
    is_closure = "<locals>" in getattr(node, "__qualname__", "")
    return {"class": "function" if is_closure else getattr(node, "__name__", type(node).__name__)}
