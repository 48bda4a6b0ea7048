import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from xarray.testing import assert_identical

import rnnpred as rp
from tests.sweeps.checks import Repeat, excerpts

pytest.importorskip("h5py")

FIXTURE = Path(__file__).parents[1] / "fixtures/sweep-v1.nc"


@pytest.fixture(scope="module")
def runs():
    def model(factor, negate, cap):
        return Repeat(min(factor, cap or np.inf) * (-1 if negate else 1))

    (x,) = excerpts(1500)
    speech = {'=é "a", b': x, "silent": 0 * x, "not text \udcff": x[:900]}
    return rp.sweep(model, speech, factor=[0.1, np.inf], negate=[False, True], cap=[None, 0.5])


def test_a_round_trip_changes_nothing_and_holds_no_file_open(runs, tmp_path):
    path = tmp_path / "new/runs.data"
    rp.sweeps.save(runs, path)
    loaded = rp.sweeps.load(str(path))
    rp.sweeps.save(loaded.isel(utterance=0, factor=0), path)
    assert_identical(loaded, runs)
    assert loaded.diverged.dtype == loaded.negate.dtype == bool
    assert rp.sweeps.best(loaded.sel(negate=False, cap="None")) == {
        "factor": 0.1,
        "negate": False,
        "cap": None,
    }
    assert_identical(rp.sweeps.load(path), runs.isel(utterance=0, factor=0))


def test_a_failed_write_leaves_the_earlier_file(runs, tmp_path):
    rp.sweeps.save(runs, tmp_path / "runs.nc")
    with pytest.raises(ValueError, match="serialize"):
        rp.sweeps.save(runs.assign(odd=("x", [object()])), tmp_path / "runs.nc")
    assert [file.name for file in tmp_path.iterdir()] == ["runs.nc"]
    assert_identical(rp.sweeps.load(tmp_path / "runs.nc"), runs)


def test_a_file_of_format_1_opens_whole():
    runs = rp.sweeps.load(FIXTURE)
    assert dict(runs.sizes) == {"utterance": 2, "eta": 2, "limit": 2}
    assert runs.speaker.values.tolist() == ["cori", "john"]
    assert runs.diverged.dtype == bool
    assert runs.diverged.values.tolist() == [
        [[False, False], [True, True]],
        [[False, False], [True, True]],
    ]
    assert runs.gain_db[:, 0, 0].values == pytest.approx([12.17, 9.7], abs=0.01)
    assert runs.segmental_gain_db.attrs["units"] == "dB"
    assert json.loads(runs.attrs["settings"])["order"] == 4
    assert rp.sweeps.best(runs.sel(limit="None")) == {"eta": 0.5, "limit": None}


def newer(path):
    rp.sweeps.load(FIXTURE).assign_attrs(rnnpred_sweep_format=2).to_netcdf(path, engine="h5netcdf")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_text("eta,gain\n0.1,12\n"), "not a netCDF-4 file"),
        (lambda path: path.write_bytes(FIXTURE.read_bytes()[:-100]), "damaged"),
        (
            lambda path: xr.Dataset({"a": 1}).to_netcdf(path, engine="h5netcdf"),
            "not one of a sweep",
        ),
        (newer, "its format is 2, and this rnnpred reads up to 1"),
    ],
    ids=["empty", "text", "truncated", "foreign", "newer"],
)
def test_a_bad_file_gives_one_line(tmp_path, make, message):
    make(tmp_path / "a.nc")
    with pytest.raises(ValueError, match=rf"\A.*a\.nc: .*{message}.*\Z"):
        rp.sweeps.load(tmp_path / "a.nc")


def test_swapped_arguments_are_refused(runs, tmp_path):
    with pytest.raises(TypeError, match="runs must be a dataset"):
        rp.sweeps.save(tmp_path / "a.nc", runs)
