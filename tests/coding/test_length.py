"""The ideal code length against SciPy's distribution, and against a known entropy."""

import json

import numpy as np
import pytest
from scipy import stats

import rnnpred as rp
from rnnpred.cli import main
from rnnpred.coding.length import CodeLength
from tests.signals import speech, write

RNG = np.random.default_rng(0)


def test_it_follows_its_equations_however_it_is_cut():
    error = RNG.normal(size=400) * np.repeat([3.0, 0.01, 30_000, 50], 100)
    means, bits = np.full(2, 16.0), []
    for size in np.abs(error[1:]):
        t = stats.t(6, scale=0.1 + means @ [0.65, 0.45])
        bits.append(-np.log2(t.cdf(0.5 - size) - t.cdf(-0.5 - size)))
        means += np.array([0.25, 0.03]) * (size - means)
    assert rp.bits_per_sample(np.zeros(400), error) == pytest.approx(np.mean(bits))
    length = CodeLength()
    for chunk in np.split(error, [1, 2, 150]):
        length.add(chunk)
    assert length.bits_per_sample == pytest.approx(np.mean(bits))


def test_it_is_a_little_above_the_entropy_of_noise_and_near_zero_for_silence():
    noise = np.round(RNG.normal(0, 100, 100_000))
    excess = rp.bits_per_sample(noise, noise) - np.log2(100 * np.sqrt(2 * np.pi * np.e))
    assert 0 < excess < 0.15
    assert rp.bits_per_sample(0 * noise, 0 * noise) < 0.02


def test_a_given_scale_replaces_the_running_one():
    rng = np.random.default_rng(0)
    scale = rng.uniform(0, 50, 300)
    error = scale * rng.standard_t(6, 300)
    t = stats.t(6, scale=scale + 0.1)
    expected = -np.log2(t.cdf(error + 0.5) - t.cdf(error - 0.5))[1:].mean()
    assert rp.bits_per_sample(np.zeros(300), error, scale) == pytest.approx(expected)
    for wrong in scale[1:], -scale:
        with pytest.raises(ValueError, match="scale must have the error's shape"):
            rp.bits_per_sample(np.zeros(300), error, wrong)


def test_samples_that_are_not_whole_are_refused():
    with pytest.raises(ValueError, match="whole numbers"):
        rp.bits_per_sample([0.5, 0.25], [0.0, 0.0])
    with pytest.raises(ValueError, match="of one length"):
        rp.bits_per_sample([1, 2, 3], [0.0, 0.0])


@pytest.mark.parametrize(("subtype", "depth"), [("PCM_U8", 8), ("PCM_16", 16), ("PCM_24", 24)])
def test_the_command_reports_it_for_integer_audio(subtype, depth, tmp_path, capsys):
    file = write(tmp_path / "a.wav", 0.9 * speech()[:9000], subtype=subtype)
    assert main(["predict", str(file), "--model", "nlms", "--json"]) == 0
    pcm = rp.load(file).samples * 2 ** (depth - 1)
    expected = rp.bits_per_sample(pcm, rp.predict("nlms", pcm).error)
    assert json.loads(capsys.readouterr().out)[0]["bits_per_sample"] == pytest.approx(expected)
