"""From a model and its grid to groups of runs that compile once."""

import inspect
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from rnnpred.checks import seed_number, shown
from rnnpred.online import leaves
from rnnpred.online.driver import Predictor, check_predictor, checked_step
from rnnpred.sweeps.grid import Grid
from rnnpred.sweeps.models import RUN_SETTINGS, Model, Setup, builder
from rnnpred.sweeps.signals import Signal


class Group(NamedTuple):
    """Points that differ only in floats and seeds, and the signals on which they all run."""

    rest: Hashable
    traced: list[Any]
    """The leaves of the first point's `Setup`."""
    varied: dict[int, np.ndarray]
    """For some of those leaves, their values at every point, along a last axis."""
    seeds: np.ndarray | None
    points: np.ndarray
    signals: list[int]


class _Member(NamedTuple):
    """The leaves of one setup, and the points that run it, each with its own seed."""

    traced: list[Any]
    points: np.ndarray
    seeds: np.ndarray | None


def groups(model: Model, grid: Grid, signals: Sequence[Signal]) -> list[Group]:
    """Build every model, so that an impossible setting is refused before any work is done."""
    (build, needs_rate), channels = builder(model, grid), len(signals[0].reference)
    alike = defaultdict(list)
    for index, signal in enumerate(signals):
        alike[signal.source.rate, signal.dtype].append(index)
    found, models = [], None
    for (rate, _), members in alike.items():
        if needs_rate or models is None:
            models = _groups(partial(build, rate=rate) if needs_rate else build, grid, channels)
        found += [group._replace(signals=members) for group in models]
    return found


def _groups(build: Callable[..., Predictor], grid: Grid, channels: int) -> list[Group]:
    alike = defaultdict(list)
    for setup, points, seeds in _setups(build, grid):
        traced, rest = leaves.split(setup)
        traced = [None if x is None else np.asarray(x) for x in traced]
        shapes = tuple(None if x is None else (x.shape, x.dtype.kind) for x in traced)
        if members := alike[rest, shapes]:
            # Keep one copy of what many models have in common, such as trained weights.
            traced = [_shared(*pair) for pair in zip(members[0].traced, traced, strict=True)]
        else:
            _check(setup, seeds, channels)
        members.append(_Member(traced, points, seeds))
    return [_group(rest, members) for (rest, _), members in alike.items()]


def _setups(
    build: Callable[..., Predictor], grid: Grid
) -> Iterator[tuple[Setup, np.ndarray, np.ndarray | None]]:
    """Each setup with its points and their seeds. It is built once for all seeds."""
    given = grid.listed.get("seed", [grid.fixed.get("seed")])
    seeds = None if given == [None] else np.array([seed_number(x) for x in given], np.uint32)
    # With these two axes last, weights that were trained once serve both values of `frozen`.
    sizes = grid.sizes | {name: grid.sizes.get(name, 1) for name in ("frozen", "seed")}
    outer = {name: size for name, size in sizes.items() if name not in ("frozen", "seed")}
    numbers = np.arange(math.prod(sizes.values())).reshape(*sizes.values())
    numbers = np.moveaxis(numbers, [list(sizes).index(x) for x in ("frozen", "seed")], [-2, -1])
    for index in np.ndindex(*outer.values()):
        settings = grid.at(dict(zip(outer, index, strict=True)))
        keywords = {key: x for key, x in settings.items() if key not in RUN_SETTINGS}
        model = check_predictor(build(**keywords))
        frozen = grid.axes.get("frozen", {}).get("frozen", [settings.get("frozen", False)])
        for weights, which in _weights(settings.get("weights"), model, seeds):
            for is_frozen, points in zip(frozen, numbers[index], strict=True):
                own_seeds = None if seeds is None else seeds[which]
                yield Setup.of(model, weights, is_frozen), points[which], own_seeds


def _weights(given: Any, model: Predictor, seeds: np.ndarray | None) -> list[tuple[Any, slice]]:
    """The initial weights, each with the seeds that share them."""
    if not callable(given):
        return [(given, slice(None))]
    if seeds is None:
        return [(given(model), slice(None))]
    if len(inspect.signature(given).parameters) < 2:
        raise ValueError("beside seed, the function for the weights must take a model and a key")
    return [(given(model, jax.random.key(x)), slice(i, i + 1)) for i, x in enumerate(seeds)]


def _check(setup: Setup, seeds: np.ndarray | None, channels: int) -> None:
    parameters = inspect.signature(setup.model.init).parameters
    if seeds is not None and not parameters.keys() - {"weights"}:
        raise ValueError(f"seed needs a model whose init takes a key; got {shown(setup.model)}")
    if setup.weights is not None:  # `init` refuses those of another shape
        eqx.filter_eval_shape(Setup.state, setup)
    if channels:  # `step` refuses another number of them
        present = jnp.zeros(()), jnp.zeros(channels)
        eqx.filter_eval_shape(lambda x: checked_step(x.model, x.state(), *present)[0], setup)


def _shared(first: np.ndarray | None, x: np.ndarray | None) -> np.ndarray | None:
    return first if first is None or x is None or first.tobytes() == x.tobytes() else x


def _group(rest: Hashable, members: list[_Member]) -> Group:
    setups, points, seeds = zip(*members, strict=True)
    varied = {
        index: np.stack(values, -1).repeat(list(map(len, points)), -1)
        for index, values in enumerate(zip(*setups, strict=True))
        # All scalars count as varied, so that the same program serves every grid.
        if values[0] is not None and (_is_real(values[0]) or len(set(map(id, values))) > 1)
    }
    all_seeds = None if seeds[0] is None else np.concatenate(seeds)
    return Group(rest, setups[0], varied, all_seeds, np.concatenate(points), [])


def _is_real(x: np.ndarray) -> bool:
    return x.ndim == 0 and x.dtype.kind == "f"
