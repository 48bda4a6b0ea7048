"""What the label formats share: segments, errors, lines of text, and times."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rnnpred.data.audio import PathLike
from rnnpred.data.labels.encoding import decode_text

NUMBER = r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d{1,2})?"
TIMED = re.compile(rf"({NUMBER})\s+({NUMBER})(?:\s+(.*))?")
ENCODING_ERROR = "not valid Unicode or Latin-1 text; save it as UTF-8"

_SILENCES = {
    *("sil", "silence", "silb", "sile", "sil_s", "!sil", "<sil>", "[sil]", "sp"),
    *("pau", "pause", "h#", "#", "_", "<p>", "<p:>"),
}

Line = tuple[int, str]
"""A line's number, from 1, and its text."""


class Segment(NamedTuple):
    """A labelled stretch of a recording: `start` and `end` in seconds, and a `label`."""

    start: float
    end: float
    label: str


class Row(NamedTuple):
    """A segment as a file states it, unchecked, with the line to name if it is wrong."""

    start: float
    end: float
    label: str
    line: int


class LabelError(ValueError):
    """Labels cannot be used. The message is one line, with the file, the line and the cause."""

    def __init__(self, path: PathLike, cause: str, line: int | None = None):
        super().__init__(path, cause, line)

    def __str__(self) -> str:
        path, cause, line = self.args
        return f"{path}, line {line}: {cause}" if line else f"{path}: {cause}"


def is_silence(label: str) -> bool:
    """Whether a label is one that TIMIT, HTK, Festival, Kaldi, MAUS and the like give silence."""
    return label.casefold() in _SILENCES


def is_speech(label: str) -> bool:
    """Return whether `label` is neither empty nor silence."""
    return bool(label) and not is_silence(label)


def composed(text: str) -> str:
    """Unicode's composed form, in which `ã` is one letter however it was typed."""
    return unicodedata.normalize("NFC", text)


def read_text(path: PathLike, errors: str = "strict") -> str:
    """Read a user's text file, in Unicode's composed form and with Unix line ends."""
    data = Path(path).read_bytes()
    try:
        return composed(re.sub(r"\r+\n?", "\n", decode_text(data, errors)))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise LabelError(path, ENCODING_ERROR, line) from None


def numbered_lines(text: str) -> list[Line]:
    """The lines that are not blank, stripped."""
    return [(n, line.strip()) for n, line in enumerate(text.split("\n"), 1) if line.strip()]


def number(text: str) -> float:
    """The value of a `NUMBER`, whose comma is a decimal comma."""
    return float(text.replace(",", "."))


def fields(path: PathLike, line: Line, pattern: re.Pattern[str], form: str) -> tuple[str, ...]:
    """The groups of a pattern that the whole line must match; `form` describes it."""
    if match := pattern.fullmatch(line[1]):
        return match.groups("")
    raise LabelError(path, f"expected `{form}`, found {line[1][:60]!r}", line[0])


def timed_rows(path: PathLike, lines: Sequence[Line]) -> list[Row]:
    """Lines of `start end label`, in the file's own unit."""
    rows, marks = [], set()
    for line in lines:
        start, end, label = fields(path, line, TIMED, "start end label")
        marks |= {".", ","} & {*start, *end}
        if len(marks) > 1:
            cause = "times have both commas and points; use one, and no thousands separators"
            raise LabelError(path, cause, line[0])
        rows.append(Row(number(start), number(end), label, line[0]))
    return rows


def first_fraction(rows: Sequence[Row]) -> Row | None:
    """The first row with a time that is not a whole number."""
    return next((row for row in rows if row.start % 1 or row.end % 1), None)


def in_seconds(rows: Sequence[Row], per_second: float) -> list[Row]:
    """Rows whose times were counted in samples or ticks."""
    return [Row(r.start / per_second, r.end / per_second, r.label, r.line) for r in rows]
