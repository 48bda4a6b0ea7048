"""Samples lie on the container's timeline, and damage is never mistaken for a gap."""

import io
import os
import re
import tracemalloc

import av
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rnnpred as rp
from rnnpred.data.audio import AudioError, survey
from rnnpred.data.timeline import Block, align_to_timestamps
from tests.data.media import encode, encode_like_itunes, encode_video, find_start, make_noise

FORMATS = [
    ("matroska", "aac", 44_100),
    ("matroska", "libmp3lame", 8000),
    ("matroska", "flac", 16_000),
    ("webm", "libopus", 48_000),
    ("mp4", "aac", 16_000),
    ("mov", "aac", 8000),
]


@pytest.fixture
def load_bytes(tmp_path):
    def load(content):
        (tmp_path / "a.bin").write_bytes(content)
        return rp.load(tmp_path / "a.bin")

    return load


def measure_delays(audio, source):
    """Return how much later than in `source` its first and its fourth second are in `audio`."""
    rate = audio.rate
    return [
        find_start(audio.samples, source[int(start * rate) :][: rate // 2], rate) - start
        for start in (0.25, 3.25)
    ]


@pytest.mark.parametrize(("container", "codec", "rate"), [*FORMATS, ("asf", "wmav2", 16_000)])
@pytest.mark.parametrize(("video_start", "delay"), [(0, 0.3), (0, 75), (100, 2)])
def test_late_audio_is_on_the_video_timeline(
    load_bytes, container, codec, rate, video_start, delay
):
    source = make_noise(4, rate)
    content = encode(source, container, codec, rate, lambda _: video_start + delay, video_start)
    audio = load_bytes(content)
    assert measure_delays(audio, source) == pytest.approx([delay] * 2, abs=0.002)
    assert not audio.samples[: int((delay - 0.15) * rate)].any()


@pytest.mark.parametrize(("start", "expected"), [(2, 2), (7200, 0)], ids=["delay", "broadcast"])
def test_audio_only_file_keeps_a_delay_but_not_a_broadcast_clock(load_bytes, start, expected):
    source = make_noise(4, 16_000)
    audio = load_bytes(encode(source, "matroska", "flac", 16_000, lambda _: start))
    assert measure_delays(audio, source) == [expected] * 2


@pytest.mark.parametrize(("container", "codec", "rate"), FORMATS)
@pytest.mark.parametrize("step", [0.02, 2, -0.3])
def test_gap_or_overlap_moves_later_samples(load_bytes, container, codec, rate, step):
    source = make_noise(4, rate)
    audio = load_bytes(encode(source, container, codec, rate, lambda time: step * (time > 2)))
    assert measure_delays(audio, source) == pytest.approx([0, step], abs=0.002)
    assert np.sum(audio.samples == 0) >= (step - 0.002) * rate


def test_many_gaps_accumulate_no_rounding_error(load_bytes):
    source = make_noise(4, 44_100)
    content = encode(source, "matroska", "aac", 44_100, lambda t: np.clip(t, 0.9, 3) // 0.05 * 0.03)
    first, last = measure_delays(load_bytes(content), source)
    assert last - first == pytest.approx((3 // 0.05 - 0.9 // 0.05) * 0.03, abs=0.002)


@pytest.mark.parametrize(("container", "codec", "rate"), FORMATS)
def test_jitter_and_drift_change_no_sample(load_bytes, container, codec, rate):
    source, random = make_noise(4, rate), np.random.default_rng(0)
    expected = load_bytes(encode(source, container, codec, rate)).samples[: len(source)]
    for shift in lambda t: random.uniform(-0.009, 0.009) * (t > 0), lambda t: 0.01 * max(t, 0):
        actual = load_bytes(encode(source, container, codec, rate, shift)).samples
        assert_array_equal(actual[: len(source)], expected)


@pytest.mark.parametrize(
    "offsets",
    [
        np.r_[0, np.random.default_rng(0).uniform(-0.05, 0.05, 5000)],
        np.r_[np.zeros(100), np.linspace(0.3, 0, 16), np.zeros(100)],
        np.r_[np.zeros(100), 1e6, np.zeros(100)],
        np.r_[np.zeros(7), np.full(100, -0.016)],
    ],
    ids=["jitter", "stall", "outlier", "first-lace"],
)
def test_transient_offsets_change_no_sample(offsets):
    frames = np.ones((160, 1), np.float32)
    blocks = [Block(8000, frames, 0.02 * i + offset) for i, offset in enumerate(offsets)]
    assert [len(block.frames) for block in align_to_timestamps(blocks)] == [160] * len(blocks)


@pytest.mark.parametrize(
    ("shift", "cause"),
    [
        (lambda time: 1e6 * (time > 2), r"jump by 1,000,000 s after 2\.0.* at most 1800 s"),
        (lambda time: -1.5 * (time > 2), "overlap by more than 1 s"),
    ],
)
def test_absurd_timestamp_is_refused_before_allocation(load_bytes, shift, cause):
    content = encode(make_noise(4, 48_000), "webm", "libopus", 48_000, shift)
    tracemalloc.start()
    try:
        with pytest.raises(AudioError, match=f"a.bin: its timestamps {cause}"):
            load_bytes(content)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def test_survey_streams_the_same_timeline_as_load(load_bytes, tmp_path):
    content = encode(make_noise(4, 8000), "mp4", "aac", 8000, lambda time: 20 * (time > 2))
    expected = load_bytes(content).samples
    assert_array_equal(np.concatenate([*survey(tmp_path / "a.bin").chunks(999)]), expected)


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100])
def test_itunes_priming_is_removed(load_bytes, rate):
    source = make_noise(4, rate)
    audio = load_bytes(encode_like_itunes(source, rate))
    assert (len(audio.samples), measure_delays(audio, source)) == (len(source), [0, 0])


@pytest.mark.parametrize("codec", ["aac", "libmp3lame"])
def test_matroska_at_8_khz_is_read(load_bytes, codec):
    source = make_noise(4, 8000)
    assert measure_delays(load_bytes(encode(source, "matroska", codec, 8000)), source) == [0, 0]


def test_quicktime_without_ftyp_is_read(load_bytes):
    content = encode(make_noise(1, 8000), "mov", "aac", 8000)
    size = int.from_bytes(content[:4])
    without_ftyp = content[:4] + b"wide" + bytes(size - 8) + content[size:]
    assert_array_equal(load_bytes(without_ftyp).samples, load_bytes(content).samples)


@pytest.mark.parametrize(
    ("container", "codec", "options"),
    [
        ("asf", "wmav2", {}),
        ("webm", "libopus", {"live": "1"}),
        ("webm", "libopus", {}),
        ("mp4", "libopus", {"movflags": "empty_moov", "frag_duration": "500000"}),
    ],
)
@pytest.mark.parametrize("damage", ["truncated", "zeroed", "zeroed-tail"])
def test_damage_is_refused_with_its_time(load_bytes, container, codec, options, damage):
    content = encode(make_noise(8, 48_000), container, codec, 48_000, **options)
    assert load_bytes(content).duration == pytest.approx(8, abs=0.05)
    middle = len(content) // 2
    tail = {
        "truncated": b"",
        "zeroed": bytes(500) + content[middle + 500 :],
        "zeroed-tail": bytes(len(content) - middle),
    }[damage]
    with pytest.raises(AudioError, match=r"a\.bin: it is cut short or damaged after") as caught:
        load_bytes(content[:middle] + tail)
    assert 3 < float(re.findall(r"after (\S+) s", str(caught.value))[0]) < 4.5


def test_video_without_audio_is_refused(load_bytes):
    memory = io.BytesIO()
    with av.open(memory, "w", "mp4") as file:
        file.mux(encode_video(file, 0))
    with pytest.raises(AudioError, match="no audio track"):
        load_bytes(memory.getvalue())


def test_unknown_codec_is_refused(load_bytes):
    content = encode(make_noise(1, 8000), "matroska", "aac", 8000)
    with pytest.raises(AudioError, match="codec is unknown"):
        load_bytes(content.replace(b"A_AAC", b"A_XYZ"))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_pipe_is_refused_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "a.wav")
    for read in rp.load, rp.corpus, lambda path: rp.corpus(path.parent)[0].audio:
        with pytest.raises(ValueError, match=r"a\.wav: a pipe or device"):
            read(tmp_path / "a.wav")
