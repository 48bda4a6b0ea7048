"""The command line's grammar. It imports nothing heavy, so that `--help` answers at once."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from rnnpred import __version__

Add = Callable[..., object]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def parser() -> argparse.ArgumentParser:
    """Each command's options are the parameters of `run` in the module of its name."""
    about = "Predict speech with recurrent networks that learn online, and detect phonemes."
    top = _Parser(prog="rnnpred", description=about)
    top.add_argument("--version", action="version", version=f"rnnpred {__version__}")
    commands = top.add_subparsers(dest="command", required=True)

    def command(name: str, about: str) -> Add:
        return commands.add_parser(name, help=about, description=about).add_argument

    command("demo", "predict and detect on the built-in clips, and save figures in this folder")
    _predict(command("predict", "predict audio files sample by sample, and print each one's gain"))
    _sweep(command("sweep", "score every combination of settings on every file, and save them all"))
    _adpcm(command("adpcm", "code a recording by ADPCM, and save what the decoder would give"))
    _train(command("train", "train a phoneme detector on labelled speech"))
    _evaluate(command("evaluate", "score a phoneme detector on labelled speech"))
    _detect(command("detect", "find the phones in recordings"))
    _align(command("align", "find the times of the words and phones of a transcript"))
    return top


def _predict(add: Add) -> None:
    _audio(add)
    add(
        "--model",
        dest="models",
        action="append",
        metavar="NAME",
        help="mixture (the default), rtrl, narma, erls, narma-posteriori, nlms, rls, prnn, gru, "
        "or a saved predictor's file; repeat to compare",
    )
    _settings(add)
    _channel(add)
    _json(add)
    add(
        "--reference",
        type=Path,
        metavar="FILE",
        help="the inputs to predict from, such as a call's far end; nlms is then the default model",
    )
    add(
        "--residual",
        type=Path,
        metavar="OUT",
        help="save the prediction error as audio: FILE.wav for one run, or a folder",
    )
    add(
        "--plot",
        type=Path,
        metavar="OUT",
        help="save a figure of signal and error: FILE.png, .pdf or .svg for one run, or a folder",
    )


def _sweep(add: Add) -> None:
    _audio(add)
    add(
        "--model",
        dest="models",
        action="append",
        required=True,
        metavar="NAME",
        help="a preset; repeat for several, of which each gets the settings that it takes",
    )
    add(
        "--grid",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=A,B",
        help="the values to try, as in eta=0.1,0.3 order=8,12 seed=0,1 frozen=False,True",
    )
    add(
        "--point",
        dest="points",
        nargs="+",
        action="append",
        default=[],
        metavar="KEY=A",
        help="one combination to try, as in eta=0.1 order=8; repeat for more",
    )
    add("--weights", type=Path, metavar="FILE", help="start from the state in a saved predictor")
    add(
        "--reference",
        type=Path,
        metavar="PATH",
        help="the inputs to predict from: a folder with the same file names, or one file for all",
    )
    add(
        "--out",
        type=Path,
        required=True,
        metavar="FILE",
        help="NAME.nc for netCDF or NAME.csv; an interrupted sweep resumes from FILE.blocks",
    )
    _settings(add)
    _channel(add)
    _speaker(add)
    add("--scheduler", metavar="ADDRESS", help="run on the Dask cluster at tcp://HOST:PORT")


def _adpcm(add: Add) -> None:
    add("audio", type=Path, metavar="AUDIO", help="one recording")
    add("--out", type=Path, required=True, metavar="FILE.wav", help="the file to write")
    add("--bits", type=int, choices=range(2, 6), default=4, help="for each sample (default: 4)")
    add("--model", default="mixture", metavar="NAME", help="a preset (default: mixture)")
    _settings(add)
    _channel(add)


