import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

from pstop.analyses.behavior.maths.mixed_fit import JackknifeFit, LargeFit, MixedFit
from pstop.analyses.behavior.maths.mixed_models import (
    _MODELS,
    _Design,
    _fit_or_simplify,
    _model_tables,
)
from pstop.api.behavior import behavior_models, fit_learner, summarize_behavior
from pstop.api.learning import add_beliefs
from pstop.errors import InputError
from tests.analyses.behavior.helpers import real_trials, run_r, simulate

# R builds its own predictors. The design is made explicit, so that any column can be dropped.
# Columns are scaled, or glmer's finite differences put standard errors out by up to 15%.
R_DATA = """
before <- function(x) ave(x, d$participant_id, d$run, FUN = function(v) c(NA, head(v, -1)))
d$ssd <- d$stop_signal_delay; d$previous_ssd <- before(d$ssd); d$last <- before(d$outcome)
d$last <- factor(d$last, c("go", "stop_success", "stop_error")); d$id <- d$participant_id
d$group <- factor(d$group); contrasts(d$group) <- contr.sum(nlevels(d$group))
d$y <- ifelse(d$outcome == "go", d$response_time, d$outcome == "stop_error")
rows <- function(kinds, needs) { k <- na.omit(d[d$outcome %in% kinds, c("y", "id", "group", needs)])
for (n in setdiff(needs, "last")) k[[n]] <- k[[n]] - mean(k[[n]]); k }
"""
R_LINEAR = """
k <- rows("go", c({needs})); control <- lmerControl(optimizer = "bobyqa")
fit <- function(X, reml) lmer(y ~ 0 + X + ({slopes} | id), k, REML = reml, control = control)
"""
R_LOGISTIC = """
k <- rows(c("stop_success", "stop_error"), c({needs}))
control <- glmerControl(optimizer = "bobyqa", tolPwrss = 1e-10)
fit <- function(X, reml) glmer(y ~ 0 + X + ({slopes} | id), k, binomial, control = control)
"""
R_RESULT = """
X <- model.matrix(~ ({fixed}) * group, k); size <- sqrt(colMeans(X^2)); X <- sweep(X, 2, size, "/")
for (n in setdiff(names(k), c("y", "id", "group", "last"))) k[[n]] <- k[[n]] / sd(k[[n]])
m <- fit(X, TRUE); s <- coef(summary(m)); s[, 1:2] <- s[, 1:2] / size
full <- if (isGLMM(m)) m else fit(X, FALSE)
labels <- attr(terms(~ ({fixed}) * group), "term.labels")
without <- function(term) fit(X[, attr(X, "assign") != match(term, labels)], FALSE)
drop <- function(term) 2 * (logLik(full) - logLik(without(term)))
out <- data.frame(estimate = s[, 1], se = s[, 2], df = if (isGLMM(m)) NA else s[, "df"])
out <- out[!grepl("group", colnames(X)), ]; out$slope_chi2 <- drop(labels[1])
out$group_chi2 <- drop(paste0(labels[1], ":group"))
"""
# For each model: R's fixed and random terms, and pstop's names for the coefficients.
MODELS = {
    "go_rt": ("p_stop", "p_stop", ["p_stop"]),
    "go_rt_delay": ("p_stop + expected_ssd", "p_stop + expected_ssd", ["p_stop", "expected_ssd"]),
    "post_stop": ("last", "last", ["after_success", "after_error"]),
    "previous_ssd": ("previous_ssd", "previous_ssd", ["previous_ssd"]),
    "stop_error": ("ssd * p_stop", "ssd + p_stop", ["ssd", "p_stop", "ssd:p_stop"]),
}


