"""Blocks: the pieces of a sweep that one worker runs at a time."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from rnnpred.data.audio import Clip, Recording
from rnnpred.loops.layout import choose_block_width
from rnnpred.online import leaves
from rnnpred.scoring import Reference
from rnnpred.sweeps.groups import Group
from rnnpred.sweeps.pickling import reregistered
from rnnpred.sweeps.signals import Signal

_ACCELERATOR_WIDTH = 2**16
_ACCELERATOR_FLOATS = 2**27

MOST_SOURCES = 256
"""The recordings that one block may read at a time."""


@dataclass(frozen=True, eq=False)
class Block:
    """Runs that share a compiled program. It can be pickled, and holds no audio from files."""

    rest: Hashable
    traced: list[Any]
    """The leaves of a `Setup`. Those in `varied` have one value per run, along a last axis."""
    varied: tuple[int, ...]
    seeds: np.ndarray | None
    sources: list[Recording | Clip]
    references: list[Reference]
    """For each source, its inputs."""
    which: np.ndarray
    """For each run, the index of its source."""
    width: int
    """How many runs the program advances at once."""
    dtype: np.dtype
    program: str
    """A fingerprint of the model's code if results are stored, so that changed code recompiles."""

    def __reduce__(self) -> tuple[Any, ...]:
        # The model travels whole: Equinox's tree structures hold markers that pickling breaks.
        fields = {name: x for name, x in vars(self).items() if name not in ("rest", "traced")}
        return _unpickled, (leaves.join(self.traced, self.rest), fields)


def _unpickled(setup: Any, fields: dict[str, Any]) -> Block:
    traced, rest = leaves.split(reregistered(setup))
    return Block(rest, traced, **fields)


class Runs(NamedTuple):
    """Where a block's results belong."""

    signals: np.ndarray
    members: np.ndarray
    """Indices into the group's points."""


def cut(
    group: Group, signals: Sequence[Signal], wanted: np.ndarray, size: int | None, program: str
) -> Iterator[tuple[Runs, Block]]:
    """The group's runs that `wanted[signal, member]` marks, with signals of like length together.

    The longest come first, so that no worker starts a long block when the others are finishing.
    """
    order = np.argsort([-signals[i].source.length for i in group.signals], kind="stable")
    longest_first = np.array(group.signals)[order]
    rows, members = np.nonzero(wanted[order])
    # Chosen from the whole group, so that a resumed sweep rounds as an unbroken one does.
    width = size or _width(group, len(group.signals) * len(group.points))
    start = 0
    while start < len(rows):
        distinct, which = np.unique(rows[start : start + width], return_inverse=True)
        which = which[which < MOST_SOURCES]
        chosen = members[start : start + len(which)]
        owners = longest_first[distinct[:MOST_SOURCES]]
        used = [signals[i] for i in owners.tolist()]
        traced = [
            group.varied[index][..., chosen] if index in group.varied else leaf
            for index, leaf in enumerate(group.traced)
        ]
        block = Block(
            group.rest,
            traced,
            tuple(group.varied),
            None if group.seeds is None else group.seeds[chosen],
            [signal.source for signal in used],
            [signal.reference for signal in used],
            which,
            width,
            used[0].dtype,
            program,
        )
        yield Runs(owners[which], chosen), block
        start += len(which)


def _width(group: Group, runs: int) -> int:
    floats = _state_size(group.rest, group.traced)
    if jax.default_backend() == "cpu":
        return choose_block_width(runs, floats)
    most = max(min(_ACCELERATOR_WIDTH, _ACCELERATOR_FLOATS // floats), 1)
    devices = jax.local_device_count()
    runs = min(runs, len(group.points) * MOST_SOURCES * devices)
    return max(math.ceil(runs / (devices * math.ceil(runs / (most * devices)))), 2)


def _state_size(rest: Hashable, traced: list[Any]) -> int:
    return max(sum(x.size for x in jax.tree.leaves(_state_shape.eval_shape(traced, rest))), 1)


@jax.jit(static_argnames="rest")  # for its cache of traces
def _state_shape(traced: list[Any], rest: Hashable) -> Any:
    return leaves.join(traced, rest).state()
