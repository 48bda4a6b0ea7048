"""Forced alignment: when each phone and word of a known transcript was spoken."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from rnnpred.checks import shown
from rnnpred.data.audio import Audio, PathLike
from rnnpred.data.labels.segments import is_silence
from rnnpred.phonemes.decoding import SHORTEST
from rnnpred.phonemes.detection import Detection, Occurrence, occurrence
from rnnpred.phonemes.detector import Detector
from rnnpred.phonemes.pronunciations import Dictionary, load_dictionary, nearest_phone, words_of
from rnnpred.phonemes.targets import OTHER
from rnnpred.phonemes.transcript_graph import Choices, best_path, graph_of

_SHORTEST_IN_WORDS = 0.03
"""In seconds. A dictionary's phones are longer than a phonetician's, who splits off closures."""
_SHORTEST_PAUSE = 2
"""Between words, in shortest phones. A shorter silence is part of a phone, like a closure."""
_UNTRANSCRIBED = 5.0
"""A pause scores at most this far below a frame's best class, so it can hold untranscribed talk."""


class Alignment(NamedTuple):
    """What `align` returns. A segment's `confidence` is low where the transcript is wrong."""

    phones: list[Occurrence]
    """With the pauses, if the detector has a label for them."""
    words: list[Occurrence]
    """With gaps for the pauses. It is empty if phones were given."""


class _Place(NamedTuple):
    word: str | None
    choices: Choices


def align(
    detector: Detector,
    audio: Audio,
    *,
    text: str | None = None,
    phones: str | Sequence[str] | None = None,
    dictionary: PathLike | Dictionary | None = None,
) -> Alignment:
    """Find the times of a recording's words and phones, by Viterbi's algorithm.

    Args:
        detector: From `load_detector` or `train_detector`.
        audio: The recording, of any length.
        text: What was said. Case and punctuation do not matter. Each word takes the pronunciation
            that fits best, and a pause may come between any two words.
        phones: Instead of `text`, the phones, as a list or with spaces between them. A pause is
            added only before the first and after the last.
        dictionary: A file of `word phone phone …` lines, or a mapping such as
            `{"the": ["dh ah", "dh iy"]}` with words in lower case. The default is CMUdict.

    Raises:
        ValueError: If words or phones are unknown, which it lists, or the audio is too short.

    Example:
        >>> import rnnpred as rp
        >>> audio = rp.demo_corpus()["john/bridge"].audio
        >>> said = "A young boy jumped off the wooden bridge."
        >>> aligned = rp.align(rp.load_detector("english-small"), audio, text=said)
        >>> [word.label for word in aligned.words if word.start < 0.6 < word.end]
        ['boy']
    """
    if not isinstance(detector, Detector):
        raise TypeError(f"expected a detector, such as rp.load_detector(…); got {shown(detector)}")
    if (text is None) == (phones is None):
        raise ValueError("give either text or phones")
    known = detector.phones
    pauses = [i for i, phone in enumerate(known) if phone == OTHER or is_silence(phone)]
    if text is not None:
        places = _of_text(text, load_dictionary(dictionary), known, pauses)
    else:
        places = _of_phones(phones.split() if isinstance(phones, str) else phones, known, pauses)
    return _aligned(
        detector(audio), places, pauses, SHORTEST if text is None else _SHORTEST_IN_WORDS
    )


def _of_text(
    text: str, dictionary: Dictionary, known: Sequence[str], pauses: list[int]
) -> list[_Place]:
    words = words_of(text, dictionary)
    if not words:
        raise ValueError("the transcript has no words")
    index = _classes([p for _, variants in words for v in variants for p in v.split()], known)
    between = _pause(pauses, _SHORTEST_PAUSE)
    places = [_pause(pauses)]
    for word, variants in words:
        choices = dict.fromkeys(tuple(index[phone] for phone in v.split()) for v in variants)
        places += [_Place(word, list(choices)), between]
    return [*places[:-1], _pause(pauses)]


def _of_phones(
    phones: Sequence[str] | None, known: Sequence[str], pauses: list[int]
) -> list[_Place]:
    if not phones:
        raise ValueError("the transcript has no phones")
    index = _classes(phones, known)
    first, last = (_pause([] if index[phones[i]] in pauses else pauses) for i in (0, -1))
    return [first, *(_Place(OTHER, [[index[phone]]]) for phone in phones), last]


def _pause(pauses: list[int], length: int = 1) -> _Place:
    return _Place(None, [[], *([pause] * length for pause in pauses)])


def _classes(phones: Sequence[str], known: Sequence[str]) -> dict[str, int]:
    """The detector's class for each phone. Silence under any name is the detector's silence."""
    pause = next((phone for phone in known if is_silence(phone) or phone == OTHER), None)
    nearest = {
        phone: nearest_phone(phone, known) or (pause if is_silence(phone) else None)
        for phone in dict.fromkeys(phones)
    }
    if missing := [phone for phone, found in nearest.items() if found is None]:
        has = " ".join(known).strip()
        raise ValueError(f"the detector lacks the phones {' '.join(missing)}; it has {has}")
    return {phone: known.index(found) for phone, found in nearest.items()}


def _aligned(
    found: Detection, places: list[_Place], pauses: list[int], shortest: float
) -> Alignment:
    graph = graph_of([place.choices for place in places], found.frames_in(shortest))
    if graph.remaining[0] > len(found.times):
        count = graph.remaining[0] // graph.shortest
        raise ValueError(f"{found.duration:.2f} s is too short for the transcript's {count} phones")
    scores = found.scores()
    scores[:, pauses] = np.maximum(scores[:, pauses], scores.max(1)[:, None] - _UNTRANSCRIBED)
    firsts, states = best_path(graph, scores)

    numbers, classes = graph.places[states], graph.classes[states]
    added = np.array([place.word is None for place in places])[numbers]
    starts = ~added | (np.diff(numbers, prepend=-1) > 0)  # a pause of several parts is one segment
    firsts, numbers, classes = firsts[starts], numbers[starts], classes[starts]
    segments = found.timed(scores, _shared_evenly(firsts, classes, len(scores)), classes)

    words = []
    for number, group in groupby(zip(numbers, segments, strict=True), lambda pair: pair[0]):
        if word := places[number].word:
            parts = [segment for _, segment in group]
            confidence = float(np.mean([part.confidence for part in parts]))
            words.append(occurrence(parts[0].start, parts[-1].end, word, confidence))
    return Alignment([segment for segment in segments if segment.label != OTHER], words)


def _shared_evenly(firsts: np.ndarray, classes: np.ndarray, frames: int) -> np.ndarray:
    """Nothing marks the boundary between a phone and its repetition, so they get equal time."""
    (changes,) = np.nonzero(np.diff(classes, prepend=-1))
    edges = [*changes, len(firsts)], [*firsts[changes], frames]
    return np.interp(np.arange(len(firsts)), *edges).astype(int)
