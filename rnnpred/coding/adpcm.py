"""Backward-adaptive differential PCM, around any predictor.

The predictor sees only reconstructions, so the decoder follows it with no side information and no
delay. Both directions run one compiled program, which makes them agree to the bit. Another machine
or version may round differently, which a checksum of the reconstruction reveals.
"""

from functools import cache
from typing import Any, NamedTuple

import equinox as eqx
import jax.core
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, UInt32

from rnnpred.checks import MAX_RATE, Scalar, real_array, shown, whole
from rnnpred.data.audio import Audio
from rnnpred.online.by_name import takes_rate
from rnnpred.online.driver import Predictor, checked_step
from rnnpred.online.mixture.model import Mixture
from rnnpred.online.prediction import for_rate, predict, samples_and_rate
from rnnpred.online.samples import Samples, as_signal
from rnnpred.online.scaling import trust_predictions

__all__ = ["Coded", "decode", "decode_chunk", "encode"]

_MOST_BITS = 5
_DEGREES_OF_FREEDOM = 5
# The square of the quantiser's unit is a weighted sum of a fast and a slow running power of its
# output. These are their shares and their rates, chosen on dialect regions 1 to 4 of TIMIT.
_RUNNING, _RUNNING_AT_2_BITS = [(1.4, 0.2), (0.45, 0.01)], [(0.92, 0.4), (0.25, 0.01)]
_SCALE_FACTOR = 1.45
"""The unit over the error's scale, for a predictor that gives one. Chosen likewise."""
_OVERLOAD = 1.3
"""An outermost level counts as this much larger, since the error may lie far beyond it."""
_LEAST_POWER, _FIRST_POWER = 2.0**-36, 2.0**-18
_FNV_PRIME = 16_777_619


class Coded(NamedTuple):
    """A stretch of coded speech."""

    codes: Int[Array, " time"]
    """From 0 to 2**bits - 1."""
    reconstruction: Float[Array, " time"]
    """What the decoder gives."""
    state: Any
    """Pass it with the next chunk to carry on. The encoder's and the decoder's are the same."""

    @property
    def bits(self) -> int:
        """The bits of each code."""
        return self.state.bits

    @property
    def rate(self) -> int | None:
        """The sampling rate in Hz, if the audio or the model has one."""
        return self.state.rate

    @property
    def checksum(self) -> UInt32[Array, ""]:
        """That of the stream's codes and reconstruction, up to the end of this chunk."""
        return self.state.codec.checksum


def encode(
    model: Predictor | str, samples: Samples | Audio, bits: int = 4, state: Any = None
) -> Coded:
    """Quantise each sample's prediction error.

    The levels are Lloyd and Max's for Student's t, in a unit that follows the quantised error. If
    the step's info has a `scale`, as that of `mixture` does, the unit follows that instead.

    Args:
        model: A predictor or a preset's name, as for `predict`.
        samples: One signal with full scale at ±1, or an `Audio`.
        bits: The bits of each code, from 2 to 5.
        state: An earlier chunk's `.state`, to carry on from.

    Example:
        >>> import rnnpred as rp
        >>> model, x = rp.preset("rls"), rp.demo_corpus()[0].audio.samples
        >>> coded = rp.adpcm.encode(model, x, bits=4)
        >>> bool((rp.adpcm.decode(model, coded) == coded.reconstruction).all())
        True
    """
    samples, rate = samples_and_rate(samples)
    signal = as_signal(samples)
    if isinstance(signal, np.ndarray) and (peak := np.abs(signal.astype(float)).max()) > 1:
        raise ValueError(f"samples must lie within full scale, ±1; these reach {peak:.6g}")
    return _run(model, signal, bits, rate, state, decoding=False)


