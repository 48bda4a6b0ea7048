"""Where the recordings in a file begin and end, and which decoder reads each.

A file may be several recordings joined end to end, as by `cat` or in a chained Ogg stream. Both
decoders stop or stumble at a join, so they are given one part at a time.
"""

import io
import os
import re
from collections.abc import Iterator
from typing import Any, BinaryIO, Literal

Decoder = Literal["soundfile", "ffmpeg"]

HEADER_BYTES = 1024
XING_FRAME = rb"\xff[\xe2-\xfb].{2,4}?\0{7,32}(?:Xing|Info)"
"""The first frame of most MP3 files, which states their length."""

_ID3_TAG = rb"ID3[\x02-\x04]\0[\0\x10\x40\x80\xc0][\0-\x7f]{4}"
WAV = rb"RIFF....WAVE"
_SPHERE = rb"NIST_1A\n"
_FLAC = rb"fLaC[\0\x80]\0\0\x22"
_OGG = rb"OggS\0\x02.{22}(?:\x01vorbis|OpusHead)"
MP4 = rb"\0\0\0.ftyp"
QUICKTIME = rb"....(?:moov|mdat|wide)"  # before `ftyp` was introduced
MATROSKA = rb"\x1a\x45\xdf\xa3.{1,8}\x42\x86"
ASF = rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11"

# How a part begins, its decoder, and how a part that is joined to it begins. The first that fits.
_FORMATS: tuple[tuple[bytes, Decoder, bytes | None], ...] = (
    (WAV + rb"fmt ....\x55\0", "ffmpeg", WAV),  # MP3 in a WAV file
    (WAV, "soundfile", WAV),
    (_SPHERE + rb".*embedded-shorten", "ffmpeg", _SPHERE),
    (_SPHERE, "soundfile", _SPHERE),
    (_FLAC, "soundfile", _FLAC),
    (_OGG, "soundfile", _OGG),  # FFmpeg would give all Opus at 48 kHz
    (rb"....\0\0..\0\x02\0\0", "soundfile", None),  # HTK, whose length can look like an MP3 frame
    (rb"\0*\xff[\xe2-\xfd]", "ffmpeg", rb"%b[A-Z\0]{2}|%b" % (_ID3_TAG, XING_FRAME)),  # MP3, AAC
    (MP4, "ffmpeg", MP4),
    (QUICKTIME, "ffmpeg", None),
    (MATROSKA, "ffmpeg", MATROSKA),
    (ASF, "ffmpeg", ASF),
    (rb"OggS", "ffmpeg", rb"OggS\0\x02.{22}(?:\x7fFLAC|Speex)"),
    (rb"", "soundfile", None),
)
_SEARCH_BYTES = 2**20


class Part(io.RawIOBase):
    """A stretch of an open file, read as if it were a file of its own."""

    def __init__(self, file: BinaryIO, start: int, end: int):
        self._file, self._position = file, 0
        self.start, self.size = start, end - start

    def at(self, offset: int, count: int) -> bytes:
        """Up to `count` bytes, without moving the position."""
        self._file.seek(self.start + min(offset, self.size))
        return self._file.read(max(min(count, self.size - offset), 0))

    def readinto(self, buffer: Any) -> int:
        data = self.at(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(offset + (0, self._position, self.size)[whence], 0)
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


def parts(file: BinaryIO) -> Iterator[tuple[Part, Decoder]]:
    """The recordings in a file, in order, without the ID3 tags before them."""
    start, size = 0, os.fstat(file.fileno()).st_size
    while start < size:
        rest = Part(file, start, size)
        header = rest.at(0, HEADER_BYTES)
        if re.match(_ID3_TAG, header):
            start += _tag_size(rest)
            continue
        decoder, next_part = _format(header)
        # A WAV file states its size, so its samples need no searching.
        padding = len(header) - len(header.lstrip(b"\0"))
        skipped = read_chunk_header(rest, 0)[1] if next_part == WAV else padding
        end = start + (find_pattern(next_part, rest, skipped + 1) if next_part else rest.size)
        yield Part(file, start, end), decoder
        start = end


def _format(header: bytes) -> tuple[Decoder, bytes | None]:
    return next(row[1:] for row in _FORMATS if re.match(row[0], header, re.DOTALL))


def read_chunk_header(part: Part, position: int) -> tuple[bytes, int]:
    """Return the name and the size of the RIFF chunk at `position`."""
    header = part.at(position, 8)
    return header[:4], int.from_bytes(header[4:], "little")


def _tag_size(part: Part) -> int:
    header = part.at(0, 10)
    size = sum(byte << 7 * i for i, byte in enumerate(reversed(header[6:])))
    size += 20 if header[5] & 0x10 else 10  # a footer, if it has one, is as long as the header
    return size if part.at(size, 16).strip(b"\0") else find_pattern(rb"[^\0]", part, size)


def find_pattern(pattern: bytes, part: Part, start: int) -> int:
    """Return the offset of the first match from `start` on, or else `part.size`."""
    for offset in range(start, part.size, _SEARCH_BYTES):
        if match := re.search(pattern, part.at(offset, _SEARCH_BYTES + 64), re.DOTALL):
            return offset + match.start()
    return part.size
