import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import rnnpred as rp
from rnnpred.phonemes import blocks
from rnnpred.phonemes.targets import OTHER, UNKNOWN, UNLABELLED, frame_classes, has_silence_label

SEGMENTS = [(0.0, 0.2, "a"), (0.2, 0.4, "b"), (0.5, 0.6, "c"), (0.6, 0.7, "c")]


def test_similarity_crosses_a_junction_as_half_a_cosine():
    t = np.linspace(0.1, 0.3, 41)
    falling = (1 + np.cos(np.pi * np.clip((t - 0.17) / 0.06, 0, 1))) / 2
    found = rp.similarity(SEGMENTS, ["a", "b"], t, junction=0.06)
    assert_allclose(found, np.column_stack([falling, 1 - falling]), atol=1e-6)


def test_gaps_are_unlabelled_and_nothing_fades_beside_them():
    found = rp.similarity(SEGMENTS, ["b", "c"], [0.399, 0.45, 0.5, 0.6, 0.75])
    assert_allclose(found, [[1, 0], [np.nan] * 2, [0, 1], [0, 1], [np.nan] * 2])


def test_no_junction_gives_steps():
    assert rp.similarity(SEGMENTS, ["b"], [0.199, 0.2, 0.399], 0).ravel().tolist() == [0, 1, 1]


@given(seed=st.integers(0, 999), junction=st.floats(0.01, 0.1))
def test_similarities_sum_to_one_and_move_slowly(seed, junction):
    rng = np.random.default_rng(seed)
    edges = np.cumsum(rng.uniform(0.005, 0.1, 30))
    segments = list(zip(edges[:-1], edges[1:], rng.choice(list("abc"), 29), strict=True))
    t = np.arange(edges[0] + junction, edges[-1] - junction, 0.002)
    found = rp.similarity(segments, ["a", OTHER], t, junction)
    assert_allclose(found.sum(1), 1, atol=1e-5)
    assert np.abs(np.diff(found, axis=0)).max() <= np.pi / 2 * 0.002 / junction + 1e-5


def test_a_frame_has_the_class_at_its_centre():
    times = [0.0, 0.2, 0.45, 0.55]
    assert frame_classes(SEGMENTS, ["b", "a"], times).tolist() == [1, 0, UNLABELLED, UNKNOWN]
    assert frame_classes(SEGMENTS, ["b", OTHER], times).tolist() == [1, 0, UNLABELLED, 1]


def test_composed_and_decomposed_letters_are_one_class():
    segments = [(0, 1, "a\u0303"), (1, 2, "\u00f5")]
    assert frame_classes(segments, ["o\u0303", "\u00e3"], [0.5, 1.5]).tolist() == [1, 0]


def test_a_stray_label_for_silence_is_not_the_convention_of_a_corpus():
    marked = [(0, 1, "<p:>"), (1, 2, "a")]
    assert has_silence_label([marked, SEGMENTS])
    assert not has_silence_label([marked, *[SEGMENTS] * 20])


def test_a_negative_junction_is_refused():
    with pytest.raises(ValueError, match="junction"):
        rp.similarity(SEGMENTS, ["a"], [0.1], junction=-1)


def test_averaging_overlapping_blocks_undoes_cutting_them():
    x = np.arange(40, dtype=np.float32).reshape(20, 2)
    cut = blocks.cut(x)
    assert cut[3].tolist() == x[3:11].tolist()
    assert_allclose(blocks.average(cut), x)
