"""The library against independent versions of the same mathematics."""

import jax
import jax.numpy as jnp
import numpy as np
import padasip
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import rnnpred as rp
from tests.online import reference
from tests.signals import errors, speech, unit_speech

CELLS = {
    "williams-zipser": {"order": 5, "neurons": 3},
    "perceptron": {"order": 5, "feedback": 3},
    "output-feedback": {"order": 4, "neurons": 3, "feedback": 2},
    "error-feedback": {"order": 4, "neurons": 2, "feedback": 3, "error_feedback": True},
    "more-errors-than-taps": {"order": 2, "feedback": 4, "error_feedback": True},
    "seven-neurons": {"order": 6, "neurons": 7},
    "thirteen-neurons": {"order": 2, "neurons": 13},
}
every_cell = pytest.mark.parametrize("sizes", CELLS.values(), ids=CELLS)


def weights_for(model, seed=0, scale=0.2):
    return np.random.default_rng(seed).normal(0, scale, model.weight_shape)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("rule", ["descent", "kalman"])
@every_cell
def test_every_cell_with_every_rule_follows_the_equations(sizes, rule):
    ours = rp.GradientDescent(0.3) if rule == "descent" else rp.Kalman(1e-5, 1e-2, 0.5)
    model = rp.Learner(rp.Recurrent(**sizes, beta=1.5), ours, scaling=None)
    s, w = unit_speech(500), weights_for(model)
    theirs = (
        reference.Descent(0.3) if rule == "descent" else reference.Kalman(w.size, 1e-5, 1e-2, 0.5)
    )
    shape = {key: value for key, value in sizes.items() if key != "neurons"}
    prior, posterior, final, _ = reference.network(s, w, beta=1.5, rule=theirs, **shape)

    out = rp.predict(model, s, model.init(weights=w), record=["weights", "posteriori_error"])
    assert out.error.dtype == np.float64
    assert_allclose(out.error, prior, atol=1e-9)
    assert_allclose(out.recorded["posteriori_error"], posterior, atol=1e-9)
    assert_allclose(out.state.weights, final, atol=1e-8)
    assert_allclose(out.recorded["weights"][-1], final, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "settings", "rule", "shape"),
    [
        ("rtrl", {"eta": 0.3}, lambda: reference.Descent(0.3), {"order": 12}),
        ("rtrl", {"eta": 0.3, "limit": 1.0}, lambda: reference.Descent(0.3, 1.0), {"order": 12}),
        ("narma", {"eta": 0.3}, lambda: reference.Descent(0.3), {"order": 12, "feedback": 3}),
        (
            "erls",
            {"q": 1e-5, "r": 1e-2, "p0": 1.0},
            lambda: reference.Kalman(26, 1e-5, 1e-2, 1.0),
            {"order": 10},
        ),
        (
            "erls",
            {"q": 1e-4, "r": 1e-2, "p0": 1.0, "ceiling": 0.05},
            lambda: reference.Kalman(26, 1e-4, 1e-2, 1.0, 0.05),
            {"order": 10},
        ),
        (
            "narma-posteriori",
            {"eta": 0.3, "bound": 0.5},
            lambda: reference.Descent(0.3),
            {"order": 12, "feedback": 2, "bound": 0.5},
        ),
    ],
)
def test_unscaled_presets_are_the_paper_in_float32(name, settings, rule, shape):
    model = rp.preset(name, scaling=None, **settings)
    s, w = unit_speech(), weights_for(model, scale=0.1)
    expected, *_ = reference.network(s, w, beta=2.0, rule=rule(), **shape)
    found = errors(model, s, model.init(weights=w))
    assert found.dtype == np.float32
    assert_allclose(found, expected, atol=2e-4)


@pytest.mark.usefixtures("float64")
@every_cell
def test_pi_is_the_derivative_of_the_unrolled_network(sizes):
    cell = rp.Recurrent(**sizes)
    model = rp.Learner(cell, rp.GradientDescent(0.0), scaling=None)
    s, w = unit_speech(30), weights_for(model, scale=0.5)

    def unrolled(w):
        def step(memory, past):
            return cell.advance(w @ cell.inputs(past, memory), memory), None

        pasts = jnp.asarray(reference.regressors(s, cell.window))
        return jax.lax.scan(step, jnp.zeros(cell.memory_size), pasts)[0]

    pi = rp.predict(model, s, model.init(weights=w)).state.pi
    assert_allclose(pi, jax.jacrev(unrolled)(w), atol=1e-12)


@pytest.mark.usefixtures("float64")
def test_erls_on_a_linear_cell_is_ridge_regression():
    s, r, p0 = unit_speech(), 0.02, 4.0
    model = rp.Learner(rp.Linear(7), rp.Kalman(0.0, r, p0), scaling=None, weight_scale=0.0)
    x = reference.regressors(s, 7)
    ridge = np.linalg.solve(x.T @ x + r / p0 * np.eye(7), x.T @ s)
    assert_allclose(rp.predict(model, s).state.weights[0], ridge, atol=1e-9)


