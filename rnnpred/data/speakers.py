"""Who speaks in a recording, going by its path."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from rnnpred.checks import shown
from rnnpred.data.layout import absolute, stem, without_audio_folders

SpeakerRule = str | re.Pattern[str] | Callable[[Path], str]
"""A regular expression to search paths for, or a function from a path to its speaker."""

# TRAIN/DR6/MBMA1/SX54 in TIMIT, dr6-mbma1/sx54 in NLTK's sample, mbma1_sx54 when flattened.
_TIMIT = re.compile(
    r"(?:^|[/_-])(?:(?P<dialect>dr\d)[/_-])?(?P<speaker>[fm][a-z]{3}\d)[/_-](?P<name>s[aix]\d+)$"
)
# 501/11-501-0000 in LibriSpeech; LibriTTS and MLS have underscores.
_LIBRIVOX = re.compile(r"/(?P<chapter>\d+)/(?P<speaker>\d+)[-_](?P=chapter)[-_]\d{4}[^/]*$")


class Identity(NamedTuple):
    """What a recording's path says about it."""

    id: str
    speaker: str
    dialect: str | None = None


def identify(file: Path, root: Path) -> Identity:
    """By the layout of TIMIT or of LibriSpeech, or else with the folder as the speaker."""
    folders = without_audio_folders(absolute(file).parent.parts)
    path = "/".join([*folders, stem(file)])
    if timit := _TIMIT.search(path.lower()):
        dialect, speaker, name = timit.groups()
        folder = f"{dialect}-{speaker}" if dialect else speaker
        return Identity(f"{folder}/{name}", speaker, dialect)
    speaker = librivox["speaker"] if (librivox := _LIBRIVOX.search(path)) else folders[-1]
    below = without_audio_folders(file.parent.relative_to(root).parts)
    return Identity("/".join([*below, stem(file)]), speaker)


def speakers_by(rule: SpeakerRule, files: Sequence[Path], root: Path) -> list[str]:
    """Each file's speaker. A file without one is an error, since a guess could spoil a split."""
    names = list(map(rule, files)) if callable(rule) else _matches(rule, files, root)
    for file, name in zip(files, names, strict=True):
        if not name or not isinstance(name, str):
            if callable(rule):
                raise ValueError(f"{file}: the speaker must be a name; got {shown(name)}")
            raise ValueError(f"{file}: the speaker pattern matches other paths, but not this one")
    return names


def _matches(rule: str | re.Pattern[str], files: Sequence[Path], root: Path) -> list[str]:
    try:
        pattern = re.compile(rule)
    except (re.error, TypeError) as error:
        allowed = "a regular expression or a function"
        raise ValueError(f"speaker must be {allowed}; got {shown(rule)} ({error})") from None
    group = pattern.groupindex.get("speaker", min(pattern.groups, 1))
    # Folders above the corpus are added only as needed, because their names may match by chance.
    for top in (absolute(root), *absolute(root).parents):
        found = [pattern.search(absolute(file).relative_to(top).as_posix()) for file in files]
        if any(found):
            return [match[group] if match else "" for match in found]
    cause = f"the speaker pattern '{pattern.pattern}' matches no file"
    raise ValueError(f"{root}: {cause}; paths are like {files[0].relative_to(root).as_posix()}")
