"""Audio and video containers with chosen timestamps, encoded by PyAV."""

import io
import struct
from fractions import Fraction

import av
import numpy as np
import scipy.signal


def make_noise(seconds, rate, seed=0):
    """Return low-pass noise, which survives any codec and has one correlation peak."""
    noise = np.random.default_rng(seed).normal(0, 0.2, int(seconds * rate))
    return np.float32(scipy.signal.lfilter(*scipy.signal.butter(4, 1500, fs=rate), noise))


def find_start(samples, excerpt, rate):
    """Return the time in seconds at which `excerpt` occurs in `samples`."""
    return np.argmax(scipy.signal.correlate(samples, excerpt, "valid", "fft")) / rate


def encode(samples, container, codec, rate, shift=None, video_start=None, **options):
    """Return a file's bytes. `shift(time)` gives the seconds to add to a packet's timestamp."""
    memory = io.BytesIO()
    with av.open(memory, "w", container, options=options) as file:
        track = file.add_stream(codec, rate, layout="mono")
        track.cctx.bit_rate = 32_000
        packets = [] if video_start is None else encode_video(file, video_start)
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate, frame.pts = rate, 0
        previous = -np.inf
        for packet in [*track.encode(frame), *track.encode(None)]:
            if shift:
                ticks = round(shift(float(packet.pts * packet.time_base)) / packet.time_base)
                packet.pts = packet.dts = previous = max(packet.pts + ticks, previous + 1)
            packets.append(packet)
        file.mux(sorted(packets, key=lambda packet: packet.pts * packet.time_base))
    return memory.getvalue()


def encode_video(file, start):
    """Add a video track to `file`, and return its packets: one second from `start` on."""
    track = file.add_stream("libvpx" if file.format.name == "webm" else "mpeg4", 10)
    track.cctx.width = track.cctx.height = 16
    packets = []
    for index in range(10):
        frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), "rgb24")
        frame.pts, frame.time_base = 10 * start + index, Fraction(1, 10)
        packets += track.encode(frame)
    return [*packets, *track.encode(None)]


def encode_like_itunes(samples, rate):
    """Return an M4A that states its 2112 samples of priming in `iTunSMPB`, with no edit list."""

    def make_box(name, content):
        return struct.pack(">I4s", len(content) + 8, name) + content

    padding = -(2112 + len(samples)) % 1024
    padded = np.pad(samples, (2112 - 1024, padding))
    content = encode(padded, "ipod", "aac", rate, use_editlist="0")
    value = b" 00000000 %08X %08X %016X" % (2112, padding, len(samples))
    fields = {
        b"mean": bytes(4) + b"com.apple.iTunes",
        b"name": bytes(4) + b"iTunSMPB",
        b"data": struct.pack(">II", 1, 0) + value,
    }
    item = make_box(b"----", b"".join(make_box(*field) for field in fields.items()))
    handler = make_box(b"hdlr", bytes(8) + b"mdirappl" + bytes(9))
    tags = make_box(b"udta", make_box(b"meta", bytes(4) + handler + make_box(b"ilst", item)))
    media, _, movie = content.rpartition(b"moov")
    return media[:-4] + make_box(b"moov", movie + tags)
