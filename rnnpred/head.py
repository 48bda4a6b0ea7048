"""Astapov's output stage for any network: sigmoids, range reduction and an inverse wavelet."""

import math
from collections.abc import Callable
from typing import Any, Literal, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from rnnpred import wavelets
from rnnpred.wavelets import Block

Placement = Literal["coefficients", "reconstruction"]


class RangeReduction(eqx.Module):
    """A scale and a shift per output, which stretch the targets over a sigmoid's range (0, 1).

    Values that can never be right then lie outside what the network can say. Scales and shifts are
    not leaves, so no optimiser can change them.

    Example:
        >>> import rnnpred as rp
        >>> reduction = rp.RangeReduction.fit([[0.0, -0.1], [1.0, 0.1]], margin=0)
        >>> reduction.scale, reduction.shift, reduction.shrinkage
        ((1.0, 5.0), (0.0, 0.5), 5.0)
    """

    scale: tuple[float, ...] = eqx.field(static=True)
    """For each output, the factor on its target."""
    shift: tuple[float, ...] = eqx.field(static=True)
    """For each output, what is then added."""

    def __init__(self, scale: ArrayLike, shift: ArrayLike):
        scales, shifts = np.asarray(scale, float), np.asarray(shift, float)
        if scales.ndim != 1 or scales.shape != shifts.shape:
            raise ValueError(
                f"one scale and one shift per output; got {scales.shape}, {shifts.shape}"
            )
        if not (np.isfinite(np.append(scales, shifts)).all() and (scales > 0).all()):
            raise ValueError("scales must be positive and finite, and shifts finite")
        self.scale, self.shift = tuple(scales.tolist()), tuple(shifts.tolist())

    @classmethod
    def fit(cls, targets: Float[ArrayLike, "*examples size"], margin: float = 0.05) -> Self:
        """Map each output's least target to `margin`, and its greatest to 1 - `margin`.

        The margin leaves room for targets not yet seen, and spares the sigmoid its flat ends. An
        output that never varies is centred and not scaled.
        """
        values = np.asarray(targets)
        if values.ndim < 2 or values.size == 0 or not np.isfinite(values).all():
            raise ValueError("targets must be finite, with examples on the first axis")
        if not 0 <= margin < 0.5:
            raise ValueError(f"margin must be in [0, 0.5); got {margin!r}")
        examples = tuple(range(values.ndim - 1))
        low, high = values.min(examples).astype(float), values.max(examples).astype(float)
        # A transform leaves rounding noise where it should leave a constant.
        varies = high - low > 1e-6 * np.abs([low, high]).max()
        scale = np.where(varies, (1 - 2 * margin) / np.where(varies, high - low, 1), 1)
        return cls(scale, 0.5 - scale * (low + high) / 2)

    @property
    def shrinkage(self) -> float:
        """How many times smaller the network's range becomes: the product of the scales."""
        return math.prod(self.scale)

    def encode(self, targets: Block) -> Block:
        """What the sigmoids should give for these targets."""
        scale, shift = self._like(targets)
        return scale * targets + shift

    def decode(self, outputs: Block) -> Block:
        """The inverse of `encode`."""
        scale, shift = self._like(outputs)
        return (outputs - shift) / scale

    def _like(self, x: Block) -> list[Block]:
        if x.shape[-1:] != (len(self.scale),):
            raise ValueError(f"expected {len(self.scale)} outputs on the last axis; got {x.shape}")
        return [jnp.array(v, x.dtype, ndmin=x.ndim) for v in (self.scale, self.shift)]


class Head(eqx.Module):
    """From a network's raw outputs to a block of a smooth signal.

    The raw outputs pass through sigmoids, become wavelet coefficients under the range reduction,
    and are reconstructed by fixed linear layers, as in figures 5 and 6 of Astapov's paper.
    `levels=0` leaves out the wavelet. Call it on raw outputs, (..., M), to get blocks of that shape
    in the targets' unit.

    Example:
        >>> import jax.numpy as jnp, rnnpred as rp
        >>> head = rp.Head.fit([[0.0, 0.0], [4.0, 4.0]], "haar", levels=1, margin=0)
        >>> head(jnp.zeros(2)).tolist()
        [2.0, 2.0]
    """

    reduction: RangeReduction
    """One scale and shift for each wavelet coefficient."""
    wavelet: str = eqx.field(static=True, default="haar")
    """As for `wavelets.decompose`."""
    levels: int = eqx.field(static=True, default=1)
    """The depth of the transform."""

    def __check_init__(self) -> None:
        wavelets.check(self.size, self.wavelet, self.levels)

    @classmethod
    def fit(
        cls,
        targets: Float[ArrayLike, "*examples size"],
        wavelet: str = "haar",
        levels: int = 1,
        margin: float = 0.05,
    ) -> Self:
        """The head whose range just holds the wavelet coefficients of these target blocks.

        Args:
            targets: Blocks of M values, on the last axis.
            wavelet: As for `wavelets.decompose`.
            levels: The depth of the transform.
            margin: As for `RangeReduction.fit`.
        """
        coefficients = wavelets.decompose(targets, wavelet, levels)
        return cls(RangeReduction.fit(coefficients, margin), wavelet, levels)

    @property
    def size(self) -> int:
        """M, the values in a block."""
        return len(self.reduction.scale)

    def __call__(self, raw: Block, *, key: Any = None) -> Block:
        y = self.reduction.decode(jax.nn.sigmoid(raw))
        return wavelets.inverse_layers(self.size, self.wavelet, self.levels)(y)

    def encode(self, targets: Block) -> Block:
        """What the sigmoids should give for these target blocks."""
        return self.reduction.encode(wavelets.decompose(targets, self.wavelet, self.levels))

    def loss(self, raw: Block, targets: Block, on: Placement = "coefficients") -> Float[Array, ""]:
        """The mean squared error, on the scaled coefficients or after reconstruction.

        The two have the same minimum where the targets can be met, but different gradients: scaling
        an output by k multiplies its gradient by about k² only with the loss on the coefficients.
        """
        if on == "coefficients":
            return jnp.mean((jax.nn.sigmoid(raw) - self.encode(targets)) ** 2)
        if on == "reconstruction":
            return jnp.mean((self(raw) - targets) ** 2)
        raise ValueError(f"on must be 'coefficients' or 'reconstruction'; got {on!r}")


class Headed(eqx.Module):
    """Any Equinox model with a `Head` on its last axis, as one network.

    Example:
        >>> import equinox as eqx, jax, numpy as np, rnnpred as rp
        >>> targets = np.sin(np.arange(100)[:, None] + np.arange(8) / 20)
        >>> body = eqx.nn.MLP(2, 8, 16, 1, key=jax.random.key(0))
        >>> network = rp.Headed(body, rp.Head.fit(targets, "haar", levels=2))
        >>> network(np.ones(2)).shape
        (8,)
    """

    body: Callable[..., Block]
    """The model, which gives M raw outputs on its last axis."""
    head: Head
    """Turns them into a block. It has nothing to train."""

    def __call__(self, *args: Any, **kwargs: Any) -> Block:
        return self.head(self.body(*args, **kwargs))
