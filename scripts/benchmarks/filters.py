"""Our linear filters against padasip's, on a random system with an input of white noise.

With `scaling=None` both compute the same errors. The last column is for the default scaling, which
padasip lacks. padasip is given its matrix of taps ready made, and compilation is left out.
"""

import numpy as np
import padasip.filters
import tyro
from timer import fastest

import rnnpred as rp

FILTERS = {
    "LMS": (lambda: rp.GradientDescent(0.001), {"mu": 0.001}),
    "NLMS": (lambda: rp.NormalisedDescent(0.5, 0.01), {"mu": 0.5, "eps": 0.01}),
    "AP": (lambda: rp.AffineProjection(0.5, 0.01, 4), {"mu": 0.5, "ifc": 0.01, "order": 4}),
    "RLS": (lambda: rp.LeastSquares(0.999, 0, p0=10), {"mu": 0.999, "eps": 0.1}),
}


def main(taps: tuple[int, ...] = (16, 32, 128, 512), rounds: int = 3) -> None:
    """Print the microseconds a sample of each filter, and the speed-ups.

    Args:
        taps: The lengths of the filters.
        rounds: The fastest of this many counts.
    """
    print(f"{'filter':6} {'taps':>5} {'padasip':>9} {'ours':>9} {'speed-up':>9} {'scaled':>9}")
    for name in FILTERS:
        for size in taps:
            peer, ours, scaled = costs(name, size, rounds)
            speed_ups = f"{peer / ours:9.1f} {peer / scaled:9.1f}"
            print(f"{name:6} {size:5} {peer:9.2f} {ours:9.3f} {speed_ups}", flush=True)


def costs(name: str, taps: int, rounds: int) -> tuple[float, float, float]:
    """Microseconds a sample for padasip, for ours without scaling, and for ours with it."""
    rule, settings = FILTERS[name]
    # Shorter signals where a sample is slow, so that every job takes a fraction of a second.
    length, peer_length = (2**21 // taps, 2**13 // taps) if name == "RLS" else (2**16, 4000)
    rng = np.random.default_rng(0)
    x = rng.normal(size=length)
    desired = np.convolve(x, rng.normal(size=taps))[:length] + 0.01 * rng.normal(size=length)
    padded = np.pad(x[:peer_length], (taps - 1, 0))
    rows = np.lib.stride_tricks.sliding_window_view(padded, taps)[:, ::-1].copy()
    peer = getattr(padasip.filters, f"Filter{name}")
    plain, scaled = (
        rp.Learner(rp.Linear(taps), rule(), scaling, weight_scale=0, channels=1)
        for scaling in (None, ...)
    )
    jobs = {
        "peer": lambda: peer(taps, w="zeros", **settings).run(desired[:peer_length], rows)[1],
        "plain": lambda: rp.predict(plain, desired, inputs=x).error,
        "scaled": lambda: rp.predict(scaled, desired, inputs=x).error,
    }
    np.testing.assert_allclose(jobs["plain"]()[:peer_length], jobs["peer"](), atol=0.01)
    peer_time, plain_time, scaled_time = (1e6 * t for t in fastest(jobs, rounds).values())
    return peer_time / peer_length, plain_time / length, scaled_time / length


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
