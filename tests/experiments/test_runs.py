"""Each experiment runs once from its command line, and the tests read the folder that it left."""

import functools

import equinox as eqx
import jax
import numpy as np
import pytest

import rnnpred as rp
from experiments import ablation, phone_classes, results
from experiments.prediction_tables import PAPER
from rnnpred.online.by_name import defaults
from tests.experiments.running import NAMES, SIGNALS, command, rows, settings, text
from tests.online import reference
from tests.signals import RATE, errors, speech, write

pytestmark = pytest.mark.slow

REPORTED = SIGNALS[1:]


def excerpt(i):
    return speech()[4000 + 900 * i :][:3000]


@pytest.fixture(scope="module")
def quick(timit, tmp_path_factory):
    """Gives the folder of an experiment's quick run."""
    full = tmp_path_factory.mktemp("full")
    extra = [("mabc0", "sa1"), ("faaa0", "sx54"), ("mbma1", "si954")]
    for i, (speaker, name) in enumerate([*PAPER, *extra]):
        write(full / f"train/dr6/{speaker}/{name}.wav".upper(), excerpt(i), format="NIST")
    corpora = {"prediction_tables": [full], "range_reduction": [], "wavelet_table": []}
    corpora["nonlinear"] = []

    @functools.cache
    def folder(name):
        out = tmp_path_factory.mktemp(name)
        assert command(name, *corpora.get(name, [timit]), "--quick", "--out", out) == 0
        return out

    return folder


def gains(model, signals=REPORTED):
    return np.array([rp.prediction_gain(x, errors(model, x)) for x in signals])


def class_gain(model, part):
    powers = [
        (np.sum((x - x.mean())[part] ** 2), np.sum(errors(model, x)[part] ** 2)) for x in REPORTED
    ]
    return np.mean([10 * np.log10(signal / error) for signal, error in powers])


def near(value):
    return pytest.approx(value, abs=0.01)


@pytest.mark.parametrize("name", NAMES)
def test_a_quick_run_leaves_its_tables_figure_and_settings(name, quick):
    folder = quick(name)
    assert {path.name for path in folder.iterdir()} == set(results.FILES)
    assert (folder / "figure.png").stat().st_size > 10_000
    assert rows(folder)
    saved = settings(folder)
    assert (saved["seed"], saved["quick"], saved["versions"]["jax"]) == (0, True, jax.__version__)


def test_the_leaderboard_chooses_on_some_speakers_and_ranks_on_others(quick):
    table = rows(quick("leaderboard"), "predictor")
    assert list(table) == ["mixture", "rls"]
    usual = defaults("rls", {})["forgetting"]
    tried = [rp.preset("rls", forgetting=usual**times) for times in (0.5**0.5, 1, 2**0.5)]
    best = max(tried, key=lambda model: gains(model, SIGNALS[:1]).item())
    chosen = float(table["rls"]["setting"].removeprefix("forgetting="))
    assert chosen == pytest.approx(float(best.rule.forgetting), abs=1e-5)
    assert float(table["rls"]["gain_db"]) == near(gains(best).mean())


def test_a_reference_is_ranked_on_the_reported_recordings(timit, tmp_path, capsys):
    scores, header = tmp_path / "other.csv", "speaker,utterance,gain_db,segmental_gain_db\n"
    options = ("--presets", "rls", "--candidates", 1, "--reference", scores, "--out", tmp_path)
    scores.write_text(f"{header}mccc0,si1,3,1\n")
    assert command("leaderboard", timit, *options) == 1
    assert "no row for dr5-fbbb0/si1" in capsys.readouterr().err
    scores.write_text(f"{header}mccc0,si1,3,1\ndr5-fbbb0,si1,1,1\ndr1-faaa0,si1,90,90\n")
    assert command("leaderboard", timit, *options) == 0

    _, other = rows(tmp_path, "predictor").values()
    assert (float(other["gain_db"]), float(other["gain_margin_db"])) == (2, near(12.7))
    *_, last_speaker, _, _ = text(tmp_path).splitlines()
    speaker, ours, theirs, lead, *_ = last_speaker.split()
    assert (speaker, float(theirs), float(lead)) == ("mccc0", 3, near(float(ours) - 3))


