"""Time rnnpred beside the alternatives on one signal, in one run. Needs the `bench` extra.

The contestants take turns, and each one's best round counts. Compilation is left out of the ratios
and shown on its own, as the first call on 3 s of speech in a fresh process.
"""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import padasip
import tyro
from timer import fastest

import rnnpred as rp
from rnnpred.tables import as_text

Contestant = Callable[[np.ndarray], np.ndarray]
"""From a signal to its a priori errors."""

ETA, Q, R = 0.1, 1e-5, 1e-3
FIRST_CALL = """
import time, numpy as np, rnnpred as rp
x = np.resize(rp.demo_corpus()[0].audio.samples, 48_000)
preset, predict = rp.preset, rp.predict
start = time.perf_counter()
predict(preset({name!r}), x).error.block_until_ready()
print(time.perf_counter() - start)
"""


def main(corpus: Path | None = None, samples: int = 100_000, rounds: int = 5) -> None:
    """Print ns per sample, the ratios, and each side's gain as a check that both did the work."""
    utterances = rp.demo_corpus() if corpus is None else rp.corpus(corpus)
    x = np.resize(np.concatenate([u.audio.samples for u in utterances[:24]]), samples)
    unit = (x - x.min()) / np.ptp(x)
    rtrl = rp.preset("rtrl", eta=ETA, scaling=None)
    erls = rp.preset("erls", q=Q, r=R, p0=1.0, scaling=None)
    nlms = padasip_filter(lambda: padasip.filters.FilterNLMS(16, mu=0.5, w="zeros"))
    rls = padasip_filter(lambda: padasip.filters.FilterRLS(16, mu=0.995, w="zeros"))
    contests = [
        ("nlms", rp.preset("nlms"), "padasip", nlms, x),
        ("rls", rp.preset("rls"), "padasip", rls, x),
        ("rtrl", rtrl, "plain lax.scan", plain_scan(rtrl, kalman=False), unit),
        ("erls", erls, "plain lax.scan", plain_scan(erls, kalman=True), unit),
        ("erls", erls, "dynamax EKF", dynamax_filter(erls), unit),
    ]
    rows = []
    for name, model, rival, theirs, signal in contests:
        contestants = [ours(model), theirs]
        gains = [float(rp.prediction_gain(signal, run(signal))) for run in contestants]
        fast, slow = best_times(contestants, signal, rounds)
        rows.append((name, rival, fast, slow, slow / fast, *gains))
    header = ("model", "against", "ours (ns)", "theirs (ns)", "ratio", "ours (dB)", "theirs (dB)")
    print(f"JAX {jax.__version__}, {samples} samples\n\n{as_text(header, rows)}\n")

    defaults = [ours(rp.preset(name)) for name in rp.PRESETS]
    times = best_times(defaults, x, rounds)
    rows = list(zip(rp.PRESETS, times, map(first_call, rp.PRESETS), strict=True))
    print(as_text(("default preset", "ns per sample", "first call (s)"), rows))


def best_times(contestants: list[Contestant], signal: np.ndarray, rounds: int) -> list[float]:
    """In nanoseconds per sample."""
    times = fastest({str(i): partial(run, signal) for i, run in enumerate(contestants)}, rounds)
    return [seconds / len(signal) * 1e9 for seconds in times.values()]


def first_call(name: str) -> float:
    return float(subprocess.check_output([sys.executable, "-c", FIRST_CALL.format(name=name)]))


def ours(model: rp.Learner) -> Contestant:
    return lambda signal: np.asarray(rp.predict(model, signal).error)


def taps(signal: np.ndarray, order: int) -> np.ndarray:
    """Row k holds s(k-1) … s(k-order)."""
    return np.lib.stride_tricks.sliding_window_view(np.pad(signal[:-1], (order, 0)), order)[:, ::-1]


def padasip_filter(make: Callable[[], padasip.filters.AdaptiveFilter]) -> Contestant:
    return lambda signal: make().run(signal.astype(float), taps(signal.astype(float), 16))[1]


def plain_scan(model: rp.Learner, kalman: bool) -> Contestant:
    run = jax.jit(lambda signal: plain_errors(model, signal, ETA, kalman))
    return lambda signal: np.asarray(run(signal))


def plain_errors(
    model: rp.Learner, signal: jax.Array, eta: float | jax.Array, kalman: bool = False
) -> jax.Array:
    """The Williams-Zipser network as one would first write it in JAX, with derivatives by hand."""
    w0, order = model.init().weights, model.cell.order
    neurons = len(w0)

    def step(carry: tuple, sample: jax.Array) -> tuple[tuple, jax.Array]:
        past, y, w, pi, cov = carry
        u = jnp.concatenate([past, jnp.ones(1), y])
        y = jax.nn.sigmoid(2 * w @ u)
        direct = jnp.einsum("jn,l->jnl", jnp.eye(neurons), u)
        carried = jnp.einsum("jm,mnl->jnl", w[:, order + 1 :], pi)
        pi = (2 * y * (1 - y))[:, None, None] * (carried + direct)
        error, h = sample - y[0], pi[0].ravel()
        if kalman:
            cov = cov + Q * jnp.eye(w.size)
            spread = cov @ h
            gain = spread / (R + h @ spread)
            cov = cov - jnp.outer(spread, spread) / (R + h @ spread)
        else:
            gain = eta * h
        w = w + (gain * error).reshape(w.shape)
        return (jnp.append(sample, past[:-1]), y, w, pi, cov), error

    cov = jnp.eye(w0.size) if kalman else None
    start = jnp.zeros(order), jnp.zeros(neurons), w0, jnp.zeros((neurons, *w0.shape)), cov
    return jax.lax.scan(step, start, signal)[1]


def dynamax_filter(model: rp.Learner) -> Contestant:
    """The same network under dynamax's EKF, whose state must hold the outputs beside the weights.

    An EKF has no other way to express recurrence: the cross-covariance stands in for π.
    """
    # Here, so that the benchmark of sweeps can import the other rivals without dynamax.
    from dynamax.nonlinear_gaussian_ssm import ParamsNLGSSM, extended_kalman_filter

    w0, order = model.init().weights, model.cell.order
    start = jnp.append(w0, jnp.full(len(w0), 0.5))
    on_weights = jnp.diag(jnp.arange(len(start)) < w0.size).astype(start.dtype)

    def outputs(state: jax.Array, past: jax.Array) -> jax.Array:
        w, y = state[: w0.size].reshape(w0.shape), state[w0.size :]
        return jax.nn.sigmoid(2 * w @ jnp.concatenate([past, jnp.ones(1), y]))

    params = ParamsNLGSSM(
        initial_mean=start,
        initial_covariance=on_weights,
        dynamics_function=lambda state, past: jnp.append(state[: w0.size], outputs(state, past)),
        dynamics_covariance=Q * on_weights,
        emission_function=lambda state, past: state[w0.size : w0.size + 1],
        emission_covariance=R * jnp.eye(1),
    )

    @jax.jit
    def run(signal: jax.Array, pasts: jax.Array) -> jax.Array:
        fields = ["predicted_means"]
        result = extended_kalman_filter(params, signal[:, None], pasts, output_fields=fields)
        return signal - jnp.append(0.5, result.predicted_means[:, w0.size])

    return lambda signal: np.asarray(run(signal, taps(signal, order)))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
