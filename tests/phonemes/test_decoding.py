import itertools
import pickle

import numpy as np
import pytest

import rnnpred as rp
from rnnpred.phonemes import boundaries, transcript_graph
from rnnpred.phonemes.decoding import Decoder, viterbi
from rnnpred.phonemes.matching import boundary_matches, error_rate, matches, paired
from rnnpred.phonemes.transcript_graph import best_path, graph_of


def runs(path):
    return [(phone, len(list(run))) for phone, run in itertools.groupby(path)]


def by_frame(firsts, classes, frames):
    return tuple(np.repeat(classes, np.diff(firsts, append=frames)))


def paths(frames, shortest):
    every = itertools.product(range(3), repeat=frames)
    return [path for path in every if min(n for _, n in runs(path)) >= shortest]


@pytest.mark.parametrize("shortest", [1, 2, 3])
def test_viterbi_finds_what_trying_every_path_finds(shortest):
    rng = np.random.default_rng(shortest)
    scores, transitions = 3 * rng.normal(size=(7, 3)), -rng.random((3, 3))

    def total(path):
        changes = itertools.pairwise(phone for phone, _ in runs(path))
        return scores[range(7), path].sum() + sum(transitions[pair] for pair in changes)

    assert by_frame(*viterbi(scores, transitions, shortest), 7) == max(
        paths(7, shortest), key=total
    )


@pytest.mark.parametrize("seed", range(3))
def test_alignment_finds_what_trying_every_path_finds(seed, monkeypatch):
    monkeypatch.setattr(transcript_graph, "_CHUNK", 3)
    scores = np.random.default_rng(seed).normal(size=(8, 3))
    graph = graph_of([[[], [0]], [[1], [2, 1]], [[], [0]], [[2]]], 2)
    spelt = {(*a, *b, *c, 2) for a in ([], [0]) for b in ([1], [2, 1]) for c in ([], [0])}
    allowed = [path for path in paths(8, 2) if tuple(p for p, _ in runs(path)) in spelt]
    firsts, states = best_path(graph, scores)
    best = max(allowed, key=lambda path: scores[range(8), path].sum())
    assert by_frame(firsts, graph.classes[states], 8) == best


def test_the_band_follows_a_transcript_that_is_longer_than_itself():
    rng = np.random.default_rng(0)
    phones, lengths = np.cumsum(rng.integers(1, 5, 1500)) % 5, rng.integers(2, 6, 1500)
    scores = np.where(np.eye(5)[phones.repeat(lengths)], 0.0, -3.0)
    firsts, _ = best_path(graph_of([[[phone]] for phone in phones], 2), scores)
    assert firsts.tolist() == [0, *np.cumsum(lengths)[:-1]]


def test_without_a_bigram_a_flicker_is_still_removed():
    a = np.float32([0.9, 0.9, 0.4, 0.9, 0.9, 0.1, 0.1, 0.6, 0.1, 0.1])
    found = rp.Detection(
        ("a", "b"), np.c_[a, 1 - a], np.arange(10) / 100, 0.1, np.zeros((10, 1)), 0
    )
    assert found.segments == [(0, 0.045, "a"), (0.045, 0.1, "b")]
    (copy,) = pickle.loads(pickle.dumps(found.occurrences("b")))
    assert copy.confidence == pytest.approx(0.8, abs=1e-4)


def test_boundaries_are_the_mean_over_every_path():
    rng, classes = np.random.default_rng(0), np.array([0, 2, 1])
    scores, features = 3 * rng.normal(size=(11, 3)), rng.normal(size=(11, 1))
    change = np.abs(np.diff(features[:, 0], prepend=0)) + boundaries._STEADY
    places = [(i, j) for i in range(2, 8) for j in range(i + 2, 10)]

    def weight(i, j):
        likelihood = np.exp(scores[range(11), list(by_frame([0, i, j], classes, 11))].sum())
        edges, durations = change[i] * change[j], i * (j - i) * (11 - j)
        powers = boundaries._SHARPNESS, boundaries._CHANGE, boundaries._DURATION
        return np.prod(np.power([likelihood, edges, durations], powers))

    found = boundaries.expected_boundaries(scores, features, np.array([0, 4, 7]), classes, 2)
    assert found == pytest.approx(np.average(places, 0, [weight(*place) for place in places]))


def test_the_bigram_and_priors_are_counted_from_labels():
    decoder = Decoder.counted([[(0, 0.9, "a"), (0.9, 3.8, "b")]], ["a", "b"])
    assert np.asarray(decoder.bigram).tolist() == [[0.25, 0.75], [0.5, 0.5]]
    assert np.asarray(decoder.priors) == pytest.approx([0.25, 0.75])


def test_errors_are_counted_by_the_fewest_edits_and_matches_one_to_one():
    pairs = paired("kitens", "sitin")
    assert {pair for pair in pairs if pair[0] != pair[1]} == {("k", "s"), ("e", "i"), ("s", "")}
    assert error_rate(pairs) == 3 / 6
    assert boundary_matches([0.1, 0.2, 0.3], [0.09, 0.11, 0.22, 0.33]) == 2
    assert matches([(0, 1), (1, 2), (5, 6)], [(0.5, 1.5), (4, 5)]) == 1
