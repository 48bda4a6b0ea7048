"""Time `rp.scan` against `lax.scan`, and `rp.predict` under your own `vmap` and `grad`.

Everything but `predict` itself runs under a plain `jax.jit`. Compilation is left out.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import tyro
from timer import fastest

import rnnpred as rp
from rnnpred.tables import as_text

RUNS, CALLS, MINUTE = 64, 300, 960_000
SETTINGS = {"rtrl": ("eta", 0.3), "erls": ("q", 3e-4)}


def own_loop(name: str, scan: Callable[..., Any], setting: Any, x: Any) -> Any:
    """The errors of the paper's network, by a scan of its step."""
    w = 0.1 * jax.random.normal(jax.random.key(0), (3, 16) if name == "rtrl" else (2, 13))
    state, pi = rp.initial_state(w)

    def step(carry: Any, sample: Any) -> Any:
        if name == "rtrl":
            carry = rp.rtrl_step(*carry, sample, eta=setting)
        else:
            carry = rp.erls_step(*carry, sample, q=setting, r=1e-3)
        return carry, carry[0].error

    return scan(step, (state, w, pi) if name == "rtrl" else (state, w, pi, jnp.eye(w.size)), x)[1]


def measure(name: str, speech: np.ndarray, length: int, rounds: int) -> dict[str, float]:
    """Nanoseconds for each sample of each run; then microseconds a call, and megabytes."""
    key, value = SETTINGS[name]
    model, literal = rp.preset(name), rp.preset(name, scaling=None)
    unit = (speech - speech.min()) / np.ptp(speech)
    x, values = jnp.asarray(unit[:length]), value * jnp.linspace(0.1, 1, RUNS)
    batch = jnp.stack([np.roll(unit, -1000 * k)[:length] for k in range(RUNS)])
    lengths = np.random.default_rng(0).integers(length // 2, length, RUNS)

    def gain(setting: Any, x: Any) -> Any:
        return rp.prediction_gain(x, rp.predict(rp.preset(name, **{key: setting}), x).error)

    def compute_frozen_loss(weights: Any, x: Any) -> Any:
        return jnp.sum(rp.predict(model, x, model.init(weights=weights), frozen=True).error ** 2)

    def stream() -> Any:
        state = None
        for k in range(CALLS):
            state = rp.predict(model, speech[k : k + 1], state).state
        return state

    def jitted(function: Callable[..., Any], *args: Any) -> Callable[[], Any]:
        return partial(jax.jit(function), *args)

    jobs: dict[str, tuple[Callable[[], Any], float]] = {}
    for label, scan in ("rp.scan", rp.scan), ("lax.scan", jax.lax.scan):
        loop = partial(own_loop, name, scan)
        slope = jax.grad(lambda v, x, loop=loop: jnp.sum(loop(v, x) ** 2))
        jobs[label] = jitted(loop, value, x), length
        jobs[f"vmap of {label}"] = jitted(jax.vmap(loop), values, batch), batch.size
        nested = jax.vmap(jax.vmap(loop, (None, 0)), (0, None))
        jobs[f"nested vmap of {label}"] = jitted(nested, values[::8], batch[:8]), batch.size
        jobs[f"grad of {label}"] = jitted(slope, value, x), length
    by_speaker = jax.vmap(lambda x, n: rp.predict(model, x, length=n).error)
    jobs |= {
        "predict, scaling=None": (lambda: rp.predict(literal, unit).error, len(unit)),
        "predict": (lambda: rp.predict(model, speech).error, len(speech)),
        "vmap of the gain over settings": (
            jitted(jax.vmap(gain, (0, None)), values, x),
            batch.size,
        ),
        "vmap of predict over unequal lengths": (jitted(by_speaker, batch, lengths), lengths.sum()),
        "grad of the gain": (jitted(jax.grad(gain), value, x), length),
        "grad by frozen weights": (
            jitted(jax.grad(compute_frozen_loss), model.init().weights, x),
            length,
        ),
        "a streaming call (µs)": (stream, 1000 * CALLS),
    }
    seconds = fastest({label: job for label, (job, _) in jobs.items()}, rounds)
    memory = jax.jit(jax.grad(gain)).lower(value, jnp.zeros(MINUTE)).compile().memory_analysis()
    found = {label: 1e9 * seconds[label] / float(count) for label, (_, count) in jobs.items()}
    return found | {"grad on a minute (MB)": getattr(memory, "temp_size_in_bytes", np.nan) / 1e6}


def main(length: int = 16_000, rounds: int = 5) -> None:
    """Print a column for each of two presets.

    Args:
        length: The samples in a run.
        rounds: The best of this many counts.
    """
    speech = np.concatenate([utterance.audio.samples for utterance in rp.demo_corpus()[:4]])
    columns = [measure(name, speech, length, rounds) for name in SETTINGS]
    rows = [(label, *(column[label] for column in columns)) for label in columns[0]]
    print(as_text((f"ns a sample, JAX {jax.__version__}", *SETTINGS), rows))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
