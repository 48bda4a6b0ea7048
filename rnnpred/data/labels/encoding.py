"""Decoding the bytes of a user's text file: Unicode, or Latin-1 as Praat writes it."""

import re

import chardet

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_INVALID_LATIN1 = re.compile(
    rb"""
    [\xc2-\xdb][\x80-\xbf] | [\xe0-\xf0][\x80-\x9f\xa1-\xbf][\x80-\xbf]  # a UTF-8 character
    | [\x82\x83\x86-\x89\x8b\x95\x98\x99\x9b\xb3\xb9][@-\xff]  # a rare symbol before a letter
    | [\x80-\x9f][@\\^_`{|}~]  # Shift-JIS with an ASCII trail byte
    | [\x80-\xff]{8}  # a long run of non-ASCII bytes
    | (?<![A-Za-z\xc0-\xff])  # a word with no ASCII letter, except in Icelandic, French or Finnish
      (?! (?:[\xde\xfe]. | [\xc7\xe7]\xe0 | ([\xe0-\xff])\1) (?![\xc0-\xff]) )
      (?: [\xc0-\xff]{2,} | [\x8a-\x90\x9a-\x9f][\x80-\xff]+ | [\xb0-\xbf][\xa1-\xff]+ )
      (?![A-Za-z\xc0-\xff])
    """,
    re.VERBOSE,
)
_ONE_LETTER_WORD = re.compile(rb"(?<![A-Za-z\xc0-\xff])[A-Za-z\xc0-\xff](?![A-Za-z\xc0-\xff])")


def decode_text(data: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, UTF-16, UTF-32 or Latin-1 (Windows-1252).

    No other code page is a candidate: labels are too short for statistical detection, which takes
    Latin-1 phones for Cyrillic, and Cyrillic phones for Latin-1.

    Raises:
        UnicodeDecodeError: If `errors` is "strict" and `data` is in none of these encodings.
    """
    result = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    encoding = result["encoding"] or "utf-8"
    if errors == "strict" and encoding == "Windows-1252":
        _validate_latin1(data)
    return data.decode(encoding, errors)


def _validate_latin1(data: bytes) -> None:
    """Reject bytes that decode as Latin-1, as almost any do, but are not Western European text."""
    letters = {match[0]: match for match in _ONE_LETTER_WORD.finditer(data)}
    accented = [match for letter, match in letters.items() if not letter.isascii()]
    # Cyrillic phones would be a phone set with almost no ASCII letters.
    is_other_alphabet = len(accented) > 2 + 3 * (len(letters) - len(accented))
    if match := _INVALID_LATIN1.search(data) or (is_other_alphabet and accented[0]):
        raise UnicodeDecodeError("cp1252", data, *match.span(), "not Western European text")
