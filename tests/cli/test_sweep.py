import csv
import socket
import subprocess
import sys

import numpy as np
import pytest

import rnnpred as rp
from rnnpred.sweeps import execution, signals
from rnnpred.sweeps.store import Store
from tests.signals import errors, write
from tests.sweeps.checks import excerpts

pytest.importorskip("h5py")

X, Y = excerpts(3000, 2000)
OPTIONS = ["--model", "nlms", "--set", "order=2", "--out", "runs.nc"]
GRID = ["--grid", "eta=0.001,0.5,1e6"]


def gain(x, eta):
    return rp.prediction_gain(x, errors(rp.preset("nlms", order=2, eta=eta), x))


@pytest.fixture
def speech(tmp_path):
    write(tmp_path / "speech/ann/a.wav", X)
    write(tmp_path / "speech/bob/a.wav", Y)
    return tmp_path / "speech"


def test_the_table_and_the_file(command, speech, tmp_path, monkeypatch):
    surveyed, survey = [], signals.predictable
    monkeypatch.setattr(signals, "predictable", lambda *x: surveyed.append(x) or survey(*x))
    write(speech / "bob/silent.wav", 0 * X)
    status, out, err = command("sweep", speech, *OPTIONS, *GRID)
    assert (status, err, len(surveyed)) == (0, "Saved runs.nc\n", 3)
    header, small, good, wild = out.splitlines()
    assert header.endswith("diverged, included  undefined, left out")
    assert small.startswith("0.001 ")
    assert float(good.split()[1]) == pytest.approx((gain(X, 0.5) + gain(Y, 0.5)) / 2, abs=0.01)
    assert wild.split()[3:] == ["3", "2", "1"]
    assert float(wild.split()[1]) < -10
    runs = rp.sweeps.load("runs.nc")
    assert runs.speaker.values.tolist() == ["ann", "bob", "bob"]
    assert runs.gain_db.sel(utterance="bob/a", eta=0.5) == pytest.approx(gain(Y, 0.5), abs=0.01)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["runs.nc", "speech"]


def test_csv_has_a_row_for_each_run_and_text_stays_text(command, tmp_path):
    write(tmp_path / 'in/=a "b", é.wav', X)
    write(tmp_path / "in/silent.wav", 0 * X)
    for _ in range(2):
        assert command("sweep", "in", *OPTIONS, *GRID, "--out=a.csv", "--speaker=^..")[0] == 0
    with open("a.csv", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["utterance"] for row in rows] == ['\'=a "b", é'] * 3 + ["silent"] * 3
    assert [rows[1][key] for key in ("speaker", "eta", "diverged")] == ["'=a", "0.5", "False"]
    assert float(rows[1]["gain_db"]) == pytest.approx(gain(X, 0.5), abs=0.01)
    assert rows[4]["gain_db"] == ""
    table = tmp_path / "a.csv"
    table.write_bytes(table.read_bytes().replace(b"True", b"TRUE").replace(b"False", b"FALSE"))
    assert "will not be overwritten" in command("sweep", "in", *OPTIONS, "--out=a.csv")[2]


def test_unreadable_files_are_named_and_the_others_swept(command, speech):
    (speech / "bad.wav").write_text("words")
    status, out, err = command("sweep", speech, "missing.wav", *OPTIONS, *GRID)
    assert status == 1
    assert ["missing.wav" in err, "bad.wav: not a recognised" in err] == [True, True]
    assert len(out.splitlines()) == 4
    assert rp.sweeps.load("runs.nc").sizes["utterance"] == 2


def test_like_names_stay_apart_and_a_file_named_twice_counts_once(command, speech):
    paths = ["speech/ann", "speech/bob", speech / "ann/a.wav"]
    assert command("sweep", *paths, *OPTIONS)[0] == 0
    names = rp.sweeps.load("runs.nc").utterance.values.tolist()
    assert names == ["speech/ann/a.wav", "speech/bob/a.wav"]


@pytest.mark.parametrize(("option", "channel"), [([], 1), (["--channel", "0"], 0)])
def test_channels(command, tmp_path, option, channel):
    stereo = np.column_stack([X[:2000] / 64, Y])
    file = write(tmp_path / "a.wav", stereo, subtype="FLOAT")
    _, out, _ = command("sweep", file, *OPTIONS, "--set", "eta=0.5", *option)
    runs = rp.sweeps.load("runs.nc")
    assert "Of several channels" in out
    assert runs.channel.item() == channel
    assert runs.gain_db.item() == pytest.approx(gain(stereo[:, channel], 0.5), abs=0.01)


