"""PocketSphinx's aligner and phone recogniser: a peer, and the source of the first labels."""

from functools import cache

import numpy as np
import pocketsphinx

import rnnpred as rp

FRAME = 0.01
Tiers = tuple[list[rp.Segment], list[rp.Segment]]


def aligned(audio: rp.Audio, words: list[str], delay: float = 0.0) -> Tiers | None:
    """The phones and the words, `delay` seconds later than it puts them; `None` if it fails."""
    decoder = _aligner()
    if not all(map(decoder.lookup_word, words)):
        return None
    try:
        decoder.set_align_text(" ".join(words))
        _decode(decoder, audio)
        decoder.set_alignment()
        _decode(decoder, audio)
    except RuntimeError:
        return None

    def segment(entry: pocketsphinx.AlignmentEntry) -> rp.Segment:
        frames = entry.start, entry.start + entry.duration
        start, end = (min(round(n * FRAME + delay, 6), audio.duration) for n in frames)
        return rp.Segment(start, end, _label(entry.name))

    alignment = decoder.get_alignment()
    spoken = [s for s in map(segment, alignment.words()) if s.label != "sil"]
    return list(map(segment, alignment.phones())), spoken


def recognised(audio: rp.Audio) -> list[str]:
    """The phones that it hears, under its phone language model."""
    decoder = _recogniser()
    _decode(decoder, audio)
    return [_label(segment.word) for segment in decoder.seg()]


@cache
def _aligner() -> pocketsphinx.Decoder:
    return pocketsphinx.Decoder(lm=None, bestpath=False, loglevel="FATAL")


@cache
def _recogniser() -> pocketsphinx.Decoder:
    model = pocketsphinx.get_model_path("en-us/en-us-phone.lm.bin")
    return pocketsphinx.Decoder(allphone=model, lw=2.0, beam=1e-20, pbeam=1e-20, loglevel="FATAL")


def _decode(decoder: pocketsphinx.Decoder, audio: rp.Audio) -> None:
    decoder.start_utt()
    decoder.process_raw((audio.samples * 32767).astype(np.int16).tobytes(), full_utt=True)
    decoder.end_utt()


def _label(name: str) -> str:
    """Its names for noises and silences begin with a sign."""
    return "sil" if name[0] in "+<[" else name.lower().partition("(")[0]
