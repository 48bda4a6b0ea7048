import shutil
import sys

import pytest

import rnnpred as rp
from rnnpred.data.labels.segments import Segment
from rnnpred.data.labels.textgrid import write_textgrid
from tests.data.labelled import mlf, phn, spoken, textgrid, tree
from tests.signals import write

XLABEL = "#\n0.25 125 a\n"


@pytest.mark.parametrize(
    ("audio", "labels", "text"),
    [
        ("SA1.WAV.wav", "sa1.PHN", "0 2000 a"),
        ("take.1.wav", "take.1.txt", "0\t0,25\ta"),
        ("x.wav", "labels/x.lab", XLABEL),
        ("wav/x.wav", "lab/x.lab", XLABEL),
        ("WAV/anna/x.wav", "LAB/anna/x.lab", XLABEL),
        ("wav/x.wav", "all.mlf", mlf(b="*/y", a="*/x")),
        ("ab.wav", "all.mlf", mlf(c="*c", a="*b", b="*/ab")),
        ("dr1/x.1.wav", "dr1/all.mlf", mlf(b="*/dr?/y.*", a="*/dr?/x.*")),
        ("x.wav", "x.ctm", "anna-x 1 0 0.25 a"),
        ("wav/x.1.wav", "phones.ctm", "y 1 0 0.5 b\nx.1 1 0 0.25 a"),
        ("sa\u0303o.wav", "s\u00e3o.lab", XLABEL),
        ("wav/anna/x.wav", "lab/all.mlf", mlf(a="/elsewhere/mfc/x")),
    ],
)
def test_labels_are_found_from_any_root(tmp_path, monkeypatch, audio, labels, text):
    file = tree(tmp_path, {audio: None, labels: text, "._x.phn": "litter"}, rate=8000) / audio
    monkeypatch.chdir(file.parent)
    for root in (tmp_path, file.parent, file, ".", file.name):
        assert rp.corpus(root)[0].labelled
        assert rp.corpus(root)[0].phones == ((0, 0.25, "a"),)


@pytest.mark.parametrize(
    ("audio", "labels", "folder"),
    [
        ("corpus/{}/x.wav", "aligned/{}/x.lab", "aligned"),
        ("{}/x.wav", "out/{}/x.lab", "out"),
        ("{}/wav/x.wav", "{}/annotation/x.lab", "annotation"),
        ("{}/wav24k/x.wav", "{}/lab/mon/x.lab", "lab/mon"),
        ("corpus/{}/wav/x.wav", "far/away/{}/x.lab", "{}/far/away"),
    ],
)
def test_labels_are_read_from_the_chosen_folder_alone(tmp_path, audio, labels, folder):
    for speaker in "ab":
        beside = audio.format(speaker).replace(".wav", ".phn")
        text = XLABEL.replace("a", speaker)
        tree(
            tmp_path, {audio.format(speaker): None, beside: phn("no"), labels.format(speaker): text}
        )
    folder, file = folder.format(tmp_path), tmp_path / audio.format("b")
    assert spoken(rp.corpus(tmp_path, label_folder=folder)) == ["a", "b"]
    for root in (file, file.parent):
        assert spoken(rp.corpus(root, label_folder=folder)) == ["b"]


def test_a_label_folder_may_be_relative_to_the_working_folder_but_not_missing(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tree(tmp_path, {"corpus/x.wav": None, "work/out/x.lab": XLABEL}) / "work")
    assert spoken(rp.corpus("../corpus", label_folder="out")) == ["a"]
    with pytest.raises(ValueError, match="aligned: there is no such label folder"):
        rp.corpus("../corpus", label_folder="aligned")


def test_speakers_never_share_a_file_of_the_chosen_folder(tmp_path):
    tree(tmp_path, {"anna/x.wav": None, "bo/x.wav": None, "out/x.lab": XLABEL})
    with pytest.raises(ValueError, match=r"x\.lab: it fits both"):
        spoken(rp.corpus(tmp_path, label_folder="out"))


@pytest.mark.parametrize("suffix", ["lab", "txt"])
def test_a_transcript_in_any_encoding_is_passed_over(tmp_path, suffix):
    tree(tmp_path, {"x.wav": None, "x.TextGrid": textgrid({"phones": "s o l"})})
    texts = {"cp1252": "sól", "shift_jis": "、太陽", "cp1251": "Ђ солнце", "utf-16": "sol\nsol"}
    for encoding, text in (texts | {"ascii": "4 7 1", "utf-8": ""}).items():
        (tmp_path / f"x.{suffix}").write_bytes(text.encode(encoding))
        assert spoken(rp.corpus(tmp_path)) == ["s o l"], encoding


