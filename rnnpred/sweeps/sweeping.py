"""`sweep`: every setting on every utterance, as a labelled dataset."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from rnnpred.checks import shown, whole
from rnnpred.data.audio import Audio, PathLike
from rnnpred.data.corpora import Corpus, Utterance
from rnnpred.progress import Progress, reporting
from rnnpred.scoring import Scores
from rnnpred.sweeps import dataset
from rnnpred.sweeps.blocks import Runs, cut
from rnnpred.sweeps.execution import Job, execute
from rnnpred.sweeps.grid import Grid, check_size
from rnnpred.sweeps.groups import Group, groups
from rnnpred.sweeps.models import Model, Models, for_inputs, own_grids
from rnnpred.sweeps.signals import Signal, Speech, gather, with_references
from rnnpred.sweeps.store import Store, fingerprint, model_keys

_SPEECH = (Corpus, Utterance, Audio, os.PathLike, np.ndarray)


def sweep(
    model: Models,
    speech: Speech,
    /,
    *,
    inputs: Any = None,
    points: Iterable[Mapping[str, Any]] | None = None,
    store: PathLike | None = None,
    executor: Any = None,
    block_size: int | None = None,
    sample_rate: int = 16_000,
    progress: Progress = None,
    **settings: Any,
) -> xr.Dataset:
    """Predict every utterance, from a fresh state, under every combination of the settings.

    Args:
        model: A preset's name, a function from keywords to a model, or a finished model. A
            function with a required parameter `rate` is given each utterance's sampling rate.
            A list or dict of these makes the axis `model`, and each gets the settings it takes.
        speech: A corpus or its folder, or a list or dict of arrays, `Audio` or file names.
        inputs: Signals to predict the speech from, as in `predict`, or their files: a list in the
            speech's order; a dict, corpus or folder with the same names; or one for all.
        points: Dicts of settings to try, as in a random search. They make the one axis `point`.
        store: A folder that keeps finished blocks, so that an interrupted sweep resumes.
        executor: A `concurrent.futures` executor or a Dask client. The default is threads over
            this machine's cores or accelerators.
        block_size: How many runs advance at once. The default suits this machine's device.
        sample_rate: The rate of bare arrays, in Hz. The segmental gain has frames of 20 ms.
        progress: Whether to show a bar. By default, only on a terminal or in a notebook. A function
            is called instead, with the number of runs that have just finished.
        settings: A list of values makes an axis of the result, and one plain value is held fixed.
            `seed` draws the initial weights; by default they are those of `predict`.
            `weights` gives them instead: an array, an earlier state, or a function from the model
            (and the seed's key, if any) to either. A list or dict of these is an axis.
            `frozen=True` keeps the weights as they start.

    Returns:
        `gain_db`, `segmental_gain_db` and `diverged`, over `utterance` and the listed settings. A
        run that overflowed has gains of -inf, so that no mean can pass over it.

    Example:
        >>> import rnnpred as rp
        >>> runs = rp.sweep("nlms", rp.demo_corpus(), eta=[0.1, 0.8, 30.0], order=12)
        >>> runs.diverged.sum("utterance").values.tolist()
        [0, 0, 24]
        >>> float(runs.gain_db.mean("utterance").idxmax())
        0.8
    """
    models = _listed(model)
    size = None if block_size is None else whole("block_size", block_size)
    grid = Grid.of(settings, points)
    labels = dataset.setting_labels(grid, settings.get("weights"))
    sizes, grids = grid.sizes, [grid]
    if models is not None:
        sizes, grids = {"model": len(models)} | sizes, own_grids(models, grid)
        labels = {"model": dataset.model_labels(model, grid, grids)} | labels
    signals = gather(speech, whole("sample_rate", sample_rate))
    check_size(math.prod(sizes.values()) * len(signals))
    if inputs is not None:
        signals = with_references(signals, inputs)
    each: list[Any] = models or [model]
    channels = len(signals[0].reference)
    parts = [(x, for_inputs(x, own, channels)) for x, own in zip(each, grids, strict=True)]
    kept = None if store is None else Store(Path(store), signals)

    scores = [np.full((len(signals), math.prod(x.sizes.values()), 3), np.nan) for x in grids]
    planned = [
        (x, own) for part, own in zip(parts, scores, strict=True) for x in groups(*part, signals)
    ]
    with reporting(progress, sum(x[..., 0].size for x in scores), "run") as report:
        # The groups take turns, so that their programs compile side by side.
        jobs = (_jobs(x, signals, size, kept, own, lambda n: report(n, n)) for x, own in planned)
        execute(filter(None, chain.from_iterable(zip_longest(*jobs))), executor)
    stacked = np.stack([_spread(*own, grid) for own in zip(scores, grids, strict=True)], 1)
    return dataset.labelled(
        stacked.reshape(-1, *sizes.values(), 3), [*sizes], labels, signals, parts
    )


def _listed(model: Any) -> list[Model] | None:
    """The models of a list or dict, or `None` for one model."""
    models = None
    if type(model) in (list, tuple) or isinstance(model, dict):
        models = list(model.values() if isinstance(model, dict) else model)
        if not models:
            raise ValueError("there are no models to sweep")
    if any(isinstance(x, _SPEECH) for x in models or [model]):
        raise TypeError(f"sweep takes the model first, and then the speech; got {shown(model)}")
    return models


def _spread(scores: np.ndarray, own: Grid, grid: Grid) -> np.ndarray:
    """A model's scores over the whole grid, repeated along the axes that it ignores."""
    shape = [own.sizes.get(axis, 1) for axis in grid.axes]
    return np.broadcast_to(scores.reshape(-1, *shape, 3), (len(scores), *grid.sizes.values(), 3))


def _jobs(
    group: Group,
    signals: Sequence[Signal],
    size: int | None,
    store: Store | None,
    scores: np.ndarray,
    advance: Callable[[int], object],
) -> Iterator[Job]:
    """Fill in the group's stored runs, and make jobs that fill in the others."""
    done = np.zeros((len(group.signals), len(group.points)), bool)
    program, keys = "", np.empty(0)
    if store is not None:
        program = fingerprint(group, signals[group.signals[0]])
        keys = model_keys(group, program)
        own = np.ix_(np.array(group.signals), group.points)
        done, scores[own] = store.recall(group.signals, keys)
        advance(int(done.sum()))

    def receive(runs: Runs, found: Scores) -> None:
        scores[runs.signals, group.points[runs.members]] = found
        if store is not None:
            store.keep(runs.signals, keys[runs.members], found)
        advance(len(found))

    for runs, block in cut(group, signals, ~done, size, program):
        yield block, partial(receive, runs)
