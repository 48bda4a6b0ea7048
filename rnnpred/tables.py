"""Results as aligned text and as CSV."""

import math
from collections.abc import Sequence

from rnnpred.data.spreadsheets import Entry, Row, as_csv

__all__ = ["Entry", "Row", "as_csv", "as_text"]


def as_text(header: Sequence[str], rows: Sequence[Row]) -> str:
    """Columns with text on the left and numbers, to two decimals, on the right."""
    columns = []
    for title, *entries in zip(header, *rows, strict=True):
        texts = [_shown(entry) for entry in (title, *entries)]
        numeric = any(isinstance(entry, int | float) for entry in entries)
        width = max(map(len, texts))
        columns.append([text.rjust(width) if numeric else text.ljust(width) for text in texts])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _shown(entry: Entry) -> str:
    if isinstance(entry, float):
        return "undefined" if math.isnan(entry) else f"{round(entry, 2) + 0.0:.2f}"  # no -0.00
    text = "" if entry is None else str(entry)
    return text if text.isprintable() else repr(text)
