import json
import os
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import soxr
from matplotlib.image import imread

import rnnpred as rp
from rnnpred.cli import detect, main
from rnnpred.data import audio
from rnnpred.phonemes import learning
from tests.signals import RATE, speech, write

CLIP = rp.demo_corpus()["john/sx54"]
FOLDER = CLIP.path.parent


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "john"
    assert main(["train", str(FOLDER), "--out", str(path), "--network=paper", "--steps=40"]) == 0
    return path


def test_evaluate_gives_the_librarys_scores(command, model):
    status, out, err = command("evaluate", model, FOLDER, "--json")
    expected = rp.evaluate_detector(rp.restore(model).model, rp.corpus(FOLDER))
    assert (status, err) == (0, "")
    assert json.loads(out) == expected._asdict() | {"utterances": 8}
    out = command("evaluate", model, FOLDER, "--plot", "a.png")[1]
    assert f"accuracy {expected.frame_accuracy:.1%}" in out
    assert f"error rate {expected.phone_error_rate:.1%}" in out
    assert imread("a.png").std() > 0.05


def test_detect_goes_through_folders_and_lists_one_phone(command, model, tmp_path):
    for name in "in/a/x.flac", "in/b/x.flac":
        os.makedirs(Path(name).parent)
        shutil.copy(CLIP.path, name)
    Path("in/bad.wav").write_text("no audio")
    found = rp.load_detector(model)(CLIP.audio)
    status, _, err = command("detect", model, "in", "--out", "out")
    assert (status, err.count("\n"), "bad.wav" in err) == (1, 1, True)
    assert [list(rp.load_labels(f"out/{x}/x.TextGrid")) for x in "ab"] == [found.segments] * 2
    listed = json.loads(command("detect", model, "in/a", "--phone", "s", "--json")[1])
    expected = [("in/a/x.flac", *s, s.confidence) for s in found.occurrences("s")]
    assert [tuple(record.values()) for record in listed] == expected != []


def test_align_reads_each_transcript_and_writes_labels_that_train_can_read(command):
    os.mkdir("in")
    texts = {"barn": "Father parked a large cart behind the dark barn.", "sx54": "The qqq coast"}
    for name, text in texts.items():
        shutil.copy(FOLDER / f"{name}.flac", "in")
        Path(f"in/{name}.txt").write_text(text, "utf-16")
    status, _, err = command("align", "english-small", "in", "--out", "in")
    assert (status, err) == (1, "rnnpred: in/sx54.flac: the dictionary lacks these words: qqq\n")
    words = rp.load_labels("in/barn.TextGrid", tier="word")
    assert " ".join(word.label for word in words) + "." == texts["barn"]
    assert " f aa dh er p " in " " + " ".join(s.label for s in rp.corpus("in")["barn"].phones)
    table = command("align", "english-small", "in/barn.flac")[1]
    assert [row.split()[2::2] for row in table.splitlines()].count(["dh", "Father"]) == 1


def test_detect_writes_the_same_segments_in_every_form(command, model, tmp_path):
    expected = rp.restore(model).model(CLIP.audio).segments
    assert command("detect", model, CLIP.path, "--out", "a.TextGrid", "--plot", "a.png")[0] == 0
    assert command("detect", model, CLIP.path, "--out", "a.json")[0] == 0
    assert list(rp.load_labels("a.TextGrid")) == expected
    for text in (
        (tmp_path / "a.json").read_text(),
        command("detect", model, CLIP.path, "--json")[1],
    ):
        assert json.loads(text) == [s._asdict() | {"confidence": s.confidence} for s in expected]
    assert len(command("detect", model, CLIP.path)[1].splitlines()) == 1 + len(expected)
    assert imread("a.png").std() > 0.05


