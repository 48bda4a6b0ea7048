"""`rnnpred adpcm`."""

import math
from pathlib import Path

import numpy as np

from rnnpred.cli.options import setting
from rnnpred.coding.adpcm import encode
from rnnpred.data.kinds import Kind
from rnnpred.data.output import check_outputs, wav_writer
from rnnpred.online.by_name import by_rate
from rnnpred.progress import reporting
from rnnpred.scoring import predictable


def run(
    audio: Path, out: Path, bits: int, model: str, settings: list[str], channel: int | None
) -> None:
    """Write what a decoder would give, and print its signal-to-noise ratio."""
    if out.suffix.lower() != ".wav":
        raise ValueError(f"{out}: name a file that ends in .wav")
    for_rate = by_rate(model, **dict(map(setting, settings)))
    check_outputs([out], [audio], [Kind.DECODED])
    recording = predictable(audio, channel)
    predictor, state, signal, noise = for_rate(recording.rate), None, 0.0, 0.0
    with (
        wav_writer(out, recording.rate, recording.length, decoded=True) as file,
        reporting(None, recording.length, "sample") as report,
    ):
        for samples in recording.chunks():
            # A lossy file can overshoot full scale, where any coder clips.
            _, decoded, state = encode(predictor, samples.clip(-1, 1), bits, state)
            file.write(np.asarray(decoded))
            signal += np.sum(samples.astype(float) ** 2)
            noise += np.sum((samples.astype(float) - np.asarray(decoded)) ** 2)
            report(None, len(samples))
    snr = f"{10 * math.log10(signal / noise):.1f} dB" if signal and noise else "undefined"
    note = recording.channel_note and f", {recording.channel_note}"
    print(f"Saved {out}: {bits * recording.rate / 1000:g} kbit/s, SNR {snr}{note}")
