from pathlib import Path

import numpy as np
import pytest

import rnnpred as rp
from rnnpred.data.output import wav_writer
from tests.data.media import encode, make_noise
from tests.signals import write

RECORDINGS = [("dr6", "mabc0", "sx54"), ("dr1", "mxyz0", "sa1"), ("dr6", "mabc0", "sa1")]
RECORDINGS += [("dr2", "fabc1", "si1027")]


def tree(root, *names):
    for name in names:
        write(root / name, np.linspace(0, 0.5, 100), format="WAV")
    return root


@pytest.mark.parametrize(
    "layout",
    [
        lambda d, s, n: f"TIMIT/TRAIN/{d}/{s}/{n}.wav".upper(),
        lambda d, s, n: f"timit/{'test' if d == 'dr1' else 'train'}/{d}/{s}/{n}.wav",
        lambda d, s, n: f"{d}-{s}/{n}.wav",
        lambda d, s, n: f"{s}/wav/{n}.wav",
        lambda d, s, n: f"wav/{s}/{n}.flac",
        lambda d, s, n: f"{s}_{n}.wav",
        lambda d, s, n: f"wav/{d}_{s}_{n}.wav".upper(),
    ],
    ids=["upper", "lower", "nltk", "wav-inside", "wav-outside", "flat", "flat-upper"],
)
def test_every_layout_gives_the_same_corpus_in_the_same_order(tmp_path, layout):
    corpus = rp.corpus(tree(tmp_path, *(layout(*recording) for recording in RECORDINGS)))
    assert [(u.speaker, u.name) for u in corpus] == sorted((s, n) for _, s, n in RECORDINGS)
    assert corpus.speakers == ("fabc1", "mabc0", "mxyz0")


def test_a_timit_id_does_not_depend_on_the_root(tmp_path):
    file = tree(tmp_path, "TRAIN/DR6/MABC0/SX54.WAV") / "TRAIN/DR6/MABC0/SX54.WAV"
    for root in (tmp_path, file.parent, file):
        assert rp.corpus(root)[0] == rp.Utterance("dr6-mabc0/sx54", "mabc0", file, "dr6")


@pytest.mark.parametrize("folder", ["", "wav/"])
def test_elsewhere_the_speaker_is_the_folder(tmp_path, monkeypatch, folder):
    monkeypatch.chdir(tree(tmp_path / "Anna", f"{folder}take.2.wav", f"{folder}Take.1.wav"))
    assert [(u.id, u.speaker) for u in rp.corpus(".")] == [("Take.1", "Anna"), ("take.2", "Anna")]


@pytest.mark.parametrize(
    "layout",
    [
        "{s}/{c}/{s}-{c}-0000.flac",
        "{s}/{c}/{s}_{c}_000001_000002.wav",
        "audio/{s}/{c}/{s}_{c}_000000.opus",
    ],
    ids=["librispeech", "libritts", "mls"],
)
def test_chapters_are_not_speakers_from_any_root(tmp_path, layout):
    names = [layout.format(s=s, c=c) for s, c in [(7, 31), (7, 32), (8, 31)]]
    assert [u.speaker for u in rp.corpus(tree(tmp_path, *names))] == ["7", "7", "8"]
    file = tmp_path / names[0]
    for root in (file, *file.parents[:2]):
        assert rp.corpus(root).speakers == ("7",)


@pytest.mark.parametrize(
    "rule",
    [r"s\d\d", r"(s\d\d)\d\d", r"(\w+)/(?P<speaker>s..)...\.wav", lambda path: path.name[:3]],
)
def test_a_pattern_or_function_gives_the_speakers(tmp_path, rule):
    root = tree(tmp_path / "s99", "b/s0101a.wav", "c/s0101b.wav", "a/s0201a.wav")
    assert [u.speaker for u in rp.corpus(root, speaker=rule)] == ["s01", "s01", "s02"]


def test_a_pattern_reaches_above_a_root_inside_the_speaker(tmp_path):
    root = tree(tmp_path / "jvs999/jvs001/read", "a.wav")
    assert rp.corpus(root, speaker=r"jvs\d{3}").speakers == ("jvs001",)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (r"jvs\d", "matches no file; paths are like anna/x.wav"),
        ("anna", r"y\.wav: .* not this one"),
        ("(anna", "regular expression"),
        (lambda path: None, r"x\.wav: the speaker must be a name"),
    ],
)
def test_a_rule_that_leaves_a_file_without_a_speaker_is_refused(tmp_path, rule, message):
    with pytest.raises(ValueError, match=message):
        rp.corpus(tree(tmp_path, "anna/x.wav", "bo/y.wav"), speaker=rule)


def test_an_unreadable_subfolder_is_reported_and_the_rest_is_found(tmp_path, monkeypatch):
    def iterdir(folder, listed=Path.iterdir):  # a mode of 0 would not stop a superuser
        if folder.name == "locked":
            raise PermissionError(13, "Permission denied", str(folder))
        return listed(folder)

    tree(tmp_path, "a/x.wav", "locked/y.wav", "z/x.wav", "z/lab/locked/x.lab")
    monkeypatch.setattr(Path, "iterdir", iterdir)
    errors = []
    assert rp.corpus(tmp_path, on_error=errors.append).speakers == ("a", "z")
    assert [Path(e.filename) for e in errors] == [tmp_path / "locked", tmp_path / "z/lab/locked"]
    with pytest.warns(UserWarning, match="locked is left out: Permission denied"):
        assert len(rp.corpus(tmp_path)) == 2


