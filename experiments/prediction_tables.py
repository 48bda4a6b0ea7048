"""Tables 1 and 2 of Cidota's paper: train on one sentence, then predict other speakers'.

With a full TIMIT this uses the paper's 14 files and trains on mabc0. With any other corpus it takes
as many files from that corpus's speakers. Each signal is scaled into [0, 1] by its extremes, as in
the paper. The paper gives no step sizes, so each algorithm's is chosen on the training file.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from matplotlib.figure import Figure

import rnnpred as rp
from experiments import protocol
from experiments.launcher import CorpusOptions, launch, progress
from experiments.protocol import NETWORKS
from experiments.results import Report
from rnnpred.cli.mistakes import MISTAKES, report
from rnnpred.tables import Row, as_text

# R_p in dB, from tables 1 and 2 of M. Cidota, "Tehnici predictive în procesarea semnalului vorbit",
# in the order of NETWORKS. Its speaker "mmp0" is TIMIT's mmrp0.
PAPER = {
    ("fjlr0", "sx421"): (17.46, 17.15, 18.25, 17.04),
    ("fkde0", "sx421"): (20.59, 20.33, 21.96, 20.26),
    ("fleh0", "sx421"): (21.62, 21.25, 22.28, 21.23),
    ("mabc0", "sx421"): (29.85, 29.88, 28.63, 29.88),
    ("mgag0", "sx421"): (25.96, 26.07, 25.61, 26.09),
    ("mpmb0", "sx421"): (24.80, 24.93, 25.26, 25.04),
    ("mrem0", "sx421"): (28.80, 28.70, 27.19, 28.63),
    ("fsmm0", "sx54"): (15.89, 15.69, 18.00, 15.66),
    ("mbma1", "sx54"): (20.48, 20.60, 20.81, 20.60),
    ("mfxs0", "sx54"): (25.10, 25.24, 24.90, 25.25),
    ("mmab1", "sx54"): (27.66, 27.49, 27.82, 27.50),
    ("mmrp0", "sx54"): (24.50, 24.73, 24.92, 24.82),
    ("mrab0", "sx54"): (16.97, 16.87, 18.82, 16.84),
    ("mtlb0", "sx54"): (18.74, 18.65, 18.92, 18.55),
}
PAPER_TRAINING = ("mabc0", "sx421")

STEPS = [{"eta": eta} for eta in (0.01, 0.03, 0.1, 0.3, 0.6, 1.0)]
CANDIDATES = {
    "rtrl": STEPS,
    "narma": STEPS,
    "erls": [{"q": q} for q in (0.0, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3)],
    "narma-posteriori": STEPS,
    "nlms": STEPS,
    "rls": [{"forgetting": f} for f in (1.0, 0.9999, 0.999, 0.997, 0.99, 0.98)],
}
MODES = ("frozen", "adapting")
MEASURES = {
    "offset_included_db": "Offset counted as signal, 10 log10(mean s^2 / mean e^2)",
    "gain_db": "Equation (36), 10 log10(var s / var e)",
}


@dataclass(frozen=True)
class Config(CorpusOptions):
    epochs: int = 1
    """Passes over the training file."""

    POSITIVE = ("epochs",)


class Trained(NamedTuple):
    setting: dict[str, float]
    model: rp.Learner
    weights: jax.Array

    def test(self, signal: np.ndarray, mode: str) -> rp.Result:
        state = self.model.init(weights=self.weights)
        return rp.predict(self.model, signal, state, frozen=mode == "frozen")


class Entry(NamedTuple):
    file: str
    training_file: bool
    algorithm: str
    weights: str
    gain_db: float
    offset_included_db: float
    paper_db: float | None
    diverged: bool


def main(config: Config) -> Report:
    training, tests = choose(protocol.whole_corpus(config.corpus))
    length = protocol.QUICK_SAMPLES if config.quick else None
    lesson = unit_signal(training, length)
    trained = {
        (name, mode): best
        for name in progress(CANDIDATES, "training")
        for mode, best in train(name, lesson, config).items()
    }
    entries, failed = [], False
    for utterance in progress(tests, "testing"):
        try:
            entries += evaluate(trained, utterance, utterance == training, length)
        except MISTAKES as error:
            report(error)
            failed = True
    if not entries:
        raise ValueError(f"{config.corpus}: no file could be tested")

    text = f"Trained on {training.id}. Figures are in dB; those under 'paper' are Cidota's."
    for mode in MODES:
        for measure, title in MEASURES.items():
            text += f"\n\nWeights {mode}. {title}\n{table(entries, mode, measure)}"
    chosen = {f"{name}, {mode}": best.setting for (name, mode), best in trained.items()}
    choices = {"training": training.id, "chosen": chosen}
    return Report(text, entries, draw(entries), choices, complete=not failed)


def choose(corpus: rp.Corpus) -> tuple[rp.Utterance, list[rp.Utterance]]:
    """The file to train on, and those to test."""
    papers = {(u.speaker, u.name): u for u in corpus if (u.speaker, u.name) in PAPER}
    if len(papers) == len(PAPER):
        return papers[PAPER_TRAINING], [papers[key] for key in PAPER]
    usable = protocol.unshared(corpus) or corpus
    # Like the paper, train on a man (m… in TIMIT), but keep the paper's speakers for testing.
    known = {speaker for speaker, _ in papers}
    training = papers.get(PAPER_TRAINING) or min(
        usable, key=lambda u: (u.speaker in known, not u.speaker.startswith("m"))
    )
    others = [u for u in usable if u.speaker != training.speaker]
    others = others or [u for u in usable if u != training]
    if not others:
        raise ValueError(f"{training.path}: the only recording; one more is needed to test on")
    # The paper's files and sentences first, then the speakers in turn.
    sentences = {name for _, name in PAPER}
    turns, turn = Counter(), {}
    for u in sorted(others, key=lambda u: u.name not in sentences):
        turns[u.speaker] += 1
        turn[u] = 0 if (u.speaker, u.name) in PAPER else turns[u.speaker]
    taken = set(sorted(turn, key=turn.__getitem__)[: len(PAPER)])
    return training, [u for u in others if u in taken]


def unit_signal(utterance: rp.Utterance, length: int | None) -> np.ndarray:
    """Min-max scaling. It looks ahead, so it has no place outside this reproduction."""
    samples = utterance.audio.samples[:length]
    if np.ptp(samples) == 0:
        raise ValueError(f"{utterance.path}: it never varies, so it cannot be scaled")
    return (samples - samples.min()) / np.ptp(samples)


def train(name: str, signal: np.ndarray, config: Config) -> dict[str, Trained]:
    """Per mode, the candidate with the least error on shifted copies of the training signal."""
    # The linear filters have no bias weight, so they keep the scaling that removes the offset.
    scaling = {"scaling": None} if name in NETWORKS else {}
    candidates = []
    for setting in CANDIDATES[name]:
        model = rp.preset(name, **scaling, **setting)
        state = model.init(jax.random.key(config.seed))
        for _ in range(config.epochs):
            state = rp.predict(model, signal, state).state
        candidates.append(Trained(setting, model, state.weights))

    # Other files' means lie elsewhere in [0, 1]; a step size that suits one mean can fail there.
    trials = [0.8 * (signal - signal.mean()) + mean for mean in (0.4, 0.6)]

    def loss(candidate: Trained, mode: str) -> float:
        powers = [power(candidate.test(shifted, mode).error) for shifted in trials]
        return float(np.nan_to_num(np.max(powers), nan=np.inf))

    return {mode: min(candidates, key=lambda c, mode=mode: loss(c, mode)) for mode in MODES}


def power(x: jax.Array | np.ndarray) -> float:
    """The mean square. As in every gain, the first sample does not count."""
    return float(np.mean(np.asarray(x, float)[1:] ** 2))


def evaluate(
    trained: dict[tuple[str, str], Trained],
    utterance: rp.Utterance,
    is_training: bool,
    length: int | None,
) -> Iterator[Entry]:
    """Every algorithm in both modes, and the predictor that always answers the signal's mean."""
    signal = unit_signal(utterance, length)
    figures = PAPER.get((utterance.speaker, utterance.name), ())
    paper: dict[str, float] = dict(zip(NETWORKS, figures, strict=False))

    def entry(name: str, mode: str, error: np.ndarray, diverged: bool) -> Entry:
        gains = (
            float(rp.prediction_gain(signal, error)),
            10 * math.log10(power(signal)) - 10 * math.log10(power(error)),
        )
        return Entry(utterance.id, is_training, name, mode, *gains, paper.get(name), diverged)

    for (name, mode), best in trained.items():
        result = best.test(signal, mode)
        yield entry(name, mode, np.asarray(result.error), bool(result.diverged))
    for mode in MODES:
        yield entry("constant", mode, signal - signal.mean(), diverged=False)


