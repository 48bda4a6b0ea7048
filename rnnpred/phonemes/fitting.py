"""Training a detector on a labelled corpus."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from rnnpred.checks import seed_number, whole
from rnnpred.data.audio import PathLike, stated_rate
from rnnpred.data.corpora import Utterance, utterances_of
from rnnpred.data.labels.segments import Segment, composed, is_silence
from rnnpred.phonemes.decoding import Decoder
from rnnpred.phonemes.detector import Detector, resampled, spectrogram
from rnnpred.phonemes.encoder import ENCODERS
from rnnpred.phonemes.features import LogMel
from rnnpred.phonemes.learning import learn
from rnnpred.phonemes.pools import Source, Store
from rnnpred.phonemes.recipes import EPOCHS, RECIPES, plan
from rnnpred.phonemes.targets import OTHER, has_silence_label
from rnnpred.progress import Progress

_MOST_STEPS = 10**7
Labels = Sequence[Sequence[Segment]]


def train_detector(
    corpus: Iterable[Utterance],
    network: str = "whisper",
    *,
    phones: Sequence[str] | None = None,
    junction: float = 0.02,
    features: LogMel | None = None,
    steps: int | None = None,
    seed: int = 0,
    encoder_folder: PathLike | None = None,
    progress: Progress = None,
) -> Detector:
    """Train a phoneme detector, on the corpus as it is and with noise, echo and a narrow band.

    Each of its networks holds out a different tenth of the speakers, or of the utterances if there
    are under three speakers, and keeps the weights of its best epoch on them. If the corpus has
    no label for silence, its empty intervals are learned as pauses, and are detected as gaps.

    Args:
        corpus: Labelled utterances, two or more.
        network: `"whisper"` or `"whisper-base"`, which read speech through a pretrained encoder
            that is downloaded once; `"conv"`; or `"paper"` for Astapov's block perceptron.
        phones: The phones to detect. The default is all that the corpus has.
        junction: The width in seconds of the targets' slopes; see `similarity`.
        features: For `"conv"` and `"paper"`. The default is `LogMel` at 16 kHz, or at the corpus's
            lowest rate if that is less.
        steps: Optimiser steps, rounded down to whole epochs. The default grows with the corpus.
        seed: Sets the first weights, and the random stretches and degradations of speech.
        encoder_folder: A folder with the encoder's `model.safetensors`, to use with no download.
        progress: Whether to show a bar, or a function to call after each epoch with each
            network's validation error. There are 20 epochs, or more for many hours of speech.

    Example:
        >>> import rnnpred as rp
        >>> clips = rp.demo_corpus()
        >>> detector = rp.train_detector(clips[1:], "paper", phones=["s"], steps=300)
        >>> {segment.label for segment in detector(clips["john/sx54"].audio).segments}
        {'s'}
    """
    if network not in RECIPES:
        raise ValueError(f"there is no network {network!r}; choose from {', '.join(RECIPES)}")
    steps = None if steps is None else whole("steps", steps, EPOCHS, _MOST_STEPS)
    recipe, seed, encoder = RECIPES[network], seed_number(seed), ENCODERS.get(network)
    if not 0 <= junction <= 1:
        raise ValueError(f"junction must be from 0 to 1 second, such as 0.02; got {junction!r}")
    if encoder and features not in (None, LogMel()):
        raise ValueError(f'{network} has features of its own; for yours, use network="conv"')
    if features is None:
        corpus = list(utterances_of(corpus))
        features = default_features(corpus, network)

    with closing(Store(features.rate)) as store:
        speakers, labels = _read(corpus, store)
        classes, pause = _classes(labels, phones)
        if encoder:
            folder = None if encoder_folder is None else Path(encoder_folder)
            encoder = replace(encoder, folder=folder).pinned()
        inputs, stride = (encoder, 2) if encoder else (partial(spectrogram, features), 1)
        groups = _groups(speakers, {piece.utterance for piece in store.pieces})
        source = Source(
            store, groups, inputs, stride, features, classes, pause, junction, recipe.no_speech
        )
        seconds = sum(piece.length for piece in store.pieces) / store.rate
        length = plan(recipe, steps, seconds, features.hop)
        learned = learn(source, network, recipe, length, seed, progress)
    return Detector(
        *learned,
        kind=network,
        phones=classes,
        features=features,
        junction=float(junction),
        gaps_are_pauses=phones is None and OTHER in classes,
        decoder=Decoder.counted(labels, classes),
        encoder=encoder,
        removes_offset=True,
    )


def default_features(utterances: Iterable[Utterance], network: str) -> LogMel:
    """At 16 kHz or, with no encoder, the recordings' lowest rate. Only their headers are read."""
    rates = [] if network in ENCODERS else [stated_rate(u.path) for u in utterances]
    return LogMel(min([16_000, *filter(None, rates)]))


def _read(corpus: Iterable[Utterance], store: Store) -> tuple[list[str], Labels]:
    """Fill the store, and return each utterance's speaker and labels."""
    speakers, labels = [], []
    for i, utterance in enumerate(map(Utterance.loaded, utterances_of(corpus))):
        store.add(i, resampled(utterance.audio, store.rate), utterance.intervals)
        speakers.append(utterance.speaker)
        labels.append(utterance.intervals)
    if len(labels) < 2:
        raise ValueError(f"training needs two utterances or more; got {len(labels)}")
    if has_silence_label(labels):  # then an empty interval is speech that was left unlabelled
        labels = [[segment for segment in segments if segment.label] for segments in labels]
        store.drop_empty_intervals()
    return speakers, labels


def _classes(labels: Labels, wanted: Sequence[str] | None) -> tuple[tuple[str, ...], str]:
    """The detector's classes, and the one that a recording without speech belongs to."""
    seconds = Counter[str]()
    for segments in labels:
        for start, end, label in segments:
            seconds[label] += end - start  # pyright: ignore[reportArgumentType]
    present = sorted(seconds)
    if len(present) < 2:
        raise ValueError(f"training needs two different labels or more; the corpus has {present}")
    named = [label for label in present if label != OTHER]
    pause = max(filter(is_silence, named), key=seconds.__getitem__, default=OTHER)
    pause = OTHER if OTHER in present else pause
    if wanted is None:
        return (*named, OTHER) if pause == OTHER else tuple(named), pause
    listed = [wanted] if isinstance(wanted, str) else wanted
    chosen = list(dict.fromkeys(composed(str(phone)) for phone in listed))
    if not chosen or not set(chosen) <= set(named):
        raise ValueError(f"phones must be among the corpus's, {' '.join(named)}; got {chosen}")
    return (*chosen, OTHER), pause


def _groups(speakers: list[str], utterances: set[int]) -> dict[int, int]:
    """Number what is held out together: speakers or, if there are under three, utterances."""
    names = sorted({speakers[i] for i in utterances})
    if len(names) < 3:
        return {i: n for n, i in enumerate(sorted(utterances))}
    numbers = {name: n for n, name in enumerate(names)}
    return {i: numbers[speakers[i]] for i in utterances}
