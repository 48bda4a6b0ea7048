"""The pipelined network against plain NumPy, autodiff and its limiting cases."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rnnpred as rp
from tests.online import reference
from tests.signals import errors, speech, unit_speech

ORDER, NEURONS, MODULES, TAPS, BETA, FORGETTING = 3, 2, 4, 5, 1.5, 0.7
W = np.random.default_rng(0).normal(0, 0.5, (NEURONS, ORDER + 1 + NEURONS))


def pipelined(rule, linear_rule):
    network = rp.Learner(rp.Recurrent(ORDER, NEURONS, beta=BETA), rule, scaling=None)
    return rp.Pipelined(network, linear_rule, MODULES, FORGETTING, TAPS)


def by_hand(s, change, linear_eta):
    """Errors and final weights. `change` gets every module's error and gradient at once."""
    w, lead = W.copy(), ORDER + MODULES
    s = np.concatenate([np.zeros(lead), s])
    y, pi = np.zeros((MODULES, NEURONS)), np.zeros((MODULES, NEURONS, *w.shape))
    line, taps, found = np.zeros(TAPS), np.eye(TAPS)[0], []
    for k in range(lead, len(s)):
        for i in reversed(range(MODULES)):
            inner = min(i + 1, MODULES - 1)
            u = np.array([*(s[k - i - j] for j in range(1, ORDER + 1)), 1, y[inner, 0], *y[i, 1:]])
            total = np.tensordot(w[:, ORDER + 1 :], [pi[inner, 0], *pi[i, 1:]], 1)
            total[range(NEURONS), range(NEURONS)] += u
            y[i] = 1 / (1 + np.exp(-BETA * w @ u))
            pi[i] = (BETA * y[i] * (1 - y[i]))[:, None, None] * total
        line = np.array([y[0, 0], *line[:-1]])
        found.append(s[k] - taps @ line)
        taps = taps + linear_eta * found[-1] * line
        e = s[k - np.arange(MODULES)] - y[:, 0]
        w += change(e, pi[:, 0].reshape(MODULES, -1)).reshape(w.shape)
    return np.array(found), w


@pytest.mark.usefixtures("float64")
def test_erls_measures_the_errors_of_all_modules_at_once():
    r, cov = 0.01, 0.5 * np.eye(W.size)

    def vector_kalman(e, h):
        noise = np.diag(r / FORGETTING ** np.arange(MODULES))
        gain = cov @ h.T @ np.linalg.inv(noise + h @ cov @ h.T)
        cov[:] -= gain @ h @ cov
        return gain @ e

    s, model = unit_speech(300), pipelined(rp.Kalman(0.0, r, 0.5), rp.GradientDescent(0.1))
    expected, final = by_hand(s, vector_kalman, 0.1)
    out = rp.predict(model, s, model.init(weights=W))
    assert_allclose(out.error, expected, atol=1e-9)
    assert_allclose(out.state.weights, final, atol=1e-8)


@pytest.mark.usefixtures("float64")
def test_small_steps_of_rtrl_descend_the_weighted_cost():
    s, eta = unit_speech(40), 1e-7
    model = pipelined(rp.GradientDescent(eta), rp.GradientDescent(0.0))
    delayed = reference.regressors(np.append(s, 0), MODULES)[1:]

    def cost(w):
        def outputs(state, sample):
            state, _ = model.frozen().step(state, sample)
            return state, state.memory[:, 0]

        y = jax.lax.scan(outputs, model.init(weights=w), s)[1]
        return ((delayed - y) ** 2 @ FORGETTING ** np.arange(MODULES)).sum() / 2

    moved = rp.predict(model, s, model.init(weights=W)).state.weights - W
    assert_allclose(moved / eta, -jax.grad(cost)(W), rtol=1e-4)


def test_one_module_and_a_fixed_linear_section_are_the_plain_network():
    network, x = rp.preset("erls"), speech()[3000:6000]
    out = rp.predict(rp.Pipelined(network, rp.GradientDescent(0.0), modules=1), x)
    assert_allclose(out.error, errors(network, x), atol=2e-5)


def test_the_linear_section_improves_on_the_modules_and_stays_when_frozen():
    model, x = rp.preset("prnn"), speech()
    out = rp.predict(model, x, record="nonlinear_prediction")
    before = rp.prediction_gain(x, x - np.asarray(out.recorded["nonlinear_prediction"]))
    assert 3 < before < rp.prediction_gain(x, out.error)
    held = rp.predict(model, x[:500], out.state, frozen=True).state
    assert (held.linear_weights == out.state.linear_weights).all()
