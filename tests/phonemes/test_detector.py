import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import soxr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import average_precision_score

import rnnpred as rp
from rnnpred.phonemes import detector as module
from rnnpred.phonemes import learning, pools, recipes
from rnnpred.phonemes.augmentation import Augmentation, Pool, draw
from rnnpred.phonemes.evaluation import average_precision
from rnnpred.phonemes.networks import NETWORKS, REACH
from rnnpred.phonemes.targets import UNLABELLED, frame_classes
from tests.signals import RATE, speech

CLIPS = rp.demo_corpus()
SEEN, UNSEEN = CLIPS.filter(lambda u: u.name != "sx421"), CLIPS.filter(lambda u: u.name == "sx421")


def trained(corpus, network):
    """A recipe with one network and a small batch. The slow suite trains the full `conv`."""
    small = recipes.RECIPES[network]._replace(networks=1, batch=6)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(recipes.RECIPES, network, small)
        patch.setattr(pools, "_VALIDATION_FRAMES", 512)
        return rp.train_detector(corpus, network, steps=100)


@pytest.fixture(scope="module", params=["conv", "paper"])
def detector(request):
    return trained(SEEN, request.param)


@pytest.mark.slow
def test_several_convolutional_networks_learn_side_by_side():
    trained = rp.train_detector(SEEN, "conv", steps=200)
    assert rp.evaluate_detector(trained, UNSEEN).frame_accuracy > 0.25


def test_it_learns_and_is_scored_by_the_label_at_each_frames_centre(detector):
    hits, unknown = [], []
    for utterance in UNSEEN:
        found = detector(utterance.audio)
        for start, end, label in utterance.phones:
            inside = found.similarity[(found.times >= start) & (found.times < end)]
            hits += [found.phones[i] == label for i in inside.argmax(1)]
            unknown += [label not in found.phones] * len(inside)
    scores = rp.evaluate_detector(detector, UNSEEN)
    assert scores.frames == len(hits)
    assert scores.frame_accuracy == pytest.approx(np.mean(hits))
    assert scores.unknown_share == pytest.approx(np.mean(unknown))
    assert scores.frame_accuracy > 0.2  # the commonest of the 43 phones has under 0.1


def test_results_print_on_one_line(detector):
    found = detector(UNSEEN[0].audio)
    assert repr(found).startswith(f"Detection(2.83 s, 43 classes: {found.segments[0].label} ")
    for shown in (detector, found, rp.evaluate_detector(detector, UNSEEN[:1])):
        assert len(repr(shown)) < 200


def test_segments_tile_the_recording_and_carry_their_mean_similarity(detector):
    found = detector(UNSEEN[0].audio)
    starts, ends, labels = zip(*found.segments, strict=True)
    assert [*starts, found.duration] == [0, *ends]
    for segment, label in zip(found.segments, labels, strict=True):
        inside = (found.times >= segment.start) & (found.times <= segment.end)
        assert inside.sum() >= 2
        mean = found.similarity[inside, found.phones.index(label)].mean()
        assert segment.confidence == pytest.approx(mean, abs=1e-4)


def test_rate_loudness_and_offset_do_not_matter(detector):
    x = speech()
    usual = detector(rp.Audio(x, RATE)).similarity
    assert_allclose(detector(rp.Audio(x * 1e4, RATE)).similarity, usual, atol=1e-3)
    assert_allclose(detector(rp.Audio(x + 0.5, RATE)).similarity, usual, atol=1e-2)
    other = detector(rp.Audio(soxr.resample(x, RATE, 44_100), 44_100)).similarity
    assert np.mean(other.argmax(1) == usual.argmax(1)) > 0.95


def test_long_audio_has_no_seams_and_compiles_nothing(detector, compilations):
    period = speech()[: 200 * 160]
    detector(rp.Audio(period, RATE))
    compilations.clear()
    found = detector(rp.Audio(np.tile(period, 10), RATE)).similarity
    assert not compilations
    assert_allclose(found[400:1400], found[600:1600], atol=1e-4)


@pytest.mark.parametrize("samples", [[0.1], np.zeros(8000)])
def test_one_sample_and_silence_give_finite_answers(detector, samples):
    found = detector(rp.Audio(np.float32(samples), RATE))
    assert np.isfinite(found.similarity).all()
    assert found.segments[-1].end == len(samples) / RATE


