"""Does `mixture` keep its lead on speech unlike its training data? It meets the best-tuned `rls`.

Each corpus is heard as it is, resampled, MP3-coded and low-passed, always rounded to 16 bits.
`mixture` keeps its defaults. `rls` is tuned on the very speech that is reported, anew for each
corpus, condition and kind of gain, which can only favour it. Of TIMIT, the dialect regions that
are used for tuning are left out.
"""

import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

import numpy as np
import soundfile
import soxr
import tyro
import xarray as xr
from jaxtyping import Float
from matplotlib.figure import Figure

import rnnpred as rp
from experiments import protocol
from experiments.launcher import Options, launch, progress
from experiments.results import Report
from rnnpred.sweeps.choosing import GAINS
from rnnpred.sweeps.signals import Signal
from rnnpred.tables import as_text

Condition = Literal["as-is", "8k", "44k", "mp3", "low-pass"]

MP3_RATES = (8000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)
FULL_SCALE = 2**15


def resampled(audio: rp.Audio, rate: int) -> rp.Audio:
    return rp.Audio(soxr.resample(audio.samples, audio.rate, rate), rate)


def mp3_coded(audio: rp.Audio) -> rp.Audio:
    """Through soundfile's default encoder settings, at the nearest rate that MP3 allows."""
    rate, file = min(MP3_RATES, key=lambda rate: abs(rate - audio.rate)), io.BytesIO()
    soundfile.write(file, resampled(audio, rate).samples, rate, format="MP3")
    return rp.Audio(*soundfile.read(io.BytesIO(file.getvalue()), dtype="float32"))


def rounded(audio: rp.Audio) -> rp.Audio:
    """To 16 bits, without which an empty band would make prediction absurdly easy."""
    overshoot = max(float(np.abs(audio.samples).max()) * FULL_SCALE / (FULL_SCALE - 1), 1)
    return rp.Audio(np.round(audio.samples / overshoot * FULL_SCALE) / FULL_SCALE, audio.rate)


CONDITIONS: dict[Condition, Callable[[rp.Audio], rp.Audio]] = {
    "as-is": lambda audio: audio,
    "8k": lambda audio: resampled(audio, 8000),
    "44k": lambda audio: resampled(audio, 44_100),
    "mp3": mp3_coded,
    "low-pass": lambda audio: resampled(resampled(audio, 8000), audio.rate),
}


@dataclass(frozen=True)
class Config(Options):
    corpora: tyro.conf.Positional[tuple[Path, ...]] = ()
    """Folders or files of speech. The default is the synthetic demo clips."""
    conditions: tuple[Condition, ...] = tuple(CONDITIONS)
    """44k is 44.1 kHz, and the low-pass is at 4 kHz."""
    utterances: int = 12
    """The most recordings to take from one corpus."""
    seconds: float = 30.0
    """The most speech to take from one corpus, in equal shares from those recordings."""
    orders: tuple[int, ...] = (16, 32, 64)
    """For rls to try."""
    forgettings: tuple[float, ...] = (0.94, 0.97, 0.985, 0.993, 0.997, 0.999)
    """For rls to try."""
    ridges: tuple[float, ...] = (2e-4, 1e-5, 1e-6)
    """For rls to try."""

    QUICK: ClassVar = {
        "conditions": ("as-is", "mp3"),
        "utterances": 2,
        "seconds": 1.0,
        "orders": (16,),
        "forgettings": (0.9, 0.99),
        "ridges": (1e-5,),
    }
    POSITIVE = ("utterances", "seconds", "orders", "forgettings")
    NEEDED = ("conditions", "ridges")


class Entry(NamedTuple):
    corpus: str
    condition: str
    mixture_db: float
    rls_db: float
    lead_db: float
    lead_margin_db: float
    segmental_lead_db: float
    recordings_ahead: int
    recordings: int
    mixture_diverged: int
    rls_setting: str
    unvoiced_share: float
    """Of the mixture's error power. There is no pitch to predict it from."""


