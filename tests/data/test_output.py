import json
import os
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import soundfile
import xarray as xr
from matplotlib.figure import Figure
from PIL import Image

import rnnpred as rp
from rnnpred.data.checksums import compute_checksum
from rnnpred.data.kinds import Kind, is_residual, kind_of
from rnnpred.data.output import check_outputs, replacing, wav_writer

SWEEP = Path(__file__).parents[1] / "fixtures/sweep-v1.nc"
RUNS = xr.Dataset(
    {
        "gain_db": ("utterance", [12.5, 9.0]),
        "segmental_gain_db": ("utterance", [11.0, 8.0]),
        "diverged": ("utterance", [False, False]),
    },
    {"utterance": ["a", "b"]},
)


@pytest.mark.parametrize("length", [100, 10**9], ids=["WAV", "RF64"])
def test_a_residual_is_told_from_other_files(tmp_path, length):
    with wav_writer(tmp_path / "residual.wav", 8000, length) as file:
        file.write(np.zeros(100))
    soundfile.write(tmp_path / "speech.wav", np.zeros(100), 8000, "FLOAT")
    (tmp_path / "loop.wav").symlink_to("loop.wav")
    names = ["residual.wav", "speech.wav", "loop.wav", "missing.wav", "."]
    assert [name for name in names if is_residual(tmp_path / name)] == ["residual.wav"]


