"""A transcript as a graph of states, and the best path through it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from rnnpred.phonemes.decoding import Path, Scores

Choices = Sequence[Sequence[int]]
"""The sequences of classes that may stand at one place. An empty one makes the place optional."""

_BAND, _CHUNK = 2048, 128
"""The search keeps this many states around the best, and moves them every so many frames."""


class Graph(NamedTuple):
    """Each phone is a chain of `shortest` states, of which the last may repeat.

    State 0 is the start, and holds no frame. No state leads to an earlier one.
    """

    classes: Int[np.ndarray, " states"]
    places: Int[np.ndarray, " states"]
    sources: Int[np.ndarray, "most states"]
    """The states that lead to each, padded with -1."""
    remaining: Int[np.ndarray, " states"]
    """The fewest frames from each state to the end."""
    shortest: int


def graph_of(places: Sequence[Choices], shortest: int) -> Graph:
    """The graph in which one choice is taken at each place, in order."""
    states: list[tuple[int, int, list[int]]] = [(0, -1, [])]
    ends = [0]
    for place, choices in enumerate(places):
        reached = []
        for choice in choices:
            before = ends
            for phone in choice:
                for i in range(shortest):
                    state = len(states)
                    states.append((phone, place, [*before, state] if i == shortest - 1 else before))
                    before = [state]
            reached += before
        ends = reached
    classes, numbers, leading = zip(*states, strict=True)
    sources = np.full((max(map(len, leading)), len(states)), -1, np.int32)
    remaining = np.full(len(states), len(states))
    remaining[ends] = 0
    for state in reversed(range(len(states))):
        sources[: len(leading[state]), state] = leading[state]
        for source in leading[state]:
            remaining[source] = min(remaining[source], remaining[state] + 1)
    return Graph(np.array(classes), np.array(numbers), sources, remaining, shortest)


def best_path(graph: Graph, scores: Scores) -> Path:
    """The first frame and first state of each phone. There must be `graph.remaining[0]` frames.

    This is Viterbi's algorithm on a band of states, so its time is linear in the frames. It keeps
    only the scores at the start of each chunk, and computes the others again on the way back.
    """
    low, best, kept = 0, np.zeros(1, np.float32), []
    for start in range(0, len(scores), _CHUNK):
        shift = max(min(int(best.argmax()) - _BAND // 2, len(graph.classes) - low - _BAND), 0)
        low, best = low + shift, best[shift:] - best.max()
        kept.append((start, low, best))
        best = _trellis(graph, scores, start, low, best)[0][-1, :-1].copy()

    if not np.isfinite(best.max()):
        raise ValueError("the transcript does not fit the recording")
    states, state = np.empty(len(scores), int), low + int(best.argmax())
    for start, low, best in reversed(kept):
        trellis, sources = _trellis(graph, scores, start, low, best)
        for t in reversed(range(len(trellis) - 1)):
            states[start + t] = state
            options = sources[:, state - low]
            state = low + options[trellis[t, options].argmax()]
    (firsts,) = np.nonzero(np.diff((states - 1) // graph.shortest, prepend=-1))
    return firsts, states[firsts]


def _trellis(
    graph: Graph, scores: Scores, start: int, low: int, before: Float[np.ndarray, " band"]
) -> tuple[Float[np.ndarray, "frames band"], Int[np.ndarray, "most band"]]:
    """The band's scores before and through one chunk, and its sources counted from `low`."""
    band, times = slice(low, low + _BAND), np.arange(start, min(start + _CHUNK, len(scores)))
    sources = np.maximum(graph.sources[:, band].astype(np.intp) - low, -1)
    gains = scores[times][:, graph.classes[band]]
    gains[graph.remaining[band] >= len(scores) - times[:, None]] = -np.inf  # too late to finish
    # The last column stands for the sources that are missing or outside the band.
    trellis = np.full((len(times) + 1, gains.shape[1] + 1), -np.inf, np.float32)
    trellis[0, : len(before)] = before
    for t, gain in enumerate(gains):
        np.add(trellis[t].take(sources).max(0), gain, out=trellis[t + 1, :-1])
    return trellis, sources
