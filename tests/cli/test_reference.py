import numpy as np
import pytest
import soundfile

import rnnpred as rp
from tests.signals import speech, write


@pytest.fixture
def call(tmp_path):
    far = speech()
    microphone = np.convolve(far, [0, 0.5, -0.2])[: len(far)].astype(np.float32)
    write(tmp_path / "mic.wav", microphone, subtype="FLOAT")
    write(tmp_path / "far.wav", far, subtype="FLOAT")
    write(tmp_path / "short.wav", far[:-1])
    write(tmp_path / "slow.wav", far, 8000)
    return microphone, far


def test_the_residual_is_the_microphone_less_its_echo(command, call):
    status, _, err = command("predict", "mic.wav", "--reference", "far.wav", "--residual", "e.wav")
    assert (status, err) == (0, "")
    expected = rp.predict("nlms", call[0], inputs=call[1]).error
    np.testing.assert_array_equal(soundfile.read("e.wav", dtype="float32")[0], expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["short.wav"], "samples, but the signal has"),
        (["slow.wav"], "8000 Hz"),
        (["absent.wav"], "absent.wav"),
        (["far.wav", "--model", "mixture"], "takes no inputs"),
        (["far.wav", "--set", "channels=2"], "channels=2"),
        (["far.wav", "--residual", "far.wav"], "far.wav"),
    ],
)
def test_a_reference_that_does_not_fit_gets_one_line(command, call, options, cause):
    status, _, err = command("predict", "mic.wav", "--reference", *options)
    assert status != 0
    assert cause in err
    assert err.count("\n") == 1
