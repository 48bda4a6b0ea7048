"""Gradients of the prediction gain against finite differences."""

import math

import jax
import numpy as np
import pytest

import rnnpred as rp

QUICK_TO_COMPILE = {"xla_backend_optimization_level": 0}


def gain(model, x):
    return rp.prediction_gain(x, rp.predict(model, x).error)


def assert_finite_differences_agree(model, x):
    """For each scalar leaf, and along a random direction in each array."""
    gradient = jax.tree.leaves(jax.jit(jax.grad(gain))(model, x))
    named, structure = jax.tree.flatten_with_path(model)
    values = [np.asarray(value) for _, value in named]

    def moved(index, step):
        changed = structure.unflatten(v + step if i == index else v for i, v in enumerate(values))
        return float(gain(changed, x))

    for index, ((path, _), value) in enumerate(zip(named, values, strict=True)):
        # Per relative change, because the settings span many orders of magnitude.
        if value.ndim:
            way = 1e-2 * np.random.default_rng(index).normal(size=value.shape)
        else:
            way = value if 0 < value < math.inf else 1e-2
        slope = (moved(index, 1e-7 * way) - moved(index, -1e-7 * way)) / 2e-7
        found = float(np.sum(np.asarray(gradient[index]) * way))
        assert found == pytest.approx(slope, rel=1e-4, abs=1e-6), jax.tree_util.keystr(path)
