"""The folder that every experiment leaves: its tables, its figure and its settings."""

import hashlib
import json
import platform
import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

import rnnpred as rp
from rnnpred.data.kinds import EXPERIMENT_FILES, MARK
from rnnpred.data.output import replacing
from rnnpred.tables import as_csv

FILES = TEXT, CSV, SETTINGS, FIGURE = EXPERIMENT_FILES


class Report(NamedTuple):
    """What an experiment found."""

    text: str
    entries: Sequence[Any]
    """Named tuples of one type, which are the rows of the CSV file."""
    figure: Figure
    choices: Mapping[str, Any] = {}
    """What the run itself settled, such as the recordings used; kept with the settings."""
    complete: bool = True
    """False if a file could not be used, and was named and left out."""


def publish(report: Report, settings: Mapping[str, Any], folder: Path) -> None:
    """Print the text, and write `FILES`."""
    texts = {TEXT: f"{report.text}\n", CSV: as_csv(report.entries[0]._fields, report.entries)}
    tables = {name: text.encode("utf-8", "backslashreplace") for name, text in texts.items()}
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in tables.items()}
    record = {
        "mark": MARK,
        **settings,
        **report.choices,
        "versions": _versions(),
        "sha256": checksums,
    }
    # The settings come first, because they mark the other files as an experiment's.
    for name, content in {
        SETTINGS: json.dumps(record, indent=2, default=str).encode(),
        **tables,
    }.items():
        with replacing(folder / name) as temporary_path:
            temporary_path.write_bytes(content)
    rp.plot.save(report.figure, folder / FIGURE)
    # Last, so that a closed pipe cannot cost the files.
    print(report.text)
    print(f"Saved in {folder}", file=sys.stderr)


def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("jax", "equinox", "optax", "numpy")}
    return {"rnnpred": rp.__version__, "python": platform.python_version(), **libraries}
