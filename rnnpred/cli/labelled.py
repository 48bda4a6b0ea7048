"""Labelled speech, as `train`, `evaluate` and `detect` read it."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tqdm import tqdm

from rnnpred.cli.mistakes import MISTAKES, report
from rnnpred.data.corpora import Utterance, corpus


def open_corpora(
    paths: list[Path], phone_map: str, **choices: Any
) -> tuple[list[Utterance], list[OSError]]:
    """Each utterance once, under the label options, and the subfolders that could not be read."""
    unread: list[OSError] = []
    choices |= {"phone_map": None if phone_map == "none" else phone_map, "on_error": unread.append}
    found = {u.path.absolute(): u for path in paths for u in corpus(path, **choices)}
    return list(found.values()), unread


class Reader:
    """Goes once through the labelled utterances, loading each. Then it names the unreadable."""

    def __init__(self, found: list[Utterance], activity: str, unread: list[OSError]):
        for error in unread:  # now, because it may be why labels are missing
            report(error)
        self._unread = bool(unread)
        self.labelled = [utterance for utterance in found if utterance.labelled]
        if not self.labelled:
            others = " or for any other recording" * (len(found) > 1)
            raise ValueError(f"{found[0].path}: no labels were found for it{others}")
        self._bare = [utterance.path for utterance in found if not utterance.labelled]
        self._activity = activity
        self.used: list[Utterance] = []
        self.mistakes: list[Exception] = []

    @property
    def status(self) -> int:
        """The exit status: 1 if any file or folder could not be read."""
        return int(self._unread or bool(self.mistakes))

    def __iter__(self) -> Iterator[Utterance]:
        with tqdm(self.labelled, self._activity, disable=None, leave=False) as utterances:
            for utterance in utterances:
                try:
                    loaded = utterance.loaded()
                except MISTAKES as error:
                    self.mistakes.append(error.with_traceback(None))  # or it would hold the audio
                    continue
                if loaded.phones:
                    self.used.append(utterance)
                    yield loaded
                else:
                    self._bare.append(utterance.path)
        if self.mistakes and not self.used:  # one cause, such as the tier, tends to explain all
            raise self.mistakes[0]
        with tqdm.external_write_mode(sys.stderr):
            if bare := self._bare:
                print(f"Left out {len(bare)} with no labels, such as {bare[0]}", file=sys.stderr)
            for mistake in self.mistakes:
                report(mistake)
