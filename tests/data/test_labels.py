import os

import pytest

from rnnpred.data.labels.reading import load_labels
from rnnpred.data.labels.segments import Segment
from rnnpred.data.labels.textgrid import write_textgrid

PHONES = ((0.0, 0.125, "sil"), (0.125, 0.25, "ʃ"), (0.375, 0.5, "ax-h"))
HTK = "0 1250000 sil\n1250000 2500000 ʃ\n3750000 5000000 ax-h\n"
SHORT = """File type = "ooTextFile"
Object class = "TextGrid"
0\n0.5\n<exists>\n3
"TextTier"\n"phone"\n0\n0.5\n1\n0.2\n"click"
"IntervalTier"\n"words"\n0\n0.5\n1\n0\n0.5\n"shh"
"IntervalTier"\n"Anna - Phones"\n0\n0.5\n4
0\n0.125\n"sil"\n0.125\n0.25\n"ʃ"\n0.25\n0.375\n" "\n0.375\n0.5\n"ax-h"
"""
LONG = """File type = "ooTextFile"
Object class = "TextGrid"
xmin = 0\nxmax = 0.5\ntiers? <exists>\nsize = 1\nitem []:
item [1]:\nclass = "IntervalTier"\nname = "only"\nxmin = 0\nxmax = 0.5\nintervals: size = 3
intervals [1]:\nxmin = -0\nxmax = 1.25e-01\ntext = "sil"
intervals [2]:\nxmin = 0.125\nxmax = 0.25 ! 2 "comments"\ntext = "ʃ"
intervals [3]:\nxmin=0.375\nxmax=0.5\ntext="ax-h"
"""
CHRONOLOGICAL = """"Praat chronological TextGrid text file"
0 0.5   ! Time domain.
3   ! Number of tiers.
"IntervalTier" "words" 0 0.5\n"TextTier" "tones" 0 0.5\n"IntervalTier" "phones" 0 0.5
1 0 0.5\n"shh"\n3 0 0.125\n"sil"\n3 0.125 0.25\n"ʃ"\n2 0.2\n"H*"\n3 0.375 0.5\n"ax-h"
"""
FILES = {
    "timit.PHN": "0 2000 sil\n2000 4000 ʃ\n6000 8000 ax-h\n",
    "xlabel.lab": "separator ;\n#\n0.125 26 sil ; x\n0.25 -1 ʃ\n0.375 26\n0.5 26 ax-h\n",
    "buckeye.phones": "signal x\n#\n0.125 121 sil; *\n0.25 121 ʃ;\n0.375 121\n0.5 121 ax-h\n",
    "htk.lab": HTK,
    "alternatives.rec": f"{HTK}///\n0 5000000 worse\n",
    "biphones.lab": "0 1250000 sil+ʃ\n1250000 2500000 sil-ʃ\n3750000 5000000 ʃ-ax-h\n",
    "rounded.lab": "-0.0002 0.125 sil\n0.125 0.1246 t\n0.125 0.25 ʃ\n0.375 0.5 ax-h\n",
    "kaldi.ctm": ";; note\nx 1 0 0.125 sil 0.9\nx 1 0.375 0.125 ax-h\nx 1 0.125 0.125 ʃ\n",
    "chronological.TextGrid": CHRONOLOGICAL,
    "webmaus.TextGrid": SHORT.replace("words", "KAN-MAU").replace("Anna - Phones", "MAU"),
    "scores.rec": '0 1250000 "sil" -3.5 A\n1250000 2500000 \\312\\203 -1\n3750000 5000000 ax-h 2\n',
    "seconds.lab": "0 0.125 sil\n0.125 0.25 ʃ\n0.375 0.5 ax-h\n",
    "triphones.lab": "0 1250000 sil+ʃ\n1250000 2500000 ax-h-ʃ+a\n3750000 5000000 ʃ-ax-h\n",
    "states.lab": "0 50000 x^x-sil+ʃ=a@1-2[2]\n50000 1250000 x^x-sil+ʃ=a@1-2[3]\n"
    "1250000 2500000 ax-h^sil-ʃ+a=x/A:1+2[2]\n3750000 5000000 sil^ʃ-ax-h+x=x[2]\n",
    "hvite.rec": "0 50000 s2 -1.5 sil -9 A\n50000 1250000 s4 -2\n1250000 2500000 s2 -1 ʃ\n"
    "3750000 5000000 s2 -1 ax-h\n",
    "one.mlf": f'#!MLF!#\n"*/one.lab"\n{HTK}.\n',
    "short.TextGrid": SHORT,
    "long.TextGrid": LONG,
    "miscounted.TextGrid": LONG.replace("size = 3", "size = 2"),
    "commas.TextGrid": SHORT.replace("0.", "0,"),
    "audacity.txt": "0.375\t0.5\tax-h\n\\\t10.0\t90.0\n0\t0.125\tsil\n0.125\t0.25\tʃ\n1\t1\tdot\n",
    "commas.txt": "0,000\t0,125\tsil\n0,125\t0,250\tʃ\n0,25\t0,375\t\n0,375\t0,500\tax-h\n",
}
SAVED = {
    "plain": str.encode,
    "crlf-bom": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank-lines": lambda text: ("\n" + text.replace("\n", " \n\n  ")).encode(),
    "unended": lambda text: text.rstrip().encode(),
    "utf-16-unmarked": lambda text: text.encode("utf-16-le"),
    "utf-16-le": lambda text: f"\ufeff{text}".encode("utf-16-le"),
    "utf-16-be": lambda text: f"\ufeff{text}".encode("utf-16-be"),
}


