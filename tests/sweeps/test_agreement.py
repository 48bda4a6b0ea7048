"""A sweep gives what separate calls of `predict` give."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import lax
from numpy.testing import assert_array_equal

import rnnpred as rp
from rnnpred.sweeps import blocks
from tests.signals import speech, write
from tests.sweeps.checks import Guess, Repeat, assert_as_predicted, cpu_only, excerpts

# Shorter than a frame, than the warm-up, and one sample either side of the ends of both.
UNEQUAL = excerpts(3000, 100, 700, 1001, 2559, 1280, 2, 1000)


@pytest.mark.parametrize("name", rp.PRESETS)
def test_every_preset_on_signals_of_unequal_length(name):
    runs = rp.sweep(name, UNEQUAL, seed=[3, 4], block_size=32)
    for seed in (3, 4):
        assert_as_predicted(runs.sel(seed=seed), rp.preset(name), UNEQUAL, seed)


@pytest.mark.parametrize("size", [1, 5, 32])
def test_blocks_of_any_size_and_signals_longer_than_a_chunk(size):
    signals = [*UNEQUAL, np.tile(speech(), 2)]
    runs = rp.sweep("nlms", signals, eta=[0.1, 0.5, 0.9], block_size=size)
    assert runs.gain_db.dims == ("utterance", "eta")
    for eta in runs.eta.values:
        assert_as_predicted(runs.sel(eta=eta), rp.preset("nlms", eta=eta), signals)


def test_a_block_wider_than_the_recordings_it_may_read():
    signals = [speech()[4000 + 7 * i :][: 400 + i] for i in range(blocks.MOST_SOURCES + 3)]
    runs = rp.sweep(Repeat(0.9), signals, block_size=300)
    assert_as_predicted(runs, Repeat(0.9), signals)


@pytest.mark.parametrize("size", [1, 32])
def test_awkward_signals(size):
    (x,) = excerpts(4000)
    signals = [
        np.zeros(2000, np.float32),
        np.full(2000, 0.25, np.float32),
        np.concatenate([np.zeros(1500, np.float32), x, np.zeros(900, np.float32), x]),
        (x * 30_000).astype(np.int16),
        x.astype(np.float64),
        x * 1e-6,
        x * 1e6,
        x + 0.5,
        x[:1],
    ]
    runs = rp.sweep("nlms", signals, block_size=size)
    assert_as_predicted(runs, rp.preset("nlms"), signals)
    assert runs.gain_db[:2].isnull().all()
    assert not runs.diverged.any()


def test_float64_signals_keep_their_precision_beside_float32_ones(float64):
    (x,) = excerpts(2000)
    signals = [1 + 1e-9 * x.astype(np.float64), x]
    runs = rp.sweep("nlms", signals, order=4, block_size=3)
    assert_as_predicted(runs, rp.preset("nlms", order=4), signals)
    assert runs.gain_db[0].notnull()


def test_each_rate_has_its_own_frames_and_model(tmp_path):
    def by_rate(rate):
        return Repeat(rate / 50_000)

    (x,) = excerpts(5000)
    speech = {"low": rp.Audio(x, 8000), "high": write(tmp_path / "a.wav", x, 44_100), "bare": x}
    runs = rp.sweep(by_rate, speech, sample_rate=22_050, block_size=2)
    assert runs.sample_rate.values.tolist() == [8000, 44_100, 22_050]
    for i, rate in enumerate([8000, 44_100, 22_050]):
        assert_as_predicted(runs.isel(utterance=[i]), by_rate(rate), [x], rate=rate)


@pytest.mark.parametrize("size", [1, 32])
def test_seeds_on_any_axis_and_the_default_seed(size):
    signals = excerpts(1500)
    runs = rp.sweep("rtrl", signals, seed=[0, 7], eta=[0.5, 1.0], block_size=size)
    assert runs.gain_db.dims == ("utterance", "seed", "eta")
    assert len(np.unique(runs.gain_db)) == 4
    assert_as_predicted(runs.sel(seed=7, eta=0.5), rp.preset("rtrl", eta=0.5), signals, 7)
    assert_as_predicted(runs.sel(seed=0, eta=1.0), rp.preset("rtrl", eta=1.0), signals)


def test_sizes_and_none_are_axes_too():
    def model(order, leak):
        return rp.Learner(rp.Linear(order), rp.GradientDescent(0.5, leak=leak))

    signals = excerpts(1500, 1200)
    runs = rp.sweep(model, signals, order=[1, 3], leak=[None, 0.01, 0.1], block_size=2)
    for order, leak in [(1, None), (3, 0.01), (3, 0.1)]:
        assert_as_predicted(runs.sel(order=order, leak=str(leak)), model(order, leak), signals)


def test_a_diverged_run_touches_no_other():
    signals = excerpts(3000, 2500)
    calm = rp.sweep("nlms", signals, eta=[0.2, 0.3, 0.4, 0.8], block_size=32)
    wild = rp.sweep("nlms", signals, eta=[0.2, 1e6, 1e30, 0.8], block_size=32)
    assert wild.diverged.values.tolist() == [[False, True, True, False]] * 2
    assert_array_equal(wild.gain_db[:, [0, 3]], calm.gain_db[:, [0, 3]])
    assert_array_equal(wild.segmental_gain_db[:, [0, 3]], calm.segmental_gain_db[:, [0, 3]])


@pytest.mark.parametrize("size", [1, 2])
def test_divergence_is_flagged_while_finite_and_overflow_is_minus_infinity(size):
    signals = excerpts(3000)
    runs = rp.sweep(Repeat, signals, factor=[-3.0, np.inf], block_size=size)
    assert runs.diverged.all()
    assert_as_predicted(runs.sel(factor=-3.0), Repeat(-3.0), signals)
    assert runs.gain_db[0, 1] == runs.segmental_gain_db[0, 1] == -np.inf


class Elman(rp.Cell):
    order: int
    neurons: int
    rate: float

    def inputs(self, past, memory):
        return jnp.concatenate([past, memory])

    def advance(self, v, memory):
        return memory + self.rate * (jnp.tanh(v) - memory)


class EveryOther(rp.Rule):
    """A counter that all runs share, one that they do not, and a branch on each."""

    eta: float

    def init(self, weights):
        return jnp.int32(0), jnp.int32(0)

    def update(self, state, weights, error, gradient):
        turn, large = state
        eta = lax.cond(turn % 2 == 0, lambda: self.eta, lambda: 0.5 * self.eta)
        eta = lax.cond(large > 300, lambda: eta / 2, lambda: eta)
        return eta * error * gradient, (turn + 1, large + (error > 0.02).astype(jnp.int32))


class Odd(eqx.Module):
    """Operations that have no batch-last rule of their own, and a key in the state."""

    noise: float

    def init(self):
        return jnp.zeros(3), 0, jax.random.key(1)

    def step(self, state, sample):
        past, turn, key = state
        key, draw = jax.random.split(key)
        median = jnp.sort(past)[1]
        solved = jnp.linalg.solve(jnp.eye(3) + jnp.outer(past, past), past)
        small = lax.while_loop(lambda x: jnp.abs(x) > 0.05, lambda x: 0.99 * x, median)
        guess = 0.2 * small + 0.2 * solved.sum() + self.noise * jax.random.normal(draw)
        return (past.at[turn].set(sample), (turn + 1) % 3, key), Guess(guess)


class OnTheHost(Repeat):
    def step(self, last, sample):
        guess = jax.pure_callback(lambda x: np.float32(np.sum(x)), last, self.factor * last)
        return sample, Guess(guess)


OWN = {
    "cell-and-rule": lambda x: rp.Learner(Elman(3, 2, 1 - x), EveryOther(x)),
    "adam": lambda x: rp.Learner(rp.Linear(3), rp.Optax(optax.adam, learning_rate=x / 10)),
    "unusual-operations": lambda x: Odd(x / 10),
    "callback": lambda x: OnTheHost(1 - x),
}


@pytest.mark.parametrize("kind", OWN)
def test_a_users_own_parts(kind, tmp_path):
    signals = excerpts(330, 50) if kind == "callback" else excerpts(1500, 1100)
    runs = rp.sweep(OWN[kind], signals, x=[0.1, 0.3], block_size=3, store=tmp_path)
    for x in (0.1, 0.3):
        assert_as_predicted(runs.sel(x=x), OWN[kind](x), signals)


@cpu_only
def test_one_program_per_size_and_block_width_whatever_the_values_and_lengths(compilations):
    class Delay(Repeat):
        taps: int

        def init(self):
            return jnp.zeros(self.taps)

        def step(self, past, sample):
            return jnp.append(sample, past[:-1]), Guess(self.factor * past[-1])

    rp.sweep(Delay, UNEQUAL, factor=[0.1, 0.2], taps=1)
    compilations.clear()
    rp.sweep(Delay, [*excerpts(900, 5000), np.tile(speech(), 3)], factor=np.arange(30.0), taps=1)
    rp.sweep(Delay, UNEQUAL, factor=[0.7, 0.8, 0.9], taps=1)
    assert not compilations
    rp.sweep(Delay, UNEQUAL, factor=[0.1, 0.2], taps=[1, 2, 3])
    assert len(compilations) == 2 * 2  # for each new size, the start and the loop
