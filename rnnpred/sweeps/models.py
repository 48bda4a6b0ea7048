"""The models of a sweep: which settings each one takes, and the state from which it starts."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp

from rnnpred.checks import flag, shown
from rnnpred.online.by_name import defaults, preset, takes_rate, with_channels
from rnnpred.online.driver import Predictor, check_predictor
from rnnpred.sweeps.grid import Grid
from rnnpred.sweeps.labels import UNSET, label

Model = str | Callable[..., Predictor] | Predictor
"""A preset's name, a function from keywords to a model, or a finished model."""
Models = Model | Sequence[Model] | Mapping[str, Model]

RUN_SETTINGS = ("seed", "weights", "frozen")
"""The settings that the sweep applies itself, to any model."""


class Setup(NamedTuple):
    """A model and the weights from which it starts, as one pytree."""

    model: Any
    weights: Any

    @classmethod
    def of(cls, model: Any, weights: Any, frozen: Any) -> Setup:
        """`weights` is `None`, an array or a state."""
        if weights is not None and "weights" not in inspect.signature(model.init).parameters:
            raise ValueError(f"weights needs a model whose init takes them; got {shown(model)}")
        if flag("frozen", frozen):
            if not hasattr(model, "frozen"):
                raise ValueError(f"frozen needs a model with a method frozen; got {shown(model)}")
            model = model.frozen()
        return cls(model, jax.tree.map(_as_numbers, weights))

    def state(self, seed: Any = None) -> Any:
        """With neither a seed nor weights, the state from which `predict` starts."""
        key = () if seed is None else (jax.random.key(seed),)
        weights = {} if self.weights is None else {"weights": self.weights}
        return jax.tree.map(jnp.asarray, self.model.init(*key, **weights))


def builder(model: Model, grid: Grid) -> tuple[Callable[..., Predictor], bool]:
    """A function from keywords to a model, and whether it must be told the signal's rate."""
    given = {*grid.listed, *grid.fixed} - {*RUN_SETTINGS}
    if isinstance(model, str):
        return partial(preset, model), takes_rate(model) and "rate" not in grid.fixed
    if _is_function(model):
        build: Any = model
        rate = inspect.signature(build).parameters.get("rate")
        return build, rate is not None and rate.default is rate.empty and "rate" not in grid.fixed
    if given:
        raise ValueError(
            f"a finished model takes no settings; to vary {', '.join(sorted(given))}, "
            "pass a preset's name or a function from keywords to a model"
        )
    return lambda: check_predictor(model), False


def own_grids(models: Sequence[Model], grid: Grid) -> list[Grid]:
    """For each of several models, the grid of the settings that it takes."""
    keys = [key for key in (*grid.listed, *grid.fixed) if key not in RUN_SETTINGS]
    foreign = [{key for key in keys if not _takes(model, key, grid)} for model in models]
    if unused := [key for key in keys if all(key in others for others in foreign)]:
        raise ValueError(f"none of the models has a setting {unused[0]!r}")
    return [grid.without(others) for others in foreign]


def for_inputs(model: Model, grid: Grid, channels: int) -> Grid:
    """The grid, with `channels` for a preset that is to take so many inputs."""
    if not channels or not isinstance(model, str) or "channels" in grid.listed:
        return grid
    return grid._replace(fixed=with_channels(model, channels, grid.fixed))


def preset_defaults(name: str, grid: Grid) -> list[dict[str, Any]]:
    """A preset's defaults under each value of the swept settings that change them."""
    keys = ("rule", "scaling", "channels", "order", "input_order")
    swept = {(key, label(x)): x for key in keys for x in grid.listed.get(key, [])}
    choices = [{} if x is UNSET else {key: x} for (key, _), x in swept.items()]
    return [defaults(name, grid.fixed | choice) for choice in choices or [{}]]


def _takes(model: Any, key: str, grid: Grid) -> bool:
    if isinstance(model, str):
        return any(key in known for known in preset_defaults(model, grid))
    if not _is_function(model):
        check_predictor(model)
        return False
    parameters = inspect.signature(model).parameters
    return key in parameters or any(x.kind is x.VAR_KEYWORD for x in parameters.values())


def _is_function(model: Any) -> bool:
    return inspect.isclass(model) or (callable(model) and not hasattr(model, "step"))


def _as_numbers(leaf: Any) -> Any:
    """NumPy, in which the runs are stacked, cannot hold a PRNG key that is part of a state."""
    is_key = eqx.is_array(leaf) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return jax.random.key_data(leaf) if is_key else leaf