def decode(
    model: Predictor | str,
    codes: Coded | Int[ArrayLike, " time"],
    bits: int | None = None,
    state: Any = None,
    *,
    rate: int | None = None,
) -> Float[Array, " time"]:
    """Return the samples that `encode` reconstructed.

    Args:
        model: The encoder's predictor, or its preset's name.
        codes: The encoder's result, which knows its bits and rate, and whose checksum is verified.
            Bare codes are decoded unchecked, for studies of channel errors.
        bits: For bare codes, the encoder's `bits`.
        state: An earlier chunk's `.state`, to carry on from.
        rate: For bare codes and the name `"mixture"`, the sampling rate in Hz.

    Raises:
        ValueError: If the checksum does not match. Under `jit` or `vmap` the samples are then NaN.
    """
    return decode_chunk(model, codes, bits, state, rate=rate).reconstruction


def decode_chunk(
    model: Predictor | str,
    codes: Coded | Int[ArrayLike, " time"],
    bits: int | None = None,
    state: Any = None,
    *,
    rate: int | None = None,
) -> Coded:
    """`decode`, with the state from which to decode the next chunk."""
    if isinstance(codes, Coded):
        for name, value, expected in ("bits", bits, codes.bits), ("rate", rate, codes.rate):
            if None not in (value, expected) and value != expected:
                raise ValueError(f"got {name}={value}, but the encoder had {name}={expected}")
        decoded = decode_chunk(model, codes.codes, codes.bits, state, rate=codes.rate)
        return _verify_checksum(decoded, codes.checksum)
    if bits is None:
        raise ValueError("bare codes need bits=; or pass the encoder's result, which knows them")
    if rate is None and state is None and isinstance(model, str) and takes_rate(model):
        raise ValueError(f"bare codes of {model!r} need rate=; or pass the encoder's result")
    values = real_array("codes", codes, "the encoder's result")
    count = 2 ** whole("bits", bits, 2, _MOST_BITS)
    is_concrete = isinstance(values, np.ndarray)
    if values.dtype.kind not in "iu" or (is_concrete and ((values < 0) | (values >= count)).any()):
        raise ValueError(f"at {bits} bits, codes must be whole numbers from 0 to {count - 1}")
    rate = None if rate is None else whole("rate", rate, most=MAX_RATE)
    return _run(model, values, bits, rate, state, decoding=True)


def _verify_checksum(decoded: Coded, expected: UInt32[Array, ""]) -> Coded:
    is_intact = decoded.checksum == expected
    if isinstance(is_intact, jax.core.Tracer):
        return decoded._replace(
            reconstruction=jnp.where(is_intact, decoded.reconstruction, jnp.nan)
        )
    if not is_intact:
        raise ValueError(
            f"the decoder's checksum is {int(decoded.checksum):08x}, and the encoder's "
            f"{int(expected):08x}: a code has changed, the model or state is not the encoder's, or "
            "the encoder ran on another processor, version or compilation"
        )
    return decoded


class _State(NamedTuple):
    predictor: Any
    powers: Float[Array, " 2"]
    """The fast and the slow running power of the quantised error."""
    checksum: UInt32[Array, ""]


class _StreamState(eqx.Module):
    """The codec's state, with what a decoder must know before it can run."""

    codec: _State
    bits: int = eqx.field(static=True)
    rate: int | None = eqx.field(static=True)


class _Quantiser(NamedTuple):
    """The tables run on to the length that the most bits need."""

    levels: Float[Any, " levels"]
    thresholds: Float[Any, " levels-1"]
    squares: Float[Any, " levels"]
    """What each level counts for in the running powers."""
    shares: Float[Any, " 2"]
    rates: Float[Any, " 2"]


class _Info(NamedTuple):
    prediction: Scalar
    """The reconstruction, under the name by which `predict` returns it."""
    code: Int[Array, ""]


