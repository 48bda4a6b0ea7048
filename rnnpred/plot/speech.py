"""Plots against time: waveforms, errors and detected phones."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import ArrayLike
from matplotlib.axes import Axes

from rnnpred.checks import real
from rnnpred.phonemes.targets import OTHER, Segments, similarity
from rnnpred.plot.figures import panels

if TYPE_CHECKING:
    from rnnpred.phonemes.detection import Detection

_COLUMNS = 4000
_PHONE_PANEL = (9, 3.2)
_NOTICEABLE = 0.3
"""The similarity above which a phone earns a row."""


class Outline:
    """The least and greatest sample in each column of a plot, gathered a chunk at a time.

    It stands in for the samples in `waveform` and `signal_and_error`, so that a signal of `length`
    samples can be drawn without ever being held whole.
    """

    def __init__(self, length: int):
        if length < 1:
            raise ValueError(f"a waveform needs one sample or more; got a length of {length}")
        self.length, self.seen = length, 0
        self.low = np.full(min(length, _COLUMNS), np.nan)
        self.high = self.low.copy()

    def add(self, chunk: ArrayLike) -> None:
        """Take in the next samples."""
        x = _signal(chunk)
        if (end := self.seen + len(x)) > self.length:
            raise ValueError(f"the outline is for {self.length} samples; got {end}")
        edges = -(-np.arange(len(self.low) + 1) * self.length // len(self.low))
        edges = edges.clip(self.seen, end) - self.seen
        (columns,) = np.nonzero(np.diff(edges))
        for extreme, side in ((np.fmin, self.low), (np.fmax, self.high)):
            side[columns] = extreme(side[columns], extreme.reduceat(x, edges[columns]))
        self.seen = end


def waveform(
    samples: ArrayLike | Outline, rate: float, ax: Axes | None = None, color: str = "C0"
) -> Axes:
    """A signal of `rate` Hz against time, drawn at a cost that does not depend on its length.

    Over 4000 samples are drawn as their `Outline`. To see a detail, pass a slice.
    """
    outline = _outline(samples)
    real("rate", rate, "(0, inf)")
    (ax,) = panels(ax, 1)
    seconds = np.linspace(0, outline.length / rate, len(outline.low), endpoint=False)
    zigzag = np.column_stack([outline.low, outline.high]).ravel()
    ax.plot(seconds.repeat(2), zigzag, color=color, linewidth=0.5)
    ax.set(xlabel="time (s)", ylabel="signal (input units)", xlim=(0, outline.length / rate))
    return ax


def signal_and_error(
    samples: ArrayLike | Outline,
    error: ArrayLike | Outline,
    rate: float,
    ax: Sequence[Axes] | None = None,
    title: str = "",
) -> tuple[Axes, Axes]:
    """A signal above its prediction error, on one scale, like figures 4 and 5 of Cidota's paper.

    `rate` is in Hz, and `ax` takes two axes.

    Example:
        >>> import rnnpred as rp
        >>> audio = rp.demo_corpus()[0].audio
        >>> error = rp.predict(rp.preset("erls"), audio.samples).error
        >>> top, bottom = rp.plot.signal_and_error(audio.samples, error, audio.rate)
    """
    samples, error = _outline(samples), _outline(error)
    if samples.length != error.length:
        raise ValueError(f"the signal has {samples.length} samples, but its error {error.length}")
    top, bottom = panels(ax, 2)
    waveform(samples, rate, top).set(xlabel="")
    waveform(error, rate, bottom, "C3").set(ylabel="error (input units)")
    span = max(np.ptp(top.get_ylim()), 2 * np.abs(bottom.get_ylim()).max())
    bottom.set_ylim(-span / 2, span / 2)
    top.set_ylim(*np.mean(top.get_ylim()) + np.array([-span, span]) / 2)
    top.set_title(title, parse_math=False)
    return top, bottom


def detection(
    found: "Detection", target: Segments | None = None, ax: Sequence[Axes] | None = None
) -> list[Axes]:
    """The spectrogram, the target similarity if `target` gives labels, and the detected one.

    Phones rise in order of appearance, and those whose similarity never passes 0.3 are left out.
    Grey shows where there is no label; a target of `utterance.intervals` shows pauses in white.

    Args:
        found: What a detector returned.
        target: Start, end and label of the true phones.
        ax: Two axes, or three with a target. The default is a new figure.
    """
    shown = {}
    if target is not None:
        shown["target P"] = similarity(target, found.phones, found.times, found.junction)
    shown["detected P"] = found.similarity
    rows = _rows(found.phones, list(shown.values()))
    axes = panels(ax, 1 + len(shown), _PHONE_PANEL)

    decibels = found.features * np.float32(10 / np.log(10))
    _image(axes[0], decibels, found, "dB re mean level", cmap="magma")
    axes[0].set(ylabel="mel band")
    labels = [found.phones[i] for i in rows]
    for panel, (title, values) in zip(axes[1:], shown.items(), strict=True):
        _image(panel, values[:, rows], found, title, cmap="Blues", vmin=0, vmax=1)
        panel.set_yticks(
            range(len(rows)), labels, fontsize=min(10, 170 / len(rows)), parse_math=False
        )
        panel.set(ylabel="phone", facecolor="0.8")
    axes[-1].set(xlabel="time (s)")
    return axes


def _rows(phones: Sequence[str], similarities: list[np.ndarray]) -> list[int]:
    """The phones worth a row, in the order in which they appear, first in the first array."""
    noticed = np.concatenate([values > _NOTICEABLE for values in similarities])
    sought = [i for i, phone in enumerate(phones) if phone != OTHER]
    rows = [i for i in sought if noticed[:, i].any()] or sought
    return sorted(rows, key=lambda i: noticed[:, i].argmax())


def _image(ax: Axes, frames: np.ndarray, found: "Detection", unit: str, **style: Any) -> None:
    # The greatest value in each column, so that a long recording costs no more to draw.
    columns = np.fmax.reduceat(frames, np.arange(0, len(frames), 1 + len(frames) // _COLUMNS))
    extent = (0, found.duration, -0.5, frames.shape[1] - 0.5)
    image = ax.imshow(
        columns.T, aspect="auto", origin="lower", extent=extent, interpolation="nearest", **style
    )
    ax.figure.colorbar(image, ax=ax, label=unit, pad=0.01)


def _outline(samples: ArrayLike | Outline) -> Outline:
    if isinstance(samples, Outline):
        return samples
    x = _signal(samples)
    outline = Outline(len(x))
    outline.add(x)
    return outline


def _signal(samples: ArrayLike) -> np.ndarray:
    x = np.asarray(samples)
    if x.ndim != 1:
        given = f"shape {x.shape}" if x.ndim else type(samples).__name__
        raise ValueError(f"a waveform needs 1-D samples, such as audio.samples; got {given}")
    return x
