"""TIMIT's `.phn` and `.wrd` files, which count samples."""

import re
from collections.abc import Sequence

from rnnpred.data.audio import PathLike
from rnnpred.data.labels.segments import (
    NUMBER,
    LabelError,
    Line,
    Row,
    fields,
    first_fraction,
    in_seconds,
    timed_rows,
)

TIMIT_RATE = 16_000
_MAX_END_MISMATCH = 0.2  # seconds between TIMIT's last label and the end of its recording
_TIMIT_ROW = re.compile(rf"\S+\s+\S+(?!\S|\s+{NUMBER}\s).*")


def timit_rows(path: PathLike, lines: Sequence[Line], rate: int) -> list[Row]:
    for line in lines:
        fields(path, line, _TIMIT_ROW, "start end label")
    rows = timed_rows(path, lines)
    if row := first_fraction(rows):
        cause = "times must be whole numbers of samples; name the file .txt if they are seconds"
        raise LabelError(path, cause, row.line)
    return in_seconds(rows, rate)


def infer_label_rate(rows: Sequence[Row], audio_rate: int, duration: float) -> int:
    """Return the sample rate of a `.phn` file, given its `rows` as read at `audio_rate`.

    TIMIT's final `h#` ends with the recording, which reveals audio resampled without its labels.
    """
    if not rows or rows[-1].label != "h#":
        return audio_rate
    mismatch = abs(rows[-1].end - duration)
    timit_mismatch = abs(rows[-1].end * audio_rate / TIMIT_RATE - duration)
    return TIMIT_RATE if timit_mismatch < min(mismatch, _MAX_END_MISMATCH) else audio_rate
