"""Making and saving the figures that plots are drawn on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rnnpred.checks import shown
from rnnpred.data.audio import PathLike
from rnnpred.data.kinds import MARK, Kind
from rnnpred.data.output import check_outputs, replacing

_ROW = (9, 2.4)
# The arguments of `savefig` that put the mark into a file, for the formats in which it is read.
_MARKING: dict[str, dict[str, Any]] = {
    "png": {"metadata": {"Software": MARK}},
    **{name: {"metadata": {"Creator": MARK}} for name in ("pdf", "svg")},
    **{name: {"pil_kwargs": {"comment": MARK}} for name in ("jpg", "jpeg")},
}


def stacked(rows: int) -> tuple[Figure, list[Axes]]:
    """A figure with `rows` axes, one above another, to pass as `ax` and then to `save`.

    It is made without pyplot, so it needs no display and is not kept.
    """
    figure = Figure(figsize=(_ROW[0], _ROW[1] * rows), layout="constrained")
    return figure, list(figure.subplots(rows, squeeze=False)[:, 0])


def save(figure: Figure, path: PathLike) -> None:
    """Write a figure, such as `ax.figure`, in the format of the suffix, whole or not at all.

    It replaces an earlier figure, but no document or photograph that Matplotlib did not draw.
    """
    if not isinstance(figure, Figure):
        raise TypeError(f"save takes a figure, such as ax.figure, then a path; got {shown(figure)}")
    path = Path(path)
    if (name := path.suffix[1:].lower()) not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"{path}: name a file that ends in an image's suffix, such as .png")
    check_outputs([path], [], (Kind.FIGURE, Kind.OTHER_FIGURE, Kind.EXPERIMENT))
    with replacing(path) as draft:
        figure.savefig(draft, dpi=130, **_MARKING.get(name, {}))


def panels(
    ax: Axes | Sequence[Axes] | None, count: int, size: tuple[float, float] = _ROW
) -> list[Axes]:
    """The caller's axes, or else new ones of `size` inches each on a figure that pyplot shows."""
    if ax is None:
        from matplotlib import pyplot  # here, because importing it starts a display backend

        figure = pyplot.figure(figsize=(size[0], size[1] * count), layout="constrained")
        return list(figure.subplots(count, sharex=True, squeeze=False)[:, 0])
    axes = list(np.array(ax, object).flat)
    if strangers := [one for one in axes if not isinstance(one, Axes)]:
        raise TypeError(f"ax must be Matplotlib's axes; got {shown(strangers[0])}")
    if len(axes) != count:
        raise ValueError(f"this plot needs {count} of Matplotlib's axes; ax has {len(axes)}")
    return axes
