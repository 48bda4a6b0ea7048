"""HTK label files, with contexts and states reduced to phones."""

import re
from collections.abc import Sequence
from itertools import takewhile

from rnnpred.data.audio import PathLike
from rnnpred.data.labels.encoding import decode_text
from rnnpred.data.labels.segments import (
    ENCODING_ERROR,
    NUMBER,
    LabelError,
    Line,
    Row,
    composed,
    first_fraction,
    in_seconds,
    timed_rows,
)
from rnnpred.data.labels.trigraphs import X_SAMPA_BASE

_TICKS_PER_SECOND = 10**7
_SHORTEST_MEAN_TICKS = 10**4  # a millisecond, which no labeller's segments average less than
# TIMIT's `ax-h` and X-SAMPA's `_-` and `_+` hold the marks that otherwise set off a context.
_NAME = r"(?:ax-h(?![^-^+])|_[-+](?![^\W_])|[^-+])++"
_IN_CONTEXT = re.compile(rf"(?:({_NAME})-)?({_NAME})(?:\+(.+))?")
_LONGEST_PHONE = 3  # characters
_WORD = re.compile(
    rf"""(["'])((?:\\.|[^\\])+?\\?)\1(?!\S)|((?:\\ (?!\s*{NUMBER}(?!\S))|\\\\|\S)+)"""
)
# A backslash escapes the next character, except where it ends a symbol of X-SAMPA, such as `r\`.
_ESCAPE = re.compile(rf"""\\([01][0-7][0-7])|\\([\\"'])|(?<!{X_SAMPA_BASE})\\(.)""")
_NON_ASCII_ESCAPE = re.compile(rb"\\\\|\\([23][0-7]{2})")


def htk_rows(path: PathLike, lines: Sequence[Line]) -> list[Row]:
    """Whole numbers count 100 ns. Other programs write the same layout in decimal seconds."""
    lines = list(takewhile(lambda line: line[1] != "///", lines))  # the best of the alternatives
    rows = timed_rows(path, _decode_octal_escapes(path, lines))
    in_ticks = not first_fraction(rows)
    if rows and in_ticks:
        if max(row.end for row in rows) < _SHORTEST_MEAN_TICKS * len(rows):
            cause = (
                "the times are too small for HTK's unit of 100 ns; "
                "name the file .phn if they are samples, or .txt if they are seconds"
            )
            raise LabelError(path, cause, rows[-1].line)
        rows = in_seconds(rows, _TICKS_PER_SECOND)
    rows = _join_states(rows)
    if _has_contexts({row.label for row in rows}, in_ticks):
        return [row._replace(label=_centre(row.label)) for row in rows]
    return rows


def _decode_octal_escapes(path: PathLike, lines: Sequence[Line]) -> Sequence[Line]:
    """Decode the non-ASCII bytes that HTK writes in octal, with one encoding for all `lines`."""
    escaped = "\n".join(text for _, text in lines).encode()
    data = _NON_ASCII_ESCAPE.sub(lambda m: bytes([int(m[1], 8)]) if m[1] else m[0], escaped)
    if data == escaped:
        return lines
    line_numbers = [number for number, _ in lines]
    try:
        return list(zip(line_numbers, decode_text(data).split("\n"), strict=True))
    except UnicodeDecodeError as error:
        line_number = line_numbers[data.count(b"\n", 0, error.start)]
        raise LabelError(path, f"its octal escapes are {ENCODING_ERROR}", line_number) from None


def _join_states(rows: Sequence[Row]) -> list[Row]:
    """One row a model. States are `a[2]`, `a[3]`, or HVite's `s2 score a`, `s3 score`."""
    joined: list[Row] = []
    last_state, bare_states = None, False
    for row in rows:
        name, *others = _words(row.label) or [""]
        models = [word for word in others if not re.fullmatch(NUMBER, word)]
        state = None
        if match := re.fullmatch(r"(.+)\[(\d+)\]", name):
            name, state = match[1], int(match[2])
        elif re.fullmatch(r"s\d+", name) and (bare_states or (models and not joined)):
            bare_states, state = True, int(name[1:])
            name, last_state = (models[0], None) if models else (joined[-1].label, last_state)
        row = row._replace(label=name)
        follows = state and last_state and state > last_state and row.end >= row.start
        if follows and (joined[-1].label, joined[-1].end) == (row.label, row.start):
            joined[-1] = joined[-1]._replace(end=row.end, line=row.line)
        else:
            joined.append(row)
        last_state = state
    return joined


def _words(text: str) -> list[str]:
    """HTK may quote a name, and escapes characters with backslashes."""
    words = (quoted or bare for _, quoted, bare in _WORD.findall(text))
    return [composed(_ESCAPE.sub(_unescaped, word)) for word in words]


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 8)) if escape[1] else escape[2] or escape[3]


def _has_contexts(labels: set[str], in_ticks: bool) -> bool:
    """Whether there is a triphone or a biphone. A word such as `well-known` is neither."""
    centres = set(map(_centre, labels))
    for match in filter(None, map(_IN_CONTEXT.fullmatch, labels)):
        left, centre, right = match.groups()
        if context := left or right:
            short = max(len(context), len(centre)) <= _LONGEST_PHONE
            if (left and right) or context in centres or (in_ticks and short):
                return True
    return False


def _centre(label: str) -> str:
    return match[2] if (match := _IN_CONTEXT.fullmatch(label)) else label
