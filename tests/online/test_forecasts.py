"""Forecasts and missing samples."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rnnpred as rp
from tests.signals import speech, unit_speech

X = speech()[3000:11_000]
LOST = np.arange(len(X)) % 1600 >= 1440


@pytest.mark.parametrize("name", rp.PRESETS)
def test_a_forecast_stays_bounded_and_is_what_fills_a_gap(name):
    model = rp.preset(name)
    state = rp.predict(model, X[:1440]).state
    future = np.asarray(rp.forecast(model, state, 32_000))
    assert np.abs(future).max() <= 1.5 * np.abs(X[:1440]).max()

    out = rp.predict(model, np.where(LOST, np.nan, X), missing=LOST)
    assert_allclose(np.asarray(out.prediction)[1440:1600], future[:160], atol=2e-3)
    assert_array_equal(np.asarray(out.error)[LOST], 0)
    assert_array_equal(rp.predict(model, np.where(LOST, 9, X), missing=LOST).error, out.error)
    assert not out.diverged


def test_a_linear_forecast_is_the_filters_own_recursion():
    model, x = rp.preset("rls", order=4, scaling=None), list(unit_speech(500))
    state = rp.predict(model, x).state
    for _ in range(20):
        x.append(np.asarray(state.weights[0]) @ x[:-5:-1])
    assert_allclose(rp.forecast(model, state, 20), x[500:], atol=1e-4)


@pytest.mark.parametrize("scaling", [None, rp.SettlingLevel], ids=["unscaled", "settling"])
def test_an_unstable_filter_stays_bounded(scaling):
    model = rp.preset("nlms", order=1, eta=0.0, leak=0.0, scaling=scaling and scaling())
    state = rp.predict(model, X[:100], model.init(weights=[[-1.5]])).state
    assert np.abs(rp.forecast(model, state, 1000)).max() <= 2 * np.abs(X[:100]).max()


def test_the_bound_on_an_unscaled_fill_does_not_depend_on_the_chunks():
    model = rp.preset("nlms", order=1, eta=0.0, leak=0.0, scaling=None)
    x, lost, start = X[:400], np.arange(400) % 100 >= 40, model.init(weights=[[-1.5]])
    whole = rp.predict(model, x, start, missing=lost).prediction
    assert np.abs(whole[lost]).max() <= 2 * np.abs(x[~lost]).max()
    state, parts = start, []
    for piece in np.split(np.arange(400), [70, 85, 250]):
        prediction, _, state, *_ = rp.predict(model, x[piece], state, missing=lost[piece])
        parts.append(prediction)
    assert_array_equal(np.concatenate(parts), whole)


def test_gaps_map_and_differentiate_and_a_stray_nan_is_still_flagged():
    def run(eta, x, lost):
        return rp.predict(rp.preset("nlms", eta=eta), x, missing=lost)

    masks, x = np.stack([LOST, np.roll(LOST, 50)]), np.where(LOST, np.nan, X)
    outs = jax.jit(jax.vmap(run, (None, None, 0)))(0.8, x, masks)
    assert outs.diverged.tolist() == [False, True]
    assert_allclose(outs.prediction[0], run(0.8, x, LOST).prediction, atol=1e-4)

    def loss(eta):
        return (run(eta, x, LOST).error ** 2).sum()

    assert_allclose(jax.grad(loss)(0.3), (loss(0.301) - loss(0.299)) / 0.002, rtol=0.05)


@pytest.mark.parametrize("mask", [LOST[1:], LOST[None], np.flatnonzero(LOST), LOST * 1.0])
def test_a_wrong_mask_is_refused(mask):
    with pytest.raises(ValueError, match=r"missing must be true or false .* \(8000,\); got"):
        rp.predict("nlms", X, missing=mask)