def test_detect_resamples_and_states_the_channel(command, model, tmp_path):
    x = soxr.resample(speech(), RATE, 48_000)
    write(tmp_path / "a.wav", np.stack([0 * x, x], 1), 48_000)
    status, out, err = command("detect", model, "a.wav", "--json", "--plot", "a.png")
    assert (status, err) == (0, "a.wav: channel 1 of 0-1\n")
    assert json.loads(out)[-1]["end"] == pytest.approx(len(x) / 48_000, abs=1e-4)


def test_detect_by_force_replaces_a_result_and_never_takes_it_for_the_target(
    command, model, monkeypatch
):
    targets = []
    monkeypatch.setattr(detect, "draw", lambda found, target, path: targets.append(target))
    arguments = ["detect", model, "a.flac", "--out", "a.TextGrid", "--plot", "a.png", "--force"]
    shutil.copy(FOLDER / "barn.flac", "a.flac")
    assert command(*arguments)[0] == 0
    shutil.copy(CLIP.path, "a.flac")
    assert command(*arguments)[0] == 0
    assert list(rp.load_labels("a.TextGrid")) == rp.restore(model).model(CLIP.audio).segments
    with open("a.lab", "w") as file:
        file.write("0 0.5 s")
    assert command(*arguments)[0] == 0
    assert targets == [None, None, ((0, 0.5, "s"),)]


@pytest.mark.parametrize("name", ["a.TextGrid", "other.TextGrid", "a.txt"])
def test_detect_changes_no_label_file_without_force(command, model, tmp_path, name):
    line = "detect", model, shutil.copy(CLIP.path, "a.flac"), "--out", name
    assert command(*line)[0] == 0
    detected = (tmp_path / name).read_bytes()
    for content in detected, detected.decode().encode("utf-16"), b"0\t0.5\ts":
        (tmp_path / name).write_bytes(content)
        status, _, err = command(*line)
        assert (status, (tmp_path / name).read_bytes()) == (1, content)
        assert err.startswith(f"rnnpred: {name}: holds labels")
        assert err.endswith("without --force\n")
    assert (command(*line, "--force")[0], (tmp_path / name).read_bytes()) == (0, detected)


def test_detect_replaces_its_own_json_and_no_other(command, model, tmp_path):
    line = "detect", model, CLIP.path, "--out", "a.json"
    assert [command(*line)[0], command(*line)[0]] == [0, 0]
    (tmp_path / "a.json").write_text("[1, 2]")
    assert [command(*line)[0], command(*line, "--force")[0]] == [1, 1]
    assert (tmp_path / "a.json").read_text() == "[1, 2]"


def test_labels_in_a_folder_of_their_own_and_speakers_by_pattern(command, model, tmp_path):
    shutil.copytree(FOLDER, "in", ignore=shutil.ignore_patterns("*.phn"))
    shutil.copytree(FOLDER, "aligned", ignore=shutil.ignore_patterns("*.flac"))
    found = command("evaluate", model, "in", "--label-folder", "aligned", "--speaker", "^.")
    assert found == command("evaluate", model, FOLDER)
    status, _, err = command("train", FOLDER, "--out", "m", "--speaker", "nobody")
    assert (status, "nobody" in err) == (1, True)


