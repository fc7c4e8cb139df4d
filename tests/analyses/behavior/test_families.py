"""A twin who repeats a participant's trials adds nothing, so no error bar may shrink."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from pstop import api
from tests.analyses.behavior.helpers import simulate


@pytest.fixture(scope="module")
def twins():
    single = simulate(8, runs=1)
    single["kin"] = single["participant_id"]
    return pd.concat([single, single.assign(participant_id=single["participant_id"] + "twin")])


@pytest.mark.parametrize(
    "analyse",
    [
        api.behavior_curves,
        lambda trials, **options: api.fit_learner(trials, **options).profiles,
        api.compare_learners,
    ],
    ids=["curves", "profiles", "rivals"],
)
def test_twins_count_once(twins, analyse):
    found, by_person = analyse(twins, blocks="kin"), analyse(twins)
    n = by_person.get("n_participants", pd.Series(16, by_person.index)).where(lambda n: n > 2)
    assert by_person["se"].notna().mean() > 0.5
    assert_allclose(found["se"], by_person["se"] * np.sqrt((n - 1) / (n / 2 - 1)), atol=1e-12)
    if "p" in found:
        t = found["minus_dbm"] / found["minus_dbm_se"]
        assert_allclose(found["p"], 2 * stats.t.sf(t.abs(), 7))
