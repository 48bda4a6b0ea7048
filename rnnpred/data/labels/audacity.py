"""The label tracks that Audacity exports."""

import re
from collections.abc import Sequence

from rnnpred.data.audio import PathLike
from rnnpred.data.labels.segments import (
    NUMBER,
    LabelError,
    Line,
    Row,
    fields,
    timed_rows,
)

# A space inside a time, as in `1 000`, must not be taken for the end of a column.
_TABBED_ROW = re.compile(rf"{NUMBER} *\t\s*{NUMBER}(?: *\t\s*[^\t]*)?|[^\t]*")


def audacity_rows(path: PathLike, lines: Sequence[Line]) -> list[Row]:
    # A line that starts with a backslash holds the frequency range of the label above it.
    lines = [line for line in lines if not line[1].startswith("\\")]
    for line in lines:
        fields(path, line, _TABBED_ROW, "start<tab>end<tab>label")
    rows = timed_rows(path, lines)
    if rows and all(re.match(r"\d+ +\d+(?: |$)", text) for _, text in lines):
        cause = (
            "whole numbers without tabs may be samples, as in TIMIT's transcripts, or seconds; "
            "name the file .phn if they are samples, or put tabs between the columns"
        )
        raise LabelError(path, cause, rows[0].line)
    # Audacity exports one track after another, and a label of no length marks a point.
    return sorted(row for row in rows if row.start != row.end)
