"""Plots of a sweep's mean gain against its settings."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from rnnpred.plot.figures import panels
from rnnpred.sweeps.choosing import check_gain, ignored, means, selections
from rnnpred.sweeps.labels import POINT

if TYPE_CHECKING:
    from xarray import Dataset

_SIZE = (6, 4)
_TITLES = {"gain_db": "prediction gain (dB)", "segmental_gain_db": "segmental gain (dB)"}
_CROSS: dict[str, Any] = {"marker": "x", "linestyle": "", "markeredgewidth": 2}
_MOST_TICKS = 12


def curves(runs: "Dataset", x: str, ax: Axes | None = None, gain: str = "gain_db") -> Axes:
    """The mean gain against the setting `x`, with a line for each value of the other settings.

    A setting under which any run diverged is a cross at the foot of the plot, and not on its line.

    Args:
        runs: What `sweep` returned, or a selection from it.
        x: A swept setting. If it is one of the `points`, their gains are drawn without a line.
        ax: The axes to draw on. By default, those of a new figure.
        gain: `"gain_db"` or `"segmental_gain_db"`.

    Example:
        >>> import rnnpred as rp
        >>> runs = rp.sweep("nlms", rp.demo_corpus(), eta=[0.1, 0.3, 1.0, 3.0], order=12)
        >>> rp.plot.curves(runs, "eta").get_xscale()
        'log'
    """
    scattered = x in runs.coords and runs[x].dims == (POINT,) and x != POINT
    scores = _means(runs.swap_dims({POINT: x}) if scattered else runs, x)
    others = [dim for dim in scores[check_gain(gain)].dims if dim != x]
    labels = scores[x].values
    numeric = labels.dtype.kind in "iuf" and np.isfinite(labels).all()
    ticks = list(dict.fromkeys(labels.tolist()))  # points may share a value
    tick_places = np.array(ticks) if numeric else np.arange(len(ticks))
    places = labels if numeric else np.array([ticks.index(label) for label in labels])
    (ax,) = panels(ax, 1, _SIZE)
    at_foot = ax.get_xaxis_transform()
    for row, line in enumerate(selections(scores, others)):
        own = [dim for dim in others if dim not in ignored(line)]
        name = ", ".join(f"{dim}={_text(line[dim].item())}" for dim in own)
        failed = line.diverged.values > 0
        gains = np.where(failed, np.nan, line[gain])
        (drawn,) = ax.plot(places, gains, "o" if scattered else "o-", ms=4, label=name)
        if failed.any():
            heights = np.full(failed.sum(), 0.03 * (1 + row % 8))
            ax.plot(places[failed], heights, transform=at_foot, color=drawn.get_color(), **_CROSS)
    if scores.diverged.any():
        ax.plot([], [], label="diverged", color="0.3", **_CROSS)
    if numeric and _geometric(tick_places):
        ax.set_xscale("log")
    if not numeric or len(ticks) <= _MOST_TICKS:
        ax.set_xticks(tick_places, [_text(label) for label in ticks], parse_math=False)
        ax.set_xticks([], minor=True)
    if others or scores.diverged.any():
        for text in ax.legend(fontsize="small").texts:
            text.set_parse_math(False)
    ax.set(xlabel=x, ylabel=_TITLES[gain])
    return ax


def heat_map(
    runs: "Dataset", x: str, y: str, ax: Axes | None = None, gain: str = "gain_db"
) -> Axes:
    """The mean gain over two settings, in equal cells. Select from any others first, with `.sel`.

    A setting under which any run diverged is grey and crossed, and does not stretch the colours.

    Args:
        runs: What `sweep` returned, or a selection from it.
        x: The setting across.
        y: The setting upwards.
        ax: The axes to draw on. By default, those of a new figure.
        gain: `"gain_db"` or `"segmental_gain_db"`.

    Example:
        >>> import rnnpred as rp
        >>> runs = rp.sweep("nlms", rp.demo_corpus(), eta=[0.1, 0.8], leak=[0, 1e-3], order=12)
        >>> rp.plot.heat_map(runs, "eta", "leak").get_ylabel()
        'leak'
    """
    scores = _means(runs, x, y)
    others = [dim for dim in scores[check_gain(gain)].dims if dim not in (x, y)]
    if many := [dim for dim in others if scores.sizes[dim] > 1]:
        raise ValueError(f"a heat map shows two settings; choose one {many[0]} with runs.sel(…)")
    scores = scores.squeeze(others).transpose(y, x)
    failed = scores.diverged.values > 0
    (ax,) = panels(ax, 1, _SIZE)
    image = ax.imshow(np.where(failed, np.nan, scores[gain]), aspect="auto", origin="lower")
    ax.figure.colorbar(image, ax=ax, label=_TITLES[gain], pad=0.02)
    if failed.any():
        ax.plot(*np.nonzero(failed.T), label="diverged", color="red", **_CROSS)
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, frameon=False)
    for axis, name in ((ax.xaxis, x), (ax.yaxis, y)):
        labels = scores[name].values
        places = np.arange(0, len(labels), 1 + (len(labels) - 1) // _MOST_TICKS)
        axis.set_ticks(places, [_text(label) for label in labels[places]], parse_math=False)
    ax.set(xlabel=x, ylabel=y, facecolor="0.85")
    return ax


def _means(runs: "Dataset", *shown: str) -> "Dataset":
    """The means, with the shown settings in rising order where they are numbers."""
    scores = means(runs)
    for name in shown:
        if shown.count(name) > 1:
            raise ValueError(f"x and y must be two different settings; both are {name!r}")
        if name not in scores.dims:
            swept = ", ".join(map(str, scores.dims)) or "none"
            raise ValueError(f"cannot plot against {name!r}; the swept settings are: {swept}")
    numeric = [name for name in shown if scores[name].dtype.kind in "iuf"]
    return scores.isel({name: np.argsort(scores[name].values) for name in numeric})


def _geometric(rising: np.ndarray) -> bool:
    """Whether the values are spaced more evenly on a log axis than on a linear one."""
    if len(rising) < 3 or rising[0] <= 0:
        return False
    log, linear = (np.diff(x).std() / np.ptp(x) for x in (np.log(rising), rising))
    return bool(log < linear)


def _text(label: Any) -> str:
    return f"{label:.4g}" if isinstance(label, float) else str(label)
