"""When range reduction pays: Astapov's gradient analysis (5.8-5.12), and SGD on smooth targets.

The targets are noiseless stretches of a slow sine wave, so this takes no corpus. Every arm takes,
for each threshold, the fastest learning rate of one grid on validation examples, and is then scored
with new seeds on test examples. Errors are absolute, in percent of the targets' bound.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure

import rnnpred as rp
from experiments.launcher import Options, launch, progress
from experiments.results import Report
from rnnpred import trials
from rnnpred.head import Placement
from rnnpred.tables import Row, as_text
from rnnpred.trials import Arm, Examples, Trial

BLOCK, EXAMPLES, HIDDEN, BATCH = 8, 256, 16, 16
PLACEMENTS: tuple[Placement, ...] = ("coefficients", "reconstruction")
TITLES = {
    "scale": "Targets in (0, 1/k), scaled by k",
    "wavelet": "Targets in (0, 1), with ranges fitted to their wavelet coefficients",
}
# Midpoints of the range (0, 1/k), as shares of it.
SHARES = (np.arange(10_000) + 0.5) / 10_000


@dataclass(frozen=True)
class Config(Options):
    scales: tuple[float, ...] = (2, 5, 10)
    """The values of k."""
    wavelets: tuple[str, ...] = ("haar", "db2")
    """Any exact discrete wavelets of PyWavelets."""
    levels: tuple[int, ...] = (1, 2, 3)
    """The depths of each wavelet."""
    thresholds: tuple[float, ...] = (2, 1)
    """The errors to reach, in percent."""
    epochs: int = 500
    """The length of every run."""
    rates: tuple[float, ...] = tuple(2.0**n for n in range(2, 15))
    """The learning rates that every arm tries."""
    runs: int = 10
    """Seeds that are scored."""
    tuning_runs: int = 3
    """Other seeds, which try each rate."""

    QUICK: ClassVar = {
        "scales": (5,),
        "wavelets": ("haar",),
        "levels": (1,),
        "thresholds": (10,),
        "epochs": 20,
        "rates": (4, 64),
        "runs": 2,
        "tuning_runs": 1,
    }
    POSITIVE = ("scales", "thresholds", "epochs", "rates", "runs", "tuning_runs")


class Entry(NamedTuple):
    study: str
    k: float
    arm: str
    shrinkage: float
    threshold: float
    rate: float
    epochs: float
    never_percent: float


def main(config: Config) -> Report:
    if min(config.scales) < 1:
        raise ValueError(f"--scales must be 1 or more; got {min(config.scales)}")
    contests = [("scale", k, arm) for k in config.scales for arm in scale_arms(k)]
    contests += [("wavelet", 1, arm) for arm in wavelet_arms(config)]
    entries = [
        entry for contest in progress(contests, "training") for entry in race(*contest, config)
    ]
    text = f"The gradient with scaling over that without\n{gradient_table(config.scales)}"
    for study in dict.fromkeys(entry.study for entry in entries):
        text += f"\n\n{TITLES[study]}. Median epochs of {config.runs} runs; inf is over "
        text += f"{config.epochs}\n{table([e for e in entries if e.study == study], config)}"
    return Report(text, entries, draw(entries, config))


def gradient_factor(k: float, on: Placement) -> Float[np.ndarray, " outputs"]:
    """By autodiff, over outputs y in (0, 1/k): the scaled network's gradient over the plain one's.

    Both networks say y, and both should have said 0.
    """

    def slope(head: rp.Head, sigmoids: np.ndarray) -> np.ndarray:
        raw = jnp.asarray(np.log(sigmoids / (1 - sigmoids)))[:, None]
        return np.asarray(jax.grad(head.loss)(raw, jnp.zeros_like(raw), on))[:, 0]

    return slope(trials.scaled_head(1, k), SHARES) / slope(trials.scaled_head(1), SHARES / k)


def gradient_table(scales: tuple[float, ...]) -> str:
    """Where scaling steepens the gradient, beside the paper's share k(k+1)/(k²+k+1)."""
    header = ("k", "loss on", "largest factor", "above 1 on (%)", "paper (%)")
    rows: list[Row] = []
    for k in scales:
        for on in PLACEMENTS:
            factor = gradient_factor(k, on)
            paper = 100 * k * (k + 1) / (k**2 + k + 1) if on == "coefficients" else None
            rows.append(
                (f"{k:g}", on, float(factor.max()), 100 * float(np.mean(factor > 1)), paper)
            )
    return as_text(header, rows)


def smooth_examples(k: float, seed: int) -> list[Examples]:
    """Training, validation and test sets: from a phase and a pace, a block within (0, 1/k)."""
    inputs = np.random.default_rng(seed).uniform(-1, 1, (3, EXAMPLES, 2))
    angles = 1.5 * inputs[..., :1] + 0.5 * inputs[..., 1:] * np.linspace(-1, 1, BLOCK)
    targets = (0.5 + 0.45 * np.sin(angles)) / k
    return list(map(Examples, inputs.astype(np.float32), targets.astype(np.float32), strict=True))


