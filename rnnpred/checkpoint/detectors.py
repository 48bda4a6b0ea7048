"""Opening a detector by its file, or by the name of one that comes with the package."""

from pathlib import Path

from rnnpred.checkpoint import restore
from rnnpred.data.audio import PathLike
from rnnpred.phonemes.detector import Detector

SHIPPED = {
    name: Path(__file__).parents[1] / "phonemes" / f"{name}.safetensors"
    for name in ("english", "english-small")
}


def load_detector(model: PathLike = "english", encoder_folder: PathLike | None = None) -> Detector:
    """Open a detector of English that comes with the package, or one that you saved.

    Both shipped detectors give CMUdict's 39 phones, in lower case, and `sil`. They were trained on
    model-labelled speech from LibriSpeech (Panayotov et al., 2015).

    Args:
        model: `"english"`, which downloads Whisper's encoder when it is first called;
            `"english-small"`, which needs no download and errs more; or the path of a file.
        encoder_folder: A folder with the encoder's `model.safetensors`, to use with no download.

    Example:
        >>> import rnnpred as rp
        >>> rp.load_detector("english-small").phones[:4]
        ('aa', 'ae', 'ah', 'ao')
    """
    path = Path(model)
    if not path.is_file():
        path = SHIPPED.get(str(model), path)
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file; the shipped ones are {', '.join(SHIPPED)}")
    detector = restore(path).model
    if not isinstance(detector, Detector):
        raise ValueError(f"{path}: holds a predictor; a detector comes from `rnnpred train`")
    return detector.with_encoder_folder(encoder_folder)
