"""Time whole sweeps beside the alternatives, from arrays to gains. Needs padasip.

Every time includes compilation. The signals are equally long, so that the plain JAX rival wastes
nothing on padding. padasip is timed on a subset of the runs, and scaled to all of them.
"""

import itertools
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import numpy as np
import padasip
import tyro
from predict import padasip_filter, plain_errors
from timer import fastest

import rnnpred as rp
from rnnpred.tables import Row, as_text

Gains = np.ndarray
"""In dB, signals by settings."""

ORDER = 16


def main(
    corpus: Path | None = None,
    signals: int = 64,
    samples: int = 48_000,
    settings: int = 36,
    padasip_runs: int = 8,
    rounds: int = 3,
) -> None:
    """Print each side's best time, and its mean gain as a check that it did the work.

    Args:
        corpus: A folder of speech. The default is the synthetic demo clips.
        signals: How many signals are cut from it.
        samples: The length of each.
        settings: How many values the swept setting takes.
        padasip_runs: How many of the runs padasip is timed on.
        rounds: How many times the contestants take turns.
    """
    utterances = rp.demo_corpus() if corpus is None else rp.corpus(corpus)
    speech = np.concatenate([u.audio.samples for u in utterances[:signals]])
    x = np.resize(speech, (signals, samples))
    unit = (x - x.min(1, keepdims=True)) / np.ptp(x, axis=1, keepdims=True)
    total = x.size * settings
    print(f"JAX {jax.__version__}: {signals} signals x {settings} settings, {total:,} samples\n")

    rows = [
        against_plain_jax(unit, settings, rounds),
        against_padasip("nlms", "eta", np.linspace(0.1, 1, settings), x, padasip_runs, rounds),
        against_padasip(
            "rls", "forgetting", np.linspace(0.995, 0.9995, settings), x, padasip_runs, rounds
        ),
    ]
    header = ("model", "against", "ours (s)", "theirs (s)", "ratio", "ours (dB)", "theirs (dB)")
    print(as_text(header, rows), end="\n\n")
    print(as_text(("rtrl", "time (s)", "ratio"), growth(unit, settings, rounds)))


def race(contestants: list[Callable[[], Gains]], rounds: int) -> tuple[list[float], list[Gains]]:
    """Each one's best time with nothing compiled beforehand, and its gains."""
    gains = {}

    def cold(index: int) -> None:
        gains[index] = contestants[index]()
        jax.clear_caches()

    times = fastest({str(i): partial(cold, i) for i in range(len(contestants))}, rounds)
    return list(times.values()), list(gains.values())


def ours(name: str, signals: np.ndarray, **settings: object) -> Callable[[], Gains]:
    return lambda: rp.sweep(name, list(signals), progress=False, **settings).gain_db.values


def step_sizes(count: int) -> np.ndarray:
    return np.geomspace(0.01, 0.5, count)


def against_plain_jax(unit: np.ndarray, settings: int, rounds: int) -> Row:
    etas, model = step_sizes(settings), rp.preset("rtrl", scaling=None)

    def gain(signal: jax.Array, eta: jax.Array) -> jax.Array:
        return rp.prediction_gain(signal, plain_errors(model, signal, eta))

    plain = jax.jit(jax.vmap(jax.vmap(gain, (None, 0)), (0, None)))
    contestants = [
        ours("rtrl", unit, eta=etas, scaling=None),
        lambda: np.asarray(plain(unit, etas)),
    ]
    (fast, slow), gains = race(contestants, rounds)
    return "rtrl", "jit(vmap(scan))", fast, slow, slow / fast, *(float(g.mean()) for g in gains)


def against_padasip(
    name: str, key: str, values: np.ndarray, signals: np.ndarray, count: int, rounds: int
) -> Row:
    """Both gains are means over padasip's subset, which is spread evenly through the runs."""
    kind = {"nlms": padasip.filters.FilterNLMS, "rls": padasip.filters.FilterRLS}[name]
    shape = len(signals), len(values)
    subset = [np.linspace(0, size - 1, count).round().astype(int) for size in shape]

    def gain(signal: np.ndarray, value: float) -> float:
        errors = padasip_filter(lambda: kind(ORDER, mu=value, w="zeros"))(signal)
        return float(rp.prediction_gain(signal, errors))

    def theirs() -> Gains:
        runs = zip(signals[subset[0]], values[subset[1]], strict=True)
        return np.array(list(itertools.starmap(gain, runs)))

    contestants = [ours(name, signals, order=ORDER, **{key: values}), theirs]
    (fast, slow), (all_gains, their_gains) = race(contestants, rounds)
    slow *= math.prod(shape) / count
    rival = f"padasip, from {count} of {math.prod(shape)} runs"
    gains = float(all_gains[*subset].mean()), float(their_gains.mean())
    return name, rival, fast, slow, slow / fast, *gains


def growth(unit: np.ndarray, settings: int, rounds: int) -> list[Row]:
    sizes = {
        "as above": (unit, settings),
        "ten times the corpus": (np.tile(unit, (10, 1)), settings),
        "ten times the grid": (unit, 10 * settings),
    }
    sweeps = [ours("rtrl", x, eta=step_sizes(count), scaling=None) for x, count in sizes.values()]
    times, _ = race(sweeps, rounds)
    return [(size, seconds, seconds / times[0]) for size, seconds in zip(sizes, times, strict=True)]


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
