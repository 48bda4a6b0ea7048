"""Structural checks for the damage that decoders skip without an error.

After a truncated or zeroed region, a demuxer stops or resynchronizes. Its output then looks like a
shorter recording, or like a gap in the timestamps, and only the container's structure differs.
"""

import io
import re
import zlib

from rnnpred.data.containers import (
    ASF,
    HEADER_BYTES,
    MATROSKA,
    MP4,
    QUICKTIME,
    WAV,
    Part,
    find_pattern,
    read_chunk_header,
)

_UNSTATED_SIZE = 0x7F000000  # writers to a pipe claim about 2 or 4 GB
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))

_SEGMENT, _CLUSTER, _CUES = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75", b"\x1c\x53\xbb\x6b"
_BLOCK_GROUP, _BLOCKS = b"\xa0", (b"\xa1", b"\xa3")

_ASF_FILE_PROPERTIES = b"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11"
_ASF_TRAILERS = (b"$E", b"\x90\x08\x00\x33", b"\xd3\x29\xe2\xd6")  # end of stream, and two indexes


class DamageError(Exception):
    """A stream cannot be decoded any further. The reader adds the path and the time."""

    def __init__(
        self,
        cause: str = "it is cut short or damaged",
        remedy: str = "`ffmpeg -i IN -af aresample=async=1:first_pts=0 OUT.wav` saves what can be "
        "read of it",
    ):
        super().__init__(cause, remedy)
        self.cause, self.remedy = cause, remedy


def find_damage(part: Part) -> int | None:
    """Return the byte offset of the first invalid or missing structure, or `None` if intact."""
    header = part.at(0, HEADER_BYTES)
    for signature, find in (
        (WAV, _find_wav_damage),
        (b"OggS", _find_ogg_damage),
        (MATROSKA, _find_matroska_damage),
        (MP4 + b"|" + QUICKTIME, _find_mp4_damage),
        (ASF, _find_asf_damage),
    ):
        if re.match(signature, header, re.DOTALL):
            return find(part)
    return None


def is_truncated(stated_size: int, actual_size: int) -> bool:
    """Return whether `stated_size` is no placeholder, and exceeds `actual_size` beyond padding."""
    return actual_size + HEADER_BYTES < stated_size < _UNSTATED_SIZE


def count_wav_bytes(part: Part) -> tuple[int, int]:
    """Return the sample bytes that a WAV header counts, and the unaccounted bytes after them."""
    start, size = _find_wav_data(part) or (0, part.size)
    end = start + size + size % 2
    remainder, (name, length) = part.size - end, read_chunk_header(part, end)
    is_chunk = re.match(rb"[\w ]{4}", name) and length < remainder
    is_metadata = is_chunk or name[:3] in (b"ID3", b"TAG")
    # Many writers pad a finished file, or miscount by a few bytes.
    return size, 0 if is_metadata or remainder <= (4096 if size else 0) else remainder


def _find_wav_data(part: Part) -> tuple[int, int] | None:
    """Return the offset and the stated size of a WAV file's `data` chunk."""
    if not re.match(WAV, part.at(0, offset := 12), re.DOTALL):
        return None
    while (chunk := read_chunk_header(part, offset))[0].strip(b"\0"):
        if chunk[0] == b"data":
            return offset + 8, chunk[1]
        offset += 8 + chunk[1] + chunk[1] % 2
    return None


def _find_wav_damage(part: Part) -> int | None:
    start, size = _find_wav_data(part) or (0, 0)
    return part.size if is_truncated(size, part.size - start) else None


def _find_ogg_damage(part: Part) -> int | None:
    offset = 0
    while (header := part.at(offset, 27 + 255).ljust(27, b"\0")).startswith(b"OggS"):
        page = part.at(offset, 27 + header[26] + sum(header[27 : 27 + header[26]]))
        if _compute_ogg_checksum(page) != header[22:26]:
            return offset
        offset += len(page)
    return offset if find_pattern(b"OggS", part, offset) < part.size else None


def _compute_ogg_checksum(page: bytes) -> bytes:
    """Ogg's CRC is zlib's with the bits of each byte reversed, and with no inversions."""
    blanked = (page[:22] + bytes(4) + page[26:]).translate(_REVERSED_BITS)
    return (zlib.crc32(blanked, 0xFFFFFFFF) ^ 0xFFFFFFFF).to_bytes(4).translate(_REVERSED_BITS)


