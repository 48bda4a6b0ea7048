"""`rnnpred align`."""

from contextlib import suppress
from pathlib import Path

from rnnpred.checkpoint.detectors import load_detector
from rnnpred.cli.segment_files import Provenance
from rnnpred.cli.segment_output import Batch
from rnnpred.data.audio import Audio
from rnnpred.phonemes.alignment import Alignment, align
from rnnpred.phonemes.pronunciations import load_dictionary
from rnnpred.phonemes.transcripts import Transcripts


def run(
    model: Path,
    paths: list[Path],
    text: str | None,
    phones: str | None,
    dictionary: Path | None,
    out: Path | None,
    force: bool,
    as_json: bool,
    channel: int | None,
    encoder_folder: Path | None,
) -> int:
    """Write or print the times of the phones and words that each recording is said to hold."""
    if text is not None and phones is not None:
        raise ValueError("give --text or --phones, but not both")
    detector, transcripts = load_detector(model, encoder_folder), Transcripts()
    inputs = [model, *filter(None, [dictionary])]
    for path in paths:
        with suppress(OSError):  # a missing recording is reported in its turn
            inputs += [] if path.is_dir() else transcripts.files(path)
    provenance = Provenance(model, ["align", text, phones, dictionary, channel], transcripts.files)
    batch = Batch.of(paths, out, as_json, force, inputs, provenance)
    if len(batch.outputs) > 1 and (text, phones) != (None, None):
        remedy = "for several, put each one's words in NAME.txt beside it"
        raise ValueError(f"--text and --phones are for one recording; {remedy}")
    pronunciations = load_dictionary(dictionary) if phones is None else None

    def work(file: Path, audio: Audio) -> Alignment:
        said = transcripts(file) if text is None and phones is None else text
        try:
            return align(detector, audio, text=said, phones=phones, dictionary=pronunciations)
        except ValueError as error:
            raise ValueError(f"{file}: {error}") from None

    return batch.run(detector, channel, work)
