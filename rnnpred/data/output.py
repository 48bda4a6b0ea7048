"""Writing files so that a mistake or a crash loses nothing."""

import errno
import json
import os
import stat
import sys
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import soundfile

from rnnpred.data.checksums import compute_checksum, embed_checksum, get_sidecar_path, read_sidecar
from rnnpred.data.decoding import native_name
from rnnpred.data.kinds import DECODED_MARK, MARK, Kind, is_modified, kind_of, needs_sidecar
from rnnpred.data.layout import AUDIO_SUFFIXES, LABEL_SUFFIXES, folded

FIGURE_SUFFIXES = (".png", ".pdf", ".svg")
KNOWN_SUFFIXES = (
    *(*AUDIO_SUFFIXES, *FIGURE_SUFFIXES, *LABEL_SUFFIXES),
    *(".json", ".jsonl", ".yaml", ".yml", ".xml", ".html", ".md", ".docx", ".zip", ".gz"),
    *(".csv", ".tsv", ".xls", ".xlsx", ".ods", ".parquet", ".nc", ".h5", ".npy", ".npz", ".mat"),
    *(".feather", ".pkl", ".pickle", ".zarr", ".tex"),
    *(".srt", ".vtt", ".ass", ".ssa", ".sbv", ".lrc", ".ttml", ".eaf", ".trs", ".stm", ".rttm"),
)
"""The suffixes that promise a particular format."""
_WAV_SAMPLES = 10**9  # 4 GB of float32, as much as a WAV header can count


class OccupiedError(ValueError):
    """An output's path holds a file of a kind that the output may not replace."""

    def __init__(self, path: Path, kind: Kind):
        super().__init__(path, kind)
        self.kind = kind

    def __str__(self) -> str:
        return f"{self.args[0]}: holds {self.kind.value}, so it will not be overwritten"


class ModifiedError(OccupiedError):
    """An output's path holds an earlier output of the same kind that may have been edited."""

    def __str__(self) -> str:
        cause = "that was edited or whose checksum is missing"
        return f"{self.args[0]}: is an earlier output {cause}, so it will not be overwritten"


def check_outputs(
    outputs: Iterable[Path], inputs: Iterable[Path], replaces: Collection[Kind], force: bool = False
) -> None:
    """Before any work, refuse outputs that cannot be written, coincide, or would cost data.

    Args:
        outputs: The files to be written.
        inputs: The files to be read, which are never replaced.
        replaces: What an output's path may hold already. It may always hold an empty file.
        force: Whether a file of those kinds is replaced even if it was edited.
    """
    sources = {identify_file(path) for path in inputs if os.path.exists(path)}
    taken = set()
    for path in outputs:
        target = _target(path)
        if target.is_dir():
            raise ValueError(f"{path}: is a folder, so it cannot be written as a file")
        if target.exists():
            if identify_file(target) in sources:
                raise ValueError(f"{path}: is also an input, so it will not be overwritten")
            # A rename ignores the file's own permissions, and would replace a device too.
            if not (target.is_file() and os.access(target, os.W_OK)):
                cause = "is read-only or no ordinary file, so it cannot be replaced"
                raise ValueError(f"{path}: {cause}")
            if target.stat().st_size:
                if (kind := kind_of(target)) not in replaces:
                    raise OccupiedError(path, kind)
                if not force and is_modified(target, kind):
                    raise ModifiedError(path, kind)
        above = next(folder for folder in target.parents if folder.exists())
        if not (above.is_dir() and os.access(above, os.W_OK)):
            raise ValueError(f"{path}: cannot be written, for {above} is not a writable folder")
        if target in taken:
            raise ValueError(f"{path}: two results would be written to this one file")
        taken.add(target)


@contextmanager
def replacing(path: Path, provenance: str | None = None) -> Iterator[Path]:
    """Yield a temporary file, which gets its checksum and replaces `path` if the block succeeds.

    Args:
        path: The output.
        provenance: Identifies what the content was computed from. It is stored in a sidecar.
    """
    target = _target(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    earlier = target.stat() if target.exists() else None
    try:
        # It is never less private than the earlier file.
        temporary_path.touch(0o666 if earlier is None else 0o600)
        yield temporary_path
        embed_checksum(temporary_path)
        _flush_to_disk(temporary_path)  # or a power cut could leave the name on an empty file
        if provenance is not None or needs_sidecar(target):
            _write_sidecar(target, {compute_checksum(temporary_path): provenance or ""})
        if earlier is not None:
            _copy_access(earlier, temporary_path)
        temporary_path.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, temporary_path, str(temporary_path)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            temporary_path.unlink()


@contextmanager
def wav_writer(
    path: Path, rate: int, length: int, decoded: bool = False
) -> Iterator[soundfile.SoundFile]:
    """A mono WAV file of floats, which neither clip nor round, to `write` chunks to.

    It is marked as a residual, or as decoded speech.
    """
    container = "WAV" if length < _WAV_SAMPLES else "RF64"
    try:
        with (
            replacing(path) as temporary_path,
            soundfile.SoundFile(
                native_name(temporary_path), "w", rate, 1, "FLOAT", format=container
            ) as file,
        ):
            file.comment = f"{MARK}{DECODED_MARK * decoded}"
            yield file
    except soundfile.LibsndfileError as error:
        cause = "the disk may be full" if error.code == 2 else error.error_string  # "System error"
        raise OSError(f"{path}: cannot be written: {cause}") from None


def identify_file(path: Path) -> tuple[int, int | str]:
    """Return a key that is equal for all paths of one existing file."""
    status = os.stat(path)
    # Some network and FAT drives report inode 0 for every file. They ignore case.
    return status.st_dev, status.st_ino or folded(os.path.realpath(path))


def _flush_to_disk(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
        if sys.platform != "win32":
            import fcntl

            # On macOS, fsync leaves the data in the drive's cache. Network drives refuse this call.
            if command := getattr(fcntl, "F_FULLFSYNC", None):
                with suppress(OSError):
                    fcntl.fcntl(file.fileno(), command)


def _write_sidecar(target: Path, new_version: dict[str, str]) -> None:
    """Record `new_version`, and keep the current one in case a crash prevents its replacement."""
    current = compute_checksum(target) if target.exists() else None
    versions = {
        checksum: provenance
        for checksum, provenance in read_sidecar(target).items()
        if checksum == current and checksum not in new_version
    }
    with replacing(get_sidecar_path(target)) as temporary_path:
        temporary_path.write_text(json.dumps(versions | new_version), "utf-8")


def _target(path: Path) -> Path:
    """Where symbolic links lead. `Path.resolve` treats a loop differently in each Python."""
    try:
        os.stat(path)
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise ValueError(
                f"{path}: is a loop of symbolic links, so it cannot be written"
            ) from None
    return Path(os.path.realpath(path))


def _copy_access(earlier: os.stat_result, temporary_path: Path) -> None:
    mode = earlier.st_mode & 0o777
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(temporary_path, -1, earlier.st_gid)
            os.chown(temporary_path, earlier.st_uid, -1)  # only an administrator can
    # Another group must not inherit this one's rights.
    if temporary_path.stat().st_gid != earlier.st_gid:
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with suppress(OSError):  # some file systems have no modes
        temporary_path.chmod(mode)
