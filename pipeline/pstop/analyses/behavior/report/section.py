"""The report's section on behaviour."""

import tomllib
from collections.abc import Iterator
from functools import cache

import pandas as pd

from pstop.analyses.behavior.outputs import BehaviorSummary
from pstop.analyses.behavior.report.figures import draw_behavior, draw_learner, draw_stopping
from pstop.analyses.behavior.report.findings import performance_findings
from pstop.analyses.behavior.report.tables import (
    fit_table,
    group_table,
    model_table,
    rival_table,
    t_statement,
)
from pstop.common.results import read_result
from pstop.learners.settings import LearnerSettings
from pstop.report.blocks import Block, Paragraph, Plot, Section, Table
from pstop.report.references import MA_2017
from pstop.report.text import counted, listed, number, p_statement
from pstop.study.study import Study

_REFERENCES = (
    MA_2017,
    "Yu AJ, Cohen JD (2009). Sequential effects: superstition or rational behavior? Advances in "
    "Neural Information Processing Systems 21, 1873-1880.",
    "Verbruggen F, Aron AR, Band GPH, Beste C, Bissett PG, Brockett AT, et al. (2019). A consensus "
    "guide to capturing the ability to inhibit actions and impulsive behaviors in the stop-signal "
    "task. eLife 8, e46323.",
    "Lenartowicz P (2026). glmm: Mixed-model fitting in Rust, Python and R. Computer software.",
)
_TEXT_COLUMNS = ("variable", "level", "note", "learner", "covariates")
_SSRT_METHOD = (
    "Stop-signal reaction time (SSRT) was estimated by integration, with omissions given the "
    "longest go RT, following the consensus of Verbruggen et al. (2019). It was not estimated "
    "where the stop-error rate lay outside .25 to .75, failed stops were slower than go responses, "
    "or the result was under 50 ms."
)


class _Results:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.summary = BehaviorSummary.read(study.outputs.summary("behavior"))
        self.table = cache(self._read)
        self.learner = study.settings.learner
        self.model = "plugin" if self.summary.p_stop_is_plugged_in else self.learner.model

    def _read(self, name: str) -> pd.DataFrame:
        return read_result(self.study.outputs.table(name), _TEXT_COLUMNS)

    def row(self, name: str, **values: str) -> pd.Series:
        """The first row with these values; for tables by group, that is everyone's."""
        table = self.table(name)
        return table[(table[list(values)] == list(values.values())).all(axis=1)].iloc[0]


def behavior_section(study: Study) -> Section | None:
    if not study.outputs.summary("behavior").exists():
        return None
    results = _Results(study)
    if not results.summary.n_participants:
        return Section("Behaviour", (Paragraph("Every participant is excluded."),))
    tested = results.table("behavior_groups"), results.table("behavior_group_tests")
    return Section(
        "Behaviour",
        (*_performance(results), *_models(results), *_learner(results)),
        findings=(*_findings(results), *performance_findings(*tested, results.summary.levels)),
        methods=tuple(_methods(results)),
        references=_REFERENCES,
    )


def _performance(results: _Results) -> Iterator[Block]:
    levels, table = results.summary.levels, results.table
    tested = " Each p compares all groups, uncorrected." if levels else ""
    if len(table("characteristics")):
        yield Table(
            f"Participants: mean (SD), or count.{tested}",
            group_table(
                table("characteristics"), table("characteristics_tests"), levels, measures=False
            ),
        )
    yield from map(Paragraph, results.summary.notes)
    if levels and (covariates := results.summary.covariates):
        tested += f" Tests, and not means, are adjusted for {listed(covariates)}."
    yield Table(
        f"Performance: mean (SD).{tested}",
        group_table(table("behavior_groups"), table("behavior_group_tests"), levels, measures=True),
    )
    people = table("behavior")
    reasons = people["ssrt_reason"][people["included"]].value_counts()
    if len(reasons):
        why = "; ".join(
            f"{str(text)[0].lower()}{str(text)[1:]} ({n})" for text, n in reasons.items()
        )
        yield Paragraph(f"There is no SSRT for {counted(reasons.sum(), 'participant')}: {why}.")
    if drawn := draw_stopping(people[people["included"]], levels):
        figure, panels = drawn
        key = "Dots are participants, and bars are means with their standard errors."
        yield Plot("ssrt", f"Stopping and response times. {panels} {key}", figure)
    if drawn := draw_behavior(table("behavior_curves"), levels):
        figure, panels = drawn
        key = (
            "Points are means over participants, with standard errors. Go RT is that of correct "
            "responses; its error bars leave out the differences in overall speed between people."
        )
        yield Plot("behavior", f"Behaviour from trial to trial. {panels} {key}", figure)


