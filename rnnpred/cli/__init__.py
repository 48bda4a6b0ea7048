"""The `rnnpred` command. Each subcommand is a module, imported only when it is run."""

import importlib
from collections.abc import Sequence
from typing import NoReturn

from rnnpred.cli.arguments import parser
from rnnpred.cli.mistakes import as_program, guarded


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    options = vars(parser().parse_args(arguments))
    module = f"{__name__}.{options.pop('command')}"
    return guarded(lambda: importlib.import_module(module).run(**options))


def program() -> NoReturn:
    """The entry point."""
    as_program(main)