def saved(folder, name, text):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


@pytest.mark.parametrize("name", FILES)
def test_every_format_however_saved_gives_the_same_segments(tmp_path, name):
    for way, save in SAVED.items():
        (tmp_path / name).write_bytes(save(FILES[name]))
        assert load_labels(tmp_path / name) == PHONES, way


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.phn", "0 90 a\n\n90 70 b", "line 3: the times run backwards"),
        ("a.phn", "90 180 a\n0 90 b", "line 2: the times run backwards"),
        ("a.phn", "0 90 a\n90 b", "line 2: expected `start end label`"),
        ("a.phn", "0 1,300 a", "line 1: times must be whole numbers"),
        ("a.phn", "0 nan a", "line 1: expected"),
        ("a.phn", "\n", "no timed labels"),
        ("a.lab", "#\n0.2 1 a\n0.1 1 b", "line 3: the times run backwards"),
        ("a.lab", "#\n0 1300000 a", "line 2: expected `end colour label`"),
        ("a.lab", "0 2000 a\n2000 4000 b", "line 2: .* too small for HTK's unit"),
        ("a.lab", "sil\na\n", "line 1: expected"),
        ("a.txt", "0 46797 She had a suit.", "line 1: .* may be samples"),
        ("a.txt", "0.5\t0.75\ta\n1,000\t2,000\tb", "line 2: .* both commas and points"),
        ("a.txt", "1 000,5\t1 002,5\ta", "line 1: expected `start<tab>end<tab>label`"),
        ("a.phn", "0 2 000 a", "line 1: expected `start end label`"),
        ("a.txt", "0.5\t0.25\ta", "line 1: the times run backwards"),
        ("a.mlf", '#!MLF!#\n"*.lab" -> "folder"', "no timed labels"),
        ("a.mlf", f'#!MLF!#\n"a.lab"\n{HTK}', "line 5: the file ends before"),
        ("a.ctm", "x A 0 1 a\nx B 0 1 b", "`tier`: A, B"),
        ("a.ctm", "x 1 0 1 a\nx 1 1 b", "line 2: expected `recording channel"),
        ("a.TextGrid", "ooBinaryFile\bTextGrid\0\0", "in Praat, save it as a text file"),
        ("a.TextGrid", CHRONOLOGICAL.replace("2 0.2", "4 0.2"), "line 13: expected the number"),
        ("a.TextGrid", LONG.replace("-0\n", "-0.1\n"), "line 16: .* starts before the audio"),
        ("a.TextGrid", LONG.replace("xmax=0.5", "xmax=0.3"), "line 24: the times run backwards"),
        ("a.TextGrid", LONG.replace("0.375", "0.3.75"), "line 23: expected a time"),
        ("a.TextGrid", SHORT.replace("Phones", "microphone"), "`tier`: 'words', 'Anna - micro"),
        (
            "a.TextGrid",
            SHORT.replace("words", "Bo - phones"),
            "2 interval tiers .* overlap.* `tier`",
        ),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_or_ambiguous_file_is_refused_in_one_line(tmp_path, name, text, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}") as error:
        load_labels(saved(tmp_path, name, text))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("text", [SHORT, LONG], ids=["short", "long"])
