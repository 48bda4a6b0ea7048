"""Tones that end or change, clicks and offsets, under default settings."""

import itertools

import numpy as np
import pytest

import rnnpred as rp
from rnnpred.online.mixture.model import LEVEL
from tests.signals import RATE, errors, speech, tone, write

every_preset = pytest.mark.parametrize("name", rp.PRESETS)
SECOND = np.arange(RATE) / RATE
RNG = np.random.default_rng(0)


def gap(seconds):
    return np.zeros(int(seconds * RATE))


def key(low, high):
    return np.round(32767 * (tone(0.1, low, 0.3) + tone(0.1, high, 0.3))) / 32768


def pluck(hertz):
    partials = (
        np.sin(2 * np.pi * hertz * k * SECOND) * np.exp(-4 * k * SECOND) / k for k in (1, 2, 3)
    )
    return 0.3 * sum(partials)[: RATE // 2]


TRANSIENTS = {
    "beep-then-speech": [tone(0.5, 1000), speech()],
    "beep-in-speech": [speech()[:20_000], tone(0.4003, 2000, 0.8), speech()[20_000:]],
    "beeps": [tone(0.2003, 1000), gap(0.2)] * 5,
    "dial-tone": [tone(1, 350, 0.25) + tone(1, 440, 0.25), gap(0.3)] * 2,
    "key-tones": [key(697, 1209), gap(0.05), key(770, 1336), gap(0.05), key(941, 1477), gap(0.05)],
    "melody": [tone(0.25, hertz) for hertz in (262, 330, 392, 523, 1500, 5000)],
    "changing-level": [tone(0.25, 600, level) for level in (0.5, 0.05, 0.5, 0.005, 0.25, 0, 0.5)],
    "plucked-notes": [pluck(hertz) for hertz in (110, 147, 196)],
    "click": [gap(0.5), [1], gap(0.5)],
    "noise-after-silence": [gap(0.2), RNG.normal(0, 0.2, 800)] * 3,
}


@pytest.mark.parametrize("kind", TRANSIENTS)
def test_the_mixture_keeps_up_with_rls(kind):
    x = np.concatenate(TRANSIENTS[kind], dtype="f")
    ours, linear = (rp.prediction_gain(x, errors(name, x)) for name in ("mixture", "rls"))
    assert ours > linear - 2


@every_preset
def test_no_preset_bursts(name):
    for kind, parts in TRANSIENTS.items():
        x = np.concatenate(parts, dtype="f")
        out = rp.predict(name, x)
        assert np.abs(out.error).max() < 3 * np.abs(x).max(), kind
        assert not out.diverged, kind


@every_preset
def test_errors_after_a_click_hold_less_than_its_energy(name):
    for index, click in itertools.product([9000, 14_000, 21_000], [[1], [-1], [0.3, -0.3], [1, 1]]):
        x = speech() * np.float32(0.001 / speech().std())
        x[index : index + len(click)] = click
        out = rp.predict(name, x)
        assert np.sum(np.square(out.error[index + len(click) :])) < np.sum(np.square(click))
        assert not out.diverged


@pytest.mark.parametrize("seed", range(3))
def test_limit_for_clicks_spares_a_predictable_pulse_train(seed):
    """Each pulse is limited like a click until the model has learned the period."""

    class AlwaysTrusted(rp.RunningLevel):
        def track_error(self, level, error):
            return level._replace(error_rms=0 * error)

    noise = np.random.default_rng(seed).normal(0, 1e-4, 2 * RATE)
    x = np.float32((np.arange(2 * RATE) % 123 == 60) + noise)
    unlimited = rp.preset("mixture", scaling=AlwaysTrusted(**LEVEL))
    gain, expected = (rp.prediction_gain(x, errors(model, x)) for model in ("mixture", unlimited))
    assert expected > 3
    assert gain > expected - 0.5


@pytest.mark.parametrize("period", [80, 123])
@pytest.mark.parametrize("shape", [np.sign, lambda ramp: ramp], ids=["square", "sawtooth"])
def test_the_gate_does_no_lasting_harm(shape, period):
    x = np.float32(shape(np.arange(2 * RATE) % period / period - 0.499))
    out = rp.predict("mixture", x, record=("experts", "regression"))
    before = rp.prediction_gain(x, x - np.asarray(out.recorded["regression"]))
    assert rp.prediction_gain(x, out.error) > before - 1


@every_preset
def test_an_offset_changes_no_score(name):
    x = speech()[:16_000].astype(float)
    pcm = np.round(x * 32768)
    for plain, shifted in [(pcm, np.uint16(pcm + 32768)), (x, np.float32(x + 30))]:
        for metric in rp.prediction_gain, rp.segmental_gain:
            expected = metric(plain, errors(name, plain))
            assert metric(shifted, errors(name, shifted)) == pytest.approx(expected, abs=0.1)


def test_an_offset_too_large_for_float32_changes_no_score_in_a_stream_or_a_sweep():
    x = speech()[:16_000].astype(float) / 100
    pressure, expected = x + 1013, rp.prediction_gain(x, errors("rls", x))
    first = rp.predict("rls", pressure[:5000])
    error = np.concatenate([first.error, errors("rls", pressure[5000:], first.state)])
    assert rp.prediction_gain(pressure, error) == pytest.approx(expected, abs=0.01)
    assert rp.sweep("rls", [pressure]).gain_db.item() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("block_size", [1, 32])
def test_an_offset_changes_no_score_in_a_sweep(block_size):
    pcm = np.round(speech() * 32768)
    runs = rp.sweep("nlms", [pcm, np.uint16(pcm + 32768)], block_size=block_size)
    for name in "gain_db", "segmental_gain_db":
        assert np.ptp(runs[name].values) < 0.01


@pytest.mark.parametrize("scale", [1e-21, 1e20])
def test_a_file_at_a_level_beyond_float32_is_refused_by_name(scale, tmp_path):
    file = write(tmp_path / "far.wav", speech() * scale, subtype="FLOAT")
    with pytest.raises(ValueError, match=r"far\.wav: the level is .* outside the limits"):
        rp.sweep("nlms", [file], eta=0.1)
