"""Matching recordings with the entries of a file that labels many of them, as MLF and CTM do."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePath, PurePosixPath

from rnnpred.data.audio import PathLike
from rnnpred.data.labels.segments import LabelError, Line
from rnnpred.data.layout import AUDIO_FOLDERS, LABEL_FOLDERS, folded, name_key

_IGNORED_FOLDERS = {"", "*", "..", *AUDIO_FOLDERS, *LABEL_FOLDERS}

Names = tuple[str, ...]
"""A file's name, then those of its folders that can tell recordings apart, innermost first."""


@dataclass(frozen=True, eq=False)
class Entry:
    """The labels of one recording or, if its pattern has wildcards, of all that match."""

    file: Path
    pattern: PurePosixPath
    line: int
    body: list[Line]

    @property
    def names(self) -> Names:
        return _names(PurePath(self.pattern.parent, self.pattern.stem))

    @property
    def has_wildcards(self) -> bool:
        """Other than a `*` that stands for whole folders."""
        return any("*" in name or "?" in name for name in self.names)

    def matches(self, names: Names) -> bool:
        """As in HTK, `?` is any character and `*` is any run of them, slashes included."""
        path, pattern = ("/".join(reversed(x)) for x in (names, self.names))
        return fnmatchcase(f"/{path}", f"*/{pattern}".replace("[", "[[]"))


def named_entry(path: PathLike, entries: Sequence[Entry], name: str | None) -> Entry:
    """The entry whose path ends in `name`, with or without its suffix, or the only one."""
    if not entries:
        raise LabelError(path, "it holds no timed labels of its own")
    fitting = entries if name is None else _named(entries, name)
    if len(fitting) == 1:
        return fitting[0]
    choices = fitting or entries
    listed = ", ".join(str(entry.pattern) for entry in choices[:8]) + ", ..." * (len(choices) > 8)
    count = f"{len(fitting)} entries" + (f" named {name!r}" if name else "")
    raise LabelError(path, f"it has {count}; choose one with `name`: {listed}")


def assign_entries(entries: Sequence[Entry], recordings: Sequence[Path]) -> dict[Path, list[Entry]]:
    """For each recording, the entries that name the most of its path, or match it first."""
    by_path, absolute, by_literal = defaultdict(list), defaultdict(list), defaultdict(list)
    for entry in entries:
        names = entry.names
        if entry.has_wildcards:
            # Indexed by a piece of their name, so that each recording tries only a few patterns.
            by_literal[max(names[0].replace("?", "*").split("*"), key=len)].append(entry)
            continue
        by_path[names].append(entry)
        if entry.pattern.is_absolute():
            absolute[names[0]].append(entry)
    uses, lengths = Counter(map(name_key, recordings)), set(map(len, by_literal))

    def exact(names: Names) -> list[Entry]:
        for depth in range(len(names), 0, -1):
            if names[:depth] in by_path:
                return by_path[names[:depth]]
        # An absolute path is often another machine's, and then only its name says anything.
        return absolute[names[0]] if uses[names[0]] == 1 else []

    def assigned(names: Names) -> list[Entry]:
        pieces = {names[0][i : i + n] for n in lengths for i in range(len(names[0]))}
        patterns = [e for piece in pieces for e in by_literal.get(piece, ()) if e.matches(names)]
        return _first_in_each_file([*exact(names), *patterns])

    return {audio: assigned(_names(audio)) for audio in recordings}


def _named(entries: Sequence[Entry], name: str) -> list[Entry]:
    def fits(entry: Entry) -> bool:
        forms = entry.pattern, entry.pattern.with_suffix("")
        if any(f"/{form}".endswith(f"/{name}") for form in forms):
            return True
        bare = PurePath(name.removesuffix(entry.pattern.suffix))
        return entry.has_wildcards and entry.matches(_names(bare))

    return _first_in_each_file(list(filter(fits, entries)))


def _first_in_each_file(entries: Sequence[Entry]) -> list[Entry]:
    """HTK takes the first match. Entries that repeat a plain name are all kept, to be reported."""
    first: dict[Path, Entry] = {}
    return [
        entry
        for entry in sorted(entries, key=lambda entry: (entry.file, entry.line))
        if first.setdefault(entry.file, entry) is entry
        or not (entry.has_wildcards or first[entry.file].has_wildcards)
    ]


def _names(file: PurePath) -> Names:
    folders = (folded(folder.name) for folder in file.parents)
    return name_key(file), *(name for name in folders if name not in _IGNORED_FOLDERS)
