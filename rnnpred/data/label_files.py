"""Which file, or which entry of a file, holds each recording's labels."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from rnnpred.data.audio import PathLike
from rnnpred.data.label_folders import LabelFolders
from rnnpred.data.labels.entries import Entry, assign_entries
from rnnpred.data.labels.reading import is_transcript, read_entries
from rnnpred.data.labels.segments import LabelError
from rnnpred.data.layout import LABEL_SUFFIXES, absolute, name_key, without_audio_folders

Source = Path | Entry
"""A recording's own label file, or its entry in a file for many recordings."""


class LabelFiles:
    """The label files of a corpus. Each folder is listed, and each MLF or CTM parsed, once."""

    def __init__(
        self, root: Path, recordings: Sequence[Path], suffix: str | None, folder: PathLike | None
    ):
        self._recordings = [absolute(audio) for audio in recordings]
        self._suffix = f".{suffix.lower().lstrip('.')}" if suffix else None
        self._suffixes = (self._suffix,) if self._suffix else LABEL_SUFFIXES
        self._chosen_folder = folder
        self._folders = LabelFolders(absolute(root), self._suffixes, folder)
        self._errors: dict[Path, dict[Path, Exception]] = defaultdict(dict)
        if folder is not None and not any(self._folders.trees(a.parent) for a in self._recordings):
            raise ValueError(f"{folder}: there is no such label folder, in or above {root} either")

    def files(self, audio: Path) -> list[Path]:
        """The files that may hold a recording's labels; if none, any that could not be read."""
        audio = absolute(audio)
        found = dict.fromkeys(map(file_of, self._sources(audio)))
        return list(found or self._unreadable(audio))

    def source(self, audio: Path) -> Source:
        """The one that holds its phones, or an error that says why there is no such one."""
        sources = self._sources(absolute(audio))
        if not sources:
            for error in self._unreadable(absolute(audio)).values():
                raise error.with_traceback(None)
            untimed = [file.name for file in self._own(absolute(audio))]
            why = (
                f"{untimed[0]} has no times"
                if untimed
                else f"looked for {' '.join(self._suffixes)}"
            )
            raise LabelError(audio, f"no labels found ({why})")
        source, *rivals = [s for s in sources if file_of(s).suffix.lower() == ".phn"] or sources
        files = list(dict.fromkeys(map(file_of, [source, *rivals])))
        if len(files) > 1 or (files[0].suffix.lower() == ".wrd" and not self._suffix):
            same_suffix = len(files) > 1 and len({file.suffix.lower() for file in files}) == 1
            remedy = "choose a suffix with `labels`"
            if same_suffix:
                remedy = "keep only one, or choose a `label_folder`"
            names = ", ".join(os.path.relpath(file, audio.parent) for file in files)
            raise LabelError(audio, f"cannot tell which file holds its phones; {remedy}: {names}")
        if rivals and isinstance(rivals[0], Entry):
            raise LabelError(files[0], f"a second entry fits {audio}", rivals[0].line)
        self._check_unshared(source)
        return source

    def _check_unshared(self, source: Source) -> None:
        """Speakers often use the same file names, and must not get each other's labels."""
        if len(users := self._users.get(source, [])) < 2:
            return
        both = f"fits both {users[0]} and {users[1]}"
        if isinstance(source, Path):
            raise LabelError(source, f"it {both}; repeat their folders in the label folder")
        if not source.has_wildcards:
            cause = f"the entry {both}; put the folder in its name"
            raise LabelError(source.file, cause, source.line)

    def _sources(self, audio: Path) -> list[Source]:
        timed = [file for file in self._own(audio) if self._suffix or not is_transcript(file)]
        return [*timed, *self._entries.get(audio, ())]

    def _own(self, audio: Path) -> list[Path]:
        return [file for file in self._folders.named_after(audio) if not self._is_shared(file)]

    def _unreadable(self, audio: Path) -> dict[Path, Exception]:
        errors: dict[Path, Exception] = {
            folder: error
            for folder in self._folders.own(audio)
            if (error := self._folders.listing(folder).error)
        }
        for folder in self._folders.shared(audio):
            errors |= self._errors.get(folder, {})
        return errors

    def _is_shared(self, file: Path) -> bool:
        """Whether it is for many recordings. A CTM that is named after a recording is not."""
        suffix = file.suffix.lower()
        return suffix == ".mlf" or (
            suffix == ".ctm" and name_key(file.with_suffix("")) not in self._names
        )

    @cached_property
    def _names(self) -> set[str]:
        return set(map(name_key, self._recordings))

    @cached_property
    def _entries(self) -> dict[Path, list[Entry]]:
        """By recording. The files of a folder are matched together, to keep the work linear."""
        in_folder, in_reach, entries = defaultdict(list), defaultdict(list), defaultdict(list)
        for audio in self._recordings:
            in_folder[audio.parent].append(audio)
        for recordings in in_folder.values():
            for folder in self._folders.shared(recordings[0]):
                in_reach[folder] += recordings
        for folder, recordings in in_reach.items():
            if found := self._entries_in(folder):
                for audio, assigned in assign_entries(found, recordings).items():
                    entries[audio] += assigned
        return entries

    def _entries_in(self, folder: Path) -> list[Entry]:
        entries = []
        for files in self._folders.listing(folder).files.values():
            for file in filter(self._is_shared, files):
                try:
                    entries += read_entries(file)
                except (LabelError, OSError) as error:
                    self._errors[folder][file] = error.with_traceback(None)
        return entries

    @cached_property
    def _users(self) -> dict[Source, list[Path]]:
        """The recordings that each entry, or each file of a chosen folder, was matched with."""
        users = defaultdict(dict)
        for audio in self._recordings:
            named = [] if self._chosen_folder is None else self._folders.named_after(audio)
            for source in (*named, *self._entries.get(audio, ())):
                # `wav/x.wav` and `flac/x.flac` are one recording.
                users[source][*without_audio_folders(audio.parent.parts), name_key(audio)] = audio
        return {source: list(recordings.values()) for source, recordings in users.items()}


def file_of(source: Source) -> Path:
    """The file itself, or the one that holds an entry."""
    return source.file if isinstance(source, Entry) else source
