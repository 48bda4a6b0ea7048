"""The defaults that take the place of a preset's own when the system to be learned is fixed.

Speech changes within milliseconds, so its predictors forget fast and leak. A filter must not.
"""

from collections.abc import Callable, Mapping
from typing import Any

from rnnpred.checks import whole
from rnnpred.online import presets
from rnnpred.online.settling import SettlingLevel

_DESCENT = {"feedback_gain": 1.0, "eta": 1.0, "leak": None}
_KALMAN = {"feedback_gain": 1.0, "q": 1e-6, "r": 1e-4, "p0": 1.0, "ceiling": 10.0}
_NETWORKS: dict[Callable[..., Any], dict[str, Any]] = {
    presets.rtrl: _DESCENT,
    presets.narma: _DESCENT,
    presets.narma_posteriori: _DESCENT,
    presets.erls: _KALMAN,
    presets.gru: _KALMAN,
    presets.gru_by_descent: _DESCENT | {"eta": 0.2},
}


def filter_defaults(function: Callable[..., Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those for a preset with `channels`, or under a `SettlingLevel`. Otherwise there are none."""
    channels = whole("channels", settings.get("channels", 0), 0)
    if not channels and not isinstance(settings.get("scaling"), SettlingLevel):
        return {}
    if function in _NETWORKS:
        sizes = {"order": 0, "input_order": 10} if channels else {}
        rule = _NETWORKS[function]
        return sizes | rule | {"scaling": SettlingLevel(tolerance=0.02 if "q" in rule else 1.0)}
    if function not in (presets.nlms, presets.rls):
        return {}
    sizes = {"order": 0, "input_order": 128} if channels else {"order": 16, "input_order": 0}
    own, each = (whole(name, settings.get(name, size), 0) for name, size in sizes.items())
    taps = max(own + channels * each, 1)
    if function is presets.nlms:
        rule = {"eta": 0.35, "eps": 1e-4 * taps, "leak": 0.0}
    else:
        rule = {"forgetting": 1 - 1 / max(16 * taps, 2000), "ridge": 1e-4, "p0": 100.0}
    return sizes | rule | {"scaling": SettlingLevel(spread=1.0, slack=0.0, tolerance=0.015)}
