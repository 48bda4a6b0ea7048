"""Text files are decoded correctly, or rejected with the file, the line and the remedy."""

import pytest

import rnnpred as rp
from rnnpred.data.labels.segments import read_text
from rnnpred.data.phone_maps import load_phone_map
from rnnpred.phonemes.pronunciations import load_dictionary
from tests.data.labelled import phn, spoken, textgrid, tree

ERROR = r"line \d+: .*not valid Unicode or Latin-1 text; save it as UTF-8"
UNSUPPORTED = [
    ("cp1251", "привет мир"),
    ("cp1251", "sil да sil"),
    ("cp1251", "sil ш и л"),
    ("koi8-r", "мир"),
    ("cp1253", "και"),
    ("cp1250", "były"),
    ("shift_jis", "sil あ"),
    ("shift_jis", "ア"),
    ("shift_jis", "日本"),
    ("shift_jis", "世界"),
    ("euc_jp", "こんにちは"),
    ("gbk", "你好"),
    ("gbk", "sil 好"),
    ("cp949", "안녕"),
]
FORMATS = {"x.phn": phn, "x.TextGrid": lambda labels: textgrid({"phones": labels})}


@pytest.mark.parametrize(("encoding", "labels"), UNSUPPORTED)
def test_labels_in_other_code_pages_are_rejected(tmp_path, encoding, labels):
    for name, format_labels in FORMATS.items():
        (tmp_path / name).write_bytes(format_labels(labels).encode(encoding))
        with pytest.raises(ValueError, match=f"{name}, {ERROR}"):
            rp.load_labels(tmp_path / name)


@pytest.mark.parametrize("load", [read_text, load_phone_map, load_dictionary])
def test_all_text_readers_reject_other_code_pages(tmp_path, load):
    (tmp_path / "text").write_bytes("a a\n мил m\n".encode("cp1251"))
    with pytest.raises(ValueError, match=r"text, line 2: .* save it as UTF-8"):
        load(tmp_path / "text")


@pytest.mark.parametrize("character", "éʃəŋжあ好")
def test_utf8_with_stray_byte_is_rejected(tmp_path, character):
    for stray_byte in (b"\x80", b"\x92", b"\xa0", b"\xe9", b"\xff"):
        (tmp_path / "x.phn").write_bytes(f"0 1 {character}\n1 2 a".encode() + stray_byte + b"\n")
        with pytest.raises(ValueError, match=f"x.phn, {ERROR}"):
            rp.load_labels(tmp_path / "x.phn")


@pytest.mark.parametrize(
    "text",
    [
        "a b d e é è ê ã õ ø œ ç s t",
        "«\xa0Où est l\u2019élève créé\xa0»\xa0? Çà et là, à côté…",
        "„Größe“ \u2013 „süß“, »Übermaß«, 5 m³",
        "¿Él? ¡Ñandú! A ação é “ótima”.",
        "þá á ég þýðingu í dag",
        "hääyö ää öö",
    ],
)
def test_western_european_text_is_decoded(tmp_path, text):
    (tmp_path / "text").write_bytes(text.encode("cp1252"))
    assert read_text(tmp_path / "text") == text


@pytest.mark.parametrize(("encoding", "labels"), UNSUPPORTED)
def test_htk_octal_escapes_in_other_code_pages_are_rejected(tmp_path, encoding, labels):
    names = ("".join(f"\\{byte:03o}" for byte in name.encode(encoding)) for name in labels.split())
    text = "".join(f"{index}00000 {index + 1}00000 {name}\n" for index, name in enumerate(names))
    tree(tmp_path, {"x.lab": text})
    with pytest.raises(ValueError, match=f"x.lab, {ERROR}"):
        rp.load_labels(tmp_path / "x.lab")


def test_undecodable_transcript_does_not_hide_labels(tmp_path):
    tree(tmp_path, {"x.wav": None, "x.TextGrid": textgrid({"phones": "m i r"})})
    (tmp_path / "x.txt").write_bytes("мир".encode("cp1251"))
    assert spoken(rp.corpus(tmp_path)) == ["m i r"]