def test_an_unreadable_subfolder_is_named_and_stops_nothing_else(command, model, monkeypatch):
    def iterdir(path, usual=Path.iterdir):
        if os.fspath(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", os.fspath(path))
        return usual(path)

    os.mkdir(shutil.copytree(FOLDER, "in") + "/locked")
    monkeypatch.setattr(Path, "iterdir", iterdir)
    for line in ["evaluate", model], ["predict", "--model=nlms"]:
        status, out, err = command(*line, "in")
        assert (status, err) == (1, "rnnpred: in/locked: Permission denied\n")
        assert len(out.splitlines()) > 8


def test_train_and_evaluate_decode_each_file_once(command, model, monkeypatch):
    decoded, frames = [], audio.iterate_chunks
    monkeypatch.setattr(audio, "iterate_chunks", lambda *given: decoded.append(1) or frames(*given))
    monkeypatch.setattr(learning, "new_networks", mock.Mock(side_effect=KeyboardInterrupt))
    assert command("train", FOLDER, "--out", "m", "--network=paper")[::2] == (
        130,
        "rnnpred: interrupted\n",
    )
    assert command("evaluate", model, FOLDER)[0] == 0
    assert len(decoded) == 2 * len(rp.corpus(FOLDER))


def test_train_refuses_the_suffix_of_another_format(command):
    status, _, err = command("train", FOLDER, "--out", "x.csv")
    assert (status, os.listdir()) == (1, [])
    assert "x.csv: a detector cannot be written as .csv" in err


def test_a_bad_label_file_is_named_and_stops_nothing_else(command, model, tmp_path):
    shutil.copytree(FOLDER, tmp_path / "in")
    (tmp_path / "in/barn.phn").write_text("0 900 a\n900 500 b\n")
    (tmp_path / "in/bridge.phn").unlink()
    status, out, err = command("evaluate", model, "in", "--json")
    assert (status, json.loads(out)["utterances"]) == (1, 6)
    assert "barn.phn, line 2" in err
    assert "bridge.flac" in err
    assert command("predict", "in", "--model", "nlms")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "in", "--out", "in/barn.phn"], "also an input"),
        (["train", "in", "--out", "in/barn.flac"], "also an input"),
        (["train", "in", "--out", "in/barn.flac/model"], "not a writable folder"),
        (["train", "in", "--out", "m", "--phone", "zz"], "among the corpus's"),
        (["train", "in", "--out", "m", "--phone-map", "timit48"], "timit48"),
        (["train", "in", "--out", "m", "--junction", "nan"], "junction must be"),
        (["train", "in", "--out", "predictor"], "predictor: holds a predictor"),
        (["train", "in", "--out", "bare.wav"], "bare.wav: holds a recording"),
        (["detect", "model", "bare.wav", "--out", "predictor", "--force"], "holds a predictor"),
        (["detect", "model", "bare.wav", "--out", "bare.wav", "--force"], "also an input"),
        (["detect", "model", "bare.wav", "--out", "a.png", "--plot", "a.png"], ".TextGrid or"),
        (["train", "bare.wav", "--out", "m"], "no labels"),
        (["evaluate", "in/barn.flac", "in"], "barn.flac"),
        (["evaluate", "predictor", "in"], "holds a predictor"),
        (["detect", "cut", "bare.wav"], "cut"),
        (["detect", "model", "gone.wav"], "gone.wav"),
        (["detect", "model", "in", "--out", "a.TextGrid"], "name a folder"),
        (["detect", "model", "in", "--plot", "a.png"], "shows one recording"),
        (["detect", "model", "in", "--phone", "zz"], "no phone 'zz'"),
        (["detect", "englisch", "in"], "english, english-small"),
        (["detect", "english", "in", "--encoder-folder", "in"], "in: has no model.safetensors"),
        (["align", "english-small", "bare.wav"], "bare.wav: it has no transcript"),
        (["align", "english-small", "in", "--text", "a"], "for one recording"),
        (["align", "english-small", "bare.wav", "--text", "a zzq 12"], "words: zzq, 12"),
        (["align", "english-small", "bare.wav", "--phones", "aa zz"], "lacks the phones zz"),
        (["detect", "model", "bare.wav", "--out", "model"], "also an input"),
        (["detect", "model", "bare.wav", "--plot", "a.doc"], "ends in .png"),
    ],
)
def test_a_mistake_gives_one_line_and_touches_nothing(command, model, tmp_path, arguments, cause):
    shutil.copytree(FOLDER, tmp_path / "in")
    (tmp_path / "cut").write_bytes(shutil.copy(model, tmp_path / "model").read_bytes()[:5000])
    rp.save("predictor", rp.preset("nlms"))
    write(tmp_path / "bare.wav")

    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = contents()
    status, out, err = command(*arguments)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert cause in err
    assert contents() == before