def test_the_click_of_an_abrupt_start_is_not_held(detector, monkeypatch):
    hum, seen = np.cos(2 * np.pi * 100 * np.arange(RATE) / RATE), []
    similarity = module._similarity
    monkeypatch.setattr(module, "_similarity", lambda d, x: seen.append(x) or similarity(d, x))
    detector(rp.Audio(hum, RATE))
    assert np.ptp(seen[0], axis=0).max() < 0.1


def test_a_saved_detector_gives_the_same_answers(detector, tmp_path):
    rp.save(tmp_path / "model", detector)
    restored = rp.restore(tmp_path / "model").model
    assert restored.describe() == detector.describe()
    assert_array_equal(restored(UNSEEN[0].audio).similarity, detector(UNSEEN[0].audio).similarity)
    assert_array_equal(restored.decoder.bigram, detector.decoder.bigram)


@pytest.mark.parametrize("kind", ["conv", "paper"])
def test_no_network_looks_further_than_the_overlap_of_chunks(kind):
    network, x = NETWORKS[kind](40, 3, jax.random.key(0)), jnp.ones((128, 40))
    slopes = jax.jit(jax.grad(lambda x: network(x)[30:34].sum()))(x)  # the blocks over frame 64
    (seen,) = np.nonzero(np.abs(slopes).sum(1))
    assert 64 - REACH < seen.min() < 64 < seen.max() < 64 + REACH


@pytest.mark.slow
def test_a_detector_of_one_phone_finds_it_and_leaves_gaps(tmp_path):
    # Half of each label file is dropped: taken for "not s", it would teach the opposite.
    for i, clip in enumerate(CLIPS):
        shutil.copy(clip.path, tmp_path / f"{i}.flac")
        lines = clip.path.with_suffix(".phn").read_bytes().splitlines(keepends=True)
        (tmp_path / f"{i}.phn").write_bytes(b"".join(lines[i % 2 * 10 :][:15]))
    with jax.enable_x64(True):
        detector = rp.train_detector(rp.corpus(tmp_path), "paper", phones=["s"], steps=300)
    scores = rp.evaluate_detector(detector, CLIPS)
    assert {segment.label for segment in detector(UNSEEN[0].audio).segments} == {"s"}
    assert list(scores.average_precision) == ["s"]
    assert scores.mean_average_precision > 0.6


def aligned(folder, clips):
    """As an aligner writes them, with empty intervals for silence."""
    for i, clip in enumerate(clips):
        segments = [s._replace(label="") if s.label == "sil" else s for s in clip.phones]
        rp.write_textgrid(folder / f"{i}.TextGrid", segments, clip.audio.duration)
        shutil.copy(clip.path, folder / f"{i}.flac")
    return folder


@pytest.fixture(scope="module")
def gapped(tmp_path_factory):
    folder = aligned(tmp_path_factory.mktemp("aligned"), SEEN)
    return trained(rp.corpus(folder), "paper")


def test_empty_intervals_are_learned_and_come_out_as_gaps(gapped, tmp_path):
    assert gapped.phones[-1] == ""
    rp.save(tmp_path / "model", gapped)
    restored = rp.restore(tmp_path / "model").model
    assert restored.gaps_are_pauses
    silent, gaps = [], []
    for clip in UNSEEN:
        found = restored(clip.audio)
        silent += list(frame_classes(clip.phones, ["sil"], found.times) == 0)
        gaps += list(frame_classes(found.segments, [], found.times) == UNLABELLED)
    assert np.mean(np.array(gaps)[silent]) > 0.7
    assert np.mean(np.array(gaps)[np.logical_not(silent)]) < 0.2
    target = rp.corpus(aligned(tmp_path, UNSEEN[-1:]))[0].intervals
    rows = rp.plot.detection(found, target)[1].get_yticklabels()
    assert all(row.get_text() for row in rows)


def test_a_gap_is_right_for_a_pause_but_not_for_an_unknown_phone(gapped, tmp_path):
    def scores(**options):
        return rp.evaluate_detector(gapped, rp.corpus(tmp_path, **options))

    aligned(tmp_path, UNSEEN)
    assert scores() == rp.evaluate_detector(gapped, UNSEEN)
    phones_alone, unknown = scores(phone_map={"": None}), scores(phone_map={"": "zz"})
    paused = scores().frames - phones_alone.frames
    assert paused > 0
    assert unknown.unknown_share == pytest.approx(scores().unknown_share + paused / unknown.frames)
    # Beside a label for silence, an empty interval is unlabelled.
    assert scores(phone_map={"s": "sil"}).frames == phones_alone.frames


