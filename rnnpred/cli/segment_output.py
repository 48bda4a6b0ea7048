"""What `detect` and `align` share: going through recordings, and printing or saving segments."""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from rnnpred.cli.mistakes import MISTAKES, report
from rnnpred.cli.segment_files import Destination, Provenance, plan_outputs
from rnnpred.data.audio import Audio, load
from rnnpred.data.labels.textgrid import textgrid_text
from rnnpred.data.layout import absolute
from rnnpred.data.praat import warn_of_praat_offset
from rnnpred.data.recordings import find_recordings
from rnnpred.phonemes.alignment import Alignment
from rnnpred.phonemes.detector import Detector
from rnnpred.progress import reporting
from rnnpred.tables import Row, as_text

_PRAAT_REMEDY = "open the TextGrid with a WAV file from `ffmpeg -i IN.mp3 OUT.wav`"


@dataclass(frozen=True)
class Batch:
    """The recordings of one command, and where the result for each goes."""

    outputs: dict[Path, Destination | None]
    """`None` is standard output."""
    single: bool
    """Whether one file was named, so that results need not say which file they are from."""
    as_json: bool
    unread: list[OSError]
    provenance: Provenance

    @classmethod
    def of(
        cls,
        paths: list[Path],
        out: Path | None,
        as_json: bool,
        force: bool,
        inputs: list[Path],
        provenance: Provenance,
    ) -> Batch:
        """Find the recordings, and refuse outputs that would cost data before any work is done."""
        recordings, unread = {}, []
        for path in paths:
            files, errors = find_recordings(path) if path.is_dir() else ([path], [])
            recordings |= {absolute(file): file for file in files}
            unread += errors
        files, single = list(recordings.values()), len(paths) == 1 and not paths[0].is_dir()
        outputs: dict[Path, Destination | None] = dict.fromkeys(files)
        if out is not None:
            outputs |= plan_outputs(files, out, single, as_json, force, inputs, provenance)
        return cls(outputs, single, as_json, unread, provenance)

    def run(
        self,
        detector: Detector,
        channel: int | None,
        work: Callable[[Path, Audio], Alignment],
        skip_finished: bool = True,
    ) -> int:
        """Work on each recording. One that fails is named and stops no other; the status is 1."""
        if detector.encoder:  # a missing encoder is one mistake, and not one for each recording
            detector.encoder.pinned()
        mistakes: list[Exception] = [*self.unread]
        printed: dict[Path, Alignment] = {}
        pending = {
            file: destination
            for file, destination in self.outputs.items()
            if not (skip_finished and destination and destination.is_finished)
        }
        with reporting(False if self.single else None, len(pending), "file") as advance:
            for file, destination in pending.items():
                try:
                    # Before the work, so that an input that changes meanwhile makes it stale.
                    digest = self.provenance.compute_digest(file) if destination else ""
                    audio = load(file, channel=channel, rate=detector.features.rate)
                    if audio.channel_note:
                        tqdm.write(f"{file}: {audio.channel_note}", sys.stderr)
                    result = work(file, audio)
                    if destination is None:
                        printed[file] = result
                    elif not destination.is_finished:
                        self._save(file, result, audio.duration, destination, digest)
                except MISTAKES as error:
                    mistakes.append(error.with_traceback(None))  # or it would hold the audio
                advance(file)
        if printed:
            self._print(printed)
        for mistake in mistakes:
            report(mistake)
        return int(bool(mistakes))

    def _save(
        self, file: Path, result: Alignment, duration: float, destination: Destination, digest: str
    ) -> None:
        if destination.as_json:
            destination.write(json.dumps(_records(result), indent=2), digest)
        else:
            destination.write(textgrid_text(result.phones, duration, result.words), digest)
            warn_of_praat_offset(file, _PRAAT_REMEDY, is_single=len(self.outputs) == 1)

    def _print(self, results: dict[Path, Alignment]) -> None:
        records = [
            ({} if self.single else {"file": str(file)}) | record
            for file, result in results.items()
            for record in _records(result)
        ]
        if self.as_json:
            print(json.dumps(records, indent=2))
            return
        header = ["file"] * (not self.single) + ["start (s)", "end (s)", "phone", "confidence"]
        header += ["word"] * any(result.words for result in results.values())
        times = ({key: f"{r[key]:.3f}" for key in ("start", "end")} for r in records)
        rows: Sequence[Row] = [tuple((r | t).values()) for r, t in zip(records, times, strict=True)]
        print(as_text(header, rows))


def _records(result: Alignment) -> list[dict[str, Any]]:
    """Each phone, with the word that it is in if there are words."""
    records = [s._asdict() | {"confidence": s.confidence} for s in result.phones]
    starts, word = {word.start: word for word in result.words}, None
    for record in records if result.words else []:
        word = starts.get(record["start"], word)
        record["word"] = word.label if word and record["start"] < word.end else ""
    return records
