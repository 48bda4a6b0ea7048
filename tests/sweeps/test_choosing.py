"""Means, choices and plots, on results that are written by hand."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from scipy.stats import ttest_rel

import rnnpred as rp


def results(gains, diverged=False, **axes):
    """One utterance for each of the speakers a, b, and so on."""
    gains = np.array(gains, float)
    dims = ("utterance", *axes)
    variables = {
        "gain_db": (dims, gains),
        "segmental_gain_db": (dims, -gains),
        "diverged": (dims, np.broadcast_to(np.array(diverged, bool), gains.shape)),
    }
    speakers = ("utterance", list("abcd"[: len(gains)]))
    return xr.Dataset(variables, {"utterance": range(len(gains)), "speaker": speakers} | axes)


def new_axes():
    return rp.plot.stacked(1)[1][0]


def test_the_choice_is_made_on_some_speakers_and_scored_on_others():
    runs = results([[5, 1], [4, 2], [3, 30]], order=[8, 12])
    assert rp.sweeps.best(runs) == {"order": 12}
    assert rp.sweeps.best(runs, "a", by="segmental_gain_db") == {"order": 12}
    result = rp.sweeps.held_out(runs, tune=runs.speaker[:2], report="c")
    assert result == ({"order": 8}, 3.0, -3.0, 1, 0, 0, 0)
    assert rp.preset("rls", **result.settings).cell.order == 8


def test_seeds_are_averaged_and_never_picked():
    runs = results([[[9, 6], [1, 6]]], seed=[0, 1], eta=[0.1, 0.2])
    assert rp.sweeps.best(runs) == {"eta": 0.2}
    assert rp.sweeps.means(runs).runs.values.tolist() == [2, 2]
    assert rp.sweeps.best(runs.sel(seed=0, utterance=0)) == {"eta": 0.1}


def test_a_selected_setting_is_part_of_the_answer():
    runs = results([[[1, 2], [4, 3]]], order=[8, 12], eta=[0.1, 0.2])
    assert rp.sweeps.best(runs.sel(order=8)) == {"order": 8, "eta": 0.2}


def test_diverged_runs_stay_in_means_and_their_setting_is_passed_over():
    runs = results([[5, 40, 50], [5, -4, -np.inf]], [[0, 0, 0], [0, 1, 1]], eta=[1, 2, 3])
    means = rp.sweeps.means(runs)
    assert means.gain_db.values.tolist() == [5, 18, -np.inf]
    assert means.diverged.values.tolist() == [0, 1, 1]
    assert rp.sweeps.best(runs) == {"eta": 1}
    assert rp.sweeps.held_out(runs, "a", "b")[:5] == ({"eta": 3}, -np.inf, np.inf, 1, 1)
    with pytest.warns(RuntimeWarning, match="diverged under every setting, 1 under the chosen"):
        assert rp.sweeps.best(runs.sel(eta=[3, 2])) == {"eta": 2}


def test_undefined_gains_are_left_out_and_counted():
    runs = results([[1, 2], [np.nan, np.nan], [3, 6]], eta=[1, 2])
    assert rp.sweeps.held_out(runs, "a", ["b", "c"]) == ({"eta": 2}, 6, -6, 2, 0, 1, 1)
    with pytest.raises(ValueError, match="undefined for all"):
        rp.sweeps.best(runs, "b")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["a", "b"], ["b"]), "both have b"),
        (("a", "z"), "no speaker 'z'; choose from a, b"),
        (([], "a"), "no speakers are named"),
        (("a", "b", "gain"), "no gain 'gain'; choose from"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(ValueError, match=message):
        rp.sweeps.held_out(results([[1], [2]], eta=[1]), *arguments)


GRID = results(
    [[[3, 1, 2], [-np.inf, 4, 5]]], [[[0, 0, 0], [1, 0, 0]]], order=[8, 12], eta=[1, 0.01, 0.1]
)


def test_curves_have_a_line_per_other_setting_and_cross_what_diverged():
    ax = new_axes()
    assert rp.plot.curves(GRID, "eta", ax) is ax
    low, high, cross, _ = ax.lines
    assert_array_equal(low.get_xydata(), [[0.01, 1], [0.1, 2], [1, 3]])
    assert_array_equal(high.get_ydata(), [4, 5, np.nan])
    assert cross.get_xdata().tolist() == [1]
    assert [x.get_text() for x in ax.get_legend().texts] == ["order=8", "order=12", "diverged"]
    assert ax.get_ylabel() == "prediction gain (dB)"


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        ([0.1, 0.3, 1], "log"),
        ([4, 8, 12], "linear"),
        ([0, 0.1, 1], "linear"),
        ([1, 10, np.inf], "linear"),
        (["None", "0.1", "$^$"], "linear"),
    ],
)
def test_geometric_values_get_a_log_axis(values, scale):
    ax = rp.plot.curves(results([[1, 2, 3]], x=values), "x", new_axes())
    ax.figure.draw_without_rendering()
    assert ax.get_xscale() == scale
    assert [label.get_text() for label in ax.get_xticklabels()] == list(map(str, values))


def test_a_heat_map_crosses_what_diverged_and_keeps_it_out_of_the_colours():
    ax = rp.plot.heat_map(GRID, "eta", "order", new_axes())
    (image,) = ax.images
    assert image.get_array().tolist() == [[1, 2, 3], [4, 5, None]]
    assert image.get_clim() == (1, 5)
    assert ax.lines[0].get_xydata().tolist() == [[2, 1]]
    assert image.colorbar.ax.get_ylabel() == "prediction gain (dB)"


def test_plots_name_the_settings_that_they_need():
    with pytest.raises(ValueError, match="'q'; the swept settings are: order, eta"):
        rp.plot.curves(GRID, "q", new_axes())
    with pytest.raises(ValueError, match="choose one beta"):
        rp.plot.heat_map(GRID.expand_dims(beta=[1, 2]), "eta", "order", new_axes())


def test_a_comparison_is_the_paired_t_test_of_the_speakers_means():
    first, second = results([10, 14, 20, 33]), results([9, 11, 19.5, 30])
    speakers = {"speaker": ("utterance", list("aabc"))}
    first, second = first.assign_coords(speakers), second.assign_coords(speakers)
    found = rp.sweeps.compare(first, second.isel(utterance=[3, 1, 0, 2]))
    interval = ttest_rel([12, 20, 33], [10, 19.5, 30]).confidence_interval()
    assert found.interval_db == pytest.approx(tuple(interval))
    assert (found.difference_db, found.speakers) == (pytest.approx(5.5 / 3), 3)
    assert found.gains_db == pytest.approx((65 / 3, 59.5 / 3))


def test_a_comparison_chooses_each_sides_setting_on_other_speakers():
    first, second = results([[1, 2], [9, 5], [9, 7]], eta=[1, 2]), results([0, 1, 2])
    found = rp.sweeps.compare(first, second, tune="a")
    assert (found.difference_db, found.speakers, found.settings) == (4.5, 2, ({"eta": 2}, {}))
    with pytest.raises(ValueError, match="eta has several values; select one"):
        rp.sweeps.compare(first, second)
    with pytest.raises(ValueError, match="leaves none to compare on"):
        rp.sweeps.compare(first, second, tune=list("abc"))
    with pytest.raises(ValueError, match="only one has 2 by 'c'"):
        rp.sweeps.compare(second, results([0, 1]))


def test_a_comparison_keeps_an_overflow_and_leaves_out_what_is_undefined():
    second = results([1, np.nan, -np.inf], [0, 0, 1])
    found = rp.sweeps.compare(results([2, np.nan, 3]), second)
    assert (found.difference_db, found.speakers, found.diverged) == (np.inf, 2, (0, 1))
    assert np.isnan(found.interval_db).all()
