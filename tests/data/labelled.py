"""Small labelled corpora, written for a test."""

import numpy as np

from tests.signals import write


def tree(root, files, rate=16000):
    """Half a second of audio for each `None`, and text for the rest."""
    for name, text in files.items():
        if text is None:
            write(root / name, np.zeros(rate // 2), rate, format="WAV")
        else:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text, encoding="utf-8")
    return root


def phn(labels):
    return "".join(f"{n * 500} {n * 500 + 500} {x}\n" for n, x in enumerate(labels.split()))


def mlf(**entries):
    bodies = (f'"{name}.lab"\n0 2500000 {label}\n.\n' for label, name in entries.items())
    return "#!MLF!#\n" + "".join(bodies)


def textgrid(tiers):
    """From each tier's name and labels, which last 0.1 s each; `_` is an empty interval."""
    lines = ['"ooTextFile" "TextGrid" 0 0.5', str(len(tiers))]
    for name, labels in tiers.items():
        lines.append(f'"IntervalTier" "{name}" 0 0.5 {len(labels.split())}')
        lines += [f'0.{n} 0.{n + 1} "{x.strip("_")}"' for n, x in enumerate(labels.split())]
    return "\n".join(lines)


def spoken(corpus):
    return [" ".join(phone.label for phone in utterance.phones) for utterance in corpus]
