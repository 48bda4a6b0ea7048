"""A folder of recordings as an ordered collection of utterances with speakers."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import overload

from rnnpred.checks import shown
from rnnpred.data.audio import Audio, PathLike, load, survey
from rnnpred.data.corpus_labels import CorpusLabels
from rnnpred.data.decoding import validate_seekable
from rnnpred.data.label_files import file_of
from rnnpred.data.labels.segments import Segment
from rnnpred.data.layout import InputWarning, get_unique_stems
from rnnpred.data.phone_maps import PhoneMap
from rnnpred.data.praat import warn_of_praat_offset
from rnnpred.data.recordings import find_recordings
from rnnpred.data.speakers import SpeakerRule, identify, speakers_by


@dataclass(frozen=True)
class Utterance:
    """One recording of a corpus. It holds paths, and reads its audio and phones on demand.

    Example:
        >>> import rnnpred as rp
        >>> utterance = rp.demo_corpus()["john/sx54"]
        >>> utterance
        Utterance(john/sx54, speaker john, file sx54.flac)
        >>> utterance.audio.rate, utterance.phones[0].label
        (16000, 'sil')
    """

    id: str
    """Unique in its corpus: `dr6-mbma1/sx54` for TIMIT, else the relative path less its suffix."""
    speaker: str
    """From the layout of TIMIT or LibriSpeech, from `speaker=`, or else the folder's name."""
    path: Path
    """The audio file."""
    dialect: str | None = None
    """TIMIT's dialect region, `dr1` to `dr8`."""
    _labels: CorpusLabels | None = field(default=None, compare=False)
    _loaded: tuple[Audio, tuple[Segment, ...]] | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return f"Utterance({self.id}, speaker {self.speaker}, file {self.path.name})"

    @property
    def name(self) -> str:
        """The last part of the id, which in TIMIT names the sentence."""
        return self.id.rpartition("/")[2]

    @property
    def audio(self) -> Audio:
        """The recording, read each time that it is asked for."""
        return self._loaded[0] if self._loaded else load(self.path)

    @property
    def label_files(self) -> list[Path]:
        """The files that may hold its labels, be they sound or not."""
        return self._corpus_labels.found.files(self.path)

    @property
    def labelled(self) -> bool:
        """Whether any label file was found."""
        return bool(self.label_files)

    @property
    def phones(self) -> tuple[Segment, ...]:
        """The mapped labels, in order and without overlap, read each time that they are asked for.

        Raises:
            ValueError: If there are none, or they are ambiguous, malformed or not this audio's.
        """
        return tuple(segment for segment in self.intervals if segment.label)

    @property
    def intervals(self) -> tuple[Segment, ...]:
        """The phones, and between them the label file's empty intervals, whose label is `""`."""
        if self._loaded:
            return self._loaded[1]
        recording = survey(self.path)
        return self._read_intervals(recording.rate, recording.length / recording.rate)

    def loaded(self) -> Utterance:
        """A copy that keeps its audio and phones in memory, from one reading of the files."""
        if self._loaded:
            return self
        audio = self.audio
        return replace(self, _loaded=(audio, self._read_intervals(audio.rate, audio.duration)))

    def _read_intervals(self, rate: int, duration: float) -> tuple[Segment, ...]:
        labels = self._corpus_labels
        if file_of(labels.found.source(self.path)).suffix.lower() == ".textgrid":
            remedy = (
                "if the TextGrid was made in Praat from the MP3, "
                "replace the MP3 with a WAV file that Praat saved"
            )
            warn_of_praat_offset(self.path, remedy)
        return labels.intervals(self.path, rate, duration)

    @property
    def _corpus_labels(self) -> CorpusLabels:
        return self._labels or CorpusLabels(self.path.parent, [self.path])


@dataclass(frozen=True)
class Corpus(Sequence[Utterance]):
    """Utterances in order of speaker and id. Index it by position, by slice or by id.

    Example:
        >>> import rnnpred as rp
        >>> rp.demo_corpus().filter(lambda u: u.speaker != "cori")
        Corpus(utterances=16, speakers=2)
    """

    utterances: tuple[Utterance, ...]

    def __len__(self) -> int:
        return len(self.utterances)

    @overload
    def __getitem__(self, key: int | str) -> Utterance: ...
    @overload
    def __getitem__(self, key: slice) -> Corpus: ...
    def __getitem__(self, key: int | str | slice) -> Utterance | Corpus:
        if isinstance(key, str):
            if found := next((u for u in self.utterances if u.id == key), None):
                return found
            raise KeyError(
                f"no utterance has the id {key!r}; ids are like {[u.id for u in self[:2]]}"
            )
        return Corpus(self.utterances[key]) if isinstance(key, slice) else self.utterances[key]

    def __repr__(self) -> str:
        return f"Corpus(utterances={len(self)}, speakers={len(self.speakers)})"

    @property
    def speakers(self) -> tuple[str, ...]:
        """Each speaker once, in order."""
        return tuple(dict.fromkeys(utterance.speaker for utterance in self))

    def filter(self, keep: Callable[[Utterance], bool]) -> Corpus:
        """The utterances for which `keep` is true."""
        return Corpus(tuple(filter(keep, self)))


