"""Gather the speech in other languages that the mixture's gate hears. Needs Debian and ffmpeg.

It downloads freely licensed packages and copies a seeded sample of each into one folder, with a
subfolder per source. rnnpred/CREDITS.md lists the sources and their licences.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import tyro

SOURCES = {  # package: the recordings in it, and the minutes to take
    "festvox-ru": ("**/wav/*.wav", 20),
    "asterisk-core-sounds-it-g722": ("**/*_m_*/[cdpqv]*-*.g722", 6),
    "asterisk-core-sounds-ru-g722": ("**/*_f_*/[cdpqv]*-*.g722", 6),
}


def main(out: tyro.conf.Positional[Path], seed: int = 0) -> None:
    """Fill the folder, and print what went into it."""
    for package, (pattern, minutes) in SOURCES.items():
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.run(["apt-get", "download", "-qq", package], cwd=scratch, check=True)
            subprocess.run(["dpkg", "-x", *Path(scratch).glob("*.deb"), scratch], check=True)
            files = sorted(Path(scratch).glob(pattern))
            (out / package).mkdir(parents=True, exist_ok=True)
            seconds = 0.0
            for index in np.random.default_rng(seed).permutation(len(files)):
                seconds += copy(files[index], out / package / f"{index:04}.flac")
                if seconds >= 60 * minutes:
                    break
        print(f"{package}: {seconds / 60:.1f} minutes")


def copy(source: Path, target: Path) -> float:
    """Convert a recording, and return its duration in seconds."""
    subprocess.run(["ffmpeg", "-v", "error", "-y", "-i", source, target], check=True)
    return soundfile.info(target).duration


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
