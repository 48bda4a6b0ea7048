"""Finding a preset by its name."""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from rnnpred.checks import shown
from rnnpred.online import presets
from rnnpred.online.filter_defaults import filter_defaults

PRESETS: dict[str, Callable[..., Any]] = {
    "rtrl": presets.rtrl,
    "narma": presets.narma,
    "erls": presets.erls,
    "narma-posteriori": presets.narma_posteriori,
    "nlms": presets.nlms,
    "rls": presets.rls,
    "prnn": presets.prnn,
    "gru": presets.gru,
    "mixture": presets.mixture,
}
"""Each preset's name, and the function that makes it. Its signature shows the defaults."""

_BY_DESCENT = {"prnn": presets.prnn_by_descent, "gru": presets.gru_by_descent}

# The defaults that differ under `scaling=None`, where the paper's equations hold to the letter.
_DESCENT = {"feedback_gain": 1.0, "limit": None, "leak": None, "eta": 0.5}
_KALMAN = {"feedback_gain": 1.0, "ceiling": math.inf, "q": 1e-3, "p0": 1.0}
_UNSCALED: dict[Callable[..., Any], dict[str, Any]] = {
    presets.rtrl: _DESCENT,
    presets.narma: _DESCENT,
    presets.erls: _KALMAN,
    presets.narma_posteriori: _DESCENT,
    presets.nlms: {"eta": 0.5, "eps": 1e-3, "leak": 0.0},
    presets.rls: {"forgetting": 0.995},
    presets.prnn: _KALMAN | {"q": 1e-4, "linear_forgetting": 0.998},
    presets.prnn_by_descent: _DESCENT | {"eta": 0.2, "linear_eta": 0.1, "linear_leak": 0.0},
    presets.gru: _KALMAN,
    presets.gru_by_descent: _DESCENT | {"eta": 0.1},
}


def preset(name: str, /, **settings: Any) -> Any:
    """A predictor by name, with keywords overriding its defaults.

    Args:
        name: One of `PRESETS`. `help(rp.PRESETS[name])` shows its keywords and their defaults.
        settings: Those keywords. `prnn` and `gru` also take `rule="rtrl"`, for gradient descent
            with its own keywords. `scaling` is by default a `RunningLevel` tuned for the preset,
            and the signal may have any unit. `scaling=None` gives the paper's equations, for a
            signal in (0, 1), and changes the other defaults to suit. `mixture` has no such form.
            All but `prnn` and `mixture` take `channels`, the number of inputs, and `input_order`,
            the taps of each. Then `order` is 0, and the other defaults suit a fixed system.

    Example:
        >>> import rnnpred as rp
        >>> rp.preset("erls", order=16, q=1e-4).weight_shape
        (2, 19)
    """
    function, known = _function(name, settings), _keywords(name, settings)
    if unknown := [keyword for keyword in settings if keyword not in known]:
        raise ValueError(f"{name} has no setting {unknown[0]!r}; it takes {', '.join(known)}")
    return function(**{key: x for key, x in (known | settings).items() if key != "rule"})


def defaults(name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """All of a preset's keywords, with the defaults that hold beside the given settings."""
    known = _keywords(name, settings)
    if known["scaling"] is ...:
        model = _function(name, settings)()
        known["scaling"] = getattr(model, "network", model).scaling
    return known


def takes_rate(name: str) -> bool:
    """Whether the preset has a setting for the signal's sampling rate."""
    return name in PRESETS and "rate" in _signature(PRESETS[name])


def with_channels(name: str, channels: int, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of a preset that is to take so many inputs."""
    if "channels" not in _signature(_function(name, settings)):
        able = [other for other in PRESETS if "channels" in _signature(PRESETS[other])]
        raise ValueError(f"{name} takes no inputs; choose from {', '.join(able)}")
    return {"channels": channels, **settings}


def by_rate(name: str, /, **settings: Any) -> Callable[[int], Any]:
    """The preset for a recording of any rate. The settings are checked at once."""
    model = preset(name, **settings)
    if not takes_rate(name) or "rate" in settings:
        return lambda rate: model
    return cache(lambda rate: preset(name, rate=rate, **settings))


def _function(name: str, settings: Mapping[str, Any]) -> Callable[..., Any]:
    if not isinstance(name, str) or name not in PRESETS:
        raise ValueError(f"there is no preset {shown(name)}; choose from {', '.join(PRESETS)}")
    rule = settings.get("rule", "erls") if name in _BY_DESCENT else "erls"
    if not isinstance(rule, str) or rule not in ("erls", "rtrl"):
        raise ValueError(f"rule must be 'erls' or 'rtrl'; got {shown(rule)}")
    return _BY_DESCENT[name] if rule == "rtrl" else PRESETS[name]


def _keywords(name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    function = _function(name, settings)
    known = dict(_signature(function))
    if name in _BY_DESCENT:
        known["rule"] = settings.get("rule", "erls")
    unscaled = settings.get("scaling", ...) is None
    if unscaled:
        known |= _UNSCALED.get(function, {})
    known |= filter_defaults(function, settings)
    return known | {"scaling": None} if unscaled else known


@cache
def _signature(function: Callable[..., Any]) -> dict[str, Any]:
    return {key: x.default for key, x in inspect.signature(function).parameters.items()}