def test_a_textgrid_cut_anywhere_is_refused(tmp_path, text):
    for length in range(len(text.rstrip())):
        with pytest.raises(ValueError, match=r"cut\.TextGrid, line \d+: expected"):
            load_labels(saved(tmp_path, "cut.TextGrid", text[:length]))


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8", "utf-16"])
def test_one_accented_letter_is_read_in_any_encoding(tmp_path, encoding):
    for letter in "àáâãäåæçèéêëìíîïðñòóôõöøùúûüýþÿßÃÉ":
        (tmp_path / "a.phn").write_bytes(f"0 8000 {letter}".encode(encoding))
        assert load_labels(tmp_path / "a.phn") == ((0, 0.5, letter),)
        octal = "".join(f"\\{byte:03o}" for byte in letter.encode(encoding.replace("16", "8")))
        assert load_labels(saved(tmp_path, "a.lab", f"0 5000000 {octal}")) == ((0, 0.5, letter),)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8"])
def test_an_accent_at_the_end_of_a_long_file_is_read(tmp_path, encoding):
    (tmp_path / "a.phn").write_bytes(f"0 1 {'a' * 300_000}\n1 2 é".encode(encoding))
    assert load_labels(tmp_path / "a.phn")[1].label == "é"


def test_broken_unicode_is_refused(tmp_path):
    (tmp_path / "a.phn").write_bytes("0 1 a\n1 2 ʃ".encode("utf-16")[:-1])
    with pytest.raises(ValueError, match=r"a\.phn, line 2: .* save it as UTF-8"):
        load_labels(tmp_path / "a.phn")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (['"a b" -1.5', "'c \"d'", r'"e\"f"', r"g\ h"], ["a b", 'c "d', 'e"f', "g h"]),
        (
            [r"\'em", r"\"a", r"r\\", r"\101", r"\1a", "it's"],
            ["'em", '"a', "r\\", "A", "1a", "it's"],
        ),
        (["r\\ -3.5", "r\\`", '"a', "|\\|\\", '"J\\"'], ["r\\", "r\\`", '"a', "|\\|\\", "J\\"]),
        (["a_-", "u_+", "ax-h", "+NOISE+"], ["a_-", "u_+", "ax-h", "+NOISE+"]),
        (["a-b", "c+d", "r\\-a_+"], ["b", "c", "a_+"]),
        (["a", "well-known", "word"], ["a", "well-known", "word"]),
        (["a\u0303", "a\\314\\203", "\u00e3"], ["\u00e3"] * 3),
    ],
    ids=["quotes", "escapes", "x-sampa", "no-context", "biphones", "words", "decomposed"],
)
def test_htk_names(tmp_path, written, meant):
    text = "".join(f"{n}00000 {n + 1}00000 {name}\n" for n, name in enumerate(written))
    assert [segment.label for segment in load_labels(saved(tmp_path, "a.lab", text))] == meant


def test_the_first_pattern_of_an_mlf_that_matches_is_taken(tmp_path):
    entries = {"*b.lab": "x", "*/ab.lab": "y", "*/c?.lab": "z"}
    text = "".join(f'"{pattern}"\n0 50000 {label}\n.\n' for pattern, label in entries.items())
    mlf = saved(tmp_path, "a.mlf", f"#!MLF!#\n{text}")
    assert [load_labels(mlf, name=name)[0].label for name in ("b", "ab", "c1.lab")] == list("xxz")


