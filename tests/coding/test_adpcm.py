"""ADPCM against its equations, and the decoder against the encoder."""

import itertools
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
import pytest
import soundfile
import soxr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import rnnpred as rp
from rnnpred.cli import main
from rnnpred.coding import adpcm
from tests.signals import RATE, speech, tone, write

X = soxr.resample(speech(), RATE, 8000)[:12_000]


def snr(x, y):
    return 10 * np.log10(np.sum(x**2) / np.sum((x - np.asarray(y)) ** 2))


@pytest.mark.parametrize("name", ["nlms", "erls", "mixture"])
def test_decoding_equals_the_reconstruction_to_the_bit_also_in_chunks(name):
    model, ratios = rp.preset(name, **{"rate": 8000} if name == "mixture" else {}), []
    for bits in 2, 3, 4, 5:
        coded = rp.adpcm.encode(model, X, bits)
        codes = np.asarray(coded.codes)
        assert set(codes) <= set(range(2**bits))
        assert len(set(codes)) > 2 ** (bits - 1)
        assert_array_equal(rp.adpcm.decode(model, np.uint8(codes), bits), coded.reconstruction)
        ratios.append(snr(X, coded.reconstruction))
    assert ratios[0] > 8
    assert (np.diff(ratios) > 4).all()

    for code, whole in (rp.adpcm.encode, X), (rp.adpcm.decode_chunk, codes):
        state, parts = None, []
        for chunk in np.split(whole, [1, 8, 168, 9000]):
            _, part, state = code(model, chunk, 5, state)
            parts.append(part)
        assert_array_equal(np.concatenate(parts), coded.reconstruction)


def test_result_carries_its_bits_and_rate_to_the_decoder():
    coded = rp.adpcm.encode("mixture", rp.Audio(X, 8000), bits=3)
    assert (coded.bits, coded.rate) == (3, 8000)
    assert_array_equal(rp.adpcm.decode("mixture", coded), coded.reconstruction)
    assert_array_equal(rp.adpcm.decode("mixture", coded.codes, 3, rate=8000), coded.reconstruction)
    with pytest.raises(ValueError, match="for 16000 Hz, and the audio has 8000"):
        rp.adpcm.decode(rp.preset("mixture"), coded)


@pytest.mark.parametrize("index", [0, 5000, len(X) - 1])
def test_changed_code_is_an_error_but_bare_codes_decode(index):
    coded = rp.adpcm.encode("nlms", X)
    changed = coded._replace(codes=coded.codes.at[index].set(coded.codes[index] ^ 1))
    with pytest.raises(ValueError, match="checksum"):
        rp.adpcm.decode("nlms", changed)
    decoded = rp.adpcm.decode("nlms", changed.codes, bits=4)
    assert np.flatnonzero(decoded != coded.reconstruction)[0] == index


def test_different_rounding_or_state_is_an_error():
    model = rp.preset("nlms", eta=0.5)
    first = rp.adpcm.encode(model, X[:5000], 3)
    second = rp.adpcm.encode(model, X[5000:], 5, first.state)
    state = rp.adpcm.decode_chunk(model, first).state
    assert_array_equal(rp.adpcm.decode(model, second, state=state), second.reconstruction)
    for decoder, coded in (rp.preset("nlms", eta=0.5 + 2**-24), first), (model, second):
        with pytest.raises(ValueError, match="checksum"):
            rp.adpcm.decode(decoder, coded)


def test_mismatch_under_vmap_is_nan_for_that_run_alone():
    model = rp.preset("nlms")
    coded = jax.vmap(lambda x: rp.adpcm.encode(model, x))(X[:2000].reshape(2, -1))
    changed = coded._replace(codes=coded.codes.at[1, 9].set(coded.codes[1, 9] ^ 1))
    decoded = jax.vmap(lambda coded: rp.adpcm.decode(model, coded))(changed)
    assert_array_equal(decoded[0], coded.reconstruction[0])
    assert np.isnan(decoded[1]).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", rp.PRESETS)
