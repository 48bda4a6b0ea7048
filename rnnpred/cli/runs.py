"""Running models over files on every core, with progress, and saving what was asked for."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

import rnnpred as rp
from rnnpred.cli.mistakes import MISTAKES
from rnnpred.coding.length import CodeLength, scale_of
from rnnpred.data.audio import Recording, Samples
from rnnpred.data.output import wav_writer
from rnnpred.online.driver import Predictor
from rnnpred.scoring import Score, predictable, reference_for, score
from rnnpred.threads import Pool

_DRAWING = threading.Lock()  # Matplotlib is not thread-safe


class Run(NamedTuple):
    """One model on one file."""

    file: Path
    name: str
    model: Callable[[int], Predictor]
    """The model for the file's sampling rate."""
    channel: int | None = None
    residual: Path | None = None
    plot: Path | None = None
    reference: Path | None = None


class Outcome(NamedTuple):
    run: Run
    recording: Recording
    score: Score
    bits_per_sample: float | None
    """The ideal code length, for integer audio."""


def perform(runs: Sequence[Run]) -> list[Outcome | Exception]:
    """Each run's outcome in order, or the mistake that stopped that run alone."""
    pool, counting = Pool(), threading.Lock()
    layout = "{l_bar}{bar}| {n:.1f}/{total} runs [{elapsed}<{remaining}]"
    progress = tqdm(total=len(runs), bar_format=layout, disable=None, leave=False)

    def advance(share: float) -> None:
        pool.stop_if_abandoned()
        with counting:
            progress.update(min(share, len(runs) - progress.n))

    def attempt(run: Run) -> Outcome | Exception:
        try:
            return _perform(run, advance)
        except MISTAKES as error:
            return error

    with progress, pool:
        return list(pool.map(attempt, runs))


def _perform(run: Run, advance: Callable[[float], None]) -> Outcome:
    recording = predictable(run.file, run.channel)
    reference = reference_for(recording, run.reference) if run.reference else ()
    rate, length = recording.rate, recording.length
    outlines = [rp.plot.Outline(length) for _ in range(2)] if run.plot else []
    code = CodeLength()
    with ExitStack() as stack:
        residual = run.residual and stack.enter_context(wav_writer(run.residual, rate, length))

        def on_chunk(samples: Samples, error: Samples, **recorded: Samples) -> None:
            advance(len(samples) / length)
            if recording.depth:
                steps = 2 ** (recording.depth - 1)
                code.add(*(np.asarray(x, float) * steps for x in (error, *recorded.values())))
            if residual is not None:
                residual.write(error)
            for outline, chunk in zip(outlines, (samples, error), strict=False):
                outline.add(chunk)

        model = run.model(rate)
        result = score(model, recording, on_chunk, reference=reference, record=scale_of(model))
    if run.plot:
        name = "/".join(run.file.parts[-2:]).encode(errors="replace").decode()
        with _DRAWING:
            figure, axes = rp.plot.stacked(2)
            title = f"{name}: {run.name}, prediction gain {result.gain_db:.1f} dB"
            rp.plot.signal_and_error(outlines[0], outlines[1], rate, axes, title)
            rp.plot.save(figure, run.plot)
    return Outcome(run, recording, result, code.bits_per_sample if recording.depth else None)
