"""Where in speech does a nonlinear predictor help? Gain by phone class, like against like.

Each of the paper's networks meets its linear twin: a filter with the same order, rule and scaling,
but no sigmoid, bias or feedback. Both have their step size tuned alike, on other speech. `mixture`
meets its own earlier stages, of which the experts are linear filters.
"""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Shaped
from matplotlib.figure import Figure

import rnnpred as rp
from experiments import protocol
from experiments.launcher import CorpusOptions, launch, progress
from experiments.protocol import FILTERS, NETWORKS, Filter, Network
from experiments.results import Report
from rnnpred.checks import Scalar
from rnnpred.data.phone_maps import TIMIT39, PhoneMap, load_phone_map
from rnnpred.sweeps.signals import Signal
from rnnpred.tables import as_text

Name = Literal[Filter, Network]
Gains = dict[str, Float[np.ndarray, "classes speakers"]]

STAGES = {"experts": "mixture's experts", "regression": "mixture's regression"}
# TIMIT's 39 phones, whose silence includes the closures of stops, and then the demo clips' IPA.
_MEMBERS = {
    "vowels": "aa ae ah aw ay eh er ey ih iy ow oy uh uw "
    "a aɪ aʊ eɪ i iː uː ɐ ɑː ɒ ɔɪ ɔː ə əʊ ɛ ɜː ɪ ʊ ʌ",  # noqa: RUF001
    "nasals": "m n ng ŋ",
    "semivowels": "l r w y j ɹ",
    "fricatives": "ch dh f hh jh s sh th v z dʒ h tʃ ð ʃ ʒ θ",
    "stops": "b d dx g k p t ɡ",  # noqa: RUF001
    "silence": "sil",
}
CLASSES = {phone: name for name, phones in _MEMBERS.items() for phone in phones.split()}
CLASSES |= {phone: CLASSES[folded] for phone, folded in TIMIT39.items() if folded}


@dataclass(frozen=True)
class Config(CorpusOptions):
    classes: Path | None = None
    """A text file of lines `phone class`, for phones other than TIMIT's and the demo clips'."""
    presets: tuple[Name, ...] = FILTERS + NETWORKS
    """What to run beside `mixture`."""
    candidates: int = 5
    """How many values of its main setting each of them tries."""
    tuning_sentences: int = 4
    """The most recordings of one speaker to tune on."""

    QUICK: ClassVar = {"presets": ("erls",), "candidates": 1}
    POSITIVE = ("candidates", "tuning_sentences")


class Entry(NamedTuple):
    predictor: str
    over: str
    """The predictor whose gain is subtracted, if any."""
    phone_class: str
    gain_db: float
    margin_db: float


class Tangent(rp.Linear):
    """A filter with a sigmoid's slope at rest, so that a step size means the same for both."""

    slope: Scalar

    def __init__(self, network: rp.Recurrent):
        super().__init__(network.order)
        self.slope = network.beta / 4

    def advance(self, v: Float[Array, " neurons"], memory: Array) -> Array:
        return self.slope * v


def linear_twin(name: str, **settings: Any) -> rp.Learner:
    network = rp.preset(name, **settings)
    return dataclasses.replace(network, cell=Tangent(network.cell))


def main(config: Config) -> Report:
    mapping = CLASSES if config.classes is None else load_phone_map(config.classes)
    if not (corpus := protocol.opened(config.corpus).filter(lambda u: u.labelled)):
        raise ValueError(f"{config.corpus}: no recording has phone labels")
    sides = protocol.sides(corpus, config.tuning_sentences, config.seed, config.quick)
    reported = {signal.id for signal in sides.report}
    phones = {u.id: u.phones for u in corpus if u.id in reported}
    labels = Counter(phone.label for own in phones.values() for phone in own)
    present = {mapping.get(label) for label in labels}
    if not (
        classes := [name for name in dict.fromkeys(mapping.values()) if name and name in present]
    ):
        raise ValueError(f"none of {' '.join(labels):.60} has a class; give --classes")
    unmapped = {label: count for label, count in labels.most_common() if not mapping.get(label)}

    builders = {name: (name, partial(rp.preset, name)) for name in config.presets}
    pairs = [(name, f"linear {name}") for name in config.presets if name in NETWORKS]
    builders |= {twin: (name, partial(linear_twin, name)) for name, twin in pairs}
    chosen = {
        title: protocol.tuned(name, sides.tune, config.candidates, config.seed, build)
        for title, (name, build) in progress(builders.items(), "tuning")
    }
    models = {title: build(**chosen[title]) for title, (_, build) in builders.items()}
    gains, diverged = class_gains(models, sides.report, phones, mapping, classes, config.seed)

    rows = [(name, "") for name in gains] + pairs + [("mixture", x) for x in STAGES.values()]
    entries = [entry for row in rows for entry in judge(*row, gains, classes)]
    text = (
        f"Gains in dB, from each speaker's energy in a class. {sides}\n{protocol.INTERVALS}\n\n"
        f"{tables(entries, classes)}\n\nLabels with no class, left out: {counted(unmapped)}.\n"
        f"Runs that diverged, included: {counted(diverged)}."
    )
    choices = sides.ids | {"chosen": chosen, "unmapped": unmapped}
    return Report(text, entries, draw(entries, classes), choices)


