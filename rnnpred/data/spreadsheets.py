"""Tables as CSV that a spreadsheet opens safely."""

import csv
import io
from collections.abc import Iterable, Sequence
from itertools import chain

Entry = str | float | None
Row = Sequence[Entry]


def as_csv(header: Sequence[str], rows: Iterable[Row]) -> str:
    """CSV in which text stays text: an apostrophe guards what a spreadsheet would evaluate."""
    out = io.StringIO()
    writer = csv.writer(out)
    for row in chain([header], rows):
        writer.writerow(
            f"'{x}" if isinstance(x, str) and x.startswith(tuple("=+-@\t\r")) else x for x in row
        )
    return out.getvalue()
