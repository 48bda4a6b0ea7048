import pytest

import rnnpred as rp
from rnnpred.data.praat import compute_praat_offset
from tests.data.media import encode, make_noise
from tests.signals import write


# The offsets in samples were measured by saving such files as WAV in Praat 6.3.07.
@pytest.mark.parametrize(("rate", "offset"), [(8000, 1056), (22_050, 1056), (44_100, 1632)])
def test_offset_equals_the_one_measured_in_praat(tmp_path, rate, offset):
    path = write(tmp_path / "a.mp3", samples := make_noise(1, rate), rate)
    assert compute_praat_offset(path) == pytest.approx(offset / rate)
    path.write_bytes(encode(samples, "mp3", "libmp3lame", rate, write_xing="0"))
    assert compute_praat_offset(path) == pytest.approx(-625 / rate)


@pytest.mark.parametrize("container", ["wav", "adts", "mp4"])
def test_other_formats_have_no_offset(tmp_path, container):
    codec = "pcm_s16le" if container == "wav" else "aac"
    (tmp_path / "a.mp3").write_bytes(encode(make_noise(1, 8000), container, codec, 8000))
    assert compute_praat_offset(tmp_path / "a.mp3") == 0


def test_textgrid_labels_of_an_mp3_warn_and_other_labels_do_not(tmp_path):
    for name in "ab":
        write(tmp_path / f"{name}.mp3", make_noise(1, 8000), 8000)
    rp.write_textgrid(tmp_path / "a.TextGrid", [(0, 0.5, "s")], 1)
    (tmp_path / "b.phn").write_text("0 4000 s")
    with_textgrid, with_phn = rp.corpus(tmp_path)
    expected = with_phn.phones
    with pytest.warns(UserWarning, match="Praat shows .* 132 ms later .* WAV file"):
        assert with_textgrid.phones == expected
