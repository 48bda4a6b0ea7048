"""Sweeps of filters, which predict each signal from its own inputs."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rnnpred as rp
from rnnpred import scoring
from tests.signals import RATE, write
from tests.sweeps.checks import Guess, Inline, Repeat

RNG = np.random.default_rng(0)
FAR = [RNG.uniform(-0.4, 0.4, (n, 2)).astype(np.float32) for n in (2500, 90_000, 1300)]
NEAR = [(x @ [0.8, -0.4] + RNG.normal(0, 0.01, len(x))).astype(np.float32) for x in FAR]


class Mix(Repeat):
    def step(self, state, sample, inputs):
        return state, Guess(self.factor * inputs[0] - 0.4 * inputs[1])


def gains(model):
    pairs = zip(NEAR, FAR, strict=True)
    return [rp.prediction_gain(x, rp.predict(model, x, inputs=far).error) for x, far in pairs]


@pytest.mark.parametrize("size", [1, 4])
def test_arrays_and_files_give_the_gains_of_predict(size, tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "_CHUNK", 2**15)
    for name, near, far in zip("abc", NEAR, FAR, strict=True):
        write(tmp_path / f"near/{name}.wav", near, subtype="FLOAT")
        write(tmp_path / f"far/{name}.wav", far, subtype="FLOAT")
    options = {"factor": [0.5, 0.8], "block_size": size, "store": tmp_path / "store"}
    for speech, inputs in [(NEAR, FAR), (tmp_path / "near", tmp_path / "far")]:
        runs = rp.sweep(Mix, speech, inputs=inputs, **options)
        assert_allclose(runs.gain_db.T, [gains(Mix(0.5)), gains(Mix(0.8))], atol=0.01)


def test_a_preset_is_given_the_channels():
    runs = rp.sweep("nlms", NEAR, inputs=FAR, input_order=2, eta=[0.1, 0.5], block_size=6)
    model = rp.preset("nlms", channels=2, input_order=2, eta=0.5)
    assert_allclose(runs.gain_db.sel(eta=0.5), gains(model), atol=0.01)
    assert json.loads(runs.attrs["settings"]).items() >= {"channels": 2, "order": 0}.items()


def test_the_store_runs_again_what_has_other_inputs(tmp_path):
    speech, options = dict(zip("abc", NEAR, strict=True)), {"store": tmp_path, "block_size": 4}
    inputs = {"c": FAR[2], "b": FAR[1], "a": FAR[0]}
    first = rp.sweep(Mix(0.8), speech, inputs=inputs, **options)
    inputs["c"], executor = FAR[2][:, ::-1], Inline()
    second = rp.sweep(Mix(0.8), speech, inputs=inputs, executor=executor, **options)
    assert executor.runs == 1
    assert (second.gain_db < first.gain_db - 20).values.tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("model", "inputs", "settings", "message"),
    [
        ("nlms", FAR[:2], {}, "there are 3 utterances, but inputs lists 2"),
        ("nlms", {0: FAR[0]}, {}, "nothing named 1"),
        ("nlms", FAR[0], {}, "utterance 1: inputs must be as long as the samples, 90000"),
        ("nlms", [*FAR[:2], FAR[2][:, 0]], {}, "utterance 0 has 2, and 2 has 1"),
        ("nlms", [*FAR[:2], FAR[2] * np.nan], {}, "utterance 2: inputs, channel 0: .* finite"),
        ("nlms", rp.Audio(FAR[0][:, 0], 8000), {}, "utterance 0: the inputs have 8000 Hz"),
        ("nlms", FAR, {"channels": 1}, "the inputs have 2 channels, but the model has channels=1"),
        (["nlms", "mixture"], FAR, {}, "mixture takes no inputs"),
    ],
)
def test_unfit_inputs_are_named_before_any_work(model, inputs, settings, message):
    with pytest.raises(ValueError, match=message):
        rp.sweep(model, NEAR, inputs=inputs, executor=Inline(0), **settings)


def test_a_file_at_another_rate_is_named(tmp_path):
    write(tmp_path / "far.wav", FAR[0], RATE // 2)
    with pytest.raises(ValueError, match=r"far\.wav: the inputs have 8000 Hz, but the signal has"):
        rp.sweep("nlms", NEAR[0], inputs=tmp_path / "far.wav")
