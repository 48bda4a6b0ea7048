"""Least squares follows its equations, and no rounding makes it unstable."""

import equinox as eqx
import jax
import numpy as np
import pytest
import soxr
from numpy.testing import assert_allclose

import rnnpred as rp
from tests.signals import RATE, errors, speech


def gain(model, x):
    return rp.prediction_gain(x, errors(model, x))


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("ridge", [0.0, 0.01])
def test_it_equals_the_recursion_on_the_correlation_matrix(ridge):
    x, forgetting, order = speech()[3000:3800].astype(float), 0.98, 6
    w, past, correlation, expected = np.zeros(order), np.zeros(order), np.eye(order) / 5, []
    for k, sample in enumerate(x):
        expected.append(sample - w @ past)
        correlation = forgetting * correlation + np.outer(past, past)
        w += np.linalg.solve(correlation, past) * expected[-1]
        correlation[k % order, k % order] += ridge * (1 - forgetting) * order
        past = np.r_[sample, past[:-1]]
    rule = rp.LeastSquares(forgetting, ridge, p0=5.0)
    model = rp.Learner(rp.Linear(order), rule, None, weight_scale=0.0)
    assert_allclose(errors(model, x), expected, atol=1e-10)


def test_a_tiny_ridge_pays_on_band_limited_speech():
    x = soxr.resample(soxr.resample(speech(), RATE, 8000), 8000, RATE)
    assert gain(rp.preset("rls", ridge=1e-9), x) > gain(rp.preset("rls"), x) + 10


class Rounded(rp.Rule):
    """A rule whose state is rounded to TF32 at every step."""

    rule: rp.Rule

    def init(self, weights):
        return self.rule.init(weights)

    def update(self, state, weights, error, gradient):
        def rounded(x):
            return jax.lax.reduce_precision(x, 8, 10) if eqx.is_inexact_array(x) else x

        return self.rule.update(jax.tree.map(rounded, state), weights, error, rounded(gradient))


def test_it_bears_rounding_to_ten_bits_at_every_step():
    x, model = speech(), rp.preset("rls")
    coarse = eqx.tree_at(lambda m: m.rule, model, Rounded(model.rule))
    assert gain(coarse, x) == pytest.approx(gain(model, x), abs=0.1)


@pytest.mark.parametrize("q", [0.0, 1e-3])
def test_an_asymmetry_in_a_kalman_covariance_never_grows(q):
    x, model = speech()[:20_000], rp.Learner(rp.Linear(16), rp.Kalman(q, 1e-3))
    state = model.init()
    skew = np.float32(np.random.default_rng(0).normal(0, 1e-7, (16, 16)))
    out = rp.predict(model, x, state._replace(rule=state.rule + (skew - skew.T)))
    cov = np.asarray(out.state.rule)
    assert np.abs(cov - cov.T).max() < 1e-5
    assert rp.prediction_gain(x, out.error) == pytest.approx(gain(model, x), abs=0.1)
