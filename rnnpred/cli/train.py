"""`rnnpred train`."""

from pathlib import Path
from typing import Any

from rnnpred.checkpoint import save
from rnnpred.cli.labelled import Reader, open_corpora
from rnnpred.data.kinds import Kind
from rnnpred.data.output import KNOWN_SUFFIXES, check_outputs
from rnnpred.phonemes.fitting import default_features, train_detector


def run(
    paths: list[Path],
    out: Path,
    network: str,
    phones: list[str] | None,
    junction: float,
    steps: int | None,
    seed: int,
    encoder_folder: Path | None,
    **label_options: Any,
) -> int:
    """Train a detector and save it. A file that cannot be read is named and left out."""
    found, unread = open_corpora(paths, **label_options)
    files = [file for utterance in found for file in (utterance.path, *utterance.label_files)]
    check_outputs([out], [Path(label_options["phone_map"]), *files], [Kind.DETECTOR])
    if out.suffix.lower() in KNOWN_SUFFIXES:
        raise ValueError(f"{out}: a detector cannot be written as {out.suffix}; use .model")
    reader = Reader(found, "reading", unread)
    # Given the features, training takes the utterances one at a time and keeps no audio.
    features = default_features(reader.labelled, network)
    detector = train_detector(
        reader,
        network,
        phones=phones,
        junction=junction,
        features=features,
        steps=steps,
        seed=seed,
        encoder_folder=encoder_folder,
    )
    save(out, detector)
    speakers = len({utterance.speaker for utterance in reader.used})
    print(f"Saved {out}, trained on {len(reader.used)} utterances; speakers: {speakers}")
    print(detector)
    return reader.status
