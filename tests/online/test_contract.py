"""What every preset promises, whichever way it is called."""

import inspect

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import rnnpred as rp
from tests.marks import slow_among
from tests.online.slopes import assert_finite_differences_agree
from tests.signals import errors, speech

X = speech()[3000:9000]
ROUNDING = {"atol": 2e-5}


@pytest.fixture(scope="module", params=rp.PRESETS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def model(name):
    return rp.preset(name)


def main_setting(name):
    others = dict.fromkeys(["erls", "prnn", "gru"], ("q", 3e-4)) | {"rls": ("forgetting", 0.98)}
    others |= {"mixture": ("forgetting", 0.98)}
    return others.get(name, ("eta", 0.3))


def test_it_predicts_speech(model):
    x = speech()
    out = rp.predict(model, x)
    assert out.prediction.shape == x.shape
    assert out.prediction.dtype == np.float32
    assert_allclose(out.error, x - np.asarray(out.prediction), atol=1e-7)
    assert rp.prediction_gain(x, out.error) > 7
    assert not out.diverged


@given(k=st.integers(0, len(X) - 1), level=st.sampled_from([0.0, 1e-3, 1e4]))
def test_a_prediction_depends_on_earlier_samples_alone(model, k, level):
    changed = X.copy()
    changed[k:] = np.random.default_rng(k).normal(0, 1, len(X) - k) * level
    before, after = (np.asarray(rp.predict(model, x).prediction) for x in (X, changed))
    assert_array_equal(before[: k + 1], after[: k + 1])


@pytest.mark.parametrize("sizes", [[1], [7], [160], [1, 300, 7, 20_000, 2, 16_384]], ids=str)
def test_chunks_give_the_result_of_one_pass_and_compile_nothing(model, sizes, compilations):
    x = speech()[: 200 * sum(sizes)]
    whole = rp.predict(model, x)
    compilations.clear()
    state, parts = None, []
    edges = np.cumsum(sizes * 200)
    for chunk in np.split(x, edges[edges < len(x)]):
        out = rp.predict(model, chunk, state)
        state = out.state
        parts.append(np.asarray(out.error))
    assert not compilations
    assert_array_equal(np.concatenate(parts), whole.error)
    for ours, theirs in zip(*map(jax.tree.leaves, (state, whole.state)), strict=True):
        assert_allclose(ours, theirs, rtol=1e-4, atol=1e-8)


def test_new_lengths_settings_and_sample_types_compile_nothing(name, model, compilations):
    signals = (X[:50], speech(), jnp.asarray(X[:77]), X.astype(float), np.int16(X * 9000), [1, 2])
    rp.predict(model, X)
    compilations.clear()
    for x in signals:
        error = rp.predict(rp.preset(name, **dict([main_setting(name)])), x).error
        rp.prediction_gain(x, error), rp.segmental_gain(x, error)
    assert not compilations
    jax.jit(lambda: jnp.ones(3) + 1)()
    assert compilations


def test_a_padded_batch_gives_the_results_of_separate_runs(model):
    signals = [X, X[:1500] * 0.1, speech()[:3333]]
    padded, lengths = rp.pad(signals)
    padded[1, 1500:] = np.nan
    outs = jax.vmap(lambda x, n: rp.predict(model, x, length=n))(padded, lengths)
    assert not outs.diverged.any()
    for i, x in enumerate(signals):
        alone = rp.predict(model, x)
        assert_allclose(outs.error[i], np.pad(alone.error, (0, len(X) - len(x))), **ROUNDING)
        assert_allclose(outs.state.weights[i], alone.state.weights, atol=2e-3)
    assert_allclose(errors(model, padded[1], length=1500), outs.error[1], **ROUNDING)


def test_it_runs_and_streams_inside_jit(model):
    @jax.jit
    def halves(model, x):
        first = rp.predict(model, x[:1000])
        return jnp.concatenate([first.error, rp.predict(model, x[1000:], first.state).error])

    assert_allclose(halves(model, X), errors(model, X), **ROUNDING)
    assert_allclose(jax.jit(lambda: rp.predict(model, X).error)(), errors(model, X), **ROUNDING)


def test_a_float_setting_maps(name):
    key, value = main_setting(name)
    values = [value, 1.01 * value]
    mapped = jax.vmap(lambda v: rp.predict(rp.preset(name, **{key: v}), X).error)(jnp.array(values))
    for row, v in zip(mapped, values, strict=True):
        assert_allclose(row, errors(rp.preset(name, **{key: v}), X), **ROUNDING)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("preset", slow_among(rp.PRESETS, "mixture", "prnn"))
def test_the_gradient_by_every_float_setting_matches_finite_differences(preset):
    x = np.concatenate([np.zeros(20), speech()[3000:11_000]]).astype(float)
    assert_finite_differences_agree(rp.preset(preset), x)


@pytest.mark.parametrize("size", [1e-7, 1e-3], ids=["float32", "tf32"])
def test_a_state_nudged_by_rounding_error_carries_on(model, size):
    x, rng = speech(), np.random.default_rng(0)
    state = rp.predict(model, x[:8000]).state

    def nudged(leaf):
        noise = 1 + size * rng.uniform(-1, 1, leaf.shape)
        return np.float32(np.asarray(leaf) * noise) if leaf.dtype == np.float32 else leaf

    outs = [rp.predict(model, x[8000:], s) for s in (state, jax.tree.map(nudged, state))]
    usual, moved = (rp.prediction_gain(x[8000:], out.error) for out in outs)
    assert moved == pytest.approx(usual, abs=0.1)
    assert not outs[1].diverged


def test_every_product_asks_for_full_precision(model):
    text = jax.jit(lambda state: model.step(state, X[0])).lower(model.init()).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert [line for line in products if "HIGHEST" not in line] == []


@pytest.mark.parametrize(
    "preset", slow_among(rp.PRESETS, *set(rp.PRESETS) - {"rtrl", "erls", "rls"})
)
def test_gradients_are_finite_in_float32_across_silence_and_padding(preset):
    model = rp.preset(preset)
    x = np.concatenate([np.zeros(50), X[1000:1400], np.zeros(50), np.full(9, np.nan)], dtype="f")
    n = len(x) - 9
    grads = jax.grad(lambda m: rp.prediction_gain(x, rp.predict(m, x, length=n).error, length=n))(
        model
    )
    slopes = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(grads)])
    assert np.isfinite(slopes).all()
    assert slopes.any()


