"""How long jobs report their progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm.auto import tqdm

Progress = bool | Callable[[Any], object] | None
"""Whether to show a bar on standard error: by default, only on a terminal or in a notebook. Or a
function to call instead, with the job's latest result."""


@contextmanager
def reporting(progress: Progress, total: int, unit: str) -> Iterator[Callable[..., None]]:
    """A function `report(result, count=1)`, to call as each `count` of `total` units is done."""
    hidden = None if progress is None else callable(progress) or not progress
    with tqdm(total=total, unit=unit, disable=hidden, leave=False) as bar:

        def report(result: Any, count: int = 1) -> None:
            bar.update(count)
            if callable(progress):
                progress(result)

        yield report