def controls() -> list[Arm]:
    """A shift of the range is much like a good first bias, so the plain network gets one too."""
    plain = trials.scaled_head(BLOCK)
    return [Arm("plain", plain), Arm("plain, bias set", plain, biased=True)]


def scale_arms(k: float) -> list[Arm]:
    head = trials.scaled_head(BLOCK, k)
    return controls() + [Arm(f"scaled, loss on {on}", head, on) for on in PLACEMENTS]


def wavelet_arms(config: Config) -> list[Arm]:
    targets = smooth_examples(1, config.seed)[0].targets
    arms = [
        Arm(f"{wavelet}, depth {levels}, loss on {on}", rp.Head.fit(targets, wavelet, levels), on)
        for on in PLACEMENTS
        for wavelet in config.wavelets
        for levels in config.levels
    ]
    return (
        [*controls(), Arm("scaling alone", rp.Head.fit(targets, levels=0)), *arms] if arms else []
    )


def race(study: str, k: float, arm: Arm, config: Config) -> list[Entry]:
    """An arm's epochs to each threshold, at the rate that is its fastest for that threshold."""
    training, validation, test = smooth_examples(k, config.seed)
    trial = Trial(training, HIDDEN, BATCH, config.epochs)
    seeds = range(config.seed, config.seed + config.runs)
    tuning_seeds = range(seeds.stop, seeds.stop + config.tuning_runs)
    sweep = 100 * k * trial.run(arm, config.rates, tuning_seeds, validation).errors
    rates = [config.rates[trials.fastest(threshold, sweep)] for threshold in config.thresholds]
    curves = 100 * k * trial.run(arm, rates, seeds, test).errors
    entries = []
    for threshold, rate, curve in zip(config.thresholds, rates, curves, strict=True):
        epochs = trials.epochs_to(threshold, curve)
        outcome = float(np.median(epochs)), 100 * float(np.isinf(epochs).mean())
        shrinkage = arm.head.reduction.shrinkage
        entries.append(Entry(study, k, arm.name, shrinkage, threshold, rate, *outcome))
    return entries


def table(entries: list[Entry], config: Config) -> str:
    """An arm a row. The speed-up is the plain network's epochs over the arm's."""
    plain = {(e.k, e.threshold): e.epochs for e in entries if e.arm == "plain"}
    header = ["k", "arm", "shrinkage"]
    for threshold in config.thresholds:
        header += [f"epochs to {threshold:g}%", "speed-up", "never (%)", "rate"]
    rows = {(e.k, e.arm): [f"{e.k:g}", e.arm, round(e.shrinkage)] for e in entries}
    for e in entries:
        # A run that never arrives gives no ratio.
        known = 0 < e.epochs < np.inf and plain[e.k, e.threshold] < np.inf
        speed_up = plain[e.k, e.threshold] / e.epochs if known else None
        rate = trials.shown_rate(e.rate, config.rates)
        rows[e.k, e.arm] += [e.epochs, speed_up, e.never_percent, rate]
    return as_text(header, list(rows.values()))


def draw(entries: list[Entry], config: Config) -> Figure:
    """The gradient factor, then the epochs against k and against the wavelet."""
    figure, (gradient, by_scale, by_wavelet) = rp.plot.stacked(3)
    figure.set_figheight(11)
    for i, k in enumerate(config.scales):
        for on, style in zip(PLACEMENTS, ("-", "--"), strict=True):
            gradient.plot(SHARES, gradient_factor(k, on), f"C{i}{style}", label=f"k = {k:g}, {on}")
    gradient.axhline(1, color="k", linewidth=0.5)
    gradient.set(xlabel="output, as a share of its range (0, 1/k)", ylabel="gradient factor")
    gradient.set(yscale="log", ylim=(0.01, None), xlim=(0, 1))
    gradient.legend(ncols=len(config.scales), fontsize="small", loc="lower left")

    # Scales differ at the loosest threshold, but wavelets only at the tightest.
    loose, tight = max(config.thresholds), min(config.thresholds)
    scale = [e for e in entries if (e.study, e.threshold) == ("scale", loose)]
    wavelet = [e for e in entries if (e.study, e.threshold) == ("wavelet", tight)]
    label = f"epochs to {{:g}}% (at most {config.epochs})"
    for arm, marker in zip(dict.fromkeys(e.arm for e in scale), "os^v", strict=True):
        epochs = [min(e.epochs, config.epochs) for e in scale if e.arm == arm]
        by_scale.semilogy(config.scales, epochs, f"{marker}-", label=arm)
    by_scale.set(xlabel="k", xticks=config.scales, ylabel=label.format(loose))
    by_scale.legend(fontsize="small")
    by_wavelet.barh([e.arm for e in wavelet], [min(e.epochs, config.epochs) for e in wavelet])
    by_wavelet.set(xlabel=label.format(tight), visible=bool(wavelet))
    by_wavelet.invert_yaxis()
    return figure


if __name__ == "__main__":
    launch(Config, main)
