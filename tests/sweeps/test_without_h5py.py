"""Without h5py, as under Python 3.15, netCDF is refused before any work and CSV is written."""

import sys
from pathlib import Path
from unittest import mock

import pytest

import rnnpred as rp
from rnnpred.cli import main, sweep

CLIP_PATH = str(rp.demo_corpus()[0].path)


@pytest.fixture(autouse=True)
def hide_h5py(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "h5py", None)
    monkeypatch.chdir(tmp_path)


def run_sweep(output_path):
    return main(
        ["sweep", CLIP_PATH, "--model", "nlms", "--grid", "eta=0.1,1", "--out", output_path]
    )


def test_command_refuses_netcdf_before_searching_for_audio(monkeypatch, capsys):
    monkeypatch.setattr(sweep, "find", mock.Mock(side_effect=AssertionError))
    assert run_sweep("runs.nc") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("rnnpred: runs.nc: netCDF requires h5py")
    assert line.endswith("install h5py, or name a file that ends in .csv")
    assert not list(Path().iterdir())


def test_command_writes_csv():
    assert run_sweep("runs.csv") == 0
    assert len(Path("runs.csv").read_text("utf-8").splitlines()) == 3


def test_save_and_load_name_h5py():
    runs = rp.sweep("nlms", [CLIP_PATH], eta=[0.1, 1.0], store="blocks")
    with pytest.raises(ValueError, match=r"runs\.nc: netCDF requires h5py"):
        rp.sweeps.save(runs, "runs.nc")
    with pytest.raises(ValueError, match=r"sweep-v1\.nc: netCDF requires h5py"):
        rp.sweeps.load(Path(__file__).parents[1] / "fixtures/sweep-v1.nc")


def test_existing_hdf5_file_at_output_path_is_kept(capsys):
    Path("runs.csv").write_bytes(b"\x89HDF\r\n")
    assert run_sweep("runs.csv") == 1
    assert capsys.readouterr().err.startswith("rnnpred: runs.csv: ")
    assert Path("runs.csv").read_bytes() == b"\x89HDF\r\n"
