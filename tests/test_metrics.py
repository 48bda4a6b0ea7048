import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import rnnpred as rp


def pair(count, seed=0, offset=0.0):
    rng = np.random.default_rng(seed)
    s = rng.normal(size=count) * np.linspace(0.1, 2, count) + offset
    return s, rng.normal(0.05, 0.1, count)


def plain_segmental(s, e, frame):
    frames = [slice(i, i + frame) for i in range(0, len(s) - frame + 1, frame)]
    frames[0] = slice(1, frame)
    ratios = [np.mean((s[f] - s.mean()) ** 2) / np.mean(e[f] ** 2) for f in frames if s[f].any()]
    return np.mean(10 * np.log10(ratios))


@given(count=st.integers(1500, 200_000), frame=st.integers(2, 700), offset=st.floats(-1e4, 1e4))
def test_gains_follow_their_definitions(count, frame, offset):
    s, e = pair(count, frame, offset)
    s[:700] = e[:600] = 0
    assert rp.prediction_gain(s, e) == pytest.approx(10 * np.log10(s[1:].var() / e[1:].var()))
    assert rp.segmental_gain(s, e, frame=frame) == pytest.approx(plain_segmental(s, e, frame))


@pytest.mark.parametrize("metric", [rp.prediction_gain, rp.segmental_gain])
def test_padding_is_ignored_in_a_batch_traced_or_not(metric):
    pairs = [pair(count, offset=3.0) for count in (2000, 700, 1281)]
    (s, lengths), (e, _) = (rp.pad(column) for column in zip(*pairs, strict=True))
    s[1, 700:], e[1, 700:] = np.nan, np.inf
    expected = [metric(*p) for p in pairs]
    assert_allclose(metric(s, e, length=lengths), expected)
    traced = jax.jit(jax.vmap(lambda s, e, n: metric(s, e, length=n)))
    assert_allclose(traced(s, e, lengths), expected, atol=1e-3)


@pytest.mark.parametrize("metric", [rp.prediction_gain, rp.segmental_gain])
def test_one_signal_is_scored_against_many_errors(metric):
    s, e = pair(1000)
    assert_allclose(metric(s, np.stack([e, e / 10])), metric(s, e) + np.array([0, 20]))


@pytest.mark.parametrize("metric", [rp.prediction_gain, rp.segmental_gain])
def test_int16_does_not_overflow(metric):
    s, e = (np.int16(x * 4000) for x in pair(1000))
    assert metric(s, e) == pytest.approx(metric(s / 1.0, e / 1.0))
    assert jax.jit(metric)(s, e) == pytest.approx(metric(s, e), abs=1e-3)


@pytest.mark.parametrize("metric", [rp.prediction_gain, rp.segmental_gain])
@pytest.mark.parametrize("level", [0.0, 0.1])
def test_the_gain_of_a_constant_is_undefined(metric, level):
    s, e = np.full(70_001, level, np.float32), pair(70_001)[1]
    assert np.isnan(metric(s, e))
    assert np.isnan(jax.jit(metric)(s, e))


@pytest.mark.parametrize("metric", [rp.prediction_gain, rp.segmental_gain])
def test_a_nan_error_is_never_passed_over(metric):
    s, e = pair(1000)
    e[500] = np.nan
    assert np.isnan(metric(s, e))


def test_limiting_cases():
    s, _ = pair(100)
    assert rp.prediction_gain(s, s - 7) == pytest.approx(0, abs=1e-9)
    assert rp.prediction_gain(s, 0 * s) == np.inf
    assert np.isnan(rp.segmental_gain(s, s / 10, frame=320))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rp.prediction_gain([1, 2, 3], [1, 2]), "equally long"),
        (lambda: rp.prediction_gain([], []), "no samples"),
        (lambda: rp.prediction_gain([1, 2], [1, 2], length=3), "between 0 and 2"),
        (
            lambda: rp.segmental_gain([1, 2], [1, 2], frame=0.02),
            "frame, in samples, must be",
        ),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
