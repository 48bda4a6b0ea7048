"""A predictor's step in the loop over samples, with recording and the divergence flag."""

import inspect
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from rnnpred.checks import shown
from rnnpred.loops.scan import scan_first
from rnnpred.online.contract import alike, carried, pair
from rnnpred.online.divergence import Tally, tally_of
from rnnpred.online.forecasting import Concealing
from rnnpred.online.leaves import cast
from rnnpred.online.printing import described
from rnnpred.online.taps import Inputs


class Predictor(Protocol):
    """Anything that `predict` can run: a pytree, such as an Equinox module, with two methods.

    One that takes inputs has `step(state, sample, inputs)`, where `inputs` has shape (channels,).
    """

    def init(self) -> Any:
        """The state before the first sample, as a pytree of arrays."""
        ...

    def step(self, state: Any, sample: Float[Array, ""], /) -> tuple[Any, Any]:
        """The next state, and a named tuple whose `prediction` was made without the sample."""
        ...


class Result(NamedTuple):
    """What `predict` returns. Past `length`, every array over time holds zeros."""

    prediction: Float[Array, " time"]
    """In the unit of the samples."""
    error: Float[Array, " time"]
    """The a priori error, samples - prediction."""
    state: Any
    """The model's state after the last sample. Pass it to `predict` or to `model.step` to carry
    on. A preset's has the `.weights` learned so far."""
    diverged: Bool[Array, ""]
    """Whether, over the whole stream so far, a value became non-finite or, after the first 1000
    samples, the error's power is over twice the variance of a signal that varies."""
    recorded: dict[str, Float[Array, "time ..."]]
    """The diagnostics that `record` named, at each sample."""

    def __repr__(self) -> str:
        items = self._asdict().items()
        fields = (f"{name}={'…' if name == 'state' else described(x)}" for name, x in items)
        return f"Result({', '.join(fields)})"


def check_predictor(model: Any) -> Predictor:
    """The model, if it has the methods of a `Predictor`."""
    # The class first, because binding an Equinox module's method takes longer than a short chunk.
    found = (hasattr(type(model), name) or hasattr(model, name) for name in ("init", "step"))
    if isinstance(model, type) or not all(found):
        wanted = "have init and step, like rp.preset('erls')"
        raise TypeError(f"model must {wanted}; got {shown(model)}")
    return model


def checked_step(
    model: Predictor, state: Any, sample: Float[Array, ""], inputs: Inputs | None = None
) -> tuple[Any, Any]:
    """The model's step, or an error that says which promise of `Predictor` it breaks."""
    arguments = (state, sample) if inputs is None else (state, sample, inputs)
    _check_arguments(model, arguments)
    later, info = pair(model.step(*arguments), model, "step", "(state, info)")
    if not hasattr(info, "prediction") or jnp.ndim(info.prediction):
        raise TypeError(
            f"{type(model).__name__}.step must return a named tuple as its info, whose prediction "
            f"is one number; got {shown(getattr(info, 'prediction', info))}"
        )
    return carried(state, later, model, "step"), info


def _check_arguments(model: Predictor, arguments: tuple[Any, ...]) -> None:
    try:
        inspect.signature(model.step).bind(*arguments)
    except TypeError:
        name = type(model).__name__
        if len(arguments) == 2:
            raise TypeError(f"{name}.step must take (state, sample), or be given inputs") from None
        raise TypeError(
            f"{name} takes no inputs; that needs a step(state, sample, inputs), "
            "as in rp.preset('nlms', channels=1)"
        ) from None


def run(
    model: Predictor,
    state: Any,
    samples: Float[Array, " time"],
    length: Int[Array, ""],
    record: tuple[str, ...],
    inputs: Float[Array, "time channels"] | None = None,
) -> Result:
    """Run the model over the first `length` samples, at the samples' precision."""
    model, state = cast((model, state), samples.dtype)
    if not alike(jax.eval_shape(model.init), state):
        raise ValueError(
            "state must come from this model's init() or from an earlier result's .state; "
            "this one has other parts or sizes"
        )
    live = jnp.arange(len(samples), dtype=length.dtype) < length
    samples = jnp.where(live, samples, 0)
    inputs = None if inputs is None else jnp.where(live[:, None], inputs, 0)

    def step(state: Any, present: tuple[Array, Any]) -> tuple[Any, dict[str, Array]]:
        state, info = checked_step(model, state, *present)
        if unknown := [name for name in record if not hasattr(info, name)]:
            raise ValueError(f"cannot record {unknown[0]!r}; choose from {', '.join(info._fields)}")
        outputs = {name: getattr(info, name) for name in ("prediction", *record)}
        return cast((state, outputs), samples.dtype)

    kept = tally_of(state)
    state, outputs = scan_first(step, state, (samples, inputs), length)
    if isinstance(model, Concealing):
        samples = jnp.where(jnp.isnan(samples), outputs["prediction"], samples)
    error = samples - outputs["prediction"]
    tally = (kept or Tally.empty(samples.dtype)).add(samples, error, length)
    if kept and isinstance(model, Concealing):  # or a gap's fill would raise its own bound
        tally = tally.with_peak(state.tally.peak)
    state = state._replace(tally=tally) if kept else state
    recorded = {name: outputs[name] for name in record}
    return Result(outputs["prediction"], error, state, tally.diverged, recorded)