@pytest.mark.usefixtures("float64")
def test_error_and_output_feedback_are_one_model_when_frozen():
    p, q, s = 6, 3, unit_speech()
    on_errors, on_outputs = (
        rp.Learner(
            rp.Recurrent(p, 3, q, error_feedback=form), rp.GradientDescent(0.1), scaling=None
        )
        for form in (True, False)
    )
    w5 = weights_for(on_errors)
    w7 = w5.copy()  # b e = b s - b y
    w7[:, :q] += w5[:, p + 1 : p + 1 + q]
    w7[:, p + 1 : p + 1 + q] *= -1
    assert_allclose(
        errors(on_errors, s, on_errors.init(weights=w5), frozen=True),
        errors(on_outputs, s, on_outputs.init(weights=w7), frozen=True),
        atol=1e-12,
    )


@given(
    eta=st.floats(0.01, 50),
    beta=st.floats(0.5, 3.9),
    bound=st.floats(0.05, 0.99),
    seed=st.integers(0, 99),
)
def test_the_posteriori_error_contracts_wherever_u_pi_is_positive(eta, beta, bound, seed):
    with jax.enable_x64(True):
        model = rp.preset("narma-posteriori", eta=eta, beta=beta, bound=bound, scaling=None)
        s, w = unit_speech(300), weights_for(model, seed, 0.1)
        out = rp.predict(model, s, model.init(weights=w), record="posteriori_error")
    *_, u_pi = reference.network(s, w, 12, beta, reference.Descent(eta), feedback=2, bound=bound)
    ratio = np.asarray(out.recorded["posteriori_error"]) / np.asarray(out.error)
    assert (u_pi > 0).mean() > 0.9
    assert ((ratio > 0) & (ratio < 1))[u_pi > 0].all()


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize(
    ("name", "settings", "peer"),
    [
        (
            "nlms",
            {"eta": 0.4, "eps": 0.01},
            lambda: padasip.filters.FilterNLMS(8, 0.4, 0.01, w="zeros"),
        ),
        (
            "rls",
            {"forgetting": 0.999, "ridge": 0.0, "p0": 10.0},
            lambda: padasip.filters.FilterRLS(8, 0.999, 0.1, w="zeros"),
        ),
    ],
)
def test_the_baselines_agree_with_padasip(name, settings, peer):
    s = unit_speech() - 0.5
    _, expected, _ = peer().run(s, reference.regressors(s, 8))
    assert_allclose(
        errors(rp.preset(name, order=8, scaling=None, **settings), s), expected, atol=1e-9
    )


@pytest.mark.usefixtures("float64")
def test_the_ridge_of_rls_is_information_that_is_never_forgotten():
    s = np.concatenate([unit_speech(700) - 0.5, np.zeros(3000), unit_speech(700) - 0.5])
    settings = {"forgetting": 0.97, "ridge": 0.01, "p0": 5.0}
    expected = reference.linear(s, 6, reference.RidgedLeastSquares(6, **settings))
    assert_allclose(
        errors(rp.preset("rls", order=6, scaling=None, **settings), s), expected, atol=1e-9
    )


@pytest.mark.usefixtures("float64")
def test_running_scaling_follows_its_description():
    spread, rate, mean_rate, outlier, eta, gain = 0.1, 0.02, 0.01, 1.5, 0.7, 0.4
    level = rp.RunningLevel(spread, rate, mean_rate, outlier)
    model = rp.preset(
        "narma",
        order=4,
        feedback=1,
        eta=eta,
        limit=None,
        leak=None,
        feedback_gain=gain,
        scaling=level,
    )
    s, w0 = 300 * unit_speech(800), weights_for(model)

    w, past, y, pi, mean, magnitude, expected = (
        w0[0].copy(),
        np.zeros(4),
        0.0,
        np.zeros(6),
        0,
        0,
        [],
    )
    for k, sample in enumerate(s):
        unit = max(magnitude, 1e-18) / spread
        u = np.array([*past / unit, 1, gain * y])
        y = np.tanh(w @ u) / 2
        pi = 2 * (0.25 - y**2) * (u + gain * w[-1] * pi)
        expected.append(sample - mean - unit * y)
        mean = sample if k == 0 else mean
        w += eta * np.clip((sample - mean) / unit - y, -outlier * spread, outlier * spread) * pi
        past = np.array([sample - mean, *past[:-1]])
        magnitude += rate * (abs(past[0]) - magnitude)
        mean += mean_rate * past[0]
    assert_allclose(errors(model, s, model.init(weights=w0)), expected, atol=1e-8)


def test_the_covariance_stays_symmetric_and_positive_in_float32():
    state = rp.predict(rp.preset("erls"), np.tile(speech(), 5)).state.rule
    cov = np.asarray(state, float)
    assert (cov == cov.T).all()
    assert np.linalg.eigvalsh(cov).min() > 0


@pytest.mark.parametrize(
    "rule", [rp.GradientDescent, lambda eta, leak: rp.NormalisedDescent(eta, 1.0, leak)]
)
def test_a_leak_alone_shrinks_the_weights_geometrically(rule):
    model = rp.Learner(rp.Linear(3), rule(0.0, leak=0.01))
    out = rp.predict(model, unit_speech(100), model.init(weights=np.ones((1, 3))))
    assert_allclose(out.state.weights, 0.99**100, rtol=1e-5)
