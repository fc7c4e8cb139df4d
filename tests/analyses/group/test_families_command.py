"""A study of siblings, through the command line."""

import numpy as np
import pandas as pd
import pytest

from pstop.common.results import read_result
from pstop.workflows.cli import main

SETTINGS = """
[group]
blocks = "rel_family_id"
interactions = ["go_rt"]
contrasts = ["upe"]
permutations = 99

[predict]
outcome = "outcome"
folds = 2
repeats = 1
fold_trees = 20
trees = 20
bootstraps = 100
permutations = 2
voxel_p = 0.3
categorical = []
model_based = ["upe"]
"""


@pytest.mark.slow
def test_families_are_asked_about_and_then_respected_at_every_level(tmp_path, capsys):
    bids, out, settings = tmp_path / "bids", tmp_path / "out", tmp_path / "settings.toml"
    assert main(["simulate", str(bids), "--participants", "24", "--voxel-size", "10"]) == 0
    people = pd.read_csv(bids / "participants.tsv", sep="\t")
    family = np.arange(24) // 2
    people = people.assign(rel_family_id=family, outcome=family // 2 % 2)
    people.to_csv(bids / "participants.tsv", sep="\t", index=False, na_rep="n/a")
    assert main([str(bids), str(out), "check"]) == 2
    assert "looks like a family identifier" in "".join(capsys.readouterr())
    settings.write_text(SETTINGS)
    assert main([str(bids), str(out), "all", "--config", str(settings), "--n-cpus", "1"]) == 0
    tests = read_result(out / "group/roi_tests.tsv").dropna(subset="p_study")
    assert set(tests["term"]) == {"mean", "group", "groupByGoRt"}
    assert tests["df"].max() < 12
    assert read_result(out / "group/behavior_model_tests.tsv")["df_error"].max() < 12
    predicted = read_result(out / "group/prediction_participants.tsv")
    assert (predicted["fold"].to_numpy()[::2] == predicted["fold"].to_numpy()[1::2]).all()
    page = (out / "report.html").read_text()
    assert "12 blocks" in page
    assert "Welch" not in page
