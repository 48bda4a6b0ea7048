"""A folder of finished blocks, from which an interrupted sweep resumes.

Each run is filed under hashes of all that its result depends on: the model's traced code, its
settings, its initial weights, its seed and the audio's content. So a stale result is never found,
and a finished run is found however the grid has grown or the blocks are cut.
"""

import hashlib
import io
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, Literal
from jaxtyping import Bool, Float

from rnnpred import __version__
from rnnpred.data.audio import Clip, Recording
from rnnpred.data.output import check_outputs, replacing
from rnnpred.online import leaves
from rnnpred.online.driver import checked_step
from rnnpred.scoring import Scores
from rnnpred.sweeps.groups import Group
from rnnpred.sweeps.signals import Signal
from rnnpred.threads import NUMERICAL, JaxSettings

_KEY = np.dtype("S32")
_RECORD = np.dtype([("signal", _KEY), ("model", _KEY), ("scores", "<f8", 3)])
_SUFFIX = ".block.npy"


class Store:
    """The runs that the folder held when it was opened, and a place for new ones."""

    def __init__(self, folder: Path, signals: Sequence[Signal]):
        check_outputs([folder / f"new{_SUFFIX}"], [], ())
        self.folder = folder
        self.signal_keys = np.array([_signal_key(signal) for signal in signals], _KEY)
        blocks = (_read(file) for file in folder.glob(f"[!.]*{_SUFFIX}"))
        self.records = np.concatenate([np.empty(0, _RECORD), *blocks])

    def recall(
        self, signals: Sequence[int], model_keys: np.ndarray
    ) -> tuple[Bool[np.ndarray, "signals models"], Float[np.ndarray, "signals models 3"]]:
        """Which of these runs are stored, and their scores."""
        # Through the distinct keys, because two utterances or two points may be the same.
        rows, row_of = np.unique(self.signal_keys[signals], return_inverse=True)
        columns, column_of = np.unique(model_keys, return_inverse=True)
        records = self.records[np.isin(self.records["model"], columns)]
        records = records[np.isin(records["signal"], rows)]
        at = np.searchsorted(rows, records["signal"]), np.searchsorted(columns, records["model"])
        found = np.zeros((len(rows), len(columns)), bool)
        scores = np.full((*found.shape, 3), np.nan)
        found[at], scores[at] = True, records["scores"]
        return found[np.ix_(row_of, column_of)], scores[np.ix_(row_of, column_of)]

    def keep(self, signals: np.ndarray, model_keys: np.ndarray, scores: Scores) -> None:
        """Write one block, whole or not at all."""
        records = np.empty(len(scores), _RECORD)
        records["signal"], records["model"] = self.signal_keys[signals], model_keys
        records["scores"] = scores
        np.save(content := io.BytesIO(), records)
        with replacing(self.folder / _name(content.getvalue())) as draft:
            draft.write_bytes(content.getvalue())


def discard(folder: Path) -> None:
    """Remove the blocks, any that a kill left half written, and the folder if that empties it."""
    name = "[0-9a-f]" * _KEY.itemsize
    for file in [*folder.glob(f"{name}{_SUFFIX}"), *folder.glob(f".{name}.npy")]:
        file.unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def fingerprint(group: Group, signal: Signal) -> str:
    """A hash of the program that the group's `init` and `step` trace to, with its constants."""
    dtype, channels = signal.dtype, len(signal.reference)

    def first_step(traced: list[Any], seed: Any, *present: Any) -> Any:
        setup = leaves.join(traced, group.rest)
        state, info = checked_step(setup.model, leaves.cast(setup.state(seed), dtype), *present)
        return state, info.prediction

    with jax.enable_x64(dtype == np.float64):
        seed = None if group.seeds is None else group.seeds[0]
        inputs = [np.zeros(channels, dtype)] if channels else []
        arguments = leaves.cast(group.traced, dtype), seed, np.zeros((), dtype), *inputs
        traced = jax.jit(first_step, keep_unused=True).trace(*arguments)
        text = traced.lower().as_text()
        # JAX passes large constants as arguments, so their values are not in the text.
        constants = [_hash(_content(x)) for x in _constants(traced.jaxpr)]
    # The code of a callback is not in the text, so its results can never be trusted again.
    unseen = uuid.uuid4().hex if "callback" in text else ""
    settings = list(map(JaxSettings.current().values.get, NUMERICAL))
    return _hash(f"{__version__} {settings} {unseen} {constants} {text}".encode())


def _constants(jaxpr: Any) -> Iterator[Any]:
    """The constants of a jaxpr and of all that it calls."""
    yield from jaxpr.consts
    operands = [*jaxpr.outvars, *(variable for eqn in jaxpr.eqns for variable in eqn.invars)]
    yield from (operand.val for operand in operands if isinstance(operand, Literal))
    for eqn in jaxpr.eqns:
        for inner in jax.tree.leaves(list(eqn.params.values())):
            if isinstance(inner, Jaxpr):
                yield from _constants(inner)


def _content(constant: Any) -> bytes:
    is_key = hasattr(constant, "dtype") and jnp.issubdtype(constant.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes()


def model_keys(group: Group, program: str) -> np.ndarray:
    """A hash for each of the group's points, which does not depend on the other points."""
    shared = {
        index: _hash(leaf.tobytes()).encode()
        for index, leaf in enumerate(group.traced)
        if leaf is not None and index not in group.varied
    }

    def key(member: int) -> str:
        own = {i: _hash(x[..., member].tobytes()).encode() for i, x in group.varied.items()}
        seed = None if group.seeds is None else group.seeds[member]
        values = (value for _, value in sorted((shared | own).items()))
        return _hash(b" ".join([f"{program} {seed}".encode(), *values]))

    return np.array([key(member) for member in range(len(group.points))], _KEY)


def _signal_key(signal: Signal) -> str:
    source = signal.source
    content = " ".join(map(_source_key, (source, *signal.reference)))
    return _hash(f"{content} {source.rate} {source.length} {signal.dtype}".encode())


def _source_key(source: Recording | Clip) -> str:
    if isinstance(source, Clip):
        return f"{_hash(np.ascontiguousarray(source.samples).data)} {source.samples.dtype.str}"
    with open(source.path, "rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()} {source.channel}"


def _hash(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[: _KEY.itemsize]


def _name(content: bytes) -> str:
    """A block is named after its hash, so that any change to it shows."""
    return f"{_hash(content)}{_SUFFIX}"


def _read(file: Path) -> np.ndarray:
    """A block that is damaged or unreadable counts as not yet run."""
    with suppress(OSError):
        if file.name == _name(content := file.read_bytes()):
            return np.load(io.BytesIO(content))
    return np.empty(0, _RECORD)
