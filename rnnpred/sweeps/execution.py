"""Handing blocks to an executor: threads on this machine, or any other that is given."""

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Any

import jax

from rnnpred.scoring import Scores
from rnnpred.sweeps.blocks import Block
from rnnpred.sweeps.running import run
from rnnpred.threads import JaxSettings, Pool, cores

Job = tuple[Block, Callable[[Scores], None]]
"""A block, and what to do with its scores."""

_MOST_SUBMITTED = 2048
_TURNS = itertools.count()
_THREAD = threading.local()


def execute(jobs: Iterable[Job], executor: Any) -> None:
    """Run all blocks. However this ends, those that have finished are handed over first."""
    finished: SimpleQueue[Future[Scores]] = SimpleQueue()
    pending: dict[Future[Scores], Callable[[Scores], None]] = {}

    def collect() -> None:
        future = finished.get()
        pending[future](future.result())
        del pending[future]

    with _submitter(executor) as submit:
        try:
            for block, receive in jobs:
                future = submit(block)
                pending[future] = receive
                future.add_done_callback(finished.put)
                while len(pending) >= _MOST_SUBMITTED or not finished.empty():
                    collect()
            while pending:
                collect()
        finally:
            for future, receive in pending.items():
                if not future.cancel() and future.done() and future.exception() is None:
                    receive(future.result())


def run_on_device(
    settings: JaxSettings, block: Block, on_chunk: Callable[[], None] = lambda: None
) -> Scores:
    """Run a block as its caller would. The threads of a process take its devices in turn."""
    if not hasattr(_THREAD, "turn"):
        _THREAD.turn = next(_TURNS)
    with settings.applied(_THREAD.turn):
        return run(block, on_chunk)


@contextmanager
def _submitter(executor: Any) -> Iterator[Callable[[Block], Future[Scores]]]:
    task = partial(run_on_device, JaxSettings.current())
    if executor is None:
        with Pool(_threads()) as pool:
            yield lambda block: pool.submit(task, block, pool.stop_if_abandoned)
    elif hasattr(executor, "get_executor"):  # a Dask client
        with _watching(executor):
            yield partial(executor.get_executor(pure=False).submit, task)
    elif isinstance(executor, Executor):
        yield partial(executor.submit, task)
    else:
        raise TypeError(
            f"executor must be a concurrent.futures.Executor or a Dask Client; got {executor!r}"
        )


@contextmanager
def _watching(client: Any) -> Iterator[None]:
    """Dask reports a lost scheduler as one of several errors, by what the client was doing."""
    from distributed import KilledWorker

    address = getattr(client.scheduler, "address", "Dask")
    try:
        yield
    except KilledWorker:
        cause = "every worker that tried one of the blocks died, perhaps for lack of memory"
        raise ConnectionError(f"{address}: {cause}") from None
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError):
            raise
        raise ConnectionError(f"{address}: the connection to the scheduler was lost") from None


def _threads() -> int:
    devices = jax.local_device_count()
    if jax.default_backend() != "cpu":
        return 2 * devices  # one block computes while the other's audio is read
    return max(cores(), devices)
