"""Model files: what is saved comes back whole, and what cannot is refused in one line."""

import os
import pickle
import re
from pathlib import Path
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

import rnnpred as rp
from rnnpred.checkpoint import container, restore, save
from tests.signals import errors, speech, unit_speech

X = speech()[4000:6000]
VERSION_1 = Path(__file__).parent / "fixtures" / "predictor-v1.safetensors"


class Leaky(rp.Cell):
    order: int
    neurons: int
    rate: float
    delay: int = eqx.field(static=True, default=0)

    def inputs(self, past, memory):
        return jnp.concatenate([jnp.roll(past, self.delay), memory])

    def advance(self, v, memory):
        return memory + self.rate * (jnp.tanh(v) - memory)


class Guess(NamedTuple):
    prediction: jax.Array


class Dither(eqx.Module):
    level: float

    def init(self):
        return {"last": 0.0, "key": jax.random.key(1)}

    def step(self, state, sample):
        key, draw = jax.random.split(state["key"])
        guess = Guess(state["last"] + self.level * jax.random.uniform(draw))
        return {"last": sample, "key": key}, guess


def with_code(value, delay=0, order=4, optimiser=optax.adam):
    return rp.Learner(Leaky(order, 2, value, delay), rp.Optax(optimiser, learning_rate=value / 50))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def refused(path, cause, **options):
    with pytest.raises(ValueError, match=f"^{re.escape(str(path))}: .*{cause}") as caught:
        restore(path, **options)
    assert "\n" not in str(caught.value)


def assert_carries_on(path, model, x, like=None):
    first = rp.predict(model, x[:1200])
    save(path, model, first.state)
    saved = restore(path, like)
    assert eqx.tree_equal(tuple(saved), (model, first.state))
    assert_array_equal(errors(saved.model, x[1200:], saved.state), errors(model, x)[1200:])


@pytest.mark.parametrize("name", rp.PRESETS)
def test_every_preset_comes_back_equal(name, path):
    other = {"rate": 8000} if name == "mixture" else {"scaling": None}
    for model in rp.preset(name), rp.preset(name, **other).frozen():
        save(path, model)
        assert eqx.tree_equal(tuple(restore(path)), (model, None))
    assert list(path.parent.iterdir()) == [path]


def test_a_restored_stream_carries_on_bit_for_bit_without_compiling(path, compilations):
    assert_carries_on(path, rp.preset("rls", order=5), X)
    model, state = restore(path)
    compilations.clear()
    rp.predict(model, X, state)
    assert not compilations


def test_both_covariances_of_a_pipelined_network_are_stored_square(path):
    assert_carries_on(path, rp.preset("prnn", taps=5), X)
    _, arrays = container.read(path)
    assert (arrays["state.rule"].shape, arrays["state.linear_rule.root"].shape) == (
        (14, 14),
        (5, 5),
    )


def test_what_is_restored_prints_without_its_arrays():
    saved = restore(VERSION_1)
    assert re.fullmatch(r"Saved\(model=.*, state=<\d+ numbers>\)", repr(saved), re.DOTALL)


def test_float64_is_kept_or_refused(path):
    with jax.enable_x64(True):
        assert_carries_on(path, rp.preset("erls", scaling=None), unit_speech())
    refused(path, "float64.*JAX_ENABLE_X64")


def test_an_initial_state_stays_float32_under_x64(path):
    model = rp.preset("erls")
    state = model.init(jax.random.key(3))
    save(path, model, state)
    with jax.enable_x64(True):
        saved = restore(path)
    assert eqx.tree_equal(tuple(saved), (model, state))


def test_a_model_with_code_is_filled_into_one_like_it(path):
    with jax.numpy_dtype_promotion("standard"):  # as Adam needs
        assert_carries_on(path, with_code(0.3), X, like=with_code(0.9).frozen())
    refused(path, r"model.cell is code \(Leaky\).*like=")
    refused(path, "order is 4 in the file, but 5", like=with_code(0.3, order=5))
    refused(path, "delay is 0 in the file, but 1", like=with_code(0.3, delay=1))
    refused(path, "adam in the file, but sgd", like=with_code(0.3, optimiser=optax.sgd))
    refused(path, "like=", like=rp.preset("nlms"))


