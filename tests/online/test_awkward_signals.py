"""Signals that break other adaptive filters, under default settings."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import soxr

import rnnpred as rp
from tests.signals import RATE, errors, speech, tone

every_preset = pytest.mark.parametrize("name", rp.PRESETS)
NOISE = np.random.default_rng(0).normal(size=5000).astype(np.float32)


def gain(x, error):
    return rp.prediction_gain(x, error)


@every_preset
@pytest.mark.parametrize("seconds", [2, 60, pytest.param(600, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("hertz", "level"),
    [(0, 0), (0, 0.5), (440, 0.9), (3000, 1e-3)],
    ids=["silence", "constant", "loud", "faint"],
)
def test_speech_recovers_from_silence_a_constant_or_a_tone(name, seconds, hertz, level):
    if seconds == 60 and name in ("prnn", "gru", "mixture"):
        pytest.skip("left to the longer case in the slow suite")
    model, x, gap = rp.preset(name), speech(), tone(seconds, hertz, level)
    alone = errors(model, x)
    for at in (0, len(x) // 2):
        out = rp.predict(model, np.insert(x, at, gap))
        assert not out.diverged
        after = slice(at + RATE // 4, None)
        resumed = np.asarray(out.error)[len(gap) :]
        assert gain(x[after], resumed[after]) > gain(x[after], alone[after]) - 0.5


@every_preset
@pytest.mark.parametrize("clip", ["john/sx54", "cori/barn", "ljspeech/voices"])
def test_the_unit_of_the_samples_does_not_matter(name, clip):
    model, x = rp.preset(name), speech(clip)
    usual = rp.predict(model, x)
    pcm = np.int16(np.round(x * 32768))
    for other, factor in [(pcm, 32768), (x * 1e-6, 1e-6), (x * 1e6, 1e6), (pcm * 1e6, 32768e6)]:
        out = rp.predict(model, other)
        assert not out.diverged
        assert gain(other, out.error) == pytest.approx(gain(x, usual.error), abs=0.01)
        assert np.abs(np.asarray(out.prediction) / factor - usual.prediction).max() < 1e-3


AWKWARD = {
    "offset": lambda x: x + 100,
    "unsigned": lambda x: np.uint8(x * 127 + 128),
    "clipped": lambda x: np.clip(30 * x, -1, 1),
    "tone": lambda x: tone(20),
    "high-tone": lambda x: tone(5, 7900),
    "telephone": lambda x: soxr.resample(soxr.resample(x, RATE, 8000), 8000, RATE),
    "oversampled": lambda x: soxr.resample(soxr.resample(x, RATE, 4000), 4000, 48_000),
    "sudden-jump": lambda x: np.concatenate([1e-6 * x, x, 1e-6 * x]),
    "white-noise": lambda x: NOISE,
    "constant": lambda x: np.full(5000, 0.1),
}


@every_preset
@pytest.mark.parametrize("order", [None, 40])
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_signals_stay_finite_and_unflagged(name, order, kind):
    model = rp.preset(name, **{"order": order} if order else {})
    out = rp.predict(model, AWKWARD[kind](speech()))
    assert np.isfinite(out.error).all()
    assert not out.diverged


@every_preset
def test_silence_has_no_error_and_no_gain(name):
    out = rp.predict(rp.preset(name), np.zeros(5000))
    assert np.abs(out.error).max() < 1e-15
    assert not out.diverged
    assert np.isnan(gain(np.zeros(5000), out.error))


@every_preset
@pytest.mark.parametrize("minutes", [2, pytest.param(60, marks=pytest.mark.slow)])
def test_a_long_stream_does_not_drift(name, minutes):
    if minutes == 2 and name in ("prnn", "gru", "mixture"):
        pytest.skip("left to the longer case in the slow suite")
    model, x, state, gains = rp.preset(name), speech(), None, []
    for _ in range(minutes * 60 * RATE // len(x)):
        out = rp.predict(model, x, state)
        state = out.state
        gains.append(gain(x, out.error))
    assert not out.diverged
    assert min(gains[3:]) > max(gains[:3]) - 0.5


@pytest.mark.parametrize(
    "build",
    [
        lambda eta: rp.preset("rtrl", eta=eta),
        lambda eta: rp.preset("narma", eta=eta),
        lambda eta: rp.Learner(rp.Recurrent(8, 2), rp.Optax(optax.sgd, learning_rate=eta)),
    ],
    ids=["rtrl", "narma", "optax"],
)
def test_too_large_a_step_flags_that_run_alone_though_it_stays_finite(build):
    x = speech()
    outs = jax.vmap(lambda eta: rp.predict(build(eta), x))(jnp.array([0.3, 50.0, 0.3, 1e4]))
    assert outs.diverged.tolist() == [False, True, False, True]
    assert np.isfinite(outs.error[1]).all()
    np.testing.assert_allclose(outs.error[2], errors(build(0.3), x), atol=2e-5)


def test_an_overflow_is_flagged_and_stays_flagged():
    model = rp.preset("nlms", eta=50.0, scaling=None)
    out = rp.predict(model, NOISE[:900])
    assert not np.isfinite(out.error).all()
    assert out.diverged
    assert rp.predict(model, np.zeros(10), out.state).diverged


@pytest.mark.parametrize(("ratio", "flagged"), [(1.9, False), (2.1, True)])
def test_the_flag_rises_at_twice_the_variance_however_the_stream_is_cut(ratio, flagged):
    # Zero weights predict zero, so the error's power is the variance plus the offset squared.
    model = rp.preset("nlms", eta=0.0, scaling=None)
    judged = (NOISE - NOISE.mean()) / NOISE.std() + np.sqrt(ratio - 1)
    x = np.concatenate([np.full(1000, 1e3), judged])
    for cuts in ([], [1], [999, 1001, 1002, 4000]):
        state = None
        for chunk in np.split(x, cuts):
            out = rp.predict(model, chunk, state)
            state = out.state
        assert out.diverged == flagged


@pytest.mark.parametrize(
    ("samples", "kind", "cause"),
    [
        ([0.0, 1.0, np.nan], ValueError, "sample 2 is nan"),
        (jnp.array([0.0, -np.inf]), ValueError, "sample 1 is -inf"),
        ([1e200], ValueError, "finite"),
        (NOISE * 1e20, ValueError, "outside the limits of 1e-12 to 1e.15"),
        (NOISE * 1e-21, ValueError, "outside the limits"),
        (np.ma.masked_greater(NOISE, 2), ValueError, "masked values"),
        ([], ValueError, "no samples"),
        (np.zeros((100, 2)), ValueError, r"1-D; got shape \(100, 2\)"),
        (1.0, ValueError, "1-D"),
        (np.ones(5, complex), TypeError, "real numbers"),
        ("speech.wav", TypeError, r"rp.load\(path\).samples"),
    ],
)
def test_bad_samples_are_refused_with_the_cause(samples, kind, cause):
    with pytest.raises(kind, match=cause):
        rp.predict(rp.preset("nlms"), samples)


def test_bad_samples_are_flagged_under_jit():
    run = jax.jit(jax.vmap(lambda x, n: rp.predict(rp.preset("nlms"), x, length=n).diverged))
    batch = np.tile(NOISE[:50], (6, 1)) * np.float32([1, 1, 1, 1, 1e-21, 1e30])[:, None]
    batch[1, -1], batch[2, 3] = np.nan, np.inf
    assert run(batch, np.array([50, 50, 50, 0, 50, 50])).tolist() == [False, *[True] * 5]
