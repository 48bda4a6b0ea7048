"""Praat's TextGrid files."""

import math
import re
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from praatio.utilities.textgrid_io import getTextgridAsStr

from rnnpred.data.audio import PathLike
from rnnpred.data.kinds import Kind
from rnnpred.data.labels.segments import NUMBER, LabelError, Line, Row, Segment, number
from rnnpred.data.labels.tiers import Tier, tier_rows
from rnnpred.data.output import check_outputs, replacing

# The long and short forms are one sequence of strings and numbers; all else is comment. They are
# read here because praatio's reader drops minus signs, passes over a cut-off end and has no lines.
_TOKEN = re.compile(r'"(?:[^"]|"")*+"|!.*|\[[^\]\n]*\]|[^\s="]+|"')
_CHRONOLOGICAL = "Praat chronological TextGrid text file"


def write_textgrid(
    path: PathLike, segments: Sequence[Segment], duration: float, words: Sequence[Segment] = ()
) -> None:
    """Write a Praat TextGrid whose first tier is "phone", with empty intervals in the gaps.

    Args:
        path: The file, which is replaced in one step. Missing folders are made.
        segments: Start, end and label, in seconds, in order and without overlap.
        duration: The recording's length in seconds.
        words: If there are any, they make a second tier, "word".

    Example:
        >>> import tempfile, rnnpred as rp
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     rp.write_textgrid(f"{folder}/a.TextGrid", [(0.1, 0.25, "a")], duration=1.0)
        ...     rp.load_labels(f"{folder}/a.TextGrid")
        (Segment(start=0.1, end=0.25, label='a'),)
    """
    text = textgrid_text(segments, duration, words)
    check_outputs([Path(path)], [], [Kind.TEXTGRID])
    with replacing(Path(path)) as draft:
        draft.write_text(text, encoding="utf-8")


def textgrid_text(
    segments: Sequence[Segment], duration: float, words: Sequence[Segment] = ()
) -> str:
    """What `write_textgrid` writes."""
    if not 0 < duration < math.inf:
        raise ValueError(f"duration must be a positive number of seconds; got {duration!r}")
    named = {"phone": _entries(segments)} | ({"word": _entries(words)} if words else {})
    # The last frame of a recording may reach past its last sample.
    ends = [entries[-1][1] for entries in named.values() if entries]
    span = {"xmin": 0.0, "xmax": max([float(duration), *ends])}
    tiers = [{"class": "IntervalTier", "name": n, "entries": e, **span} for n, e in named.items()]
    return getTextgridAsStr({"tiers": tiers, **span}, "long_textgrid", includeBlankSpaces=True)


def _entries(segments: Sequence[Segment]) -> list[tuple[float, float, str]]:
    entries, reached = [(float(start), float(end), label) for start, end, label in segments], 0.0
    for start, end, label in entries:
        if not reached <= start < end < math.inf:
            cause = f"{label!r} runs from {start:g} to {end:g} s, after {reached:g} s"
            raise ValueError(f"segments must rise from 0 without overlap; {cause}")
        reached = end
    return entries


def textgrid_rows(path: PathLike, text: str, tier: str | None) -> list[Row]:
    """The intervals of the named tier, or else of those that hold the phones."""
    values = _Values(path, text)
    header = values.string(
        f"ooTextFile.*|{_CHRONOLOGICAL}", "the header of a TextGrid saved as text"
    )
    tiers = _chronological_tiers(values) if header == _CHRONOLOGICAL else list(_tiers(values))
    return tier_rows(path, tiers, tier)


def is_textgrid(first_line: str) -> bool:
    """Whether a file that starts so is one of Praat's, saved as text."""
    return "ooTextFile" in first_line or _CHRONOLOGICAL in first_line


class _Values:
    """The strings and numbers of a file, which are taken in turn."""

    def __init__(self, path: PathLike, text: str):
        self._path, self._last_line = path, text.rstrip().count("\n") + 1
        self.left = deque(_tokens(text))

    def take(self, pattern: str, what: str) -> Line:
        line, value = self.left.popleft() if self.left else (self._last_line, "")
        if not re.fullmatch(pattern, value, re.DOTALL):
            found = repr(value[:60]) if value else "the end of the file"
            raise LabelError(self._path, f"expected {what}, found {found}", line)
        return line, value

    def string(self, pattern: str = ".*", what: str = "text in quotes") -> str:
        return self.take(f'"(?:{pattern})"', what)[1][1:-1].replace('""', '"').strip()

    def span(self) -> tuple[float, float, int]:
        (_, start), (line, end) = self.take(NUMBER, "a time"), self.take(NUMBER, "a time")
        return number(start), number(end), line

    def counted(self) -> range:
        return range(int(self.take(r"\d{1,9}", "a count")[1]))

    def tier(self) -> Tier | None:
        """The head of an interval tier, or else of a tier of points."""
        kind, name = self.string("(?:Interval|Text)Tier", "a tier"), self.string()
        self.span()
        return Tier(name, []) if kind == "IntervalTier" else None

    def add_to(self, tier: Tier | None) -> None:
        """The next interval. A point is passed over."""
        if tier:
            start, end, line = self.span()
            tier.rows.append(Row(start, end, self.string(), line))
        else:
            self.take(NUMBER, "a time")
            self.string()


def _tiers(values: _Values) -> Iterator[Tier]:
    values.string("TextGrid", '"TextGrid"')
    values.span()
    for _ in values.counted():
        tier = values.tier()
        for _ in values.counted():
            values.add_to(tier)
        while values.left and not values.left[0][1].startswith('"'):  # added by hand, not counted
            values.add_to(tier)
        if tier:
            yield tier
    values.take("", "the end of the file")


def _chronological_tiers(values: _Values) -> list[Tier]:
    """The heads of all tiers come first, and then each interval follows its tier's number."""
    values.span()
    tiers = {str(n + 1): values.tier() for n in values.counted()}
    while values.left:
        values.add_to(tiers[values.take("|".join(tiers), "the number of a tier")[1]])
    return list(filter(None, tiers.values()))


def _tokens(text: str) -> Iterator[Line]:
    line, position = 1, 0
    for token in _TOKEN.finditer(text):
        line, position = line + text.count("\n", position, token.start()), token.start()
        if token[0][0] in '"+-.,0123456789':
            yield line, token[0]
