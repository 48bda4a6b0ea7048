"""How well a detector's answers match a corpus's labels."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from rnnpred.checks import shown
from rnnpred.data.corpora import Utterance, utterances_of
from rnnpred.data.labels.segments import Segment, composed, is_silence
from rnnpred.data.phone_maps import TIMIT39, normalize_phones
from rnnpred.phonemes.detector import Detector
from rnnpred.phonemes.matching import boundary_matches, error_rate, matches, merged, paired
from rnnpred.phonemes.targets import OTHER, UNKNOWN, UNLABELLED, frame_classes, has_silence_label


class Evaluation(NamedTuple):
    """A detector's scores, as fractions. A frame has the label at its centre."""

    frame_accuracy: float
    """The share of labelled frames whose most likely class is right."""
    mean_average_precision: float
    """The mean of `average_precision`."""
    unknown_share: float
    """The share of frames whose phone the detector does not have. They count as wrong."""
    frames: int
    """How many were scored."""
    average_precision: dict[str, float]
    """Over frames, for each of the detector's phones that occurs."""
    phone_error_rate: float
    """The edit distance from the labels to `segments`, over the labels. A run counts once."""
    phone_error_rate_without_silence: float
    """The same, with silence left out on both sides."""
    boundary_f1: float
    """The F1 score of the boundaries between phones, matched one to one within 20 ms."""
    precision: dict[str, float]
    """For each phone that was found, the share of its occurrences that overlap a true one."""
    recall: dict[str, float]
    """For each phone that occurs, the share of its occurrences that were found."""
    confusions: dict[str, dict[str, int]]
    """How often each true phone was found as each phone. `""` is for insertions and deletions."""

    def __repr__(self) -> str:
        unknown = f", {self.unknown_share:.1%} of unknown phones" if self.unknown_share else ""
        return (
            f"Evaluation(phone error rate {self.phone_error_rate:.1%}, boundary F1 "
            f"{self.boundary_f1:.3f}, frame accuracy {self.frame_accuracy:.1%}, mean average "
            f"precision {self.mean_average_precision:.3f}, {self.frames} frames{unknown})"
        )


def evaluate_detector(detector: Detector, corpus: Iterable[Utterance]) -> Evaluation:
    """Score a detector on labelled utterances, pooling their frames and their phones.

    If the corpus has no label for silence and the detector leaves gaps, the corpus's empty
    intervals are scored too, and a gap is right there. If the labels are folded to TIMIT's 39
    classes (Lee and Hon, 1989) and the detector's phones are not, they are folded likewise.

    Args:
        detector: From `train_detector` or `load_detector`.
        corpus: Labelled utterances, under the phone map that the detector was trained with.

    Example:
        >>> import rnnpred as rp
        >>> clips = rp.corpus(rp.demo_corpus()[0].path.parent, phone_map={"\u0283": "sh"})
        >>> rp.evaluate_detector(rp.load_detector("english-small"), clips).recall["sh"] > 0.5
        True
    """
    if not isinstance(detector, Detector):
        given = shown(detector)
        raise TypeError(f"expected a detector, such as rp.load_detector(path); got {given}")
    transcriptions, detections = [], []
    for utterance in map(Utterance.loaded, utterances_of(corpus)):
        transcriptions.append(utterance.intervals)
        found = detector(utterance.audio)
        detections.append(_Found(found.similarity, found.times, found.intervals))
    if OTHER not in detector.phones or has_silence_label(transcriptions):
        transcriptions = [[s for s in intervals if s.label] for intervals in transcriptions]
    names = _names(detector, {s.label for segments in transcriptions for s in segments})
    pairs = list(zip(transcriptions, detections, strict=True))
    return Evaluation(
        *_frame_scores(detector, names, pairs), *_phone_scores(detector, names, pairs)
    )


class _Found(NamedTuple):
    """What is kept of a `Detection`."""

    similarity: Float[np.ndarray, "frames phones"]
    times: Float[np.ndarray, " frames"]
    intervals: Sequence[Segment]


Pairs = Sequence[tuple[Sequence[Segment], _Found]]


def _names(detector: Detector, labels: set[str]) -> list[str]:
    """The label that each of the detector's classes is scored as."""
    if "dx" in labels and labels <= set(TIMIT39.values()):  # CMUdict's phones have no flap
        return [TIMIT39.get(phone) or phone for phone in detector.phones]
    return normalize_phones(detector.phones, labels)


