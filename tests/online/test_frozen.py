"""A frozen model computes no sensitivity, and learns correctly afterwards."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rnnpred as rp
from tests.online.reference import regressors
from tests.signals import errors, speech, unit_speech


class NoSensitivity(rp.Sensitivity):
    def init(self, cell, weights):
        return None

    def step(self, cell, weights, past, memory, pi):
        return cell(weights, past, memory), None, jnp.zeros_like(weights)


def test_gradient_costs_what_it_does_without_a_sensitivity():
    def compile_gradient(**options):
        model = rp.Learner(rp.GRU(8, 6), rp.GradientDescent(0.1), **options)

        def loss(weights):
            out = rp.predict(model, speech()[4000:5000], model.init(weights=weights), frozen=True)
            return jnp.sum(out.error**2), out.state

        weights = model.init().weights
        compiled = jax.jit(jax.grad(loss, has_aux=True)).lower(weights).compile()
        return compiled(weights)[0], compiled.cost_analysis()["flops"]

    gradient, flop_count = compile_gradient()
    expected, expected_flop_count = compile_gradient(sensitivity=NoSensitivity())
    assert_allclose(gradient, expected, rtol=1e-4, atol=1e-7)
    assert flop_count < 1.5 * expected_flop_count


@pytest.mark.usefixtures("float64")
def test_sensitivity_after_freezing_is_exact_for_later_changes_of_the_weights():
    cell, x = rp.Recurrent(4, 3), unit_speech(90)
    model = rp.Learner(cell, rp.GradientDescent(0.0), scaling=None, weight_scale=0.5)
    state = rp.predict(model, x[30:60], rp.predict(model, x[:30]).state, frozen=True).state

    def unroll(weights):
        pasts = jnp.asarray(regressors(x, cell.window)[60:])
        return jax.lax.scan(lambda m, past: (cell(weights, past, m), None), state.memory, pasts)[0]

    pi = rp.predict(model, x[60:], state).state.pi
    assert_allclose(pi, jax.jacrev(unroll)(state.weights), atol=1e-12)


@pytest.mark.parametrize("name", ["rtrl", "erls", "gru", "prnn"])
def test_learning_resumes_without_loss(name):
    model, (first, second, third) = rp.preset(name), np.split(speech(), [8000, 12_000])
    state = rp.predict(model, second, rp.predict(model, first).state, frozen=True).state
    resumed, expected = errors(model, third, state), errors(model, speech())[12_000:]
    gains = [rp.prediction_gain(third[500:], error[500:]) for error in (resumed, expected)]
    assert gains[0] > gains[1] - 0.1
