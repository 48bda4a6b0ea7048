"""The timer that all benchmarks share."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import jax

Job = Callable[[], Any]


def timed(job: Job) -> tuple[float, Any]:
    """The seconds that one call takes, until JAX has finished its arrays, and its result."""
    start = time.perf_counter()
    result = jax.block_until_ready(job())
    return time.perf_counter() - start, result


def fastest(jobs: Mapping[str, Job], rounds: int) -> dict[str, float]:
    """Each job's shortest time in seconds, after one round of warm-up that does not count.

    The jobs take turns, so that a spell of load on the machine slows them all alike.
    """
    if rounds < 1:
        raise ValueError(f"rounds must be at least 1; got {rounds}")
    _, *counted = ({name: timed(job)[0] for name, job in jobs.items()} for _ in range(rounds + 1))
    return {name: min(times[name] for times in counted) for name in jobs}
