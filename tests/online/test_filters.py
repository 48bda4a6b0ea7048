"""The classical adaptive filters against padasip and their equations, and the filters' defaults."""

import itertools

import numpy as np
import padasip
import pytest

import rnnpred as rp
from experiments.nonlinear_tasks import mackey_glass, narma_10
from tests.online.reference import regressors

RANDOM = np.random.default_rng(1)
TAPS = 6
X = np.convolve(RANDOM.normal(size=400), [1, 0.8])[:400]
D = np.convolve(X, RANDOM.normal(size=TAPS))[:400] + 0.01 * RANDOM.normal(size=400)
ROWS = np.column_stack([X, regressors(X, TAPS - 1)])


def errors(cell, rule, folder, desired=D):
    """By way of a file, which must not need `like=`."""
    rp.save(folder / "filter", rp.Learner(cell, rule, None, weight_scale=0, channels=1))
    return np.asarray(rp.predict(rp.restore(folder / "filter").model, desired, inputs=X).error)


@pytest.mark.parametrize(
    ("rule", "peer", "settings"),
    [
        (lambda: rp.GradientDescent(0.02), "LMS", {"mu": 0.02}),
        (lambda: rp.NormalisedDescent(0.5, 0.01), "NLMS", {"mu": 0.5, "eps": 0.01}),
        (lambda: rp.LeastSquares(0.99, 0, p0=10), "RLS", {"mu": 0.99, "eps": 0.1}),
        (lambda: rp.AffineProjection(0.5, 0.01, 3), "AP", {"mu": 0.5, "ifc": 0.01, "order": 3}),
    ],
)
def test_a_linear_filter_makes_padasips_errors(rule, peer, settings, tmp_path):
    expected = getattr(padasip.filters, f"Filter{peer}")(TAPS, w="zeros", **settings).run(D, ROWS)
    np.testing.assert_allclose(errors(rp.Linear(TAPS), rule(), tmp_path), expected[1], atol=1e-4)


def test_sign_error_lms_follows_its_equation(tmp_path):
    weights, expected = np.zeros(TAPS), []
    for row, sample in zip(ROWS, D, strict=True):
        expected.append(sample - weights @ row)
        weights += 0.01 * np.sign(expected[-1]) * row
    found = errors(rp.Linear(TAPS), rp.SignError(0.01), tmp_path)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_volterra_is_lms_on_the_taps_and_their_products(tmp_path):
    pairs = itertools.combinations_with_replacement(ROWS.T[:3], 2)
    rows = np.column_stack([np.ones(len(X)), ROWS[:, :3], *(a * b for a, b in pairs)])
    expected = padasip.filters.FilterLMS(10, mu=0.002, w="zeros").run(D, rows)[1]
    found = errors(rp.Volterra(3), rp.GradientDescent(0.002), tmp_path)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_random_fourier_features_approach_kernel_lms(tmp_path):
    points, desired, expected = ROWS[:, :2], np.sin(X), np.zeros(len(X))
    kernel = np.exp(-np.sum((points[:, None] - points) ** 2, -1) / (2 * 1.5**2))
    for k, sample in enumerate(desired):
        expected[k] = sample - 0.5 * kernel[k] @ expected
    found = errors(rp.RandomFourier(2, 4000, 1.5), rp.GradientDescent(0.5), tmp_path, desired)
    assert np.linalg.norm(found - expected) < 0.1 * np.linalg.norm(expected)


def test_affine_projection_survives_a_loud_tone():
    tone = 1000 * np.sin(0.3 * np.arange(4000))
    rule = rp.AffineProjection(0.5, 0.01, 3)
    model = rp.Learner(rp.Linear(TAPS), rule, None, weight_scale=0, channels=1)
    error = rp.predict(model, np.roll(tone, 2), inputs=tone).error
    assert below(tone[-1000:], error[-1000:]) > 60


@pytest.fixture(scope="module")
def call():
    """Four seconds of the far end, its echo through 128 taps, noise at -38 dB and the near end."""
    clips, rng, length = rp.demo_corpus(), np.random.default_rng(2), 64_000
    far, near = (np.concatenate([c.audio.samples for c in clips[i : i + 4]]) for i in (16, 8))
    echo = np.convolve(far, rng.normal(size=128) * np.exp(-np.arange(128) / 32) / 8)[:length]
    noise = rng.normal(size=length) * echo.std() * 10 ** (-38 / 20)
    return far[:length], echo, noise, near[:length] * echo.std() / near.std()


def below(signal, rest):
    return 10 * np.log10(np.sum(np.square(signal)) / np.sum(np.square(np.asarray(rest, float))))


