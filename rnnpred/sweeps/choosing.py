"""Means over a sweep's runs, and the choice of a setting on some speakers for use on others."""

import json
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rnnpred.averages import mean_gain
from rnnpred.sweeps import labels

if TYPE_CHECKING:  # `rp.plot` uses this module, and seldom needs xarray
    from xarray import Dataset

Speakers = str | Iterable[str]

GAINS = ("gain_db", "segmental_gain_db")
ABOUT_UTTERANCES = ("utterance", "speaker", "dialect", "seconds", "sample_rate", "channel")
REPEATS = ("utterance", "seed")


class HeldOut(NamedTuple):
    """The chosen settings, and their `means` on speakers that had no part in the choice.

    Its fields are `settings`, `gain_db`, `segmental_gain_db`, and the counts that `means` gives.
    """

    settings: dict[str, Any]
    gain_db: float
    segmental_gain_db: float
    runs: int
    diverged: int
    undefined: int
    undefined_segmental: int


def means(runs: "Dataset", speakers: Speakers | None = None) -> "Dataset":
    """For each setting, the gains averaged over utterances and seeds, and what went into them.

    `runs` counts the runs. The `diverged` ones stay in the means. Those whose gain is `undefined`,
    because the signal never varies, are left out, as are the `undefined_segmental` ones, which have
    no whole frame that varies, from the segmental gain.

    Args:
        runs: What `sweep` returned, or a selection from it.
        speakers: Whose utterances count. By default, everyone's.

    Example:
        >>> import rnnpred as rp
        >>> runs = rp.sweep("nlms", rp.demo_corpus(), eta=[0.1, 0.8, 30.0], order=12)
        >>> rp.sweeps.means(runs, "john").diverged.values.tolist()
        [0, 0, 8]
    """
    if "utterance" not in runs.dims:  # a single one was selected
        speaker = ("utterance", [runs.speaker.item()])
        runs = runs.expand_dims("utterance").assign_coords(speaker=speaker)
    if speakers is not None:
        runs = runs.isel(utterance=np.isin(runs.speaker, known_speakers(runs, speakers)))
    over = [dim for dim in REPEATS if dim in runs.dims]
    averaged = runs[list(GAINS)].reduce(mean_gain, over, keep_attrs=True)
    counted = {
        "runs": runs.diverged.notnull(),
        "diverged": runs.diverged,
        "undefined": runs.gain_db.isnull(),
        "undefined_segmental": runs.segmental_gain_db.isnull(),
    }
    return averaged.assign({name: flags.sum(over) for name, flags in counted.items()})


def best(runs: "Dataset", speakers: Speakers | None = None, by: str = "gain_db") -> dict[str, Any]:
    """The swept settings with the highest mean gain, as keywords. Seeds are averaged over.

    A setting under which any run diverged is passed over. If all are such, the best of those with
    the fewest is returned with a warning. The values are those that were given, not their labels.
    Of several models, `model` is the best one, beside only the settings that it takes.

    Args:
        runs: What `sweep` returned, or a selection from it.
        speakers: Whose utterances count. By default, everyone's.
        by: `"gain_db"` or `"segmental_gain_db"`.

    Raises:
        ValueError: If the sweep was loaded, and the best value is one that its file cannot hold,
            such as a function.

    Example:
        >>> import rnnpred as rp
        >>> runs = rp.sweep("nlms", rp.demo_corpus(), eta=[0.1, 0.8, 30.0], order=12)
        >>> rp.sweeps.best(runs, ["cori", "john"])
        {'eta': 0.8}
    """
    return settings_of(runs.isel(best_index(runs, speakers, by)))


def held_out(runs: "Dataset", tune: Speakers, report: Speakers, by: str = "gain_db") -> HeldOut:
    """Choose the `best` settings on the speakers in `tune`, and score them on those in `report`.

    Args:
        runs: What `sweep` returned, or a selection from it.
        tune: The speakers to choose on.
        report: Other speakers, to score on.
        by: The gain to choose by, `"gain_db"` or `"segmental_gain_db"`.

    Example:
        >>> import rnnpred as rp
        >>> runs = rp.sweep("nlms", rp.demo_corpus(), eta=[0.1, 0.8, 30.0], order=12)
        >>> result = rp.sweeps.held_out(runs, tune=["cori", "john"], report="ljspeech")
        >>> result.settings, result.runs, result.diverged
        ({'eta': 0.8}, 8, 0)
    """
    tune, report = known_speakers(runs, tune), known_speakers(runs, report)
    if both := sorted(set(tune) & set(report)):
        raise ValueError(f"tune and report must not share speakers; both have {', '.join(both)}")
    chosen = runs.isel(best_index(runs, tune, by))
    scores = means(chosen, report)
    return HeldOut(settings_of(chosen), *(scores[name].item() for name in HeldOut._fields[1:]))


def check_gain(name: str) -> str:
    """The name, if it is that of one of the gains."""
    if name not in GAINS:
        raise ValueError(f"there is no gain {name!r}; choose from {', '.join(GAINS)}")
    return name


def best_index(runs: "Dataset", speakers: Speakers | None, by: str) -> dict[Any, int]:
    """The position of the best setting along each axis of settings."""
    scores = means(runs, speakers)
    gain = scores[check_gain(by)]
    values, diverged = gain.values.ravel(), scores.diverged.transpose(*gain.dims).values.ravel()
    if np.isnan(values).all():
        raise ValueError(f"{by} is undefined for all of these utterances, so nothing is best")
    winner = np.lexsort((-values, diverged, np.isnan(values)))[0]
    if diverged[winner]:
        message = f"runs diverged under every setting, {diverged[winner]} under the chosen one"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return dict(zip(gain.dims, map(int, np.unravel_index(winner, gain.shape)), strict=True))


def settings_of(point: "Dataset") -> dict[str, Any]:
    """The values of the settings that have been selected."""
    others = (*ABOUT_UTTERANCES, "seed", labels.POINT, *ignored(point))
    selected = {str(key): x for key, x in point.coords.items() if x.ndim == 0 and key not in others}
    return {key: labels.setting(x) for key, x in selected.items() if x.item() != labels.UNSET}


def ignored(runs: "Dataset") -> list[str]:
    """Once one of several models is selected, the swept settings that it does not take."""
    model = runs.coords.get("model")
    if model is None or model.size > 1:
        return []
    return json.loads(model.attrs.get("ignored", "{}")).get(model.item(), [])


def selections(runs: "Dataset", axes: Sequence[Any]) -> Iterator["Dataset"]:
    """The runs at each position along the axes, without repeats along one that a model ignores."""
    for index in np.ndindex(*(runs.sizes[axis] for axis in axes)):
        position = dict(zip(axes, index, strict=True))
        selected = runs.isel(position)
        if not any(position.get(axis) for axis in ignored(selected)):
            yield selected


def known_speakers(runs: "Dataset", speakers: Speakers) -> list[str]:
    """The speakers' names as a list, if the sweep has them all."""
    names = [speakers] if isinstance(speakers, str) else [str(np.asarray(x)) for x in speakers]
    present = list(dict.fromkeys(np.ravel(runs.speaker).tolist()))
    choices = ", ".join(present[:20]) + ", …" * (len(present) > 20)
    if not names:
        raise ValueError(f"no speakers are named; choose from {choices}")
    if unknown := [name for name in names if name not in present]:
        raise ValueError(f"there is no speaker {unknown[0]!r}; choose from {choices}")
    return names
