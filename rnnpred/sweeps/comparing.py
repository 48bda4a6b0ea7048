"""The difference between two models, paired by speaker."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rnnpred.averages import mean_gain, over_speakers
from rnnpred.checks import shown
from rnnpred.sweeps import choosing
from rnnpred.sweeps.choosing import Speakers

if TYPE_CHECKING:
    from xarray import Dataset


class Comparison(NamedTuple):
    """What `compare` found. Each pair holds the first model's value, then the second's."""

    difference_db: float
    """The first model's gain less the second's, averaged over speakers."""
    interval_db: tuple[float, float]
    """Its 95% interval, by Student's t. NaN for a single speaker, or if a run overflowed."""
    speakers: int
    """How many speakers have a gain."""
    gains_db: tuple[float, float]
    diverged: tuple[int, int]
    """The runs that diverged, which are included."""
    settings: tuple[dict[str, Any], dict[str, Any]]
    """Those that were chosen on the speakers in `tune`."""


def compare(
    first: "Dataset", second: "Dataset", tune: Speakers | None = None, by: str = "gain_db"
) -> Comparison:
    """How much more the first model gains than the second, with a 95% interval.

    Each speaker counts once, with the mean difference over their utterances and the seeds. The
    pairing removes what the speakers themselves add to the spread.

    Args:
        first: A sweep or a selection from one, such as `runs.sel(model="rls")`.
        second: Another, on the same utterances.
        tune: If settings are left to choose, the speakers on whom each side's `best` is found.
            The models are then compared on all the other speakers.
        by: `"gain_db"` or `"segmental_gain_db"`.

    Example:
        >>> import rnnpred as rp
        >>> runs = rp.sweep("nlms", rp.demo_corpus(), eta=[0.1, 0.8, 30.0], order=12)
        >>> found = rp.sweeps.compare(runs.sel(eta=0.8), runs.sel(eta=0.1))
        >>> found.speakers, found.interval_db[0] > 0
        (3, True)
    """
    choosing.check_gain(by)
    first, second = _paired(first, second)
    sides, settings = zip(*(_tuned(runs, tune, by) for runs in (first, second)), strict=True)
    speakers = sides[0].speaker.values.tolist()
    gains = [mean_gain(x[by].values.reshape(len(speakers), -1), 1) for x in sides]
    defined = ~np.isnan(np.stack(gains)).any(0)
    if not defined.any():
        raise ValueError(f"{by} is undefined for all of these utterances")
    ours, theirs = (over_speakers(np.where(defined, x, np.nan), speakers).mean for x in gains)
    margin = np.nan
    if np.isfinite([ours, theirs]).all():
        margin = over_speakers(np.where(defined, gains[0], np.nan) - gains[1], speakers).margin
    return Comparison(
        ours - theirs,
        (ours - theirs - margin, ours - theirs + margin),
        len(set(np.array(speakers)[defined])),
        (ours, theirs),
        (int(sides[0].diverged.sum()), int(sides[1].diverged.sum())),
        (settings[0], settings[1]),
    )


def _paired(first: "Dataset", second: "Dataset") -> tuple["Dataset", "Dataset"]:
    """Both, with their utterances in one order along their first axis."""
    for runs in (first, second):
        if "gain_db" not in getattr(runs, "data_vars", ()) or "utterance" not in runs.dims:
            wanted = "two sweeps over utterances, such as runs.sel(model='rls')"
            raise TypeError(f"compare takes {wanted}; got {shown(runs)}")
    ours, theirs = (
        set(zip(x.utterance.values.tolist(), x.speaker.values.tolist(), strict=True))
        for x in (first, second)
    )
    if unpaired := ours ^ theirs:
        utterance, speaker = min(unpaired, key=str)
        raise ValueError(
            f"both sides must have the same utterances; only one has {utterance!r} by {speaker!r}"
        )
    second = second.sel(utterance=first.utterance.values)
    return first.transpose("utterance", ...), second.transpose("utterance", ...)


def _tuned(runs: "Dataset", tune: Speakers | None, by: str) -> tuple["Dataset", dict[str, Any]]:
    """The runs to report, under one setting, and that setting if it had to be chosen."""
    ignored = choosing.ignored(runs)
    runs = runs.isel({axis: 0 for axis in runs.dims if axis in ignored})
    selected = [name for name, x in runs.coords.items() if x.ndim == 0 or name in ignored]
    runs = runs.drop_vars(selected)
    if tune is None:
        axes = [axis for axis in runs.dims if axis not in choosing.REPEATS]
        if left := [axis for axis in axes if runs.sizes[axis] > 1]:
            raise ValueError(
                f"{left[0]} has several values; select one with runs.sel(…), or name the speakers "
                "to choose it on, as tune="
            )
        return runs, {}
    tuning = np.isin(runs.speaker, choosing.known_speakers(runs, tune))
    if tuning.all():
        raise ValueError("tune names every speaker, which leaves none to compare on")
    chosen = runs.isel(choosing.best_index(runs, tune, by))
    return chosen.isel(utterance=~tuning), choosing.settings_of(chosen)
