"""A file is read whole, or refused with the cause. It is never cut short in silence."""

import io
import struct
import subprocess
import sys

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rnnpred as rp
from rnnpred.data.audio import AudioError, survey
from tests.signals import RATE, speech, tone, write

X = speech()[:32_000]
Y = np.float32(tone(1))


def by_ffmpeg(x, container, codec, rate=RATE):
    memory, x = io.BytesIO(), np.float32(x).reshape(len(x), -1)
    layout = ("mono", "stereo")[x.shape[1] - 1]
    with av.open(memory, "w", container) as file:
        track = file.add_stream(codec, rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(x.reshape(1, -1), "flt", layout)
        frame.sample_rate, frame.pts = rate, 0
        file.mux([*track.encode(frame), *track.encode(None)])
    return memory.getvalue()


@pytest.fixture
def encoded(tmp_path):
    def encode(kind, x, rate=RATE):
        if kind == "mp4":
            return by_ffmpeg(x, "mp4", "aac", rate)
        if kind == "tagged MP3":
            return b"ID3\4\0\0\0\0\0\x0cTIT2\0\0\0\2\0\0\0a" + encode("MP3", x, rate)
        container, _, subtype = kind.partition("/")
        return write(
            tmp_path / "e", x, rate, format=container, subtype=subtype or None
        ).read_bytes()

    return encode


@pytest.fixture
def loaded(tmp_path):
    def load(content):
        (tmp_path / "a.wav").write_bytes(content)  # the suffix decides nothing
        return rp.load(tmp_path / "a.wav")

    return load


KINDS = ["tagged MP3", "MP3", "mp4", "FLAC", "OGG/VORBIS", "OGG/OPUS", "WAV", "NIST"]


@pytest.mark.parametrize("kind", KINDS)
def test_joined_files_give_the_samples_of_each_without_padding(kind, encoded, loaded, capfd):
    first, second = encoded(kind, X), encoded(kind, Y)
    expected = np.concatenate([loaded(first).samples, loaded(second).samples])
    joined = loaded(first + second)
    assert (joined.rate, len(joined.samples)) == (RATE, len(X) + len(Y))
    assert_array_equal(joined.samples, expected)
    assert np.corrcoef(joined.samples, np.concatenate([X, Y]))[0, 1] > 0.98
    assert not capfd.readouterr().err


@pytest.mark.parametrize("kind", ["tagged MP3", "FLAC", "OGG/VORBIS"])
def test_a_change_of_rate_or_channels_is_refused(kind, encoded, loaded):
    with pytest.raises(AudioError, match=r"from 16000 to 8000 Hz after 2\.00 s"):
        loaded(encoded(kind, X) + encoded(kind, Y, 8000))
    with pytest.raises(AudioError, match="from 1 to 2 channels"):
        loaded(encoded(kind, X) + encoded(kind, np.stack([Y, Y], 1)))


@pytest.mark.parametrize("kind", [*KINDS, "AIFF", "AU", "W64", "RF64"])
def test_a_file_that_was_cut_short_is_refused(kind, encoded, loaded):
    content = encoded(kind, X)
    with pytest.raises(AudioError, match=r"cut short|lost sync"):
        loaded(content[: len(content) * 4 // 5])


def test_an_ogg_stream_with_a_broken_page_is_refused(encoded, loaded):
    content = bytearray(encoded("OGG/OPUS", X))
    content[-100] ^= 1
    with pytest.raises(AudioError, match="damaged"):
        loaded(content)


def test_mp3_in_a_wav_file_is_read_unless_it_was_cut_short(loaded):
    content = by_ffmpeg(Y, "wav", "mp3")
    assert np.corrcoef(loaded(content).samples[1105:][: len(Y)], Y)[0, 1] > 0.98
    with pytest.raises(AudioError, match="cut short"):
        loaded(content[: len(content) // 2])


def test_an_mp3_of_variable_rate_that_states_no_length_is_read_whole(tmp_path, loaded):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, RATE)
    x = np.concatenate([noise, np.zeros(3 * RATE), Y])
    content = write(
        tmp_path / "a.mp3", x, bitrate_mode="VARIABLE", compression_level=0
    ).read_bytes()
    bare = content[content.index(content[:2], 100) :]
    assert b"Xing" in content
    assert b"Xing" not in bare
    samples, delay = loaded(bare).samples, 1105
    assert_allclose(samples[delay:][: len(x)], loaded(content).samples, atol=1e-6)
    tag = b"TAG".ljust(128)
    assert len(loaded(bare + tag + bare + tag).samples) == 2 * len(samples)


def test_tags_are_passed_over_whatever_they_hold(encoded, loaded):
    content = encoded("MP3", X)
    tag = b"ID3\3\0\0\0\0\x10\0" + (b"TIT2caf\xe9" + content).ljust(2048)[:2048]
    tagged = tag + content + b"APETAGEX".ljust(300) + b"TAG".ljust(128)
    assert_array_equal(loaded(tagged).samples, loaded(content).samples)


def test_stereo_from_ffmpeg_comes_in_chunks_of_the_size_asked(tmp_path):
    (tmp_path / "a.m4a").write_bytes(by_ffmpeg(np.stack([X / 8, X], 1), "mp4", "alac"))
    recording = survey(tmp_path / "a.m4a")
    chunks = list(recording.chunks(3000))
    assert (recording.channel, list(map(len, chunks))) == (1, [3000] * 10 + [2000])
    assert_allclose(np.concatenate(chunks), X, atol=1e-6)


def with_sizes(wav, riff, data):
    return wav[:4] + struct.pack("<I", riff) + wav[8:40] + struct.pack("<I", data) + wav[44:]


@pytest.mark.parametrize(
    "sizes", [(0, 0), (8, 0), (36, 0), (2**32 - 1,) * 2, (0x7FFFF024, 0x7FFFF000)]
)
def test_a_wav_whose_header_was_never_finished_is_read_whole(sizes, encoded, loaded):
    assert_array_equal(loaded(with_sizes(encoded("WAV", X), *sizes)).samples, X)


def test_a_wav_header_that_counts_only_the_start_is_refused(encoded, loaded):
    wav = encoded("WAV", X)
    assert_array_equal(loaded(with_sizes(wav, 10**6, 2 * len(X))).samples, X)
    with pytest.raises(AudioError, match="unfinished, for it leaves out 62,000 bytes"):
        loaded(with_sizes(wav, 2036, 2000))
    assert_array_equal(loaded(wav + b"LIST" + struct.pack("<I", 9000) + bytes(9000)).samples, X)


def test_an_impossible_rate_is_refused_with_the_limit(encoded, loaded):
    wav = encoded("WAV", X)
    with pytest.raises(AudioError, match="2,000,000,000 Hz; the limit is 1,000,000"):
        loaded(wav[:24] + struct.pack("<I", 2 * 10**9) + wav[28:])


@pytest.mark.parametrize(
    "text", ["ffconcat version 1.0\nfile b.mp3\n", "#EXTM3U\n#EXTINF:2,\nb.mp3\n#EXT-X-ENDLIST\n"]
)
def test_a_playlist_is_not_followed(text, tmp_path, monkeypatch, loaded):
    monkeypatch.chdir(write(tmp_path / "b.mp3", X).parent)
    with pytest.raises(AudioError, match="not a recognised audio format"):
        loaded(text.encode())


@pytest.mark.slow
def test_reading_flac_does_not_import_pyav():
    code = "import sys, rnnpred as rp; rp.demo_corpus()[0].audio; assert 'av' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
