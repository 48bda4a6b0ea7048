"""Running one block: all of its runs as one batch, with their errors summed inside the loop."""

import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from rnnpred.data.audio import Clip, Recording
from rnnpred.loops.kernel import quick_options, wide_options
from rnnpred.loops.scan import scan, scan_first
from rnnpred.metrics import frame_length
from rnnpred.online import driver, leaves
from rnnpred.online.divergence import WARM_UP
from rnnpred.scoring import Reference, Score, Scores, Sums, Totals, chunks_with, score
from rnnpred.sweeps.blocks import MOST_SOURCES, Block

_MOST_FRAMES = 256
_LEAST_FRAMES = 16
_SHORT = 2**19
_SECOND = np.array([False, True])


class _Program(NamedTuple):
    """All that is static about a block."""

    rest: Hashable
    varied: tuple[int, ...]
    width: int
    dtype: np.dtype
    fingerprint: str


class _Fingerprinted(eqx.Module):
    """A model that `predict` compiles again when its code, or a constant in that, has changed."""

    model: Any
    fingerprint: str = eqx.field(static=True)

    def init(self) -> Any:
        return self.model.init()

    def step(self, state: Any, sample: Array, inputs: Any = None) -> tuple[Any, Any]:
        return driver.checked_step(self.model, state, sample, inputs)


def run(block: Block, on_chunk: Callable[[], None] = lambda: None) -> Scores:
    """Score the block's runs. `on_chunk` may raise an exception to abandon them."""
    with jax.enable_x64(block.dtype == np.float64):
        if block.width > 1:
            # `vmap` refuses some steps that `predict` accepts, such as one with a plain callback.
            with suppress(NotImplementedError):
                return _together(block, on_chunk)
        return np.array([_alone(block, i, on_chunk) for i in range(len(block.which))], float)


def _alone(block: Block, run: int, on_chunk: Callable[[], None]) -> Score:
    setup = leaves.join(jax.device_put(_of_runs(block.traced, block.varied, run)), block.rest)
    seed, state = None if block.seeds is None else block.seeds[run], None
    if seed is not None or setup.weights is not None:
        state = leaves.cast(setup.state(seed), block.dtype)
    model = _Fingerprinted(setup.model, block.program) if block.program else setup.model
    own = block.which[run]
    return score(model, block.sources[own], lambda *_: on_chunk(), state, block.references[own])


