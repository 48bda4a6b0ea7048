"""The options and the command line that all experiments share."""

import contextlib
import inspect
import io
import itertools
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NoReturn, get_args, get_type_hints

import numpy as np
import tyro
from tqdm import tqdm

from experiments.results import FILES, Report, publish
from rnnpred.checks import seed_number
from rnnpred.cli.mistakes import as_program
from rnnpred.data.kinds import Kind
from rnnpred.data.output import check_outputs

RESULTS = Path("results")


@dataclass(frozen=True, kw_only=True)
class Options:
    out: Path = RESULTS
    """The folder for the tables, the figure and the settings."""
    seed: int = 0
    """For all that is random: initial weights, and the choice of recordings or examples."""
    quick: bool = False
    """A small run that only shows that all works. Its default folder ends in -quick."""

    QUICK: ClassVar[Mapping[str, Any]] = {}
    """The defaults that --quick changes."""
    POSITIVE: ClassVar[Sequence[str]] = ()
    """The options whose numbers must be above 0."""
    NEEDED: ClassVar[Sequence[str]] = ()
    """The other lists that cannot be empty."""

    def check(self) -> None:
        """Refuse impossible options before any work is done."""
        seed_number(self.seed)
        for name in (*self.POSITIVE, *self.NEEDED):
            option, values = f"--{name.replace('_', '-')}", np.ravel(getattr(self, name))
            if values.size == 0:
                raise ValueError(f"{option} needs at least one value")
            if name in self.POSITIVE and not all(0 < x < np.inf for x in values):
                raise ValueError(f"{option} must be above 0; got {' '.join(map(str, values))}")
        inputs = (x for name, x in vars(self).items() if isinstance(x, Path) and name != "out")
        check_outputs((self.out / name for name in FILES), inputs, [Kind.EXPERIMENT])


@dataclass(frozen=True)
class CorpusOptions(Options):
    corpus: tyro.conf.Positional[Path | None] = None
    """A folder of speech. The default is the synthetic demo clips."""


def launch[Config: Options](kind: type[Config], main: Callable[[Config], Report]) -> NoReturn:
    """Run an experiment as the command line asks, and exit."""
    name, description = Path(inspect.getfile(main)).stem, sys.modules[main.__module__].__doc__

    def command() -> int:
        config = parsed(kind, default=kind(out=RESULTS / name), description=description)
        if config.quick:  # again, so that the options given still win over the new defaults
            config = parsed(kind, default=kind(out=RESULTS / f"{name}-quick", **kind.QUICK))
        return run(config, main)

    as_program(command)


def run[Config: Options](config: Config, main: Callable[[Config], Report]) -> int:
    """Check the options, do the work and publish it. Return the exit status."""
    config.check()
    report = main(config)
    publish(report, asdict(config), config.out)
    return int(not report.complete)


def parsed[Item](kind: type[Item], **options: Any) -> Item:
    """The command line as a dataclass. A mistake is a `ValueError` that names the option."""
    cli = partial(tyro.cli, kind, config=(tyro.conf.FlagCreatePairsOff,), **options)

    def parse(words: list[str]) -> Any:
        try:
            with contextlib.redirect_stderr(io.StringIO()):
                return cli(args=words)
        except SystemExit as stop:
            if not stop.code:  # --help
                raise
            return None

    words, types = sys.argv[1:], get_type_hints(kind)
    if (config := parse(words)) is not None:
        return config
    # tyro does not return its reason. The mistake follows the longest beginning that it accepts.
    starts = [i for i, word in enumerate(words) if word.startswith("--")]
    for start, end in reversed(list(itertools.pairwise([*starts, len(words)]))):
        if parse(words[:start]) is not None:
            name = words[start][2:].partition("=")[0].replace("-", "_")
            cause = "invalid value" if name in types else "there is no such option"
            if choices := _choices(types.get(name)):
                cause += f" (choose from {', '.join(map(repr, choices))})"
            raise ValueError(f"{' '.join(words[start:end])}: {cause}; see --help")
    raise ValueError("there are too few or too many arguments before the options; see --help")


def _choices(annotation: Any) -> list[str]:
    """The words of any `Literal` within a type."""
    if isinstance(annotation, str):
        return [annotation]
    return [word for inner in get_args(annotation) for word in _choices(inner)]


def progress[Item](items: Iterable[Item], doing: str) -> Iterable[Item]:
    """The items, under a bar if standard error is a terminal."""
    return tqdm(items, doing, disable=None, leave=False)