def test_rls_removes_echo_down_to_the_noise(call):
    far, echo, noise, _ = call
    error = rp.predict("rls", echo + noise, inputs=far).error
    assert below(noise[32_000:], error[32_000:]) > -1


@pytest.mark.parametrize(("name", "during", "after"), [("nlms", 3, 20), ("rls", 15, 30)])
def test_a_filter_survives_a_speaker_at_the_near_end(call, name, during, after):
    far, echo, noise, near = call
    talk, later = slice(32_000, 48_000), slice(56_000, None)
    microphone = echo + noise
    microphone[talk] += near[talk]
    left = echo - np.asarray(rp.predict(name, microphone, inputs=far).prediction)
    assert below(echo[talk], left[talk]) > during
    assert below(echo[later], left[later]) > after


@pytest.mark.parametrize("name", ["nlms", "rls"])
@pytest.mark.parametrize("hiss", [0, 0.01])
def test_a_filter_survives_a_near_end_that_speaks_before_the_far_end(call, name, hiss):
    far, echo, noise, near = call
    microphone = np.concatenate([near[:16_000], echo + noise])
    reference = np.concatenate([hiss * noise[:16_000], far])
    error = np.asarray(rp.predict(name, microphone, inputs=reference).error)
    assert np.abs(error).max() < 2 * np.abs(microphone).max()
    assert below(echo[32_000:], error[48_000:]) > 25


@pytest.mark.parametrize("name", ["nlms", "rls"])
def test_a_filter_keeps_its_echo_path_through_a_silent_reference(call, name):
    far, echo, noise, near = call
    learned = rp.predict(name, echo + noise, inputs=far).state
    flushed = rp.predict(name, np.zeros(128), learned, inputs=np.zeros(128)).state
    out = rp.predict(name, near, flushed, inputs=0 * near)
    offset = np.asarray(out.prediction)[0]
    assert abs(offset) < 0.1 * noise.std()
    np.testing.assert_array_equal(out.error, near.astype(np.float32) - offset)
    np.testing.assert_array_equal(out.state.weights, flushed.weights)


@pytest.mark.parametrize("name", ["nlms", "rls"])
def test_offsets_cost_a_linear_filter_nothing(call, name):
    far, echo, noise, _ = call
    expected = rp.predict(name, echo + noise, inputs=far)
    for offset, input_offset in (0.1, 0), (-3, 0), (300, 0), (0, 1), (30, 30):
        microphone = echo + noise + offset * echo.std()
        out = rp.predict(name, microphone, inputs=far + input_offset * far.std())
        assert abs(below(expected.error[32_000:], out.error[32_000:])) < 0.2
        assert not out.diverged


def test_offset_leaves_the_impulse_response_exact():
    response, x = [0.5, -0.2, 0.1], np.random.default_rng(3).normal(size=4000)
    desired = np.convolve(x, response)[: len(x)] + 7
    model = rp.preset("rls", channels=1, input_order=3)
    state = rp.predict(model, desired, inputs=x).state
    np.testing.assert_allclose(state.weights[0], response, atol=1e-4)
    frozen = rp.predict(model, desired, model.init(weights=state), inputs=x, frozen=True)
    np.testing.assert_allclose(frozen.error, 7, atol=1e-3)


@pytest.mark.parametrize("unit", [1, 1e-6])
def test_erls_learns_mackey_glass_under_a_settling_level(unit):
    series = unit * mackey_glass(100, 10_000).desired
    model = rp.preset("erls", order=7, neurons=8, scaling=rp.SettlingLevel(tolerance=0.02))
    error = np.asarray(rp.predict(model, series).error, float)
    assert np.sqrt(np.mean(error[5000:] ** 2)) < 0.03 * series.std()


def test_erls_learns_narma_10_from_its_input():
    desired, inputs = narma_10(100, 10_000)
    model = rp.preset("erls", order=2, neurons=4, channels=1)
    error = np.asarray(rp.predict(model, 1e4 * desired, inputs=1e-3 * inputs).error) / 1e4
    assert np.mean(error[5000:] ** 2) < 0.08 * desired.var()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rtrl", "narma", "narma-posteriori", "erls", "gru"])
def test_every_network_preset_removes_a_short_echo_with_its_defaults(call, name):
    far, _, noise, _ = call
    echo = np.convolve(far, [0.5, -0.2, 0.1])[: len(far)]
    out = rp.predict(name, np.pad(echo + noise, (500, 0)), inputs=np.pad(far, (500, 0)))
    assert below(echo[32_000:], out.error[32_500:]) > 15
