"""From a file to blocks of samples: all of them, or an error that names the cause.

Each format has one decoder. soundfile reads what it can read exactly. It stops an MP3 at a guess
of its length, so FFmpeg, through PyAV, reads those and the formats that soundfile lacks.
"""

import os
import re
import stat
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import soundfile

from rnnpred.checks import MAX_RATE
from rnnpred.data.containers import HEADER_BYTES, Decoder, Part, parts
from rnnpred.data.integrity import DamageError, count_wav_bytes, find_damage, is_truncated
from rnnpred.data.layout import LABEL_SUFFIXES
from rnnpred.data.timeline import Block, Frames

PathLike = str | os.PathLike[str]

CHUNK = 2**16

_SOX = "sox -t raw -r 16000 -e signed -b 16 -c 1 IN OUT.wav"
_UNKNOWN = (
    "not a recognised audio format; convert it with `ffmpeg -i IN OUT.wav` or, "
    f"if it is headerless, with the likes of `{_SOX}`"
)


class AudioError(ValueError):
    """A file cannot be used as audio. The message is one line, with the file and the cause."""

    def __init__(self, path: PathLike, cause: str):
        super().__init__(path, cause)

    def __str__(self) -> str:
        return "{}: {}".format(*self.args)


class Stream(NamedTuple):
    """An open recording. Its blocks are float32, of any length, with full scale at ±1."""

    rate: int
    channels: int
    blocks: Iterator[Frames]


@contextmanager
def opened(path: PathLike) -> Iterator[Stream]:
    """The file for reading once, or an error that names the cause and the way to convert it."""
    validate_seekable(path)
    with open(path, "rb") as file, closing(_decode_file(path, file)) as blocks:
        if not file.read(1):
            raise AudioError(path, "the file is empty")
        if Path(path).suffix.lower() in (".raw", ".pcm"):
            cause = f"headerless audio states no rate or encoding; convert it as in `{_SOX}`"
            raise AudioError(path, cause)
        if (first := next(blocks, None)) is None:
            raise AudioError(path, "it holds no samples")
        rate, channels = first.rate, first.frames.shape[1]
        if rate > MAX_RATE:
            raise AudioError(path, f"its header claims {rate:,} Hz; the limit is {MAX_RATE:,}")
        yield Stream(rate, channels, (block.frames for block in chain([first], blocks)))


def validate_seekable(path: PathLike) -> None:
    """Raise `AudioError` for a pipe or a device, without opening it, which could block."""
    mode = os.stat(path).st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise AudioError(path, "a pipe or device cannot be read twice; save it as a file first")


def native_name(path: PathLike) -> Any:
    """The path as soundfile needs it to open names in any encoding."""
    return os.fspath(path) if os.name == "nt" else os.fsencode(path)


def _decode_file(path: PathLike, file: BinaryIO) -> Generator[Block]:
    """Yield blocks of one rate and channel count. An error states the time that was reached."""
    rate, channel_count, seconds = None, None, 0.0
    try:
        for block in chain.from_iterable(_decode_part(path, *entry) for entry in parts(file)):
            rate, channel_count = rate or block.rate, channel_count or block.frames.shape[1]
            remedy = "keep unlike recordings in separate files"
            if block.rate != rate:
                raise DamageError(f"it changes from {rate} to {block.rate} Hz", remedy)
            if (actual := block.frames.shape[1]) != channel_count:
                raise DamageError(f"it changes from {channel_count} to {actual} channels", remedy)
            seconds += len(block.frames) / block.rate
            yield block
    except DamageError as error:
        position = f" after {seconds:.2f} s" if seconds else ""
        raise AudioError(path, f"{error.cause}{position}; {error.remedy}") from None


def _decode_part(path: PathLike, part: Part, decoder: Decoder) -> Iterator[Block]:
    counted, extra = count_wav_bytes(part)
    if extra and counted:  # these may be samples, or may be anything else
        raise AudioError(
            path,
            f"its header seems unfinished, for it leaves out {extra:,} bytes; "
            "if they are audio, repair it with `ffmpeg -ignore_length 1 -i IN OUT.wav`",
        )
    # To FFmpeg, a WAV header that counts no samples means "until the end of the file".
    return (_by_ffmpeg if extra or decoder == "ffmpeg" else _by_soundfile)(path, part)


class _Sequential(soundfile.SoundFile):
    def seekable(self) -> bool:
        # Otherwise soundfile seeks after each read, which fails in a FLAC file of unstated length.
        return False


def _by_soundfile(path: PathLike, part: Part) -> Iterator[Block]:
    if find_damage(part) is not None:
        raise DamageError
    source: Any = native_name(path) if part.size == os.path.getsize(path) else part
    try:
        with _Sequential(source) as file:
            if file.subtype.startswith("MPEG"):  # after bytes that are no frame, as in a capture
                yield from _by_ffmpeg(path, part)
                return
            stated = _stated_length(file, part)
            while len(frames := file.read(CHUNK, dtype="float32", always_2d=True)):
                stated -= len(frames)
                yield Block(file.samplerate, frames)
            if stated > 0:
                raise DamageError
    except soundfile.LibsndfileError as error:
        # It gives 7, "does not exist", for a file that is an MP3 only in name.
        cause = (
            _UNKNOWN if error.code in (1, 7) else f"cannot be read as audio: {error.error_string}"
        )
        if Path(path).suffix.lower() in LABEL_SUFFIXES:
            cause = "is named like labels, and is not audio; give the recording or its folder"
        raise AudioError(path, cause) from None


def _stated_length(file: soundfile.SoundFile, part: Part) -> int:
    """At least how many samples the header promises."""
    if count := re.search(rb"\nsample_count -i (\d+)", part.at(0, HEADER_BYTES)):
        return int(count[1]) // file.channels  # some SPHERE writers count all channels
    # libsndfile lowers the length of uncompressed audio to what is there, and only logs it.
    sizes = re.findall(r"(?:data|SSND|riff|[Ss]ize) *: (\d+) \(should be (\d+)", file.extra_info)
    if any(is_truncated(int(claimed), int(present)) for claimed, present in sizes):
        return file.frames + 1
    return file.frames if file.frames < 2**62 else 0


def _by_ffmpeg(path: PathLike, part: Part) -> Iterator[Block]:
    from rnnpred.data.ffmpeg import decode_with_ffmpeg

    blocks = decode_with_ffmpeg(part)
    try:
        yield from islice(blocks, 1)
    except DamageError:
        # Headerless samples can begin with the sync word of an MP3 frame.
        if part.at(0, HEADER_BYTES).lstrip(b"\0").startswith(b"\xff"):
            raise AudioError(path, _UNKNOWN) from None
        raise
    yield from blocks
