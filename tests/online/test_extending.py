"""A user's own cell, rule, optimiser or predictor gets everything that the presets get."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import rnnpred as rp
from tests.signals import errors, speech

X = speech()[4000:10_000]


class Elman(rp.Cell):
    order: int
    neurons: int

    def inputs(self, past, memory):
        return jnp.concatenate([past, memory])

    def advance(self, v, memory):
        return jnp.tanh(v)


class SignError(rp.Rule):
    eta: float

    def update(self, state, weights, error, gradient):
        return self.eta * jnp.sign(error) * gradient, state


class Guess(NamedTuple):
    prediction: jax.Array


class Repeat(eqx.Module):
    factor: float

    def init(self):
        return 0.0

    def step(self, last, sample):
        return sample, Guess(self.factor * last)


RULES = {
    "descent": lambda: rp.GradientDescent(0.3),
    "kalman": lambda: rp.Kalman(1e-5, 1e-2, p0=0.1),
    "least-squares": lambda: rp.LeastSquares(0.999, 0.1),
    "adam": lambda: rp.Optax(optax.adam, learning_rate=3e-3),
    "own": lambda: SignError(0.01),
}
CELLS = {
    "linear": lambda: rp.Linear(6),
    "error-feedback": lambda: rp.Recurrent(6, 2, 2, error_feedback=True, feedback_gain=0.3),
    "own": lambda: Elman(6, 2),
}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("cell", CELLS)
def test_any_rule_learns_with_any_cell(cell, rule):
    out = rp.predict(rp.Learner(CELLS[cell](), RULES[rule]()), X)
    assert not out.diverged
    assert rp.prediction_gain(X, out.error) > 3


def test_optax_sgd_is_gradient_descent():
    cell = rp.Recurrent(6, 2)
    expected = errors(rp.Learner(cell, rp.GradientDescent(0.3)), X)
    for rule in (rp.Optax(optax.sgd(0.3)), rp.Optax(optax.sgd, learning_rate=0.3)):
        assert_allclose(errors(rp.Learner(cell, rule), X), expected, atol=1e-5)


@pytest.mark.parametrize(
    "optimiser",
    [
        optax.chain(
            optax.clip_by_global_norm(0.01), optax.adamw(optax.linear_schedule(0.01, 0.003, 999))
        ),
        optax.polyak_sgd(0.5),
        optax.lbfgs(0.1, memory_size=2, linesearch=optax.scale_by_backtracking_linesearch(3)),
        optax.noisy_sgd(0.3, eta=1e-8, key=0),
        optax.adafactor(0.003),
    ],
    ids=["schedule", "needs-the-loss", "line-search", "random", "factored"],
)
def test_unusual_optimisers_run(optimiser):
    model = rp.Learner(rp.Recurrent(6), rp.Optax(optimiser))
    out = rp.predict(model, X[:900])
    assert not out.diverged
    assert not np.allclose(out.state.weights, model.init().weights)


def test_an_optimiser_may_close_over_a_mapped_setting():
    def run(eta):
        return rp.predict(rp.Learner(rp.Linear(4), rp.Optax(optax.sgd(eta))), X).error

    assert_allclose(jax.vmap(run)(jnp.array([0.1, 0.4]))[1], run(0.4), atol=1e-5)


def test_a_python_float_in_a_users_part_is_not_compiled_in(compilations):
    first = errors(rp.Learner(Elman(6, 2), SignError(0.01)), X)
    compilations.clear()
    second = errors(rp.Learner(Elman(6, 2), SignError(0.02)), X)
    assert not compilations
    assert not np.allclose(first, second)


def test_anything_with_init_and_step_runs_and_streams():
    first = rp.predict(Repeat(0.5), [2, 4])
    assert first.prediction.tolist() == [0, 1]
    assert rp.predict(Repeat(0.5), [8, 8], first.state).error.tolist() == [6, 4]


@pytest.mark.parametrize(
    ("optimiser", "settings"),
    [
        (optax.sgd, {"learning_rate": 1, "momentum": 0.1, "nesterov": True}),
        (optax.sgd, {"learning_rate": optax.linear_schedule(0.5, 0.1, 100)}),
        (optax.lbfgs, {"learning_rate": 0.01, "memory_size": 3, "linesearch": None}),
        (optax.contrib.muon, {"learning_rate": 0.01, "ns_steps": 3}),
    ],
    ids=["switch", "schedule", "lbfgs", "muon"],
)
def test_optax_takes_counts_switches_and_schedules(optimiser, settings):
    x = speech()[4000:4100]
    rules = rp.Optax(optimiser, **settings), rp.Optax(optimiser(**settings))
    ours, finished = (errors(rp.Learner(rp.Linear(4), rule), x) for rule in rules)
    assert np.isfinite(ours).all()
    np.testing.assert_allclose(ours, finished, atol=1e-4)
    assert "learning_rate" in rules[0].settings or callable(settings["learning_rate"])