def test_the_tiers_of_speakers_are_merged_and_their_overlap_is_unlabelled(tmp_path):
    tiers = {"anna - words": "w w _ _ _", "anna - phones": "s o o _ _", "bo - phones": "_ sp a l _"}
    tree(tmp_path, {"x.wav": None, "x.TextGrid": textgrid(tiers)})
    for tier in (None, "phones"):
        found = rp.corpus(tmp_path, tier=tier)[0].intervals
        assert found == ((0, 0.1, "s"), (0.1, 0.2, "o"), (0.3, 0.4, "l"), (0.4, 0.5, ""))
    assert spoken(rp.corpus(tmp_path, tier="bo - phones")) == ["sp a l"]


def test_empty_intervals_are_no_phones_unless_mapped(tmp_path):
    tree(tmp_path, {"x.wav": None, "x.TextGrid": textgrid({"phones": "_ a _"})})
    assert rp.corpus(tmp_path)[0].intervals == ((0, 0.1, ""), (0.1, 0.2, "a"), (0.2, 0.3, ""))
    assert spoken(rp.corpus(tmp_path)) == ["a"]
    assert spoken(rp.corpus(tmp_path, phone_map={"": "sil"})) == ["sil a sil"]
    assert rp.corpus(tmp_path, phone_map={"": None})[0].intervals == ((0.1, 0.2, "a"),)
    tree(tmp_path, {"x.TextGrid": textgrid({"phones": "_"})})
    assert rp.corpus(tmp_path)[0].intervals == ()


def test_an_empty_interval_yields_to_labels_and_to_the_end_of_the_audio(tmp_path):
    tree(tmp_path, {"x.wav": None, "x.txt": "0\t0.2\t\n0.1\t0.3\ta\n0.2\t9\t"})
    assert rp.corpus(tmp_path)[0].intervals == ((0, 0.1, ""), (0.1, 0.3, "a"), (0.3, 0.5, ""))


def test_words_that_overlap_meet_in_the_middle(tmp_path):
    tree(tmp_path, {"x.wav": None, "x.wrd": "0 5000 had\n3000 8000 your"})
    assert rp.corpus(tmp_path, labels="wrd")[0].phones == ((0, 0.25, "had"), (0.25, 0.5, "your"))


