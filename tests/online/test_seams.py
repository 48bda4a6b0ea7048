"""Modules as cells, other sensitivities, and the parts that are built on them."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rnnpred as rp
from tests.signals import errors, speech

X = speech()[4000:8000]
KEY = jax.random.key(0)
PASTS = np.float32(np.random.default_rng(0).normal(size=(6, 4)))


class Scaled(eqx.Module):
    """It has a Python float, a function, and a weakly typed array."""

    mlp: eqx.nn.MLP
    gain: jax.Array
    leak: float = 0.5

    def __call__(self, past, memory):
        return self.leak * memory + self.gain * self.mlp(jnp.concatenate([past, memory]))


def gru_cell(order=4):
    return rp.ModuleCell(eqx.nn.GRUCell(order, 3, key=KEY), order, memory_size=3)


def mlp_cell():
    return rp.ModuleCell(Scaled(eqx.nn.MLP(6, 2, 3, 1, jnp.tanh, key=KEY), jnp.full(2, 0.5)), 4, 2)


def carried_gradient(cell, sensitivity, weights, pi=None):
    def step(carry, past):
        memory, pi, gradient = sensitivity.step(cell, weights, past, *carry)
        return (memory, pi), gradient

    start = jnp.zeros(cell.memory_size), sensitivity.init(cell, weights) if pi is None else pi
    return jax.lax.scan(step, start, PASTS)[1][-1]


def unrolled_gradient(cell, weights):
    def prediction(weights):
        memory = jnp.zeros(cell.memory_size)
        return jax.lax.scan(lambda m, past: (cell(weights, past, m), None), memory, PASTS)[0][0]

    return jax.grad(prediction)(weights)


@pytest.mark.parametrize(
    ("make", "sensitivity"),
    [
        (gru_cell, rp.ExactSensitivity()),
        (mlp_cell, rp.ExactSensitivity()),
        (lambda: rp.LSTM(4, 2), rp.ExactSensitivity()),
        (lambda: rp.LRU(4, 3), rp.ExactSensitivity()),
        (lambda: rp.LRU(4, 3), rp.DiagonalSensitivity()),
    ],
    ids=["module", "mlp", "lstm", "lru", "diagonal"],
)
def test_the_gradient_is_that_of_the_unrolled_loop(make, sensitivity):
    cell = make()
    weights = 0.5 * jax.random.normal(KEY, cell.weight_shape)
    found = carried_gradient(cell, sensitivity, weights)
    assert_allclose(found, unrolled_gradient(cell, weights), atol=1e-5)


def test_uoro_is_unbiased():
    cell, uoro = rp.Recurrent(4, 3), rp.UORO()
    weights = jax.random.normal(KEY, cell.weight_shape)
    start, keys = uoro.init(cell, weights), jax.random.split(KEY, 20_000)
    draws = jax.vmap(lambda k: carried_gradient(cell, uoro, weights, start._replace(key=k)))(keys)
    draws, exact = np.asarray(draws), unrolled_gradient(cell, weights)
    margin = 5 * draws.std(0) / np.sqrt(len(draws))
    assert (np.abs(draws.mean(0) - exact) < margin + 1e-6).all()
    assert margin.max() < 0.1 * np.abs(exact[1:]).max()  # hidden neurons, which only π reaches


def test_the_lstm_is_that_of_equinox():
    peer, (h, c) = eqx.nn.LSTMCell(4, 2, key=KEY), PASTS[1].reshape(2, 2)
    gates = jnp.hstack([peer.weight_ih, peer.bias[:, None], peer.weight_hh])
    later = rp.LSTM(4, 2)(jnp.vstack([jnp.ones(7), gates]), PASTS[0], jnp.r_[0.0, h, c])
    assert_allclose(later[1:], np.ravel(peer(PASTS[0], (h, c))), atol=1e-6)
    assert_allclose(later[0], PASTS[0].sum() + 1 + h.sum(), atol=1e-6)


def test_the_lru_follows_its_complex_equations():
    cell, w = rp.LRU(4, 3), np.float32(np.random.default_rng(1).normal(size=(3, 8)))
    poles = np.exp(1j * (w[:, 5] + np.pi * (np.arange(3) + 0.5) / 3)) / (1 + np.exp(-w[:, 4]))
    h, memory = np.zeros(3, complex), jnp.zeros(7)
    for past in PASTS:
        h, memory = poles * h + w[:, :4] @ past, cell(jnp.asarray(w), past, memory)
    assert_allclose(memory[0], np.mean(((1 + w[:, 6] + 1j * w[:, 7]) * h).real), atol=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: rp.Learner(gru_cell(10), rp.Kalman(1e-4, 1e-2)),
        lambda: rp.Learner(mlp_cell(), rp.NormalisedDescent(0.3, 0.01)),
        lambda: rp.Learner(
            rp.LSTM(8, 2), rp.DecoupledKalman(1e-4, 1e-3), sensitivity=rp.SparseSensitivity()
        ),
        lambda: rp.Learner(
            rp.LRU(4, 4), rp.Kalman(1e-3, 1e-3), sensitivity=rp.DiagonalSensitivity()
        ),
        lambda: rp.Learner(
            rp.Recurrent(8, 3, feedback_gain=0.1), rp.Kalman(1e-3, 1e-3), sensitivity=rp.UORO()
        ),
    ],
    ids=["module", "mlp", "lstm", "lru", "uoro"],
)
def test_it_learns_and_carries_on_from_a_file(make, tmp_path):
    model = make()
    whole = rp.predict(model, X)
    assert rp.prediction_gain(X[1000:], whole.error[1000:]) > 5
    rp.save(tmp_path / "m", model, rp.predict(model, X[:1000]).state)
    saved = rp.restore(
        tmp_path / "m", like=make() if isinstance(model.cell, rp.ModuleCell) else None
    )
    assert_array_equal(errors(saved.model, X[1000:], saved.state), whole.error[1000:])


def test_every_array_of_a_module_learns_from_its_own_value():
    model = rp.Learner(mlp_cell(), rp.NormalisedDescent(0.3, 0.01))
    before, after = (
        model.cell.with_weights(s.weights) for s in (model.init(), rp.predict(model, X).state)
    )
    arrays = [jax.tree.leaves(eqx.filter(n, eqx.is_array)) for n in (model.cell.net, before, after)]
    assert after.leak == 0.5
    assert len(arrays[0]) == 5
    for own, first, last in zip(*arrays, strict=True):
        assert (own == first).all()
        assert (own != last).all()


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="concerns XLA's CPU backend")
def test_a_module_stays_in_one_kernel_and_sweeps():
    def build(eta):
        return rp.Learner(gru_cell(), rp.GradientDescent(eta))

    run = jax.jit(lambda x: rp.predict(build(0.5), x).error)
    assert "xla_cpu_small_call" in run.lower(X).compile().as_text()
    runs = rp.sweep(build, [X], eta=list(np.arange(1, 13) / 10))
    assert runs.gain_db[0, 4] == pytest.approx(rp.prediction_gain(X, run(X)), abs=0.01)


class Halved(rp.Sensitivity):
    def init(self, cell, weights):
        return rp.ExactSensitivity().init(cell, weights)

    def step(self, cell, weights, past, memory, pi):
        memory, pi, gradient = rp.ExactSensitivity().step(cell, weights, past, memory, pi)
        return memory, pi, gradient / 2


def test_a_sensitivity_of_ones_own_is_used():
    own = rp.Learner(rp.Recurrent(4, 2), rp.GradientDescent(1.0), sensitivity=Halved())
    assert_allclose(
        errors(own, X), errors(rp.Learner(own.cell, rp.GradientDescent(0.5)), X), atol=1e-6
    )


class Layered(rp.Cell):
    order: int
    neurons: int
    layer: eqx.nn.Linear

    def inputs(self, past, memory):
        return self.layer(past)

    def advance(self, v, memory):
        return v


class Forgetful(Halved):
    def step(self, *args):
        return super().step(*args)[:2]


RULE = rp.GradientDescent(0.1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rp.Learner(Layered(4, 1, eqx.nn.Linear(4, 4, key=KEY)), RULE), "would not learn"),
        (lambda: rp.Learner(eqx.nn.GRUCell(4, 3, key=KEY), RULE), "ModuleCell around"),
        (lambda: rp.ModuleCell(lambda past, memory: memory, 4, 3), "closes over would not"),
        (lambda: rp.Learner(gru_cell(), RULE, bound=0.5), "bound needs a Cell"),
        (lambda: rp.Learner(gru_cell(), RULE, sensitivity=rp.SparseSensitivity()), "needs a Cell"),
        (lambda: rp.Learner(rp.GRU(4, 2), RULE, sensitivity=rp.DiagonalSensitivity()), "an LRU"),
        (
            lambda: rp.Learner(rp.Linear(4), RULE, sensitivity=Forgetful()),
            r"\(memory, pi, gradient\)",
        ),
    ],
)
def test_a_part_that_would_not_learn_is_an_error(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rp.predict(make(), X)


def test_what_the_trainers_return_can_be_saved(tmp_path):
    gate, net = rp.Gate.untrained(KEY), eqx.nn.MLP(2, 1, 3, 1, key=KEY)
    for trained, like in (gate, None), (net, eqx.nn.MLP(2, 1, 3, 1, key=jax.random.key(1))):
        rp.save(tmp_path / "m", trained)
        assert eqx.tree_equal(rp.restore(tmp_path / "m", like).model, trained)
