"""Remake the figures in docs/figures, by running the experiments as the docs report them.

Each run prints its tables and keeps them in results/NAME. The leaderboard measures speed, so give
it an idle machine.
"""

import importlib
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import tyro

from rnnpred.cli.mistakes import as_program
from rnnpred.data.kinds import Kind
from rnnpred.data.output import check_outputs, replacing

sys.path.insert(0, str(Path(__file__).parents[1]))  # the experiments are not installed
from experiments import launcher, protocol, results

Name = Literal[
    "leaderboard",
    "sizes",
    "phone_classes",
    "ablation",
    "coding",
    "prediction_tables",
    "range_reduction",
    "wavelet_table",
    "nonlinear",
]


@dataclass(frozen=True)
class Config:
    timit: tyro.conf.Positional[Path]
    """The TIMIT sample."""
    only: tuple[Name, ...] = ()
    """The figures to make. The default is all of them."""
    russian: Path | None = None
    """festvox-ru's folder msu_ru_nsh_clunits. Without it, wavelet_table is left as it is."""
    reference: Path | None = None
    """An outside predictor's scores for the leaderboard. The file's name labels its line."""
    figures: Path = Path(__file__).parents[1] / "docs/figures"
    """The folder for the images."""


def main(config: Config) -> int:
    """Check everything first, so that no mistake comes to light after minutes of work."""
    names = list(config.only or get_args(Name))
    if config.russian is None and "wavelet_table" in names:
        if config.only:
            raise ValueError("wavelet_table needs --russian")
        print("wavelet_table is left as it is, for it needs --russian", file=sys.stderr)
        names.remove("wavelet_table")
    for corpus in (config.timit, config.russian):
        protocol.whole_corpus(corpus)
    images = {name: config.figures / f"{name}.png" for name in names}
    check_outputs(images.values(), [], (Kind.FIGURE, Kind.OTHER_FIGURE))
    modules = {name: importlib.import_module(f"experiments.{name}") for name in names}
    runs = {name: modules[name].Config(**options(name, config)) for name in names}
    for run in runs.values():
        run.check()

    for name, run in runs.items():
        if status := launcher.run(run, modules[name].main):
            return status
        with replacing(images[name]) as draft:
            shutil.copyfile(run.out / results.FIGURE, draft)
        print(f"Saved {images[name]}", file=sys.stderr)
    return 0


def options(name: str, config: Config) -> dict[str, Any]:
    """The docs report every experiment at its defaults, so only its inputs are given."""
    inputs = {
        "leaderboard": {"corpus": config.timit, "reference": config.reference},
        "range_reduction": {},
        "nonlinear": {},
        "wavelet_table": {"corpus": config.russian},
    }
    return {"out": launcher.RESULTS / name, **inputs.get(name, {"corpus": config.timit})}


if __name__ == "__main__":
    as_program(lambda: main(launcher.parsed(Config, description=__doc__)))
