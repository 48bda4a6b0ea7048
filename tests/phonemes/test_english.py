"""The shipped detectors, and alignment with them."""

import shutil

import numpy as np
import pytest
from scipy.signal import lfilter

import rnnpred as rp
from rnnpred.checkpoint.detectors import SHIPPED
from rnnpred.phonemes.pronunciations import load_dictionary, words_of
from rnnpred.phonemes.transcripts import Transcripts
from tests.signals import RATE

CLIP, TEXT = rp.demo_corpus()["john/bridge"], "A young boy jumped off the wooden bridge."


@pytest.fixture(scope="module")
def small():
    return rp.load_detector("english-small")


@pytest.fixture(params=SHIPPED)
def shipped(request):
    if request.param == "english":
        request.getfixturevalue("whisper_folder")
    return rp.load_detector(request.param)


def labels(segments):
    return " ".join(segment.label for segment in segments)


def test_together_they_take_under_six_megabytes():
    assert sum(path.stat().st_size for path in SHIPPED.values()) < 6e6


def test_hiss_room_tone_and_digital_silence_give_no_phones(shipped):
    white, hum = np.random.default_rng(0).normal(size=40_000), np.sin(np.arange(40_000) / 51)
    for x in white / 1000, lfilter([1], [1, -0.98], white), hum + white / 20, 0 * white:
        assert labels(shipped(rp.Audio(x, RATE)).segments) == "sil"


@pytest.mark.slow
def test_errors_on_speakers_of_another_corpus(shipped, real_data):
    test = rp.corpus(real_data / "timit-sample").filter(
        lambda u: u.dialect >= "dr5" and not u.name.startswith("sa")
    )
    errors = rp.evaluate_detector(shipped, test).phone_error_rate_without_silence
    assert errors < (0.26 if shipped.encoder else 0.42)


def test_words_are_aligned_around_a_pause(small):
    x = CLIP.audio.samples
    once = rp.align(small, CLIP.audio, text=TEXT)
    assert labels(once.words) + "." == TEXT
    assert once.words[4].start == pytest.approx(CLIP.phones[12].start, abs=0.04)  # "off"
    twice = rp.align(small, rp.Audio(np.r_[x, np.zeros(RATE), x], RATE), text=f"{TEXT} {TEXT}")
    later = [word.start - len(x) / RATE - 1 for word in twice.words[8:]]
    assert later == pytest.approx([word.start for word in once.words], abs=0.04)
    assert "jh sil ah y" in labels(twice.phones).replace("ey", "ah")


def test_the_variant_that_was_said_is_chosen_and_a_wrong_word_has_low_confidence(small, tmp_path):
    lines = "A AH0|YOUNG S IY1 S|YOUNG(2) Y AH1 NG|boy\t0.99\tTH AE1 K|;;; remark|rest JH AH1 M P T"
    lines += " AO1 F DH AH0 W UH1 D AH0 N B R IH1 JH"
    (tmp_path / "words").write_text(lines.replace("|", "\r\n"), "utf-8-sig")
    found = rp.align(small, CLIP.audio, text="a young boy rest", dictionary=tmp_path / "words")
    assert "y ah ng" in labels(found.phones)
    assert found.words[2].confidence < found.words[1].confidence / 2


def test_phones_are_kept_as_given_and_a_repeated_one_shares_its_time(small):
    said = "sil ah y ah ng b oy oy jh ah m p t ao f dh ah w uh d ah n b r ih jh sil"
    found = rp.align(small, CLIP.audio, phones=said)
    assert (labels(found.phones), found.words) == (said, [])
    first, second = (end - start for start, end, _ in found.phones[6:8])
    assert first == pytest.approx(second, abs=0.02)
    with pytest.raises(ValueError, match="too short for the transcript's 27 phones"):
        rp.align(small, rp.Audio(CLIP.audio.samples[:800], RATE), phones=said)


def test_a_detectors_own_segments_score_perfectly_and_edits_are_counted(small, tmp_path):
    def scores(segments):
        rp.write_textgrid(tmp_path / "a.TextGrid", segments, CLIP.audio.duration)
        return rp.evaluate_detector(small, rp.corpus(tmp_path))

    shutil.copy(CLIP.path, tmp_path / "a.flac")
    found = small(CLIP.audio).segments
    same = scores(found)
    assert (same.phone_error_rate, same.boundary_f1) == (0, 1)
    assert {*same.precision.values(), *same.recall.values()} == {1}
    changed = scores([*found[:3], found[3]._replace(label="zh"), *found[4:]])
    assert changed.phone_error_rate == 1 / len(found)
    assert (changed.confusions["zh"], changed.recall["zh"]) == ({found[3].label: 1}, 0)
    assert scores(found[:10]).phone_error_rate == 0  # the rest is unlabelled


def test_text_is_read_as_people_write_it():
    text = "\u201cDon\u2019t,\u201d he said\u2014'twice' (sky-blue)\u2026 OK?"
    words = [word for word, _ in words_of(text, load_dictionary(None))]
    assert words == ["Don\u2019t", "he", "said", "twice", "sky", "blue", "OK"]
    with pytest.raises(ValueError, match=r"lacks these words: 1,000, &, zzq$"):
        words_of("1,000 cats & zzq, zzq", load_dictionary(None))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("1-2-3.txt", "Two\r\nwords"),
        ("1-2-3.LAB", "Two words"),
        ("1-2-3.txt", "0 3200 Two words"),
        ("1-2.trans.txt", "1-2-2 Others\n1-2-3 Two words\n"),
    ],
)
def test_transcripts_are_found(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert Transcripts()(tmp_path / "1-2-3.flac") == "Two words"
