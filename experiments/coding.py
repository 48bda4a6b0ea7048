"""How well does each preset code speech, and fill its gaps?

ADPCM runs at 8 kHz, on speech with an rms of 0.05 that is rounded to 16 bits, beside G.726 if
FFmpeg is installed. The ideal code length is that of the speech at its own rate and 16 bits, beside
whole FLAC files at the highest compression. For gaps, the last 10 ms of every 100 are lost, and the
baseline repeats the pitch period that best fits the 10 ms before. Presets keep their defaults.
"""

import io
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import soundfile
import soxr
from matplotlib.figure import Figure

import rnnpred as rp
from experiments import protocol
from experiments.launcher import CorpusOptions, launch, progress
from experiments.results import Report
from rnnpred.coding.length import scale_of
from rnnpred.online.by_name import by_rate
from rnnpred.tables import as_text

BITS = (2, 3, 4, 5)
FULL_SCALE, TELEPHONE_RATE = 2**15, 8000
ADPCM = tuple(f"ADPCM at {bits} bits (dB)" for bits in BITS)
LENGTH, GAPS = "code length (bits)", "gaps (dB)"


@dataclass(frozen=True)
class Config(CorpusOptions):
    presets: tuple[str, ...] = (
        "mixture",
        "rls",
        "prnn",
        "gru",
        "erls",
        "nlms",
        "narma",
        "narma-posteriori",
        "rtrl",
    )
    """Which to score."""

    QUICK: ClassVar = {"presets": ("nlms",)}
    NEEDED = ("presets",)


class Entry(NamedTuple):
    method: str
    measure: str
    mean: float
    worst: float


def main(config: Config) -> Report:
    sides = protocol.sides(protocol.opened(config.corpus), 1, config.seed, config.quick)
    models = {name: by_rate(name) for name in config.presets}
    scores: dict[tuple[str, str], list[float]] = {}
    for signal in progress(sides.report, "coding"):
        audio = rp.Audio(protocol.samples_of(signal), signal.source.rate)
        for method, measure, score in (*of_presets(models, audio), *of_baselines(audio)):
            scores.setdefault((method, measure), []).append(score)
    entries = [
        Entry(
            method, measure, float(np.mean(x)), float(np.max(x) if measure == LENGTH else np.min(x))
        )
        for (method, measure), x in scores.items()
    ]
    means, measures = {(e.method, e.measure): e.mean for e in entries}, (*ADPCM, LENGTH, GAPS)
    methods = dict.fromkeys(entry.method for entry in entries)
    rows = [(method, *(means.get((method, x)) for x in measures)) for method in methods]
    text = (
        f"Means over {len(sides.report)} recordings. The presets' code lengths are ideal.\n\n"
        f"{as_text(('', *measures), rows)}"
    )
    return Report(text, entries, draw(means), {"report": sides.ids["report"]})


def of_presets(models: dict, audio: rp.Audio) -> Iterator[tuple[str, str, float]]:
    narrow, pcm, lost = telephone(audio), integers(audio.samples), losses(audio)
    for name, for_rate in models.items():
        for bits, measure in zip(BITS, ADPCM, strict=True):
            coded = rp.adpcm.encode(for_rate(TELEPHONE_RATE), narrow, bits)
            yield name, measure, snr(narrow, coded.reconstruction)
        model = for_rate(audio.rate)
        out = rp.predict(model, pcm, record=scale_of(model))
        yield name, LENGTH, rp.bits_per_sample(pcm, out.error, **out.recorded)
        filled = np.asarray(rp.predict(model, audio.samples, missing=lost).prediction)
        yield name, GAPS, snr(audio.samples[lost], filled[lost])


def of_baselines(audio: rp.Audio) -> Iterator[tuple[str, str, float]]:
    narrow, lost, file = telephone(audio), losses(audio), io.BytesIO()
    for bits, measure in zip(BITS, ADPCM, strict=True) if shutil.which("ffmpeg") else ():
        yield "G.726", measure, snr(narrow, by_g726(narrow, bits))
    soundfile.write(file, integers(audio.samples), audio.rate, format="FLAC", compression_level=1)
    yield "FLAC", LENGTH, 8 * len(file.getvalue()) / len(audio.samples)
    yield "pitch repetition", GAPS, snr(audio.samples[lost], by_repetition(audio, lost)[lost])


def integers(x: np.ndarray) -> np.ndarray:
    return np.round(x * FULL_SCALE).clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16)


def telephone(audio: rp.Audio) -> np.ndarray:
    x = soxr.resample(audio.samples, audio.rate, TELEPHONE_RATE)
    return integers(0.05 * x / x.std()).astype(np.float32) / FULL_SCALE


def losses(audio: rp.Audio) -> np.ndarray:
    return np.arange(len(audio.samples)) * 100 // audio.rate % 10 == 9


def snr(x: np.ndarray, estimate: object) -> float:
    x = x.astype(float)
    return float(10 * np.log10(np.sum(x**2) / np.sum((x - np.asarray(estimate)) ** 2)))


def by_g726(x: np.ndarray, bits: int) -> np.ndarray:
    def ffmpeg(options: str, data: bytes) -> bytes:
        command = ["ffmpeg", "-v", "error", *options.split(), "-"]
        return subprocess.run(command, input=data, capture_output=True, check=True).stdout

    size = f"-code_size {bits}"
    codes = ffmpeg(f"-f s16le -ar 8000 -i - -c:a g726 {size} -f g726", integers(x).tobytes())
    decoded = ffmpeg(f"-f g726 {size} -sample_rate 8000 -i - -f s16le", codes)
    return np.frombuffer(decoded, "<i2")[: len(x)] / FULL_SCALE


def by_repetition(audio: rp.Audio, lost: np.ndarray) -> np.ndarray:
    """Periods of 2.5 to 20 ms are tried, by their normalised correlation."""
    x, size = np.where(lost, 0, audio.samples), audio.rate // 100
    lags = np.arange(audio.rate // 400, audio.rate // 50)
    for start, end in np.flatnonzero(np.diff(lost, prepend=False, append=False)).reshape(-1, 2):
        earlier = x[start - lags[:, None] + np.arange(-size, 0)]
        fits = earlier @ x[start - size : start] / (np.linalg.norm(earlier, axis=1) + 1e-12)
        x[start:end] = np.resize(x[start - lags[fits.argmax()] : start], end - start)
    return x


def draw(means: dict[tuple[str, str], float]) -> Figure:
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    for method in dict.fromkeys(method for method, measure in means if measure in ADPCM):
        style = {"color": "black", "linestyle": "--"} if method == "G.726" else {}
        left.plot(BITS, [means[method, x] for x in ADPCM], marker="o", label=method, **style)
    left.set(xlabel="bits a sample, at 8 kHz", ylabel="SNR of ADPCM (dB)", xticks=BITS)
    left.legend(fontsize="small")
    lengths = {method: x for (method, measure), x in means.items() if measure == LENGTH}
    right.bar_label(right.barh(list(lengths), list(lengths.values())), fmt="%.2f", padding=3)
    right.set(xlabel="bits a sample without loss (ideal for the presets)", xmargin=0.1)
    right.invert_yaxis()
    return figure


if __name__ == "__main__":
    launch(Config, main)
