"""The mixture's stages, each against plain NumPy or a case whose answer is known."""

from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import rnnpred as rp
from rnnpred.online.mixture import gate, pitch
from tests.signals import errors, speech

X = speech()[3000:9000]


def gain(model, x):
    return rp.prediction_gain(x, errors(model, x))


def test_refiltering_is_a_convolution():
    past, coefficients = (np.random.default_rng(0).normal(size=n).astype("f") for n in (40, 7))
    expected = np.convolve(past[::-1], np.r_[1, -coefficients], "valid")[::-1]
    assert_allclose(pitch.refilter(jnp.array(past), jnp.array(coefficients)), expected, atol=1e-5)


@pytest.mark.parametrize("hop", [1, 4])
def test_attention_follows_its_equations(hop):
    rng = np.random.default_rng(1)
    part, series = pitch.Pitch(2000, hop), rng.normal(size=(2, 120)).astype("f")
    lags, padded = np.array(part.lags), np.pad(series, [(0, 0), (60, 0)])
    found, compare = np.zeros((pitch.CHANNELS, len(lags)), "f"), jax.jit(part.compare)
    for end in range(60 + hop, 181, hop):
        found = compare(found, *padded[:, end - 60 : end][:, ::-1])

    decay = np.exp(-hop / (2000 * np.array(pitch.SPANS)))[:, None]
    window = (1 - decay) / hop * decay ** (np.arange(120)[::-1] // hop)
    gaps = np.array([series - padded[:, 60 - lag : 180 - lag] for lag in lags])
    distance = np.einsum("st,lct->csl", window, gaps**2)
    rms = np.sqrt(series**2 @ window.T).astype("f")
    mismatch = (distance / (rms + 0.05 * rms[:, -1:])[..., None] ** 2).reshape(pitch.CHANNELS, -1)
    query = rng.uniform(0, 1, (pitch.HEADS, pitch.CHANNELS)).astype("f")
    weights = np.maximum(1 + query @ (1 - mismatch) / 64, 0) ** 64
    weights /= weights.sum(1, keepdims=True)

    def read(x, aheads):
        return np.array([weights @ np.r_[x, np.zeros(10)][120 + k - lags] for k in aheads])

    taps, match = jax.jit(part.attend)(found, rms, query, *series[:, :-61:-1])
    assert_allclose(taps.residual, read(series[0], range(-3, hop + 3)), atol=1e-4)
    assert_allclose(taps.innovation, read(series[1], range(hop)), atol=1e-4)
    assert_allclose(match.magnitude, read(np.abs(series[0]), range(hop)).mean(0), atol=1e-4)


def test_the_longest_expert_is_a_learner_of_the_library():
    model = rp.Mixture()
    rule = rp.LeastSquares(model.forgetting, model.ridge, p0=70.0)
    alone = rp.Learner(rp.Linear(32), rule, model.scaling, weight_scale=0.0)
    assert_allclose(*(rp.predict(m, X).state.weights for m in (model, alone)), atol=2e-3)


@pytest.mark.parametrize("period", [50, 333])
def test_it_finds_a_period_that_no_expert_spans(period):
    x = np.resize(np.random.default_rng(period).normal(size=period), 8000).astype("f")
    x += np.random.default_rng(0).normal(0, 0.03, len(x))
    out = rp.predict(rp.Mixture(), x, record=("experts", "regression"))
    stages = (out.recorded["experts"], out.recorded["regression"], out.prediction)
    experts, regression, whole = (rp.prediction_gain(x[4000:], (x - y)[4000:]) for y in stages)
    assert regression > 25  # the added noise sets a limit near 30
    assert whole > max(25, regression - 0.5) > experts + 20


def test_each_stage_adds_to_the_one_before_and_the_untrained_gate_adds_nothing():
    x, stages = speech(), ("experts", "regression")
    out = rp.predict(rp.Mixture(), x, record=stages)
    gains = [rp.prediction_gain(x, x - np.asarray(out.recorded[name])) for name in stages]
    assert gains[0] + 0.3 < gains[1] < rp.prediction_gain(x, out.error) - 0.3
    out = rp.predict(rp.Mixture(gate=rp.Gate.untrained(jax.random.key(0))), x, record=stages)
    regressed = x - np.asarray(out.recorded["regression"])
    stage_errors = out.state.corrector.stage_errors
    assert_allclose(stage_errors[-1], stage_errors[-2], rtol=1e-6)
    assert rp.prediction_gain(x, out.error) == pytest.approx(
        rp.prediction_gain(x, regressed), abs=0.05
    )


def test_a_long_hop_keeps_most_of_the_gain_however_the_stream_is_cut():
    model, x = rp.preset("mixture", hop=8), speech()
    whole, state, parts = errors(model, x), None, []
    for chunk in np.split(x, [1, 4, 9, 1003]):
        _, error, state, *_ = rp.predict(model, chunk, state)
        parts.append(error)
    assert_array_equal(np.concatenate(parts), whole)
    assert gain(rp.preset("rls"), x) + 1.5 < rp.prediction_gain(x, whole) < gain(rp.Mixture(), x)


def test_the_scale_fits_the_errors_and_shortens_the_code():
    pcm = np.round(speech() * 32768)
    out = rp.predict(rp.Mixture(), pcm, record="scale")
    error, scale = np.asarray(out.error), np.asarray(out.recorded["scale"])
    for share in 0.5, 0.9, 0.99:
        inside = np.abs(error) < stats.t(6).ppf((1 + share) / 2) * scale
        assert inside.mean() == pytest.approx(share, abs=0.05)
    assert rp.bits_per_sample(pcm, error, scale) < rp.bits_per_sample(pcm, error) - 0.03


def test_the_order_and_the_lags_follow_the_rate():
    assert [rp.Mixture(rate=rate).order for rate in (8000, 22_050, 44_100)] == [32, 32, 64]
    lags = {rate: pitch.Pitch(rate, 1).lags for rate in (1, 8000, 16_000, 192_000)}
    assert (lags[8000], lags[16_000]) == (range(8, 200), range(16, 400))
    assert (len(lags[1]), len(lags[192_000])) == (16, 1024)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"order": 257}, "the limit is 256"),
        ({"rate": 0}, "rate must be a whole number"),
        ({"hop": 9}, "hop must be a whole number from 1 to 8"),
        ({"scaling": None}, "must be a RunningLevel"),
        ({"gate": "gate.file"}, "gate must be a Gate"),
        ({"forgetting": 0.5}, r"forgetting must be a number in \[0.9, 1\]"),
    ],
)
def test_impossible_settings_are_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        rp.preset("mixture", **settings)


def test_a_saved_stream_keeps_its_own_gate(tmp_path):
    model = eqx.tree_at(lambda m: m.gate.last, rp.Mixture(), replace_fn=lambda x: x / 2)
    rp.save(tmp_path / "m", model, rp.predict(model, X[:2000]).state)
    restored, state = rp.restore(tmp_path / "m")
    assert_array_equal(errors(restored, X[2000:], state), errors(model, X)[2000:])


def test_a_stream_saved_in_format_1_carries_on_as_it_did():
    model, state = rp.restore(Path(__file__).parents[1] / "fixtures" / "mixture-v1.safetensors")
    assert (model.order, model.rate) == (8, 4000)
    resumed, whole = errors(model, X[2000:], state), errors(model, X)[2000:]
    assert_allclose(*(rp.prediction_gain(X[2000:], e) for e in (resumed, whole)), atol=0.02)
    assert_allclose(resumed[3000:], whole[3000:], atol=2e-5)  # the safeguards start afresh


def test_the_shipped_weights_are_small():
    assert gate.SHIPPED.stat().st_size < 500_000
