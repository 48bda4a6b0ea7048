import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rnnpred as rp
from tests.signals import speech

X = speech()


@pytest.mark.parametrize(
    ("mel", "size"),
    [(rp.LogMel(), 512), (rp.LogMel(8000, 24, hop=0.002), 256), (rp.LogMel(22_050, 64), 1024)],
)
@pytest.mark.slow  # librosa compiles for half a minute
def test_mel_power_is_librosas(mel, size):
    librosa = pytest.importorskip("librosa")
    sizes = {"n_fft": size, "hop_length": mel.stride, "win_length": round(mel.window * mel.rate)}
    expected = librosa.feature.melspectrogram(y=X, sr=mel.rate, n_mels=mel.bands, **sizes).T
    for found in (mel.power(X), jax.jit(mel.power)(X)):
        assert_allclose(np.log(found + 1e-9), np.log(expected + 1e-9), atol=0.01)


def test_a_short_recording_has_one_level_subtracted():
    power = rp.LogMel().power(X[:30_000])
    assert_allclose(rp.LogMel()(X[:30_000]), np.log(power / power.mean() + 1e-7), atol=1e-4)


@pytest.mark.parametrize("factor", [1e-6, 32768, 1e6])
def test_loudness_does_not_matter(factor):
    assert_allclose(rp.LogMel()(X * factor), rp.LogMel()(X), atol=0.01)


def test_a_quieter_passage_gets_the_same_features():
    loud = np.tile(X[:32_000], 5)
    frames = rp.LogMel()(np.concatenate([loud, loud / 5]))
    assert_allclose(frames[1400:1600], frames[400:600], atol=0.01)


def test_silence_and_a_single_sample_are_finite_and_compile_nothing(compilations):
    rp.LogMel()(X)
    compilations.clear()
    assert np.isfinite(rp.LogMel()(np.zeros(999))).all()
    assert rp.LogMel()([0.5]).shape == (1, 40)
    assert not compilations


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: rp.LogMel()([]), "not empty"),
        (lambda: rp.LogMel()(np.zeros((99, 2))), "1-D"),
        (lambda: rp.LogMel()([0, np.nan]), "NaN"),
        (lambda: rp.LogMel(hop=160), "hop and window"),
        (lambda: rp.LogMel(rate=16), "rate must be"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