def assert_matches_lme4(trials, result, model):
    fixed, slopes, terms = MODELS[model]
    needs = ", ".join(f'"{name}"' for name in slopes.split(" + "))
    fitter = R_LOGISTIC if model == "stop_error" else R_LINEAR
    script = R_DATA + (fitter + R_RESULT).format(fixed=fixed, slopes=slopes, needs=needs)
    expected = run_r(script, trials)
    found = result.estimates.set_index(["model", "term"]).loc[model].loc[["intercept", *terms]]
    if model == "stop_error":  # pstop allows for the few participants, and glmer does not
        n_people = result.fits.set_index("model").loc[model, "n_participants"]
        expected["df"] = n_people - trials["group"].nunique()
        expected["se"] *= np.sqrt(n_people / expected["df"])
    gaps = {
        name: np.abs(found[name].to_numpy() / expected[name] - 1).max()
        for name in expected.columns[:3]
    }
    print(f"\n{model}: largest relative differences {gaps}")
    assert_allclose(found["estimate"], expected["estimate"], rtol=0.001)
    assert_allclose(found["se"], expected["se"], rtol=0.001)
    assert_allclose(found["df"], expected["df"], rtol=0.005)
    chi2 = result.tests[result.tests["model"] == model].set_index("term")["chi2"]
    first = chi2.index[0]
    expected_chi2 = expected.loc[0, ["slope_chi2", "group_chi2"]].astype(float)
    assert_allclose(chi2[[first, f"{first}:group"]], expected_chi2, atol=0.01)


@pytest.fixture(scope="module")
def simulated():
    trials = add_beliefs(simulate(24, slope_sd=0.6, runs=1))
    return trials, behavior_models(trials, group="group")


def test_go_rt_matches_lme4(simulated):
    assert simulated[1].fits["status"][0] == "converged"
    assert_matches_lme4(*simulated, "go_rt")


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("dataset", ["ds000030", "ds002790"])
def test_real_models_with_groups_match_lme4(shared_data, dataset, model):
    trials = real_trials(shared_data / "events" / dataset)
    result = behavior_models(trials, group="group")
    assert set(result.fits["status"]) == {"converged"}
    assert_matches_lme4(trials, result, model)


@pytest.mark.parametrize(
    ("dataset", "linear", "logistic", "mean_r"),
    [
        ("ds000030", (0.55585, 0.03345, 260.7), [(-8.002, 0.669), (9.582, 0.435)], 0.181),
        ("ds002790", (1.50874, 0.13776, 223.2), [(-9.692, 0.626), (1.822, 0.074)], 0.187),
    ],
)
def test_reference_values(shared_data, dataset, linear, logistic, mean_r):
    trials = real_trials(shared_data / "events" / dataset)
    found = behavior_models(trials).estimates.set_index(["model", "term"])[["estimate", "se", "df"]]
    assert_allclose(found.loc["go_rt", "p_stop"], linear, rtol=2e-4)
    errors = found.loc["stop_error_simple"].loc[["p_stop", "ssd"]]
    assert_allclose(errors["estimate"], np.array(logistic)[:, 0], rtol=2e-4)
    assert_allclose(errors["se"], np.array(logistic)[:, 1], rtol=0.01)
    assert summarize_behavior(trials)["p_stop_r"].mean() == pytest.approx(mean_r, abs=5e-4)


def test_reference_ssrt_and_alpha(shared_data):
    ucla, aomic = (real_trials(shared_data / "events" / name) for name in ("ds000030", "ds002790"))
    people = summarize_behavior(ucla).set_index("participant_id")
    assert people.loc["sub-10159", "ssrt"] == pytest.approx(0.1185, abs=5e-5)
    assert people.loc["sub-10527", "ssrt_reason"] == "No correct go trial"
    assert people.loc["sub-50010", "ssrt_reason"] == "No successful stop"
    inner, outer = (fit_learner(trials).groups.iloc[0] for trials in (ucla, aomic))
    assert (inner["estimate"], inner["at_boundary"]) == (pytest.approx(0.5, abs=0.05), False)
    assert (outer["estimate"], outer["at_boundary"]) == (0.95, True)


