"""Which files `detect`, `align` and `predict` read from a directory, and which they write."""

import io
import json
import os
import shutil
import sys
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest

import rnnpred as rp
from rnnpred.cli import segment_output
from rnnpred.cli.mistakes import guarded
from rnnpred.phonemes.transcripts import Transcripts
from tests.data.media import encode
from tests.signals import RATE, speech, write

DETECT = "detect", "english-small"
TEXT = "Father parked a large cart behind the dark barn."


@pytest.fixture
def loaded_names(monkeypatch):
    """The names of the recordings that `detect` and `align` have started on."""
    names = []

    def load(path, **options):
        names.append(path.name)
        return rp.load(path, **options)

    monkeypatch.setattr(segment_output, "load", load)
    return names


@pytest.fixture
def recordings(tmp_path):
    for name in "abc":
        write(tmp_path / f"in/{name}.wav", speech("john/barn"))
        (tmp_path / f"in/{name}.txt").write_text(TEXT)


def edit_label(path):
    edited = Path(path).read_text("utf-8").replace('"aa"', '"ao"', 1)
    assert edited != Path(path).read_text("utf-8")
    Path(path).write_text(edited, "utf-8")
    return edited


def list_names(directory):
    return sorted(name for name in os.listdir(directory) if not name.startswith("."))


