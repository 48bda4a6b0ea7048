from collections import namedtuple
from collections.abc import Callable
from functools import partial

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import rnnpred as rp

X = np.sin(np.arange(100.0))


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("elrs", {}, "no preset 'elrs'; choose from rtrl, narma, erls"),
        ("erls", {"eta": 0.1}, "no setting 'eta'; it takes order, neurons"),
        ("rtrl", {"order": 0}, "order must be a whole number, 1 or more; got 0"),
        ("rtrl", {"neurons": 2.5}, "neurons must be a whole number"),
        ("narma", {"feedback": True}, "feedback must be a whole number"),
        ("rtrl", {"eta": -1}, r"eta must be a number in \[0, inf\); got -1"),
        ("rtrl", {"eta": float("nan")}, "eta must be a number"),
        ("rtrl", {"eta": "0.1"}, "eta must be a number"),
        ("rtrl", {"eta": [0.1, 0.2]}, "eta must be a number"),
        ("rtrl", {"beta": 0}, r"beta must be a number in \(0, inf\)"),
        ("erls", {"r": 0}, "r must be a number"),
        ("rls", {"forgetting": 1.01}, r"forgetting must be a number in \(0, 1\]"),
        ("narma-posteriori", {"bound": 1}, r"bound must be a number in \(0, 1\)"),
        ("narma-posteriori", {"bound": None}, r"bound must be a number in \(0, 1\)"),
        ("rls", {"scaling": "minmax"}, "scaling must be a RunningLevel or None"),
        ("erls", {"neurons": 100}, "11100 weights; the limit is 5000"),
        ("rls", {"order": 10**12}, "the limit is 5000"),
        ("narma", {"feedback": 10**30}, "the limit is 5000"),
        ("erls", {"neurons": 100, "sparse": True}, "the limit is 5000"),
        ("erls", {"order": 9000, "sparse": True, "decoupled": True}, "no large covariance"),
        ("gru", {"units": 10**12, "sparse": True}, "or 25000 with a sparse sensitivity"),
        ("prnn", {"modules": 10**9}, "modules; the limit is 64"),
        ("prnn", {"taps": 10**9}, "taps; the limit is 5000"),
        ("mixture", {"rate": 10**9}, "rate must be a whole number from 1 to 1000000"),
        (["erls"], {}, r"no preset \['erls'\]"),
        ("erls", {"sparse": 1}, "sparse must be True or False"),
        ("erls", {"decoupled": "yes"}, "decoupled must be True or False"),
        ("gru", {"rule": "adam"}, "rule must be 'erls' or 'rtrl'; got 'adam'"),
        ("gru", {"eta": 0.1}, "no setting 'eta'"),
        ("rls", {"rule": "erls"}, "no setting 'rule'"),
        ("prnn", {"rule": "rtrl", "linear_eta": -1}, "^linear_eta must be a number"),
    ],
)
def test_an_impossible_setting_is_named_with_what_is_allowed(name, settings, message):
    with pytest.raises(ValueError, match=message):
        rp.preset(name, **settings)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: rp.predict(m, X, length=101), "length must be a whole number from 1 to 100"),
        (lambda m: rp.predict(m, X, length=2.5), "length must be a whole number"),
        (lambda m: rp.predict(m, X, record="wieghts"), "choose from prediction, weights"),
        (lambda m: rp.predict(m, X, record=True), "record takes names"),
        (lambda m: rp.predict(m, X, rp.preset("rls", order=3).init()), "other parts or sizes"),
        (lambda m: rp.predict(m, X, rp.predict(rp.preset("nlms"), X).state), "other parts"),
        (lambda m: rp.predict(m, X, rp.predict(m, X)), "earlier result's .state"),
        (lambda m: m.init(weights=np.zeros(16)), r"shape \(1, 16\); got \(16,\)"),
        (lambda m: rp.Learner(m.cell, optax.adam(0.1)), "Optax"),
        (lambda m: rp.Optax(optax.adam(0.1), b1=0.5), "takes no settings"),
        (lambda m: rp.Learner(m.cell, m.rule, sensitivity="snap"), r"SparseSensitivity\(\)"),
        (lambda m: rp.Pipelined(m.cell, m.rule), "network must be a Learner"),
        (lambda m: rp.Pipelined(rp.preset("narma-posteriori"), m.rule), "a priori"),
        (lambda m: rp.predict(rp.Mixture, X), r"the class Mixture, .* Mixture\(…\)"),
        (lambda m: rp.Learner(rp.Recurrent, m.rule), "the class Recurrent"),
        (lambda m: rp.predict(m, "speech.wav"), r"rp.load\(path\).samples; got 'speech.wav'"),
        (lambda m: rp.prediction_gain(X, rp.predict(m, X)), "result's .error; got Result"),
        (lambda m: rp.prediction_gain(X, X + 1j), "real numbers.*complex"),
        (lambda m: rp.segmental_gain(X, X, length=2.5), "length must be a whole number"),
        (lambda m: rp.sweep(rp.demo_corpus(), "nlms"), "the model first"),
        (lambda m: rp.train_gate("folder"), r"rp.corpus\(folder\).*got 'folder'"),
        (lambda m: rp.Optax("adam"), "as in optax.adam; got 'adam'"),
        (lambda m: m.init(0), r"jax.random.key\(seed\)"),
        (lambda m: m.init(np.zeros((1, 16))), "weights=…; got an array"),
        (lambda m: rp.pad([]), "no signals"),
        (lambda m: rp.pad([X, [np.nan]]), "finite"),
    ],
)
def test_a_wrong_call_says_what_was_expected(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(rp.preset("rls"))


class Slip(rp.Rule):
    answer: Callable

    def update(self, state, weights, error, gradient):
        return self.answer(0.1 * error * gradient)


class Wrong(rp.Cell):
    u: Callable = jnp.positive
    memory: Callable = jnp.positive
    order: int = 3
    neurons: int = 2

    def inputs(self, past, memory):
        return self.u(past)

    def advance(self, v, memory):
        return self.memory(v)


class Broken(eqx.Module):
    answer: Callable

    def init(self):
        return jnp.zeros(())

    def step(self, state, sample):
        return self.answer(state, namedtuple("Info", "prediction"))


@pytest.mark.parametrize("run", [rp.predict, partial(rp.sweep, block_size=2)])
@pytest.mark.parametrize(
    ("part", "message"),
    [
        (Slip(lambda dw: dw), r"Slip.update must return \(change, state\).* shape \(2, 3\)"),
        (Slip(lambda dw: (dw.sum(), None)), r"in the weights' shape \(2, 3\)"),
        (Slip(lambda dw: (dw.T, None)), r"got an array of shape \(3, 2\)"),
        (Slip(lambda dw: (None, dw)), "the change first.*got None"),
        (Slip(lambda dw: (dw, dw)), "a state like the one that init makes"),
        (Wrong(u=lambda past: past[None]), "Wrong.inputs must return a 1-D array"),
        (Wrong(memory=lambda v: v[0]), "advance must return .* memory_size=2"),
        (Broken(lambda state, info: info(state)), r"Broken.step must return \(state, info\)"),
        (Broken(lambda state, info: (state, state)), "named tuple as its info"),
        (Broken(lambda state, info: (state, info(state[None]))), "is one number"),
        (Broken(lambda state, info: (state[None], info(state))), "a state like the one"),
    ],
)
def test_a_slip_in_a_part_of_ones_own_is_named(run, part, message):
    def model():
        if isinstance(part, rp.Rule):
            return rp.Learner(Wrong(), part)
        return rp.Learner(part, rp.GradientDescent(0.1)) if isinstance(part, rp.Cell) else part

    with pytest.raises(TypeError, match=message):
        run(model(), X)


def test_a_flat_change_is_read_row_by_row():
    flat, shaped = Slip(lambda dw: (dw.ravel(), None)), Slip(lambda dw: (dw, None))
    np.testing.assert_allclose(
        *(rp.predict(rp.Learner(Wrong(), rule), X).error for rule in (flat, shaped)), atol=1e-6
    )


def test_padding_keeps_signals_of_different_types():
    padded, lengths = rp.pad([np.int16([1, 2, 3]), np.float32([0.5])])
    assert padded.tolist() == [[1, 2, 3], [0.5, 0, 0]]
    assert lengths.tolist() == [3, 1]


def test_a_model_prints_its_settings():
    model = rp.preset("rls", forgetting=0.97)
    assert "forgetting=0.97" in repr(model)
    assert "forgetting=0.97" in repr(model.rule)


@pytest.mark.parametrize("name", ["erls", "prnn", "mixture"])
def test_a_state_prints_shapes_and_not_its_numbers(name):
    text = repr(rp.preset(name).init())
    assert "f32[" in text
    assert len(text) < 1500


def test_a_result_prints_on_one_line():
    assert repr(rp.predict(rp.preset("rls"), X)) == (
        "Result(prediction=f32[100], error=f32[100], state=…, diverged=False, recorded={})"
    )


@pytest.mark.parametrize("metric", [rp.prediction_gain, rp.segmental_gain])
def test_a_length_cannot_be_taken_for_a_frame(metric):
    with pytest.raises(TypeError, match="2 positional arguments"):
        metric(X, X, 100)


def test_a_pipeline_refuses_a_sensitivity_that_it_would_ignore():
    class Mine(rp.ExactSensitivity):
        pass

    network = rp.Learner(rp.Recurrent(4, 2), rp.GradientDescent(0.1), sensitivity=Mine())
    with pytest.raises(ValueError, match="ExactSensitivity itself"):
        rp.Pipelined(network, rp.GradientDescent(0.1))


def test_a_recording_too_large_to_hold_is_refused_at_once():
    with pytest.raises(ValueError, match="would take 143 GiB; the limit is 4 GiB"):
        rp.predict(rp.preset("nlms", order=4000), np.zeros(9_600_000, "f"), record="weights")


def test_a_named_preset_takes_the_rate_of_an_audio():
    audio = rp.Audio(np.tile(X, 4), 8000)
    assert rp.predict("mixture", audio).state.corrector.distance.shape[-1] == 192
    with pytest.raises(ValueError, match="for 16000 Hz, and the audio has 8000 Hz"):
        rp.predict(rp.preset("mixture"), audio)
    error = rp.predict("nlms", audio).error
    assert rp.segmental_gain(audio, error) == rp.segmental_gain(audio.samples, error, frame=160)
