"""Comparing two sequences of segments: their labels, their boundaries and their occurrences."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby, zip_longest

from rapidfuzz.distance import Levenshtein

from rnnpred.data.labels.segments import Segment

TOLERANCE = 0.02
"""Boundaries this many seconds apart, or fewer, are the same."""
NOTHING = ""
"""In a pair of phones, what a deleted phone became or an inserted one came from."""


def merged(segments: Iterable[Segment]) -> list[Segment]:
    """Each run of one label as one segment."""
    runs = (list(run) for _, run in groupby(segments, lambda segment: segment.label))
    return [Segment(run[0].start, run[-1].end, run[0].label) for run in runs]


def paired(true: Iterable[str], found: Iterable[str]) -> Counter[tuple[str, str]]:
    """How often each true phone became each found one, by the fewest edits."""
    a, b = list(true), list(found)
    return Counter(
        pair
        for _, i, j, k, m in Levenshtein.opcodes(a, b).as_list()
        for pair in zip_longest(a[i:j], b[k:m], fillvalue=NOTHING)
    )


def error_rate(pairs: Counter[tuple[str, str]]) -> float:
    """Substitutions, deletions and insertions over the number of true phones."""
    errors = sum(count for (true, found), count in pairs.items() if true != found)
    return errors / max(sum(count for (true, _), count in pairs.items() if true != NOTHING), 1)


def matches(true: Sequence[tuple[float, float]], found: Sequence[tuple[float, float]]) -> int:
    """How many spans can be paired, one to one, with a span that they overlap. Both must rise."""
    i = j = count = 0
    while i < len(true) and j < len(found):
        early, late = found[j][1] <= true[i][0], found[j][0] >= true[i][1]
        i, j, count = i + (not early), j + (not late), count + (not early and not late)
    return count


def boundary_matches(true: Sequence[float], found: Sequence[float]) -> int:
    """How many times can be paired, one to one, within the tolerance."""
    reach = TOLERANCE + 1e-9
    return matches([(t - reach, t + reach) for t in true], [(t, t) for t in found])