def test_frozen_weights_stay_and_still_predict(model):
    trained = rp.predict(model, X).state
    out = rp.predict(model, X, trained, frozen=True, record="weights")
    assert (np.asarray(out.recorded["weights"]) == np.asarray(trained.weights)).all()
    assert rp.prediction_gain(X, out.error) > 3


def test_a_results_state_goes_into_step(model):
    state = rp.predict(model, X[:2000]).state
    later, info = jax.jit(lambda model, state: model.step(state, X[2000]))(model, state)
    assert_allclose(info.prediction, rp.predict(model, X).prediction[2000], **ROUNDING)
    assert_allclose(errors(model, X[2001:], later), errors(model, X)[2001:], atol=1e-4)


def test_weights_carry_over_to_another_speaker(model):
    trained, other = rp.predict(model, X).state, speech("ljspeech/voices")
    for weights in trained, trained.weights:
        out = rp.predict(model, other, model.init(weights=weights))
        assert_array_equal(model.init(weights=weights).weights, trained.weights)
        assert not out.diverged
    # Once their histories agree, nothing else can tell the two apart.
    starts = model.init(weights=trained), trained
    fresh, kept = (errors(model, X, start, frozen=True)[3000:] for start in starts)
    assert_allclose(*(rp.prediction_gain(X[3000:], e) for e in (fresh, kept)), atol=0.1)


def test_its_signature_shows_its_defaults(name, model):
    parameters = inspect.signature(rp.PRESETS[name]).parameters.values()
    assert {p.kind for p in parameters} == {inspect.Parameter.KEYWORD_ONLY}
    assert eqx.tree_equal(rp.PRESETS[name](**{p.name: p.default for p in parameters}), model)


def test_the_default_start_is_key_zero(model):
    assert_allclose(errors(model, X, model.init(jax.random.key(0))), errors(model, X), **ROUNDING)


@pytest.mark.usefixtures("float64")
def test_precision_follows_the_samples(name):
    model = rp.preset(name)
    narrow, wide = errors(model, X), errors(model, X.astype(float))
    assert (narrow.dtype, wide.dtype) == (np.float32, np.float64)
    assert_allclose(narrow, wide, atol=1e-4)
