"""Kaldi's word positions and Praat's trigraphs give one class for each phone."""

from dataclasses import replace

import pytest

import rnnpred as rp
from tests.data.labelled import phn, spoken, textgrid, tree


def write_corpus(directory, *transcriptions):
    for index, labels in enumerate(transcriptions):
        tree(directory, {f"{index}.wav": None, f"{index}.phn": phn(labels)})
    return directory


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("SIL AH0_B AH0_I AH0_E AH0_S SIL_S", "SIL AH0 AH0 AH0 AH0 SIL"),
        ("sil s_B o_I l_E spn t_S_S", "sil s o l spn t_S"),
        ("sil_B a_S", "sil a"),
        ("AH0 AH0_B K", "AH0 AH0 K"),
    ],
)
def test_word_positions_are_stripped_unless_phone_map_is_none(tmp_path, labels, expected):
    write_corpus(tmp_path, labels)
    assert spoken(rp.corpus(tmp_path)) == [expected]
    assert spoken(rp.corpus(tmp_path, phone_map=None)) == [labels]


@pytest.mark.parametrize(
    "labels", ["t_S a_I a_B p_h", "sil t_S sil", "a_B k i_E s t", "plan_B is vitamin_E too"]
)
def test_x_sampa_and_words_keep_their_underscores(tmp_path, labels):
    assert spoken(rp.corpus(write_corpus(tmp_path, labels))) == [labels]


def test_corpus_decides_for_recording_of_single_phone_words(tmp_path):
    write_corpus(tmp_path, "sil a_S", "n_B a_E", "t_S a")
    assert spoken(rp.corpus(tmp_path)) == ["sil a", "n a", "t_S a"]


@pytest.mark.parametrize(
    ("phone_map", "expected"),
    [
        ("nostress", "AO K AO"),
        ("timit39", "aa k aa"),
        ({"AO1": "o"}, "o K o"),
        ({"AO1_B": "o", "K_I": None}, "o AO1"),
    ],
)
def test_phone_map_matches_with_or_without_position(tmp_path, phone_map, expected):
    write_corpus(tmp_path, "AO1_B K_I AO1_E")
    assert spoken(rp.corpus(tmp_path, phone_map=phone_map)) == [expected]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (r"\sh ʃ t\sh \ng", "ʃ ʃ tʃ ŋ"),
        (r"p\^h a\~^ \a~ l\|v", "pʰ ã ã l\u0329"),
        (r"\sw h\aet", "ə hæt"),
        (r"r\ r\` J\_< |\|\ s\_h", None),
        (r"r\ep s\at", None),
        (r"\sh r\ r\ep \qq", r"ʃ r\ r\ep \qq"),
    ],
)
def test_trigraphs_are_decoded_and_x_sampa_is_not(tmp_path, labels, expected):
    tree(tmp_path, {"x.TextGrid": textgrid({"phones": labels}), "x.phn": phn(labels)})
    for path in tmp_path.iterdir():
        assert [segment.label for segment in rp.load_labels(path)] == (expected or labels).split()


def test_backslash_in_htk_is_an_escape(tmp_path):
    tree(tmp_path, {"x.lab": "0 100000 \\sh\n100000 200000 \\\\sh\n200000 300000 \\\\351"})
    labels = [segment.label for segment in rp.load_labels(tmp_path / "x.lab")]
    assert labels == ["sh", r"\sh", r"\351"]


def test_phone_map_may_use_trigraphs(tmp_path):
    tree(write_corpus(tmp_path, r"\sh ʃ a"), {"map": r"\sh S"})
    for phone_map in ({r"\sh": "S"}, tmp_path / "map"):
        assert spoken(rp.corpus(tmp_path, phone_map=phone_map)) == ["S S a"]


def test_detector_with_unnormalized_phones_scores_the_same():
    detector = rp.load_detector("english-small")
    clips = rp.corpus(rp.demo_corpus()["john/sx54"].path)

    def evaluate(names):
        phones = tuple(names.get(phone, phone) for phone in detector.phones)
        return rp.evaluate_detector(replace(detector, phones=phones), clips)

    expected = evaluate({"dh": "ð"})
    assert expected.recall["ð"] > 0
    assert evaluate({"dh": r"\dh"}) == expected
    assert evaluate({"dh": "ð_B", "sil": "sil_S"}) == expected