def test_a_predictor_of_ones_own_keeps_its_random_key(path):
    assert_carries_on(path, Dither(0.1), X, like=Dither(0.5))
    save(path, Dither(0.1), Dither(0.1).init())
    assert restore(path, Dither(0.5)).state["last"] == 0


def test_a_mistake_in_saving_leaves_the_earlier_file(path):
    model = rp.preset("rls", order=5)
    save(path, model)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=r"cannot be saved: state.weights is float32\[1, 4\]"):
        save(path, model, rp.preset("rls", order=4).init())
    with pytest.raises(ValueError, match="one model at a time"):
        save(path, jax.tree.map(lambda x: np.stack([x, x]), model))
    with pytest.raises(TypeError, match="predictor or a detector"):
        save(path, model.init())
    with pytest.raises(ValueError, match="is a folder"):
        save(path.parent, model)
    assert path.read_bytes() == before


def test_foreign_files_are_refused(path):
    for data in b"", pickle.dumps({"rnnpred": 1}), safetensors.numpy.save({"w": np.ones(3)}):
        path.write_bytes(data)
        refused(path, "not an rnnpred model file")


def test_truncation_and_damage_are_noticed(path):
    data = VERSION_1.read_bytes()
    for end in 100, len(data) - 1:
        path.write_bytes(data[:end])
        refused(path, "truncated")
    for at in data.index(b"0.25"), data.index(b"state.past"), len(data) - 100:
        path.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        refused(path, "checksum")


def test_a_newer_format_asks_for_an_upgrade(path):
    path.write_bytes(safetensors.numpy.save({}, {"rnnpred": '{"format": 4}'}))
    refused(path, "format 4.*upgrade")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"order": 10**9}, "the limit is"),
        ({"neurons": 10**30}, ""),
        ({"order": 4}, "state.weights is"),
        ({"beta": -1.0}, "beta must be"),
        ({"colour": 1}, "colour"),
        ({"part": "decimal.Decimal"}, "this release lacks"),
    ],
)
def test_an_impossible_description_is_refused(change, cause, path):
    content, arrays = container.read(VERSION_1)
    content["model"]["cell"] |= change
    container.write(path, content, arrays)
    refused(path, cause)


def test_a_version_1_file_still_predicts_as_it_did():
    model, state = restore(VERSION_1)
    out = rp.predict(model, np.sin(0.3 * np.arange(1100, 1106), dtype=np.float32), state)
    recorded = [-0.134112, -0.425233, -0.672427, -0.855379, -0.962664, -0.988898]
    assert_allclose(out.prediction, recorded, atol=1e-5)
    assert not out.diverged
    assert eqx.tree_equal(restore(VERSION_1, like=model).model, model)


@pytest.mark.parametrize(
    ("part", "rule"),
    [
        ("gradient-descent", {"eta": 0.5, "limit": 2.0}),
        ("normalised-descent", {"eta": 0.5, "eps": 0.25, "leak": 0.125}),
        ("least-squares", {"forgetting": 0.5, "ridge": 0.25, "p0": 2.0}),
    ],
)
def test_the_version_1_names_of_the_other_parts_still_open(part, rule, path):
    content, _ = container.read(VERSION_1)
    content["model"] |= {"cell": {"part": "linear", "order": 3}, "rule": {"part": part} | rule}
    container.write(path, content | {"state": None}, {})
    model = restore(path).model
    assert model.weight_shape == (1, 3)
    assert {name: getattr(model.rule, name) for name in rule} == rule


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
def test_a_private_file_stays_private_when_it_is_replaced(tmp_path):
    (tmp_path / "model").touch(0o600)
    rp.save(tmp_path / "model", rp.preset("nlms"))
    assert (tmp_path / "model").stat().st_mode & 0o777 == 0o600
