"""`rnnpred evaluate`."""

import json
from pathlib import Path
from typing import Any

import rnnpred as rp
from rnnpred.checkpoint.detectors import load_detector
from rnnpred.cli.detect import check_figure
from rnnpred.cli.labelled import Reader, open_corpora
from rnnpred.phonemes.evaluation import evaluate_detector
from rnnpred.tables import as_text


def run(
    model: Path,
    paths: list[Path],
    as_json: bool,
    plot: Path | None,
    encoder_folder: Path | None,
    **label_options: Any,
) -> int:
    """Print a detector's scores. A file that cannot be read is named and left out."""
    detector = load_detector(model, encoder_folder)
    if plot is not None:
        check_figure(plot, [model])
    found, unread = open_corpora(paths, **label_options)
    reader = Reader(found, "detecting", unread)
    scores = evaluate_detector(detector, reader)
    if plot is not None:
        figure, (ax,) = rp.plot.stacked(1)
        figure.set_figheight(8)
        rp.plot.confusions(scores, ax)
        rp.plot.save(figure, plot)
    if as_json:
        print(json.dumps(scores._asdict() | {"utterances": len(reader.used)}, indent=2))
        return reader.status
    rows = [
        (phone, average, scores.precision.get(phone), scores.recall.get(phone))
        for phone, average in scores.average_precision.items()
    ]
    print(as_text(("phone", "average precision", "precision", "recall"), rows))
    spoken = scores.phone_error_rate_without_silence
    print(f"\nPhone error rate {scores.phone_error_rate:.1%}, and {spoken:.1%} without silence")
    print(f"Boundary F1 {scores.boundary_f1:.3f}, within 20 ms")
    print(f"Frame accuracy {scores.frame_accuracy:.1%} over {scores.frames} labelled frames")
    print(f"Mean average precision {scores.mean_average_precision:.3f}")
    if scores.unknown_share:
        print(f"{scores.unknown_share:.1%} of the frames have a phone that the detector lacks")
    return reader.status