def class_gains(
    models: dict[str, rp.Learner],
    signals: list[Signal],
    phones: dict[str, tuple[rp.Segment, ...]],
    mapping: PhoneMap,
    classes: list[str],
    seed: int,
) -> tuple[Gains, Counter[str]]:
    """Each predictor's gains, which are NaN for a class that a speaker lacks, and its failures."""
    speakers = list(dict.fromkeys(signal.speaker for signal in signals))
    energy = defaultdict(lambda: np.zeros((2, len(classes), len(speakers))))
    diverged = Counter[str]()
    for signal in progress(signals, "predicting"):
        samples, rate = protocol.samples_of(signal), signal.source.rate
        own = class_of_each_sample(phones[str(signal.id)], mapping, len(samples), rate)
        later = np.arange(len(samples)) > 0  # as in every gain, the first sample does not count
        masks = [(own == name) & later for name in classes]
        for name, prediction, failed in predictions(models, samples, rate, seed):
            error = samples.astype(float) - np.asarray(prediction)
            # An overflow must count as the worst error, and not as a missing one.
            powers = (
                (samples - signal.source.mean) ** 2,
                np.where(np.isnan(error), np.inf, error**2),
            )
            sums = [[power[mask].sum() for mask in masks] for power in powers]
            energy[name][..., speakers.index(signal.speaker)] += sums
            diverged[name] += failed
    with np.errstate(divide="ignore", invalid="ignore"):
        return {name: 10 * np.log10(s / e) for name, (s, e) in energy.items()}, +diverged


def class_of_each_sample(
    phones: Sequence[rp.Segment], mapping: PhoneMap, length: int, rate: int
) -> Shaped[np.ndarray, " time"]:
    classes = np.full(length, None)
    for start, end, label in phones:
        classes[round(start * rate) : round(end * rate)] = mapping.get(label)
    return classes


def predictions(
    models: dict[str, rp.Learner], samples: Float[np.ndarray, " time"], rate: int, seed: int
) -> Iterator[tuple[str, Float[Array, " time"], bool]]:
    """Each predictor's name, prediction and divergence flag."""
    for name, model in models.items():
        result = rp.predict(model, samples, model.init(jax.random.key(seed)))
        yield name, result.prediction, bool(result.diverged)
    result = rp.predict(rp.Mixture(rate=rate), samples, record=STAGES)
    yield from ((name, result.recorded[stage], False) for stage, name in STAGES.items())
    yield "mixture", result.prediction, bool(result.diverged)


@np.errstate(invalid="ignore")
def judge(name: str, over: str, gains: Gains, classes: list[str]) -> list[Entry]:
    values = gains[name] - gains.get(over, 0)
    speakers = list(map(str, range(values.shape[1])))
    estimates = (protocol.over_speakers(row, speakers) for row in values)
    return [Entry(name, over, one, *x) for one, x in zip(classes, estimates, strict=True)]


def by_row(entries: list[Entry], contrasts: bool) -> dict[str, list[Entry]]:
    rows = defaultdict(list)
    for e in entries:
        if bool(e.over) == contrasts:
            rows[f"{e.predictor} over {e.over}" if e.over else e.predictor].append(e)
    return rows


def tables(entries: list[Entry], classes: list[str]) -> str:
    gains = [(title, *(e.gain_db for e in row)) for title, row in by_row(entries, False).items()]
    leads = [
        (title, *(x for e in row for x in (e.gain_db, e.margin_db)))
        for title, row in by_row(entries, True).items()
    ]
    header = ("", *(title for name in classes for title in (name, "±")))
    return f"{as_text(('', *classes), gains)}\n\n{as_text(header, leads)}"


def counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in counts.items()) or "none"


def draw(entries: list[Entry], classes: list[str]) -> Figure:
    figure = Figure(figsize=(11, 7), layout="constrained")
    above, below = figure.subplots(2, 1)
    for ax, label in ((above, "gain (dB)"), (below, "lead (dB), with 95% interval")):
        rows = by_row(entries, ax is below)
        width = 0.8 / len(rows)
        for number, (title, row) in enumerate(rows.items()):
            places = np.arange(len(classes)) - 0.4 + (number + 0.5) * width
            margins = [e.margin_db for e in row] if ax is below else None
            style: dict = {"color": f"C{number}", "hatch": "//" * (number // 10), "label": title}
            ax.bar(places, [e.gain_db for e in row], width, yerr=margins, **style)
        ax.axhline(0, color="black", linewidth=0.8)
        ax.set(ylabel=label, xticks=range(len(classes)), xticklabels=classes)
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small")
    return figure


if __name__ == "__main__":
    launch(Config, main)