def _find_matroska_damage(part: Part) -> int | None:
    """Walk the EBML elements down to the blocks. A live stream's parents have no stated size."""
    offset, end, stated_end = 0, part.size, 0
    while offset < end:
        header = part.at(offset, 13).ljust(13, b"\0")
        # An ID or a size is one byte longer than its count of leading zero bits.
        id_length = 9 - header[0].bit_length()
        size_length = 9 - header[id_length].bit_length()
        if id_length > 4 or size_length > 8:
            return offset
        element_id, header_length = header[:id_length], id_length + size_length
        unknown_size = 2 ** (7 * size_length) - 1
        size = int.from_bytes(header[id_length:header_length]) & unknown_size
        element_end = offset + header_length + size
        if element_id in (_SEGMENT, _CLUSTER, _BLOCK_GROUP):
            if size != unknown_size:
                stated_end = max(stated_end, element_end)
                end = min(end, element_end) if element_id == _SEGMENT else end
            offset += header_length
        elif element_end > part.size:
            return None if element_id == _CUES else offset  # the seek index holds no audio
        elif element_id in _BLOCKS and not header[header_length]:  # no track number
            return offset
        else:
            offset = element_end
    return offset if offset < stated_end else None


def _find_mp4_damage(part: Part) -> int | None:
    """Walk the top-level boxes. Only a fragmented file needs those after `moov` and `mdat`."""
    offset, is_fragmented = 0, False
    while offset < part.size:
        header = part.at(offset, 16)
        size, name = int.from_bytes(header[:4]), header[4:8]
        # A size of 1 means that 64 bits follow, and 0 means "to the end of the file".
        size = int.from_bytes(header[8:]) if size == 1 else size or part.size - offset
        is_fragmented |= name == b"moof"
        if size < 8 or not re.fullmatch(rb"[\w ]{4}", name):
            return offset if is_fragmented else None
        offset += size
        if name == b"moof" and part.at(offset + 4, 4) in (b"", bytes(4)):
            return offset
        if name == b"mdat" and offset > part.size:
            return part.size
    return None


def _find_asf_damage(part: Part) -> int | None:
    """Walk the fixed-size data packets. A broadcast does not state their count."""

    def read_integer(offset: int, length: int) -> int:
        return int.from_bytes(part.at(offset, length), "little")

    data_object, properties = read_integer(16, 8), find_pattern(_ASF_FILE_PROPERTIES, part, 0)
    is_broadcast, packet_size = (
        read_integer(properties + 88, 1) & 1,
        read_integer(properties + 96, 4),
    )
    if not 0 < packet_size <= part.size:
        return 0
    packet_count = 0 if is_broadcast else read_integer(data_object + 40, 8)
    start = data_object + 50
    end = start + packet_count * packet_size if packet_count else part.size
    for offset in range(start, end, packet_size):
        packet = part.at(offset, packet_size)
        if not packet_count and packet.startswith(_ASF_TRAILERS):
            break
        if len(packet) < packet_size or not _is_valid_asf_packet(packet):
            return offset
    return None


def _is_valid_asf_packet(packet: bytes) -> bool:
    """Return whether every payload in `packet` has a stream number and a length."""
    stream = io.BytesIO(packet)

    def read_field(length_type: int = 1) -> int:
        return int.from_bytes(stream.read((0, 1, 2, 4)[length_type & 3]), "little")

    if packet[0] & 0x80:  # error correction data
        stream.seek(1 + (packet[0] & 0x0F))
    packet_flags, field_types = read_field(), read_field()
    for shift in (5, 1, 3):  # packet length, sequence and padding length
        read_field(packet_flags >> shift)
    stream.read(6)  # send time and duration
    if not packet_flags & 1:  # a single payload
        return bool(field_types and read_field())
    payload_flags = read_field()
    for _ in range(payload_flags & 0x3F):
        stream_number = read_field()
        for shift in (4, 2):  # media object number, and offset into it
            read_field(field_types >> shift)
        stream.read(read_field(field_types))  # replicated data
        if not (stream.read(read_field(payload_flags >> 6)) and stream_number):
            return False
    return bool(payload_flags)
