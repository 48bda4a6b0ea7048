import json
import os
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from matplotlib.image import imread

import rnnpred as rp
from rnnpred.cli import runs
from tests.signals import errors, speech, write


def strict_json(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


@pytest.mark.slow
def test_the_demo_prints_voices_by_algorithms_detects_and_saves_figures(command, tmp_path):
    status, out, _ = command("demo")
    rows = {line.split()[0]: line.split()[1:] for line in out.splitlines() if line}
    assert status == 0
    assert rows["voice"] == list(rp.PRESETS)
    john = [u.audio.samples for u in rp.demo_corpus() if u.speaker == "john"]
    expected = np.mean([rp.prediction_gain(x, errors(rp.preset("rls"), x)) for x in john])
    assert float(rows["john"][rows["voice"].index("rls")]) == pytest.approx(expected, abs=0.006)
    assert imread(tmp_path / "rnnpred-demo.png").std() > 0.05
    assert rows["teach"][1:] == ["t", "iy", "ch"] * 2  # in the dictionary, and detected
    assert imread(tmp_path / "rnnpred-demo-detection.png").std() > 0.05


@pytest.mark.parametrize("rate", [8000, 44_100])
def test_a_streamed_file_scores_as_the_library_scores_it_whole(command, tmp_path, rate):
    x = np.concatenate([np.tile(speech(), 6), np.zeros(5000, "f"), speech()]) + 0.01
    file = write(tmp_path / '=a "b", $c^$.wav', x, rate, subtype="FLOAT")
    options = ["--model", "rls", "--set", "order=8", "--residual", "e.wav", "--plot", "e.png"]
    status, out, err = command("predict", file, "--json", *options)
    error = errors(rp.preset("rls", order=8), x)
    assert (status, err) == (0, "")
    assert strict_json(out) == [
        {
            "file": str(file),
            "model": "rls",
            "gain_db": pytest.approx(rp.prediction_gain(x, error)),
            "segmental_gain_db": pytest.approx(rp.segmental_gain(x, error, frame=rate // 50)),
            "diverged": False,
        }
    ]
    residual, saved_rate = soundfile.read("e.wav", dtype="float32")
    assert saved_rate == rate
    assert (residual == error).all()
    assert imread("e.png").std() > 0.05


def test_the_mixture_is_the_default_and_is_told_each_files_rate(command, tmp_path):
    x = speech()[4000:12_000]
    files = [write(tmp_path / f"{rate}.wav", x, rate, subtype="FLOAT") for rate in (8000, 16_000)]
    rp.save("own.model", rp.Mixture())
    expected = [rp.prediction_gain(x, errors(rp.Mixture(rate=rate), x)) for rate in (8000, 16_000)]
    assert expected[0] != pytest.approx(expected[1])
    for name, options in ("mixture", []), ("own.model", ["--model", "own.model"]):
        records = strict_json(command("predict", *files, "--json", *options)[1])
        assert [record["model"] for record in records] == [name, name]
        assert [record["gain_db"] for record in records] == pytest.approx(expected)
    status, _, err = command("predict", *files, "--model", "own.model", "--set", "order=8")
    assert (status, "takes no --set" in err) == (1, True)


def test_a_setting_may_be_a_word(command, tmp_path):
    arguments = "predict", write(tmp_path / "a.wav"), "--model", "gru", "--set", "rule=adam"
    assert "rule must be 'erls' or 'rtrl'; got 'adam'" in command(*arguments)[2]


def test_a_folder_compiles_once_and_its_outputs_mirror_it(command, tmp_path, compilations):
    for i, name in enumerate(["a/x.wav", "a/y.flac", "b/x.wav"]):
        write(tmp_path / "in" / name, speech()[: 1500 + 9000 * i])
    command("predict", "in/a/x.wav")
    compilations.clear()
    status, out, _ = command("predict", "in", "--residual", "out")
    assert (status, compilations) == (0, [])
    gains = [float(line.split()[-2]) for line in out.splitlines()[1:]]
    assert gains[-1] == pytest.approx(np.mean(gains[:-1]), abs=0.011)
    saved = sorted(p.relative_to(tmp_path / "out").as_posix() for p in tmp_path.glob("out/*/*"))
    assert saved == ["a/x.mixture.wav", "a/y.mixture.wav", "b/x.mixture.wav"]


def test_bad_files_are_named_and_stop_no_others(command, tmp_path):
    write(tmp_path / "in/good.wav")
    (tmp_path / "in/bad.wav").write_text("words")
    status, out, err = command("predict", "gone.wav", "in", "--json", "--model=rls", "--model=nlms")
    assert status == 1
    assert [(r["file"], r["model"]) for r in strict_json(out)] == [
        ("in/good.wav", "rls"),
        ("in/good.wav", "nlms"),
    ]
    assert [line.split(": ")[1] for line in err.splitlines()] == ["gone.wav", "in/bad.wav"]


def test_silence_has_an_undefined_gain_and_the_output_says_so(command, tmp_path):
    write(tmp_path / "a.wav", np.zeros(3000))
    write(tmp_path / "b.wav")
    silent, spoken = strict_json(command("predict", ".", "--json")[1])
    assert (silent["gain_db"], silent["segmental_gain_db"], silent["diverged"]) == (
        None,
        None,
        False,
    )
    assert "undefined" in silent["note"]
    mean = command("predict", ".")[1].splitlines()[-1]
    assert f"{spoken['gain_db']:.2f}" in mean
    assert "1 undefined, left out" in mean


def test_diverged_runs_are_counted_and_stay_in_the_mean(command, tmp_path):
    write(tmp_path / "a.wav")
    write(tmp_path / "b.wav", speech()[:2])
    options = ["predict", ".", "--model", "nlms", "--set", "eta=50", "--set", "scaling=None"]
    assert [r["diverged"] for r in strict_json(command(*options, "--json")[1])] == [True, False]
    mean = command(*options, "--plot", "figures")[1].splitlines()[-1]
    assert mean.split()[5] == "-inf"
    assert "1 diverged, included" in mean


def test_the_channel_is_stated_and_can_be_chosen(command, tmp_path):
    write(tmp_path / "a.wav", np.stack([0 * speech(), speech()], 1))
    assert "channel 1" in command("predict", "a.wav")[1]
    (record,) = strict_json(command("predict", "a.wav", "--channel", 0, "--json")[1])
    assert (record["channel"], record["gain_db"]) == (0, None)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--model", "elrs"], "no preset 'elrs'"),
        (["--set", "ordr=3"], "no setting 'ordr'"),
        (["--set", "ridge=0,1"], "ridge must be a number"),
        (["--set", "q"], "KEY=NUMBER"),
        (["--model", "erls", "--set", "neurons=500"], "limit is 5000"),
        (["--set", "name=1"], "no setting 'name'"),
        (["--channel", "1"], "a.wav: there is no channel 1"),
        (["--channel", "left"], "--channel"),
        (["--residual", "a.wav"], "a.wav: is also an input"),
        (["--residual", "link.wav"], "link.wav: is also an input"),
        (["--residual", "e.mp3"], "ends in .wav"),
        (["--residual", "a.wav/e.wav"], "a.wav"),
        (["--model", "rls", "--model", "nlms", "--plot", "e.png"], "cannot hold 2 runs"),
    ],
)
def test_a_mistake_gives_one_line_and_touches_nothing(command, tmp_path, arguments, cause):
    before = write(tmp_path / "a.wav").read_bytes()
    (tmp_path / "link.wav").hardlink_to("a.wav")
    status, out, err = command("predict", "a.wav", *arguments)
    assert status != 0
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert (tmp_path / "a.wav").read_bytes() == before
    assert len(list(tmp_path.iterdir())) == 2


def test_an_interrupted_run_leaves_the_earlier_output_whole(command, tmp_path, monkeypatch):
    def interrupted(model, recording, on_chunk, **_):
        on_chunk(speech(), speech())
        assert (tmp_path / "e.wav").read_bytes() == earlier  # as a kill would find it
        raise KeyboardInterrupt

    line = "predict", write(tmp_path / "a.wav", speech()), "--model=nlms", "--residual", "e.wav"
    command(*line)
    earlier = (tmp_path / "e.wav").read_bytes()
    monkeypatch.setattr(runs, "score", interrupted)
    status, _, err = command(*line)
    assert (status, err) == (130, "rnnpred: interrupted\n")
    assert (tmp_path / "e.wav").read_bytes() == earlier
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.wav", "e.wav"]


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


@pytest.mark.parametrize(
    "line",
    [
        "predict --model nlms --residual a.wav b.wav",
        "sweep --model nlms --out a.wav b.wav",
    ],
)
def test_an_option_that_swallows_the_first_of_several_recordings_spares_it(command, tmp_path, line):
    before = write(tmp_path / "a.wav", speech(), subtype="FLOAT").read_bytes()
    write(tmp_path / "b.wav", speech())
    complaint = "rnnpred: a.wav: holds a recording, so it will not be overwritten\n"
    assert command(*line.split()) == (1, "", complaint)
    assert (tmp_path / "a.wav").read_bytes() == before


@pytest.mark.parametrize(
    "line",
    [
        "predict a.wav --residual x.wav",
        "predict a.wav --plot x.png",
        "predict a.wav --plot x.pdf",
        "sweep a.wav --model nlms --out x.nc",
        "sweep a.wav --model nlms --out x.csv",
        "demo rnnpred-demo-detection.png",
    ],
)
def test_someone_elses_file_is_refused_before_the_work(command, tmp_path, line):
    write(tmp_path / "a.wav")
    name = line.split()[-1]
    (tmp_path / name).write_text("name,age")
    status, out, err = command(*line.removesuffix(" rnnpred-demo-detection.png").split())
    assert (status, out, (tmp_path / name).read_text()) == (1, "", "name,age")
    assert err.startswith(f"rnnpred: {name}: holds something that rnnpred did not write")


def test_an_earlier_residual_is_replaced(command, tmp_path):
    file = write(tmp_path / "a.wav", speech())
    for name in ("rls", "nlms"):
        outputs = "--residual", "e.wav", "--plot", "e.svg"
        assert command("predict", file, "--model", name, *outputs)[0] == 0
    expected = errors(rp.preset("nlms"), rp.load(file).samples)
    np.testing.assert_allclose(rp.load("e.wav").samples, expected, atol=1e-6)


def test_labels_or_a_device_in_place_of_audio_are_called_what_they_are(command, tmp_path):
    (tmp_path / "a.PHN").write_text("0 100 h#")
    status, _, err = command("predict", "a.PHN", os.devnull, "--model", "nlms")
    assert status == 1
    assert "a.PHN: is named like labels" in err
    assert f"{os.devnull}: a pipe or device" in err


def test_a_ctrl_c_that_lands_in_the_garbage_collector_still_ends_the_program():
    code = """
import gc, signal, time
from rnnpred.cli.mistakes import as_program

def hook(*_):
    gc.callbacks.clear()
    raise KeyboardInterrupt

def work():
    gc.callbacks.append(hook)
    gc.collect()
    for _ in range(1000):
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)
as_program(work)
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (130, "rnnpred: interrupted\n")


def test_help_names_every_preset_without_importing_jax():
    code = """
import atexit, sys
from rnnpred.cli import main
atexit.register(lambda: print("jax" in sys.modules))
main(["predict", "--help"])"""
    out = python(code).stdout
    assert all(name in "".join(out.split()) for name in rp.PRESETS)
    assert out.endswith("False\n")


def test_importing_changes_no_setting_and_starts_no_backend():
    code = """
import os, jax
before = dict(os.environ), dict(jax.config.values)
from rnnpred import *
assert before == (dict(os.environ), dict(jax.config.values))
jax.config.update("jax_num_cpu_devices", 3)  # refused once a backend has started
print(len(jax.devices("cpu")))"""
    assert python(code).stdout == "3\n"
