"""Work in other threads and processes, under the JAX settings of the thread that asked for it."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import jax

NUMERICAL = (
    "default_matmul_precision",
    "default_prng_impl",
    "threefry_partitionable",
    "disable_jit",
)
"""The settings that can change a result of a given precision."""
_OTHERS = (
    *("enable_x64", "numpy_rank_promotion", "numpy_dtype_promotion", "legacy_prng_key"),
    *("debug_nans", "debug_infs", "debug_key_reuse", "enable_checks", "check_tracer_leaks"),
    *("log_compiles", "explain_cache_misses"),
)


class JaxSettings(NamedTuple):
    """What `with jax.debug_nans():` and its like have set for one thread. It can be pickled."""

    values: dict[str, Any]
    platform: str | None
    device: int | None
    """The default device's position among the platform's, since a device cannot be pickled."""

    @classmethod
    def current(cls) -> JaxSettings:
        names = (name for name in (*NUMERICAL, *_OTHERS) if hasattr(jax, name))
        values = {name: getattr(jax.config, f"jax_{name}") for name in names}
        device: Any = jax.default_device.value
        if device is None or isinstance(device, str):
            return cls(values, device, None)
        return cls(
            values, device.platform, jax.local_devices(backend=device.platform).index(device)
        )

    @contextmanager
    def applied(self, turn: int | None = None) -> Iterator[None]:
        """Use them in this thread. Unless they name a device, `turn` picks one."""
        with ExitStack() as stack:
            for name, value in self.values.items():
                stack.enter_context(getattr(jax, name)(value))
            device: Any = self.platform
            if (position := turn if self.device is None else self.device) is not None:
                devices = jax.local_devices(backend=self.platform)
                device = devices[position % len(devices)]
            stack.enter_context(jax.default_device(device))
            yield


class Pool(ThreadPoolExecutor):
    """Threads, by default one for each core. Leaving its `with` block abandons their work."""

    def __init__(self, threads: int | None = None):
        super().__init__(threads or cores())
        self._abandoned = threading.Event()

    def submit[Result](
        self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any
    ) -> Future[Result]:
        return super().submit(JaxSettings.current().applied()(fn), *args, **kwargs)

    def stop_if_abandoned(self) -> None:
        """For long tasks to call now and then, so that Ctrl-C need not wait for them."""
        if self._abandoned.is_set():
            raise CancelledError

    def __exit__(self, *_: object) -> None:
        self._abandoned.set()
        self.shutdown(cancel_futures=True)


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