def corpus(
    path: PathLike,
    *,
    phone_map: PhoneMap | PathLike | None = "auto",
    tier: str | None = None,
    labels: str | None = None,
    speaker: SpeakerRule | None = None,
    label_folder: PathLike | None = None,
    on_error: Callable[[OSError], object] | None = None,
) -> Corpus:
    r"""Find the recordings under a directory. Audio and labels are read when they are asked for.

    Files in one directory whose names differ only in case or audio suffixes, such as `SA1.WAV`,
    `SA1.WAV.wav` and `sa1.sph`, are compared at once, and are one utterance if they hold the same
    audio. A warning names each file that is left out: a compressed or unreadable copy, or a
    residual that rnnpred wrote, unless `path` names it. Hidden files are ignored.

    Args:
        path: A folder, or one audio file.
        phone_map: New names for phones: `"timit39"`, `"nostress"`, a mapping, the path of a text
            file of `old new`, or `None`. `"auto"` is `"timit39"` for TIMIT's phone set. Every
            choice but `None` first removes Kaldi's word positions, as in `AH0_B`.
        tier: The TextGrid tier to read. The default is the one named like "phone", or the only
            one; the tiers of several speakers are merged.
        labels: The suffix of the label files to read, such as `".lab"`, where several fit.
        speaker: A regular expression to find in each path below `path`, such as `r"jvs\d{3}"`,
            or a function from a file's `Path` to its speaker. The speaker is the pattern's first
            group, or else all that it matches. By default the layouts of TIMIT and LibriSpeech
            are recognised, and elsewhere the speaker is the file's folder, passing over `wav`.
        label_folder: The only place to look for labels: the name of a folder beside or above the
            recordings, such as `"aligned"`, or the path of one. It may repeat their subfolders.
        on_error: Called with the `OSError` of each subfolder that cannot be read, while the rest
            of the corpus is still found. The default issues a warning for each.

    Raises:
        ValueError: If there is no audio, `speaker` fails on a file, or `label_folder` is missing.

    Example:
        >>> import rnnpred as rp
        >>> clips = rp.corpus(rp.demo_corpus()[0].path.parents[1])
        >>> clips.speakers
        ('cori', 'john', 'ljspeech')
        >>> clips["john/sx54"].audio.rate
        16000
        >>> rp.corpus(clips[0].path.parents[1], speaker="cori|john|lj").speakers
        ('cori', 'john', 'lj')
    """
    path = Path(path)
    validate_seekable(path)
    root = path.parent if path.is_file() else path
    files, errors = ([path], []) if path.is_file() else find_recordings(root)
    found = _utterances(files, root, speaker)
    shared = CorpusLabels(root, [u.path for u in found], phone_map, tier, labels, label_folder)
    for error in errors:
        if on_error:
            on_error(error)
        else:
            warnings.warn(
                f"{error.filename} is left out: {error.strerror}", InputWarning, stacklevel=2
            )
    return Corpus(tuple(replace(u, _labels=shared) for u in found))


def demo_corpus() -> Corpus:
    """The clips inside the package: eight sentences in three synthetic voices, at 16 kHz."""
    return corpus(Path(__file__).with_name("clips"))


def utterances_of(given: Iterable[Utterance]) -> Iterator[Utterance]:
    """Go through a corpus, and say what is wanted if it is a path or holds anything else."""
    for item in [given] if isinstance(given, str | os.PathLike | Utterance) else given:
        if not isinstance(item, Utterance):
            raise TypeError(f"expected utterances, such as rp.corpus(folder); got {shown(item)}")
        yield item


def _utterances(files: list[Path], root: Path, rule: SpeakerRule | None) -> list[Utterance]:
    identities = [identify(file, root) for file in files]
    speakers = [i.speaker for i in identities] if rule is None else speakers_by(rule, files, root)
    id_counts, utterances = Counter(identity.id for identity in identities), []
    rows = zip(files, get_unique_stems(files), identities, speakers, strict=True)
    for file, unique_stem, (name, _, dialect), speaker in rows:
        if id_counts[name] > 1:  # two copies of one layout, or two recordings with one stem
            name = file.with_name(unique_stem).relative_to(root).as_posix()
        utterances.append(Utterance(name, speaker, file, dialect))
    return sorted(utterances, key=lambda u: (u.speaker.casefold(), u.id.casefold(), u.id))
