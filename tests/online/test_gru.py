"""The gated cell against the usual equations, and its sensitivities against autodiff."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rnnpred as rp
from tests.online import reference
from tests.signals import unit_speech

ORDER, UNITS = 4, 3
pytestmark = pytest.mark.usefixtures("float64")


def test_it_contains_the_gru_that_resets_after_the_product():
    rng, s = np.random.default_rng(0), unit_speech(100)
    w_r, w_z, w_n = rng.normal(size=(3, UNITS, ORDER))
    u_r, u_z, u_n = rng.normal(size=(3, UNITS, UNITS))
    b_r, b_z, b_in, b_hn = rng.normal(size=(4, UNITS))
    read_out = rng.normal(size=ORDER + 1 + UNITS)
    h, expected = np.zeros(UNITS), []
    for x in reference.regressors(s, ORDER):
        expected.append(read_out @ [*x, 1, *h])
        r = 1 / (1 + np.exp(-(w_r @ x + u_r @ h + b_r)))
        z = 1 / (1 + np.exp(-(w_z @ x + u_z @ h + b_z)))
        h = (1 - z) * np.tanh(w_n @ x + b_in + r * (u_n @ h + b_hn)) + z * h

    rows = [(w_z, b_z, u_z), (w_r, b_r, u_r), (w_n, b_in, 0 * u_n), (0 * w_n, b_hn, u_n)]
    weights = np.vstack([read_out, *map(np.column_stack, rows)])
    model = rp.Learner(rp.GRU(ORDER, UNITS), rp.GradientDescent(0.0), scaling=None)
    assert_allclose(rp.predict(model, s, model.init(weights=weights)).prediction, expected)


def test_its_sensitivities_are_the_derivatives_of_the_unrolled_loop():
    cell, s = rp.GRU(ORDER, UNITS, feedback_gain=0.7), unit_speech(30)
    model = rp.Learner(cell, rp.GradientDescent(0.0), scaling=None)
    w = np.random.default_rng(1).normal(size=model.weight_shape)

    def last_memory(w):
        def step(memory, past):
            return cell.advance(w @ cell.inputs(past, memory), memory), None

        return jax.lax.scan(step, jnp.zeros(1 + UNITS), reference.regressors(s, ORDER))[0]

    pi = rp.predict(model, s, model.init(weights=w)).state.pi
    assert_allclose(pi, jax.jacrev(last_memory)(w), atol=1e-12)
    assert np.abs(pi[0]).min() > 0
