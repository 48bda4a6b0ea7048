"""Score the detectors on TIMIT's dialect regions 5 and 6, beside PocketSphinx.

The networks are trained on regions 1 to 4, and sa1 and sa2 are left out. Needs the `bench` extra.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import pocket_sphinx
import tyro
from timer import timed

import rnnpred as rp
from rnnpred.checkpoint.detectors import SHIPPED
from rnnpred.data.phone_maps import TIMIT39
from rnnpred.phonemes import degradation
from rnnpred.phonemes.matching import error_rate, merged, paired
from rnnpred.tables import Row, as_text

RATE = 16_000
CONDITIONS = {
    "noise, 20 dB": lambda x, rng: degradation.mixed(x, rng.standard_normal(len(x)), 20),
    "8 kHz": lambda x, _: degradation.narrowband(x, RATE),
    "telephone": lambda x, _: degradation.telephone(x, RATE),
    "echo, 0.5 s": lambda x, rng: degradation.reverberant(x, RATE, 0.5, 5, rng),
    "offset": lambda x, _: x + 0.1,
}


def main(
    timit: tyro.conf.Positional[Path],
    networks: tuple[str, ...] = ("whisper", "conv", "paper"),
    models: tuple[Path, ...] = (),
    shipped: bool = True,
    seed: int = 0,
) -> None:
    """Train `networks`, and score them, the saved `models` and the shipped detectors."""
    corpus = rp.corpus(timit).filter(lambda u: not u.name.startswith("sa"))
    training = corpus.filter(lambda u: u.dialect in ("dr1", "dr2", "dr3", "dr4"))
    test = corpus.filter(lambda u: u.dialect in ("dr5", "dr6"))
    detectors = {str(path): rp.load_detector(path) for path in models}
    for network in networks:
        seconds, detectors[network] = timed(
            partial(rp.train_detector, training, network, seed=seed)
        )
        print(f"{network} trained in {seconds:.0f} s", flush=True)

    header = ("in %", "PER", "frames", "boundary F1", "aligned", "mean AP")
    print(as_text(header, [(name, *clean(d, test)) for name, d in detectors.items()]))
    rows = [(name, *degraded(d, test)) for name, d in detectors.items()]
    print(as_text(("frames; PER", *CONDITIONS), rows))
    if shipped:
        print(as_text(("in %", "PER, no silence", "words in 20 ms", "in 50 ms"), english(test)))
        detectors |= {name: rp.load_detector(name) for name in SHIPPED}
    rows = [(name, phones_in_noise(d), *seams(d, test)) for name, d in detectors.items()]
    print(as_text(("", "phones in no speech", "frames changed by a cut (%)", "wrong (%)"), rows))


def clean(detector: rp.Detector, test: rp.Corpus) -> list[float]:
    s, misses = rp.evaluate_detector(detector, test), []
    for utterance in test:
        true = merged(utterance.phones)
        found = rp.align(detector, utterance.audio, phones=[x.label for x in true]).phones
        misses += [a.start - b.start for a, b in zip(true[1:], found[1:], strict=True)]
    shares = s.phone_error_rate, s.frame_accuracy, s.boundary_f1, within(misses, 0.02)
    return [100 * share for share in (*shares, s.mean_average_precision)]


def degraded(detector: rp.Detector, test: rp.Corpus) -> list[str]:
    cells = []
    for change in CONDITIONS.values():
        rng, changed = np.random.default_rng(0), []
        for u in test:
            audio = rp.Audio(change(u.audio.samples, rng), RATE)
            changed.append(replace(u, _loaded=(audio, u.intervals)))
        scores = rp.evaluate_detector(detector, changed)
        cells.append(f"{100 * scores.frame_accuracy:.1f}; {100 * scores.phone_error_rate:.1f}")
    return cells


def english(test: rp.Corpus) -> list[Row]:
    """Word starts are scored on the sentences that PocketSphinx can align."""
    edits, alignable = Counter(), []
    for u in test:
        sides = (
            [s.label for s in u.phones],
            [TIMIT39.get(x, x) for x in pocket_sphinx.recognised(u.audio)],
        )
        edits += paired(*([x for x, _ in groupby(side) if x != "sil"] for side in sides))
        words = rp.load_labels(u.path.with_suffix(".wrd"), rate=RATE)
        if tiers := pocket_sphinx.aligned(u.audio, [word.label for word in words]):
            alignable.append((u.audio, words, tiers[1]))

    def starts(found: Callable[..., Sequence[rp.Segment]]) -> list[float]:
        pairs = (zip(entry[1], found(*entry), strict=True) for entry in alignable)
        misses = [a.start - b.start for sentence in pairs for a, b in sentence]
        return [100 * within(misses, seconds) for seconds in (0.02, 0.05)]

    rows: list[Row] = [("PocketSphinx", 100 * error_rate(edits), *starts(lambda *e: e[2]))]
    for name in SHIPPED:
        detector = rp.load_detector(name)
        errors = rp.evaluate_detector(detector, test).phone_error_rate_without_silence
        shares = starts(
            lambda audio, words, _, d=detector: (
                rp.align(d, audio, text=" ".join(word.label for word in words)).words
            )
        )
        rows.append((name, 100 * errors, *shares))
    return rows


def phones_in_noise(detector: rp.Detector) -> int:
    """In 20 recordings of hiss, room tone or digital silence, of 0.5 to 15 s."""
    rng = np.random.default_rng(1)
    lengths = np.geomspace(RATE / 2, 15 * RATE, 20).astype(int)
    found = (detector(rp.Audio(degradation.no_speech(n, RATE, rng), RATE)) for n in lengths)
    return sum(segment.label != "sil" for one in found for segment in one.segments)


def seams(detector: rp.Detector, test: rp.Corpus) -> tuple[float, float]:
    """Join the sentences, and move every window by cutting off the first 4 s.

    The shares are of the frames whose best class changes, and of the rise in wrong frames over
    detecting each sentence alone.
    """
    samples, labels = np.empty(0, np.float32), []
    for u in test:
        shift, x = len(samples) / RATE, u.audio.samples
        labels += [rp.Segment(a + shift, b + shift, label) for a, b, label in u.phones]
        samples = np.append(samples, x / x.std())
    whole, cut = (detector(rp.Audio(samples[n * RATE :], RATE)).similarity for n in (0, 4))
    changed = np.mean(whole[800:].argmax(1) != cut[400:].argmax(1))
    joined = replace(test[0], _loaded=(rp.Audio(samples, RATE), tuple(labels)))
    apart, together = (rp.evaluate_detector(detector, c).frame_accuracy for c in (test, [joined]))
    return 100 * float(changed), 100 * (apart - together)


def within(misses: list[float], seconds: float) -> float:
    return float(np.mean(np.abs(misses) <= seconds))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