def _train(add: Add) -> None:
    add("paths", nargs="+", type=Path, metavar="CORPUS", help="folders or files of labelled speech")
    add("--out", type=Path, required=True, metavar="MODEL", help="the file to write")
    add(
        "--network",
        choices=["whisper", "whisper-base", "conv", "paper"],
        default="whisper",
        help="whisper (the default) and whisper-base download a pretrained encoder once; conv, and "
        "Astapov's paper, need no download and err more",
    )
    add(
        "--phone",
        dest="phones",
        action="append",
        metavar="LABEL",
        help="detect this phone alone; repeat for more (default: all)",
    )
    add(
        "--junction",
        type=float,
        default=0.02,
        metavar="SECONDS",
        help="how long the target takes to pass from one phone to the next (default: 0.02)",
    )
    add(
        "--steps",
        type=int,
        metavar="N",
        help="optimiser steps (default: more for a larger corpus)",
    )
    add("--seed", type=int, default=0, metavar="N", help="of the random choices (default: 0)")
    _encoder_folder(add)
    _speaker(add)
    _labels(add)


def _evaluate(add: Add) -> None:
    _detector(add)
    add("paths", nargs="+", type=Path, metavar="CORPUS", help="folders or files of labelled speech")
    _json(add)
    add("--plot", type=Path, metavar="FILE.png", help="save a figure of the phones it confuses")
    _speaker(add)
    _labels(add)


def _detect(add: Add) -> None:
    _detector(add)
    _segments(add)
    add(
        "--phone",
        dest="phones",
        action="append",
        default=[],
        metavar="LABEL",
        help="list only the occurrences of this phone; repeat for more",
    )
    add(
        "--plot",
        type=Path,
        metavar="FILE.png",
        help="save the spectrogram, the similarity, and the target if the audio has labels",
    )
    _labels(add)


def _align(add: Add) -> None:
    _detector(add)
    _segments(add)
    add("--text", help="what was said (default: NAME.txt or NAME.lab beside each recording)")
    add("--phones", help='the phones that were said, instead of text, as in "sil dh ah"')
    add(
        "--dictionary",
        type=Path,
        metavar="FILE",
        help="lines of `word phone phone ...` (default: CMUdict, for English)",
    )


def _detector(add: Add) -> None:
    add("model", type=Path, metavar="MODEL", help="english, english-small, or a file from `train`")
    _encoder_folder(add)


def _encoder_folder(add: Add) -> None:
    add(
        "--encoder-folder",
        type=Path,
        metavar="FOLDER",
        help="holds Whisper's model.safetensors (default: download it once from Hugging Face)",
    )


def _segments(add: Add) -> None:
    _audio(add)
    add(
        "--out",
        type=Path,
        metavar="OUT",
        help="a folder for TextGrids, or for one recording FILE.TextGrid or FILE.json "
        "(default: print)",
    )
    add(
        "--force",
        action="store_true",
        help="recompute all, and let --out replace label files and edited results",
    )
    _json(add)
    _channel(add)


def _labels(add: Add) -> None:
    add(
        "--phone-map",
        default="auto",
        metavar="MAP",
        help="timit39, nostress (drops stress digits), none, or a file of `old new` lines "
        "(default: timit39 for TIMIT's phone set)",
    )
    add("--tier", metavar="NAME", help="the TextGrid tier that holds the phones")
    add("--labels", metavar="SUFFIX", help="the label files to read where several fit, as in .lab")
    add(
        "--label-folder",
        metavar="FOLDER",
        help="where the labels are: a path, or the name of a folder beside or above the audio",
    )


def _speaker(add: Add) -> None:
    add(
        "--speaker",
        metavar="PATTERN",
        help="a regular expression that finds the speaker in each path, as in 'jvs[0-9]+' "
        "(default: from the layout of the folders)",
    )


def _audio(add: Add) -> None:
    add("paths", nargs="+", type=Path, metavar="PATH", help="audio files, or folders to search")


def _settings(add: Add) -> None:
    add(
        "--set",
        dest="settings",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override one of the model's settings, as in order=16; repeat for more",
    )


def _channel(add: Add) -> None:
    add("--channel", type=int, metavar="N", help="counting from 0 (default: the loudest)")


def _json(add: Add) -> None:
    add("--json", dest="as_json", action="store_true", help="give JSON instead of a table")
