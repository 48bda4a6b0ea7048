"""Table 1 of Astapov's paper: detect the sound "a", with and without the inverse wavelet module.

Every arm trains the same perceptron on the same word-length clips. Its learning rates are chosen
from one grid on validation clips, with seeds of their own, and it is scored on P over test clips.
No sentence gives clips to two of these sets.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure

import rnnpred as rp
from experiments import protocol
from experiments.launcher import CorpusOptions, launch, progress
from experiments.results import Report
from rnnpred import trials
from rnnpred.phonemes.degradation import mixed
from rnnpred.phonemes.encoder import ENCODERS, WINDOW
from rnnpred.tables import Row, as_text
from rnnpred.trials import Arm, Examples, Trial

# Table 1 of K. A. Astapov, "Применение вейвлет-преобразования для сокращения области значения
# искусственных нейронных сетей на примере задачи распознавания речи". As text, to keep its digits.
PAPER = {
    "paper: perceptron": ("11.57", "17.83", 3873, "0.03028"),
    "paper: with the module": ("0.00330", "0.00744", 385, "0.00016"),
}
BLOCK = 8
CLIP_SECONDS = 0.48
# The network reads this many frames, spread over its block and the context on each side.
WINDOW_FRAMES, CONTEXT_SECONDS, BANDS = 8, 0.02, 20
THRESHOLD_SLACK = 1.1


@dataclass(frozen=True)
class Config(CorpusOptions):
    phones: tuple[str, ...] = ("a", "aa", "ɑː", "ɐ")  # noqa: RUF001
    """The labels that count as "a"."""
    hop: float = 0.01
    """Seconds between values of P."""
    encoder: bool = False
    """Read the steps of Whisper's encoder instead of log-mel frames. It needs the default hop."""
    snr: float | None = None
    """Add white noise to every recording, at this signal-to-noise ratio in dB."""
    clips: tuple[int, int, int] = (37, 100, 100)
    """For training, validation and test. A small corpus gives fewer."""
    margin: float = 0.05
    """The share of a sigmoid's range that scaling leaves free at each end."""
    hidden: int = 16
    """Hidden units."""
    batch: int = 8
    """Blocks in a step of SGD."""
    epochs: int = 300
    """The length of every run. The epoch with the lowest validation error is scored."""
    rates: tuple[float, ...] = tuple(2.0**n for n in range(-5, 8))
    """The learning rates that every arm tries."""
    runs: int = 20
    """Seeds that are scored."""
    tuning_runs: int = 3
    """Other seeds, which try each rate."""

    QUICK: ClassVar = {
        "clips": (8, 8, 8),
        "epochs": 10,
        "rates": (0.001, 2),
        "runs": 2,
        "tuning_runs": 2,
    }
    POSITIVE = ("hop", "clips", "hidden", "batch", "epochs", "rates", "runs", "tuning_runs")
    NEEDED = ("phones",)


class Entry(NamedTuple):
    """Errors are absolute, in percent of P's range, on the test clips."""

    arm: str
    criterion_1: float
    criterion_2: float
    worst_clip: float
    epochs: float
    variance: float
    mean: float
    untrained: float
    never_percent: float
    accurate_rate: float
    fast_rate: float


