"""`rnnpred sweep`."""

import logging
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import xarray as xr
from tqdm import tqdm

import rnnpred as rp
from rnnpred.cli.mistakes import MISTAKES, report
from rnnpred.cli.options import axis, find, setting
from rnnpred.data.corpora import Utterance
from rnnpred.sweeps.choosing import ignored, selections
from rnnpred.sweeps.grid import Grid
from rnnpred.sweeps.labels import POINT
from rnnpred.sweeps.models import RUN_SETTINGS, for_inputs, own_grids
from rnnpred.sweeps.netcdf import check_output, require_writer
from rnnpred.sweeps.signals import Signal, of_utterance
from rnnpred.sweeps.store import discard
from rnnpred.tables import Row, as_text
from rnnpred.threads import Pool

_CONNECTING_SECONDS = 10
_SUFFIXES = (".csv", ".nc", ".nc4", ".netcdf", ".cdf", ".h5", ".hdf5", "")


def run(
    paths: list[Path],
    models: list[str],
    grid: list[str],
    points: list[list[str]],
    weights: Path | None,
    reference: Path | None,
    out: Path,
    settings: list[str],
    channel: int | None,
    speaker: str | None,
    scheduler: str | None,
) -> int:
    """Sweep every file that can be read, and name the others."""
    require_writer(out)
    model = models if len(models) > 1 else models[0]
    axes, fixed = list(map(axis, grid)), list(map(setting, settings))
    keywords = _keywords(axes + fixed)
    tried = [_keywords(list(map(setting, point))) for point in points] or None
    if weights is not None:
        keywords["weights"] = _state(weights)
    planned = Grid.of(dict(axes), tried)._replace(fixed=dict(fixed))
    _check_settings(models, planned, reference is not None)
    utterances, mistakes = find(paths, speaker)
    check_output(out, [utterance.path for utterance in utterances])
    if out.suffix.lower() not in _SUFFIXES:
        raise ValueError(f"{out}: name a file that ends in .nc or .csv")
    surveyed = _survey(utterances, channel)
    signals = [found for found in surveyed if isinstance(found, Signal)]
    mistakes += [found for found in surveyed if isinstance(found, Exception)]
    for mistake in mistakes:  # now, because the sweep may take hours
        report(mistake)
    if not signals:
        return 1

    store = out.with_name(f"{out.name}.blocks")
    with nullcontext() if scheduler is None else _cluster(scheduler) as client:
        runs = rp.sweep(
            model, signals, inputs=reference, points=tried, store=store, executor=client, **keywords
        )
    rp.sweeps.save(runs, out)
    discard(store)
    print(_table(runs))
    if "channel" in runs.coords:
        which = "the loudest" if channel is None else f"channel {channel}"
        print(f"Of several channels, {which} was used; see `channel` in the file.")
    print(f"Saved {out}", file=sys.stderr)
    return 1 if mistakes else 0


def _keywords(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, uses in Counter(key for key, _ in pairs).items():
        if uses > 1:
            raise ValueError(f"{key} is given {uses} times in --grid and --set, or in one --point")
        if key == "weights":
            raise ValueError("the weights come from a file; give it as --weights FILE")
    return dict(pairs)


def _state(file: Path) -> Any:
    if (state := rp.restore(file).state) is None:
        raise ValueError(f"{file}: it holds no state to take weights from")
    return state


def _check_settings(models: list[str], grid: Grid, has_inputs: bool) -> None:
    """Refuse a misspelt setting before any audio is read."""
    grid = grid.without(RUN_SETTINGS)
    grids = own_grids(models, grid) if len(models) > 1 else [grid]
    for model, own in zip(models, grids, strict=True):
        rp.preset(model, **for_inputs(model, own, int(has_inputs)).at(dict.fromkeys(own.axes, 0)))


def _survey(utterances: Sequence[Utterance], channel: int | None) -> list[Signal | Exception]:
    uses = Counter(utterance.id for utterance in utterances)

    def attempt(utterance: Utterance) -> Signal | Exception:
        try:
            signal = of_utterance(utterance, channel)
        except MISTAKES as error:
            return error
        # Ids are unique only under one of the given paths.
        return signal if uses[utterance.id] == 1 else signal._replace(id=str(utterance.path))

    with Pool() as pool:
        found = pool.map(attempt, utterances)
        return list(tqdm(found, "reading", len(utterances), leave=False, disable=None, unit="file"))


@contextmanager
def _cluster(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask: install rnnpred's `cluster` extra") from None
    try:
        client = Client(address, timeout=_CONNECTING_SECONDS, set_as_default=False)
    except MISTAKES as error:
        raise ValueError(f"{address}: no Dask scheduler answers there ({error})") from None
    logging.disable(logging.ERROR)  # Dask logs a traceback for what we report in one line
    try:
        with client:
            yield client
    finally:
        logging.disable(logging.NOTSET)


def _table(runs: xr.Dataset) -> str:
    means = rp.sweeps.means(runs)
    axes = means.gain_db.dims
    keys = [
        str(k) for axis in axes for k, x in means.coords.items() if x.dims == (axis,) and k != POINT
    ]
    columns = {
        "gain (dB)": means.gain_db,
        "segmental (dB)": means.segmental_gain_db,
        "runs": means.runs,
        "diverged, included": means.diverged,
    }
    left_out = {
        "undefined, left out": means.undefined,
        "no segmental gain, left out of it": means.undefined_segmental - means.undefined,
    }
    columns |= {title: counts for title, counts in left_out.items() if counts.any()}
    table = means.assign(columns)

    def row(one: xr.Dataset) -> Row:
        # As text, because numbers would be cut to two decimals.
        labels = ("" if key in ignored(one) else str(one[key].item()) for key in keys)
        return [*labels, *(one[title].item() for title in columns)]

    return as_text([*keys, *columns], list(map(row, selections(table, axes))))
