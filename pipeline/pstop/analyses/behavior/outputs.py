"""What the behaviour step writes: its summary, and the meaning of each table's columns."""

from pstop.study.summaries import Summary


class BehaviorSummary(Summary):
    """What the report needs beside the tables."""

    levels: tuple[str, ...]
    n_participants: int
    example: tuple[str, str | None] | None  # the participant and session whose beliefs are drawn
    p_stop_is_plugged_in: bool = False
    covariates: tuple[str, ...] = ()  # those of group.covariates that could be used
    n_blocks: int | None = None  # None where participants are independent
    notes: tuple[str, ...] = ()


_WHO = {
    "participant_id": "The participant",
    "session": "The session",
    "group": "The group; n/a in a row that summarises everyone, or where it is unknown",
}
_MEASURES = _WHO | {
    "included": "Whether the participant enters the group statistics; exclusions.tsv says why not",
    "n_go": "Go trials: correct, wrong and omitted",
    "n_stop": "Stop trials: successful and failed",
    "go_accuracy": "Share of go trials with a correct response",
    "go_error_rate": "Share of go trials with a wrong response",
    "go_omission_rate": "Share of go trials with no response",
    "stop_error_rate": "Share of stop trials with a response",
    "go_rt_mean": "Mean time of correct go responses, in seconds",
    "go_rt_median": "Median time of correct go responses, in seconds",
    "go_rt_sd": "Standard deviation of correct go response times, in seconds",
    "hard_error_rate": "Stop-error rate at delays above the participant's median delay",
    "stop_error_rt": "Mean response time of failed stops, in seconds",
    "ssd_mean": "Mean stop-signal delay, in seconds",
    "slowing_after_success": "Go RT after a successful stop minus after a correct go, in seconds",
    "slowing_after_error": "Go RT after a failed stop minus after a correct go, in seconds",
    "p_stop_slope": "Slope of correct go RT on P(stop), in seconds per unit",
    "p_stop_r": "Correlation of correct go RT with P(stop)",
    "ssrt": "Stop-signal reaction time by integration with omissions replaced, in seconds",
    "ssrt_reason": "Why ssrt is n/a",
    "ssrt_median": "go_rt_median minus ssd_50, in seconds",
    "ssrt_median_reason": "Why ssrt_median is n/a",
    "ssd_50": "Delay at which the fitted inhibition function reaches 50% errors, in seconds",
    "inhibition_slope": "Slope of the fitted inhibition function, in log odds per second",
    "reason": "Every reason for an n/a in this row",
}
_GROUP_SUMMARY = _WHO | {
    "variable": "A column of behavior.tsv or participants.tsv",
    "level": "The category that is counted; n/a for a number",
    "n": "Participants with a value, or in the category; n/a where that could single one out",
    "mean": "Mean",
    "sd": "Standard deviation",
    "percent": "The category's percentage of those with a value",
}
_GROUP_TESTS = {
    "variable": _GROUP_SUMMARY["variable"],
    "comparison": "All groups, or one group minus another",
    "test": "The test; Welch's tests do not assume equal variances",
    "difference": "Difference of the means",
    "lower": "Lower end of its 95% interval",
    "upper": "Upper end of its 95% interval",
    "hedges_g": "The difference over the root of the groups' mean variance, less its bias",
    "statistic": "t, F or chi-squared; n/a where values are too few or do not vary",
    "df_between": "Numerator degrees of freedom of F",
    "df": "Degrees of freedom; for F, of the denominator",
    "p": "Two-sided p-value, not corrected for the number of variables",
    "p_holm": "p with Holm's correction for the pairs of groups within this variable",
    "n": "Participants of the compared groups who enter this test",
    "eta_squared": "Partial eta squared, for F",
    "cramers_v": "Cramér's V, for counts",
    "covariates": "The covariates that the difference and its test are adjusted for",
    "note": "Why the covariates allow no test",
}
_MODEL = {
    "model": "The mixed model; behavior_model_fits.tsv gives its formula",
    "note": "How the model departs from the full one, or why it has no result",
}
_LEARNER = _WHO | {
    "parameter": "A key of [learner], or delay_ratio for delay_q / delay_r",
    "value": "The parameter's value",
    "estimate": "The value on the parameter's grid that explains most variance in correct go RT",
    "at_boundary": "Whether the estimate is an end of the grid, so that the best may lie beyond",
    "r_squared": "Share of a participant's go RT variance explained; for a group, the mean",
    "se": "Standard error of that mean",
    "r": "The correlation behind r_squared; negative where RT falls as the regressor rises",
    "n_participants": "Participants with enough go responses",
    "reason": "Why there is no estimate",
}

