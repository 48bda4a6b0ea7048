"""The output files of `detect` and `align`: their names, what they replace, and resuming."""

import hashlib
import json
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rnnpred import __version__
from rnnpred.checkpoint.detectors import SHIPPED
from rnnpred.cli.options import get_output_stems
from rnnpred.data.checksums import compute_checksum, is_recorded, read_sidecar
from rnnpred.data.kinds import Kind
from rnnpred.data.output import (
    KNOWN_SUFFIXES,
    ModifiedError,
    OccupiedError,
    check_outputs,
    replacing,
)

_LABEL_KINDS = (Kind.TEXTGRID, Kind.LABELS)


class Provenance:
    """All that a result depends on, so that a resumed run can tell finished files from stale ones.

    Args:
        model: The detector's file, or the name of a shipped one.
        settings: The command and the options that affect a result. A `Path` stands for its content.
        find_dependencies: Returns the other files that a recording's result depends on.
    """

    def __init__(
        self,
        model: Path,
        settings: Sequence[object],
        find_dependencies: Callable[[Path], list[Path]] = lambda recording: [],
    ):
        model_file = model if model.is_file() else SHIPPED[str(model)]
        self._hash_settings = cache(lambda: _hash_values([__version__, model_file, *settings]))
        self._find_dependencies = find_dependencies

    def compute_digest(self, recording: Path) -> str:
        """Return a hash of the settings, the recording and its dependencies; `""` if unreadable."""
        with suppress(OSError):  # reading the file reports the cause
            dependencies = self._find_dependencies(recording)
            return _hash_values([self._hash_settings(), recording, *dependencies])
        return ""


class Destination(NamedTuple):
    """The file for one recording's result."""

    path: Path
    as_json: bool
    force: bool
    is_resumable: bool
    """Whether it is in an output directory, and not a file that `--out` names."""
    is_finished: bool = False
    """Whether an earlier run wrote this very result, which may have been edited since."""

    def write(self, text: str, digest: str) -> None:
        """Write `text` and its provenance `digest`, unless the file was edited during the run."""
        _validate_destinations([self], [])
        provenance = digest if self.is_resumable or self.as_json else None
        with replacing(self.path, provenance) as temporary_path:
            temporary_path.write_text(text, "utf-8")


def plan_outputs(
    recordings: list[Path],
    out: Path,
    is_single: bool,
    as_json: bool,
    force: bool,
    inputs: list[Path],
    provenance: Provenance,
) -> dict[Path, Destination]:
    """Return each recording's destination, and raise `ValueError` if one may not be written."""
    inputs = [*inputs, *recordings]
    if _is_file_name(out, is_single):
        as_json = as_json or out.suffix.lower() == ".json"
        destination = Destination(out, as_json, force, is_resumable=False)
        _validate_destinations([destination], inputs)
        _validate_suffix(out, as_json)
        if len(recordings) > 1:
            raise ValueError(
                f"{out}: one file cannot hold {len(recordings)} results; name a folder"
            )
        return {recordings[0]: destination}
    destinations = {}
    for recording, stem in get_output_stems(recordings, out).items():
        path = Path(f"{stem}.json" if as_json else f"{stem}.TextGrid")
        is_finished = not force and _is_finished(path, recording, provenance)
        destinations[recording] = Destination(path, as_json, force, True, is_finished)
    _validate_destinations([d for d in destinations.values() if not d.is_finished], inputs)
    _report_finished([d.path for d in destinations.values() if d.is_finished], out)
    return destinations


def _hash_values(values: Sequence[object]) -> str:
    # A pipe is not hashed, because that would consume it.
    contents = [x.is_file() and compute_checksum(x) if isinstance(x, Path) else x for x in values]
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()


def _is_file_name(out: Path, is_single: bool) -> bool:
    """Return whether `--out` names a file. If it does not exist yet, its suffix decides."""
    if out.exists():
        return not out.is_dir()
    # A new directory for several recordings may have any other suffix, as in `aligned.final`.
    return out.suffix.lower() in KNOWN_SUFFIXES or (is_single and out.suffix[1:2].isalpha())


def _validate_suffix(out: Path, as_json: bool) -> None:
    if out.suffix.lower() not in (".json" if as_json else ".textgrid", ".txt", ""):
        expected = ".json" if as_json else ".TextGrid or .json"
        cause = f"{'--json' if as_json else 'the result'} cannot be written as {out.suffix}"
        raise ValueError(f"{out}: {cause}; name a folder, or a file that ends in {expected}")


def _validate_destinations(destinations: Sequence[Destination], inputs: list[Path]) -> None:
    """Without `--force`, replace only an earlier result that its sidecar shows to be unedited."""
    groups = defaultdict(list)  # by policy, because `check_outputs` visits all inputs
    for path, as_json, force, is_resumable, _ in destinations:
        kinds = (*_LABEL_KINDS, Kind.SEGMENTS) if force else (Kind.SEGMENTS,) * as_json
        if is_resumable and path.is_file() and is_recorded(path):
            kinds += (Kind.TEXTGRID,)
        groups[kinds, force].append(path)
    try:
        for (kinds, force), paths in groups.items():
            check_outputs(paths, inputs, kinds, force)
    except OccupiedError as error:
        if isinstance(error, ModifiedError) or error.kind in _LABEL_KINDS:
            raise ValueError(f"{error} without --force") from None
        raise


def _is_finished(path: Path, recording: Path, provenance: Provenance) -> bool:
    """Return whether `path` holds the current result, or an edit of it."""
    if not (path.is_file() and path.stat().st_size and (versions := read_sidecar(path))):
        return False
    stored_digest = versions.get(compute_checksum(path), list(versions.values())[-1])
    return bool(stored_digest) and stored_digest == provenance.compute_digest(recording)


def _report_finished(paths: Sequence[Path], output_directory: Path) -> None:
    if paths:
        note = f"results kept from an earlier run with the same model and inputs: {len(paths)}"
        print(f"{output_directory}: {note}", file=sys.stderr)
    for path in paths:
        if not is_recorded(path):
            print(f"{path}: was edited, and is kept", file=sys.stderr)
