"""Wherever its blocks run, a sweep gives the same result."""

import json
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from xarray.testing import assert_identical

import rnnpred as rp
from rnnpred.data.audio import Clip
from rnnpred.sweeps import running
from rnnpred.sweeps.signals import Signal
from rnnpred.sweeps.store import Store
from rnnpred.threads import JaxSettings, Pool
from tests.signals import write
from tests.sweeps.checks import Guess, Repeat, cpu_only, excerpts

SIGNALS = excerpts(3000, 2500, 2000, 1500)
SETTINGS = {"eta": np.linspace(0.1, 1, 10), "order": 2, "block_size": 2}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speech")
    return [write(folder / f"{i}.wav", x) for i, x in enumerate(SIGNALS)]


@pytest.fixture(scope="module")
def local(files):
    return rp.sweep("nlms", files, **SETTINGS)


def test_a_users_threads_are_left_open(files, local):
    with ThreadPoolExecutor(3) as pool:
        assert_identical(rp.sweep("nlms", files, executor=pool, **SETTINGS), local)
        assert pool.submit(int).result() == 0


class ByPrecision(Repeat):
    def step(self, last, sample):
        is_set = jax.config.jax_default_matmul_precision == "highest"
        return sample, Guess(jnp.where(is_set, self.factor * last, 0))


def assert_settings_are_carried(**options):
    options |= {"factor": [0.5, 0.9], "block_size": 2}
    usual = rp.sweep(ByPrecision, SIGNALS[:1], **options)
    with jax.default_matmul_precision("highest"):
        changed = rp.sweep(ByPrecision, SIGNALS[:1], **options)
    assert (abs(usual.gain_db) < 0.01).all()
    assert changed.gain_db.equals(rp.sweep(Repeat, SIGNALS[:1], **options).gain_db)


def test_the_callers_jax_settings_reach_the_workers_and_the_store_keeps_them_apart(tmp_path):
    assert_settings_are_carried(store=tmp_path)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("enable_x64", True),
        ("disable_jit", True),
        ("debug_nans", True),
        ("numpy_rank_promotion", "warn"),
        ("numpy_dtype_promotion", "standard"),
        ("default_prng_impl", "rbg"),
        ("default_device", "cpu"),
        ("default_device", jax.local_devices()[-1]),
    ],
)
def test_a_setting_reaches_a_pool_and_survives_pickling(name, value):
    def read():
        return getattr(jax.config, f"jax_{name}")

    with Pool(1) as pool:
        with getattr(jax, name)(value):
            assert pool.submit(read).result() == value
            sent = pickle.dumps(JaxSettings.current())
        assert pool.submit(read).result() == read() != value
    with pickle.loads(sent).applied():
        assert read() == value


@cpu_only
def test_processes(files, local):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_identical(rp.sweep("nlms", files, executor=pool, **SETTINGS), local)
        assert_settings_are_carried(executor=pool)


@cpu_only
@pytest.mark.skipif(os.name != "posix", reason="sends SIGKILL")
@pytest.mark.slow
def test_a_dask_worker_killed_halfway_changes_nothing(files, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    kept, keep = [], Store.keep

    class FromANotebook(rp.Rule):
        eta: float = 0.0

        def update(self, state, weights, error, gradient):
            return self.eta * error * gradient, state

    many = {"eta": np.linspace(0.1, 1, 50), "block_size": 2}

    def model(eta):
        return rp.Learner(rp.Linear(2), FromANotebook(eta), scaling=None)

    with (
        distributed.LocalCluster(
            host="127.0.0.1",
            n_workers=2,
            threads_per_worker=1,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path),
            silence_logs=50,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        workers = client.run(os.getpid)
        unfinished = []

        def keep_and_kill(store, *block):
            keep(store, *block)
            kept.append(block)
            if len(kept) == 3:
                address, tasks = max(client.processing().items(), key=lambda x: len(x[1]))
                os.kill(workers[address], signal.SIGKILL)
                unfinished.extend(tasks)

        monkeypatch.setattr(Store, "keep", keep_and_kill)
        runs = rp.sweep(model, files, executor=client, store=tmp_path / "store", **many)
        programs = client.run(lambda: running._compiled()[1]._cache_size())
    assert unfinished
    assert max(programs.values()) == 1
    assert len(kept) == runs.gain_db.size // 2
    assert_identical(runs, rp.sweep(model, files, **many))


class Endless(Clip):
    """Long enough that a test would not finish, unless its block is abandoned."""

    length = 10**12

    def chunks(self, size):
        while True:
            yield np.resize(self.samples, size)


class Interrupting(Clip):
    def chunks(self, size):
        raise KeyboardInterrupt


@pytest.mark.parametrize("size", [1, 2])
def test_an_interruption_abandons_the_blocks_under_way(size, monkeypatch):
    monkeypatch.setattr("rnnpred.sweeps.execution._threads", lambda: 2)
    kinds = {"endless": Endless, "short": Interrupting}
    speech = [Signal(name, name, kind(SIGNALS[0], 16_000, 0.0)) for name, kind in kinds.items()]
    with pytest.raises(KeyboardInterrupt):
        rp.sweep(Repeat, speech, factor=[0.5, 0.9][:size], block_size=size)


PLACEMENT = """
import json, threading, jax
from rnnpred.sweeps import running
from tests.sweeps.test_executors import SIGNALS, Repeat, rp

start, advance = running._compiled()
used, together = set(), threading.Barrier(3, timeout=300)

def watched(*arguments):
    together.wait()  # so that no thread takes two blocks
    state = start(*arguments)
    used.update(device.id for device in state.devices())
    return state

running._compiled = lambda: (watched, advance)
runs = rp.sweep(Repeat, SIGNALS[:3], factor=[0.5, 0.9], block_size=2)
print(json.dumps([len(used), runs.gain_db.values.tolist()]))
"""


def test_blocks_are_spread_over_all_devices():
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"}
    command, root = [sys.executable, "-c", PLACEMENT], Path(__file__).parents[2]
    devices, gains = json.loads(subprocess.check_output(command, cwd=root, env=environment))
    assert devices == 3
    expected = rp.sweep(Repeat, SIGNALS[:3], factor=[0.5, 0.9], block_size=2)
    np.testing.assert_allclose(gains, expected.gain_db, atol=1e-4)