WRITERS = {
    "model": lambda path: rp.save(path, rp.preset("nlms")),
    "sweep": lambda path: rp.sweeps.save(rp.sweeps.load(SWEEP), path),
    "labels": lambda path: rp.write_textgrid(path, [(0, 1, "a")], 1),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_library_call_replaces_an_empty_file_or_its_own_kind_and_no_other(tmp_path, name):
    (tmp_path / name).touch()
    for other, writer in WRITERS.items():
        writer(tmp_path / other)
    WRITERS[name](tmp_path / name)
    soundfile.write(tmp_path / "speech", np.zeros(100), 8000, format="WAV")
    (tmp_path / "notes").write_text("mine")
    for path in set(tmp_path.iterdir()) - {tmp_path / name}:
        before = path.read_bytes()
        with pytest.raises(ValueError, match=f"{path.name}: holds .* not be overwritten"):
            WRITERS[name](path)
        assert path.read_bytes() == before


@pytest.mark.parametrize("suffix", ["png", "pdf", "svg", "jpg"])
def test_a_figure_is_marked_and_replaces_no_other_document(tmp_path, suffix):
    path, figure = tmp_path / f"a.{suffix}", Figure((1, 1))
    if suffix != "jpg":  # in which Matplotlib leaves no trace
        figure.savefig(path)
        assert kind_of(path) == Kind.OTHER_FIGURE
    for _ in range(2):
        rp.plot.save(figure, path)
        assert kind_of(path) == Kind.FIGURE
    Image.new("RGB", (2, 2)).save(path, "png" if suffix == "svg" else None)
    with pytest.raises(ValueError, match="did not write"):
        rp.plot.save(figure, path)


@pytest.mark.parametrize("suffix", ["png", "pdf", "svg", "jpg", "eps", "tiff"])
def test_edited_figure_is_kept(tmp_path, suffix):
    path, figure = tmp_path / f"a.{suffix}", Figure((1, 1))
    for _ in range(2):
        rp.plot.save(figure, path)
    if suffix == "png":
        Image.open(path).verify()  # the CRC of each chunk
    edited = path.read_bytes() + b"\n"
    path.write_bytes(edited)
    with pytest.raises(ValueError, match="was edited"):
        rp.plot.save(figure, path)
    assert path.read_bytes() == edited


def test_edited_residual_is_kept_and_one_without_checksum_is_replaced(tmp_path):
    with wav_writer(path := tmp_path / "a.wav", 8000, 100) as file:
        file.write(np.zeros(100))
    check_outputs([path], [], [Kind.RESIDUAL])
    path.write_bytes(path.read_bytes()[:-4] + np.float32(0.5).tobytes())
    with pytest.raises(ValueError, match="was edited"):
        check_outputs([path], [], [Kind.RESIDUAL])
    with soundfile.SoundFile(path, "w", 8000, 1, "FLOAT") as file:
        file.comment = "Written by rnnpred"
        file.write(np.zeros(100))
    check_outputs([path], [], [Kind.RESIDUAL])


def test_sweep_table_is_replaced_until_one_digit_is_edited(tmp_path):
    runs, path = RUNS, tmp_path / "a.csv"
    rp.sweeps.save(runs.isel(utterance=[0]), path)
    rp.sweeps.save(runs, path)
    edited = path.read_bytes().replace(b"12.5", b"12.6")
    assert edited != path.read_bytes()
    path.write_bytes(edited)
    with pytest.raises(ValueError, match=r"a\.csv: is an earlier output that was edited"):
        rp.sweeps.save(runs, path)
    assert path.read_bytes() == edited


def test_crash_after_the_sidecar_leaves_the_earlier_output_replaceable(tmp_path, monkeypatch):
    def replace(source, target, original=Path.replace):
        if target.name == "a.csv":
            raise KeyboardInterrupt
        original(source, target)

    rp.sweeps.save(RUNS, path := tmp_path / "a.csv")
    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(KeyboardInterrupt):
        rp.sweeps.save(RUNS.isel(utterance=[0]), path)
    check_outputs([path], [], [Kind.SWEEP_TABLE])
    assert len(path.read_text().splitlines()) == 3


def test_experiment_table_is_checked_against_its_settings(tmp_path):
    (table := tmp_path / "tables.csv").write_text("1")
    settings = {"versions": {"rnnpred": "1"}, "sha256": {table.name: compute_checksum(table)}}
    (tmp_path / "settings.json").write_text(json.dumps(settings))
    check_outputs([table], [], [Kind.EXPERIMENT])
    table.write_text("2")
    with pytest.raises(ValueError, match="was edited"):
        check_outputs([table], [], [Kind.EXPERIMENT])


def test_hdf5_file_is_kept_without_h5py(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    (path := tmp_path / "a.nc").write_bytes(SWEEP.read_bytes())
    with pytest.raises(ValueError, match=r"a\.nc: holds HDF5 data .* without h5py"):
        rp.save(path, rp.preset("nlms"))
    assert path.read_bytes() == SWEEP.read_bytes()


def test_files_are_told_apart_where_every_inode_is_zero(tmp_path, monkeypatch):
    def stat(path, original=os.stat, **options):
        mode, _, *fields = original(path, **options)
        return os.stat_result((mode, 0, *fields))

    source, output = tmp_path / "a.wav", tmp_path / "b.wav"
    source.touch()
    output.touch()
    (tmp_path / "link.wav").symlink_to(source)
    monkeypatch.setattr(os, "stat", stat)
    check_outputs([output], [source], [])
    with pytest.raises(ValueError, match="is also an input"):
        check_outputs([tmp_path / "link.wav"], [source], [])


@pytest.mark.parametrize("error", [None, OSError("not supported")])
def test_drive_cache_is_flushed_on_macos(tmp_path, monkeypatch, error):
    fcntl = pytest.importorskip("fcntl")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", call := mock.Mock(side_effect=error))
    with replacing(tmp_path / "a") as temporary_path:
        temporary_path.write_text("content")
    call.assert_called_once_with(mock.ANY, 51)
    assert (tmp_path / "a").read_text() == "content"


def test_a_loop_of_links_is_refused(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    for path in tmp_path / "loop", tmp_path / "loop/a":
        with pytest.raises(ValueError, match="loop of symbolic links"):
            check_outputs([path], [tmp_path / "loop"], [])


@pytest.mark.skipif(os.name != "posix", reason="needs groups and modes")
def test_a_file_is_on_the_disk_before_it_takes_the_name_mode_and_group(tmp_path, monkeypatch):
    path, synced = tmp_path / "a", []
    path.write_text("earlier")
    group = 12345 if os.geteuid() == 0 else os.getgroups()[-1]
    os.chown(path, -1, group)
    path.chmod(0o662)
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.read(fd, 9), path.read_text())))
    with replacing(path) as draft:
        draft.write_text("later")
    assert synced == [(b"later", "earlier")]
    assert (path.read_text(), path.stat().st_gid, path.stat().st_mode & 0o777) == (
        "later",
        group,
        0o662,
    )


def test_a_full_disk_is_an_error_that_names_the_file(tmp_path):
    resource = pytest.importorskip("resource")
    runs, path = rp.sweeps.load(SWEEP), tmp_path / "a.nc"
    rp.sweeps.save(runs, path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large: .*a\.nc"):
            rp.sweeps.save(runs, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [path]
    assert rp.sweeps.load(path).identical(runs)
