"""Where a recording's label files may lie."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from rnnpred.data.audio import PathLike
from rnnpred.data.layout import (
    AUDIO_FOLDERS,
    LABEL_FOLDERS,
    absolute,
    is_litter,
    name_key,
    select_closest_names,
    without_audio_folders,
)


class Listing(NamedTuple):
    """What a folder holds by way of labels."""

    files: dict[str, list[Path]]
    """By the `name_key` of the recording that each is named after."""
    label_folders: list[Path]
    error: OSError | None = None
    """Why it could not be listed, if it exists."""


class LabelFolders:
    """The folders to search for a corpus's labels, each listed once. All paths are absolute."""

    def __init__(self, root: Path, suffixes: Sequence[str], chosen: PathLike | None):
        self._root, self._suffixes, self._chosen = root, suffixes, chosen
        self._working_folder = Path.cwd()
        self._listings: dict[Path, Listing] = {}
        self._trees: dict[Path, list[Path]] = {}

    def named_after(self, audio: Path) -> list[Path]:
        """The label files with a recording's name. In a chosen tree, the closest match is taken."""
        key = name_key(audio)
        if self._chosen is None:
            files = [file for f in self.own(audio) for file in self.listing(f).files.get(key, ())]
            return select_closest_names(audio, files)
        files = []
        for tree in self.trees(audio.parent):
            found = (self.listing(folder).files.get(key) for folder in _mirrors(tree, audio))
            files += next(filter(None, found), [])
        return select_closest_names(audio, files)

    def own(self, audio: Path) -> list[Path]:
        """A recording's own folder, `lab/` in it, and `lab/x/` for `wav/x/`; or the chosen ones."""
        if self._chosen is not None:
            return [f for tree in self.trees(audio.parent) for f in _mirrors(tree, audio)]
        mirrors = [
            folder.joinpath(*audio.parent.relative_to(home).parts[1:])
            for home in _homes(audio)
            for folder in self._label_folders([home])
        ]
        return [audio.parent, *self._label_folders([audio.parent]), *mirrors]

    def shared(self, audio: Path) -> list[Path]:
        """Where a file for many recordings may lie: with `own`, or above within the corpus."""
        above = [*(f for f in audio.parents if f.is_relative_to(self._root)), *_homes(audio)]
        others = [*above, *self._label_folders(above)] if self._chosen is None else []
        return list(dict.fromkeys([*self.own(audio), *others]))

    def trees(self, folder: Path) -> list[Path]:
        """The chosen folder, as seen from the nearest folder above and from the working folder."""
        if self._chosen is not None and folder not in self._trees:
            above = (absolute(f / self._chosen) for f in (folder, *folder.parents))
            nearest = next(filter(os.path.isdir, above), None)
            typed = absolute(self._working_folder / self._chosen)
            self._trees[folder] = [
                tree for tree in dict.fromkeys([nearest, typed]) if tree and os.path.isdir(tree)
            ]
        return self._trees.get(folder, [])

    def listing(self, folder: Path) -> Listing:
        """A folder's label files and label folders. One that does not exist has none."""
        if folder not in self._listings:
            self._listings[folder] = self._list(folder)
        return self._listings[folder]

    def _list(self, folder: Path) -> Listing:
        try:
            entries = sorted(folder.iterdir())
        except FileNotFoundError, NotADirectoryError:
            return Listing({}, [])
        except OSError as error:
            return Listing({}, [], error.with_traceback(None))
        files = defaultdict(list)
        for entry in entries:
            if entry.suffix.lower() in self._suffixes and not is_litter(entry):
                files[name_key(entry.with_suffix(""))].append(entry)
        return Listing(files, [entry for entry in entries if entry.name.lower() in LABEL_FOLDERS])

    def _label_folders(self, parents: Iterable[Path]) -> list[Path]:
        return [folder for parent in parents for folder in self.listing(parent).label_folders]


def _mirrors(tree: Path, audio: Path) -> list[Path]:
    """For `a/wav/b/x.wav`: `tree/a/wav/b`, `tree/a/b` and so on down to `tree` itself."""
    parts = audio.parent.parts[1:]
    tails = (parts[start:] for start in range(len(parts) + 1))
    forms = (form for tail in tails for form in (tail, without_audio_folders(tail)))
    return list(dict.fromkeys(tree.joinpath(*form) for form in forms))


def _homes(audio: Path) -> list[Path]:
    """The folder that holds the nearest `wav/` above a recording, if there is one."""
    return [f.parent for f in audio.parents if f.name.lower() in AUDIO_FOLDERS][:1]
