"""ROI effect sizes, in three groups with unequal variances."""

import numpy as np
import pytest
import statsmodels.formula.api as smf

from pstop.analyses.group.maths.estimates import estimate_term
from tests.analyses.group.helpers import design_of, people_table


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    table = people_table((20, 25, 30), rng)
    noise = rng.normal(size=len(table)) * table["group"].map({"a": 1, "b": 1.5, "c": 4})
    table["y"] = noise + 2 * (table["group"] == "a") + 0.1 * table["age"]
    table.loc[3, "y"] = np.nan
    return table


def effect_size(people, design, term):
    return estimate_term(people["y"].to_numpy()[None], design, term)["effect_size"].item()


def test_hedges_g_ignores_the_spread_of_other_groups(people):
    design = design_of(people)
    a, b, _ = (part.dropna() for _, part in people.groupby("group")["y"])
    for term, d, df in (
        (design.group_mean("a"), a.mean() / a.std(), 18),
        (design.term("aMinusB"), (a.mean() - b.mean()) / np.sqrt((a.var() + b.var()) / 2), 42),
    ):
        g = d * (1 - 3 / (4 * df - 1))
        assert effect_size(people, design, term) == pytest.approx(g, rel=1e-3)


@pytest.mark.parametrize("pools_variances", [False, True])
@pytest.mark.parametrize(("term", "without", "power"), [("group", "age", 1), ("age", "group", 0.5)])
def test_shares_of_variance_match_statsmodels(people, term, without, power, pools_variances):
    design = design_of(people, ["age"], pools_variances=pools_variances)
    share = (
        1
        - smf.ols("y ~ group + age", people).fit().ssr / smf.ols(f"y ~ {without}", people).fit().ssr
    )
    assert effect_size(people, design, design.term(term)) == pytest.approx(share**power)
