"""Renaming phones: TIMIT's folding to 39, dropping stress and word positions, user maps."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from rnnpred.checks import shown
from rnnpred.data.audio import PathLike
from rnnpred.data.labels.segments import LabelError, composed, is_silence, is_speech, read_text
from rnnpred.data.labels.trigraphs import decode_trigraphs

PhoneMap = Mapping[str, str | None]
"""New names. A phone that is not listed keeps its name; one mapped to nothing is unlabelled."""

_CLOSURES = ("bcl", "dcl", "gcl", "pcl", "tcl", "kcl")
_UNCHANGED = (
    "aa ae ah aw ay b ch d dh dx eh er ey f g hh ih iy jh k l m n ng ow oy p r s sh t th uh uw "
    "v w y z"
)
# Lee and Hon's classes.
TIMIT39: PhoneMap = {
    **{phone: phone for phone in _UNCHANGED.split()},
    **{"ao": "aa", "ax": "ah", "ax-h": "ah", "axr": "er", "ix": "ih", "ux": "uw", "zh": "sh"},
    **{"el": "l", "em": "m", "en": "n", "nx": "n", "eng": "ng", "hv": "hh", "q": None},
    **dict.fromkeys((*_CLOSURES, "h#", "pau", "epi"), "sil"),
}
# Other ARPAbet corpora, such as CMU ARCTIC, use a subset of TIMIT's names, but none of these.
_ONLY_IN_TIMIT = {*_CLOSURES, "h#", "epi", "ax-h", "ix", "ux"}
_VOWELS = "aa ae ah ao aw ax axr ay eh er ey ih ix iy ow oy uh uw ux"
NO_STRESS = {
    f"{vowel}{stress}": vowel
    for vowel in f"{_VOWELS.upper()} {_VOWELS}".split()
    for stress in "012"
}
# CMUdict and the aligners that use it write TIMIT's phones in capitals, with stress.
_ARPABET39 = {
    **TIMIT39,
    **{phone.upper(): name for phone, name in TIMIT39.items()},
    **{phone: TIMIT39[vowel.lower()] for phone, vowel in NO_STRESS.items()},
}
_BUILT_IN: dict[str, PhoneMap] = {"timit39": _ARPABET39, "nostress": NO_STRESS}
_LONGEST_PHONE = 4  # characters
_WORD_POSITION = re.compile(r"(?<=\S)_[BIES]\Z")
_TABBED = re.compile(r"\t\S+|\S.*\t.*")
_QUOTED = re.compile(r"""(["'])(.*)\1""")


def is_timit(labels: Sequence[str]) -> bool:
    """Whether nine labels in ten are among TIMIT's 61, and one in a hundred is peculiar to TIMIT.

    These are shares, so that a stray label decides nothing either way.
    """
    known = sum(label in TIMIT39 for label in labels)
    peculiar = sum(label in _ONLY_IN_TIMIT for label in labels)
    return known >= 0.9 * len(labels) and peculiar > 0.01 * len(labels)


def strip_word_position(label: str) -> str:
    """Remove Kaldi's suffix for a phone's position in its word: `_B`, `_I`, `_E` or `_S`."""
    return _WORD_POSITION.sub("", label)


def has_word_positions(labels: Collection[str]) -> bool:
    """Return whether the suffixes in `labels` are Kaldi's, unlike X-SAMPA's `t_S` or `a_B`.

    They are if one follows silence or a stressed ARPAbet vowel, or if most phones have one and
    both `_B` and `_E` occur.
    """
    suffixed = list(filter(_WORD_POSITION.search, labels))
    if any(stem in NO_STRESS or is_silence(stem) for stem in map(strip_word_position, suffixed)):
        return True
    phone_count = sum(map(is_speech, labels))
    return 2 * len(suffixed) > phone_count and {"B", "E"} <= {label[-1] for label in suffixed}


def normalize_phones(phones: Sequence[str], labels: Collection[str]) -> list[str]:
    """Rename a detector's `phones` to the notation of `labels`, without trigraphs or positions."""
    if has_word_positions(phones) and not has_word_positions(labels):
        phones = list(map(strip_word_position, phones))
    pairs = zip(phones, decode_trigraphs(phones), strict=True)
    return [phone if phone in labels else decoded for phone, decoded in pairs]


def load_phone_map(choice: PhoneMap | PathLike | None) -> PhoneMap:
    """The map that `choice` is, names, or is the path of."""
    if choice is None or isinstance(choice, Mapping):
        pairs = dict(choice or {}).items()
        if not all(isinstance(old, str) and isinstance(new, str | None) for old, new in pairs):
            raise ValueError(f"a phone map takes labels to labels or None; got {shown(choice)}")
        return {_normalize_label(old): new and _normalize_label(new) for old, new in pairs}
    if isinstance(choice, str) and choice in _BUILT_IN:
        return _BUILT_IN[choice]
    if not isinstance(choice, str | os.PathLike) or not Path(choice).is_file():
        allowed = '"auto", "timit39", "nostress", None, a mapping, or the path of a text file'
        raise ValueError(f"phone_map must be {allowed}; got {choice!r}")
    return _read_map(choice)


def _normalize_label(label: str) -> str:
    """Spell a map's label as the label readers do."""
    return composed(decode_trigraphs([label])[0])


def _read_map(path: PathLike) -> PhoneMap:
    """From the first column to the last. Kaldi's map for TIMIT has three: 60, 48 and 39 phones."""
    lines = enumerate(read_text(path).split("\n"), 1)
    rows = {line: cells for line, text in lines if (cells := _cells(text))}
    width = next((len(cells) for cells in rows.values() if len(cells) > 1), None)
    if width is None:
        raise LabelError(path, "no line has two columns, `old new`, with a space or tab between")
    if width > 3 or (width == 3 and _has_remarks(rows.values())):
        width = 2
    names = {}
    for line, (old, *others) in rows.items():
        if len(others) not in (0, width - 1):
            form = "old new" if width == 2 else "old middle new"
            raise LabelError(path, f"expected `{form}`, found {' '.join(rows[line])[:60]!r}", line)
        new = others[-1] if others else None
        if names.setdefault(old, new) != new:
            raise LabelError(path, f"{old!r} is already mapped to {names[old]!r}", line)
    return names


def _cells(text: str) -> list[str]:
    """A line's columns, unquoted; none for a comment. `# sil` is a row, since `#` is a label."""
    if text.lstrip().startswith("#") and len(text.split()) > 2:
        return []
    # Spreadsheets separate cells by tabs, and an empty first cell is the empty label.
    text = text.rstrip()
    cells = re.split(r"\s*\t\s*", text) if _TABBED.fullmatch(text) else text.split()
    unquoted = (match[2] if (match := _QUOTED.fullmatch(cell)) else cell for cell in cells)
    return list(map(_normalize_label, unquoted))


def _has_remarks(rows: Iterable[list[str]]) -> bool:
    """Whether a third column holds words, and not a further folding that keeps some names."""
    full = [cells for cells in rows if len(cells) == 3]
    keeps_names = any(middle in (old, new) for old, middle, new in full)
    return not keeps_names and any(len(new) > _LONGEST_PHONE for *_, new in full)