def test_no_preset_fails_on_any_clip_or_awkward_signal(name):
    clips = [u.audio.samples for u in rp.demo_corpus()[::3]]
    awkward = [np.clip(30 * X, -1, 1), np.r_[np.zeros(9000), X], 1e-3 * X, tone(1, level=1)]
    for x in (*clips, *awkward):
        for bits in 2, 5:
            assert snr(x, rp.adpcm.encode(name, x, bits).reconstruction) > 0


def test_it_follows_its_equations():
    x, levels, powers, expected = X[2000:2300], adpcm._lloyd_max(8), np.full(2, 2.0**-18), []
    for sample in x:  # with zero weights, the prediction is zero
        unit = np.sqrt(powers @ [1.4, 0.2])
        code = np.abs(sample - unit * levels).argmin()
        counted = unit * levels[code] * (1.3 if code in (0, 7) else 1)
        powers += np.array([0.45, 0.01]) * (counted**2 - powers)
        expected.append(unit * levels[code])
    model = rp.preset("nlms", eta=0.0, scaling=None)
    assert_allclose(rp.adpcm.encode(model, x, 3).reconstruction, expected, rtol=1e-4)


def test_the_unit_follows_a_scale_that_the_predictor_gives():
    class Info(NamedTuple):
        prediction: float
        scale: float

    class Sure(eqx.Module):
        def init(self):
            return ()

        def step(self, state, sample):
            return state, Info(0 * sample, 0 * sample + 0.02)

    x, levels = X[2000:2300], 1.45 * 0.02 * adpcm._lloyd_max(8)
    expected = levels[np.abs(x[:, None] - levels).argmin(1)]
    assert_allclose(rp.adpcm.encode(Sure(), x, 3).reconstruction, expected, rtol=1e-5)


def test_each_level_is_the_mean_of_its_cell():
    levels, t = adpcm._lloyd_max(8), stats.t(5, scale=np.sqrt(3 / 5))
    edges = np.r_[-np.inf, (levels[1:] + levels[:-1]) / 2, np.inf]
    means = [t.expect(lb=a, ub=b, conditional=True) for a, b in itertools.pairwise(edges)]
    assert_allclose(levels, means, atol=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rp.adpcm.encode("nlms", X * 32768), "within full scale"),
        (lambda: rp.adpcm.encode("nlms", [0.0, np.nan]), "sample 1 is nan"),
        (lambda: rp.adpcm.encode("nlms", X, bits=6), "bits must be a whole number from 2 to 5"),
        (lambda: rp.adpcm.decode("nlms", [0, 4], bits=2), "from 0 to 3"),
        (lambda: rp.adpcm.decode("nlms", X, bits=4), "whole numbers"),
        (lambda: rp.adpcm.decode("nlms", [0, 1]), "need bits="),
        (lambda: rp.adpcm.decode("mixture", [0, 1], bits=2), "need rate="),
        (lambda: rp.adpcm.decode("nlms", rp.adpcm.encode("nlms", X, 3), 4), "encoder had bits=3"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_command_saves_the_reconstruction_and_replaces_only_its_own(tmp_path, capsys):
    source, other = (
        write(tmp_path / name, X, 8000, subtype="FLOAT") for name in ("a.wav", "b.wav")
    )
    words = ["adpcm", str(source), "--model", "nlms", "--bits", "3", "--out"]
    assert [main([*words, str(tmp_path / "out.wav")]) for _ in range(2)] == [0, 0]
    expected = rp.adpcm.encode("nlms", X, 3).reconstruction
    assert_array_equal(soundfile.read(tmp_path / "out.wav", dtype="float32")[0], expected)
    assert f"24 kbit/s, SNR {snr(X, expected):.1f} dB" in capsys.readouterr().out
    assert main([*words, str(other)]) != 0
    with pytest.warns(UserWarning, match="out.wav is left out"):
        assert [u.name for u in rp.corpus(tmp_path)] == ["a", "b"]
