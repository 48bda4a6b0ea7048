"""SnAp-1 and the decoupled Kalman rule, as masked versions of the full recursions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rnnpred as rp
from tests.online import reference
from tests.signals import errors, speech, unit_speech

SPARSE = rp.SparseSensitivity()


def masked_rtrl(cell, w, s, eta):
    """Errors under full RTRL, with π cut after each step to where one step can reach."""

    def step(w, past, memory):
        return cell.advance(w @ cell.inputs(past, memory), memory)

    jacobians = jax.jit(lambda *args: (step(*args), *jax.jacrev(step, (0, 2))(*args)))
    reach = np.asarray(jacobians(w, np.ones(cell.window), np.ones(cell.memory_size))[1]) != 0
    memory, pi, found = np.zeros(cell.memory_size), np.zeros(reach.shape), []
    for past, sample in zip(reference.regressors(s, cell.window), s, strict=True):
        memory, by_w, by_memory = map(np.asarray, jacobians(w, past, memory))
        pi = np.tensordot(by_memory, pi, 1) + by_w
        found.append(sample - memory[0])
        w = w + eta * found[-1] * pi[0]
        pi = pi * reach.any(axis=2, keepdims=True)
    return found, w


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize(
    "build",
    [lambda: rp.Recurrent(4, 4), lambda: rp.Recurrent(4, 3, feedback=3), lambda: rp.GRU(3, 2)],
    ids=["williams-zipser", "output-feedback", "gru"],
)
def test_snap_is_rtrl_under_a_mask_and_every_neuron_learns(build):
    model = rp.Learner(build(), rp.GradientDescent(0.1), None, sensitivity=SPARSE)
    s, w = unit_speech(100), np.random.default_rng(0).normal(0, 0.5, model.weight_shape)
    expected, final = masked_rtrl(model.cell, w, s, 0.1)
    out = rp.predict(model, s, model.init(weights=w))
    assert_allclose(out.error, expected, atol=1e-10)
    assert_allclose(out.state.weights, final, atol=1e-10)
    assert np.abs(out.state.weights - w).max(axis=1).min() > 1e-5


@pytest.mark.usefixtures("float64")
def test_the_decoupled_rule_is_the_full_filter_under_a_mask():
    settings = {"q": 1e-4, "r": 1e-2, "p0": 0.5, "ceiling": 2.0}
    model = rp.Learner(rp.Recurrent(4, 3), rp.DecoupledKalman(**settings), scaling=None)
    s, w = unit_speech(300), np.random.default_rng(0).normal(0, 0.3, model.weight_shape)
    full = reference.Kalman(w.size, **settings)

    def masked(error, gradient):
        full.p *= np.kron(np.eye(3), np.ones((8, 8)))
        return full(error, gradient)

    expected, _, final, _ = reference.network(s, w, 4, 2.0, masked)
    out = rp.predict(model, s, model.init(weights=w))
    assert_allclose(out.error, expected, atol=1e-9)
    assert_allclose(out.state.weights, final, atol=1e-8)


def test_with_one_neuron_nothing_is_left_out():
    x = speech()[3000:6000]
    cheap = rp.preset("erls", neurons=1, sparse=True, decoupled=True)
    assert_allclose(errors(cheap, x), errors(rp.preset("erls", neurons=1), x), atol=2e-5)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("erls", {"decoupled": True, "order": 16}), ("rtrl", {})],
    ids=["erls", "rtrl"],
)
@pytest.mark.slow
def test_sixty_four_neurons_predict_speech(name, settings):
    x = speech()[3000:9000]
    out = rp.predict(rp.preset(name, neurons=64, sparse=True, **settings), x)
    assert rp.prediction_gain(x, out.error) > 7
    assert not out.diverged


def test_a_cell_whose_neurons_do_not_fit_its_memory_must_say_what_they_drive():
    class Summed(rp.Cell):
        order: int = 2
        neurons: int = 3
        memory_size = 1

        def inputs(self, past, memory):
            return jnp.concatenate([past, memory])

        def advance(self, v, memory):
            return jnp.tanh(v).sum(keepdims=True)

    with pytest.raises(ValueError, match=r"cell.driven must give each of 3 neurons"):
        rp.Learner(Summed(), rp.GradientDescent(0.1), sensitivity=SPARSE).init()


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("erls", {"neurons": 4, "sparse": True, "decoupled": True}),
        ("gru", {"rule": "rtrl", "sparse": True}),
        ("prnn", {"rule": "rtrl"}),
    ],
    ids=["erls", "gru", "prnn"],
)
def test_the_other_forms_of_the_presets_sweep_and_are_saved(name, settings, tmp_path):
    model, x = rp.preset(name, **settings), speech()[3000:9000]
    out = rp.predict(model, x)
    runs = rp.sweep(name, [x], block_size=2, seed=[0, 1], **settings)
    assert runs.gain_db.values[0, 0] == pytest.approx(rp.prediction_gain(x, out.error), abs=0.01)
    assert runs.gain_db.min() > 7
    rp.save(tmp_path / "model", model, out.state)
    saved = rp.restore(tmp_path / "model")
    assert (errors(saved.model, x, saved.state) == errors(model, x, out.state)).all()
