"""Reading a label file of any supported format as segments in seconds."""

import re
from contextlib import suppress
from pathlib import Path

from rnnpred.data.audio import PathLike
from rnnpred.data.labels.audacity import audacity_rows
from rnnpred.data.labels.ctm import ctm_entries, ctm_rows
from rnnpred.data.labels.entries import Entry, named_entry
from rnnpred.data.labels.htk import htk_rows
from rnnpred.data.labels.mlf import MLF_HEADER, mlf_entries
from rnnpred.data.labels.segments import (
    TIMED,
    LabelError,
    Row,
    Segment,
    numbered_lines,
    read_text,
)
from rnnpred.data.labels.textgrid import is_textgrid, textgrid_rows
from rnnpred.data.labels.timing import in_order
from rnnpred.data.labels.timit import timit_rows
from rnnpred.data.labels.trigraphs import decode_trigraphs
from rnnpred.data.labels.xlabel import xlabel_header, xlabel_rows

# A transcript may start with numbers, as in `4 7 1`. TIMIT's start with 0 and a count of samples.
_SPOKEN_NUMBERS = re.compile(r"(?!0 +\d{4})\d{1,4} +\d{1,4}(?: |$)")


def load_labels(
    path: PathLike, *, tier: str | None = None, rate: int = 16000, name: str | None = None
) -> tuple[Segment, ...]:
    """Read TIMIT, xlabel, HTK, MLF, CTM, TextGrid or Audacity labels, in order of their starts.

    Gaps, empty labels and labels of no length are left out.

    Args:
        path: The file.
        tier: A TextGrid's tier. The default is the one named like "phone", or the only one;
            the tiers of several speakers are merged. In a CTM file, the channel.
        rate: The sample rate in Hz, for `.phn` and `.wrd` files, which count samples.
        name: An entry of an MLF or CTM file, such as `"arctic_a0009"`. The default is the only one.

    Raises:
        ValueError: If the file is malformed or ambiguous, or its times run backwards.

    Example:
        >>> import rnnpred as rp
        >>> rp.load_labels(rp.demo_corpus()["john/sx54"].path.with_suffix(".phn"))[0].label
        'sil'
    """
    if not 0 < rate < float("inf"):
        raise ValueError(f"rate must be a positive number of Hz; got {rate!r}")
    rows = in_order(path, read_rows(path, tier, rate, name))
    return tuple(Segment(row.start, row.end, row.label) for row in rows if row.label)


def read_rows(path: PathLike, tier: str | None, rate: int, name: str | None = None) -> list[Row]:
    """A file's rows in seconds. Its header gives the format or, if it has none, its suffix."""
    text, suffix = _label_text(path), Path(path).suffix.lower()
    lines = numbered_lines(text)
    first = lines[0][1] if lines else ""
    if is_textgrid(first) or suffix == ".textgrid":
        return _decode_labels(textgrid_rows(path, text, tier))
    if first == MLF_HEADER or suffix == ".mlf":
        rows = htk_rows(path, named_entry(path, mlf_entries(path, lines), name).body)
    elif suffix == ".ctm":
        rows = entry_rows(named_entry(path, ctm_entries(path, lines), name), tier)
    elif header := xlabel_header(lines):
        rows = _decode_labels(xlabel_rows(path, header, lines[len(header) :]))
    elif suffix in (".phn", ".wrd"):
        rows = _decode_labels(timit_rows(path, lines, rate))
    elif suffix in (".lab", ".rec"):
        rows = htk_rows(path, lines)
    else:
        rows = _decode_labels(audacity_rows(path, lines))
    if not rows:
        raise LabelError(path, "it holds no timed labels")
    return rows


def read_entries(path: Path) -> list[Entry]:
    """The entries of an MLF or CTM file."""
    entries = ctm_entries if path.suffix.lower() == ".ctm" else mlf_entries
    return entries(path, numbered_lines(read_text(path)))


def entry_rows(entry: Entry, tier: str | None) -> list[Row]:
    """The rows in seconds of one of `read_entries`."""
    if entry.file.suffix.lower() == ".ctm":
        return _decode_labels(ctm_rows(entry.file, entry.body, tier))
    return htk_rows(entry.file, entry.body)


def is_transcript(path: Path) -> bool:
    """Whether a file is a `.lab` or `.txt` of words without times, as aligners take for input."""
    if path.suffix.lower() in (".lab", ".txt"):
        with suppress(OSError):  # it may hold labels, and reading them will say what is wrong
            lines = [text for _, text in numbered_lines(read_text(path, errors="replace"))]
            if len(lines) == 1 and _SPOKEN_NUMBERS.match(lines[0]):
                return True
            return not any(TIMED.fullmatch(x) or x == "#" or is_textgrid(x) for x in lines)
    return False


def _decode_labels(rows: list[Row]) -> list[Row]:
    """Replace Praat's trigraphs. Not for HTK files, in which a backslash is an escape."""
    labels = decode_trigraphs([row.label for row in rows])
    return [row._replace(label=label) for row, label in zip(rows, labels, strict=True)]


def _label_text(path: PathLike) -> str:
    # Decoding would fail on a binary TextGrid, with advice that does not help.
    if Path(path).is_file():
        with open(path, "rb") as file:
            if file.read(12) == b"ooBinaryFile":
                raise LabelError(path, "it is a binary TextGrid; in Praat, save it as a text file")
    return read_text(path)
