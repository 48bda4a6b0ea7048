"""Training the mixture's gate."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rnnpred as rp
from rnnpred.online.mixture.training import excerpts, loss, resuming
from tests.signals import RATE, errors, speech

X = speech()[3000:9000]


def gain(model, x):
    return rp.prediction_gain(x, errors(model, x))


@pytest.mark.slow
def test_training_runs_the_model_that_predicts():
    model, x = rp.Mixture(hop=4), X[:400]

    def expert_step(state, sample):
        state, *outputs = model.experts.step(state, sample)
        return state, outputs

    _, (averages, deviations) = rp.scan(expert_step, model.experts.init(), x)
    _, trained = loss.corrected(model.corrector, model.corrector.init(), averages, deviations)
    start = model.init()
    refreshed = model.corrector.refresh(start.corrector, model.experts.average(start.experts))
    out = rp.predict(model, x, start._replace(corrector=refreshed), record="scale")
    assert_allclose((deviations - trained.best)[200:], out.error[200:], atol=2e-5)
    assert_allclose(trained.scale[200:], out.recorded["scale"][200:], rtol=0.02)


@pytest.mark.slow
def test_an_interrupted_training_ends_with_the_same_gate(tmp_path):
    def train(**options):
        return rp.train_gate([rp.Audio(X, RATE)], steps=2, streams=2, **options)

    def interrupt(gain):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(checkpoint=tmp_path / "c", progress=interrupt)
    gains = []
    resumed = train(checkpoint=tmp_path / "c", progress=gains.append)
    assert len(gains) == 1
    jax.tree.map(assert_array_equal, resumed, train())
    assert (resumed.first != rp.Gate.shipped().first).any()


def test_a_file_that_is_not_this_trainings_checkpoint_is_refused_and_kept(tmp_path):
    (tmp_path / "notes").write_text("my notes")
    resuming.write(tmp_path / "other", "another job", 1, [np.zeros(2)])
    for path in tmp_path.iterdir():
        before = path.read_bytes()
        with pytest.raises(ValueError, match="no checkpoint of a training with this speech"):
            rp.train_gate([rp.Audio(X, RATE)], steps=1, streams=1, checkpoint=path)
        assert path.read_bytes() == before


@pytest.mark.parametrize("augment", [False, True])
def test_excerpts_are_seeded_and_finite_even_from_scraps(augment):
    scraps = [rp.Audio(X, RATE), rp.Audio(np.zeros(5000), 48_000), rp.Audio(X[:2], 96_000)]
    first, again, other = (
        excerpts.excerpts(scraps, 12, augment, np.random.default_rng(seed)) for seed in (0, 0, 1)
    )
    assert np.isfinite(first).all()
    assert_array_equal(first, again)
    assert (first != other).any()


@pytest.mark.slow
def test_training_improves_the_prediction_of_a_voice_that_it_has_not_heard():
    untrained = rp.Gate.untrained(jax.random.key(0))
    heard = rp.demo_corpus().filter(lambda u: u.speaker != "john")
    trained = rp.train_gate(heard, untrained, steps=150, streams=16, learning_rate=0.004)
    before, after = (gain(rp.Mixture(gate=g), speech()) for g in (untrained, trained))
    assert after > before + 0.02


def test_training_refuses_what_is_not_speech():
    with pytest.raises(ValueError, match="no speech"):
        rp.train_gate([])
    with pytest.raises(TypeError, match="or a list of Audio"):
        rp.train_gate([X])
