"""HTK's master label files, which hold the labels of many recordings."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from rnnpred.data.audio import PathLike
from rnnpred.data.labels.entries import Entry
from rnnpred.data.labels.segments import LabelError, Line, fields

MLF_HEADER = "#!MLF!#"

_PATTERN = re.compile(r"""(?:(["'])(.+?)\1|([^\s"']\S*))\s*([-=]>.*)?""")


def mlf_entries(path: PathLike, lines: Sequence[Line]) -> list[Entry]:
    """The entries that hold labels themselves, instead of pointing to a folder."""
    if not lines or lines[0][1] != MLF_HEADER:
        raise LabelError(path, f"a master label file starts with {MLF_HEADER}", 1)
    entries: list[Entry] = []
    body = None
    for line in lines[1:]:
        if line[1] == ".":
            body = None
        elif body is not None:
            body.append(line)
        elif line[1] != MLF_HEADER:  # files are often joined with `cat`
            _, quoted, bare, redirection = fields(path, line, _PATTERN, '"*/name.lab"')
            if not redirection:
                name, body = PurePosixPath((quoted or bare).replace("\\", "/")), []
                entries.append(Entry(Path(path), name, line[0], body))
    if body is not None:
        raise LabelError(path, "the file ends before the `.` that closes an entry", lines[-1][0])
    return entries
