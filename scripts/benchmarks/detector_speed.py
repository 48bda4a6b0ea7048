"""Time `rnnpred detect` and `rnnpred align` as whole processes, and take their peak memory.

The recordings are one sentence of the demo, repeated in its three voices. Needs Linux.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import soundfile
import tyro
from timer import timed

import rnnpred as rp
from rnnpred.tables import Row, as_text

SENTENCE = "A young boy jumped off the wooden bridge.\n"


def main(
    models: tuple[str, ...] = ("english", "english-small"), minutes: tuple[float, ...] = (0, 6, 60)
) -> None:
    """A length of 0 minutes is one sentence."""
    clips = [u.audio for u in rp.demo_corpus() if u.name == "bridge"]
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "speech.wav")
        for length in minutes:
            count = 0
            with soundfile.SoundFile(path, "w", clips[0].rate, 1) as file:
                while not count or file.frames < 60 * length * file.samplerate:
                    file.write(clips[count % len(clips)].samples)
                    count += 1
                heard = file.frames / file.samplerate
            path.with_suffix(".txt").write_text(SENTENCE * count)
            for model in models:
                for command in ("detect", "align"):
                    seconds, peak = measured(command, model, path, "--out", folder, "--force")
                    rows.append((command, model, round(heard), seconds, heard / seconds, peak))
    header = ("command", "model", "speech (s)", "time (s)", "times real time", "peak (MB)")
    print(as_text(header, rows))


def measured(*arguments: str | Path) -> tuple[float, int]:
    with subprocess.Popen([sys.executable, "-m", "rnnpred", *arguments]) as process:
        seconds, (_, status, usage) = timed(lambda: os.wait4(process.pid, 0))
    if status:
        raise SystemExit(f"rnnpred {arguments[0]} failed")
    return seconds, round(usage.ru_maxrss * 1024 / 1e6)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
