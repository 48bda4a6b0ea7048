"""Make the shipped detectors, `english` and `english-small`, from a folder of LibriSpeech.

All labels are model-made. PocketSphinx aligns the recordings whose words it knows, a first detector
learns from those, and that detector labels every recording. Needs the `bench` extra.
"""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from unittest import mock

import tyro
from benchmarks import pocket_sphinx

import rnnpred as rp
from rnnpred.checkpoint.detectors import SHIPPED
from rnnpred.phonemes.recipes import RECIPES
from rnnpred.phonemes.transcripts import Transcripts

DELAY = 0.008
"""PocketSphinx dates a frame by its start, so its boundaries come early by about this long."""
AFTER_PAUSE, INTO_VOWEL = 0.03, -0.008
"""Seconds to move those boundaries by: the median errors on TIMIT's dialect regions 1 to 4."""
VOWELS = "aeiou"
# The network, how many are averaged, and the steps. Together the files stay under 6 MB.
DETECTORS = {"english": ("whisper", 2, 3000), "english-small": ("conv", 3, 7000)}


def main(librispeech: tyro.conf.Positional[Path], seed: int = 0) -> None:
    """Replace the two files in the package."""
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        label_with_sphinx(librispeech, Path(first))
        labeller = trained(librispeech, Path(first), "whisper", 1, 1500, seed)
        label_with(labeller, librispeech, Path(second))
        for name, settings in DETECTORS.items():
            rp.save(SHIPPED[name], trained(librispeech, Path(second), *settings, seed))


def label_with_sphinx(librispeech: Path, out: Path) -> None:
    transcripts = Transcripts()
    for utterance in rp.corpus(librispeech):
        audio, words = utterance.audio, transcripts(utterance.path).lower().split()
        if tiers := pocket_sphinx.aligned(audio, words, DELAY):
            phones = [phone for phone in tiers[0] if phone.start < phone.end]
            rp.write_textgrid(out / f"{utterance.path.stem}.TextGrid", phones, audio.duration)


def label_with(detector: rp.Detector, librispeech: Path, out: Path) -> None:
    """Align each recording or, if the dictionary lacks one of its words, detect its phones."""
    transcripts = Transcripts()
    for utterance in rp.corpus(librispeech):
        audio, text, phones = utterance.audio, transcripts(utterance.path), None
        with suppress(ValueError):
            phones = rp.align(detector, audio, text=text).phones
        path = out / f"{utterance.path.stem}.TextGrid"
        rp.write_textgrid(path, corrected(phones or detector(audio).segments), audio.duration)


def corrected(phones: Sequence[rp.Segment]) -> list[rp.Segment]:
    """Undo two biases that the first detector inherits from PocketSphinx."""
    edges = [0.0]
    for before, after in pairwise(phones):
        shift = 0.0
        if before.label == "sil":
            shift = min(AFTER_PAUSE, (after.end - after.start) * 0.6)
        elif before.label[0] not in VOWELS and after.label[0] in VOWELS:
            shift = max(INTO_VOWEL, (edges[-1] - before.end) / 2)
        edges.append(after.start + shift)
    ends = [*edges[1:], phones[-1].end]
    return list(map(rp.Segment, edges, ends, (p.label for p in phones), strict=True))


def trained(
    librispeech: Path, labels: Path, network: str, networks: int, steps: int, seed: int
) -> rp.Detector:
    corpus = rp.corpus(librispeech, label_folder=labels, phone_map=None)
    # With an hour of speech, the networks need less holding back than the recipe gives.
    recipe = RECIPES[network]._replace(networks=networks, weight_decay=0.04, learning_rate=0.008)
    with mock.patch.dict(RECIPES, {network: recipe}):
        labelled = corpus.filter(lambda utterance: utterance.labelled)
        return rp.train_detector(labelled, network, steps=steps, seed=seed)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