def test_what_cannot_be_read_is_reported_where_no_other_labels_are_found(tmp_path):
    tree(tmp_path, {"wav/x.wav": None, "wav/x.phn": phn("a"), "wav/y.wav": None, "all.mlf": "?"})
    assert spoken(rp.corpus(tmp_path)[:1]) == ["a"]
    with pytest.raises(ValueError, match=r"all\.mlf, line 1"):
        spoken(rp.corpus(tmp_path))
    (tmp_path / "lab").symlink_to("lab")
    assert tmp_path / "lab" in rp.corpus(tmp_path)[1].label_files
    with pytest.raises(OSError, match="lab"):
        spoken(rp.corpus(tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["own", "tree", "mlf", "patterns", "ctm", "ctms", "unmapped"])
def test_ten_times_the_corpus_takes_ten_times_the_steps(tmp_path, kind):
    def steps(count):
        names = [f"{count:05}-{n:05}" for n in range(count)]
        files = {
            "tree": {f"out/{name}.lab": XLABEL for name in names},
            "mlf": {"all.mlf": mlf(**{name: f"*/{name}" for name in names})},
            "patterns": {"all.mlf": mlf(**{name: f"*{name}" for name in names})},
            "ctm": {"all.ctm": "".join(f"{name} 1 0 0.25 a\n" for name in names)},
            "ctms": {f"job-{name}.ctm": f"{name} 1 0 0.25 a" for name in names},
        }.get(kind, {f"{name}.lab": XLABEL for name in names})
        root = tree(tmp_path / str(count), files | {f"{name}.wav": None for name in names}, 100)
        options = {"tree": {"label_folder": "out"}, "unmapped": {"phone_map": {"b": "c"}}}
        taken = 0

        def trace(*_):
            nonlocal taken
            taken += 1
            return trace

        sys.settrace(trace)
        try:
            for utterance in rp.corpus(root, **options.get(kind, {})):
                try:
                    assert utterance.phones
                except ValueError:
                    assert kind == "unmapped"
        finally:
            sys.settrace(None)
        return taken

    steps(1)  # imports and first uses would flatter the ratio
    assert steps(1200) < 11.5 * steps(120)


def test_audio_without_labels_is_named(tmp_path):
    files = {"x.wav": None, "x.txt": "A plain transcript.", "all.mlf": mlf(a="*/y")}
    (utterance,) = rp.corpus(tree(tmp_path, files))
    assert not utterance.labelled
    with pytest.raises(ValueError, match=r"x\.wav: no labels"):
        spoken([utterance])


def test_broken_labels_affect_only_their_own_phones(tmp_path):
    files = {"a.wav": None, "a.phn": "broken", "b.wav": None, "b.phn": phn("h# ix")}
    corpus = rp.corpus(tree(tmp_path, files))
    assert corpus[0].labelled
    assert len(corpus[0].audio.samples) == 8000
    assert spoken(corpus[1:]) == ["sil ih"]
    with pytest.raises(ValueError, match=r"a\.phn, line 1"):
        spoken(corpus)


def test_of_several_files_phn_is_first_and_otherwise_one_must_be_chosen(tmp_path):
    files = {"x.wav": None, "x.phn": phn("p"), "x.wrd": phn("word"), "x.txt": "0 8000 A word."}
    assert spoken(rp.corpus(tree(tmp_path, files | {"x.lab": XLABEL}))) == ["p"]
    assert spoken(rp.corpus(tmp_path, labels="wrd")) == ["word"]
    (tmp_path / "x.phn").unlink()
    with pytest.raises(ValueError, match=r"x\.wav: .* `labels`: x\.lab, x\.txt, x\.wrd"):
        spoken(rp.corpus(tmp_path))
    assert spoken(rp.corpus(tmp_path, labels=".LAB")) == ["a"]


@pytest.mark.parametrize("name", ["x.wrd", "x.txt"])
def test_timit_words_and_sentences_are_not_taken_for_phones(tmp_path, name):
    with pytest.raises(ValueError, match=name):
        spoken(rp.corpus(tree(tmp_path, {"x.wav": None, name: "0 8000 word"})))


def test_the_tier_is_passed_on(tmp_path):
    write_textgrid(tree(tmp_path, {"x.wav": None}) / "x.TextGrid", [Segment(0, 0.5, "a")], 0.5)
    assert spoken(rp.corpus(tmp_path)) == ["a"]
    with pytest.raises(ValueError, match="named 'word'; choose one with `tier`: 'phone'"):
        spoken(rp.corpus(tmp_path, tier="word"))


def test_speakers_never_share_an_entry_of_an_mlf(tmp_path):
    tree(tmp_path, {"anna/x.wav": None, "bo/x.wav": None})
    assert spoken(rp.corpus(tree(tmp_path, {"all.mlf": mlf(b="*/bo/x", a="anna/x")}))) == ["a", "b"]
    with pytest.raises(ValueError, match=r"all\.mlf, line 2: the entry fits both"):
        spoken(rp.corpus(tree(tmp_path, {"all.mlf": mlf(a="*/x")})))
    with pytest.raises(ValueError, match=r"all\.mlf, line 5: a second entry"):
        spoken(rp.corpus(tree(tmp_path, {"all.mlf": mlf(a="*/anna/x", b="*/anna/x")})))
    own = {"all.mlf": mlf(), "anna/all.mlf": mlf(a="*/x"), "bo/all.mlf": mlf(b="*/x")}
    assert spoken(rp.corpus(tree(tmp_path, own))) == ["a", "b"]


def test_gaps_stay_unlabelled_and_small_excesses_are_trimmed(tmp_path):
    text = "1000 2000 a\n1999 4000 b\n6000 8200 c\n8200 8400 d"
    phones = rp.corpus(tree(tmp_path, {"x.wav": None, "x.phn": text}))[0].phones
    assert phones == ((0.0625, 0.125, "a"), (0.125, 0.25, "b"), (0.375, 0.5, "c"))


@pytest.mark.parametrize(
    ("row", "cause"),
    [("4000 16000", "past the audio"), ("4000 30", "back"), ("99 5000", "overlap")],
)
def test_labels_that_do_not_fit_the_audio_name_their_line(tmp_path, row, cause):
    with pytest.raises(ValueError, match=rf"x\.phn, line 2: .*{cause}"):
        spoken(rp.corpus(tree(tmp_path, {"x.wav": None, "x.phn": f"0 4000 a\n{row} b"})))


def test_a_loaded_utterance_needs_its_files_no_more(tmp_path):
    loaded = rp.corpus(tree(tmp_path, {"x.wav": None, "x.phn": "0 2000 a"}, rate=8000))[0].loaded()
    shutil.rmtree(tmp_path)
    assert (loaded.audio.duration, loaded.phones) == (0.5, ((0, 0.25, "a"),))


def test_every_word_of_the_timit_sample_is_read(real_data):
    for utterance in rp.corpus(real_data / "timit-sample", labels=".wrd"):
        words = utterance.path.with_suffix(".wrd").read_text().split()[2::3]
        assert [word.label for word in utterance.phones] == words


@pytest.mark.parametrize("audio_rate", [8000, 16000, 22050, 48000])
def test_timit_labels_fit_resampled_audio(tmp_path, audio_rate):
    for label_rate in (16000, audio_rate):
        boundary, end = label_rate // 5, label_rate // 2
        files = {"x.wav": None, "x.phn": f"0 {boundary} aa\n{boundary} {end} h#"}
        (utterance,) = rp.corpus(tree(tmp_path, files, rate=audio_rate))
        assert utterance.phones == ((0, 0.2, "aa"), (0.2, 0.5, "sil"))


def test_different_recordings_with_one_stem_find_their_own_labels(tmp_path):
    tree(tmp_path, {"talk.wav": None, "talk.wav.phn": phn("a"), "talk.flac.phn": phn("b")})
    write(tmp_path / "talk.flac")
    assert spoken(rp.corpus(tmp_path)) == ["b", "a"]
