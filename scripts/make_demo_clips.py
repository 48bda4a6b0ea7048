"""Remake the demo clips, and their phone timings, with Piper's text-to-speech voices.

Needs the `clips` extra, and downloads three voices (240 MB) from Hugging Face.
"""

import unicodedata
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
import soxr
import tyro
from huggingface_hub import hf_hub_download
from piper import AudioChunk, PiperVoice

RATE = 16_000
VOICES = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "john": "en/en_US/john/medium/en_US-john-medium.onnx",
    "cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}
SENTENCES = {
    # The two sentences of Cidota's tables, under their TIMIT names.
    "sx421": "Those who teach values first abolish cheating.",
    "sx54": "The eastern coast is a place for pure pleasure and excitement.",
    "barn": "Father parked a large cart behind the dark barn.",
    "bridge": "A young boy jumped off the wooden bridge.",
    "garden": "She found three yellow mushrooms in our garden.",
    "harbour": "Calm water filled the harbour after the storm.",
    "kitchen": "Put a spoon of thick orange jam on each dish.",
    "voices": "We usually hear loud voices in the morning.",
}
STRESS_MARKS = {"\N{MODIFIER LETTER VERTICAL LINE}", "\N{MODIFIER LETTER LOW VERTICAL LINE}"}
DIGRAPHS = {"aɪ", "aʊ", "eɪ", "oʊ", "əʊ", "ɔɪ", "tʃ", "dʒ"}  # noqa: RUF001


def main(out: Path = Path(__file__).parents[1] / "rnnpred/data/clips", seed: int = 0) -> None:
    """Write VOICE/NAME.flac, and beside it NAME.phn with lines of "start end phone", in samples."""
    for speaker, model in VOICES.items():
        onnxruntime.set_seed(seed)
        files = [hf_hub_download("rhasspy/piper-voices", name) for name in (model, f"{model}.json")]
        voice = PiperVoice.load(*files, include_alignments=True)
        (out / speaker).mkdir(parents=True, exist_ok=True)
        for name, text in SENTENCES.items():
            (spoken,) = voice.synthesize(text, include_alignments=True)
            samples = soxr.resample(spoken.audio_float_array / 2, spoken.sample_rate, RATE)
            soundfile.write(out / speaker / f"{name}.flac", samples, RATE, compression_level=1.0)
            labels, durations = zip(*phones(timed(spoken)), strict=True)
            edges = np.round(np.cumsum([0, *durations]) * len(samples) / sum(durations)).astype(int)
            lines = map("{} {} {}\n".format, edges[:-1], edges[1:], labels, strict=True)
            (out / speaker / f"{name}.phn").write_text("".join(lines), encoding="utf-8")


def timed(spoken: AudioChunk) -> Iterator[tuple[str, int]]:
    """Each character with its duration in samples.

    The model also times a blank between characters. Piper adds it to the one before, but it sounds
    more like the one after.
    """
    durations, blank = iter(spoken.phoneme_id_samples.tolist()), 0
    for symbol in spoken.phoneme_alignments:
        own, *after = (next(durations) for _ in symbol.phoneme_ids)
        yield symbol.phoneme, blank + own
        blank = sum(after)


def phones(symbols: Iterable[tuple[str, int]]) -> list[tuple[str, int]]:
    """Whole IPA phones with their durations. Piper times every character, marks and spaces too."""
    joined: list[tuple[str, int]] = []
    held, in_word = 0, False
    for mark, duration in symbols:
        if mark in STRESS_MARKS:  # a stress mark's time belongs to the vowel after it
            held, in_word = held + duration, False
            continue
        kind = unicodedata.category(mark)
        if mark == " " or kind in ("Lm", "Mn") or (in_word and joined[-1][0] + mark in DIGRAPHS):
            label, so_far = joined.pop()
            joined.append(
                (label + mark.strip(" \N{MODIFIER LETTER SMALL J}"), so_far + held + duration)
            )
        else:
            joined.append((mark if kind.startswith("L") else "sil", held + duration))
        held, in_word = 0, mark != " "
    runs = groupby(joined, key=lambda phone: phone[0])
    return [(label, sum(duration for _, duration in run)) for label, run in runs]


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
