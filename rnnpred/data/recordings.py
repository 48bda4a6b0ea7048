"""Finding the recordings under a directory."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from rnnpred.data.duplicates import merge_duplicates
from rnnpred.data.kinds import is_residual
from rnnpred.data.layout import AUDIO_SUFFIXES, InputWarning, is_litter, name_key


def find_recordings(root: Path) -> tuple[list[Path], list[OSError]]:
    """Return one file for each recording, and an error for each unreadable subdirectory.

    Each audio file that is left out is named in an `InputWarning`.
    """
    groups, errors, reasons = defaultdict(list), [], {}
    for file in _audio_files(root, errors.append):
        if is_residual(file):
            reasons[file] = "rnnpred wrote it, so it is read only if it is named"
        else:
            groups[file.parent, name_key(file)].append(file)
    if not groups:
        if errors:
            raise errors[0]
        if reasons:
            raise ValueError(f"{root}: it holds only residuals, which are read only if named")
        raise ValueError(f"{root}: no audio files in it (looked for {' '.join(AUDIO_SUFFIXES)})")
    recordings = []
    for files in groups.values():
        kept, group_reasons = merge_duplicates(files)
        recordings += kept
        reasons |= group_reasons
    for file, reason in reasons.items():
        warnings.warn(f"{file} is left out: {reason}", InputWarning, stacklevel=3)
    return recordings, errors


def _audio_files(
    folder: Path, on_error: Callable[[OSError], object], above: frozenset[Path] = frozenset()
) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a link back to a parent
        return
    for entry in sorted(folder.iterdir()):
        if is_litter(entry):
            continue
        try:
            if entry.is_dir():
                yield from _audio_files(entry, on_error, above | {real})
            elif entry.suffix.lower() in AUDIO_SUFFIXES:
                yield entry
        except OSError as error:
            on_error(error)