def test_group_terms_recover_a_planted_difference():
    trials = add_beliefs(simulate(45, slope_sd=0.1, noise=0.02, runs=1))
    trials["response_time"] += (trials["group"] == "c") * 0.9 * trials["p_stop"]
    names = {"a": "x + y", "b": "(1|id)", "c": "$\\"}  # names are never read as formulas
    trials["group"] = trials["group"].map(names)
    result = behavior_models(trials, group="group", levels=list(names.values()))
    slopes = result.estimates.query("model == 'go_rt'").set_index("term")["estimate"]
    expected = {
        "p_stop": 0.85, "p_stop[x + y]": 0.55, "p_stop[$\\]": 1.45,
        "p_stop:group[x + y - (1|id)]": 0, "p_stop:group[(1|id) - $\\]": -0.9,
    }  # fmt: skip
    assert slopes[list(expected)].to_dict() == pytest.approx(expected, abs=0.1)
    assert result.tests.set_index(["model", "term"]).loc[("go_rt", "p_stop:group"), "p"] < 1e-10


def test_a_singular_fit_keeps_its_slopes_and_says_so():
    one = simulate(1, runs=1)
    trials = simulate(6, runs=1).assign(**{name: np.tile(one[name], 6) for name in one.columns[2:]})
    trials["response_time"] += trials.index // len(one) / 20  # everyone has the same slope
    result = behavior_models(trials)
    fit = result.fits.iloc[0]
    assert (fit["status"], fit["formula"]) == ("singular", "rt ~ p_stop + (p_stop | participant)")
    assert "Singular" in result.estimates["note"][0]


def unequal_inhibition(rng, n_people=40, slope_sd=3):
    """Two like groups, in which people differ in the effect of the delay and not of P(stop)."""
    shape = (n_people, 72)
    delay, p_stop = rng.integers(1, 7, shape) / 10, rng.normal(0.25, 0.04, shape)
    log_odds = rng.normal(0, 0.7, (n_people, 1)) - 6 * (p_stop - 0.25)
    slopes = rng.normal(10, slope_sd, (n_people, 1))
    log_odds += slopes * (delay - 0.35)
    people = np.arange(n_people).repeat(shape[1])
    columns = {
        "outcome": np.where(rng.logistic(size=shape) < log_odds, "stop_error", "stop_success"),
        "stop_signal_delay": delay,
        "p_stop": p_stop,
        "true_slope": np.broadcast_to(slopes, shape),
    }
    table = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
    return table.assign(participant_id=people, run=1, group=people % 2, response_time=np.nan)


def test_a_singular_fit_keeps_a_slope_that_varies():
    trials = unequal_inhibition(np.random.default_rng(1), n_people=20)
    result = behavior_models(trials, group="group")
    assert result.fits.set_index("model").loc["stop_error", "status"] == "singular"
    assert_matches_lme4(trials, result, "stop_error")


def null_p_values(test, n_studies):
    """In studies of like groups: p for ssd:group's estimate and term, and for the true slopes."""
    rng, model = np.random.default_rng(1), next(m for m in _MODELS if m.name == "stop_error")
    for _ in range(n_studies):
        trials = unequal_inhibition(rng)
        slopes = trials.groupby("participant_id")["true_slope"].first()
        exact = stats.ttest_ind(slopes[::2], slopes[1::2]).pvalue
        design = _Design(model, _model_tables(trials)["error"], [0, 1])
        fit = test(design)
        term = fit.test(dict(design.tested_terms())["ssd:group"]) or {"p": np.nan}
        yield fit.estimate(dict(design.contrasts())["ssd:group[0 - 1]"])["p"], term["p"], exact


@pytest.mark.slow
@pytest.mark.parametrize(
    ("test", "n_studies"),
    [(lambda design: _fit_or_simplify(design)[0], 1000), (lambda d: JackknifeFit(d.data), 400)],
    ids=["as_built", "simplified"],
)
def test_false_positives_of_group_by_delay(test, n_studies):
    rates = np.less(list(null_p_values(test, n_studies)), 0.05).mean(axis=0)
    print(f"\nfalse positives of the estimate, the term and the true slopes: {rates}")
    assert np.abs(rates - 0.05).max() < 2.5 * np.sqrt(0.05 * 0.95 / n_studies)


