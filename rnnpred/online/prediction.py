"""`predict`: check the input, and hand it to the driver."""

from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any, cast

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from rnnpred.checks import shown, whole
from rnnpred.data.audio import Audio
from rnnpred.loops.kernel import transformed
from rnnpred.online import driver
from rnnpred.online.blocks import default_state, run_in_blocks
from rnnpred.online.by_name import by_rate, preset, with_channels
from rnnpred.online.divergence import tally_of
from rnnpred.online.driver import Predictor, Result
from rnnpred.online.forecasting import Concealing, with_gaps
from rnnpred.online.inputs import Reference, as_inputs, check_input_values
from rnnpred.online.leaves import join, split
from rnnpred.online.mixture.model import Mixture
from rnnpred.online.samples import Samples, as_signal, check_values, needed_precision, precision


def predict(
    model: Predictor | str,
    samples: Samples | Audio,
    state: Any = None,
    *,
    inputs: Reference | None = None,
    missing: Bool[ArrayLike, " time"] | None = None,
    length: Int[ArrayLike, ""] | None = None,
    frozen: bool = False,
    record: str | Iterable[str] = (),
) -> Result:
    """Predict each sample from those before it, learning on the way.

    A model compiles once, whatever the lengths of the signals and the values of its float
    settings. `predict` also works inside your own `jit`, `vmap` and `grad`.

    Args:
        model: A preset or its name, a `Learner`, or anything else with `init` and `step`.
        samples: One signal in any unit, integers included, or an `Audio`, whose rate a named
            preset is given.
        state: An earlier result's `.state` to carry on from, or `model.init(...)`.
        inputs: Signals to predict the samples from, such as the far end of a call: an `Audio`, or
            an array of shape (time,) or (time, channels). The model needs as many `channels`,
            which a named preset is given.
        missing: Where this is true, the sample is never read. The prediction stands in for it,
            nothing is learned, and the error is zero.
        length: How many of the samples are real, if the rest is padding.
        frozen: Keep the weights as they are in `state`.
        record: What else to keep at each sample: `"weights"`, `"posteriori_error"` or both.

    Raises:
        ValueError: If the samples are not one finite, non-empty signal with a peak between 1e-12
            and 1e15, or if `record` would take over 4 GiB. Values that are traced cannot be
            checked; they set `diverged` instead.

    Example:
        >>> import rnnpred as rp
        >>> speech = rp.demo_corpus()[0].audio.samples
        >>> model = rp.preset("erls")
        >>> first = rp.predict(model, speech[:8000])
        >>> rest = rp.predict(model, speech[8000:], first.state)
        >>> bool(rp.prediction_gain(speech[8000:], rest.error) > 10), bool(rest.diverged)
        (True, False)
    """
    samples, rate = samples_and_rate(samples)
    if not isinstance(record, Iterable):
        raise TypeError(f"record takes names, such as 'weights'; got {record!r}")
    signal = as_signal(samples)
    if missing is not None:
        signal = with_gaps(signal, missing, 0)
    sources = None if inputs is None else as_inputs(inputs, len(signal), rate)
    if sources is not None and isinstance(model, str):
        model = preset(model, **with_channels(model, sources.shape[1], {}))
    model = for_rate(model, rate)
    count: Any = len(signal) if length is None else length
    tally = tally_of(state)
    earlier = tally and tally.values.dtype
    if not isinstance(count, jax.core.Tracer):
        check_values(signal, count, whole=state is None)
        if sources is not None:
            check_input_values(sources, count, whole=state is None)
    if frozen:
        model = cast(Predictor, model.frozen())  # pyright: ignore[reportAttributeAccessIssue]
    names = (record,) if isinstance(record, str) else tuple(record)

    usual = precision(signal)
    if missing is not None:
        model = Concealing(model)
    if transformed() or jax.config.jax_disable_jit:  # pyright: ignore[reportAttributeAccessIssue]
        signal, count = jnp.asarray(signal, usual), jnp.asarray(count, jnp.int32)
        if missing is not None:  # a NaN that is not missing must still set `diverged`
            signal = with_gaps(jnp.where(jnp.isnan(signal), jnp.inf, signal), missing, np.nan)
        sources = None if sources is None else jnp.asarray(sources, usual)
        return _run_traced(*split(model), state, signal, count, names, sources)
    signal, sources = np.asarray(signal), None if sources is None else np.asarray(sources)
    read = signal[: int(count)]
    if missing is not None:
        read, signal = read[~np.asarray(missing)[: len(read)]], with_gaps(signal, missing, np.nan)
    dtype = needed_precision(read, earlier)
    with jax.enable_x64(True) if dtype != usual else nullcontext():
        return run_in_blocks(model, state, signal, int(count), dtype, usual, names, sources)


def forecast(
    model: Predictor, state: Any, steps: int, *, inputs: Reference | None = None
) -> Float[Array, " steps"]:
    """Predict the next samples, feeding each prediction back as if it were the sample.

    Nothing is learned, and the forecast stays near the range that the signal has covered.

    Args:
        model: The predictor that made the state.
        state: A result's `.state`.
        steps: How many samples to forecast.
        inputs: Their inputs, for a model that takes some.

    Example:
        >>> import numpy as np, rnnpred as rp
        >>> tone, model = np.sin(0.3 * np.arange(2100)), rp.preset("rls")
        >>> future = rp.forecast(model, rp.predict(model, tone[:2000]).state, 100)
        >>> bool(np.abs(future - tone[2000:]).max() < 0.01)
        True
    """
    driver.check_predictor(model)
    if state is None or isinstance(state, Result):
        raise TypeError(f"state must be a result's .state; got {shown(state)}")
    wide = any(getattr(x, "dtype", None) == np.float64 for x in jax.tree.leaves(state))
    blank = np.zeros(whole("steps", steps), np.float64 if wide else np.float32)
    return predict(model, blank, state, inputs=inputs, missing=blank == 0).prediction


def samples_and_rate(samples: Samples | Audio) -> tuple[Samples, int | None]:
    """The rate is `None` for bare samples."""
    return (samples.samples, samples.rate) if isinstance(samples, Audio) else (samples, None)


def for_rate(model: Predictor | str, rate: int | None) -> Predictor:
    """The model, or the preset of that name, for a signal at that rate."""
    if isinstance(model, str):
        return preset(model) if rate is None else by_rate(model)(rate)
    if isinstance(model, Mixture) and rate not in (None, model.rate):
        raise ValueError(
            f"this mixture is for {model.rate} Hz, and the audio has {rate} Hz; "
            "pass the name 'mixture', or rp.preset('mixture', rate=audio.rate)"
        )
    return driver.check_predictor(model)


@jax.jit(static_argnames=("rest", "record"))
def _run_traced(
    traced: list[Any],
    rest: Any,
    state: Any,
    samples: Array,
    length: Array,
    record: Any,
    inputs: Any,
) -> Result:
    state = default_state(traced, rest, samples.dtype) if state is None else state
    length = jnp.clip(length, 0, len(samples))
    return driver.run(join(traced, rest), state, samples, length, record, inputs)
