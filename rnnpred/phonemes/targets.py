"""What a detector should say at each moment, made from phone labels."""

from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import ArrayLike, Float, Int

from rnnpred.data.labels.segments import composed, is_silence

Segments = Iterable[tuple[float, float, str]]

OTHER = ""
"""The class that comes out as a gap: empty intervals, and the phones that are not looked for."""
UNLABELLED = -1
UNKNOWN = -2
"""The class of a frame whose phone is not in the list, if `OTHER` is not either."""
_STRAY = 0.1
"""The share of utterances in which a label of silence may occur without being the convention."""


def similarity(
    segments: Segments, phones: Sequence[str], times: ArrayLike, junction: float = 0.04
) -> Float[np.ndarray, "times phones"]:
    """P(t, Ω): 1 within phone Ω, 0 away from it, and half a cosine across each junction.

    A phone shorter than a junction never reaches 1, and the phones' values always sum to 1 at most.
    Where the labels leave a gap P is NaN, for a gap is not silence.

    Args:
        segments: Start, end and label of each phone, in seconds, such as `utterance.phones`.
        phones: One label for each column.
        times: In seconds, rising.
        junction: The width of a junction in seconds, centred on the boundary. 0 gives steps.

    Example:
        >>> import rnnpred as rp
        >>> segments = [(0.0, 0.1, "t"), (0.1, 0.2, "a")]
        >>> rp.similarity(segments, ["a"], [0.05, 0.1, 0.15, 0.25]).ravel().tolist()
        [0.0, 0.5, 1.0, nan]
    """
    if not 0 <= junction < np.inf:
        raise ValueError(f"junction must be 0 or more seconds; got {junction!r}")
    t, segments = np.asarray(times, float), list(segments)
    labelled, columns = frame_classes(segments, phones, t) != UNLABELLED, _columns(phones)

    def risen(seconds: np.ndarray) -> np.ndarray:
        if junction == 0:
            return np.heaviside(seconds, 1)
        return (1 + np.sin(np.pi * np.clip(seconds / junction, -0.5, 0.5))) / 2

    values, total = np.zeros((len(t), len(phones)), np.float32), np.zeros(len(t), np.float32)
    for start, end, label in segments:
        near = slice(*np.searchsorted(t, [start - junction / 2, end + junction / 2]))
        share = risen(t[near] - start) - risen(t[near] - end)
        total[near] += share
        if (column := _class(label, columns)) >= 0:
            values[near, column] += share
    # Dividing by the total stops a phone from fading where the labels end.
    values /= np.where(labelled, total, np.float32(np.nan))[:, None]
    return values


def frame_classes(
    segments: Segments, phones: Sequence[str], times: ArrayLike
) -> Int[np.ndarray, " times"]:
    """The index of the phone at each time, or `UNLABELLED` or `UNKNOWN`."""
    t = np.asarray(times, float)
    if isinstance(phones, str):
        raise TypeError(f"phones must be a list of labels, such as [{phones!r}]")
    if t.ndim != 1 or not (np.diff(t) >= 0).all():
        raise ValueError("times must be 1-D and rising")
    classes, columns = np.full(len(t), UNLABELLED), _columns(phones)
    for start, end, label in segments:
        classes[slice(*np.searchsorted(t, [start, end]))] = _class(label, columns)
    return classes


def segment_classes(segments: Segments, phones: Sequence[str]) -> Int[np.ndarray, " segments"]:
    """The index of each segment's phone, or `UNKNOWN`."""
    columns = _columns(phones)
    return np.array([_class(label, columns) for *_, label in segments], int)


def has_silence_label(transcriptions: Iterable[Segments]) -> bool:
    """Whether a corpus writes silence as a label. If not, its empty intervals are its pauses."""
    uses = [any(is_silence(label) for *_, label in segments) for segments in transcriptions]
    return sum(uses) > _STRAY * len(uses)


def _columns(phones: Sequence[str]) -> dict[str, int]:
    return {composed(phone): column for column, phone in reversed(list(enumerate(phones)))}


def _class(label: str, columns: dict[str, int]) -> int:
    return columns.get(composed(label), columns.get(OTHER, UNKNOWN))
