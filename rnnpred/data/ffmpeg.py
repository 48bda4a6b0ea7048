"""Decoding through PyAV. It is slow to import, so callers import this module on first use."""

import re
from collections.abc import Iterator
from itertools import chain

import av
import numpy as np
from av.container import InputContainer
from av.error import FFmpegError, InvalidDataError
from av.stream import Disposition

from rnnpred.data.containers import HEADER_BYTES, XING_FRAME, Part
from rnnpred.data.integrity import DamageError, find_damage
from rnnpred.data.timeline import Block, Frames, align_to_timestamps

# No playlists, and no protocols with which a container could open another file or an address.
_SINGLE_FILE_OPTIONS = {
    "format_whitelist": "aac,asf,matroska,mov,mp3,nistsphere,ogg,wav",
    "protocol_whitelist": "none",
}
_TIMESTAMPED_FORMATS = ("asf", "matroska", "mov")
_MAX_PADDING_SECONDS = 0.1
_MIN_DELAY_SECONDS, _MAX_DELAY_SECONDS = 0.05, 60


def open_container(part: Part) -> InputContainer:
    """Open `part` for demuxing. Raise `DamageError` unless it has a decodable audio track."""
    part.seek(0)
    try:
        container = av.open(part, "r", container_options=_SINGLE_FILE_OPTIONS)
    except FFmpegError:
        raise DamageError from None
    tracks = container.streams.audio
    if tracks and tracks[0].cctx:
        return container
    with container:
        if not tracks:
            raise DamageError("it holds no audio track", "give a file with audio")
        raise DamageError("its audio codec is unknown", "export it as WAV where it was made")


def decode_with_ffmpeg(part: Part) -> Iterator[Block]:
    """Yield the first audio track of `part`, on the container's timeline if it has one."""
    with open_container(part) as container:
        blocks = _decode_track(container, part)
        has_timestamps = container.format.name.startswith(_TIMESTAMPED_FORMATS)
        yield from align_to_timestamps(blocks) if has_timestamps else blocks


def _decode_track(container: InputContainer, part: Part) -> Iterator[Block]:
    """Yield the decoded blocks, with timestamps relative to the timeline's origin."""
    packets, origin, duration = _demux_track(container, part), None, 0.0
    try:
        first_packet = next(packets)
        for frame in _decode_packets(container, chain([first_packet], packets)):
            timestamp = frame.time
            if timestamp is not None:
                if origin is None:
                    origin = _find_origin(container, first_packet, timestamp - duration)
                timestamp -= origin
            duration += frame.samples / frame.sample_rate
            yield Block(frame.sample_rate, _convert_to_float(frame), timestamp)
    except FFmpegError:
        raise DamageError from None
    if duration < _get_stated_duration(container, part) - _MAX_PADDING_SECONDS:
        raise DamageError


def _demux_track(container: InputContainer, part: Part) -> Iterator[av.Packet]:
    """Yield the packets before the first structural damage, and then raise `DamageError`."""
    track, damage_offset = container.streams.audio[0], find_damage(part)
    is_opus = track.cctx.name == "opus"
    for packet in container.demux(track):
        if is_opus and packet.size > 2 and not any(bytes(packet)):  # its decoder accepts zeros
            raise DamageError
        if damage_offset is not None and (packet.pos or 0) >= damage_offset:
            break
        yield packet
    if damage_offset is not None:
        raise DamageError


def _decode_packets(
    container: InputContainer, packets: Iterator[av.Packet]
) -> Iterator[av.AudioFrame]:
    track, is_mp3, has_failed = container.streams.audio[0], container.format.name == "mp3", False
    for packet in packets:
        # FFmpeg takes an ID3v1 tag at a join for a part of the next frame, and drops both.
        if is_mp3 and packet.size > 128 and bytes(packet).startswith(b"TAG"):
            packet = av.Packet(bytes(packet)[128:])
        try:
            frames = track.decode(packet)
        except InvalidDataError:
            if not is_mp3:  # an MP3 may end in tags, so it is damaged only if frames follow
                raise
            has_failed = True
            continue
        if frames and has_failed:
            raise DamageError
        yield from frames


def _find_origin(container: InputContainer, first_packet: av.Packet, audio_start: float) -> float:
    """Return the timestamp of time 0, given `audio_start`, that of the first decoded sample."""
    video_starts = [
        float(track.start_time * track.time_base)
        for track in container.streams.video
        if track.start_time is not None
        and track.time_base
        and not track.disposition & Disposition.attached_pic
    ]
    if video_starts:
        return min(audio_start, *video_starts)
    # `audio_start` would count the encoder's priming as a delay, so the packet decides. A smaller
    # delay is jitter, and a larger one is the clock of a broadcast that the file was cut from.
    delay = (first_packet.pts or 0) * first_packet.time_base
    return 0.0 if _MIN_DELAY_SECONDS < delay <= _MAX_DELAY_SECONDS else audio_start


def _get_stated_duration(container: InputContainer, part: Part) -> float:
    """Return the seconds of samples that the header counts, or 0 if it has no such count.

    Other formats' durations are estimates, or include priming and gaps.
    """
    track = container.streams.audio[0]
    has_xing = re.match(XING_FRAME, part.at(0, HEADER_BYTES), re.DOTALL)
    is_exact = has_xing or container.format.name in ("nistsphere", "ogg")
    return float((track.duration or 0) * (track.time_base or 0)) if is_exact else 0.0


def _convert_to_float(frame: av.AudioFrame) -> Frames:
    array = frame.to_ndarray()
    array = array.T if frame.format.is_planar else array.reshape(frame.samples, -1)
    if array.dtype.kind == "f":
        return array.astype(np.float32)
    return array.astype(np.float32) / 2 ** (8 * array.itemsize - 1) - (array.dtype.kind == "u")
