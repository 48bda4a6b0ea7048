"""Finding what was said in a recording."""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path

from rnnpred.data.labels.segments import TIMED, numbered_lines, read_text
from rnnpred.data.layout import folded, is_litter, name_key, select_closest_names, stem

_TIMIT_SPAN = re.compile(r"0\s+\d+\s+")


class Transcripts:
    """Reads the transcripts that lie beside recordings. Each folder is listed once."""

    def __init__(self) -> None:
        self._files, self._chapter = cache(_files), cache(_chapter)

    def __call__(self, recording: Path) -> str:
        """The text of `NAME.txt` or `NAME.lab`, or NAME's line in LibriSpeech's `*.trans.txt`."""
        for file in self.files(recording):
            if file.name.lower().endswith(".trans.txt"):
                text = self._chapter(file).get(name_key(recording))
            else:
                text = _untimed(read_text(file))
            if text:
                return text
        remedy = f"put its words in {stem(recording)}.txt, or give --text"
        raise ValueError(f"{recording}: it has no transcript; {remedy}")

    def files(self, recording: Path) -> list[Path]:
        """Return the files that may hold a recording's transcript, in order of preference."""
        name, files = name_key(recording), self._files(recording.parent)
        keys = (name, ".txt"), (name, ".lab"), (f"{name.rpartition('-')[0]}.trans", ".txt")
        return [
            file for key in keys for file in select_closest_names(recording, files.get(key, []))
        ]


def _files(directory: Path) -> dict[tuple[str, str], list[Path]]:
    """Index the files by `name_key` and suffix."""
    files = defaultdict(list)
    for file in sorted(directory.iterdir()):
        if not is_litter(file):
            files[name_key(file.with_suffix("")), file.suffix.lower()].append(file)
    return files


def _chapter(path: Path) -> dict[str, str]:
    lines = (line.partition(" ") for _, line in numbered_lines(read_text(path)))
    return {folded(name): text for name, _, text in lines}


def _untimed(text: str) -> str:
    """The words, without the span that TIMIT puts first. A file of timed labels has none."""
    lines = [line for _, line in numbered_lines(text)]
    if len(lines) == 1 and (span := _TIMIT_SPAN.match(lines[0])):
        return lines[0][span.end() :]
    return "" if len(lines) > 1 and all(map(TIMED.fullmatch, lines)) else " ".join(lines)