def test_twins_are_one_utterance_and_litter_is_none(tmp_path):
    twins = ["a/SA1.WAV", "a/SA1.WAV.wav", "a/sa1.sph", "a/sa1.mp3"]
    litter = ["a/._SA2.WAV", ".DS_Store", ".cache/x.wav", "__MACOSX/a/x.wav", "a/SA1.PHN"]
    corpus = rp.corpus(tree(tmp_path, *twins, "b/SA1.WAV", *litter))
    assert [u.path for u in corpus] == [tmp_path / "a/SA1.WAV", tmp_path / "b/SA1.WAV"]


@pytest.mark.parametrize(
    ("name", "ids"), [("talk.flac", ["talk.flac", "talk.wav"]), ("Talk.wav", ["Talk", "talk"])]
)
@pytest.mark.parametrize(
    "change",
    [lambda x: x[:-1], lambda x: x / 2, lambda x: np.r_[x[:-1], 0.9], lambda x: np.c_[x, x / 2]],
    ids=["shorter", "quieter", "last-sample", "stereo"],
)
def test_different_recordings_with_one_stem_are_both_kept(tmp_path, name, ids, change):
    samples = make_noise(5, 16_000)
    write(tmp_path / "talk.wav", samples)
    if (tmp_path / name).exists():
        pytest.skip("the file system ignores case")
    write(tmp_path / name, change(samples))
    assert [u.id for u in rp.corpus(tmp_path)] == ids


def test_copies_in_other_lossless_formats_are_merged_without_warning(tmp_path):
    samples = make_noise(1, 16_000)
    write(tmp_path / "talk.wav", samples, subtype="FLOAT")
    write(tmp_path / "talk.flac", samples)
    write(tmp_path / "TALK.sph", samples, format="NIST")
    assert [(u.id, u.path.name) for u in rp.corpus(tmp_path)] == [("talk", "talk.wav")]


def test_lossy_copy_is_named_and_another_lossy_recording_is_kept(tmp_path):
    samples = make_noise(1, 16_000)
    write(tmp_path / "talk.wav", samples)
    write(tmp_path / "talk.mp3", make_noise(1, 16_000, seed=1))
    (tmp_path / "talk.webm").write_bytes(encode(samples, "webm", "libopus", 16_000))
    with pytest.warns(UserWarning, match=r"talk\.webm is left out: .* copy of talk\.wav"):
        assert [u.id for u in rp.corpus(tmp_path)] == ["talk.mp3", "talk.wav"]


def test_compressed_recordings_are_found(tmp_path):
    names = [f"{suffix}.{suffix}" for suffix in ("aac", "m4a", "mkv", "mov", "mp4", "opus", "webm")]
    assert [u.path.name for u in rp.corpus(tree(tmp_path, *names))] == names


def test_of_twins_the_readable_one_is_taken(tmp_path):
    tree(tmp_path, "SA1.WAV.wav")
    (tmp_path / "SA1.WAV").write_text("compressed")
    with pytest.warns(UserWarning, match=r"SA1\.WAV is left out: not a recognised audio format"):
        assert [u.path.name for u in rp.corpus(tmp_path)] == ["SA1.WAV.wav"]


def test_a_residual_is_left_out_unless_named(tmp_path):
    tree(tmp_path, "x.flac")
    for name in ("x.wav", "errors/y.wav"):
        with wav_writer(tmp_path / name, 16_000, 10) as file:
            file.write(np.zeros(10))
    with pytest.warns(UserWarning, match="is left out: rnnpred wrote it") as caught:
        assert [u.path.name for u in rp.corpus(tmp_path)] == ["x.flac"]
    names = [str(warning.message).partition(" is left")[0] for warning in caught]
    assert names == [str(tmp_path / "errors/y.wav"), str(tmp_path / "x.wav")]
    assert [u.path.name for u in rp.corpus(tmp_path / "x.wav")] == ["x.wav"]
    with pytest.raises(ValueError, match="only residuals"):
        rp.corpus(tmp_path / "errors")


def test_two_copies_of_a_corpus_keep_distinct_ids(tmp_path):
    corpus = rp.corpus(tree(tmp_path, "clean/dr1/mabc0/sa1.wav", "noisy/dr1/mabc0/sa1.wav"))
    assert [u.id for u in corpus] == ["clean/dr1/mabc0/sa1", "noisy/dr1/mabc0/sa1"]


def test_links_are_followed_but_not_in_circles(tmp_path):
    root = tree(tmp_path, "root/a/x.wav", "elsewhere/y.wav") / "root"
    (root / "b").symlink_to(tmp_path / "elsewhere")
    (root / "a/up").symlink_to(root)
    assert [u.id for u in rp.corpus(root)] == ["a/x", "b/y"]


def test_a_missing_or_empty_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        rp.corpus(tmp_path / "nowhere")
    with pytest.raises(ValueError, match=f"{tmp_path.name}: no audio files"):
        rp.corpus(tmp_path)


def test_a_corpus_is_indexed_sliced_and_filtered():
    clips = rp.demo_corpus()
    assert repr(clips) == "Corpus(utterances=24, speakers=3)"
    assert clips[clips[9].id] == clips[9]
    assert clips[8:16] == clips.filter(lambda u: u.speaker == "john")


def test_the_demo_clips_are_small_and_their_timings_tile_them():
    clips = rp.demo_corpus()
    assert sum(file.stat().st_size for file in clips[0].path.parents[1].rglob("*")) < 2_000_000
    for clip in clips:
        lines = clip.path.with_suffix(".phn").read_text("utf-8").splitlines()
        starts, ends = np.array([line.split()[:2] for line in lines], int).T
        assert [*starts, len(clip.audio.samples)] == [0, *ends]
        assert (ends > starts).all()


def test_the_timit_sample_has_no_twins_left(real_data):
    corpus = rp.corpus(real_data / "timit-sample")
    assert (len(corpus), len(corpus.speakers)) == (120, 12)
    assert corpus["dr6-mbma1/sx54"].path.suffix == ".wav"
