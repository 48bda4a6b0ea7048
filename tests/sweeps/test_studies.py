"""Several models, lists of points, initial weights, and getting the settings back."""

import json
import pickle
from concurrent.futures import Executor, Future

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rnnpred as rp
from tests.sweeps.checks import Inline, Repeat, assert_as_predicted

# Slow tones, which are predicted the better the more of the last sample is repeated.
*SIGNALS, LESSON = (np.sin(np.arange(n, dtype=np.float32) * 150 / n) for n in (1500, 1100, 2000))


def halved(share, offset=0.0):
    return Repeat(share / 2 + offset)


def reloaded(runs, tmp_path):
    rp.sweeps.save(runs, tmp_path / "runs.nc")
    loaded = rp.sweeps.load(tmp_path / "runs.nc")
    assert loaded.identical(runs)
    return loaded


def test_each_model_runs_once_under_the_settings_that_it_takes(tmp_path):
    models, executor = {"plain": Repeat, "halved": halved, "done": Repeat(0.1)}, Inline()
    settings = {"factor": [0.2, 0.3], "share": [1.0, 1.8, 1.4], "offset": 0.05}
    runs = rp.sweep(models, SIGNALS, executor=executor, store=tmp_path / "store", **settings)
    assert dict(runs.sizes) == {"utterance": 2, "model": 3, "factor": 2, "share": 3}
    assert executor.runs == 2 * (2 + 3 + 1)
    for name, factor in [("plain", 0.3), ("halved", 0.75), ("done", 0.1)]:
        assert_as_predicted(runs.sel(model=name, factor=0.3, share=1.4), Repeat(factor), SIGNALS)
    assert rp.sweeps.best(runs) == {"model": halved, "share": 1.8}
    assert rp.sweeps.best(runs.sel(model="plain")) == {"model": Repeat, "factor": 0.3}
    assert json.loads(runs.attrs["settings"])["halved"] == {"offset": 0.05}
    again = rp.sweep(models, SIGNALS, executor=Inline(0), store=tmp_path / "store", **settings)
    assert again.identical(runs)

    ax = rp.plot.curves(runs, "share", rp.plot.stacked(1)[1][0])
    assert [line.get_label() for line in ax.lines] == [
        *("model=plain, factor=0.2", "model=plain, factor=0.3", "model=halved", "model=done")
    ]
    loaded = reloaded(runs, tmp_path)
    with pytest.raises(ValueError, match=r"runs.sel\(model='halved', drop=True\)"):
        rp.sweeps.best(loaded)
    assert rp.sweeps.best(loaded.sel(model="halved", drop=True))["share"] == 1.8


def test_presets_in_a_list_come_back_by_name(tmp_path):
    runs = rp.sweep(["nlms", "rls"], SIGNALS, order=2, eta=[0.0, 1e-4], forgetting=[0.99])
    assert_as_predicted(
        runs.sel(model="rls", eta=0).squeeze(), rp.preset("rls", order=2, forgetting=0.99), SIGNALS
    )
    assert rp.sweeps.best(reloaded(runs, tmp_path)) == {"model": "rls", "forgetting": 0.99}


@pytest.mark.parametrize("size", [1, 3])
def test_points_make_one_axis_and_may_leave_a_setting_at_its_default(size, tmp_path):
    points = [{"share": 1.0, "offset": 0.1}, {"share": 1.8}, {"share": 1.0, "offset": 0.2}]
    runs = rp.sweep(halved, SIGNALS, points=iter(points), block_size=size)
    assert dict(runs.sizes) == {"utterance": 2, "point": 3}
    for number, point in enumerate(points):
        assert_as_predicted(runs.sel(point=number), halved(**point), SIGNALS)
    loaded = reloaded(runs, tmp_path)
    assert rp.sweeps.best(loaded) == {"share": 1.8}
    assert rp.sweeps.best(loaded.sel(point=[0, 2])) == points[2]
    (line,) = rp.plot.curves(runs, "share", rp.plot.stacked(1)[1][0]).lines
    assert sorted(line.get_xydata().tolist()) == sorted(
        np.column_stack([runs.share, runs.gain_db.mean("utterance")]).tolist()
    )


def test_points_combine_with_a_grid():
    runs = rp.sweep(halved, SIGNALS, points=[{"share": 1.0}, {"share": 0.4}], offset=[0, 0.1, 0.2])
    assert_as_predicted(runs.sel(point=1, offset=0.1), Repeat(0.3), SIGNALS)


class Pickling(Executor):
    """Sends each block as a process pool would."""

    def submit(self, function, block):
        future = Future()
        future.set_result(function(pickle.loads(pickle.dumps(block))))
        return future