@pytest.mark.usefixtures("recordings")
@pytest.mark.parametrize(("name", "suffix"), [("detect", "TextGrid"), ("align", "json")])
def test_interrupted_run_resumes_and_keeps_edits(command, loaded_names, name, suffix):
    def load_until_last(path, load=segment_output.load, **options):
        if path.name == "c.wav":
            raise KeyboardInterrupt
        return load(path, **options)

    arguments = [name, "english-small", "in", "--out", "out", *["--json"] * (suffix == "json")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(segment_output, "load", load_until_last)
        assert command(*arguments)[0] == 130
    edited = edit_label(f"out/b.{suffix}")
    status, _, err = command(*arguments)
    assert (status, loaded_names) == (0, ["a.wav", "b.wav", "c.wav"])
    assert f"b.{suffix}: was edited, and is kept" in err
    first, second, third = (Path(f"out/{x}.{suffix}").read_text("utf-8") for x in "abc")
    assert (second, third) == (edited, first)
    assert command(*arguments, "--force")[0] == 0
    assert Path(f"out/b.{suffix}").read_text("utf-8") == first


@pytest.mark.usefixtures("recordings")
def test_changed_audio_or_transcript_is_recomputed(command, loaded_names):
    arguments = "align", "english-small", "in", "--out", "out"
    command(*arguments)
    write(Path("in/a.wav"), speech("john/barn") / 2)
    Path("in/b.txt").write_text(TEXT.replace("cart", "car"))
    assert (command(*arguments)[0], loaded_names[3:]) == (0, ["a.wav", "b.wav"])
    assert "car" in [word.label for word in rp.load_labels("out/b.TextGrid", tier="word")]


@pytest.mark.usefixtures("recordings")
def test_changed_model_or_option_recomputes_but_spares_edits(command, loaded_names):
    rp.save("model", detector := rp.load_detector("english-small"))
    arguments = "detect", "model", "in", "--out", "out"
    command(*arguments)
    rp.save(
        "model",
        eqx.tree_at(lambda d: jax.tree.leaves(d)[0], detector, replace_fn=lambda x: x + 1e-3),
    )
    assert (command(*arguments)[0], len(loaded_names)) == (0, 6)
    assert (command(*arguments, "--phone", "aa")[0], len(loaded_names)) == (0, 9)
    assert {segment.label for segment in rp.load_labels("out/a.TextGrid")} == {"aa"}
    edited = edit_label("out/c.TextGrid")
    status, _, err = command(*arguments)
    assert (status, len(loaded_names), err.count("\n")) == (1, 9, 1)
    assert "c.TextGrid" in err
    assert Path("out/c.TextGrid").read_text("utf-8") == edited


@pytest.mark.usefixtures("recordings")
def test_stale_result_edited_during_the_run_is_kept(command, monkeypatch):
    def load(path, **options):
        if path.name == "a.wav":
            edited.append(edit_label("out/c.TextGrid"))
        return rp.load(path, **options)

    edited = []
    command(*DETECT, "in", "--out", "out")
    monkeypatch.setattr(segment_output, "load", load)
    assert command(*DETECT, "in", "--out", "out", "--phone", "aa")[0] == 1
    assert [Path("out/c.TextGrid").read_text("utf-8")] == edited


@pytest.mark.usefixtures("recordings")
def test_edited_json_needs_force(command):
    arguments = *DETECT, "in/a.wav", "--out", "a.json"
    command(*arguments)
    original = Path("a.json").read_text()
    annotated = json.dumps([record | {"note": ""} for record in json.loads(original)])
    for edited in edit_label("a.json"), annotated:
        Path("a.json").write_text(edited)
        status, _, err = command(*arguments)
        assert (status, Path("a.json").read_text()) == (1, edited)
        assert err.endswith("without --force\n")
    assert (command(*arguments, "--force")[0], Path("a.json").read_text()) == (0, original)


@pytest.mark.usefixtures("recordings")
@pytest.mark.parametrize("source", ["in", "in/a.wav"])
@pytest.mark.parametrize(
    "options", ["x.csv", "x.SRT", "x.vtt", "x.ctm", "x.lab", "x.eaf", "x.TextGrid --json"]
)
def test_suffix_of_another_format_is_refused_before_work(command, loaded_names, source, options):
    status, _, err = command(*DETECT, source, "--out", *options.split())
    assert (status, loaded_names, os.listdir(), err.count("\n")) == (1, [], ["in"], 1)
    assert "cannot be written as ." in err


def test_recordings_with_one_stem_get_distinct_outputs(command):
    write(Path("in/talk.wav"), speech()[:8000])
    write(Path("in/talk.flac"), speech()[:12_000])
    assert command(*DETECT, "in", "--out", "labels") == (0, "", "")
    assert list_names("labels") == ["talk.flac.TextGrid", "talk.wav.TextGrid"]
    assert command("predict", "in", "--model", "nlms", "--residual", "in/errors")[::2] == (0, "")
    lengths = {x: len(rp.load(f"in/errors/{x}").samples) for x in list_names("in/errors")}
    assert lengths == {"talk.flac.nlms.wav": 12_000, "talk.wav.nlms.wav": 8000}
    for arguments in DETECT, ("predict", "--model=nlms"), ("sweep", "--model=nlms", "--out=a.csv"):
        status, _, err = command(*arguments, "in")
        assert (status, err.count(".nlms.wav is left out: rnnpred wrote it")) == (0, 2)


def test_transcript_with_the_closest_name_is_read(tmp_path):
    for name in "talk.txt", "talk.flac.txt", "OTHER.TXT":
        (tmp_path / name).write_text(name)
    texts = [Transcripts()(tmp_path / name) for name in ("talk.mp4", "talk.flac", "other.MOV")]
    assert texts == ["talk.txt", "talk.flac.txt", "OTHER.TXT"]


@pytest.mark.usefixtures("recordings")
def test_video_in_a_directory_is_aligned_on_its_timeline(command):
    content = encode(speech("john/barn"), "matroska", "flac", RATE, lambda _: 2, video_start=0)
    Path("in/talk.mkv").write_bytes(content)
    shutil.copy("in/a.txt", "in/talk.txt")
    assert command("align", "english-small", "in", "--out", "out")[0] == 0
    plain, late = (rp.load_labels(f"out/{x}.TextGrid", tier="word") for x in ("a", "talk"))
    ends = np.array([[word.end for word in words] for words in (plain, late)])
    assert np.median(ends[1] - ends[0]) == pytest.approx(2, abs=0.02)


def test_textgrid_for_an_mp3_states_the_praat_offset_once(command):
    for name in "ab":
        write(Path(f"in/{name}.mp3"))
    status, _, err = command(*DETECT, "in", "--out", "out")
    assert (status, err.count("\n"), "66 ms later" in err, "ffmpeg -i" in err) == (0, 1, True, True)
    assert "a.mp3: Praat" in command(*DETECT, "in/a.mp3", "--out", "a.TextGrid")[2]
    assert command(*DETECT, "in/a.mp3", "--out", "a.json") == (0, "", "")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize(
    "line", ["detect english-small --out out", "align english-small", "adpcm --out b.wav"]
)
def test_pipe_as_audio_is_named_as_the_cause(command, line):
    os.mkfifo("a.wav")
    status, _, err = command(*line.split(), "a.wav")
    assert (status, "a.wav: a pipe or device" in err) == (1, True)


def test_redirected_output_is_utf_8_under_a_windows_code_page(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(memory := io.BytesIO(), "cp1252"))
    assert guarded(lambda: print("ʃ é", end="")) == 0
    assert memory.getvalue() == "ʃ é".encode()
