"""The offset between rnnpred's timeline of an MP3 and Praat's."""

import re
import warnings
from contextlib import suppress
from pathlib import Path

from rnnpred.data.containers import HEADER_BYTES, XING_FRAME, parts
from rnnpred.data.integrity import DamageError
from rnnpred.data.layout import InputWarning

_PRAAT_SKIPPED_SAMPLES = 625  # from every MP3, whatever delay it states


def compute_praat_offset(path: Path) -> float:
    """Return by how many seconds a sound is later in Praat than in `load`; 0 unless it is MP3."""
    with path.open("rb") as file, suppress(DamageError):
        part, _ = next(parts(file))
        header = part.at(0, HEADER_BYTES).lstrip(b"\0")
        if not re.match(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]", header):  # MPEG audio, layer III
            return 0.0
        from rnnpred.data.ffmpeg import open_container

        with open_container(part) as container:
            track = container.streams.audio[0]
            rate = track.cctx.sample_rate
            encoder_delay = float((track.start_time or 0) * (track.time_base or 0))
        # Praat also decodes the frame that holds the Xing header, as silence.
        frame_length = 1152 if rate >= 32_000 else 576
        header_length = frame_length if re.match(XING_FRAME, header, re.DOTALL) else 0
        return encoder_delay + (header_length - _PRAAT_SKIPPED_SAMPLES) / rate
    return 0.0


def warn_of_praat_offset(path: Path, remedy: str, is_single: bool = False) -> None:
    """Warn if `path`, a recording that has been read, is an MP3.

    Unless `is_single`, the message names all MP3 files of the directory. A repeated warning is
    shown once, so a corpus gets one for each directory and offset.
    """
    if offset := compute_praat_offset(path):
        subject = path if is_single else path.with_stem("*")
        shift = f"{abs(offset) * 1000:.0f} ms {'later' if offset > 0 else 'earlier'}"
        message = f"{subject}: Praat shows the MP3's sound {shift} than rnnpred reads it; {remedy}"
        warnings.warn(message, InputWarning, stacklevel=1)
