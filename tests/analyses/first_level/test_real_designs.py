"""The default design beside the papers', on real trial sequences. With -s it prints the figures."""

import numpy as np
import pandas as pd
import pytest

from pstop import api
from pstop.analyses.first_level.maths.glm import contrast_variances
from tests.analyses.first_level.helpers import STOPS, as_bold, designs_for, fit, make_runs, response

DESIGNS = {
    "papers": {"design": "papers", "hrf_basis": ()},
    "canonical": {"hrf_basis": ()},
    "default": {},
    "undershoot": {"hrf_basis": ("time", "dispersion", "undershoot")},
}
RESPONSES = {"exact": {}, "late": {"delay": 1}, "slow": {"peak": 7}, "flat": {"undershoot": 0}}


@pytest.fixture(scope="module")
def participants(shared_data):
    paths = sorted((shared_data / "events" / "ds000030").rglob("sub-*_events.tsv"))[:20]
    tables = [api.add_beliefs(api.read_events(path).assign(run="1")) for path in paths]
    return [table for table in tables if table.outcome.value_counts()[STOPS].min() >= 5]


def test_what_a_voxel_that_learns_nothing_shows(participants):
    rng, rows = np.random.default_rng(0), []
    for trials in participants:
        runs, heights = make_runs(rng, [184]), 0.3 + 0.5 * trials.outcome.isin(STOPS)
        shapes = [response(trials, heights, runs, 1.5, **keys) for keys in RESPONSES.values()]
        series = as_bold(np.transpose(shapes), runs, rng)
        for name, settings in DESIGNS.items():
            effects = pd.DataFrame(fit(trials, runs, series, 1.5, **settings), index=[*RESPONSES])
            rows.append(effects[["pstop", "spe", "upe"]].assign(design=name))
    means = pd.concat(rows).reset_index(names="response").groupby(["design", "response"]).mean()
    print(means.round(2))
    assert means.loc["default"].drop("flat").abs().max(axis=None) < 0.3
    assert means.loc["undershoot"].abs().max(axis=None) < 0.3
    assert means.loc[("papers", "exact"), "upe"] > 0.5


def test_what_each_design_costs(participants):
    rng, rows = np.random.default_rng(0), []
    for trials in participants:
        runs = make_runs(rng, [184])
        for name, settings in DESIGNS.items():
            model = designs_for(trials, runs, 1.5, **settings).models[0]
            error = contrast_variances(model, 0.6, -0.3)["pstop"] ** 0.5
            rows.append({"design": name, "se": error, "vif": model.variance_inflation()["pstop"]})
    medians = pd.DataFrame(rows).groupby("design").median()
    print(medians.assign(se=medians.se / medians.se["canonical"]).round(2))
    assert medians.vif["default"] < 5 < medians.vif["papers"]
    assert medians.se["canonical"] < medians.se["default"] < medians.se["undershoot"]
