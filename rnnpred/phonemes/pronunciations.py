"""Text as words, words as phones, and a dictionary's phones as a detector's."""

import gzip
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from rnnpred.data.audio import PathLike
from rnnpred.data.labels.segments import LabelError, composed, numbered_lines, read_text
from rnnpred.data.labels.trigraphs import decode_trigraphs
from rnnpred.data.phone_maps import NO_STRESS, TIMIT39

Dictionary = Mapping[str, Sequence[str]]
"""For each word in lower case, its pronunciations: phones with spaces between them."""

_CMUDICT_PATH = Path(__file__).with_name("cmudict.dict.gz")
_VARIANT = re.compile(r"\(\d+\)$")
_PROBABILITIES = re.compile(r"^(?:(?:\d*\.\d+|1)\s+)+")  # as in the Montreal Forced Aligner's
_BREAK = re.compile(r"(\s+|--+|\.\.+|[\N{EN DASH}\N{EM DASH}\N{HORIZONTAL ELLIPSIS}])")
_SPOKEN_SIGNS = "%&@#"


def load_dictionary(source: PathLike | Dictionary | None) -> Dictionary:
    """A file of `word phone phone …` lines, a mapping, or by default CMUdict."""
    if source is None:
        return _load_cmudict()
    if not isinstance(source, str | os.PathLike):
        return source
    return _parsed(source, read_text(source))


def words_of(text: str, dictionary: Dictionary) -> list[tuple[str, Sequence[str]]]:
    """Each word as it is written, less its punctuation, with its pronunciations."""
    words = [word for token in _BREAK.split(text)[::2] for word in _words(token, dictionary)]
    if unknown := list(dict.fromkeys(word for word in words if _key(word) not in dictionary)):
        raise ValueError(f"the dictionary lacks these words: {', '.join(unknown)}")
    found = [dictionary[_key(word)] for word in words]
    return [(w, [p] if isinstance(p, str) else p) for w, p in zip(words, found, strict=True)]


def nearest_phone(phone: str, phones: Container[str]) -> str | None:
    """Find `phone` in `phones`, ignoring trigraphs, case, stress and TIMIT's allophones."""
    plain = NO_STRESS.get(phone, phone)
    forms = [composed(phone), *decode_trigraphs([phone])]
    forms += [plain, phone.lower(), plain.lower(), TIMIT39.get(plain.lower())]
    return next((form for form in forms if form and form in phones), None)


def _words(token: str, dictionary: Dictionary) -> Iterable[str]:
    """A token whole if the dictionary has it; else without its punctuation, or in parts."""
    letters = [i for i, c in enumerate(token) if not _is_punctuation(c)]
    if not letters:
        return []
    first, end = letters[0], letters[-1] + 1
    bare = token[first:end]
    # An apostrophe or a stop may belong to the word, as in 'em, goin' and a.m.
    forms = bare, token[max(first - 1, 0) : end], token[first : end + 1], token
    if known := [form for form in forms if _key(form) in dictionary]:
        return known[:1]
    parts = re.split(r"[-/,;\N{HYPHEN}\N{NON-BREAKING HYPHEN}](?!\d)", bare)
    return [w for part in parts for w in _words(part, dictionary)] if parts[1:] else [bare]


def _is_punctuation(character: str) -> bool:
    category = unicodedata.category(character)
    return (category[0] == "P" or category == "Cf") and character not in _SPOKEN_SIGNS


def _key(word: str) -> str:
    return composed(word).lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


@cache
def _load_cmudict() -> Dictionary:
    return _parsed(_CMUDICT_PATH, gzip.decompress(_CMUDICT_PATH.read_bytes()).decode())


def _parsed(path: PathLike, text: str) -> Dictionary:
    entries = defaultdict(list)
    for number, line in numbered_lines(text):
        if line.startswith((";;;", "# ")):
            continue
        word, *phones = line.partition(" # ")[0].split(None, 1)
        if not phones:
            raise LabelError(path, f"expected `word phone phone …`, found {line[:60]!r}", number)
        headword = _VARIANT.sub("", word) if word.endswith(")") else word
        entries[_key(headword)].append(_PROBABILITIES.sub("", phones[0]))
    return dict(entries)
