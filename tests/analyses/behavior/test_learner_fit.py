import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.meta_analysis import combine_effects

from pstop.api.behavior import compare_learners, fit_learner, summarize_behavior
from pstop.api.learning import add_beliefs
from tests.analyses.behavior.helpers import simulate
from tests.analyses.behavior.reference import beta_mixture


def go_trials(trials, **learner):
    return add_beliefs(trials, **learner).query("outcome == 'go'").groupby("participant_id")


def test_profiles_and_sensitivity_are_plain_correlations():
    trials = simulate(4)
    fit = fit_learner(trials)
    cases = [
        ("alpha", 0.3, {"alpha": 0.3}, "p_stop"),
        ("prior_mean", 0.55, {"prior_mean": 0.55}, "p_stop"),
        ("prior_scale", 2, {"prior_scale": 2}, "p_stop"),
        ("learning_rate", 0.4, {"model": "delta", "learning_rate": 0.4}, "p_stop"),
        ("delay_ratio", 2, {"delay_q": 0.3}, "expected_ssd"),
    ]
    for parameter, value, learner, column in cases:
        point = f"parameter == '{parameter}' and value == {value}"
        r = np.array(
            [go[column].corr(go["response_time"]) for _, go in go_trials(trials, **learner)]
        )
        assert_allclose(fit.participant_profiles.query(point)["r_squared"], r**2)
        assert_allclose(fit.profiles.query(point)["r_squared"], np.mean(r**2))
        other = add_beliefs(trials, **learner).groupby("participant_id")[column]
        agreement = other.corr(add_beliefs(trials)[column])
        found = fit.sensitivity.query(point)[["r_mean", "r_min"]]
        assert_allclose(found, [[agreement.mean(), agreement.min()]])


@pytest.mark.parametrize("alpha", [0.3, 0.8])
def test_alpha_comes_back_when_noise_is_low(alpha):
    fit = fit_learner(simulate(6, alpha=alpha, slope_sd=0, noise=0.0002), group="group")
    assert (fit.groups.query("parameter == 'alpha'")["estimate"] == alpha).all()
    people = fit.participants.query("parameter == 'alpha'")
    assert (people[["estimate", "lower", "upper"]] == alpha).all(axis=None)
    assert not people["at_boundary"].any()


def test_the_delay_ratio_comes_back():
    trials = simulate(6, slope=0, slope_sd=0, noise=0.1)
    trials["response_time"] = 0.3 + add_beliefs(trials, delay_q=0.003)["expected_ssd"]
    assert fit_learner(trials).groups.set_index("parameter").loc["delay_ratio", "estimate"] == 0.02


def test_the_prior_comes_back_with_alpha():
    trials = simulate(
        3, learner=lambda stops: beta_mixture(stops, 0.7, 0.45, 2), noise=1e-5, runs=1, length=32
    )
    fit = fit_learner(trials, fit_prior=True)
    assert fit.groups["estimate"].tolist()[:3] == [0.7, 0.45, 2]
    assert fit.participants.query("parameter == 'prior_scale'")["estimate"].tolist() == [2] * 3


def test_a_best_value_beyond_the_grid_is_marked():
    fit = fit_learner(simulate(4, alpha=1, slope_sd=0, noise=0.001))
    assert fit.groups.loc[0, ["estimate", "at_boundary"]].tolist() == [0.95, True]
    assert fit.participants.query("parameter == 'alpha'")["at_boundary"].all()


def test_people_without_data_get_reasons_and_change_nobody_else():
    trials = simulate(4)
    whole = fit_learner(trials).participants
    trials.loc[trials["participant_id"] == "sub-01", "response_time"] = np.nan
    trials.loc[trials["participant_id"] == "sub-02", "stop_signal_delay"] = np.nan
    fit = fit_learner(trials).participants
    missing = fit[fit["estimate"].isna()]
    assert missing["participant_id"].tolist() == ["sub-01"] * 5 + ["sub-02"]
    assert missing["reason"].str.contains("Fewer than 10|no difference").all()
    for column in ("estimate", "r_regressor"):
        assert_allclose(fit[column].dropna(), whole[column].drop(missing.index))


