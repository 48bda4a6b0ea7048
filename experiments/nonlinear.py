"""Where do the networks beat linear filters, and do they beat the usual nonlinear ones?

Every model reads the same taps, learns online under a `SettlingLevel`, and gets the same number of
random settings to try. The best on the tuning draws is reported on other draws, of which it learns
for the first half and is scored, still learning, on the second.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

import rnnpred as rp
from experiments.launcher import Options, launch, progress
from experiments.nonlinear_tasks import TASKS, VOICES, Task, Trial
from experiments.results import Report
from rnnpred.tables import as_text

TaskName = Literal[
    "mackey-glass-1", "mackey-glass-6", "mackey-glass-14", "narma-10", "equaliser", "loudspeaker"
]
ModelName = Literal["linear", "volterra", "kernel", "rtrl", "erls"]
Setting = dict[str, float]


@dataclass(frozen=True)
class Config(Options):
    tasks: tuple[TaskName, ...] = tuple(TASKS)  # pyright: ignore[reportAssignmentType]
    """The number after mackey-glass is the steps ahead."""
    models: tuple[ModelName, ...] = ("linear", "volterra", "kernel", "rtrl", "erls")
    """The first three learn under the same Kalman rule as erls."""
    length: int = 10_000
    """The samples in each draw."""
    points: int = 32
    """The random settings that each model tries on each task."""
    tuning_draws: int = 2
    """The signals on which they are compared."""
    draws: int = 6
    """The other signals, which are reported."""
    neurons: int = 6
    """Of the networks."""
    features: int = 100
    """Of the kernel filter."""

    QUICK: ClassVar = {
        "tasks": ("equaliser",),
        "models": ("linear", "erls"),
        "length": 2000,
        "points": 3,
        "tuning_draws": 1,
        "draws": 2,
        "neurons": 3,
    }
    POSITIVE = ("length", "points", "tuning_draws", "draws", "neurons", "features")
    NEEDED = ("tasks", "models")


class Affine(rp.Cell):
    """A linear filter with a bias, which all its rivals have."""

    order: int
    neurons: int = 1

    def inputs(self, past: Any, memory: Any) -> Any:
        return jnp.append(past, jnp.ones(1, past.dtype))

    def advance(self, v: Any, memory: Any) -> Any:
        return v


CELLS: dict[str, Callable[[int, Config, Setting], rp.Cell]] = {
    "linear": lambda taps, config, setting: Affine(taps),  # pyright: ignore[reportCallIssue]
    "volterra": lambda taps, config, setting: rp.Volterra(taps),
    "kernel": lambda taps, config, setting: rp.RandomFourier(
        taps, config.features, setting["bandwidth"]
    ),
    "rtrl": lambda taps, config, setting: rp.Recurrent(taps, config.neurons),
    "erls": lambda taps, config, setting: rp.Recurrent(taps, config.neurons),
}

_KALMAN = {"spread": (0.15, 0.5), "tolerance": (0.01, 1.0), "q": (1e-10, 1e-4), "r": (1e-6, 1e-2)}
RANGES: dict[str, Mapping[str, tuple[float, float]]] = {
    "linear": _KALMAN,
    "volterra": _KALMAN,
    "kernel": _KALMAN | {"bandwidth": (0.15, 2.0)},
    "rtrl": {"spread": (0.15, 0.5), "tolerance": (0.1, 10.0), "eta": (0.03, 10.0)},
    "erls": _KALMAN,
}
"""Settings are drawn from these, evenly on a logarithmic scale."""


class Entry(NamedTuple):
    task: str
    model: str
    weights: int
    nmse: float
    worst_nmse: float
    bit_errors: float | None
    setting: str


def main(config: Config) -> Report:
    # The tuning draws have one voice, and the reported ones the others.
    first = VOICES * config.seed * (config.tuning_draws + config.draws)
    tuning_seeds = [first + VOICES * i for i in range(config.tuning_draws)]
    seeds = [first + VOICES * i + 1 + i % (VOICES - 1) for i in range(config.draws)]
    entries = []
    for task in progress(config.tasks, "learning"):
        tuning, reported = (
            [TASKS[task].draw(seed, config.length) for seed in own] for own in (tuning_seeds, seeds)
        )
        entries += [compare(task, name, tuning, reported, config) for name in config.models]
    rows = [
        (
            e.task,
            e.model,
            e.weights,
            *(f"{x:.3g}" for x in (e.nmse, e.worst_nmse, e.nmse**0.5)),
            "" if e.bit_errors is None else f"{e.bit_errors:.2g}",
            e.setting,
        )
        for e in entries
    ]
    header = ("task", "model", "weights", "NMSE", "worst draw", "NRMSE", "bit errors", "setting")
    text = f"The error's power over the signal's variance, in the mean of {config.draws} draws.\n\n"
    choices = {"tuning_seeds": tuning_seeds, "reported_seeds": seeds}
    return Report(text + as_text(header, rows), entries, draw(entries, config), choices)


def compare(
    task: str, name: str, tuning: list[Trial], reported: list[Trial], config: Config
) -> Entry:
    """One model on one task, at the best of its random settings."""
    rng = np.random.default_rng(config.seed)
    settings = [
        {
            key: float(f"{np.exp(rng.uniform(np.log(ends[0]), np.log(ends[1]))):.2g}")
            for key, ends in RANGES[name].items()
        }
        for _ in range(config.points)
    ]

    def loss(setting: Setting) -> float:
        model = built(name, TASKS[task], setting, config)
        total = sum(scores(model, trial)[0] for trial in tuning)
        return np.inf if np.isnan(total) else total

    best = min(settings, key=loss)
    model = built(name, TASKS[task], best, config)
    nmse, wrong = np.transpose([scores(model, trial) for trial in reported])
    bit_errors = float(wrong.mean()) if task == "equaliser" else None
    written = " ".join(f"{key}={value:g}" for key, value in best.items())
    weights = int(np.prod(model.weight_shape))
    return Entry(task, name, weights, float(nmse.mean()), float(nmse.max()), bit_errors, written)


def built(name: str, task: Task, setting: Setting, config: Config) -> rp.Learner:
    cell = CELLS[name](task.order + task.input_order, config, setting)
    if name == "rtrl":
        rule = rp.GradientDescent(setting["eta"], limit=0.5)
    else:
        rule = rp.Kalman(setting["q"], setting["r"])
    scaling = rp.SettlingLevel(setting["spread"], tolerance=setting["tolerance"])
    channels = int(task.input_order > 0)
    return rp.Learner(cell, rule, scaling, channels=channels, input_order=task.input_order)


def scores(model: rp.Learner, trial: Trial) -> tuple[float, float]:
    """The NMSE, and the share of wrong signs, over the second half."""
    half = len(trial.desired) // 2
    out = rp.predict(model, trial.desired, inputs=trial.inputs)
    desired, prediction = trial.desired[half:], np.asarray(out.prediction, float)[half:]
    nmse = np.mean((desired - prediction) ** 2) / desired.var()
    return float(nmse), float(np.mean(np.sign(prediction) != np.sign(desired)))


def draw(entries: list[Entry], config: Config) -> Figure:
    figure = Figure(figsize=(8, 1.4 + 0.45 * len(config.tasks)), layout="constrained")
    ax = figure.subplots()
    for name, marker in zip(dict.fromkeys(config.models), "s^Dxo", strict=False):
        own = [e for e in entries if e.model == name]
        ax.semilogx([e.nmse for e in own], [e.task for e in own], marker, label=name)
    ax.set(xlabel="error power / signal variance (lower is better)")
    ax.grid(axis="y")
    ax.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=len(config.models))
    return figure


if __name__ == "__main__":
    launch(Config, main)
