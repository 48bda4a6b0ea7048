"""Every preset, tuned alike: gain, segmental gain and cost on speech that it was not tuned on.

Each preset tries equally many values of its step size or forgetting. In TIMIT they are chosen on
dialect regions 1 to 4 and reported on the rest. Any other corpus is split by every second speaker,
or, if it has only one, by every second recording.
"""

import csv
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

import jax
import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from matplotlib.transforms import Bbox

import rnnpred as rp
from experiments import protocol
from experiments.launcher import CorpusOptions, launch, progress
from experiments.results import Report
from rnnpred.data.labels.segments import read_text
from rnnpred.online.by_name import by_rate
from rnnpred.sweeps.choosing import GAINS
from rnnpred.sweeps.signals import Signal
from rnnpred.tables import as_text

Gains = Float[np.ndarray, "2 recordings"]
"""The gain and the segmental gain."""

TIMED_SAMPLES = 2**17
FAMILIES: dict[str, tuple[str, str]] = dict.fromkeys(
    protocol.NETWORKS, ("Cidota's networks", "oC0")
)
FAMILIES |= dict.fromkeys(protocol.FILTERS, ("linear filters", "sC1"))
OTHERS = "other nonlinear predictors", "DC2"
SIDES = [
    ((7, 0), "left", "center"),
    ((-7, 0), "right", "center"),
    ((0, 6), "center", "bottom"),
    ((0, -7), "center", "top"),
]


@dataclass(frozen=True)
class Config(CorpusOptions):
    presets: tuple[str, ...] = tuple(rp.PRESETS)
    """Which presets to rank."""
    reference: Path | None = None
    """An outside predictor's scores, as CSV: speaker,utterance,gain_db,segmental_gain_db."""
    candidates: int = 5
    """How many values of its main setting each preset tries."""
    tuning_sentences: int = 3
    """The most recordings of one speaker to tune on."""

    QUICK: ClassVar = {"presets": ("rls", "mixture"), "candidates": 3}
    POSITIVE = ("candidates", "tuning_sentences")
    NEEDED = ("presets",)


class Contender(NamedTuple):
    name: str
    gains: Gains
    setting: str = ""
    diverged: int | None = None
    ns_per_sample: float | None = None


class Entry(NamedTuple):
    predictor: str
    setting: str
    gain_db: float
    gain_margin_db: float
    segmental_gain_db: float
    segmental_margin_db: float
    diverged: int | None
    ns_per_sample: float | None


def main(config: Config) -> Report:
    if not set(config.presets) <= set(rp.PRESETS):
        raise ValueError(f"presets must be among {', '.join(rp.PRESETS)}; got {config.presets}")
    if config.reference and config.quick:
        raise ValueError("a reference is scored on whole recordings, and --quick cuts them short")
    corpus = protocol.opened(config.corpus)
    sides = protocol.sides(corpus, config.tuning_sentences, config.seed, config.quick)
    speakers = [signal.speaker for signal in sides.report]
    outside = [read_reference(config.reference, sides.report)] if config.reference else []
    names = progress(config.presets, "running")
    ours = [compete(name, sides, config) for name in names]

    entries = sorted((summary(one, speakers) for one in ours + outside), key=lambda e: -e.gain_db)
    header = ("predictor", "chosen", "gain", "±", "segmental", "±", "diverged", "ns/sample")
    text = (
        f"Mean gains in dB, of the best of {config.candidates} candidates each. {sides}\n"
        f"{protocol.INTERVALS}\nRuns that diverged are included. "
        f"Speed is that of one signal on one core, without compilation.\n\n"
        f"{as_text(header, entries)}"
    )
    for reference in outside:
        best = max(ours, key=lambda one: summary(one, speakers).gain_db)
        text += f"\n\n{comparison(best, reference, speakers)}"
    return Report(text, entries, draw(entries), sides.ids)


def read_reference(path: Path, signals: list[Signal]) -> Contender:
    """An outside predictor, which must have scored every reported recording."""
    try:
        rows = {
            f"{row['speaker']}/{row['utterance']}": [float(row[name]) for name in GAINS]
            for row in csv.DictReader(read_text(path).splitlines())
        }
    except KeyError, TypeError, ValueError:
        raise ValueError(f"{path}: expected CSV of speaker,utterance,{','.join(GAINS)}") from None
    gains = []
    for signal in signals:
        by_speaker = f"{signal.speaker}/{str(signal.id).rpartition('/')[2]}"
        if not (found := rows.get(str(signal.id)) or rows.get(by_speaker)):
            raise ValueError(f"{path}: no row for {signal.id}, which is among those reported")
        gains.append(found)
    return Contender(path.stem, np.array(gains).T)


