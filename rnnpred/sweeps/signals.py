"""The speech that a sweep runs on: named, checked and measured, but not held in memory."""

import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rnnpred.data.audio import Audio, Clip, PathLike, Recording
from rnnpred.data.corpora import Corpus, Utterance, corpus
from rnnpred.online.samples import checked_signal, needed_precision
from rnnpred.scoring import Reference, predictable, reference_for
from rnnpred.threads import Pool

Speech = PathLike | Iterable[Any] | Mapping[str, Any]


class Signal(NamedTuple):
    """One utterance of a sweep."""

    id: str | int
    speaker: str
    source: Recording | Clip
    dialect: str | None = None
    reference: Reference = ()

    @property
    def dtype(self) -> np.dtype:
        """The precision at which `predict` would run it."""
        source = self.source
        return (
            needed_precision(source.samples) if isinstance(source, Clip) else np.dtype(np.float32)
        )


def gather(speech: Speech, sample_rate: int = 16_000) -> list[Signal]:
    """Check every signal before any work is done. Bare arrays are taken to have `sample_rate`."""
    if isinstance(speech, str | os.PathLike):
        speech = corpus(speech)
    elif isinstance(speech, Audio | Utterance | Signal) or getattr(speech, "ndim", None) == 1:
        speech = [speech]
    elif shape := getattr(speech, "shape", None):  # its rows may be channels, or moments in time
        raise ValueError(f"speech must be a list of 1-D signals; got an array of shape {shape}")
    given = list(speech.values() if isinstance(speech, Mapping) else speech)
    names = list(speech) if isinstance(speech, Mapping) else repeat(None)
    with Pool() as pool:
        each = pool.map if isinstance(speech, Corpus) else map
        signals = list(each(_signal, range(len(given)), names, given, repeat(sample_rate)))
    if not signals:
        raise ValueError("there is no speech to sweep over")
    if not all(isinstance(signal.id, int) for signal in signals):
        signals = [signal._replace(id=str(signal.id)) for signal in signals]
    seen = set()
    for signal in signals:
        if signal.id in seen:
            raise ValueError(f"two utterances are named {signal.id!r}; name them in a dict")
        seen.add(signal.id)
    return signals


def with_references(signals: Sequence[Signal], inputs: Any) -> list[Signal]:
    """The signals, each with its own inputs, which have been checked against it."""

    def joined(signal: Signal, given: Any) -> Signal:
        try:
            given = given.path if isinstance(given, Utterance) else given
            return signal._replace(reference=reference_for(signal.source, given))
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"utterance {signal.id!r}: {error}") from None

    with Pool() as pool:
        first, *others = pool.map(joined, signals, _matched(signals, inputs))
    if odd := [signal for signal in others if len(signal.reference) != len(first.reference)]:
        raise ValueError(
            f"all inputs must have the same number of channels; utterance {first.id!r} has "
            f"{len(first.reference)}, and {odd[0].id!r} has {len(odd[0].reference)}"
        )
    return [first, *others]


def _matched(signals: Sequence[Signal], inputs: Any) -> list[Any]:
    """Each signal's inputs: by name, by position, or the same for all."""
    if isinstance(inputs, str | os.PathLike) and Path(inputs).is_dir():
        inputs = corpus(inputs)
    if isinstance(inputs, Corpus):
        inputs = {utterance.id: utterance for utterance in inputs}
    if isinstance(inputs, Mapping):
        named = {str(name): x for name, x in inputs.items()}
        if missing := [signal.id for signal in signals if str(signal.id) not in named]:
            raise ValueError(f"the inputs have nothing named {missing[0]!r}, as an utterance is")
        return [named[str(signal.id)] for signal in signals]
    if not isinstance(inputs, list | tuple):
        return [inputs] * len(signals)
    if len(inputs) != len(signals):
        raise ValueError(f"there are {len(signals)} utterances, but inputs lists {len(inputs)}")
    return list(inputs)


def of_utterance(utterance: Utterance, channel: int | None = None) -> Signal:
    """Read a recording through once. Its path is made absolute for workers in other folders."""
    recording = predictable(utterance.path.absolute(), channel)
    return Signal(utterance.id, utterance.speaker, recording, utterance.dialect)


def _signal(position: int, name: Any, given: Any, sample_rate: int) -> Signal:
    if isinstance(given, str | os.PathLike):
        name = os.fspath(given) if name is None else name
        given = corpus(given)[0] if Path(given).is_file() else Utterance(name, "", Path(given))
    if isinstance(given, Utterance):
        given = of_utterance(given)
    if isinstance(given, Signal):
        return given if name is None else given._replace(id=str(name))
    name = position if name is None else str(name)
    audio = given if isinstance(given, Audio) else Audio(given, sample_rate)
    try:
        samples = checked_signal(audio.samples)
    except (TypeError, ValueError) as error:
        raise type(error)(f"utterance {name!r}: {error}") from None
    return Signal(name, str(name), Clip(samples, audio.rate, float(samples.mean(dtype=float))))