def test_beside_a_label_for_silence_empty_intervals_are_not_learned(tmp_path):
    corpus = rp.corpus(aligned(tmp_path, CLIPS[:2]))
    labels = {segment.label for utterance in corpus for segment in utterance.phones}
    with pytest.raises(ValueError, match=r"two different labels .* has \['sil'\]"):
        rp.train_detector(rp.corpus(tmp_path, phone_map=dict.fromkeys(labels, "sil")))


def test_each_network_holds_out_whole_speakers_and_never_draws_on_them():
    spans = learning.spans(np.repeat(range(3), 80), learning.folds(3, 3))
    assert spans.tolist() == [[0, 80], [80, 80], [160, 80]]
    assert learning.folds(20, 2) == [range(2), range(18, 20)]
    held_out = jnp.zeros((240, 12)).at[80:160].set(1)
    pool = Pool(held_out, held_out, jnp.int32(160), jnp.int32(160))
    limits = Augmentation(tempo=0.3, warp=0.05, colour=0.0, mask=0.1, mix=0.3)
    x, y = jax.vmap(lambda key: draw(pool, 96, limits, key))(
        jax.random.split(jax.random.key(0), 50)
    )
    assert not x.any()
    assert not y.any()


@pytest.mark.parametrize("network", recipes.RECIPES)
def test_training_grows_with_the_corpus_and_its_memory_does_not(network):
    recipe = recipes.RECIPES[network]
    tiny, usual, large = (recipes.plan(recipe, None, s, 0.01) for s in (2, 200, 36_000))
    assert 5 * tiny.steps <= usual.steps == recipe.steps // 20
    assert large.pools * large.pool_frames > 3_600_000
    assert large.pool_frames <= 2**17


def test_a_long_recording_is_stored_in_pieces_that_keep_their_labels():
    store, ramp = pools.Store(100), np.arange(2400, dtype=np.float32)
    store.add(0, ramp, [rp.Segment(1, 2, "a"), rp.Segment(20, 21, "b")])
    assert [piece.labels for piece in store.pieces] == [[(1, 2, "a")], [(4, 5, "b")]]
    part = ramp[1600:]
    assert_allclose(store.samples(store.pieces[1]), (part - part.mean()) / part.std(), atol=1e-3)
    store.close()


@pytest.mark.parametrize(
    ("corpus", "options", "cause"),
    [
        (CLIPS, {"network": "lstm"}, "choose from whisper, whisper-base, conv, paper"),
        (CLIPS[:2], {"phones": ["zz"]}, "among the corpus's.*zz"),
        (CLIPS[:2], {"junction": -1}, "junction"),
        (CLIPS, {"junction": 20}, "junction must be from 0 to 1 second"),
        (CLIPS, {"steps": 3}, "steps must be a whole number from 20"),
        (CLIPS, {"steps": 10**12}, "steps must be"),
        (CLIPS, {"seed": 10**30}, "seed must be"),
        (CLIPS, {"features": rp.LogMel(8000)}, "features of its own"),
        (CLIPS[:1], {}, "two utterances"),
    ],
)
def test_mistakes_are_named(corpus, options, cause):
    with pytest.raises(ValueError, match=cause):
        rp.train_detector(corpus, **options)


def test_a_path_or_audio_in_place_of_a_corpus_is_named():
    for wrong in ("TIMIT", [CLIPS[0].audio]):
        with pytest.raises(TypeError, match=r"rp\.corpus"):
            rp.train_detector(wrong)
    with pytest.raises(TypeError, match="expected a detector"):
        rp.evaluate_detector(CLIPS, None)


@pytest.mark.parametrize("seed", range(3))
def test_average_precision_is_scikit_learns_with_ties(seed):
    rng = np.random.default_rng(seed)
    true = rng.random(500) < 0.2
    scores = np.round(true + rng.normal(size=500), 1)
    assert average_precision(scores, true) == pytest.approx(average_precision_score(true, scores))