def _frame_scores(
    detector: Detector, names: list[str], pairs: Pairs
) -> tuple[float, float, float, int, dict[str, float]]:
    # A class that is scored as another gives that one its similarity.
    folding = np.eye(len(names), dtype=np.float32)[[names.index(name) for name in names]]
    truths, answers = [], []
    for segments, found in pairs:
        classes = _true_classes(detector, names, segments, found.times)
        answers.append(found.similarity[classes != UNLABELLED] @ folding)
        truths.append(classes[classes != UNLABELLED])
    if not any(map(len, truths)):
        raise ValueError("there are no labelled frames to score")
    truth, best = np.concatenate(truths), np.concatenate([a.argmax(1) for a in answers])
    precisions = {
        phone: average_precision(np.concatenate([a[:, i] for a in answers]), truth == i)
        for i, phone in enumerate(names)
        if phone != OTHER and (truth == i).any()
    }
    if not precisions:
        raise ValueError(f"the labels have none of the phones of {detector}")
    shares = np.mean(best == truth), np.mean(list(precisions.values())), np.mean(truth == UNKNOWN)
    return float(shares[0]), float(shares[1]), float(shares[2]), len(truth), precisions


def _phone_scores(
    detector: Detector, names: list[str], pairs: Pairs
) -> tuple[float, float, float, dict[str, float], dict[str, float], dict[str, dict[str, int]]]:
    edits, spoken_edits = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    hits, occurring, detected = Counter[str](), Counter[str](), Counter[str]()
    matched = boundaries = 0
    for segments, detection in pairs:
        true, found = _comparable(detector, names, segments, detection)
        labels = [[s.label for s in side if s.label != OTHER] for side in (true, found)]
        edits += paired(*labels)
        spoken_edits += paired(*([x for x in side if not is_silence(x)] for side in labels))
        starts = [[s.start for s in side[1:]] for side in (true, found)]
        matched += 2 * boundary_matches(*starts)
        boundaries += sum(map(len, starts))
        occurring.update(labels[0])
        detected.update(labels[1])
        for phone in set(labels[0]):
            hits[phone] += matches(*([s[:2] for s in x if s.label == phone] for x in (true, found)))
    confusions = defaultdict(dict)
    for (true_phone, found_phone), count in sorted(edits.items()):
        confusions[true_phone][found_phone] = count
    return (
        error_rate(edits),
        error_rate(spoken_edits),
        matched / boundaries if boundaries else 1.0,
        {phone: hits[phone] / count for phone, count in sorted(detected.items())},
        {phone: hits[phone] / count for phone, count in sorted(occurring.items())},
        dict(confusions),
    )


def _comparable(
    detector: Detector, names: list[str], segments: Sequence[Segment], found: _Found
) -> tuple[list[Segment], list[Segment]]:
    """Both sides under the same names, without what was found where nothing is labelled."""
    renamed = dict(zip(detector.phones, names, strict=True))
    middles = np.array([(start + end) / 2 for start, end, _ in found.intervals])
    labelled = frame_classes(segments, [], middles) != UNLABELLED
    heard = [Segment(a, b, renamed[x]) for a, b, x in compress(found.intervals, labelled)]
    true = [s._replace(label=OTHER) if _is_gap(detector, names, s.label) else s for s in segments]
    return merged(true), merged(heard)


def _is_gap(detector: Detector, names: list[str], label: str) -> bool:
    """Whether the detector is right to leave a gap for a label."""
    if OTHER not in names or composed(label) in names:
        return label == OTHER
    return is_silence(label) or not detector.gaps_are_pauses


def _true_classes(
    detector: Detector, names: list[str], segments: Sequence[Segment], times: np.ndarray
) -> Int[np.ndarray, " times"]:
    classes = frame_classes(segments, names, times)
    unknown = [s for s in segments if not (s.label in names or _is_gap(detector, names, s.label))]
    classes[frame_classes(unknown, [], times) == UNKNOWN] = UNKNOWN
    return classes


def average_precision(scores: Float[np.ndarray, " n"], true: Bool[np.ndarray, " n"]) -> float:
    """The mean, over the true frames, of the precision of a threshold at that frame's score."""
    everything, hits = np.sort(scores), np.sort(scores[true])
    hits_above, all_above = (len(x) - np.searchsorted(x, hits) for x in (hits, everything))
    return float(np.mean(hits_above / all_above))
