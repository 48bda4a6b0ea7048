from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rnnpred as rp
from rnnpred.phonemes.encoder import ENCODERS, WINDOW, _download, read_tensors
from rnnpred.phonemes.whisper import Whisper, spectrogram
from tests.signals import RATE

CLIPS = rp.demo_corpus()
AUDIO = rp.Audio(CLIPS[0].audio.samples[:40_000], RATE)


def test_weights_are_read_from_a_folder_and_checked(whisper_folder, tmp_path):
    english = rp.load_detector("english", whisper_folder)
    assert_array_equal(english(AUDIO).similarity, rp.load_detector()(AUDIO).similarity)
    with pytest.raises(ValueError, match="checksum differs"):
        replace(english, encoder=replace(english.encoder, sha256="0"))(AUDIO)
    (tmp_path / "model.safetensors").write_text("a pointer to a large file")
    with pytest.raises(ValueError, match=r"model\.safetensors: is damaged"):
        rp.load_detector("english", tmp_path)(AUDIO)


@pytest.mark.slow
def test_windows_over_a_long_recording_agree_with_its_sentences_alone(whisper_folder):
    english, x = rp.load_detector(), AUDIO.samples
    alone = english(AUDIO).similarity[:250].argmax(1)
    joined = english(rp.Audio(np.tile(x, 12), RATE)).similarity[:3000].argmax(1)
    assert (joined.reshape(12, 250) == alone).mean(1).min() > 0.85


@pytest.mark.slow
def test_moving_the_windows_changes_nothing(whisper_folder):
    english, x = rp.load_detector(), np.concatenate([clip.audio.samples for clip in CLIPS])
    whole, cut = (english(rp.Audio(x[n * RATE :], RATE)).similarity for n in (0, 7))
    assert len(cut) > WINDOW
    assert_allclose(whole[1600:], cut[900:], atol=0.01)  # the cut is heard for under 9 s


@pytest.mark.slow
def test_it_learns_from_a_minute_of_speech_and_is_saved(whisper_folder, tmp_path):
    rp.save(tmp_path / "model", rp.train_detector(CLIPS.filter(lambda u: u.speaker != "john")))
    unheard = CLIPS.filter(lambda u: u.speaker == "john")
    assert rp.evaluate_detector(rp.load_detector(tmp_path / "model"), unheard).frame_accuracy > 0.6


@pytest.mark.slow
@pytest.mark.parametrize("name", ENCODERS)
def test_the_port_gives_what_transformers_gives(name, whisper_folder):
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    ours, x, steps = ENCODERS[name], AUDIO.samples, 125
    mel = spectrogram(x)[: 2 * steps]
    extractor = transformers.WhisperFeatureExtractor()
    theirs = extractor(x - x.mean(), sampling_rate=RATE).input_features[0].T
    # Loudness adds a constant. The floors differ, and it mirrors the ends where we add zeros.
    pair = np.stack([mel[2:248], theirs[2:248]])
    above = (pair > pair.min((1, 2), keepdims=True)).all(0)
    assert above.mean() > 0.8
    assert np.ptp((pair[0] - pair[1])[above]) < 0.011  # our floor is a soft one

    # It takes 30 s alone, unless its table of positions is cut to length.
    model = transformers.WhisperModel.from_pretrained(ours.repository).encoder
    model.config.max_source_positions = steps
    model.embed_positions = torch.nn.Embedding.from_pretrained(model.embed_positions.weight[:steps])
    model.layer_norm = torch.nn.Identity()
    with torch.no_grad():
        states = model(torch.tensor(mel.T[None]), output_hidden_states=True).hidden_states
    tensors = read_tensors(_download(ours.repository), ours.layers)
    found = Whisper.of(tensors, ours.layers, radius=128)(np.pad(mel, [(0, 6), (0, 0)]), len(mel))
    for layer, state in enumerate(found):
        assert_allclose(state[:steps], states[layer][0].numpy(), atol=5e-3, rtol=1e-3)