@pytest.fixture(scope="module")
def balanced():
    """Everyone has the same trials, so a mixed model must equal a test of people's own slopes."""
    rng, one = np.random.default_rng(0), add_beliefs(simulate(1, runs=1)).query("outcome == 'go'")
    trials = pd.concat(
        [one.assign(participant_id=n, group=n % 2, age=n + 9 * (n % 2)) for n in range(14)]
    )
    slopes = rng.normal(0.5, 0.5, 14).repeat(len(one))
    times = rng.normal(0.6, 0.1, 14).repeat(len(one)) + rng.normal(0, 0.01, len(trials))
    trials["response_time"] = times + (slopes + 0.1 * trials["age"]) * (trials["p_stop"] - 0.25)
    people = trials.groupby("participant_id")[["group", "age"]].first()
    people["slope"] = summarize_behavior(trials)["p_stop_slope"]
    return trials, people


def test_covariates_adjust_a_group_difference_as_in_a_regression_of_slopes(balanced):
    trials, people = balanced
    expected = smf.ols("slope ~ group + age", people).fit()
    result = behavior_models(trials, group="group", covariates=["age"])
    found = result.estimates.set_index(["model", "term"]).loc["go_rt", "p_stop:group[0 - 1]"]
    assert_allclose(
        found[["estimate", "se", "df"]].astype(float),
        [-expected.params["group"], expected.bse["group"], 11],
        rtol=0.005,
    )
    test = result.tests.set_index(["model", "term"]).loc["go_rt", "p_stop:group"]
    assert test["p"] == pytest.approx(expected.pvalues["group"], rel=0.005)
    assert result.fits["formula"][0] == "rt ~ p_stop * (group + age) + (p_stop | participant)"


def test_a_large_study_and_the_fallback_test_people_and_not_trials(balanced):
    trials, people = balanced
    expected = stats.ttest_ind(people["slope"][::2], people["slope"][1::2])
    design = _Design(_MODELS[0], _model_tables(trials)["rt"], [0, 1])
    wald, jackknife = LargeFit(design.data, [1]).test([3]), JackknifeFit(design.data).test([3])
    assert (wald["test"], wald["p"]) == ("Wald", pytest.approx(expected.pvalue, rel=0.005))
    # Leaving one out of a group of 7 raises the variance of its mean by 7/6, less 1/14.
    assert jackknife["f"] == pytest.approx(expected.statistic**2 * 6 / 7 * 14 / 13, rel=0.005)


def test_a_fit_that_does_not_converge_gives_no_numbers(simulated, monkeypatch):
    monkeypatch.setattr(MixedFit, "converged", False)
    result = behavior_models(simulated[0])
    assert set(result.fits["status"]) == {"failed"}
    assert result.estimates["estimate"].isna().all()
    assert result.tests["note"].str.contains("not converge").all()


def test_stop_errors_that_the_delay_predicts_perfectly_have_no_estimate():
    trials = simulate(12, runs=1)
    stops = trials["outcome"] != "go"
    failed = trials["stop_signal_delay"] > 0.32
    trials.loc[stops, "outcome"] = failed.map({True: "stop_error", False: "stop_success"})
    fits = behavior_models(trials).fits.set_index("model")["status"]
    assert fits[["stop_error", "stop_error_simple"]].tolist() == ["failed", "failed"]


@pytest.mark.parametrize(
    ("change", "learner", "words"),
    [
        (lambda trials: trials.drop(columns="response_time"), {}, "has a response time"),
        (lambda trials: trials.head(200), {}, "Too few participants"),
        (lambda trials: trials.assign(response_time=0.5), {}, "same on every trial"),
        (lambda trials: trials, {"model": "fixed"}, "does not vary"),
    ],
)
def test_what_cannot_be_fitted_is_explained(simulated, change, learner, words):
    fit = behavior_models(change(simulated[0]), **learner).fits.iloc[0]
    assert fit["status"] == "not fitted"
    assert words in fit["note"]


def test_a_column_with_too_many_groups_is_refused():
    trials = add_beliefs(simulate(51, runs=1, length=16))
    with pytest.raises(InputError, match="51 levels, past the limit of 50"):
        behavior_models(trials, group="participant_id")
