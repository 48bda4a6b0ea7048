"""Checksums that tell an unmodified output from one that was edited afterwards.

A format with metadata embeds its own checksum. JSON, CSV and the like have no field for one, so
theirs is in a hidden sidecar file.
"""

import hashlib
import json
import os
import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

_PREFIX, _DIGEST_LENGTH = ", SHA-256 ", 64
PLACEHOLDER = _PREFIX + "0" * _DIGEST_LENGTH
"""A writer ends a metadata field with this, and `embed_checksum` fills it in."""
CHECKSUM_PATTERN = rb"%b([0-9a-f]{%d})" % (_PREFIX.encode(), _DIGEST_LENGTH)

_HEAD_BYTES, _TAIL_BYTES, _CRC_BYTES = 4096, 2**20, 4


def read_head(path: Path) -> bytes:
    """Return the start of a file, where most formats keep their metadata."""
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def read_tail(path: Path) -> bytes:
    """Return the end of a file, where a PDF keeps its metadata."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        return file.read()


def compute_checksum(path: Path) -> str:
    """Return the SHA-256 of a file in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def embed_checksum(path: Path) -> None:
    """Fill in the file's `PLACEHOLDER`, if it has one."""
    if (offset := _find_digest(path)) is None:
        return
    head = read_head(path)
    with path.open("r+b") as file:
        digest = _hash_around_digest(file, offset)
        file.seek(offset)
        file.write(digest)
        if head.startswith(b"\x89PNG"):  # a chunk ends in the CRC of its type and content
            chunk = head[head.rindex(b"tEXt", 0, offset) : offset] + digest
            file.write(zlib.crc32(chunk).to_bytes(_CRC_BYTES))


def has_invalid_checksum(path: Path) -> bool:
    """Return whether the file embeds a checksum that its content does not match."""
    if (offset := _find_digest(path)) is None:
        return False
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(_DIGEST_LENGTH) != _hash_around_digest(file, offset)


def get_sidecar_path(path: Path) -> Path:
    """Return the path of the file's sidecar, which lies beside the target of a symbolic link."""
    target = Path(os.path.realpath(path))
    return target.with_name(f".{target.name}.rnnpred")


def read_sidecar(path: Path) -> dict[str, str]:
    """Return the provenance of each recorded version of the file by checksum, the latest last."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(get_sidecar_path(path).read_bytes()))
    return {}


def is_recorded(path: Path) -> bool:
    """Return whether the file's content is a version that its sidecar records."""
    versions = read_sidecar(path)
    return bool(versions) and compute_checksum(path) in versions


def _find_digest(path: Path) -> int | None:
    """Return the offset of the embedded digest, or `None` if there is none."""
    metadata, start = read_head(path), 0
    if metadata.startswith(b"%PDF"):
        metadata = read_tail(path)
        start = path.stat().st_size - len(metadata)
    match = re.search(CHECKSUM_PATTERN, metadata)
    return start + match.start(1) if match else None


def _hash_around_digest(file: BinaryIO, offset: int) -> bytes:
    """Hash all but the digest at `offset` and the CRC that follows it in a PNG."""
    file.seek(0)
    digest = hashlib.sha256(file.read(offset))
    file.seek(_DIGEST_LENGTH + _CRC_BYTES, os.SEEK_CUR)
    while chunk := file.read(2**20):
        digest.update(chunk)
    return digest.hexdigest().encode()