def _models(results: _Results) -> Iterator[Block]:
    by_group = bool(results.summary.levels)
    estimates, tests = results.table("behavior_models"), results.table("behavior_model_tests")
    fits = results.table("behavior_model_fits")
    if estimates["estimate"].notna().any():
        caption = "Mixed models. Slopes on P(stop) are per unit, and no p is corrected."
        if by_group:
            caption += (
                " Estimates weight the groups equally. One test compares the groups on both kinds "
                "of slowing."
            )
        yield Table(caption, model_table(estimates, tests, fits, by_group=by_group))
    for note, models in fits.groupby("note", sort=False)["model"]:
        yield Paragraph(f"{'Models' if len(models) > 1 else 'Model'} {listed(models)}. {note}.")


def _learner(results: _Results) -> Iterator[Block]:
    summary = results.summary
    fits = fit_table(results.table("learner_fit"), results.table("learner_sensitivity"))
    if summary.example:
        trials = read_result(results.study.outputs.visit(*summary.example).trials)
        alpha = results.learner.alpha if results.model == "dbm" else None
        caption = (
            f"P(stop) over the first trials of sub-{summary.example[0]}. Ticks are stop trials, "
            "and dashes part the runs."
        )
        if len(fits):
            caption = (
                f"(A) {caption} (B) How well the Dynamic Belief Model explains go RT at each "
                "alpha, with each group's best value marked"
            )
            caption += "." if alpha is None else " and a dotted line at the value in use."
        figure = draw_learner(trials, results.table("learner_profiles"), summary.levels, alpha)
        yield Plot("learner", caption, figure)
    if len(fits):
        yield Table(
            "The values that best explain go RT. The last column is the least that the regressor "
            "agrees with the one in use, on average, over the parameter's range. A negative mean r "
            "goes against the model. group/learner.toml holds the fit as settings.",
            fits,
        )
        yield Table(
            "Learners compared on held-out trials. R² is relative to a fixed belief. The trial "
            "number is no learner: it shows what a steady drift in RT alone explains.",
            rival_table(results.table("learner_comparison")),
        )


def _findings(results: _Results) -> Iterator[str]:
    slope = results.row("behavior_models", model="go_rt", term="p_stop")
    if pd.isna(slope["estimate"]):
        yield f"Whether P(stop) explains go RT could not be tested. {slope['note']}."
        return
    estimate, lower, upper = (number(1000 * slope[k], 0) for k in ("estimate", "lower", "upper"))
    figures = f"slope {estimate} ms, 95% interval {lower} to {upper}, "
    figures += f"{t_statement(slope['statistic'], slope['df'])}, {p_statement(slope['p'])}"
    if results.row("behavior_model_fits", model="go_rt")["status"] == "simplified":
        figures += "; random intercept only, with a jackknife"
    if slope["lower"] > 0:
        yield f"Go RT rose with P(stop), as the learner predicts ({figures})."
    else:
        yield f"Go RT did not reliably rise with P(stop) ({figures}), so its maps need caution."
    alpha = results.row("learner_fit", parameter="alpha")
    if pd.notna(alpha["lower"]) and results.model == "dbm":
        spread = f"95% interval {alpha['lower']:g} to {alpha['upper']:g}"
        where = "at the boundary of the range searched" if alpha["at_boundary"] else spread
        in_use = results.learner.alpha
        yield f"The best alpha was {alpha['estimate']:g} ({where}); the analysis used {in_use:g}."
    as_set = results.row("learner_comparison", learner="column:p_stop")
    if as_set["cv_r_squared"] <= 0:
        yield "On held-out trials, P(stop) predicted go RT no better than a fixed belief."


