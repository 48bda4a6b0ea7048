"""The label files of ESPS's xlabel, which Festival and the Buckeye corpus also use."""

import re
from collections.abc import Sequence

from rnnpred.data.audio import PathLike
from rnnpred.data.labels.segments import (
    NUMBER,
    TIMED,
    Line,
    Row,
    fields,
    number,
)

_XLABEL_ROW = re.compile(rf"({NUMBER})(?:\s+-?\d{{1,3}}(?:\s+(.*))?)?")


def xlabel_header(lines: Sequence[Line]) -> Sequence[Line]:
    for count, (_, text) in enumerate(lines, 1):
        if text == "#":
            return lines[:count]
        if TIMED.match(text):
            break
    return []


def xlabel_rows(path: PathLike, header: Sequence[Line], body: Sequence[Line]) -> list[Row]:
    """Each line gives an end, and starts where the line before ended."""
    settings = {words[0]: words[-1] for words in (text.split() for _, text in header)}
    separator = settings.get("separator", ";")
    rows: list[Row] = []
    for line in body:
        end, label = fields(path, line, _XLABEL_ROW, "end colour label")
        start = rows[-1].end if rows else 0.0
        rows.append(Row(start, number(end), label.partition(separator)[0].strip(), line[0]))
    return rows
