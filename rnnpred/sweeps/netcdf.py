"""A sweep's dataset in a netCDF file, or as a CSV table."""

import importlib
import io
from numbers import Integral
from pathlib import Path
from typing import Any

import xarray as xr

from rnnpred.checks import shown
from rnnpred.data.audio import PathLike
from rnnpred.data.kinds import SWEEP_ATTRIBUTE, Kind
from rnnpred.data.output import KNOWN_SUFFIXES, check_outputs, replacing
from rnnpred.data.spreadsheets import as_csv

FORMAT_KEY, FORMAT = SWEEP_ATTRIBUTE, 1

_OTHER_FORMATS = set(KNOWN_SUFFIXES) - {".csv", ".nc", ".h5"}


def save(runs: xr.Dataset, path: PathLike) -> None:
    """Write what `sweep` returned, or a selection from it, whole or not at all.

    Args:
        runs: The dataset.
        path: A netCDF file or, if it ends in `.csv`, a table with a row for each run. It replaces
            an earlier sweep, and no other file.

    Example:
        >>> import tempfile, rnnpred as rp
        >>> runs = rp.sweep("nlms", rp.demo_corpus(), eta=[0.1, 0.8, 30.0], order=12)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     rp.sweeps.save(runs, f"{folder}/runs.nc")
        ...     rp.sweeps.load(f"{folder}/runs.nc").identical(runs)
        True
    """
    if not isinstance(runs, xr.Dataset):
        raise TypeError(f"runs must be a dataset that rp.sweep returned; got {shown(runs)}")
    path = Path(path)
    check_output(path, [])
    content = _csv(runs) if _is_csv(path) else _netcdf(runs)
    with replacing(path) as draft:
        draft.write_bytes(content)


def check_output(path: Path, inputs: list[Path]) -> None:
    """Refuse a path to which `save` would not write."""
    require_writer(path)
    check_outputs([path], inputs, [Kind.SWEEP_TABLE if _is_csv(path) else Kind.SWEEP])
    if path.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"{path}: a sweep is netCDF or CSV; name a file that ends in .nc or .csv")


def require_writer(path: Path) -> None:
    """Raise ValueError if `path` names a netCDF file and h5py is not installed."""
    if path.suffix.lower() not in (".csv", *_OTHER_FORMATS):
        _require_h5py(path, "name a file that ends in .csv")


def load(path: PathLike) -> xr.Dataset:
    """Read a netCDF file that `save` or `rnnpred sweep` wrote. All of it is read, and it is closed.

    Args:
        path: The file. `save` has an example.

    Raises:
        ValueError: If the file is damaged, is not a sweep, or has a newer format, or if h5py is
            not installed.
    """
    _require_h5py(path, "open the file under Python 3.14")
    # HDF5 reports a missing file or a folder in several lines of its own.
    with open(path, "rb") as file:
        try:
            runs = xr.load_dataset(file, engine="h5netcdf", phony_dims="access")
        except OSError, ValueError, KeyError, RuntimeError:
            raise ValueError(f"{path}: not a netCDF-4 file, or one that is damaged") from None
    version = runs.attrs.get(FORMAT_KEY)
    if not isinstance(version, Integral):
        raise ValueError(f"{path}: a netCDF file, but not one of a sweep")
    if int(version) > FORMAT:
        raise ValueError(
            f"{path}: its format is {version}, and this rnnpred reads up to {FORMAT}; upgrade it"
        )
    return runs.drop_encoding()


def _require_h5py(path: PathLike, alternative: str) -> None:
    """Raise ValueError if h5py, which is not a dependency under Python 3.15, cannot be imported."""
    try:
        importlib.import_module("h5py")
    except ImportError as error:
        raise ValueError(
            f"{path}: netCDF requires h5py, which is not installed with rnnpred under Python 3.15 "
            f"({error}); install h5py, or {alternative}"
        ) from None


def _is_csv(path: Path) -> bool:
    return path.suffix.lower() == ".csv"


def _netcdf(runs: xr.Dataset) -> bytes:
    # Some of xarray's operations drop attributes. Encodings would cut labels that have grown.
    marked = runs.drop_encoding().assign_attrs({FORMAT_KEY: FORMAT})
    memory: Any = io.BytesIO()  # because HDF5 crashes when the disk fills under it
    marked.to_netcdf(memory, engine="h5netcdf")
    return memory.getvalue()


def _csv(runs: xr.Dataset) -> bytes:
    """A row for each run: its coordinates, then its results. An undefined gain is left empty."""
    dims = sorted(runs.sizes, key=lambda name: name != "utterance")
    names = [*dict.fromkeys([*dims, *runs.coords]), *runs.data_vars]
    sizes = {name: runs.sizes[name] for name in dims}
    columns = [runs[name].variable.set_dims(sizes).values.flat for name in names]
    rows = ([None if x != x else x for x in row] for row in zip(*columns, strict=True))
    return as_csv(list(map(str, names)), rows).encode()