def _methods(results: _Results) -> Iterator[str]:
    yield _describe_learner(results.model, results.learner)
    if fitted := _fitted_keys(results):
        yield (
            f"Its {listed(fitted)} had the value that best explains go RT in these same "
            "participants, so tests of go RT on P(stop) are not independent of that fit."
        )
    if results.table("behavior")["ssrt"].notna().any():
        yield _SSRT_METHOD
    n_blocks = results.summary.n_blocks
    kind, units = ("cluster-robust", "blocks") if n_blocks else ("Welch's", "participants")
    if n_blocks:
        yield (
            f"Participants formed {n_blocks:,} blocks, such as families. The mixed models' "
            "standard errors came from a one-step jackknife over blocks, and the learner's "
            "intervals from resampling them."
        )
    if results.summary.levels:
        yield (
            f"Groups were compared on each measure with {kind} t or F. Hedges' g divides by the "
            "root of the groups' mean variance, and Holm's method corrects for the measures."
        )
    if covariates := results.summary.covariates:
        yield (
            f"Behavioural tests were adjusted for {listed(covariates)}, though no measure for "
            "itself. In the mixed models, covariates were crossed with every term."
        )
    fits, tests = results.table("behavior_model_fits"), results.table("behavior_model_tests")
    satterthwaite = "" if n_blocks else ", Satterthwaite degrees of freedom"
    if fits["status"].isin(["converged", "singular", "simplified"]).any():
        yield (
            f"Correct go RT and stop errors were analysed with linear (REML{satterthwaite}) "
            "and logistic (Laplace) mixed models after Ma (2017), with correlated "
            "random intercepts and slopes for participants, in glmm (Lenartowicz, 2026). "
            f"Terms were tested by {listed(tests['test'].dropna().unique())} statistics, referred "
            "to F. That F, and a logistic model's t, took their degrees of freedom from the number "
            f"of {units}, and logistic standard errors were corrected to match."
        )
    if len(simplified := fits["model"][fits["status"] == "simplified"]):
        yield (
            f"Random slopes were dropped from {listed(simplified)}, where the fit failed, and "
            f"standard errors came from a jackknife over {units}."
        )
    if len(singular := fits["model"][fits["status"] == "singular"]):
        yield f"Random slopes were kept in {listed(singular)} despite a singular fit."


def _fitted_keys(results: _Results) -> list[str]:
    """The learner's parameters that are not at their defaults, but at this sample's best fit."""
    keys = {"dbm": ("alpha", "prior_mean", "prior_scale"), "delta": ("learning_rate",)}
    text = results.study.outputs.fitted_settings("learner").read_text(encoding="utf-8")
    best = tomllib.loads("\n".join(line for line in text.splitlines() if "# fitted" in line))
    return [
        key.replace("_", " ")
        for key in keys.get(results.model, ())
        if best.get(key) == getattr(results.learner, key) != getattr(LearnerSettings(), key)
    ]


def _describe_learner(model: str, learner: LearnerSettings) -> str:
    prior = f"a Beta prior of mean {learner.prior_mean:g} and scale {learner.prior_scale:g}"
    source = {
        "dbm": f"the Dynamic Belief Model (Yu and Cohen, 2009; alpha {learner.alpha:g}, {prior})",
        "delta": f"a delta rule (rate {learner.learning_rate:g}, start {learner.prior_mean:g})",
        "previous": f"{prior}, updated by the previous trial alone",
        "fixed": f"a fixed belief of {learner.prior_mean:g}",
        "plugin": f"the learner in {learner.plugin and learner.plugin.name}",
    }[model]
    runs = "carried over between runs" if learner.carry_over else "reset at the start of each run"
    return f"The probability of a stop signal, P(stop), came from {source}, {runs}."
