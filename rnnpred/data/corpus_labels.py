"""Turning each recording's labels into its phones, under one phone map for the whole corpus."""

import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from rnnpred.data.audio import PathLike
from rnnpred.data.label_files import LabelFiles, Source, file_of
from rnnpred.data.labels.entries import Entry
from rnnpred.data.labels.reading import entry_rows, read_rows
from rnnpred.data.labels.segments import LabelError, Row, Segment, is_speech
from rnnpred.data.labels.timing import fitted, in_order, overlaps_divided
from rnnpred.data.labels.timit import TIMIT_RATE, infer_label_rate
from rnnpred.data.phone_maps import (
    TIMIT39,
    PhoneMap,
    has_word_positions,
    is_timit,
    load_phone_map,
    strip_word_position,
)

_SAMPLED = 100  # transcriptions are enough to tell a phone set


class CorpusLabels:
    """The labels of a whole corpus, which its utterances share however they are later filtered.

    No labels are read until they are asked for.
    """

    def __init__(
        self,
        root: Path,
        recordings: Sequence[Path],
        phone_map: PhoneMap | PathLike | None = "auto",
        tier: str | None = None,
        suffix: str | None = None,
        folder: PathLike | None = None,
    ):
        self.found = LabelFiles(root, recordings, suffix, folder)
        self._recordings, self._tier = recordings, tier
        self._chosen_map = None if phone_map == "auto" else load_phone_map(phone_map)
        self._keeps_positions = phone_map is None
        self._map_name = phone_map if isinstance(phone_map, str | Path) else "phone_map"

    def intervals(self, audio: Path, rate: int, duration: float) -> tuple[Segment, ...]:
        """A recording's segments, empty ones too, checked against its duration and mapped."""
        source = self.found.source(audio)
        rows = self._rows(source, rate)
        if (label_rate := infer_label_rate(rows, rate, duration)) != rate:
            rows = self._rows(source, label_rate)  # changes only the formats that count samples
        segments = fitted(file_of(source), rows, duration)
        if segments and self._map_matches_nothing:
            sides = self._phone_map, dict.fromkeys(segment.label for segment in segments)
            old, present = (", ".join(map(repr, islice(side, 5))) for side in sides)
            cause = f"the map matches no label of the corpus: it renames {old}"
            raise LabelError(self._map_name, f"{cause}, and the labels are like {present}")
        phone_map = self._phone_map
        labels = self._strip_positions([segment.label for segment in segments])
        return tuple(
            segment._replace(label=phone_map.get(label) or label)
            for segment, label in zip(segments, labels, strict=True)
            if phone_map.get(label, True)
        )

    @cached_property
    def _phone_map(self) -> PhoneMap:
        if self._chosen_map is not None:
            return self._chosen_map
        sample = map(self._strip_positions, islice(self._transcriptions(), _SAMPLED))
        return TIMIT39 if is_timit(list(filter(None, chain.from_iterable(sample)))) else {}

    @cached_property
    def _map_matches_nothing(self) -> bool:
        labels = chain.from_iterable(map(self._strip_positions, self._transcriptions()))
        names = self._chosen_map
        return bool(names) and not any(label in names for label in labels)

    def _strip_positions(self, labels: list[str]) -> list[str]:
        """Remove Kaldi's suffixes from a recording's labels, except those that the map lists."""
        if self._keeps_positions:
            return labels
        # Words of one phone, such as `t_S`, may be X-SAMPA, so the rest of the corpus decides.
        is_ambiguous = all(label.endswith("_S") for label in filter(is_speech, labels))
        if has_word_positions(labels) or (is_ambiguous and self._has_word_positions):
            listed = self._chosen_map or {}
            return [label if label in listed else strip_word_position(label) for label in labels]
        return labels

    @cached_property
    def _has_word_positions(self) -> bool:
        return any(map(has_word_positions, islice(self._transcriptions(), _SAMPLED)))

    def _transcriptions(self) -> Iterator[list[str]]:
        """In a fixed order that favours no part of the corpus."""
        for audio in random.Random(0).sample(self._recordings, len(self._recordings)):
            # A bad file is reported when its own phones are asked for.
            with suppress(LabelError, OSError):
                yield [row.label for row in self._rows(self.found.source(audio), TIMIT_RATE)]

    def _rows(self, source: Source, rate: int) -> list[Row]:
        if isinstance(source, Entry):
            return in_order(source.file, entry_rows(source, self._tier))
        rows = in_order(source, read_rows(source, self._tier, rate))
        if source.suffix.lower() == ".wrd":  # TIMIT gives a sound that joins two words to both
            return overlaps_divided(rows)
        # A tier with no label at all is yet to be annotated, not silent.
        return rows if any(row.label for row in rows) else []
