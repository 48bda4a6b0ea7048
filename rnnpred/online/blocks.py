"""Running the driver on blocks of one size, so that a model compiles once for all lengths."""

from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, DTypeLike

from rnnpred.buffers import aligned_zeros, small_arrays
from rnnpred.loops.kernel import quick_options, wide_options
from rnnpred.online import driver
from rnnpred.online.driver import Predictor, Result
from rnnpred.online.leaves import cast, join, split

MAX_RECORDED_BYTES = 2**32

_BLOCK = 8192


def run_in_blocks(
    model: Predictor,
    state: Any,
    signal: np.ndarray,
    length: int,
    dtype: np.dtype,
    output_dtype: np.dtype,
    record: tuple[str, ...],
    inputs: np.ndarray | None = None,
) -> Result:
    """`driver.run` at the precision `dtype`. All slicing is NumPy's: JAX's compiles per shape."""
    start, run = _compiled()
    parts = split(model)
    state = start(*parts, dtype) if state is None else state

    # One array holds the samples, their count and each input's row, since each argument takes time.
    shape = (_BLOCK + 1,) if inputs is None else (1 + inputs.shape[1], _BLOCK + 1)

    def launch(state: Any, first: int) -> Any:
        count = min(_BLOCK, length - first)
        block = head = np.zeros(shape, dtype)
        if inputs is not None:
            head, block[1:, :count] = block[0], inputs[first : first + count].T
        head[:count], head[-1] = signal[first : first + count], count
        return run(*parts, state, block, record, output_dtype)

    if record:
        one = run.eval_shape(*parts, state, np.zeros(shape, dtype), record, dtype)
        _check_size(one[2][1:], record, len(signal))
    state, diverged, outputs = launch(state, 0)
    if record or len(signal) > _BLOCK:
        shapes = [*[((), output_dtype)] * 2, *((x.shape[1:], x.dtype) for x in outputs[1:])]
        wholes = [aligned_zeros((len(signal), *shape), kind) for shape, kind in shapes]
        for first in range(0, length, _BLOCK):
            both, *recorded = outputs
            if first + _BLOCK < length:  # keep the device busy while the host copies
                state, diverged, outputs = launch(state, first + _BLOCK)
            for whole, part in zip(wholes, [*np.asarray(both), *recorded], strict=True):
                whole[first : first + _BLOCK] = np.asarray(part)[: len(signal) - first]
        prediction, error, *recorded = jax.device_put(wholes, may_alias=True)
    else:
        prediction, error, *recorded = small_arrays(
            np.asarray(outputs[0])[:, : len(signal)], diverged
        )
    return Result(prediction, error, state, diverged, dict(zip(record, recorded, strict=True)))


def default_state(traced: list[Any], rest: Hashable, dtype: DTypeLike) -> Any:
    """The model's default state, at that precision."""
    return cast(jax.tree.map(jnp.asarray, join(traced, rest).init()), dtype)


def _run(
    traced: list[Any],
    rest: Hashable,
    state: Any,
    block: Array,
    record: tuple[str, ...],
    output_dtype: np.dtype,
) -> tuple[Any, Array, list[Array]]:
    head, inputs = (block, None) if block.ndim == 1 else (block[0], block[1:, :-1].T)
    count = head[-1].astype(jnp.int32)
    out = driver.run(join(traced, rest), state, head[:-1], count, record, inputs)
    outputs = [jnp.stack([out.prediction, out.error]), *(out.recorded[name] for name in record)]
    return out.state, out.diverged, cast(outputs, output_dtype)


@cache  # the options depend on the backend, which importing must not start
def _compiled() -> tuple[Callable[..., Any], Any]:
    return (
        jax.jit(default_state, static_argnums=(1, 2), compiler_options=quick_options()),
        jax.jit(_run, static_argnums=(1, 4, 5), compiler_options=wide_options()),
    )


def _check_size(block: list[Any], record: tuple[str, ...], length: int) -> None:
    size = sum(x.size * x.dtype.itemsize for x in block) * max(length / _BLOCK, 1)
    if size > MAX_RECORDED_BYTES:
        raise ValueError(
            f"record={record} would take {size / 2**30:.0f} GiB; the limit is "
            f"{MAX_RECORDED_BYTES // 2**30} GiB. Predict in chunks, and keep what you need of each"
        )