@pytest.mark.parametrize("size", [1, 4])
def test_training_on_one_signal_and_testing_on_others_is_one_sweep(size):
    calls = []

    def trained(model, key):
        calls.append(model)
        return rp.predict(model, LESSON, model.init(key)).state

    axes = {"frozen": [True, False], "seed": [1, 2], "eta": [0.001, 0.5]}
    runs = rp.sweep(
        "nlms", SIGNALS, order=2, weights=trained, block_size=size, executor=Pickling(), **axes
    )
    assert len(calls) == 4
    for frozen, seed, eta in [(True, 1, 0.001), (True, 2, 0.001), (False, 2, 0.5), (True, 1, 0.5)]:
        model = rp.preset("nlms", order=2, eta=eta)
        state = model.init(weights=trained(model, jax.random.key(seed)).weights)
        errors = [rp.predict(model, x, state, frozen=frozen).error for x in SIGNALS]
        expected = list(map(rp.prediction_gain, SIGNALS, errors, strict=True))
        assert_allclose(runs.gain_db.sel(frozen=frozen, seed=seed, eta=eta), expected, atol=0.01)


def test_weights_go_by_name_and_the_store_tells_them_apart(tmp_path):
    weights = {"idle": np.zeros((1, 2)), "repeat": np.array([[1.0, 0.0]])}
    options = {"order": 2, "scaling": None, "frozen": True, "store": tmp_path / "store"}
    rp.sweep("nlms", SIGNALS, weights=weights["idle"], **options)
    runs = rp.sweep("nlms", SIGNALS, weights=weights, executor=(executor := Inline()), **options)
    assert executor.runs == 2
    assert_as_predicted(runs.sel(weights="idle"), Repeat(0.0), SIGNALS)
    assert_as_predicted(runs.sel(weights="repeat"), Repeat(1.0), SIGNALS)
    assert rp.sweeps.best(runs)["weights"] is weights["repeat"]
    assert_array_equal(rp.sweeps.best(reloaded(runs, tmp_path))["weights"], weights["repeat"])


def test_best_gives_objects_and_never_their_labels(tmp_path):
    def model(level, taps, shrink):
        return Repeat(shrink(sum(taps)) if level is not None else 0.0)

    level, shrinks = rp.RunningLevel(rate=0.0123456), [lambda x: x / 2, lambda x: x]
    runs = rp.sweep(model, SIGNALS, level=[None, level], taps=[(0.1,), (0.5, 0.4)], shrink=shrinks)
    assert runs.shrink.values.tolist() == ["<lambda>", "<lambda> #2"]
    found = rp.sweeps.held_out(runs.copy(deep=True), "0", "1").settings
    assert (found["level"] is level, found["taps"], found["shrink"]) == (
        True,
        (0.5, 0.4),
        shrinks[1],
    )
    for copy in (reloaded(runs, tmp_path), pickle.loads(pickle.dumps(runs))):
        with pytest.raises(ValueError, match="shrink is labelled '<lambda> #2', but a saved sweep"):
            rp.sweeps.best(copy)
        found = rp.sweeps.best(copy.isel(shrink=1, drop=True))
        assert (found["level"], found["taps"]) == (level, (0.5, 0.4))
    del runs.level.attrs["objects"]  # as in the files of the first release
    with pytest.raises(ValueError, match="level is labelled 'RunningLevel"):
        rp.sweeps.best(reloaded(runs, tmp_path))


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ([], {}, "no models"),
        (["nlms", "nlms"], {}, "model lists nlms more than once"),
        (["nlms", "rsl"], {}, "no preset 'rsl'"),
        (["nlms", "rls"], {"eat": [0.1]}, "none of the models has a setting 'eat'"),
        ("nlms", {"points": []}, "points must be a list of dicts"),
        ("nlms", {"points": {"eta": [0.1]}}, "points must be a list of dicts"),
        ("nlms", {"points": [{"eta": 1}], "eta": 2}, "eta is given both in the points and beside"),
        ("nlms", {"points": [{"seed": 1}]}, "give seed beside the points"),
        ("nlms", {"points": [{"eta": 1}, {"eat": 1}]}, "no setting 'eat'"),
        ("nlms", {"order": [2, 3], "weights": np.ones((1, 2))}, r"must have shape \(1, 3\)"),
        ("nlms", {"weights": lambda model: None, "seed": 1}, "must take a model and a key"),
        ("nlms", {"frozen": "no"}, "frozen must be"),
        (Repeat(0.5), {"frozen": True}, "frozen needs a model with a method frozen"),
        (Repeat(0.5), {"weights": np.ones(1)}, "weights needs a model whose init takes them"),
    ],
)
def test_a_mistake_is_named_before_any_work(model, settings, message):
    with pytest.raises(ValueError, match=message):
        rp.sweep(model, SIGNALS, executor=Inline(0), block_size=1, **settings)


def test_speech_in_the_place_of_the_model_is_refused():
    with pytest.raises(TypeError, match="the model first, and then the speech"):
        rp.sweep(SIGNALS, "nlms")
