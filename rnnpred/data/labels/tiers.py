"""Which of a TextGrid's tiers hold the phones."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from rnnpred.data.audio import PathLike
from rnnpred.data.labels.segments import LabelError, Row, composed, is_speech
from rnnpred.data.labels.timing import in_order

# WebMAUS has its phones in MAU, and words in ORT-MAU and KAN-MAU.
_PHONE_TIER = re.compile(r"(?<![a-z])(?:phon(?:e|eme|etic)?s?|phn)(?![a-z])|^MAU$", re.IGNORECASE)


class Tier(NamedTuple):
    """An interval tier."""

    name: str
    rows: list[Row]

    @property
    def kind(self) -> str:
        """The Montreal Forced Aligner names each speaker's tiers like `anna - phones`."""
        return self.name.partition(" - ")[2].rpartition(" - ")[2].casefold()


def tier_rows(path: PathLike, tiers: Sequence[Tier], name: str | None) -> list[Row]:
    """The named tier, or else the one named like "phone" or the only one; for all speakers."""
    if not tiers:
        raise LabelError(path, "it has no interval tier")
    if name is None:
        fitting = [t for t in tiers if len(tiers) == 1 or _PHONE_TIER.search(t.kind or t.name)]
        fitting = fitting or [tier for tier in tiers if _PHONE_TIER.search(tier.name)]
    else:
        fitting = [tier for tier in tiers if tier.name == composed(name)]
        fitting = fitting or [tier for tier in tiers if tier.kind == name.casefold()]
    if len(fitting) == 1:
        return fitting[0].rows
    wanted = 'like "phone"' if name is None else repr(name)
    cause = f"{len(fitting)} interval tiers are named {wanted}"
    if len({tier.kind for tier in fitting}) == 1 and fitting[0].kind:
        speakers = [in_order(path, tier.rows) for tier in fitting]
        merged = _merged(speakers)
        # Tiers that cover the same speech are two transcriptions of it, not two speakers.
        if _speech(merged) >= sum(map(_speech, speakers)) / 2:
            return merged
        cause += ", and they mostly overlap"
    names = ", ".join(repr(tier.name) for tier in tiers)
    raise LabelError(path, f"{cause}; choose one with `tier`: {names}")


def _merged(speakers: Sequence[Sequence[Row]]) -> list[Row]:
    """One tier for all. Where two speak at once there is a gap, and a pause needs all to pause."""
    starting, ending = defaultdict(list), defaultdict(list)
    for rows in speakers:
        for row in rows:
            starting[row.start].append(row)
            ending[row.end].append(row)
    merged, active, last = [], [], None
    for start, end in pairwise(sorted({*starting, *ending})):
        active = [row for row in active if row not in ending[start]] + starting[start]
        heard = [row for row in active if is_speech(row.label)]
        if not heard and len(active) >= len(speakers):
            heard = [max(active, key=lambda row: bool(row.label))]
        row = heard[0] if len(heard) == 1 else None
        if row and row is last:
            merged[-1] = merged[-1]._replace(end=end)
        elif row:
            merged.append(row._replace(start=start, end=end))
        last = row
    return merged


def _speech(rows: Sequence[Row]) -> float:
    """In seconds."""
    return sum(row.end - row.start for row in rows if is_speech(row.label))