def table(entries: list[Entry], mode: str, measure: str) -> str:
    """Files by algorithms, with the paper's figure after ours wherever it has one."""
    grid = {(e.file, e.algorithm): e for e in entries if e.weights == mode}
    files = list(dict.fromkeys(file for file, _ in grid))
    held_out = [file for file in files if not grid[file, "constant"].training_file]
    columns: list[Row] = [["file", *files, f"mean of {len(held_out)}"]]
    for name in (*CANDIDATES, "constant"):
        ours = {file: getattr(grid[file, name], measure) for file in files}
        columns.append([name, *ours.values(), float(np.mean([ours[f] for f in held_out]))])
        theirs = {file: grid[file, name].paper_db for file in files}
        known = [figure for file in held_out if (figure := theirs[file]) is not None]
        if known:
            mean = float(np.mean(known)) if len(known) == len(held_out) else None
            columns.append(["paper", *theirs.values(), mean])
    notes = [
        [f"{e.algorithm} diverged" for e in grid.values() if e.file == file and e.diverged]
        + ["the training file, left out of the mean"] * (file not in held_out)
        for file in files
    ]
    diverged = sum(e.diverged for e in grid.values() if not e.training_file)
    total = f"{diverged} diverged, included" if diverged else ""
    header, *rows = zip(*columns, ["", *map("; ".join, notes), total], strict=True)
    return as_text(header, rows)


def draw(entries: list[Entry]) -> Figure:
    """Frozen RTRL by both measures, beside the constant predictor and the paper."""
    frozen = [e for e in entries if e.weights == "frozen"]
    rtrl, constant = ([e for e in frozen if e.algorithm == name] for name in ("rtrl", "constant"))
    figure, (ax,) = rp.plot.stacked(1)
    figure.set_figheight(4.5)
    for label, marker, values in [
        ("RTRL, offset included", "o", [e.offset_included_db for e in rtrl]),
        ("constant, offset included", "_", [e.offset_included_db for e in constant]),
        ("RTRL, equation (36)", "s", [e.gain_db for e in rtrl]),
        ("RTRL in the paper", "kx", [e.paper_db for e in rtrl]),
    ]:
        if any(value is not None for value in values):
            ax.plot(np.array(values, float), marker, label=label, markersize=8, markeredgewidth=2)
    ax.set_xticks(
        range(len(rtrl)), [e.file for e in rtrl], rotation=45, ha="right", parse_math=False
    )
    ax.set(ylabel="gain with frozen weights (dB)")
    ax.axhline(0, color="black", linewidth=0.8)
    ax.grid(axis="x", color="0.9")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


if __name__ == "__main__":
    launch(Config, main)
