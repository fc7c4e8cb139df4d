"""Primary tests, p_study, interactions and the robustness table, through the steps."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from pstop.analyses.group.maths.study_wide import Null, StudyNull
from pstop.analyses.group.summary import GroupSummary
from pstop.errors import InputError
from tests.analyses.group.helpers import people_table, smooth_noise
from tests.analyses.group.studies import GRID, Fitted
from tests.analyses.group.test_steps import TARGET, analyse

ROIS = {"target": {"center": [-3, 14, 40]}, "far": {"center": [-19, -2, 24]}}
GROUP = {"contrasts": ["upe", "spe"], "permutations": 199, "covariates": ["age"]}


def null_of(maxima, observed):
    return [Null(np.append(maxima, observed), np.arange(len(maxima)))]


def test_twins_cost_nothing_and_independent_tests_cost_what_sidak_says():
    draws = np.random.default_rng(0).exponential(size=(4, 20_000))
    score = np.array([-np.log(0.02)])
    twins = [null_of(scale * draws[0], scale * score) for scale in (1, 3, 50)]
    alone = (1 + (draws[0] >= score).sum()) / 20_001
    assert StudyNull(twins).p_values(twins[0], score) == pytest.approx(alone, abs=1e-4)
    apart = [null_of(row, score) for row in draws]
    expected = 1 - (1 - alone) ** 4
    assert StudyNull(apart).p_values(apart[0], score) == pytest.approx(expected, abs=0.003)


def test_exactly_five_of_a_hundred_exchangeable_draws_are_findings():
    draws = np.random.default_rng(0).exponential(size=(6, 100))
    draws[:3], draws[4] = np.floor(4 * draws[:3]), draws[3] + 0.2 * draws[4]  # ties, and a twin
    n_found = 0
    for observed in range(100):
        tests = [null_of(np.delete(row, observed), row[observed]) for row in draws]
        study = StudyNull(tests)
        n_found += min(study.p_values(test, test[0].maxima[-1:])[0] for test in tests) <= 0.05
    assert n_found == 5


def test_a_huge_effect_survives_more_tests_than_the_draws_could_rank():
    draws = np.random.default_rng(0).exponential(size=(28, 99))
    tests = [null_of(row, 50 if number == 0 else 1) for number, row in enumerate(draws)]
    assert StudyNull(tests).p_values(tests[0], np.array([50.0])) == 0.01


@pytest.fixture(scope="module")
def slower(tmp_path_factory):
    """Group a is slower. In the target, upe differs by group, and spe only follows go RT."""
    rng = np.random.default_rng(0)
    fitted, people = Fitted(tmp_path_factory.mktemp("slower")), people_table((20, 20), rng)
    is_a = (people["group"] == "a").to_numpy()
    slowness, people["score"] = rng.normal(size=40) + 2 * is_a, rng.normal(size=40)
    fitted.list_people(people)
    effects = {"upe": 2.5 * is_a, "spe": 2 * slowness, "go": 2 * people["score"] * is_a}
    effects |= dict.fromkeys(["goPstop", "stopSuccessPstop", "stopErrorPstop"], np.zeros(40))
    effects["stopMinusGo"] = np.zeros(40)
    for row, person in enumerate(people["participant_id"]):
        noise = dict(zip(effects, smooth_noise(rng, 7, GRID.shape, fwhm=5), strict=True))
        fitted.add(person, {name: noise[name] + effects[name][row] * TARGET for name in effects})
    path = fitted.study().outputs.table("behavior")
    path.parent.mkdir()
    people.assign(go_rt_mean=0.5 + 0.05 * slowness).to_csv(path, sep="\t", index=False)
    return fitted, people


def test_default_primary_tests_and_a_region_that_only_follows_rt(slower):
    fitted, _ = slower
    outputs = analyse(fitted, group=GROUP, rois=ROIS)
    summary = GroupSummary.read(outputs.summary("group"))
    assert set(summary.primary) == {(c, t) for c in ("upe", "spe") for t in ("mean", "group")}
    assert summary.search_mask is None
    tests = fitted.table("roi_tests")
    corrected = tests.dropna(subset="p_study")
    assert set(zip(corrected["contrast"], corrected["term"], strict=True)) == set(summary.primary)
    assert len(corrected) == 8
    assert (corrected["p_study"] >= corrected["p_corrected"]).all()
    clusters = fitted.table("clusters").query("term == 'group' and cluster == 1")
    assert (clusters["p_study"] <= 0.05).tolist() == [True, True]
    checks = fitted.table("robustness").query("term == 'group'")
    checks = checks[checks["roi"].isin(["target", "upe_group_1", "spe_group_1"])]
    verdicts = checks.groupby(["check", "contrast"])["survives"].agg(list)
    assert verdicts["go_rt", "spe"] == [False, False]
    assert verdicts["go_rt", "upe"] == verdicts["influence", "upe"] == [True, True]
    assert checks.query("check == 'mean_fd'")["survives"].isna().all()  # the same for everyone
    assert checks.dropna(subset="cluster")["p"].isna().all()


def test_an_interaction_is_that_of_statsmodels_and_may_be_the_only_map(slower):
    fitted, people = slower
    group = GROUP | {"interactions": ["score"], "primary": ["go:groupByScore"]}
    analyse(fitted, group=group | {"variances": "equal", "exploratory": False}, rois=ROIS)
    (cluster,) = fitted.table("clusters").itertuples()
    assert (cluster.contrast, cluster.term, cluster.sign) == ("go", "groupByScore", 1)
    assert cluster.p_study <= 0.05
    chosen = "roi == 'target' and contrast == 'go'"
    data = people.assign(psc=fitted.table("roi_values").query(chosen)["psc"].to_numpy())
    model = smf.ols("psc ~ C(group, Sum) * score + age", data).fit()
    tests = fitted.table("roi_tests").query(chosen).drop_duplicates("term").set_index("term")
    for term, name in {"score": "score", "groupByScore": "C(group, Sum)[S.a]:score"}.items():
        assert tests["statistic"][term] == pytest.approx(model.tvalues[name])
    assert tests["p_study"].dropna().index.tolist() == ["groupByScore"]
    checks = fitted.table("robustness").query(f"{chosen} and term == 'groupByScore'")
    changes = pd.Series(model.get_influence().dfbeta[:, 3], data["participant_id"])
    assert model.params.index[3] == "C(group, Sum)[S.a]:score"
    assert checks["left_out"].dropna().item() == changes.idxmax()


def test_fdr_shares_the_level_among_the_primary_tests(slower):
    fitted, _ = slower
    analyse(fitted, group=GROUP | {"correction": "fdr", "primary": ["upe:group"]}, rois=ROIS)
    clusters = fitted.table("clusters").query("contrast == 'upe' and term == 'group'")
    np.testing.assert_allclose(clusters["p_study"], 2 * clusters["p_fdr"])


@pytest.mark.parametrize("test", ["upe:grop", "upee:group"])
def test_a_misspelt_primary_test_is_refused(slower, test):
    with pytest.raises(InputError, match=r"group\.primary names"):
        analyse(slower[0], group=GROUP | {"primary": [test]})
