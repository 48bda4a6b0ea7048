"""One recording's score, chunk by chunk, and the rule for means."""

import numpy as np
import pytest

import rnnpred as rp
from rnnpred import scoring
from rnnpred.averages import mean_gain
from rnnpred.data.audio import Clip
from tests.signals import RATE
from tests.sweeps.checks import Repeat, excerpts

(X,) = excerpts(3000)


def scored(model, x):
    return scoring.score(model, Clip(x, RATE, float(x.mean(dtype=float))))


@pytest.fixture(autouse=True)
def short_chunks(monkeypatch):
    monkeypatch.setattr(scoring, "_CHUNK", 640)


def test_chunks_add_up_to_the_gains_of_the_whole():
    error = rp.predict(Repeat(0.9), X).error
    expected = rp.prediction_gain(X, error), rp.segmental_gain(X, error), False
    assert scored(Repeat(0.9), X) == pytest.approx(expected, abs=1e-9)


def test_divergence_is_judged_on_the_whole_recording_though_the_state_has_no_tally():
    assert rp.predict(Repeat(-3.0), X).diverged
    assert scored(Repeat(-3.0), X).diverged  # every chunk is shorter than the warm-up


def test_an_overflow_scores_minus_infinity():
    assert scored(Repeat(np.inf), X) == (-np.inf, -np.inf, True)


def test_undefined_gains_are_left_out_of_a_mean_and_an_overflow_never_is():
    gains = [[1, np.nan, 3], [np.nan] * 3, [np.inf, -np.inf, 1], [np.inf, 1, np.nan]]
    np.testing.assert_array_equal(mean_gain(gains, 1), [2, np.nan, -np.inf, np.inf])
