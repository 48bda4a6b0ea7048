"""The bundled dictionary, and matching a dictionary's phones to a detector's."""

from importlib.resources import files

from rnnpred.phonemes.pronunciations import load_dictionary, nearest_phone


def test_default_dictionary_is_bundled_with_its_licence():
    dictionary = load_dictionary(None)
    assert len(dictionary) == 126_052
    assert dictionary["the"] == ["DH AH0", "DH AH1", "DH IY0"]
    licence = files("rnnpred.phonemes").joinpath("cmudict.LICENSE").read_text("utf-8")
    assert licence.startswith("Copyright (C) 1993-2015 Carnegie Mellon University")


def test_trigraph_matches_detector_phone_in_either_notation():
    assert nearest_phone(r"\sh", ["a", "ʃ"]) == "ʃ"
    assert nearest_phone(r"\sh", ["ʃ", r"\sh"]) == r"\sh"