def compete(name: str, sides: protocol.Sides, config: Config) -> Contender:
    """Tune a preset, score it and time it."""
    chosen = protocol.tuned(name, sides.tune, config.candidates, config.seed)
    runs = rp.sweep(name, sides.report, seed=config.seed, block_size=1, **chosen)
    first = sides.report[0]
    length = protocol.QUICK_SAMPLES if config.quick else TIMED_SAMPLES
    model = by_rate(name, **chosen)(first.source.rate)
    cost = nanoseconds_per_sample(model, np.resize(protocol.samples_of(first), length))
    gains = np.stack([runs[gain].values for gain in GAINS])
    return Contender(name, gains, protocol.written(chosen), int(runs.diverged.sum()), cost)


def nanoseconds_per_sample(model: rp.Predictor, samples: Float[np.ndarray, " time"]) -> float:
    """The fastest of several runs, which is never the one that compiled."""
    times = []
    for _ in range(4):
        start = time.perf_counter_ns()
        jax.block_until_ready(rp.predict(model, samples))
        times.append(time.perf_counter_ns() - start)
    return min(times) / len(samples)


def summary(one: Contender, speakers: list[str]) -> Entry:
    gain, segmental = (protocol.over_speakers(row, speakers) for row in one.gains)
    return Entry(one.name, one.setting, *gain, *segmental, one.diverged, one.ns_per_sample)


def comparison(ours: Contender, theirs: Contender, speakers: list[str]) -> str:
    """Both gains of two predictors for each speaker, and the paired interval of the lead."""
    columns = [x for a, b in zip(ours.gains, theirs.gains, strict=True) for x in (a, b, a - b)]
    each = (protocol.speaker_means(column, speakers).tolist() for column in columns)
    means, margins = zip(*(protocol.over_speakers(x, speakers) for x in columns), strict=True)
    rows = [*zip(dict.fromkeys(speakers), *each, strict=True), ("mean", *means), ("±", *margins)]
    titles = (ours.name, theirs.name, "lead")
    return as_text(("speaker", *titles, *(f"segmental {title}" for title in titles)), rows)


def draw(entries: list[Entry]) -> Figure:
    """Gain against cost. A reference, whose cost is unknown, is a level line."""
    figure = Figure(figsize=(7.2, 4), layout="constrained")
    ax = figure.subplots()
    points, families = {}, defaultdict(list)
    for e in entries:
        if e.ns_per_sample is None:
            ax.axhline(e.gain_db, linestyle="--", color="0.45", linewidth=1)
            at_left = ax.get_yaxis_transform()
            ax.text(0.01, e.gain_db, e.predictor, transform=at_left, va="bottom", color="0.3")
        elif np.isfinite(e.gain_db):
            points[e.predictor] = e.ns_per_sample, e.gain_db
            families[FAMILIES.get(e.predictor, OTHERS)].append(points[e.predictor])
    for (family, style), own in families.items():
        ax.plot(*zip(*own, strict=True), style, markersize=7, label=family)
    ax.set(xscale="log", xlabel="cost on one core (ns per sample)", ylabel="prediction gain (dB)")
    ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
    ax.xaxis.set_major_formatter("{x:g}")
    ax.margins(0.15, 0.08)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.93")
    figure.legend(loc="outside upper center", ncols=3, frameon=False, reverse=True)
    figure.draw_without_rendering()  # so that the points have their final places
    name_points(ax, points)
    return figure


def name_points(ax: Axes, points: dict[str, tuple[float, float]]) -> None:
    """Write each name on the side of its point where it covers the fewest points and names."""
    taken = [Bbox([xy, xy]).padded(5) for xy in map(ax.transData.transform, points.values())]
    for name, xy in points.items():
        tries = [
            ax.annotate(name, xy, offset, textcoords="offset points", ha=ha, va=va)
            for offset, ha, va in SIDES
        ]
        best = min(tries, key=lambda text: text.get_window_extent().count_overlaps(taken))
        taken.append(best.get_window_extent())
        for text in set(tries) - {best}:
            text.remove()


if __name__ == "__main__":
    launch(Config, main)
