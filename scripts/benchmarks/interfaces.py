"""Time every command and public function on one second of speech, and on a whole corpus.

Each case has a fresh process. A command is timed as a whole. A function's first call includes its
imports and compilation, and its second is warm. Functions of one signal get the corpus end to end.
"""

import contextlib
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import tyro
from timer import timed

import rnnpred as rp
from rnnpred.data.output import wav_writer
from rnnpred.tables import as_text

COMMANDS = [
    "--help",
    "demo",
    "predict corpus",
    "predict corpus --model erls",
    "predict speech.wav --model erls --residual error.wav --plot error.png",
    "sweep corpus --model rtrl --grid eta=0.5,1,1.5,2 feedback_gain=0.1,0.2 --out runs.nc",
    "train pair --network paper --out paper.model",
    "train pair --network conv --out conv.model",
    "evaluate conv.model corpus",
    "detect conv.model speech.wav --out speech.TextGrid --force --plot phones.png",
]
INPUTS = """
import time, jax, numpy as np, rnnpred as rp
audio, corpus = rp.load("speech.wav"), rp.corpus("corpus")
x = audio.samples[: len(audio.samples) // 8 * 8]
"""
RUNS = "runs = rp.sweeps.load('runs.nc')"
DETECTOR = "detector = rp.restore('conv.model').model"
SEGMENTS = "segments = rp.load_labels('speech.TextGrid')"
STEP = """
w = rp.preset("erls", scaling=None).init().weights
state, pi = rp.initial_state(w)
def loop(step, *carry):
    def one(carry, sample):
        return step(*carry, sample), None
    return jax.jit(lambda x: jax.lax.scan(one, (state, w, pi, *carry), x + 0.5))
rtrl = loop(lambda *a: rp.rtrl_step(*a, eta=0.3))
erls = loop(lambda *a: rp.erls_step(*a, q=1e-4, r=1e-3), np.eye(w.size, dtype=np.float32))
"""
# Each call, and what to prepare for it.
FUNCTIONS = {
    "rp.load('speech.wav')": "",
    "rp.load('speech.wav', rate=8000)": "",
    "[u.phones for u in rp.corpus('corpus')]": "",
    **{f"rp.predict(rp.preset({name!r}), x)": "" for name in rp.PRESETS},
    "rtrl(x)": STEP,
    "erls(x)": STEP,
    "rp.narma_process(x, [0.5, -0.2], [0.3])": "",
    "rp.prediction_gain(x, x[::-1])": "",
    "rp.segmental_gain(x, x[::-1])": "",
    "rp.pad(signals)": "signals = [u.audio.samples for u in corpus]",
    "rp.sweep('erls', corpus, q=np.geomspace(1e-5, 1e-2, 8))": "",
    "rp.sweeps.best(runs)": RUNS,
    "rp.sweeps.save(runs, 'again.nc')": RUNS,
    "rp.sweeps.load('runs.nc')": "",
    "rp.train_gate(corpus, steps=20)": "",
    "rp.wavelets.decompose(x, 'db4', 3)": "",
    "rp.wavelets.reconstruct(x, 'db4', 3)": "",
    "rp.Head.fit(x.reshape(-1, 8))": "",
    "rp.LogMel()(x)": "",
    "rp.similarity(segments, detector.phones, times)": (
        f"{SEGMENTS}; {DETECTOR}; times = np.arange(0, audio.duration, 0.01)"
    ),
    "rp.train_detector(rp.corpus('pair'), 'paper')": "",
    "detector(audio).segments": DETECTOR,
    "rp.evaluate_detector(detector, corpus)": DETECTOR,
    "rp.load_labels('speech.TextGrid')": "",
    "rp.write_textgrid('again.TextGrid', segments, audio.duration)": SEGMENTS,
    "rp.save('again.model', detector)": DETECTOR,
    "rp.restore('conv.model')": "",
    "rp.plot.save(rp.plot.signal_and_error(x, x, 16000)[0].figure, 'a.png')": "",
    "rp.plot.save(rp.plot.detection(found)[0].figure, 'a.png')": (
        f"{DETECTOR}; found = detector(audio)"
    ),
    "rp.plot.save(rp.plot.curves(runs, 'eta').figure, 'a.png')": RUNS,
}
TWICE = """
for _ in range(2):
    start = time.perf_counter()
    jax.block_until_ready({call})
    print(seconds := time.perf_counter() - start)
    if seconds > 20:  # compilation is then a small part
        break
"""


def main(corpus: Path, /, only: tuple[str, ...] = (), keep: Path | None = None) -> None:
    """Print the times in seconds.

    Args:
        corpus: Labelled speech at one rate, such as the 100 minutes of festvox-ru.
        only: Time just the cases that contain one of these words. Later ones need the files that
            the commands write, so use --keep.
        keep: A folder for the inputs and outputs. By default it is temporary.
    """
    with contextlib.nullcontext(keep) if keep else tempfile.TemporaryDirectory() as root:
        folders = Path(root, "second"), Path(root, "whole")
        if not folders[1].exists():
            prepare(corpus, *folders)
        rows = []
        for case in (*COMMANDS, *FUNCTIONS):
            if not only or any(word in case for word in only):
                time_it = command if case in COMMANDS else function
                times = (x for folder in folders for x in time_it(case, folder))
                rows.append((case, *(x and f"{x:.3g}" for x in times)))
                print(*rows[-1], file=sys.stderr)
    print(as_text(("", "1 s: cold", "warm", "corpus: cold", "warm"), rows))


def prepare(path: Path, second: Path, whole: Path) -> None:
    """Each folder gets speech.wav, a corpus of that length, and one of two utterances or more."""
    corpus = rp.corpus(path)
    rate = corpus[0].audio.rate
    for folder, utterances in (("corpus", corpus[:1]), ("pair", corpus[:2])):
        for number, utterance in enumerate(utterances):
            file = second / folder / f"{number}.wav"
            with wav_writer(file, rate, rate) as writer:
                writer.write(utterance.audio.samples[:rate])
            phones = [p._replace(end=min(p.end, 1)) for p in utterance.phones if p.start < 1]
            rp.write_textgrid(file.with_suffix(".TextGrid"), phones, 1)
    (second / "speech.wav").symlink_to("corpus/0.wav")
    with wav_writer(whole / "speech.wav", rate, 0) as writer:
        for utterance in corpus:
            writer.write(utterance.audio.samples)
    for name in ("corpus", "pair"):
        (whole / name).symlink_to(path.resolve())


def command(line: str, folder: Path) -> list[float | None]:
    seconds, _ = timed(lambda: run("-m", "rnnpred", *shlex.split(line), folder=folder))
    return [seconds, None]


def function(call: str, folder: Path) -> list[float | None]:
    printed = run("-c", f"{INPUTS}\n{FUNCTIONS[call]}\n{TWICE.format(call=call)}", folder=folder)
    return [*map(float, printed.split()), None][:2]


def run(*arguments: str, folder: Path) -> str:
    return subprocess.check_output([sys.executable, *arguments], cwd=folder, text=True)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