def main(config: Config) -> Report:
    clip_values = clip_frames(config)
    training, validation, test = split(config)
    trial = Trial(training, config.hidden, config.batch, config.epochs)
    arms = arms_for(training.targets, config.margin)[: 2 if config.quick else None]
    seeds = range(config.seed, config.seed + config.runs)
    tuning_seeds = range(seeds.stop, seeds.stop + config.tuning_runs)

    sweeps = [
        trial.run(arm, config.rates, tuning_seeds, validation).errors
        for arm in progress(arms, "tuning")
    ]
    # The most accurate rate can be a slow one, so each arm also gets the rate that is its fastest.
    lowest = np.array([trials.lowest_errors(sweep) for sweep in sweeps])
    accurate = [config.rates[i] for i in lowest.argmin(1)]
    goal = common_threshold(lowest.min(1))
    fast = [config.rates[trials.fastest(goal, sweep)] for sweep in sweeps]

    misses, curves = [], []
    for i, arm in enumerate(progress(arms, "testing")):
        networks = trial.run(arm, [accurate[i]], seeds, validation).model
        misses.append(trials.absolute_errors(networks, test).reshape(len(seeds), -1, clip_values))
        curves.append(trial.run(arm, [fast[i]], seeds, test).errors[0])
    threshold = common_threshold([miss.mean() for miss in misses])
    entries = [
        score(arm.name, misses[i], curves[i], threshold, accurate[i], fast[i])
        for i, arm in enumerate(arms)
    ]

    counts = [part.targets.size // clip_values for part in (training, validation, test)]
    text = (
        "{} training, {} validation and {} test clips. ".format(*counts)
        + f"Hop {1000 * config.hop:g} ms, {config.runs} runs of {config.epochs} epochs.\n"
        f"Errors are absolute, in % of P's range. Always saying 0 scores "
        f"{100 * test.targets.mean():.2f}. Epochs are the median to {100 * threshold:.2f}.\n"
        f"The module shrinks the range {arms[1].head.reduction.shrinkage:.4g} times.\n\n"
        + table(entries, config.rates)
    )
    choices = {"clips_found": counts, "threshold_percent": 100 * threshold}
    figure = draw(entries, lowest, curves, threshold, config.rates)
    return Report(text, entries, figure, choices)


def split(config: Config) -> list[Examples]:
    """Training, validation and test blocks, clip after clip, standardised by the training set."""
    sentences = defaultdict(list)
    for utterance in protocol.whole_corpus(config.corpus):
        sentences[utterance.name].append(utterance)
    rng = np.random.default_rng(config.seed)
    sets: list[list[Examples]] = [[], [], []]
    for name in rng.permutation(sorted(sentences)):
        wanting = [(s, n) for s, n in zip(sets, config.clips, strict=True) if len(s) < n]
        if not wanting:
            break
        clips, wanted = min(wanting, key=lambda pair: len(pair[0]))
        clips += [clip for u in sentences[name] for clip in clips_of(u, config, rng)]
        del clips[wanted:]
    if not all(sets):
        raise ValueError(
            f"{config.corpus or 'the demo corpus'}: three sentences are needed in which "
            f"{CLIP_SECONDS} s of labelled speech holds one of the phones {' '.join(config.phones)}"
        )
    parts = [Examples(*map(np.concatenate, zip(*clips, strict=True))) for clips in sets]
    mean, spread = parts[0].inputs.mean(0), parts[0].inputs.std(0) + 1e-6
    return [Examples((inputs - mean) / spread, targets) for inputs, targets in parts]


def clip_frames(config: Config) -> int:
    """A clip's length in frames, which is a whole number of blocks."""
    if config.hop > CLIP_SECONDS / BLOCK:
        raise ValueError(f"--hop must be at most {CLIP_SECONDS / BLOCK:g} s; got {config.hop:g}")
    if config.encoder and config.hop != rp.LogMel().hop:
        raise ValueError(f"--encoder needs a hop of {rp.LogMel().hop:g} s; got {config.hop:g}")
    return BLOCK * round(CLIP_SECONDS / config.hop / BLOCK)


def clips_of(
    utterance: rp.Utterance, config: Config, rng: np.random.Generator
) -> Iterator[Examples]:
    """Clips that do not overlap, each with an "a" somewhere in its middle half."""
    segments = utterance.phones
    centres = [(start + end) / 2 for start, end, label in segments if label in config.phones]
    if not centres:
        return
    frames = features_of(utterance, config)
    times = rp.LogMel(hop=config.hop).times(len(frames))
    p = rp.similarity(segments, config.phones, times).sum(1)
    length, context = clip_frames(config), round(CONTEXT_SECONDS / config.hop)
    window = np.linspace(-context, BLOCK - 1 + context, WINDOW_FRAMES).round().astype(int)
    free = context
    for centre in centres:
        first = np.searchsorted(times, centre - rng.uniform(0.25, 0.75) * CLIP_SECONDS)
        targets = p[first : first + length]
        if free <= first <= len(p) - length - context and np.isfinite(targets).all():
            inputs = frames[np.arange(first, first + length, BLOCK)[:, None] + window]
            yield Examples(inputs.reshape(len(inputs), -1), targets.reshape(-1, BLOCK))
            free = first + length


def features_of(utterance: rp.Utterance, config: Config) -> Float[np.ndarray, "frames width"]:
    """A row for each frame. The noise has its own generator, so that it changes no clip."""
    mel = rp.LogMel(bands=BANDS, hop=config.hop)
    x = rp.load(utterance.path, rate=mel.rate).samples
    if config.snr is not None:
        x = mixed(x, np.random.default_rng(len(x)).standard_normal(len(x)), config.snr)
    if not config.encoder:
        return mel(x)
    span, encoder = WINDOW * mel.stride, ENCODERS["whisper"]
    steps = [encoder(x[start : start + span - 1]) for start in range(0, len(x), span)]
    return np.concatenate(steps).repeat(2, axis=0)[: 1 + len(x) // mel.stride]


def arms_for(targets: Float[np.ndarray, "blocks size"], margin: float) -> list[Arm]:
    """The paper's two networks, the module's other loss, and each half of the module alone."""
    module = rp.Head.fit(targets, "haar", 1, margin)
    # Half the details are negative, so even unscaled they need the shift.
    unscaled = rp.RangeReduction(np.ones(BLOCK), np.repeat([0, 0.5], BLOCK // 2))
    return [
        Arm("plain", trials.scaled_head(BLOCK)),
        Arm("module, loss on coefficients", module),
        Arm("module, loss after reconstruction", module, "reconstruction"),
        Arm("scaling alone", rp.Head.fit(targets, levels=0, margin=margin)),
        Arm("wavelet alone", rp.Head(unscaled, "haar", 1)),
    ]


def common_threshold(errors: Iterable[float]) -> float:
    """A little above the worst arm's error, so that every arm has a chance to reach it."""
    return THRESHOLD_SLACK * float(max(errors))


def score(
    arm: str,
    misses: Float[np.ndarray, "runs clips values"],
    curves: Float[np.ndarray, "runs epochs"],
    threshold: float,
    accurate_rate: float,
    fast_rate: float,
) -> Entry:
    """The paper's criteria each take the best run. An example is one clip."""
    percent = 100 * misses.astype(float)
    means, epochs = percent.mean((1, 2)), trials.epochs_to(threshold, curves)
    return Entry(
        arm,
        criterion_1=float(means.min()),
        criterion_2=float(percent.max(2).mean(1).min()),
        worst_clip=float(percent.mean(2).max(1).min()),
        epochs=float(np.median(epochs)),
        variance=float(means.var()),
        mean=float(means.mean()),
        untrained=100 * float(curves[:, 0].mean()),
        never_percent=100 * float(np.isinf(epochs).mean()),
        accurate_rate=accurate_rate,
        fast_rate=fast_rate,
    )


def table(entries: list[Entry], rates: tuple[float, ...]) -> str:
    """Our arms, then the paper's two."""
    header = ("arm", "criterion 1", "criterion 2", "worst clip", "epochs", "variance")
    header += ("mean", "untrained", "never (%)", "rates")
    rows: list[Row] = []
    for e in entries:
        chosen = ", ".join(trials.shown_rate(r, rates) for r in (e.accurate_rate, e.fast_rate))
        rows.append((*e[:5], f"{e.variance:.5f}", e.mean, e.untrained, e.never_percent, chosen))
    for name, (first, second, epochs, variance) in PAPER.items():
        rows.append((name, first, second, None, epochs, variance, None, None, None, None))
    return as_text(header, rows)


def draw(
    entries: list[Entry],
    lowest: Float[np.ndarray, "arms rates"],
    curves: list[Float[np.ndarray, "runs epochs"]],
    threshold: float,
    rates: tuple[float, ...],
) -> Figure:
    """Each arm's median learning curve, beside its error at each rate."""
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    learning, tuning = figure.subplots(1, 2, sharey=True)
    for entry, errors, curve in zip(entries, lowest, curves, strict=True):
        learning.plot(100 * np.median(curve, axis=0), label=entry.arm, linewidth=1)
        tuning.semilogx(rates, 100 * errors, ".-", linewidth=1)
    learning.axhline(100 * threshold, color="k", linestyle=":", label="threshold")
    learning.set_xscale("symlog", linthresh=1, linscale=0.3)
    learning.set(xlabel="epoch, at the fastest rate", ylabel="median test error (%)", xlim=0)
    tuning.set(xlabel="learning rate", ylabel="lowest validation error (%)")
    for ax in (learning, tuning):
        ax.xaxis.set_major_formatter("{x:g}")
        ax.set_ylim(bottom=0)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


if __name__ == "__main__":
    launch(Config, main)
