"""Whole simulated studies at the default settings. With -s, these print the documented figures."""

import numpy as np
import pandas as pd
import pytest

from pstop.config.predict import PredictSettings
from pstop.models.prediction import validation
from pstop.models.prediction.scores import score
from tests.prediction.helpers import BRAIN_AT_4_MM, planted_spheres, simulate_sample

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


def test_null_studies_are_at_chance_when_nested_and_above_it_in_the_half_split():
    rows = []
    for seed in range(50):
        sample, settings = simulate_sample(seed, shape=BRAIN_AT_4_MM), PredictSettings(seed=seed)
        rows += scores_of(validation.cross_validate(sample, settings), procedure="nested")
        rows += scores_of(validation.split_in_half(sample, settings)[0], procedure="half_split")
    summary = summarise(rows, ["procedure", "predictors"])
    nested = summary.loc["nested"]
    assert nested["auc"].between(0.45, 0.55).all()
    assert (nested["above"] + nested["below"]).mean() <= 0.05
    assert summary.loc[("half_split", "all"), "auc"] > 0.55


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
        found.append([frequency[sphere[sample.mask]].max() > 0.5 for sphere in spheres])
    summary = summarise(rows, "predictors")
    aucs = pd.DataFrame(rows).groupby("predictors")["auc"].agg(list)
    wins = np.greater(aucs["model_based"], aucs["categorical"])
    print(f"model-based wins {wins.sum()} of 10; {np.sum(found)} of 40 spheres are found")
    assert summary.loc["model_based", "auc"] > summary.loc["categorical", "auc"] + 0.1
    assert wins.mean() >= 0.8 and np.mean(found) > 0.5
