"""What an existing file holds, told from its content, so that an output replaces only its like."""

import json
import re
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any

from rnnpred.data.audio import stated_rate
from rnnpred.data.checksums import (
    CHECKSUM_PATTERN,
    PLACEHOLDER,
    compute_checksum,
    has_invalid_checksum,
    is_recorded,
    read_head,
    read_tail,
)
from rnnpred.data.layout import LABEL_SUFFIXES

_SIGNATURE = b"Written by rnnpred"
MARK = _SIGNATURE.decode() + PLACEHOLDER
"""In the metadata of residuals and figures."""
SWEEP_ATTRIBUTE = "rnnpred_sweep_format"
DECODED_MARK = ", after ADPCM"
EXPERIMENT_FILES = "tables.txt", "tables.csv", "settings.json", "figure.png"


class Kind(Enum):
    """Each value is how a message names the kind."""

    RESIDUAL = "a residual"
    DECODED = "decoded speech"
    FIGURE = "a figure"
    OTHER_FIGURE = "a figure without rnnpred's mark"
    IMAGE = "an image that rnnpred did not write, or that was edited"
    SWEEP = "a sweep"
    HDF5 = "HDF5 data that cannot be identified without h5py"
    SWEEP_TABLE = "a sweep's table"
    PREDICTOR = "a predictor"
    DETECTOR = "a detector"
    SEGMENTS = "detected phones"
    EXPERIMENT = "an experiment's results"
    TEXTGRID = "labels in a TextGrid"
    LABELS = "labels"
    RECORDING = "a recording"
    UNKNOWN = "something that rnnpred did not write"


_UNMARKED_IMAGE_SUFFIXES = (
    *(".avif", ".eps", ".gif", ".pgf", ".ps", ".raw", ".rgba", ".svgz", ".tif", ".tiff", ".webp"),
)
_MARK = rb"%b(?:%b)?" % (_SIGNATURE, CHECKSUM_PATTERN)  # earlier releases embed no checksum
_MODEL = rb'.{8}\{"__metadata__":\{"rnnpred":'
_RESIDUAL = rb"(?:RIFF|RF64).*ICMT....%b\0" % _MARK
_DECODED = rb"(?:RIFF|RF64).*ICMT....%b%b\0" % (_MARK, DECODED_MARK.encode())
_IMAGE = rb"(?:\x89PNG|\xff\xd8|<\?xml)"
_MATPLOTLIB_PDF = b"%PDF-1.4\n%\xac\xdc \xab\xba"
# How each kind begins. The first that fits.
_BEGINNINGS = {
    _RESIDUAL: Kind.RESIDUAL,
    _DECODED: Kind.DECODED,
    _MODEL + rb'.{,160}\{\\"model\\": \{\\"part\\": \\"detector': Kind.DETECTOR,
    _MODEL: Kind.PREDICTOR,
    _IMAGE + rb"(?!.*inkscape).*" + _MARK: Kind.FIGURE,  # Inkscape keeps the mark as it edits
    _IMAGE + rb"(?!.*inkscape).*Matplotlib v": Kind.OTHER_FIGURE,
    rb"[^\n]*gain_db,segmental_gain_db,diverged": Kind.SWEEP_TABLE,
}


def kind_of(path: Path) -> Kind:
    """What an ordinary, readable file holds."""
    head = read_head(path)
    if _read_experiment_settings(path):
        return Kind.EXPERIMENT
    for beginning, kind in _BEGINNINGS.items():
        if re.match(beginning, head, re.DOTALL):
            return kind
    if head.startswith(_MATPLOTLIB_PDF):  # its metadata come last
        return Kind.FIGURE if _SIGNATURE in read_tail(path) else Kind.OTHER_FIGURE
    if head.startswith(b"\x89HDF"):
        return _identify_hdf5(path)
    if re.search(rb"ooTextFile.*TextGrid", head[:200].replace(b"\0", b""), re.DOTALL):
        return Kind.TEXTGRID
    if stated_rate(path) is not None:
        return Kind.RECORDING
    if path.suffix.lower() in LABEL_SUFFIXES:
        return Kind.LABELS
    if path.suffix.lower() in _UNMARKED_IMAGE_SUFFIXES:
        return Kind.FIGURE if is_recorded(path) else Kind.IMAGE
    return Kind.SEGMENTS if b"[" in head[:8] and _is_segments(path) else Kind.UNKNOWN


def is_modified(path: Path, kind: Kind) -> bool:
    """Return whether an output of this `kind` fails its checksum, or lacks a required sidecar."""
    if kind in (Kind.SEGMENTS, Kind.SWEEP_TABLE):
        return not is_recorded(path)
    if expected := _read_experiment_settings(path).get("sha256", {}).get(path.name):
        return compute_checksum(path) != expected
    return has_invalid_checksum(path)


def needs_sidecar(path: Path) -> bool:
    """Return whether a table or figure at `path` has nowhere else to store its checksum."""
    is_unmarked = path.suffix.lower() in (".csv", *_UNMARKED_IMAGE_SUFFIXES)
    return is_unmarked and not _read_experiment_settings(path)


def is_residual(path: Path) -> bool:
    """Whether rnnpred wrote this file as a residual or as decoded speech, by its header."""
    with suppress(OSError):
        # Opening a named pipe would wait for a writer.
        return (
            path.is_file()
            and re.match(_RESIDUAL + b"|" + _DECODED, read_head(path), re.DOTALL) is not None
        )
    return False


def _identify_hdf5(path: Path) -> Kind:
    try:
        import h5py  # it is absent under Python 3.15
    except ImportError:
        return Kind.HDF5
    with suppress(OSError, KeyError, RuntimeError), path.open("rb") as raw, h5py.File(raw) as file:
        if SWEEP_ATTRIBUTE in file.attrs:
            return Kind.SWEEP
    return Kind.UNKNOWN


def _is_segments(path: Path) -> bool:
    with suppress(ValueError, TypeError, RecursionError):
        records = json.loads(path.read_bytes())
        return all({"start", "end", "label"} <= set(record) for record in records)
    return False


def _read_experiment_settings(path: Path) -> dict[str, Any]:
    """Return the settings of the experiment that `path` belongs to, or `{}` if there is none."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        if path.name in EXPERIMENT_FILES:
            settings = json.loads(path.with_name("settings.json").read_bytes())
            return settings if "rnnpred" in settings["versions"] else {}
    return {}
