"""The rules of a fair comparison: what to tune on, what to report on, and how to average."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

import rnnpred as rp
from rnnpred.averages import over_speakers as over_speakers
from rnnpred.averages import speaker_means as speaker_means
from rnnpred.data.audio import Clip, Samples
from rnnpred.online.by_name import defaults
from rnnpred.sweeps.signals import Signal, gather

Network = Literal["rtrl", "narma", "erls", "narma-posteriori"]
NETWORKS: tuple[Network, ...] = get_args(Network)
"""The four predictors of Cidota's paper."""
Filter = Literal["nlms", "rls"]
FILTERS: tuple[Filter, ...] = get_args(Filter)
TUNING_DIALECTS = ("dr1", "dr2", "dr3", "dr4")
QUICK_SAMPLES = 8000
INTERVALS = (
    "Each speaker counts once, and ± is half of the 95% interval over speakers (Student's t)."
)

# How each setting makes learning so many times faster. A preset's main one is the first it has.
_FASTER: dict[str, Callable[[float, float], float]] = {
    "eta": lambda eta, times: eta * times,
    "q": lambda q, times: q * times**2,
    "forgetting": lambda forgetting, times: forgetting**times,
}


class Split(NamedTuple):
    tune: list[str]
    report: list[str]


class Sides(NamedTuple):
    """Speech to choose on, and other speech to report on."""

    tune: list[Signal]
    report: list[Signal]

    def __str__(self) -> str:
        tune, report = (f"{len(x)} recordings of {len({s.speaker for s in x})}" for x in self)
        return f"Chosen on {tune} speakers, and reported on {report}."

    @property
    def ids(self) -> dict[str, list[str | int]]:
        return {side: [s.id for s in signals] for side, signals in self._asdict().items()}


def whole_corpus(path: Path | None) -> rp.Corpus:
    """The corpus in a folder, or the demo clips."""
    return rp.demo_corpus() if path is None else rp.corpus(path)


def unshared(corpus: rp.Corpus) -> rp.Corpus:
    """Every TIMIT speaker reads sa1 and sa2, so they would be on both sides of a split."""
    return corpus.filter(lambda u: u.name not in ("sa1", "sa2"))


def opened(path: Path | None) -> rp.Corpus:
    """The part of `whole_corpus` that can be split."""
    if not (corpus := unshared(whole_corpus(path))):
        raise ValueError(f"{path}: it holds only sa1 and sa2, which are left out")
    return corpus


def divide(corpus: rp.Corpus) -> Split:
    """The speakers to choose on, and those to report on."""
    speakers = list(corpus.speakers)
    if len(speakers) < 2:
        raise ValueError("two speakers are needed, one to choose on and one to report on")
    tune = list(corpus.filter(lambda u: u.dialect in TUNING_DIALECTS).speakers)
    if len(tune) in (0, len(speakers)):
        tune = speakers[::2]
    return Split(tune, [speaker for speaker in speakers if speaker not in tune])


def sides(corpus: rp.Corpus, tuning_sentences: int, seed: int, quick: bool) -> Sides:
    """Split by speaker, or a lone speaker's recordings in turn, and thin the tuning side."""
    if len(corpus) < 2:
        raise ValueError("two recordings are needed, one to choose on and one to report on")
    tune, report = corpus[::2], corpus[1::2]
    if len(corpus.speakers) > 1:
        split = divide(corpus)
        tune = corpus.filter(lambda u: u.speaker in split.tune)
        report = corpus.filter(lambda u: u.speaker in split.report)
    by_speaker = defaultdict(list)
    for utterance in shuffled(tune, seed):
        by_speaker[utterance.speaker].append(utterance.id)
    read = excerpts if quick else gather
    tune = tune.filter(lambda u: u.id in by_speaker[u.speaker][:tuning_sentences])
    return Sides(read(tune), read(report))


def shuffled(corpus: rp.Corpus, seed: int) -> list[rp.Utterance]:
    rng = np.random.default_rng(seed)
    return [corpus[index] for index in rng.permutation(len(corpus)).tolist()]


def excerpts(corpus: rp.Corpus) -> list[Signal]:
    """The start of one recording per speaker."""
    signals = []
    for utterance in {u.speaker: u for u in corpus}.values():
        audio = utterance.audio
        signals.append(in_memory(utterance, rp.Audio(audio.samples[:QUICK_SAMPLES], audio.rate)))
    return signals


def in_memory(utterance: rp.Utterance, audio: rp.Audio) -> Signal:
    """Some audio under the name and speaker of an utterance."""
    clip = Clip(audio.samples, audio.rate, float(audio.samples.mean()))
    return Signal(utterance.id, utterance.speaker, clip)


def samples_of(signal: Signal) -> Samples:
    return np.concatenate(list(signal.source.chunks()))


def tuned(
    name: str,
    signals: Sequence[Signal],
    candidates: int,
    seed: int,
    build: Callable[..., rp.Predictor] | None = None,
) -> dict[str, Any]:
    """The best value of a preset's main setting, among speeds √2 apart around the default.

    `build` makes another model from the same keywords, to be tuned in the preset's place.
    """
    usual = defaults(name, {})
    key = next(key for key in _FASTER if key in usual)
    steps = np.arange(candidates) - candidates // 2
    grid: dict = {key: [float(f"{_FASTER[key](usual[key], 2 ** (k / 2)):.5g}") for k in steps]}
    # One run at a time is the program that `predict` runs, so each model compiles only once.
    return rp.sweeps.best(rp.sweep(build or name, signals, seed=seed, block_size=1, **grid))


def written(settings: dict[str, Any]) -> str:
    return " ".join(f"{key}={value:g}" for key, value in settings.items())