def test_cross_validation_equals_refitting_each_fold():
    trials = add_beliefs(simulate(6, slope_sd=1))
    people = np.array([go[["p_stop", "response_time"]].to_numpy().T for _, go in go_trials(trials)])
    n = people.shape[-1]
    fold = np.searchsorted(np.arange(1, 5) * n // 5, np.arange(n), side="right")
    errors = np.zeros((2, len(people)))
    for held in np.eye(5, dtype=bool)[fold].T:
        lines = [stats.linregress(*person[:, ~held]) for person in people]
        own, variances = np.array([(line.slope, line.stderr**2) for line in lines]).T
        pooled = combine_effects(own, variances, method_re="dl")
        assert pooled.tau2 > 0
        trust = pooled.tau2 / (pooled.tau2 + variances)
        slopes = trust * own + (1 - trust) * pooled.mean_effect_re
        x, y = (people[..., held] - people[..., ~held].mean(axis=-1, keepdims=True)).swapaxes(0, 1)
        errors += np.sum([y**2, (y - slopes[:, None] * x) ** 2], axis=-1)
    scores = 1 - errors[1] / errors[0]
    found = compare_learners(trials).set_index("learner")["cv_r_squared"]
    assert found["column:p_stop"] == pytest.approx(np.mean(scores))
    assert found["fixed"] == 0


def delta_rule(stops):
    belief = [0.25]
    for stop in stops[:-1]:
        belief.append(belief[-1] + 0.05 * (stop - belief[-1]))
    return belief


@pytest.mark.parametrize(
    ("truth", "settings"),
    [
        ("dbm", {"alpha": 0.9, "noise": 0.003}),
        ("delta", {"learner": delta_rule, "noise": 0.02}),
        ("previous", {"learner": lambda stops: np.append(0.25, stops[:-1]) / 10, "noise": 0.005}),
    ],
)
def test_the_true_learner_wins(truth, settings):
    table = compare_learners(simulate(20, slope_sd=0, **settings)).set_index("learner")
    assert table["cv_r_squared"].idxmax() == truth


def test_a_weak_learner_beats_a_fixed_belief_and_an_absent_one_does_not():
    weak, absent = (
        compare_learners(simulate(100, alpha=0.5, slope=slope, slope_sd=0, runs=6, length=48))
        .set_index("learner")
        .loc["fixed"]
        for slope in (0.273, 0)
    )
    assert weak["minus_dbm"] < -2 * weak["minus_dbm_se"]
    assert absent["minus_dbm"] > -2 * absent["minus_dbm_se"]


def test_a_drift_in_response_times_is_not_credited_to_a_slow_learner():
    trials = simulate(12, slope=0, slope_sd=0, runs=1)
    trials["response_time"] += trials["onset"] / 1000
    table = compare_learners(trials, prior_mean=0.1).set_index("learner")
    assert table.loc["delta", ["value", "at_boundary"]].tolist() == [0.01, True]
    assert table["cv_r_squared"].nlargest(2).index.tolist() == ["trend", "delta"]


def test_a_small_group_gets_an_estimate_and_no_interval():
    fit = fit_learner(simulate(12, runs=1), group="group").groups.query("parameter == 'alpha'")
    assert fit["estimate"].notna().all()
    assert fit["lower"].notna().tolist() == [True, False, False, False]


def test_a_column_with_gaps_is_a_rival():
    trials = simulate(10, slope=0, slope_sd=0)
    trials["mine"] = np.random.default_rng(5).normal(size=len(trials))
    trials["response_time"] += 0.05 * trials["mine"]
    trials.loc[::7, "mine"] = np.nan
    table = compare_learners(trials, columns=["mine"]).set_index("learner")
    assert table.loc["column:mine", "cv_r_squared"] == pytest.approx(0.2 * 6 / 7, abs=0.04)


DESIGNS = {"1 x 128": {"runs": 1, "length": 128}, "6 x 48": {"runs": 6, "length": 48}}


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("alpha", [0.5, 0.8])
def test_recovery_of_alpha_at_realistic_noise(design, alpha):
    trials = simulate(2000, alpha=alpha, **DESIGNS[design])
    people = fit_learner(trials).participants.query("parameter == 'alpha'")
    samples = trials.groupby(trials["participant_id"].factorize()[0] // 50)
    groups = np.array([fit_learner(sample).groups.iloc[0, 2:5] for _, sample in samples], float)
    covered = ((people["lower"] <= alpha) & (alpha <= people["upper"])).mean()
    group_covered = np.mean((groups[:, 1] <= alpha) & (alpha <= groups[:, 2]))
    print(
        f"\n{design}, alpha {alpha}: r {summarize_behavior(trials)['p_stop_r'].mean():.2f}; "
        f"people {people['estimate'].quantile([0.25, 0.5, 0.75]).tolist()}, boundary "
        f"{people['at_boundary'].mean():.0%}, covered {covered:.0%}; groups of 50 "
        f"{groups[:, 0].mean():.2f} (SD {groups[:, 0].std(ddof=1):.2f}), "
        f"covered {group_covered:.0%}"
    )
    assert groups[:, 0].mean() == pytest.approx(alpha, abs=0.06)
    assert covered > 0.9
    assert group_covered >= 0.8


@pytest.mark.parametrize("n_people", [60, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("ssrt", [0.18, 0.26])
def test_recovery_of_ssrt(n_people, design, ssrt):
    people = summarize_behavior(simulate(n_people, ssrt=ssrt, **DESIGNS[design]))
    errors = 1000 * (people[["ssrt", "ssrt_median"]] - ssrt)
    print(f"\n{design}, SSRT {ssrt}:\n{errors.agg(['mean', 'std', 'count']).round(1)}")
    assert (errors.mean().abs() < 12).all()
    assert (errors.std() < 35).all()