def _together(block: Block, on_chunk: Callable[[], None]) -> Scores:
    program = _Program(block.rest, block.varied, block.width, block.dtype, block.program)
    runs = np.minimum(np.arange(block.width), len(block.which) - 1)  # padded with the last run
    traced = jax.device_put(leaves.cast(_of_runs(block.traced, block.varied, runs), block.dtype))
    which = block.which[runs].astype(np.int32)
    lengths = np.array([source.length for source in block.sources])
    frame = frame_length(block.sources[0].rate)
    # Chunks have one shape, which the sources divide among them, so that they compile once.
    slots = _LEAST_FRAMES * min(block.width, MOST_SOURCES)
    frames = min(slots // len(block.sources), _MOST_FRAMES)

    begin, advance = _compiled()
    state = begin(program, traced, None if block.seeds is None else block.seeds[runs])
    totals = Totals(block.sources, block.which)
    for start, chunk, inputs in _chunks(block, frames * frame, slots * frame):
        on_chunk()
        left = np.clip(lengths - start, 0, frames * frame).astype(np.int32)
        count = math.ceil(left.max() / frame)
        state, sums = advance(
            program,
            traced,
            state,
            chunk.reshape(slots, frame),
            inputs.reshape(slots, frame, -1) if inputs.size else None,
            which * np.int32(frames),
            left[which],
            np.int32(max(WARM_UP - start, 0)),
            np.int32(count),
        )
        rows = chunk[: len(lengths) * frames * frame].reshape(len(lengths), -1)
        totals.add_signals(start, rows[:, : count * frame])
        totals.add_errors(np.asarray(sums)[:count, ..., : len(block.which)])
    return totals.scores()


def _chunks(block: Block, size: int, room: int) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """The next `size` samples and inputs of each source, end to end and padded with zeros."""
    readers = [_reader(*pair, size) for pair in zip(block.sources, block.references, strict=True)]
    for start in range(0, max(source.length for source in block.sources), size):
        chunk = np.zeros(room, block.dtype)
        inputs = np.zeros((room, len(block.references[0])), block.dtype)
        for row, reader in enumerate(readers):
            samples, channels = next(reader, (chunk[:0], None))
            place = slice(row * size, row * size + len(samples))
            chunk[place] = samples
            if channels is not None:
                inputs[place] = channels
        yield start, chunk, inputs


def _reader(source: Recording | Clip, reference: Reference, size: int) -> Iterator[Any]:
    # Reading short files at once keeps the number of open ones below the system's limit.
    chunks = chunks_with(source, reference, size)
    return iter(list(chunks)) if source.length <= _SHORT else chunks


def _of_runs(traced: list[Any], varied: tuple[int, ...], runs: int | np.ndarray) -> list[Any]:
    return [x[..., runs] if i in varied else x for i, x in enumerate(traced)]


def _axes(program: _Program, traced: list[Any]) -> list[int | None]:
    return [-1 if i in program.varied else None for i in range(len(traced))]


def _start(program: _Program, traced: list[Any], seeds: Int[Array, " runs"] | None) -> Any:
    def start(traced: list[Any], seed: Any) -> Any:
        return leaves.cast(leaves.join(traced, program.rest).state(seed), program.dtype)

    return jax.vmap(start, (_axes(program, traced), 0), axis_size=program.width)(traced, seeds)


def _advance(
    program: _Program,
    traced: list[Any],
    state: Any,
    chunk: Float[Array, "slots frame"],
    inputs: Float[Array, "slots frame channels"] | None,
    first_slot: Int[Array, " runs"],
    left: Int[Array, " runs"],
    warming: Int[Array, ""],
    count: Int[Array, ""],
) -> tuple[Any, Sums]:
    """Run `count` frames. A run goes on past its signal's end, where its errors do not count."""
    size = chunk.shape[-1]

    def one_run(traced: list[Any], state: Any, first_slot: Array, left: Array) -> tuple[Any, Array]:
        model = leaves.join(traced, program.rest).model

        def step(state: Any, sample: Array, channels: Array | None) -> tuple[Any, Array]:
            state, info = driver.checked_step(model, state, sample, channels)
            return leaves.cast((state, sample - info.prediction), program.dtype)

        def summing(carry: tuple[Any, Array], present: Any) -> tuple[Any, None]:
            (state, sums), (sample, channels, index) = carry, present
            state, error = step(state, sample, channels)
            counted = (index < left) & ((index > 0) | (warming < WARM_UP))
            # LLVM vectorises these selects, but would not vectorise a stack.
            chosen = counted & ((index >= warming) == _SECOND[:, None])
            powers = error * jnp.where(_SECOND, error, 1)[None]
            return (state, sums + jnp.where(chosen, powers, 0)), None

        def frame(state: Any, number: Array) -> tuple[Any, Array]:
            slot, indices = first_slot + number, number * size + np.arange(size, dtype=np.int32)
            xs = chunk[slot], None if inputs is None else inputs[slot], indices
            return scan(summing, (state, jnp.zeros((2, 2), program.dtype)), xs)[0]

        return scan_first(frame, state, np.arange(_MOST_FRAMES, dtype=np.int32), count)

    return jax.vmap(one_run, (_axes(program, traced), 0, 0, 0), (0, -1))(
        traced, state, first_slot, left
    )


@cache  # the options depend on the backend, which importing must not start
def _compiled() -> tuple[Callable[..., Any], Callable[..., Any]]:
    return (
        jax.jit(_start, static_argnums=0, compiler_options=quick_options()),
        jax.jit(_advance, static_argnums=0, compiler_options=wide_options()),
    )
