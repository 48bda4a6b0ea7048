"""What counts as the inputs that go with a desired signal."""

from typing import Any

import numpy as np
from jaxtyping import Array, ArrayLike, Real

from rnnpred.checks import real_array
from rnnpred.data.audio import Audio
from rnnpred.online.samples import check_values

Reference = Real[ArrayLike, "time *channels"] | Audio


def as_inputs(inputs: Reference, length: int, rate: int | None) -> Array | np.ndarray:
    """The inputs with shape (time, channels), if they fit a signal of that length and rate."""
    if isinstance(inputs, Audio):
        if rate not in (None, inputs.rate):
            raise ValueError(
                f"the inputs have {inputs.rate} Hz, and the samples {rate} Hz; "
                f"load them with rp.load(path, rate={rate})"
            )
        inputs = inputs.samples
    array = real_array("inputs", inputs, "rp.load(path).samples")
    if array.ndim not in (1, 2) or not array.size:
        raise ValueError(f"inputs must have shape (time,) or (time, channels); got {array.shape}")
    if len(array) != length:
        hint = ". Time is the first axis: transpose them" if array.shape[-1] == length else ""
        raise ValueError(
            f"inputs must be as long as the samples, {length}; got shape {array.shape}{hint}"
        )
    return array.reshape(length, -1)


def check_input_values(inputs: Array | np.ndarray, length: Any, whole: bool) -> None:
    """As `check_values`, for each channel."""
    for channel in range(inputs.shape[1] if isinstance(inputs, np.ndarray) else 0):
        try:
            check_values(inputs[:, channel], length, whole)
        except ValueError as error:
            raise ValueError(f"inputs, channel {channel}: {error}") from None