def test_the_rate_the_tier_and_the_entry_can_be_chosen(tmp_path):
    assert load_labels(saved(tmp_path, "a.phn", "0 4000 a"), rate=8000) == ((0, 0.5, "a"),)
    assert load_labels(saved(tmp_path, "a.TextGrid", SHORT), tier="words") == ((0, 0.5, "shh"),)
    mlf = saved(tmp_path, "a.mlf", f'#!MLF!#\n"*/ab.lab"\n0 50000 x\n.\n"*/b.lab"\n{HTK}.\n')
    assert load_labels(mlf, name="b") == PHONES
    for name in (None, "c"):
        with pytest.raises(ValueError, match=r"`name`: \*/ab.lab, \*/b.lab"):
            load_labels(mlf, name=name)


def test_states_are_joined_but_a_repeated_phone_is_not(tmp_path):
    text = "".join(f"{n}00000 {n + 1}00000 a[{2 + n % 2}]\n" for n in range(4))
    assert load_labels(saved(tmp_path, "a.lab", text)) == ((0, 0.02, "a"), (0.02, 0.04, "a"))


def test_a_written_textgrid_keeps_awkward_labels_as_text(tmp_path):
    labels = ['"a', 'b""', "c,d", "=1+2", "ʃ", "7", "item [1]: !"]
    segments = tuple(Segment(n + 5e-5, n + 0.5, label) for n, label in enumerate(labels))
    write_textgrid(tmp_path / "a.TextGrid", segments, 8.0)
    assert load_labels(tmp_path / "a.TextGrid", tier="phone") == segments
    # Praat needs the intervals to tile the tier.
    assert "intervals: size = 15" in (tmp_path / "a.TextGrid").read_text("utf-8")
    write_textgrid(tmp_path / "a.TextGrid", [], 1.0)
    assert load_labels(tmp_path / "a.TextGrid") == ()


@pytest.mark.parametrize(
    ("segments", "duration"),
    [([(0, 0.5, "a"), (0.4, 1, "b")], 1), ([(0.5, 0.2, "a")], 1), ([], float("nan"))],
)
def test_a_textgrid_that_praat_could_not_read_is_not_written(tmp_path, segments, duration):
    with pytest.raises(ValueError, match="must"):
        write_textgrid(str(tmp_path / "a.TextGrid"), segments, duration)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.name == "nt", reason="Windows has no named pipes among its files")
def test_a_pipe_or_device_is_never_replaced_by_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match=r"pipe: .*no ordinary file"):
        write_textgrid(tmp_path / "pipe", [], 1)
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize(
    ("name", "options", "count", "last"),
    [
        ("audacity/audacity_labels_de.txt", {}, 2, (43531.343, "speech_male")),
        ("audacity/audacity_labels_empty_value.txt", {}, 2, (9, "speech_male")),
        ("generated/arctic.mlf", {"name": "arctic_a0009"}, 40, (3.075, "sil")),
        ("htk/arctic_a0009_phone.lab", {}, 40, (3.075, "sil")),
        ("htk/arctic_a0009_state.lab", {}, 40, (3.075, "sil")),
        ("htk/p225_001.lab", {}, 15, (2.04, "pau")),
        (
            "textgrid/bobby_words_with_newlines.TextGrid",
            {"tier": '"word"'},
            4,
            (1.117, "LEDGER\nNoun"),
        ),
        ("textgrid/ipa.TextGrid", {}, 9, (2.655, "E")),
        ("textgrid/mary.TextGrid", {}, 14, (1.518, "l")),
        ("textgrid/mary_longfile.TextGrid", {}, 14, (1.518, "l")),
        ("textgrid/quotes.TextGrid", {}, 1, (0.5, '"a\'b\'c"d e"')),
        ("xlabel/key.lab", {}, 6, (2.011, "x")),
        ("xlabel/ru_0002.lab", {}, 84, (8.492, "pau")),
        ("xlabel/sample.esps", {}, 26, (4.943, "ah")),
    ],
)
def test_real_files(real_data, name, options, count, last):
    segments = load_labels(real_data / "formats" / name, **options)
    assert (len(segments), round(segments[-1].end, 3), segments[-1].label) == (count, *last)