class _Codec(eqx.Module):
    """A step that takes a sample or a code. Direction and bits are data, so all compile as one."""

    model: Any
    quantiser: _Quantiser
    decoding: Bool[Array, ""]

    def init(self) -> _State:
        return _State(self.model.init(), jnp.full(2, _FIRST_POWER), jnp.uint32(0))

    def step(self, state: _State, value: Scalar) -> tuple[_State, _Info]:
        # A prediction does not depend on the sample, and XLA computes the shared part once.
        _, info = checked_step(self.model, state.predictor, jnp.zeros_like(value))
        prediction = jnp.clip(jnp.nan_to_num(info.prediction), -1, 1)
        levels, thresholds, squares, shares, rates = self.quantiser
        power = jnp.sum(shares * state.powers)
        if hasattr(info, "scale"):
            power = jnp.nan_to_num(_SCALE_FACTOR * info.scale) ** 2
        power = jnp.clip(power, _LEAST_POWER, 1)
        unit = jnp.sqrt(power)
        chosen = jnp.sum(value - prediction > unit * thresholds, dtype=jnp.int32)
        code = jnp.where(self.decoding, value.astype(jnp.int32), chosen)
        reconstruction = jnp.clip(prediction + unit * levels[code], -1, 1)
        powers = state.powers + rates * (power * squares[code] - state.powers)
        predictor, _ = self.model.step(state.predictor, reconstruction)
        # The quantiser lets no click through. A limit against clicks would only feed back into the
        # error's predicted scale, and from there into the quantiser's noise.
        predictor, checksum = trust_predictions(predictor), state.checksum
        for word in code, reconstruction.astype(jnp.float32):
            checksum = (checksum ^ lax.bitcast_convert_type(word, jnp.uint32)) * _FNV_PRIME
        return _State(predictor, powers, checksum), _Info(reconstruction, code)


def _run(
    model: Predictor | str, values: Any, bits: int, rate: int | None, state: Any, decoding: bool
) -> Coded:
    if state is not None:
        if not isinstance(state, _StreamState):
            raise TypeError(f"state must be an earlier chunk's .state; got {shown(state)}")
        rate, state = rate or state.rate, state.codec
    bits, predictor = whole("bits", bits, 2, _MOST_BITS), for_rate(model, rate)
    codec = _Codec(predictor, _quantiser(bits), np.array(decoding))  # pyright: ignore[reportArgumentType]
    out = predict(codec, values.astype(np.float32), state, record="code")
    rate = predictor.rate if isinstance(predictor, Mixture) else rate
    return Coded(out.recorded["code"], out.prediction, _StreamState(out.state, bits, rate))  # pyright: ignore[reportArgumentType]


@cache
def _quantiser(bits: int) -> _Quantiser:
    levels, spare = _lloyd_max(2**bits), (0, 2**_MOST_BITS - 2**bits)
    counted = np.where(np.abs(levels) == levels[-1], _OVERLOAD * levels, levels)
    return _Quantiser(
        np.pad(levels, spare),
        np.pad((levels[1:] + levels[:-1]) / 2, spare, constant_values=np.inf),
        np.pad(counted**2, spare),
        *np.array(_RUNNING_AT_2_BITS if bits == 2 else _RUNNING, np.float32),
    )


def _lloyd_max(count: int) -> Float[np.ndarray, " levels"]:
    """The levels of least squared error for Student's t with a variance of 1."""
    x = np.linspace(0, 60, 30_001)
    density = (1 + x**2 / (_DEGREES_OF_FREEDOM - 2)) ** (-(_DEGREES_OF_FREEDOM + 1) / 2)
    mass, moment = (np.r_[0, np.cumsum(y[1:] + y[:-1])] for y in (density, x * density))
    levels = np.linspace(0, 4, count)[1::2]
    for _ in range(2000):
        edges = np.r_[0, (levels[1:] + levels[:-1]) / 2, x[-1]]
        levels = np.diff(np.interp(edges, x, moment)) / np.diff(np.interp(edges, x, mass))
    return np.r_[-levels[::-1], levels].astype(np.float32)
