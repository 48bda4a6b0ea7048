"""Find the presets' defaults on dialect regions 1 to 4 of TIMIT, leaving out sa1 and sa2.

Every preset gets the same random local search for the highest mean gain. Fast learning can turn
chaotic, or slow to recover from silence and tones, so settings are penalised for that.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tyro

import rnnpred as rp
from rnnpred.online.by_name import defaults

TUNED = {"feedback_gain", "eta", "eps", "leak", "q", "p0", "ceiling", "forgetting", "ridge"}
LEVEL = ("spread", "rate", "mean_rate", "outlier")
# A loud tone or an offset must fade from the running level within 250 ms.
LEAST = {"rate": 0.005, "mean_rate": 0.004}
# Larger values can pass the checks on these sentences, and still wander on others.
MOST = {"feedback_gain": 0.25}
SECONDS = np.arange(32_000) / 16_000
INTERRUPTIONS = [
    (level * np.cos(2 * np.pi * hertz * SECONDS)).astype(np.float32)
    for level, hertz in [(0, 0), (0.5, 0), (0.1, 50), (0.5, 440), (0.02, 1000), (0.9, 7000)]
]
pool = ThreadPoolExecutor()


def main(
    timit: tyro.conf.Positional[Path],
    presets: tuple[str, ...] = tuple(name for name in rp.PRESETS if name != "mixture"),
    rule: str | None = None,
    rounds: int = 12,
    batch: int = 8,
    every: int = 1,
    seed: int = 0,
) -> None:
    """Print each preset's best settings, starting from its present ones.

    Args:
        timit: The corpus.
        presets: Which to tune.
        rule: For presets that take one, a rule other than their usual one.
        rounds: How many times to move to the best of a batch of candidates.
        batch: The candidates in a round, which run as one sweep.
        every: Use one sentence in this many, for a quicker search.
        seed: For the random steps.
    """
    tuning = rp.corpus(timit).filter(
        lambda u: u.dialect in ("dr1", "dr2", "dr3", "dr4") and not u.name.startswith("sa")
    )
    signals = [utterance.audio.samples for utterance in tuning][::every]
    for name in presets:
        preset = Preset(name, {} if rule is None else {"rule": rule})
        best, gain, worst = search(preset, signals, rounds, batch, np.random.default_rng(seed))
        print(f"{name} {gain:.2f} dB, unsteadiness {worst:.2f}: {best}", flush=True)


class Preset(NamedTuple):
    name: str
    fixed: dict[str, str]

    @property
    def start(self) -> dict[str, float]:
        """The present values of the settings to search, those of the running level among them."""
        known = defaults(self.name, self.fixed)
        # More weight on the distant modules gains at first, but sinks as the nesting is learned.
        held = {"forgetting"} if known.get("rule") == "erls" else set()
        level = LEVEL if "beta" in known or "units" in known else LEVEL[1:]
        own = {key: x for key, x in known.items() if key.removeprefix("linear_") in TUNED}
        own = {
            key: x for key, x in own.items() if key not in held and (key != "leak" or "eps" in own)
        }
        return own | {key: float(f"{getattr(known['scaling'], key):.4g}") for key in level}


class Trial(NamedTuple):
    settings: dict[str, float]
    gain: float
    unsteadiness: float

    @property
    def merit(self) -> float:
        return self.gain - 5 * max(self.unsteadiness - 1, 0)


def search(
    preset: Preset, signals: list[np.ndarray], rounds: int, batch: int, rng: np.random.Generator
) -> Trial:
    def judged(settings: dict[str, float], gain: float) -> Trial:
        worst = unsteadiness(build(preset, settings), signals)
        return Trial(settings, gain, np.nan_to_num(worst, nan=np.inf))

    start = preset.start
    best = judged(start, mean_gains(preset, [start], signals)[0])
    for reach in np.geomspace(0.6, 0.2, rounds):
        candidates = [nearby(best.settings, reach, rng) for _ in range(batch)]
        gains = mean_gains(preset, candidates, signals)
        # Steadiness is costly to check, so only candidates whose gain could win are checked.
        for index in np.argsort(-gains):
            if gains[index] > best.merit + 0.01:
                best = max(
                    best, judged(candidates[index], float(gains[index])), key=lambda t: t.merit
                )
    return best


def nearby(settings: dict[str, float], reach: float, rng: np.random.Generator) -> dict[str, float]:
    steps = np.exp(rng.normal(0, reach, len(settings)) * rng.integers(2, size=len(settings)))
    return {key: moved(key, settings[key], step) for key, step in zip(settings, steps, strict=True)}


def moved(key: str, value: float, step: float) -> float:
    if key.endswith("forgetting") and 0.9 < value < 1:
        return float(round(1 - (1 - value) * step, 4))
    return min(max(float(f"{value * step:.2g}"), LEAST.get(key, 0)), MOST.get(key, np.inf))


def build(preset: Preset, settings: dict[str, float]) -> rp.Predictor:
    level = rp.RunningLevel(**{key: x for key, x in settings.items() if key in LEVEL})
    tuned = {key: x for key, x in settings.items() if key not in LEVEL}
    return rp.preset(preset.name, **preset.fixed, **tuned, scaling=level)


def gain(model: rp.Predictor, signal: np.ndarray, start: int = 0) -> float:
    error = np.asarray(rp.predict(model, signal).error)
    return float(rp.prediction_gain(signal[start:], error[start:]))


def mean_gains(
    preset: Preset, candidates: list[dict[str, float]], signals: list[np.ndarray]
) -> np.ndarray:
    runs = rp.sweep(lambda i: build(preset, candidates[i]), signals, i=range(len(candidates)))
    return runs.gain_db.mean("utterance").values


def unsteadiness(model: rp.Predictor, signals: list[np.ndarray]) -> float:
    """The worst effect of rounding, of an interruption and of repetition, in allowances."""

    def rounding(signal: np.ndarray) -> float:
        return abs(gain(model, signal) - gain(model, signal * np.float32(1e-3))) / 0.002

    def interruption(signal: np.ndarray, at: int) -> float:
        runs = [(np.insert(signal, at, gap), at + len(gap) + 4000) for gap in INTERRUPTIONS]
        return (gain(model, signal, at + 4000) - np.min([gain(model, *r) for r in runs])) / 0.4

    def repetition(signal: np.ndarray) -> float:
        errors = np.asarray(rp.predict(model, np.tile(signal, 12)).error).reshape(12, -1)
        gains = rp.prediction_gain(signal, errors)
        return float(gains[:3].max() - gains[3:].min()) / 0.4

    some = signals[::3]
    effects = [
        *pool.map(rounding, signals),
        *pool.map(repetition, some),
        *pool.map(interruption, some, [0] * len(some)),
        *pool.map(interruption, some, [len(signal) // 2 for signal in some]),
    ]
    return float(np.max(effects))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
