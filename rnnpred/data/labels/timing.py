"""Checks on the times of labels, whatever their format."""

from collections.abc import Sequence

from rnnpred.data.audio import PathLike
from rnnpred.data.labels.segments import LabelError, Row, Segment

_ROUNDING = 1e-3  # seconds by which a label may run backwards, or overlap its neighbour
_OVERHANG = 0.1  # seconds past the audio: an aligner's last few frames, or a codec's padding


def in_order(path: PathLike, rows: Sequence[Row]) -> list[Row]:
    """The rows that have a length, empty ones too, once it is known that none runs backwards."""
    kept, latest = [], 0.0
    for row in rows:
        if row.end < row.start - _ROUNDING or (latest and row.start < latest - _ROUNDING):
            raise LabelError(path, f"the times run backwards at {_described(row)}", row.line)
        if row.label and row.start < -_ROUNDING:
            raise LabelError(path, f"{_described(row)} starts before the audio", row.line)
        start = max(latest, row.start)
        if start < row.end:
            kept.append(row._replace(start=start))
            latest = start if row.label else latest
    return kept


def overlaps_divided(rows: Sequence[Row]) -> list[Row]:
    """Ordered rows, with a boundary in the middle of what two neighbours share."""
    divided: list[Row] = []
    for row in rows:
        if divided and row.start < (last := divided[-1]).end:
            middle = (max(last.start, row.start) + min(last.end, row.end)) / 2
            divided[-1], row = last._replace(end=middle), row._replace(start=middle)
        divided.append(row)
    return divided


def fitted(path: PathLike, rows: Sequence[Row], duration: float) -> list[Segment]:
    """Ordered rows as segments that neither overlap nor outlast the audio, or an error.

    An empty row is never an error: it is cut to the room that the labels leave.
    """
    segments, reached = [], 0.0
    for row in rows:
        if row.label:
            _check_fit(path, row, reached, duration)
        start, end = max(row.start, reached), min(row.end, duration)
        while segments and not segments[-1].label and segments[-1].end > start:
            empty = segments.pop()
            if empty.start < start:
                segments.append(empty._replace(end=start))
        if start < end:
            segments.append(Segment(start, end, row.label))
        reached = max(reached, row.end) if row.label else reached
    return segments


def _check_fit(path: PathLike, row: Row, reached: float, duration: float) -> None:
    if row.start < reached - _ROUNDING:
        cause = f"{_described(row)} overlaps the label before, which ends at {reached:g} s"
        raise LabelError(path, cause, row.line)
    if row.end > duration + _OVERHANG:
        cause = f"{_described(row)} runs past the audio, which ends at {duration:g} s"
        raise LabelError(path, cause, row.line)


def _described(row: Row) -> str:
    return f"{row.label[:30]!r} ({row.start:.7g} to {row.end:.7g} s)"
