"""A store loses nothing that is finished, and gives back nothing that is stale."""

import os
import subprocess
import sys
import time
from concurrent.futures import CancelledError
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from xarray.testing import assert_equal, assert_identical

import rnnpred as rp
from tests.signals import write
from tests.sweeps.checks import Guess, Inline, Repeat, excerpts

SIGNALS = excerpts(1500, 1200, 900)
FACTORS = [0.5, 0.7, 0.8, 0.9]


def counted(store, model=Repeat, speech=SIGNALS, size=2, **settings):
    """The result, and how many runs were not found in the store."""
    executor, settings = Inline(), {"factor": FACTORS} | settings
    runs = rp.sweep(model, speech, store=store, executor=executor, block_size=size, **settings)
    return runs, executor.runs


def test_an_interrupted_sweep_resumes(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        rp.sweep(Repeat, SIGNALS, store=tmp_path, executor=Inline(4), block_size=2, factor=FACTORS)
    resumed, run = counted(tmp_path)
    assert run == 8
    assert_identical(resumed, counted(None)[0])
    again, run = counted(tmp_path)
    assert run == 0
    assert_identical(again, resumed)


@pytest.mark.parametrize(
    ("status", "error"), [("running", CancelledError), ("closed", RuntimeError)]
)
def test_a_lost_scheduler_is_named_and_finished_blocks_stay(tmp_path, status, error):
    pytest.importorskip("distributed")

    class Lost(Inline):
        def submit(self, function, block):
            if self.runs >= 4:
                raise error
            return super().submit(function, block)

    client = mock.Mock(status=status, get_executor=lambda pure: Lost())
    client.scheduler.address = "scheduler"
    with pytest.raises(
        ConnectionError, match="scheduler: the connection to the scheduler was lost"
    ):
        rp.sweep(Repeat, SIGNALS, store=tmp_path, executor=client, block_size=2, factor=FACTORS)
    assert counted(tmp_path)[1] == 8


def test_a_changed_grid_or_corpus_runs_only_what_is_new(tmp_path):
    counted(tmp_path)
    changed = {"speech": [SIGNALS[2], SIGNALS[0] / 2, SIGNALS[2]], "factor": [0.9, 0.6, 0.5]}
    runs, run = counted(tmp_path, **changed)
    assert run == 5
    assert_identical(runs, counted(None, **changed)[0])


def test_a_changed_fixed_setting_seed_or_rate_is_run_again(tmp_path):
    class Seeded(Repeat):
        gain: float

        def init(self, key=None):
            return self.gain

    assert counted(tmp_path, Seeded, gain=1.0, seed=1)[1] == 12
    assert counted(tmp_path, Seeded, gain=1.0, seed=[1, 2])[1] == 12
    assert counted(tmp_path, Seeded, gain=2.0, seed=1)[1] == 12
    assert counted(tmp_path, Seeded, gain=1.0, seed=1, sample_rate=8000)[1] == 12


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("change", ["code", "constant", "large constant"])
def test_a_changed_model_is_run_again(tmp_path, change, size):
    table, scale, key = np.ones(5000, np.float32), 1.0, jax.random.key(0)

    class Edited(Repeat):
        def step(self, last, sample):
            index = (2500 + last).astype(int)
            looked_up = jax.lax.cond(last < 9, lambda: jnp.asarray(table)[index], lambda: last)
            noise = 1e-12 * jax.random.normal(key)
            return sample, Guess(self.factor * scale * looked_up * last + noise)

    counted(tmp_path, Edited, size=size)
    if change == "code":
        Edited.step = lambda self, last, sample: (sample, Guess(self.factor * last / 2))
    elif change == "constant":
        scale = 0.5
    else:
        table = table.copy()
        table[2490:2510] = 0.5
    runs, run = counted(tmp_path, Edited, size=size)
    assert run == 12
    halved = rp.sweep(Repeat, SIGNALS, factor=np.array(FACTORS) / 2, block_size=2)
    np.testing.assert_allclose(runs.gain_db, halved.gain_db, atol=1e-3)


def test_changed_audio_is_run_again_though_its_size_and_date_are_the_same(tmp_path):
    files = [write(tmp_path / f"{i}.wav", x) for i, x in enumerate(SIGNALS)]
    counted(tmp_path / "store", speech=files)
    before = files[0].stat()
    write(files[0], np.roll(SIGNALS[0], 100))
    os.utime(files[0], ns=(before.st_atime_ns, before.st_mtime_ns))
    runs, run = counted(tmp_path / "store", speech=files)
    assert run == 4
    assert_identical(runs, counted(None, speech=files)[0])


@pytest.mark.parametrize(
    "damage",
    [
        lambda x: b"",
        lambda x: x[:40],
        lambda x: x[:-9],
        lambda x: bytes(len(x)),
        lambda x: x[:-18] + bytes([x[-18] ^ 16]) + x[-17:],
    ],
    ids=["empty", "cut-in-header", "cut-in-data", "zeroed", "one-bit-of-a-gain"],
)
def test_a_damaged_block_is_run_again(tmp_path, damage):
    whole, _ = counted(tmp_path)
    block = next(tmp_path.iterdir())
    block.write_bytes(damage(block.read_bytes()))
    runs, run = counted(tmp_path)
    assert run == 2
    assert_identical(runs, whole)


def test_a_store_that_is_a_file_is_refused(tmp_path):
    (tmp_path / "store").touch()
    with pytest.raises(ValueError, match="not a writable folder"):
        counted(tmp_path / "store")


KILLED = """
import sys, time
from tests.sweeps.checks import Inline
from tests.sweeps.test_store import FACTORS, SIGNALS, Repeat, rp

class Stalling(Inline):
    def submit(self, function, block):
        time.sleep(600 * (self.runs >= 6))
        return super().submit(function, block)

rp.sweep(Repeat, SIGNALS, store=sys.argv[1], executor=Stalling(), block_size=2, factor=FACTORS)
"""


def test_a_killed_process_resumes_to_the_same_result(tmp_path):
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    command = [sys.executable, "-c", KILLED, tmp_path]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], env=environment) as process:
        try:
            while len(list(tmp_path.glob("*.block.npy"))) < 3:
                assert process.poll() is None
                time.sleep(0.05)
        finally:
            process.kill()
    resumed, run = counted(tmp_path)
    assert run == 6
    assert_equal(resumed, counted(None)[0])