COLUMNS = {
    "behavior": _MEASURES,
    "behavior_sessions": _MEASURES,
    "behavior_inhibition": _WHO | {
        "stop_signal_delay": "The delay in seconds, rounded to 0.01",
        "n_trials": "Stop trials at that delay",
        "stop_error_rate": "Share of them with a response",
    },
    "behavior_groups": _GROUP_SUMMARY,
    "behavior_group_tests": _GROUP_TESTS,
    "characteristics": _GROUP_SUMMARY,
    "characteristics_tests": _GROUP_TESTS,
    "behavior_curves": _WHO | {
        "curve": "What is plotted against what",
        "level": "The last three trials (oldest first), the previous outcome, or the third of "
        "expected delays",
        "x": "The bin's mean P(stop) or time in seconds, or the place of the level",
        "y": "Mean of the participants' means: seconds, a probability, or density per second",
        "se": "Its standard error; for RT and P(stop), without differences in people's own means",
        "n_participants": "Participants with trials in the bin",
    },
    "behavior_models": _MODEL | {
        "term": "An effect averaged over groups, effect[A] in one group, or effect:group[A - B]",
        "estimate": "Seconds or log odds, per unit of P(stop) or per second of delay",
        "se": "Standard error",
        "df": "Satterthwaite's if linear; else participants, less groups and covariates",
        "statistic": "t",
        "p": "Two-sided p-value, uncorrected",
        "lower": "Lower end of the 95% interval",
        "upper": "Upper end of the 95% interval",
    },
    "behavior_model_tests": _MODEL | {
        "term": "The fixed effects that are dropped, with all others and the random effects kept",
        "chi2": "Twice the loss in log-likelihood, from maximum-likelihood fits; or Wald's",
        "df": "Coefficients dropped",
        "p": "p-value of f, uncorrected",
        "test": "likelihood-ratio, or Wald with blocks, in a large study or in a simplified model",
        "f": "chi2 as an F, since with few participants it is too often large",
        "df_error": "Participants, less the columns for their groups and covariates",
    },
    "behavior_model_fits": _MODEL | {
        "formula": "The model as fitted, in lme4's notation",
        "status": "converged, singular (and kept), simplified (to a random intercept, with a "
        "jackknife), failed, or not fitted",
        "n_participants": "Participants in the model",
        "n_trials": "Trials in the model",
        "centres": "The means that were subtracted from the predictors",
    },
    "learner_fit": _LEARNER | {
        "lower": "Lower end of the 95% interval over resampled people or blocks; n/a with under 10",
        "upper": "Upper end of that interval",
    },
    "learner_participants": _LEARNER | {
        "lower": "Lower end of the 95% profile-likelihood interval, within the grid",
        "upper": "Upper end of that interval",
        "r_regressor": "Correlation between the regressor at the estimate and the one in use",
    },
    "learner_profiles": _LEARNER,
    "learner_participant_profiles": _LEARNER,
    "learner_sensitivity": _LEARNER | {
        "r_mean": "Mean over participants of the correlation between the regressor at this value "
        "and the one in use",
        "r_min": "The lowest participant's correlation",
    },
    "learner_comparison": _LEARNER | {
        "learner": "A built-in learner, trend for the trial's number in its run, or column:NAME "
        "for a column of the trial tables as it is",
        "value": "The parameter's median over the folds",
        "at_boundary": "Whether that value is an end of the grid, so that the best may lie beyond",
        "cv_r_squared": "Mean share of the fixed belief's held-out squared error that is removed",
        "minus_dbm": "Mean difference in cv_r_squared from the Dynamic Belief Model",
        "minus_dbm_se": "Its standard error",
        "p": "Two-sided paired t-test of that difference, uncorrected",
        "n_above_fixed": "Participants whom the learner predicts better than a fixed belief",
    },
}  # fmt: skip
