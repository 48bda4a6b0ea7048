"""Model files of formats 1 and 2 open whole, and do what the release that wrote them did."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rnnpred as rp
from tests.signals import RATE, errors, speech

FOLDER = Path(__file__).parent / "fixtures" / "format-1"
OUTPUTS = dict(np.load(FOLDER / "outputs.npz"))
DETECTORS = ["conv", "paper"]
FORMAT_2_DIRECTORY = FOLDER.with_name("format-2")
FORMAT_2_OUTPUTS = dict(np.load(FORMAT_2_DIRECTORY / "outputs.npz"))
X = speech()[4000:8000]


@pytest.mark.parametrize("name", sorted(OUTPUTS.keys() - DETECTORS))
def test_a_predictor_carries_on(name):
    """Each was saved after 2000 samples of X, or before any. Its next 1000 errors were kept."""
    like = rp.Learner(rp.Linear(6), rp.Optax(optax.adam, learning_rate=1.0))
    model, state = rp.restore(FOLDER / f"{name}.model", like if name == "adam" else None)
    x = X[2000:3000]
    found, then = errors(model, x, state), OUTPUTS[name]
    if name in ("mixture", "rls-initial"):  # the safeguards against bursts act on these
        assert rp.prediction_gain(x, found) > rp.prediction_gain(x, then) - 0.1
        assert np.median(np.abs(found - then)) < 0.05 * np.median(np.abs(then))
    else:
        assert_allclose(found, then, atol=1e-5)


@pytest.mark.parametrize("name", FORMAT_2_OUTPUTS)
def test_predictor_of_format_2_continues(name):
    """Each was saved after 2000 samples of X, or of its echo. Its next 1000 errors were kept."""
    like = rp.Learner(rp.Linear(6), rp.Optax(optax.adam, learning_rate=1.0))
    model, state = rp.restore(
        FORMAT_2_DIRECTORY / f"{name}.model", like if name == "adam" else None
    )
    desired, inputs = X[2000:3000], None
    if name.endswith("inputs"):
        desired, inputs = np.float32(np.convolve(X, [0.5, -0.2, 0.1]))[2000:3000], desired
    assert_allclose(errors(model, desired, state, inputs=inputs), FORMAT_2_OUTPUTS[name], atol=1e-5)


def test_a_mixture_opens_like_todays_and_saves_again(tmp_path):
    model, state = rp.restore(FOLDER / "mixture.model")
    assert rp.restore(FOLDER / "mixture.model", like=replace(model, hop=2)).model.hop == 1
    rp.save(tmp_path / "again", model, state)
    again = rp.restore(tmp_path / "again")
    assert_array_equal(errors(again.model, X[2000:], again.state), errors(model, X[2000:], state))


@pytest.mark.parametrize("name", DETECTORS)
def test_a_detector_gives_the_same_similarity(name):
    detector = rp.restore(FOLDER / f"{name}.model").model
    assert_allclose(detector(rp.Audio(X, RATE)).similarity, OUTPUTS[name], atol=1e-4)
