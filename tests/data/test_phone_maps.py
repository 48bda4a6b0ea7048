"""Folding and mapping the phones of a corpus."""

import pickle

import pytest

import rnnpred as rp
from rnnpred.data.phone_maps import TIMIT39, load_phone_map
from tests.data.labelled import phn, spoken, textgrid, tree


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        ("h# q ix kcl k", ["sil ih sil k", "sil aa"]),
        ("pau ax k", ["pau ax k", "pau ao"]),
        ("h# ae sch", ["h# ae sch", "pau ao"]),
    ],
    ids=["timit", "arctic", "russian"],
)
def test_only_timit_is_folded_and_as_a_whole(tmp_path, first, expected):
    tree(tmp_path, {"a.wav": None, "a.phn": phn(first), "b.wav": None, "b.phn": phn("pau ao")})
    assert spoken(rp.corpus(tmp_path)) == expected
    assert spoken(rp.corpus(tmp_path)[1:]) == expected[1:]
    assert spoken(pickle.loads(pickle.dumps(rp.corpus(tmp_path)))) == expected
    assert spoken(rp.corpus(tmp_path, phone_map=None)) == [first, "pau ao"]
    assert spoken(rp.corpus(tmp_path, phone_map="timit39"))[1] == "sil aa"


@pytest.mark.parametrize(
    ("usual", "stray", "expected"),
    [("h# ao kcl k", "h# oops", "sil aa sil k"), ("pau ao k ax", "pau ix", "pau ao k ax")],
    ids=["timit", "arctic"],
)
def test_a_stray_label_does_not_decide_the_folding(tmp_path, usual, stray, expected):
    for n, labels in enumerate([stray, *[f"{usual} " * 4] * 7]):
        tree(tmp_path, {f"{n}.wav": None, f"{n}.phn": phn(labels)})
    assert spoken(rp.corpus(tmp_path)[1:2]) == [" ".join([expected] * 4)]


def test_the_folding_takes_61_phones_to_39():
    assert (len(TIMIT39), len(set(TIMIT39.values()) - {None})) == (61, 39)


def test_a_map_is_a_mapping_or_a_file(tmp_path):
    tree(tmp_path, {"x.wav": None, "x.phn": phn("h# q ix"), "map": "\ufeffix\tə\r\n\r\nq\r\n"})
    for phone_map in ({"ix": "ə", "q": None}, tmp_path / "map", str(tmp_path / "map")):
        assert spoken(rp.corpus(tmp_path, phone_map=phone_map)) == ["h# ə"]
    with pytest.raises(ValueError, match=r"phone_map must be .*timit39.*'timit93'"):
        rp.corpus(tmp_path, phone_map="timit93")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a b\na b c", "line 2: expected"),
        ("a b\na c", "line 2: .* already"),
        ("a,b", "two columns"),
        ("ao\taa\tchecked\nix\tih\tchecked", "line 1: expected `old new`"),
    ],
)
def test_a_bad_map_is_refused(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        rp.corpus(tree(tmp_path, {"x.wav": None, "map": text}), phone_map=tmp_path / "map")


@pytest.mark.parametrize(
    "text", ['"s"\t"z"\n"a\u0303"\t"u"\n"" "sil"', "s\ts\tz\n\u00e3\to\tu\nq\n'' sil sil"]
)
def test_a_map_may_be_quoted_or_have_three_columns(tmp_path, text):
    files = {"x.wav": None, "x.TextGrid": textgrid({"phones": "_ s \u00e3 a\u0303 l"}), "map": text}
    assert spoken(rp.corpus(tree(tmp_path, files), phone_map=tmp_path / "map")) == ["sil z u u l"]
    assert spoken(rp.corpus(tmp_path, phone_map={"a\u0303": "u"})) == ["s u u l"]


def test_a_map_may_have_comments_and_the_cells_of_a_spreadsheet(tmp_path):
    (tmp_path / "map").write_text("# Made for the demo\n#\tsil\n\tsil\nglottal stop\tq\t\nx\t\n")
    assert load_phone_map(tmp_path / "map") == {
        "#": "sil",
        "": "sil",
        "glottal stop": "q",
        "x": None,
    }


def test_stress_and_capitals_are_mapped(tmp_path):
    tree(tmp_path, {"x.wav": None, "x.phn": phn("AO1 ZH ah0 a1")})
    assert spoken(rp.corpus(tmp_path, phone_map="nostress")) == ["AO ZH ah a1"]
    assert spoken(rp.corpus(tmp_path, phone_map="timit39")) == ["aa sh ah a1"]


def test_a_map_must_match_some_label_of_the_corpus(tmp_path):
    tree(tmp_path, {"x.wav": None, "x.phn": phn("a"), "y.wav": None, "y.phn": phn("b")})
    assert spoken(rp.corpus(tmp_path, phone_map={"b": "c"})) == ["a", "c"]
    with pytest.raises(ValueError, match=r"matches no label .* renames 'B', .* like 'a'"):
        spoken(rp.corpus(tmp_path, phone_map={"B": "c"}))


def test_the_demo_clips_keep_their_ipa():
    assert spoken(rp.demo_corpus())[0].startswith("sil ")
    assert "ð" in {phone.label for phone in rp.demo_corpus()["john/sx54"].phones}


def test_the_timit_sample_folds_to_39_phones(real_data):
    corpus = rp.corpus(real_data / "timit-sample")
    assert {p.label for u in corpus for p in u.phones} == set(TIMIT39.values()) - {None}
