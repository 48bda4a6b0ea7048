"""NIST's time-marked files, CTM, as Kaldi and other aligners write them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from rnnpred.data.audio import PathLike
from rnnpred.data.labels.entries import Entry
from rnnpred.data.labels.segments import NUMBER, LabelError, Line, Row, fields, number

_ROW = re.compile(rf"(\S+)\s+(\S+)\s+({NUMBER})\s+({NUMBER})\s+(\S+)(?:\s.*)?")
_FORM = "recording channel start duration label"


def ctm_entries(path: PathLike, lines: Sequence[Line]) -> list[Entry]:
    """The lines of each recording."""
    bodies = defaultdict(list)
    for line in lines:
        if not line[1].startswith(";;"):  # a comment
            bodies[fields(path, line, _ROW, _FORM)[0]].append(line)
    return [
        Entry(Path(path), PurePosixPath(f"{name}.ctm"), body[0][0], body)
        for name, body in bodies.items()
    ]


def ctm_rows(path: PathLike, lines: Sequence[Line], channel: str | None) -> list[Row]:
    """One recording's labels on its only channel, or on the one that is named."""
    channels = defaultdict(list)
    for line in lines:
        _, name, start, duration, label = fields(path, line, _ROW, _FORM)
        end = round(number(start) + number(duration), 9)  # or 0.1 + 0.2 would overlap 0.3
        channels[name].append(Row(number(start), end, label, line[0]))
    if len(channels) == 1:
        (channel,) = channels
    if channel not in channels:
        raise LabelError(
            path, f"it labels several channels; choose one with `tier`: {', '.join(channels)}"
        )
    return sorted(channels[channel])
