"""The names of the files and folders that make up a corpus."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath

LOSSY_SUFFIXES = (
    *(".ogg", ".oga", ".opus", ".mp3", ".mp2", ".m4a", ".m4b", ".aac", ".wma", ".mka", ".webm"),
    *(".mp4", ".m4v", ".mov", ".mkv", ".wmv", ".3gp"),
)
# Among duplicates the earliest is preferred. The last two have no header and cannot be read; they
# are listed so that such files are reported instead of skipped.
AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".sph", ".nist", ".htk", ".aiff", ".aif", ".au", ".caf", ".w64", ".rf64"),
    *(".wv1", ".wv2", *LOSSY_SUFFIXES, ".raw", ".pcm"),
)
LABEL_SUFFIXES = (
    *(".phn", ".lab", ".rec", ".textgrid", ".phones", ".esps", ".txt", ".wrd"),
    *(".mlf", ".ctm"),
)
AUDIO_FOLDERS = {"wav", "wavs", "flac", "audio"}
LABEL_FOLDERS = {"lab", "labs", "label", "labels", "phn", "textgrid", "textgrids"}


class InputWarning(UserWarning):
    """A file is left out or needs care. The commands print it as one line on standard error."""


def stem(file: PurePath) -> str:
    """A file's name without its audio suffixes, of which `SA1.WAV.wav` has two."""
    return stem(file.with_suffix("")) if file.suffix.lower() in AUDIO_SUFFIXES else file.name


def name_key(file: PurePath) -> str:
    """What a recording's twins and label files have in common."""
    return folded(stem(file))


def get_unique_stems(files: Sequence[Path]) -> list[str]:
    """Return each file's stem, or its full name if another in its directory has the same stem."""
    counts = Counter((file.parent, name_key(file)) for file in files)
    return [stem(file) if counts[file.parent, name_key(file)] == 1 else file.name for file in files]


def select_closest_names(recording: PurePath, files: Sequence[Path]) -> list[Path]:
    """Of `files` with the recording's `name_key`, return the best-named ones of each suffix.

    For `talk.wav`, `talk.wav.txt` comes first, and then `talk.txt`. `talk.flac.txt` and `Talk.txt`
    come last, because they may belong to another recording.
    """
    ranks = {file: (file.stem == recording.name, file.stem == stem(recording)) for file in files}
    best_ranks = {file.suffix.lower(): ranks[file] for file in sorted(files, key=ranks.__getitem__)}
    return [file for file in files if ranks[file] == best_ranks[file.suffix.lower()]]


def folded(name: str) -> str:
    """A name without case, and with its accents composed, which macOS stores apart."""
    return unicodedata.normalize("NFC", name.casefold())


def without_audio_folders(names: Iterable[str]) -> list[str]:
    """The folders of a path that can tell recordings apart."""
    return [name for name in names if name.lower() not in AUDIO_FOLDERS]


def is_litter(entry: Path) -> bool:
    """Whether a file or folder is hidden, or left behind by an archiver."""
    return entry.name.startswith(".") or entry.name == "__MACOSX"


def absolute(path: Path) -> Path:
    """Unlike `resolve`, this stays beside a link, where the link's labels are."""
    return Path(os.path.abspath(path))