def main(config: Config) -> Report:
    paths = {str(path): path for path in config.corpora} or {"demo": None}
    speech = {name: stretches(path, config) for name, path in paths.items()}
    short = {name: Path(name).resolve().name for name in paths}
    titles = short if len(set(short.values())) == len(short) else {name: name for name in paths}
    trials: list[tuple[str, Condition]] = [(x, one) for x in paths for one in config.conditions]
    entries = []
    for name, condition in progress(trials, "predicting"):
        change = CONDITIONS[condition]
        signals = [protocol.in_memory(u, rounded(change(audio))) for u, audio in speech[name]]
        entries.append(compare(titles[name], condition, signals, config))
    header = ("corpus", "condition", "mixture", "rls", "lead", "±", "segmental lead", "ahead on")
    header += ("of", "diverged", "best rls", "unvoiced share")
    text = (
        "Mean gains in dB. rls is tuned on the speech that is reported, and mixture is not.\n"
        f"{protocol.INTERVALS}\n\n{as_text(header, entries)}"
    )
    used = {name: [utterance.id for utterance, _ in own] for name, own in speech.items()}
    return Report(text, entries, draw(entries), {"report": used})


def stretches(path: Path | None, config: Config) -> list[tuple[rp.Utterance, rp.Audio]]:
    """A random stretch from each of some random recordings."""
    corpus = protocol.opened(path)
    corpus = corpus.filter(lambda u: u.dialect not in protocol.TUNING_DIALECTS) or corpus
    chosen = protocol.shuffled(corpus, config.seed)[: config.utterances]
    share = config.seconds / len(chosen)
    rng, found = np.random.default_rng(config.seed), []
    for utterance in chosen:
        audio = utterance.audio
        length = min(max(round(share * audio.rate), 1), len(audio.samples))
        start = rng.integers(len(audio.samples) - length + 1)
        found.append((utterance, rp.Audio(audio.samples[start:][:length].copy(), audio.rate)))
    return found


def compare(corpus: str, condition: str, signals: list[Signal], config: Config) -> Entry:
    speakers = [signal.speaker for signal in signals]
    grid: dict = {"order": config.orders, "forgetting": config.forgettings, "ridge": config.ridges}
    linear, ours = rp.sweep("rls", signals, **grid), rp.sweep("mixture", signals, block_size=1)
    (setting, rival), (_, segmental) = (strongest(linear[name], speakers) for name in GAINS)
    lead = ours.gain_db.values - rival
    return Entry(
        corpus,
        condition,
        protocol.over_speakers(ours.gain_db, speakers).mean,
        protocol.over_speakers(rival, speakers).mean,
        *protocol.over_speakers(lead, speakers),
        protocol.over_speakers(ours.segmental_gain_db.values - segmental, speakers).mean,
        int((lead > 0).sum()),
        len(signals),
        int(ours.diverged.sum()),
        protocol.written(setting),
        float(np.mean([unvoiced_share(signal) for signal in signals])),
    )


def unvoiced_share(signal: Signal) -> float:
    """A frame of 30 ms is voiced if it correlates above 0.7 with itself at a pitch of 70-400 Hz."""
    x, rate = protocol.samples_of(signal), signal.source.rate
    error, size = np.asarray(rp.predict(rp.Mixture(rate=rate), x).error), rate * 3 // 100
    frames, errors = (y[: len(y) // size * size].reshape(-1, size) for y in (x - x.mean(), error))
    voiced = np.zeros(len(frames), bool)
    for lag in range(max(rate // 400, 1), rate // 70):
        a, b = frames[:, lag:], frames[:, :-lag]
        voiced |= (a * b).sum(1) > 0.7 * np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return float((errors[~voiced] ** 2).sum() / ((errors**2).sum() or np.nan))


def strongest(
    gains: xr.DataArray, speakers: list[str]
) -> tuple[dict[str, float], Float[np.ndarray, " recordings"]]:
    """The setting with the highest reported mean, even if a run diverged, and its gains."""
    keys = [str(key) for key in gains.dims[1:]]
    points = (gains[:, *index] for index in np.ndindex(gains.shape[1:]))
    best = max(points, key=lambda point: protocol.over_speakers(point, speakers).mean)
    return {key: best[key].item() for key in keys}, best.values


def draw(entries: list[Entry]) -> Figure:
    figure = Figure(figsize=(8, 1.4 + 0.3 * len(entries)), layout="constrained")
    ax = figure.subplots()
    names = [f"{e.corpus}, {e.condition}" for e in entries]
    margins = [e.lead_margin_db for e in entries]
    ax.barh(names, [e.lead_db for e in entries], xerr=margins, label="gain, with 95% interval")
    ax.plot([e.segmental_lead_db for e in entries], names, "D", color="C1", label="segmental gain")
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set(xlabel="lead of mixture over the best-tuned rls (dB)")
    ax.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=2)
    return figure


if __name__ == "__main__":
    launch(Config, main)
