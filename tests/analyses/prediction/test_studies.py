"""Whole simulated studies at the default settings. With -s, these print the documented figures."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from pstop.analyses.prediction.maths import validation
from pstop.analyses.prediction.maths.scores import score
from pstop.analyses.prediction.settings import PredictSettings
from pstop.common.results import read_result
from pstop.workflows.cli import main
from tests.analyses.prediction.helpers import BRAIN_AT_4_MM, planted_spheres, simulate_sample

pytestmark = pytest.mark.slow


def scores_of(result, **labels):
    return [
        {**labels, "predictors": name, "candidates": np.mean(result.n_candidates[name])}
        | score(predictions)
        for name, predictions in result.predictions.items()
    ]


def summarise(rows, by):
    table = pd.DataFrame(rows).eval("above = auc_low > 0.5\nbelow = auc_high < 0.5")
    groups = table.groupby(by, sort=False)
    summary = groups[["candidates", "auc", "accuracy", "above", "below"]].mean()
    summary["auc_sd"] = groups["auc"].std()
    print(summary.round(3).to_string())
    return summary


def null_studies():
    return ((seed, simulate_sample(seed, shape=BRAIN_AT_4_MM)) for seed in range(50))


def test_null_studies_are_at_chance():
    rows = []
    for seed, sample in null_studies():
        rows += scores_of(validation.cross_validate(sample, PredictSettings(seed=seed)))
    summary = summarise(rows, "predictors")
    assert summary["auc"].between(0.45, 0.55).all()
    assert (summary["above"] + summary["below"]).mean() <= 0.05


def test_the_half_split_makes_too_many_claims_in_the_same_studies():
    """The paper gives no voxel threshold. At .02 there are about as many clusters as it had."""
    rows = []
    for seed, sample in null_studies():
        for voxel_p in (0.01, 0.02):
            result, _ = validation.split_in_half(
                sample, PredictSettings(seed=seed, voxel_p=voxel_p)
            )
            rows += scores_of(result, voxel_p=voxel_p)
    summary = summarise(rows, ["voxel_p", "predictors"])
    assert (summary.xs("all", level="predictors")["above"] > 0.1).all()


def test_a_difference_of_the_papers_size_is_found():
    """An odds ratio of 3 per SD, as in the paper's four regions, is a Cohen's d near 1."""
    rows, found = [], []
    for seed in range(10):
        sample = simulate_sample(100 + seed, shape=BRAIN_AT_4_MM, d=1.0, n_spheres=4)
        settings = PredictSettings(seed=seed)
        result = validation.cross_validate(sample, settings)
        rows += scores_of(result)
        frequency = result.selection_frequency[settings.contrasts.index("spe")]
        spheres = planted_spheres(BRAIN_AT_4_MM, n_spheres=4)
        found.append([frequency[sphere[sample.elements.mask]].max() > 0.5 for sphere in spheres])
    summary = summarise(rows, "predictors")
    aucs = pd.DataFrame(rows).groupby("predictors")["auc"].agg(list)
    wins = np.greater(aucs["model_based"], aucs["categorical"])
    print(f"model-based wins {wins.sum()} of 10; {np.sum(found)} of 40 spheres are found")
    assert summary.loc["model_based", "auc"] > summary.loc["categorical", "auc"] + 0.1
    assert wins.mean() >= 0.8 and np.mean(found) > 0.5


# The slope is sized to give the paper's d of 1, or more, after the first level. The response is
# SPM's, since with another a true slope shows in the trial-type maps too.
_FROM_BOLD = """
[simulate]
participants = 88
brain = "spm"
groups = []
outcome = "relapse"

[simulate.effects]
thalamus = { center = [3, -10, -1], radius = 8, spe = -3, outcome_gain = 1, gain_sd = 0.3 }
insula = { center = [31, 17, -17], radius = 8, spe = -3, outcome_gain = 1, gain_sd = 0.3 }
prefrontal = { center = [21, 42, 17], radius = 8, spe = -3, outcome_gain = 1, gain_sd = 0.3 }
caudate = { center = [2, 9, -4], radius = 8, spe = -3, outcome_gain = 1, gain_sd = 0.3 }

[predict]
outcome = "relapse"
covariates = ["age"]
"""


def test_a_difference_planted_in_the_bold_series_is_found(tmp_path):
    bids, out, config = tmp_path / "bids", tmp_path / "out", tmp_path / "study.toml"
    config.write_text(_FROM_BOLD)
    for command in (["simulate", bids], [bids, out, "participant"], [bids, out, "predict"]):
        assert main([*map(str, command), "--config", str(config)]) == 0
    table = read_result(out / "group" / "prediction.tsv").set_index("predictors")
    print(table[["auc", "auc_low", "auc_high", "accuracy"]].round(3))
    is_case = read_result(bids / "participants.tsv")["relapse"] == "yes"
    effects = [nib.load(path).get_fdata() for path in sorted(out.glob("sub-*/*-spe_stat-effect*"))]
    frequency = nib.load(next(out.glob("group/*-spe_*frequency*"))).get_fdata()
    found = []
    for path in sorted(bids.glob("derivatives/truth/*_mask.nii.gz")):
        sphere = nib.load(path).get_fdata() > 0
        means = pd.Series([effect[sphere].mean() for effect in effects]).groupby(is_case)
        d = means.mean().diff()[True] / np.sqrt(means.var().mean())
        found.append(frequency[sphere].max())
        print(f"{path.name}: d = {d:.2f}, selected in {found[-1]:.0%} of folds")
    assert table.loc["model_based", "auc_low"] > 0.5
    assert table.loc["model_based", "auc"] > table.loc["categorical", "auc"] + 0.1
    assert np.median(found) > 0.5
