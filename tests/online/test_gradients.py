"""The gradient of the prediction gain by any float setting, through `predict`."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rnnpred as rp
from tests.online.slopes import QUICK_TO_COMPILE, assert_finite_differences_agree, gain
from tests.signals import speech, unit_speech

X = speech()[4000:4400].astype(np.float64)


def test_the_papers_filter_whose_ceiling_is_infinite(float64):
    model = rp.preset("erls", order=4, scaling=None)
    assert model.rule.ceiling == math.inf
    assert_finite_differences_agree(model, unit_speech(400))


def test_a_keyword_in_float32_and_after_silence():
    x = np.concatenate([np.zeros(200), X]).astype(np.float32)

    def by_eta(eta):
        return gain(rp.preset("nlms", order=4, eta=eta), x)

    slope = (by_eta(0.101) - by_eta(0.099)) / 0.002
    found = jax.jit(jax.grad(by_eta), compiler_options=QUICK_TO_COMPILE)(jnp.float32(0.1))
    assert found == pytest.approx(slope, rel=0.01)


def test_the_slope_by_forgetting_holds_in_float32_over_a_sentence():
    def by_forgetting(forgetting):
        return gain(rp.preset("rls", forgetting=forgetting), speech())

    slope = (by_forgetting(0.9905) - by_forgetting(0.9895)) / 0.001
    assert jax.jit(jax.grad(by_forgetting))(0.99) == pytest.approx(slope, rel=0.01)
