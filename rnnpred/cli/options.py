"""What the options that several commands share stand for."""

import ast
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rnnpred.cli.mistakes import MISTAKES
from rnnpred.data.corpora import Utterance, corpus
from rnnpred.data.layout import absolute, get_unique_stems


def setting(text: str) -> tuple[str, Any]:
    """The keyword and the value in `--set eta=0.5`."""
    key, _, value = text.partition("=")
    usage = f"--set takes KEY=NUMBER or KEY=None, as in eta=0.5; got {text!r}"
    return key.strip(), _value(value, usage)


def axis(text: str) -> tuple[str, list[Any]]:
    """The keyword and the values in `--grid eta=0.1,0.3`."""
    key, _, values = text.partition("=")
    usage = f"--grid takes KEY=NUMBER,NUMBER,… as in eta=0.1,0.3; got {text!r}"
    return key.strip(), [_value(value, usage) for value in values.split(",")]


def find(
    paths: Sequence[Path], speaker: str | None = None
) -> tuple[list[Utterance], list[Exception]]:
    """Each recording under the paths once, and the paths and subfolders that could not be used."""
    found, mistakes = {}, []
    for path in paths:
        try:
            for utterance in corpus(path, speaker=speaker, on_error=mistakes.append):
                found.setdefault(absolute(utterance.path), utterance)
        except MISTAKES as error:
            mistakes.append(error)
    return list(found.values()), mistakes


def get_output_stems(files: Sequence[Path], output_directory: Path) -> dict[Path, Path]:
    """Return a distinct output path without a suffix for each file, in the layout of the inputs."""
    paths = {file: absolute(file) for file in files}
    root = os.path.commonpath([path.parent for path in paths.values()])
    stems = get_unique_stems(list(paths.values()))
    return {
        file: output_directory / path.parent.relative_to(root) / stem
        for (file, path), stem in zip(paths.items(), stems, strict=True)
    }


def _value(text: str, usage: str) -> Any:
    for parse in (ast.literal_eval, float):
        try:
            return parse(text.strip())
        except ValueError, SyntaxError:
            continue
    if text.strip().isidentifier():  # as in rule=rtrl
        return text.strip()
    raise ValueError(usage)
