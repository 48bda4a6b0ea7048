"""`rnnpred predict`."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import rnnpred as rp
from rnnpred.cli.mistakes import report
from rnnpred.cli.options import find, get_output_stems, setting
from rnnpred.cli.runs import Outcome, Run, perform
from rnnpred.data.kinds import Kind
from rnnpred.data.output import FIGURE_SUFFIXES, check_outputs
from rnnpred.online.by_name import PRESETS, by_rate, with_channels
from rnnpred.online.driver import Predictor
from rnnpred.scoring import mean_score, predictable
from rnnpred.tables import as_text


def run(
    paths: list[Path],
    models: list[str] | None,
    settings: list[str],
    channel: int | None,
    as_json: bool,
    residual: Path | None,
    plot: Path | None,
    reference: Path | None,
) -> int:
    """Score every model on every file. A file that fails is named and stops no other."""
    keywords = dict(map(setting, settings))
    channels = predictable(reference, 0).channels if reference else 0
    names = models or ["nlms" if reference else "mixture"]
    named = {name: _model(name, keywords, channels) for name in names}
    utterances, mistakes = find(paths)
    files = [utterance.path for utterance in utterances]
    runs = [
        Run(file, name, model, channel, reference=reference)
        for file in files
        for name, model in named.items()
    ]
    residuals = _destinations(residual, runs, (".wav",))
    plots = _destinations(plot, runs, FIGURE_SUFFIXES)
    inputs = [*files, *map(Path, named.keys() - PRESETS), *filter(None, [reference])]
    check_outputs(filter(None, residuals), inputs, [Kind.RESIDUAL])
    check_outputs(filter(None, plots), inputs, [Kind.FIGURE])
    runs = [r._replace(residual=a, plot=b) for r, a, b in zip(runs, residuals, plots, strict=True)]

    results = perform(runs)
    outcomes = [result for result in results if isinstance(result, Outcome)]
    mistakes += [result for result in results if isinstance(result, Exception)]
    if as_json:
        print(json.dumps([_record(outcome) for outcome in outcomes], indent=2, allow_nan=False))
    elif outcomes:
        print(_table(outcomes))
    for mistake in {str(mistake): mistake for mistake in mistakes}.values():
        report(mistake)
    return 1 if mistakes else 0


def _model(name: str, keywords: dict[str, Any], channels: int) -> Callable[[int], Predictor]:
    """A preset, or else a file that `save` wrote, such as a mixture with the user's own gate."""
    if name in PRESETS or not Path(name).is_file():
        return by_rate(name, **(with_channels(name, channels, keywords) if channels else keywords))
    model = rp.restore(name).model
    if keywords or not hasattr(model, "step"):
        raise ValueError(f"{name}: a model file must hold a predictor, and takes no --set")
    return lambda rate: replace(model, rate=rate) if isinstance(model, rp.Mixture) else model


def _destinations(
    out: Path | None, runs: Sequence[Run], suffixes: tuple[str, ...]
) -> list[Path | None]:
    """`out` itself if it names a file, or else FILE.MODEL.SUFFIX in it, in the inputs' layout."""
    if out is None or not runs:
        return [None] * len(runs)
    if out.suffix.lower() in suffixes:
        if len(runs) > 1:
            raise ValueError(f"{out}: one file cannot hold {len(runs)} runs; name a folder")
        return [out]
    if not out.is_dir() and (out.exists() or out.suffix[1:2].isalpha()):
        raise ValueError(f"{out}: name a folder, or a file that ends in {' or '.join(suffixes)}")
    stems = get_output_stems([run.file for run in runs], out)
    return [Path(f"{stems[run.file]}.{Path(run.name).stem}{suffixes[0]}") for run in runs]


def _note(outcome: Outcome) -> str:
    recording, score = outcome.recording, outcome.score
    notes = {
        "diverged": score.diverged,
        "gain undefined: the signal never varies": math.isnan(score.gain_db) and not score.diverged,
        recording.channel_note: recording.channels > 1,
    }
    return "; ".join(note for note, applies in notes.items() if applies)


def _record(outcome: Outcome) -> dict[str, Any]:
    record: dict[str, Any] = {"file": str(outcome.run.file), "model": outcome.run.name}
    record |= {k: v if math.isfinite(v) else None for k, v in outcome.score._asdict().items()}
    if (bits := outcome.bits_per_sample) is not None:
        record["bits_per_sample"] = bits if math.isfinite(bits) else None
    if outcome.recording.channels > 1:
        record["channel"] = outcome.recording.channel
    if note := _note(outcome):
        record["note"] = note
    return record


def _table(outcomes: Sequence[Outcome]) -> str:
    rows = [
        [str(o.run.file), o.run.name, *o.score[:2], o.bits_per_sample, _note(o)] for o in outcomes
    ]
    for name in dict.fromkeys(outcome.run.name for outcome in outcomes):
        own = [outcome for outcome in outcomes if outcome.run.name == name]
        if len(own) > 1:
            *gains, note = mean_score([outcome.score for outcome in own])
            lengths = [o.bits_per_sample for o in own if o.bits_per_sample is not None]
            bits = sum(lengths) / len(own) if len(lengths) == len(own) else None
            rows.append([f"mean of {len(own)} files", name, *gains, bits, note])
    header = ["file", "model", "gain (dB)", "segmental (dB)", "ideal bits a sample", ""]
    if all(outcome.bits_per_sample is None for outcome in outcomes):
        for row in header, *rows:
            del row[4]
    return as_text(header, rows)
