import os

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

import rnnpred as rp
from rnnpred.data.audio import AudioError, survey
from tests.signals import RATE, speech, tone, write

X = np.tile(speech(), 2)  # longer than one chunk


@pytest.mark.parametrize(
    ("name", "options", "tolerance"),
    [
        ("a.wav", {"subtype": "PCM_U8"}, 1e-2),
        ("a.wav", {"subtype": "PCM_16"}, 0),
        ("a.wav", {"subtype": "PCM_24"}, 0),
        ("a.wav", {"subtype": "PCM_32"}, 0),
        ("a.wav", {"subtype": "FLOAT"}, 0),
        ("a.wav", {"subtype": "DOUBLE"}, 0),
        ("a.wav", {"subtype": "ULAW"}, 2e-2),
        ("a.flac", {}, 0),
        ("a.htk", {"format": "HTK"}, 0),
        ("SA1.WAV", {"format": "NIST", "endian": "BIG"}, 0),
        ('=é "ü", 語.sph', {"format": "NIST"}, 0),
    ],
)
def test_every_format_gives_the_samples_that_were_saved(tmp_path, name, options, tolerance):
    audio = rp.load(write(tmp_path / name, X, **options))
    assert (audio.rate, audio.samples.dtype) == (RATE, np.float32)
    assert_allclose(audio.samples, X, atol=tolerance, rtol=0)


def test_an_mp3_read_in_chunks_is_the_mp3_read_whole(tmp_path, capfd):
    path = write(tmp_path / "a.mp3", X)
    chunks = np.concatenate(list(survey(path).chunks(1000)))
    assert not capfd.readouterr().err
    assert_allclose(chunks, soundfile.read(path)[0], atol=1e-6)


@pytest.mark.skipif(os.name == "nt", reason="Windows names are always Unicode")
def test_a_name_in_another_encoding_is_read(tmp_path):
    path = write(tmp_path / "a.wav", X).rename(tmp_path / os.fsdecode(b"caf\xe9.wav"))
    assert_array_equal(rp.load(path).samples, X)


@pytest.mark.parametrize(
    ("left", "right", "chosen"),
    [(X, -X, 0), (0 * X, X, 1), (0 * X + 0.9, X, 1)],
    ids=["opposed", "left-empty", "left-offset"],
)
def test_the_default_channel_holds_the_signal(tmp_path, left, right, chosen):
    path = write(tmp_path / "a.wav", np.stack([left, right], 1), subtype="FLOAT")
    audio = rp.load(path)
    assert (audio.channel, audio.channels) == (chosen, 2)
    assert_array_equal(audio.samples, X)
    assert_array_equal(rp.load(path, channel=1 - chosen).samples, (right, left)[chosen])
    with pytest.raises(AudioError, match="no channel 2; it has 0 to 1"):
        rp.load(path, channel=2)


@pytest.mark.parametrize("rate", [8000, 44_100, 48_000])
def test_the_rate_changes_only_when_asked(tmp_path, rate):
    path = write(tmp_path / "a.wav", np.cos(2 * np.pi * 440 * np.arange(rate) / rate) / 2, rate)
    assert (rp.load(path).rate, len(rp.load(path).samples)) == (rate, rate)
    assert_allclose(rp.load(path, rate=RATE).samples[500:-500], tone(1)[500:-500], atol=1e-3)


SHORTEN = (
    b"NIST_1A\n   1024\nchannel_count -i 1\nsample_rate -i 16000\nsample_n_bytes -i 2\n"
    b"sample_count -i 99\nsample_byte_format -s2 01\n"
    b"sample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
).ljust(1024) + b"ajkg" * 50


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.wav", lambda path: path.write_bytes(b""), "empty"),
        ("a.wav", lambda path: path.write_text("words\n" * 99), "not a recognised audio format"),
        ("a.mp3", lambda path: path.write_text("words\n" * 99), "not a recognised audio format"),
        ("a.raw", lambda path: np.int16(X * 9000).tofile(path), "headerless.*sox"),
        ("a.wav", lambda path: np.int16(X[9000:] * 9000).tofile(path), "headerless.*sox"),
        ("a.sph", lambda path: path.write_bytes(SHORTEN), "cut short or damaged"),
        ("a.wav", lambda path: write(path, X[:0]), "no samples"),
        ("a.wav", lambda path: write(path, [*X, np.nan], subtype="FLOAT"), "NaN"),
        ("a.wav", lambda path: write(path, [*X, np.inf], subtype="FLOAT"), "infinite"),
        ("a.flac", lambda path: os.truncate(write(path, X), 30_000), "cannot be read"),
    ],
)
def test_a_bad_file_gives_one_line_with_its_name_and_the_cause(tmp_path, name, make, cause):
    make(tmp_path / name)
    with pytest.raises(AudioError, match=f"{name}: .*{cause}") as caught:
        rp.load(tmp_path / name)
    assert "\n" not in str(caught.value)


def test_a_missing_file_is_the_usual_error(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"gone\.wav"):
        rp.load(tmp_path / "gone.wav")


def test_files_from_other_projects_are_read_or_refused(real_data):
    refused = set()
    for utterance in rp.corpus(real_data / "formats"):
        try:
            audio = utterance.audio
        except AudioError:
            refused.add(utterance.path.name)
            continue
        plain = utterance.path.parent / "expected/123_1pcle.wav"
        is_shorten = utterance.path.name == "123_1pcle_shn.sph"
        expected, rate = soundfile.read(plain if is_shorten else utterance.path, always_2d=True)
        assert audio.rate == rate
        assert_allclose(audio.samples, expected[:, audio.channel], atol=1e-5)
    assert refused == {"goforward.raw", "ch_track.htk"}