def test_the_ablation_adds_up_and_says_that_nothing_is_retrained(quick):
    assert "not retrained" in text(quick("ablation"))
    table, whole = rows(quick("ablation"), "variant"), gains(rp.Mixture()).mean()
    gain = {name: float(row["gain_db"]) for name, row in table.items()}
    assert gain[ablation.WHOLE] == near(whole)
    assert gain["a single rls"] == near(gains(rp.preset("rls")).mean())
    assert max(gain["experts"], gain[ablation.CUTS["pitch"]]) < whole
    for name, row in table.items():
        assert float(row["change_db"]) == near(gain[name] - whole)


def test_a_knock_out_changes_the_mixture_only_when_it_is_switched(compilations):
    x, usual = SIGNALS[0], jax.tree.map(np.asarray, rp.Gate.shipped().init())
    intact = errors(ablation.KnockedOut(RATE, None, usual), x)
    assert rp.prediction_gain(x, intact) == near(gains(rp.Mixture(), [x]).item())
    compilations.clear()
    for cut in ("steering", "pitch", "innovation", "regression", "refiltering"):
        assert np.abs(errors(ablation.KnockedOut(RATE, cut, usual), x) - intact).max() > 1e-4
    assert not compilations
    for cut in ("memory", None):
        model = ablation.KnockedOut(RATE, cut, usual)
        fresh = model.init()
        primed = eqx.tree_at(lambda s: s.corrector.gate.memory, fresh, replace_fn=lambda m: m + 1)
        later = (rp.predict(model, x[: model.hop], s).state.corrector.gate for s in (fresh, primed))
        assert np.array_equal(*(gate.memory for gate in later)) == (cut == "memory")


def test_a_class_is_scored_on_its_own_samples(quick):
    assert "no class, left out: xx (2)" in text(quick("phone_classes"))
    table = rows(quick("phone_classes"), "predictor", "over", "phone_class")
    gain = {key: float(row["gain_db"]) for key, row in table.items()}
    assert {row["phone_class"] for row in table.values()} == {"vowels", "fricatives"}
    assert gain["mixture||fricatives"] == near(class_gain(rp.Mixture(), slice(1500, 2800)))
    lead = gain["erls|linear erls|vowels"]
    assert lead == near(gain["erls||vowels"] - gain["linear erls||vowels"])
    twin = phone_classes.linear_twin("erls")
    assert gain["linear erls||vowels"] == near(class_gain(twin, slice(1, 1500)))
    assert eqx.tree_equal(twin.rule, rp.preset("erls").rule)
    assert twin.weight_shape == (1, rp.preset("erls").cell.order)


def test_every_phone_of_timit_and_of_the_demo_has_a_class(timit, tmp_path):
    demo = {phone.label for u in rp.demo_corpus() for phone in u.phones}
    assert demo | {"bcl", "ax-h", "zh"} <= phone_classes.CLASSES.keys()
    (tmp_path / "classes.txt").write_text("zz buzzes\n")
    with pytest.raises(ValueError, match="none of iy s xx has a class"):
        phone_classes.main(phone_classes.Config(timit, tmp_path / "classes.txt"))


def test_the_mixture_meets_the_best_rls_of_the_grid(quick, timit):
    used = settings(quick("unlike_speech"))["report"][str(timit)]
    assert sorted(used) == ["dr5-fbbb0/si1", "dr6-mccc0/si1"]
    plain, coded = rows(quick("unlike_speech"), "condition").values()
    best = max(gains(rp.preset("rls", forgetting=x, ridge=1e-5)).mean() for x in (0.9, 0.99))
    assert float(plain["rls_db"]) == near(best)
    assert float(plain["lead_db"]) == near(gains(rp.Mixture()).mean() - best)
    assert coded["mixture_db"] != plain["mixture_db"]
    assert 0 < float(plain["unvoiced_share"]) < 1