def test_ctrl_c_loses_nothing_finished_and_only_blocks_are_removed(
    command, speech, tmp_path, monkeypatch
):
    store, keep, run, started = tmp_path / "runs.nc.blocks", Store.keep, execution.run, []

    def keep_and_interrupt(*arguments):
        keep(*arguments)
        patch.undo()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Store, "keep", keep_and_interrupt)
        assert command("sweep", speech, *OPTIONS, *GRID) == (130, "", "rnnpred: interrupted\n")
    assert not (tmp_path / "runs.nc").exists()
    (store / "notes.block.npy").write_text("mine")
    monkeypatch.setattr(execution, "run", lambda b, f: started.extend(b.which) or run(b, f))
    assert command("sweep", speech, *OPTIONS, *GRID)[0] == 0
    assert len(started) < 6
    assert rp.sweeps.load("runs.nc").gain_db.notnull().all()
    assert [file.name for file in store.iterdir()] == ["notes.block.npy"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--grid", "eta"], "--grid takes KEY=NUMBER"),
        (["--grid", "eta=0.1,,0.2"], "--grid takes KEY=NUMBER"),
        (["--grid", "eat=0.1"], "no setting 'eat'"),
        (["--grid", "eta=0.1,-1"], "eta must be a number"),
        (["--grid", "order=3,4"], "order is given 2 times"),
        (["--set", "store=1"], "no setting 'store'"),
        (["--set", "eta=1,2"], "eta must be a number"),
        (["--model", "nmls"], "no preset 'nmls'"),
        (["--out", "speech/ann/a.wav"], "is also an input"),
        (["--out", "speech"], "is a folder"),
        (["--out", "runs.xlsx"], "ends in .nc or .csv"),
        (["--out", "runs.other"], "ends in .nc or .csv"),
        (["--out"], "expected one argument"),
    ],
)
def test_a_mistake_gives_one_line_and_writes_nothing(command, speech, arguments, message):
    status, out, err = command("sweep", speech, *OPTIONS, *arguments)
    assert (status > 0, out, err.count("\n")) == (True, "", 1)
    assert message in err
    assert list(speech.parent.iterdir()) == [speech]


def test_a_scheduler_runs_the_blocks(command, speech, tmp_path):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        host="127.0.0.1",
        protocol="tcp://",
        n_workers=1,
        processes=False,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path),
    ) as cluster:
        option = ["--scheduler", cluster.scheduler_address]
        assert command("sweep", speech, *OPTIONS, *GRID, *option)[0] == 0
        assert cluster.workers[0].state.executed_count > 0
    found = rp.sweeps.load("runs.nc").gain_db.sel(eta=0.5).values
    assert found == pytest.approx([gain(X, 0.5), gain(Y, 0.5)], abs=0.01)


def test_a_scheduler_that_does_not_answer(command, speech, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("rnnpred.cli.sweep._CONNECTING_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        status, _, err = command("sweep", speech, *OPTIONS, "--scheduler", address)
    assert (status, err.count("\n")) == (1, 1)
    assert f"{address}: no Dask scheduler answers" in err


def test_a_scheduler_without_dask(command, speech, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    status, _, err = command("sweep", speech, *OPTIONS, "--scheduler", "unused")
    assert (status, "`cluster` extra" in err) == (1, True)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "rnnpred", "sweep", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--grid" in done.stdout
    assert not any(name in done.stderr for name in ("jax", "numpy", "xarray"))


def test_several_models_at_listed_points(command, speech):
    points = ["--point", "eta=0.5", "order=2", "--point", "eta=0.1", "order=2"]
    status, out, _ = command(
        "sweep", speech, *OPTIONS[:2], "--model", "rls", *points, "--out=a.csv"
    )
    header, first, _, rls, _ = (line.split() for line in out.splitlines())
    assert (status, header[:3], rls[:2]) == (0, ["model", "eta", "order"], ["rls", "2"])
    assert first[:3] == ["nlms", "0.5", "2"]
    assert float(first[3]) == pytest.approx((gain(X, 0.5) + gain(Y, 0.5)) / 2, abs=0.01)
    with open("a.csv", encoding="utf-8", newline="") as file:
        assert [row["eta"] for row in csv.DictReader(file)] == ["0.5", "0.1"] * 4


def test_a_folder_of_references(command, speech, tmp_path):
    write(tmp_path / "far/ann/a.wav", X[::-1])
    write(tmp_path / "far/bob/a.wav", -Y)
    options = [
        "sweep",
        speech,
        "--model=nlms",
        "--set=input_order=2",
        "--reference=far",
        "--out=a.nc",
    ]
    assert command(*options)[0] == 0
    model = rp.preset("nlms", channels=1, input_order=2)
    expected = rp.prediction_gain(X, rp.predict(model, X, inputs=X[::-1]).error)
    assert rp.sweeps.load("a.nc").gain_db[0] == pytest.approx(expected, abs=0.01)
    write(tmp_path / "far/bob/a.wav", X)
    status, _, err = command(*options)
    assert (status, err.count("\n")) == (1, 1)
    assert "a.wav: the inputs have 3000 samples, but the signal has 2000" in err


def test_frozen_weights_from_a_saved_predictor(command, speech):
    model = rp.preset("nlms", order=2)
    state = rp.predict(model, X).state
    rp.save("a.model", model, state)
    assert command("sweep", speech, *OPTIONS, "--weights=a.model", "--set=frozen=True")[0] == 0
    error = rp.predict(model, Y, model.init(weights=state.weights), frozen=True).error
    found = rp.sweeps.load("runs.nc").gain_db.sel(utterance="bob/a")
    assert found == pytest.approx(rp.prediction_gain(Y, error), abs=0.01)
    rp.save("a.model", model)
    assert (
        "a.model: it holds no state" in command("sweep", speech, *OPTIONS, "--weights=a.model")[2]
    )
