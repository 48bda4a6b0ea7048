"""A desired signal that is predicted from inputs."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rnnpred as rp

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(3000, 2)).astype(np.float32)
PATHS = np.array([[0.5, -0.3, 0.2], [0.0, 0.8, 0.1]], np.float32)
D = sum(np.convolve(x, h)[: len(X)] for x, h in zip(X.T, PATHS, strict=True))


@pytest.fixture(scope="module")
def model():
    return rp.preset("nlms", channels=2, input_order=3)


@pytest.mark.parametrize(
    ("desired", "units"), [(1, [1, 1]), (1e-6, [3e4, 1e-3]), (1e9, [1e-9, 1e-9])]
)
def test_a_linear_filters_weights_are_the_impulse_responses_at_any_level(model, desired, units):
    units = np.float32(units)
    out = rp.predict(model, D * np.float32(desired), inputs=X * units)
    found = np.reshape(out.state.weights, (2, 3)) * units[:, None] / desired
    np.testing.assert_allclose(found, PATHS, atol=1e-4)
    assert not out.diverged


def test_a_saved_stream_carries_on_bit_for_bit(model, tmp_path):
    first = rp.predict(model, D[:77], inputs=X[:77])
    rp.save(tmp_path / "filter", model, first.state)
    restored, state = rp.restore(tmp_path / "filter")
    rest = rp.predict(restored, D[77:], state, inputs=X[77:])
    np.testing.assert_array_equal(rest.error, rp.predict(model, D, inputs=X).error[77:])


def test_a_prediction_reads_the_present_input_but_not_the_present_sample(model):
    def last(d, x):
        return rp.predict(model, np.append(D[:99], d), inputs=np.vstack([X[:99], x])).prediction[-1]

    assert last(D[99], X[99]) == last(D[99] + 100, X[99]) != last(D[99], X[99] + 1)


def test_vmap_and_grad_pass_through_the_inputs(model):
    def loss(x):
        return jnp.sum(rp.predict(model, D[:40], inputs=x).error ** 2)

    direction = RANDOM.normal(size=(40, 2)).astype(np.float32) * 1e-3
    batch = np.stack([X[:40], X[:40] + direction, X[:40] - direction, 0 * direction])
    values, slopes = jax.device_get(jax.jit(jax.vmap(jax.value_and_grad(loss)))(batch))
    assert values[0] == pytest.approx(float(loss(X[:40])), rel=1e-4)
    assert np.sum(slopes[0] * direction) == pytest.approx((values[1] - values[2]) / 2, rel=0.05)
    assert np.isfinite(slopes).all()


class Echoed(NamedTuple):
    prediction: jax.Array


class Difference(eqx.Module):
    def init(self):
        return None

    def step(self, state, sample, inputs):
        return state, Echoed(inputs[0] - inputs[1])


def test_a_users_predictor_is_given_each_row_of_the_inputs():
    out = rp.predict(Difference(), D, inputs=X)
    np.testing.assert_array_equal(out.prediction, X[:, 0] - X[:, 1])


def test_a_module_reads_the_signals_past_and_then_each_channels_taps():
    class Net(eqx.Module):
        weights: jax.Array

        def __call__(self, past, memory):
            return (self.weights @ past)[None]

    cell = rp.ModuleCell(Net(10.0 ** jnp.arange(5.0)), order=5, memory_size=1)
    model = rp.Learner(cell, rp.GradientDescent(0.0), None, channels=2, input_order=2)
    out = rp.predict(model, [1, 0], inputs=[[3, 5], [2, 4]])
    assert out.prediction[1] == 54321


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (X[:-1], "as long as the samples, 3000"),
        (X.T, "transpose"),
        (X[:, 0], "1 channel, but the model has channels=2"),
        (None, "needs inputs"),
        (X[:, :, None], r"shape \(time,\) or"),
        (X * np.float32([1, np.nan]), "inputs, channel 1: .*finite"),
        (rp.Audio(X[:, 0], 8000), "8000 Hz, and the samples 16000 Hz"),
    ],
)
def test_inputs_that_do_not_fit_are_refused_with_the_cause(model, inputs, cause):
    with pytest.raises(ValueError, match=cause):
        rp.predict(model, rp.Audio(D, 16000), inputs=inputs)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: rp.predict("mixture", D, inputs=X), "mixture takes no inputs"),
        (lambda: rp.predict(rp.preset("prnn"), D, inputs=X), "Pipelined takes no inputs"),
        (lambda: rp.predict(rp.preset("rls"), D, inputs=X), "make it with channels=2"),
        (lambda: rp.preset("rls", input_order=4), "input_order needs channels"),
        (lambda: rp.preset("rls", channels=1, scaling=rp.RunningLevel()), "SettlingLevel"),
        (lambda: rp.Learner(rp.Linear(3), rp.GradientDescent(1), channels=2), "at least"),
    ],
)
def test_a_model_that_does_not_fit_its_inputs_is_refused_with_the_cause(mistake, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        mistake()