def test_sizes_are_chosen_on_four_dialects_and_reported_on_the_rest(quick):
    folder = quick("sizes")
    assert [settings(folder)[side] for side in ("tune", "report")] == [
        ["faaa0"],
        ["fbbb0", "mccc0"],
    ]
    assert "the paper's" in text(folder)
    row = rows(folder, "setting", "value")["order|12"]
    each = gains(rp.preset("narma", eta=float(row["step"])), SIGNALS)
    assert float(row["tuning_db"]) == near(each[0])
    assert float(row["held_out_db"]) == near(each[1:].mean())


def test_a_full_timit_gives_the_papers_files_and_figures(quick):
    folder = quick("prediction_tables")
    assert list(rows(folder, "file")) == [f"dr6-{speaker}/{name}" for speaker, name in PAPER]
    assert "Trained on dr6-mabc0/sx421" in text(folder)
    assert "mean of 13" in text(folder)
    line = next(line for line in text(folder).splitlines() if line.startswith("dr6-mbma1/sx54"))
    assert line.split()[2:9:2] == ["20.48", "20.60", "20.81", "20.60"]

    # One row again, from the NumPy equations.
    rule = reference.Descent(settings(folder)["chosen"]["rtrl, frozen"]["eta"])
    lesson, test = ((x - x.min()) / np.ptp(x) for x in (excerpt(3), excerpt(8)))
    w = reference.network(lesson, rp.preset("rtrl").init().weights, 12, 2, rule)[2]
    error = reference.network(test, w, 12, 2, reference.Descent(0))[0]
    row = rows(folder, "file", "algorithm", "weights")["dr6-mbma1/sx54|rtrl|frozen"]
    assert float(row["gain_db"]) == near(10 * np.log10(test.var() / error.var()))
    included = 10 * np.log10(np.mean(test**2) / np.mean(error**2))
    assert float(row["offset_included_db"]) == near(included)


def test_another_corpus_is_tested_on_its_other_speakers(tmp_path, capsys):
    for i, name in enumerate(["a/1", "a/2", "b/1", "b/2", "c/=1"]):
        write(tmp_path / f"in/{name}.wav", excerpt(i))
    (tmp_path / "in/c/bad.wav").write_text("words")
    assert command("prediction_tables", tmp_path / "in", "--out", tmp_path) == 1
    assert "bad.wav" in capsys.readouterr().err
    table = rows(tmp_path, "file", "algorithm", "weights")
    assert {row["file"] for row in table.values()} == {"b/1", "b/2", "c/=1"}
    assert not any(row["paper_db"] for row in table.values())
    assert float(table["b/1|constant|frozen"]["gain_db"]) == pytest.approx(0, abs=1e-4)


def test_both_of_astapovs_networks_learn_at_the_better_rate(quick):
    folder = quick("wavelet_table")
    assert all(word in text(folder) for word in ("11.57", "0.00330", "3873", "edge of the grid"))
    assert min(settings(folder)["clips_found"]) >= 5
    plain, module = rows(folder, "arm").values()
    for row in (plain, module):
        assert float(row["accurate_rate"]) == 2
        assert float(row["criterion_1"]) <= float(row["mean"]) < float(row["untrained"])


def test_scaling_by_5_shrinks_the_range_and_saves_epochs(quick):
    assert "96.77" in text(quick("range_reduction"))
    table = rows(quick("range_reduction"), "study", "arm")
    scaled, plain = table["scale|scaled, loss on coefficients"], table["scale|plain"]
    assert float(scaled["shrinkage"]) == 5**8
    assert float(scaled["epochs"]) < float(plain["epochs"])


def test_a_network_equalises_a_channel_that_a_linear_filter_cannot(quick):
    table, chosen = rows(quick("nonlinear"), "model"), settings(quick("nonlinear"))
    assert float(table["erls"]["bit_errors"]) < float(table["linear"]["bit_errors"]) / 2
    assert not set(chosen["tuning_seeds"]) & set(chosen["reported_seeds"])
