"""What the sparse sensitivity and the decoupled Kalman rule save in time, and cost in gain.

Every row is the `erls` preset with its default settings, on sentences from dialect regions 5 and 6
of TIMIT, leaving out sa1 and sa2. The time leaves out compilation.
"""

from pathlib import Path

import numpy as np
import tyro
from timer import timed

import rnnpred as rp

FORMS = {
    "exact, full": {},
    "exact, decoupled": {"decoupled": True},
    "sparse, decoupled": {"sparse": True, "decoupled": True},
}


def main(
    timit: tyro.conf.Positional[Path], neurons: int = 32, every: int = 8, seconds: float = 1.0
) -> None:
    """Print the time per sample and the mean gain of each form.

    Args:
        timit: The corpus.
        neurons: The size of the network.
        every: Use one sentence in this many.
        seconds: Use this much from the middle of each.
    """
    held_out = rp.corpus(timit).filter(
        lambda u: u.dialect in ("dr5", "dr6") and not u.name.startswith("sa")
    )
    signals = [middle(utterance.audio, seconds) for utterance in held_out[::every]]
    print(f"{neurons} neurons, {len(signals)} excerpts of {seconds} s")
    print(f"{'form':18} {'µs/sample':>10} {'speed-up':>9} {'gain, dB':>9}")
    costs = []
    for form, settings in FORMS.items():
        cost, gain = measure(rp.preset("erls", neurons=neurons, **settings), signals)
        costs.append(cost)
        print(f"{form:18} {1e6 * cost:10.1f} {costs[0] / cost:9.1f} {gain:9.2f}", flush=True)


def middle(audio: rp.Audio, seconds: float) -> np.ndarray:
    length = round(seconds * audio.rate)
    return audio.samples[max(len(audio.samples) - length, 0) // 2 :][:length]


def measure(model: rp.Predictor, signals: list[np.ndarray]) -> tuple[float, float]:
    """Seconds per sample, and the mean gain."""
    rp.predict(model, signals[0][:1]).error.block_until_ready()
    seconds, errors = timed(lambda: [rp.predict(model, signal).error for signal in signals])
    cost = seconds / sum(map(len, signals))
    return cost, float(np.mean(list(map(rp.prediction_gain, signals, errors, strict=True))))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
