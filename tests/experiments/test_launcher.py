"""The command line that all experiments share."""

import subprocess
import sys
from collections import namedtuple
from pathlib import Path
from unittest import mock

import pytest
from matplotlib.figure import Figure

from experiments import protocol, results
from rnnpred.data.kinds import Kind
from rnnpred.data.output import check_outputs
from tests.experiments.running import NAMES, ROOT, command, settings, text

Row = namedtuple("Row", "gain")


@pytest.mark.parametrize("name", NAMES)
def test_help_gives_the_shared_options_and_the_page_lists_the_experiment(name, capsys):
    assert command(name, "--help") == 0
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("--seed", "--quick", "--out", f"results/{name}"))
    assert f"| `{name}` |" in (ROOT / "docs/experiments.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sizes --sed 1", "--sed 1: there is no such option; see --help"),
        ("sizes here there", "too many arguments"),
        ("sizes --algorithms lms", "'narma-posteriori'); see --help"),
        ("sizes --quick --seed=one --out x", "--seed=one: invalid value; see --help"),
        ("sizes --algorithms", "--algorithms needs at least one value"),
        ("sizes --seed -1", "seed must be a whole number from 0"),
        ("sizes nowhere", "nowhere"),
        ("sizes nowhere --out tables.csv/x", "tables.csv is not a writable folder"),
        ("leaderboard --reference tables.csv --out .", "tables.csv: is also an input"),
        ("leaderboard --presets lms", "presets must be among"),
        ("range_reduction --rates 1 nan", "--rates must be above 0; got 1.0 nan"),
        ("wavelet_table --hop 0.5", "--hop must be at most"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(line, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("tables.csv").write_text("mine")
    assert command(*line.split()) == 1
    (complaint,) = capsys.readouterr().err.splitlines()
    assert message in complaint
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_ctrl_c_is_one_line(monkeypatch, capsys):
    monkeypatch.setattr(protocol, "opened", mock.Mock(side_effect=KeyboardInterrupt))
    monkeypatch.setattr("os._exit", sys.exit)
    assert command("ablation") == 130
    assert capsys.readouterr().err == "rnnpred: interrupted\n"


def test_an_experiment_also_starts_by_its_path_from_another_folder(tmp_path):
    line = [sys.executable, ROOT / "experiments/prediction_tables.py", "nowhere"]
    ended = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr.count("\n")) == (1, 1)
    assert "nowhere" in ended.stderr


@pytest.mark.parametrize("name", ["tables.csv", "settings.json"])
def test_edited_results_are_kept(name, tmp_path):
    report = results.Report("text", [Row(1.5)], Figure())
    for _ in range(2):
        check_outputs([tmp_path / file for file in results.FILES], [], [Kind.EXPERIMENT])
        results.publish(report, {"rate": 1.5}, tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes().replace(b"1.5", b"2.5"))
    with pytest.raises(ValueError, match="was edited"):
        check_outputs([tmp_path / name], [], [Kind.EXPERIMENT])


@pytest.mark.slow
def test_a_quick_run_obeys_options_and_spares_the_full_runs_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert command("range_reduction", "--quick", "--seed", 3, "--wavelets") == 0
    (folder,) = Path("results").iterdir()
    assert folder.name == "range_reduction-quick"
    assert capsys.readouterr().out == text(folder)
    assert [settings(folder)[key] for key in ("seed", "wavelets", "epochs")] == [3, [], 20]


@pytest.mark.slow
def test_make_figures_keeps_the_tables_and_copies_the_image(timit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = ("--figures", "images", "--only", "ablation")
    assert command("make_figures", timit, *options, "wavelet_table", folder="scripts") == 1
    assert not list(tmp_path.iterdir())
    assert command("make_figures", timit, *options, folder="scripts") == 0
    assert settings(Path("results/ablation"))["quick"] is False
    copy, figure = Path("images/ablation.png"), Path("results/ablation/figure.png")
    assert copy.read_bytes() == figure.read_bytes()
