"""`rnnpred detect`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import rnnpred as rp
from rnnpred.checkpoint.detectors import load_detector
from rnnpred.cli.labelled import open_corpora
from rnnpred.cli.segment_files import Provenance
from rnnpred.cli.segment_output import Batch
from rnnpred.data.audio import Audio
from rnnpred.data.kinds import Kind
from rnnpred.data.labels.segments import Segment, composed
from rnnpred.data.output import FIGURE_SUFFIXES, check_outputs, identify_file
from rnnpred.phonemes.alignment import Alignment
from rnnpred.phonemes.detection import Detection, check_phone


def run(
    model: Path,
    paths: list[Path],
    out: Path | None,
    phones: list[str],
    force: bool,
    as_json: bool,
    plot: Path | None,
    channel: int | None,
    encoder_folder: Path | None,
    **label_options: Any,
) -> int:
    """Write or print the most likely phones of each recording, or only the chosen ones."""
    detector = load_detector(model, encoder_folder)
    for phone in phones:
        check_phone(phone, detector.phones)
    wanted = set(map(composed, phones or detector.phones))
    inputs = [model, Path(label_options["phone_map"])]
    provenance = Provenance(model, ["detect", sorted(wanted), channel])
    batch, target = Batch.of(paths, out, as_json, force, inputs, provenance), None
    if plot is not None:
        if len(batch.outputs) > 1:
            raise ValueError(f"{plot}: a figure shows one recording; got {len(batch.outputs)}")
        check_figure(plot, [*inputs, *batch.outputs])
        ((file, destination),) = batch.outputs.items()
        target = _target(file, destination.path if destination else None, label_options)

    def work(_: Path, audio: Audio) -> Alignment:
        found = detector(audio)
        if plot is not None:
            draw(found, target, plot)
        return Alignment([segment for segment in found.segments if segment.label in wanted], [])

    return batch.run(detector, channel, work, skip_finished=plot is None)


def check_figure(path: Path, inputs: list[Path]) -> None:
    """Refuse a `--plot` that cannot be saved, before any work."""
    if path.suffix.lower() not in FIGURE_SUFFIXES:
        raise ValueError(f"{path}: name a file that ends in {' or '.join(FIGURE_SUFFIXES)}")
    check_outputs([path], inputs, [Kind.FIGURE])


def draw(found: Detection, target: Sequence[Segment] | None, path: Path) -> None:
    """Save the spectrogram, the target if there is one, and the detected similarity."""
    figure, axes = rp.plot.stacked(2 if target is None else 3)
    figure.set_figheight(3.2 * len(axes))
    rp.plot.detection(found, target, ax=axes)
    rp.plot.save(figure, path)


def _target(
    audio: Path, out: Path | None, label_options: dict[str, Any]
) -> Sequence[Segment] | None:
    """The recording's labels, if it has any but those that are about to be replaced."""
    if not audio.is_file():
        return None
    (utterance,), _ = open_corpora([audio], **label_options)
    files = utterance.label_files
    replaced = identify_file(out) if out and out.exists() else None
    kept = [file for file in files if identify_file(file) != replaced]
    if len(kept) == 1 < len(files):
        (utterance,), _ = open_corpora([audio], **label_options | {"labels": kept[0].suffix})
    return utterance.intervals if kept else None
