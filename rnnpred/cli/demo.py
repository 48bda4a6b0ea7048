"""`rnnpred demo`."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from rnnpred.checkpoint.detectors import load_detector
from rnnpred.cli.detect import draw
from rnnpred.cli.runs import Run, perform
from rnnpred.data.corpora import Corpus, demo_corpus
from rnnpred.data.kinds import Kind
from rnnpred.data.labels.segments import Segment
from rnnpred.data.output import check_outputs
from rnnpred.online.by_name import PRESETS, by_rate
from rnnpred.phonemes.alignment import align
from rnnpred.scoring import mean_score
from rnnpred.tables import Row, as_text

FIGURE = Path("rnnpred-demo.png")
DETECTION_FIGURE = Path("rnnpred-demo-detection.png")
_DRAWN = ("john/sx421", "mixture")
_SENTENCE = "Those who teach values first abolish cheating."


def run() -> None:
    """Show both halves of the library on the built-in clips."""
    check_outputs([FIGURE, DETECTION_FIGURE], [], [Kind.FIGURE])
    _predict(demo_corpus())
    _detect(demo_corpus())


def _predict(clips: Corpus) -> None:
    """Print the gain of every preset on every voice, and draw one signal with its error."""
    models = {name: by_rate(name) for name in PRESETS}
    # Neighbouring runs have different models, so that the models compile side by side.
    pairs = [(clip, name) for clip in clips for name in models]
    runs = [
        Run(clip.path, name, models[name], plot=FIGURE if (clip.id, name) == _DRAWN else None)
        for clip, name in pairs
    ]
    scores = defaultdict(list)
    for (clip, name), outcome in zip(pairs, perform(runs), strict=True):
        if isinstance(outcome, Exception):
            raise outcome
        scores[clip.speaker, name].append(outcome.score)

    rows: list[Row] = []
    for voice in clips.speakers:
        means = {name: mean_score(scores[voice, name]) for name in models}
        notes = [f"{name}: {note}" for name, (*_, note) in means.items() if note]
        rows.append((voice, *(gain for gain, *_ in means.values()), "; ".join(notes)))
    sentences = len(clips) // len(clips.speakers)
    print(f"Prediction gain in dB, the mean over {sentences} sentences of synthetic speech\n")
    print(as_text(("voice", *models, ""), rows))
    print(
        f"\nSaved {FIGURE}: one sentence, and the error that {_DRAWN[1]} leaves of it.", flush=True
    )


def _detect(clips: Corpus) -> None:
    """Detect the phones of one sentence, and align its words, with a shipped detector."""
    detector, audio = load_detector("english-small"), clips[_DRAWN[0]].audio
    found, aligned = detector(audio), align(detector, audio, text=_SENTENCE)
    draw(found, aligned.phones, DETECTION_FIGURE)

    def within(word: Segment, segments: Sequence[Segment]) -> str:
        return " ".join(
            x for start, end, x in segments if word.start <= (start + end) / 2 < word.end
        )

    rows = [
        (word.label, word.start, within(word, aligned.phones), within(word, found.segments))
        for word in aligned.words
    ]
    print(f'\nThe phones that english-small finds in "{_SENTENCE}"\n')
    print(as_text(("word", "start (s)", "dictionary", "detected"), rows))
    print(f"\nSaved {DETECTION_FIGURE}: spectrogram, aligned phones and detected similarity.")
