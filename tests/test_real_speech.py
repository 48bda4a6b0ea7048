"""Default settings on TIMIT's dialect regions 5 and 6, which played no part in choosing them."""

import csv

import pytest

import rnnpred as rp
from tests.experiments.running import command

TARGETS = {"rtrl": 8, "narma": 8, "erls": 14, "narma-posteriori": 8, "nlms": 12, "rls": 14.8}
TARGETS |= {"prnn": 15, "gru": 15}


def held_out(real_data, name):
    speech = rp.corpus(real_data / "timit-sample").filter(
        lambda u: u.dialect in ("dr5", "dr6") and not u.name.startswith("sa")
    )
    runs = rp.sweep(name, speech, block_size=1)
    assert runs.sizes["utterance"] == 32
    assert not runs.diverged.any()
    return runs


@pytest.mark.parametrize("name", TARGETS)
def test_defaults_reach_their_target_gain(real_data, name):
    assert held_out(real_data, name).gain_db.mean() >= TARGETS[name]


def test_the_mixture_is_well_ahead_of_sac_and_ahead_on_every_speaker(real_data):
    runs = held_out(real_data, "mixture")
    with open(real_data / "sac_gains.csv", newline="") as file:
        sac = {f"{row['speaker']}/{row['utterance']}": row for row in csv.DictReader(file)}
    lead, segmental_lead = (
        runs[gain] - [float(sac[id][gain]) for id in runs.utterance.values]
        for gain in ("gain_db", "segmental_gain_db")
    )
    assert lead.mean() >= 2.6
    assert lead.groupby("speaker").mean().min() > 0
    assert segmental_lead.mean() >= 2


@pytest.mark.slow
def test_the_mixture_codes_and_fills_gaps_as_well_as_it_should(real_data, tmp_path):
    timit = real_data / "timit-sample"
    assert command("coding", timit, "--presets", "mixture", "--out", tmp_path) == 0
    with open(tmp_path / "tables.csv", newline="") as file:
        means = [float(row["mean"]) for row in csv.DictReader(file) if row["method"] == "mixture"]
    *adpcm, length, gaps = means
    g726 = [12.53, 15.59, 20.62, 24.09]
    assert all(a > b + lead for a, b, lead in zip(adpcm, g726, [8, 11, 12, 14], strict=True))
    assert length <= 5.9
    assert gaps >= 5
