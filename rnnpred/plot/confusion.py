"""Which phones a detector takes for which."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from rnnpred.plot.figures import panels

if TYPE_CHECKING:
    from rnnpred.phonemes.evaluation import Evaluation


def confusions(scores: "Evaluation", ax: Axes | None = None) -> Axes:
    """The share of each true phone's occurrences that were found as each phone.

    The last row holds the insertions, and the last column the deletions.

    Args:
        scores: From `rp.evaluate_detector`.
        ax: Where to draw. The default is a new figure.
    """
    table = scores.confusions
    phones = sorted({*table, *(found for row in table.values() for found in row)} - {""})
    counts = np.array([[table.get(a, {}).get(b, 0) for b in [*phones, ""]] for a in [*phones, ""]])
    (ax,) = panels(ax, 1, (9, 8))
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    image = ax.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1))  # so that rare errors show
    ax.figure.colorbar(image, ax=ax, label="share of the row")
    ticks, size = range(len(counts)), min(10, 400 / len(counts))
    ax.set_xticks(ticks, [*phones, "(deleted)"], rotation=90, fontsize=size, parse_math=False)
    ax.set_yticks(ticks, [*phones, "(inserted)"], fontsize=size, parse_math=False)
    ax.set(xlabel="detected phone", ylabel="true phone")
    return ax
