"""Peak memory of whole processes on long audio."""

import subprocess
import sys

import pytest
import soundfile

import rnnpred as rp
from tests.signals import RATE, speech

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc"),
]


def recording(path, minutes, rate=RATE):
    x = speech()
    with soundfile.SoundFile(path, "w", rate, 1) as file:
        for _ in range(minutes * 60 * rate // len(x) + 1):
            file.write(x)
    return str(path)


def peak_bytes(code):
    # Not ru_maxrss, which a child inherits from the process that started it.
    code += "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    peak = int(done.stdout.split()[-1]) * 1024
    print(f"{peak / 1e6:.0f} MB")
    return peak


@pytest.mark.parametrize(("model", "minutes"), [("erls", 60), ("mixture", 2)])
def test_the_command_needs_no_more_for_ten_times_the_audio(tmp_path, model, minutes):
    options = ["--model", model]
    options += ["--residual", str(tmp_path / "e.wav"), "--plot", str(tmp_path / "e.png")]

    def peak(minutes):
        arguments = ["predict", recording(tmp_path / "a.wav", minutes), *options]
        return peak_bytes(f"from rnnpred.cli import main; assert main({arguments}) == 0")

    usual = peak(minutes)
    assert usual < 1e9
    assert peak(10 * minutes) < 1.1 * usual


def test_an_hour_loaded_predicted_and_scored_whole_fits_in_a_gigabyte(tmp_path):
    code = f"""
import rnnpred as rp
x = rp.load({recording(tmp_path / "a.wav", 60)!r}).samples
assert rp.prediction_gain(x, rp.predict(rp.preset("erls"), x).error) > 10"""
    assert peak_bytes(code) < 1e9


def test_detection_on_an_hour_at_48_khz_fits_in_a_gigabyte(tmp_path):
    model = str(tmp_path / "model")
    rp.save(model, rp.train_detector(rp.demo_corpus(), "conv", steps=20))
    audio = recording(tmp_path / "a.wav", 60, rate=48_000)
    arguments = ["detect", model, audio, "--out", f"{model}.TextGrid", "--plot", f"{model}.png"]
    assert peak_bytes(f"from rnnpred.cli import main; assert main({arguments}) == 0") < 1e9


def test_an_hour_with_a_reference_needs_no_more_than_six_minutes(tmp_path):
    def peak(minutes):
        near, far = (recording(tmp_path / name, minutes) for name in ("near.wav", "far.wav"))
        arguments = ["predict", near, "--reference", far, "--residual", str(tmp_path / "e.wav")]
        return peak_bytes(f"from rnnpred.cli import main; assert main({arguments}) == 0")

    assert peak(60) < 1.1 * peak(6)
