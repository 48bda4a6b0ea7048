"""The delay line that a cell reads: the signal's own past, then the taps of each input channel."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from rnnpred.checks import Scalar, whole
from rnnpred.online.cells.base import AbstractCell, Past

Inputs = Float[Array, " channels"]


class Taps(NamedTuple):
    """The layout s(k-1) … s(k-own), x₁(k) … x₁(k-input_order+1), x₂(k) …"""

    own: int
    channels: int
    input_order: int

    def with_inputs(self, past: Past, inputs: Inputs | None) -> Past:
        """The line with the present inputs shifted in."""
        given = 0 if inputs is None else jnp.size(inputs)
        check_channels(self.channels, given)
        if inputs is None:
            return past
        newest, parts = jnp.asarray(inputs, past.dtype).reshape(-1), [past[: self.own]]
        for channel, start in enumerate(range(self.own, len(past), self.input_order)):
            parts += [newest[channel : channel + 1], past[start : start + self.input_order - 1]]
        return jnp.concatenate(parts)

    def get_inputs(self, past: Past) -> Inputs:
        """Return the present inputs, from the line that `with_inputs` made."""
        return past[self.own :: self.input_order]

    def get_oldest(self, past: Past) -> Float[Array, " signals"]:
        """Return the oldest tap of each signal that has taps."""
        ends = [self.own + channel * self.input_order for channel in range(self.channels + 1)]
        return jnp.stack([past[end - 1] for end in ends if end])

    def with_sample(self, past: Past, sample: Scalar) -> Past:
        """The line with the signal's newest sample shifted in."""
        if not self.own:
            return past
        taps = [past[self.own :]] if self.channels else []
        return jnp.concatenate([sample[None], past[: self.own - 1], *taps])

    def each(self, of_signal: Scalar, of_inputs: Inputs | None) -> Past:
        """For each tap, the value that belongs to its signal."""
        parts = [jnp.broadcast_to(of_signal, self.own)] if self.own else []
        if of_inputs is not None:
            parts += [jnp.broadcast_to(value, self.input_order) for value in of_inputs]
        return jnp.concatenate(parts)


def checked_sizes(cell: AbstractCell, channels: int, input_order: int) -> tuple[int, int]:
    """The channels and the taps of each, if the cell has room for them."""
    channels, input_order = whole("channels", channels, 0), whole("input_order", input_order, 0)
    if not channels:
        if input_order:
            raise ValueError("input_order needs channels, the number of inputs, such as channels=1")
        return 0, 0
    input_order = input_order or -(-cell.order // channels)
    own = cell.order - channels * input_order
    if own < 0:
        raise ValueError(
            f"the cell's order counts all of its taps, so it must be at least channels * "
            f"input_order = {channels * input_order}; got {cell.order}"
        )
    if getattr(cell, "error_feedback", False) and own < getattr(cell, "feedback", 0):
        raise ValueError("error_feedback needs as many taps of the signal's own past as feedback")
    return channels, input_order


def check_channels(expected: Any, given: int) -> None:
    """Refuse inputs that have another number of channels than the model."""
    if given == expected:
        return
    if not given:
        raise ValueError(f"the model has channels={expected}, so it needs inputs")
    raise ValueError(
        f"the inputs have {given} channel{'s' * (given > 1)}, but the model has "
        f"channels={expected}; make it with channels={given}"
    )
