"""What a sweep accepts, how it labels the result, and what it refuses."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rnnpred as rp
from tests.signals import write
from tests.sweeps.checks import Inline, Repeat, excerpts

(X,) = excerpts(1200)


def test_a_corpus_gives_ids_speakers_and_dialects(tmp_path):
    write(tmp_path / "dr2-marc0/sx1.wav", X)
    write(tmp_path / "dr1-fvmh0/si2.wav", np.column_stack([0 * X, X])[:800], 8000)
    runs = rp.sweep(Repeat(0.9), tmp_path)
    assert {name: runs[name].values.tolist() for name in runs.coords} == {
        "utterance": ["dr1-fvmh0/si2", "dr2-marc0/sx1"],
        "speaker": ["fvmh0", "marc0"],
        "dialect": ["dr1", "dr2"],
        "seconds": [0.1, 0.075],
        "sample_rate": [8000, 16_000],
        "channel": [1, 0],
    }


def test_any_kind_of_list_is_an_axis():
    def model(a, b, c, d):
        return Repeat(a * b * c * d)

    runs = rp.sweep(model, X, a=jnp.array([0.1, 0.3]), b=range(1, 3), c=(1.0,), d=np.float32(2))
    assert dict(runs.sizes) == {"utterance": 1, "a": 2, "b": 2, "c": 1}
    assert runs.a.values.tolist() == [0.1, 0.3]


def test_the_result_says_what_made_it():
    def refuse(word):
        pytest.fail(f"{word} is not JSON")

    runs = rp.sweep("erls", X[:9], order=1, neurons=1, scaling=None, q=[0.1], seed=5)
    settings = json.loads(runs.attrs["settings"], parse_constant=refuse)
    assert runs.attrs["model"] == "erls"
    assert {"order": 1, "r": 1e-3, "seed": 5, "ceiling": "inf"}.items() <= settings.items()
    assert "q" not in settings
    assert json.loads(runs.attrs["versions"])["jax"] == jax.__version__


def test_a_default_that_differs_between_runs_is_not_recorded_as_fixed():
    runs = rp.sweep("nlms", [X], scaling=[None, rp.RunningLevel()])
    assert json.loads(runs.attrs["settings"]) == {"order": 16, "channels": 0, "input_order": 0}


@pytest.mark.parametrize(
    ("model", "speech", "settings", "message"),
    [
        ("rtlr", [X], {}, "no preset 'rtlr'; choose from"),
        ("rtrl", [X], {"eat": [0.1]}, "no setting 'eat'; it takes"),
        ("rtrl", [X], {"eta": [0.1, -1]}, r"eta must be a number in \[0"),
        ("rtrl", [X], {"eta": []}, "eta lists no values"),
        ("rtrl", [X], {"eta": [0.1, 0.1]}, "eta lists 0.1 more than once"),
        ("rtrl", [X], {"eta": np.ones((2, 2))}, "eta must be a number"),
        ("rtrl", [X], {"order": [4, 9000]}, "the limit is"),
        ("rtrl", [X], {"seed": [-1]}, "seed must be a whole number"),
        ("rtrl", [X], {"seed": 2**32}, "seed must be a whole number from 0 to 4294967295"),
        ("rtrl", [X], {"seed": range(4000), "eta": range(4000)}, "limit is 10,000,000"),
        ("rtrl", [X], {"block_size": 0}, "block_size must be a whole number"),
        ("rtrl", [X], {"sample_rate": 0.5}, "sample_rate must be a whole number"),
        ("rtrl", [], {}, "no speech"),
        ("rtrl", [X, X[:0]], {}, "utterance 1: there are no samples"),
        (
            "rtrl",
            {"bad": np.append(X, np.float32("nan"))},
            {},
            "utterance 'bad': .* sample 1200 is nan",
        ),
        ("rtrl", [np.ones((9, 2))], {}, "utterance 0: samples must be 1-D"),
        ("rtrl", np.ones((9, 2)), {}, r"list of 1-D signals; got an array of shape \(9, 2\)"),
        ("rtrl", [rp.demo_corpus()[0]] * 2, {}, "two utterances are named 'cori/barn'"),
        (Repeat(0.5), [X], {"factor": [0.1]}, "a finished model takes no settings"),
        (Repeat(0.5), [X], {"seed": [1, 2]}, "seed needs a model whose init takes a key"),
        (lambda speaker: Repeat(0.5), [X], {"speaker": [1]}, "cannot be named 'speaker'"),
    ],
)
def test_a_mistake_is_named_before_any_work(model, speech, settings, message):
    executor = Inline()
    with pytest.raises(ValueError, match=message):
        rp.sweep(model, speech, executor=executor, **settings)
    assert executor.runs == 0


def test_arguments_of_the_wrong_kind():
    with pytest.raises(TypeError, match="model must have init and step"):
        rp.sweep(lambda eta: eta, [X], eta=[0.1])
    with pytest.raises(TypeError, match="executor must be"):
        rp.sweep(Repeat(0.5), [X], executor=4)


def test_a_file_that_is_missing_or_not_audio_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"a\.wav"):
        rp.sweep(Repeat(0.5), [tmp_path / "a.wav"])
    (tmp_path / "a.wav").write_text("words")
    with pytest.raises(ValueError, match=r"a\.wav: not a recognised audio format"):
        rp.sweep(Repeat(0.5), tmp_path)


@pytest.mark.parametrize("seeds", [10**9, 10**30])
def test_too_many_seeds_are_refused_before_they_are_listed(seeds):
    with pytest.raises(ValueError, match=f"{seeds:,} runs or more; the limit is 10,000,000"):
        rp.sweep("rtrl", [], seed=range(seeds))
