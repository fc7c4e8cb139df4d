"""The behaviour step: performance, mixed models and the fit of the learner."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from pstop.analyses.behavior.maths.comparisons import check_group_count, compare_groups
from pstop.analyses.behavior.maths.curves import behavior_curves
from pstop.analyses.behavior.maths.fitted_settings import fitted_settings
from pstop.analyses.behavior.maths.learner_fit import fit_learner
from pstop.analyses.behavior.maths.measures import COMPARED, inhibition_table, participant_measures
from pstop.analyses.behavior.maths.mixed_models import fit_mixed_models
from pstop.analyses.behavior.maths.rivals import compare_learners
from pstop.analyses.behavior.maths.scans import Scanner
from pstop.analyses.behavior.outputs import COLUMNS, BehaviorSummary
from pstop.common.results import read_result
from pstop.errors import InputError
from pstop.events.reader import copied_runs
from pstop.learners.beliefs import BELIEF_COLUMNS
from pstop.learners.sequences import Sequences
from pstop.learners.settings import LearnerSettings
from pstop.study.cohort import Cohort, load_cohort
from pstop.study.job import Job
from pstop.study.participants import as_covariate, read_participants
from pstop.study.study import Visit

_MAX_CATEGORIES = 10  # a column with more is free text or an identifier
_OBSERVED = (
    "participant_id", "session", "group", "included", "run", "onset", "outcome", "response_time",
    "stop_signal_delay",
)  # fmt: skip

Tables = Iterator[tuple[str, pd.DataFrame]]


def analyse_behavior(job: Job, visits: Sequence[Visit]) -> None:
    """Measure everyone, and analyse those who are included. Nothing here needs images."""
    cohort = load_cohort(job.study, visits, imaging=False)
    check_group_count(cohort.levels)
    characteristics, notes = _characteristics(cohort)
    everyone = _read_trials(job, cohort, visits)
    trials = everyone[everyone["included"]].reset_index(drop=True)
    parts = [
        _performance(cohort, everyone),
        _comparison(cohort, characteristics, "characteristics", "characteristics_tests"),
        _models(job, trials, cohort.levels),
        _learners(job, trials, cohort.levels),
    ]
    for part in parts:
        for name, table in part:
            job.writer.write_table(job.study.outputs.table(name), table, COLUMNS[name])
    first = next((members[0].visit for members in cohort.members.values()), None)
    summary = BehaviorSummary(
        levels=cohort.levels,
        n_participants=len(cohort.participants),
        example=(first.participant, first.session) if first else None,
        p_stop_is_plugged_in=_is_plugged_in(trials, job.study.settings.learner),
        notes=tuple(notes),
    )
    job.writer.write_json(job.study.outputs.summary("behavior"), summary.model_dump(mode="json"))


def _read_trials(job: Job, cohort: Cohort, visits: Sequence[Visit]) -> pd.DataFrame:
    """Every visit's trials, the excluded ones too, with `group` and `included`."""
    included = {member.visit.name for members in cohort.members.values() for member in members}
    tables = [_without_copies(job, visit) for visit in visits]
    labels = pd.DataFrame(
        {
            "participant_id": pd.Series([visit.participant_id for visit in visits], dtype="str"),
            "session": pd.Series([visit.session for visit in visits], dtype="str"),
            "included": [visit.name in included for visit in visits],
        }
    )
    labels["group"] = labels["participant_id"].map(_groups(cohort)).astype("str")
    labels = labels.loc[labels.index.repeat([len(table) for table in tables])]
    trials = pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)
    return trials.assign(**labels.reset_index(drop=True))


def _without_copies(job: Job, visit: Visit) -> pd.DataFrame:
    trials = read_result(job.study.outputs_of(visit).trials)
    return trials[~trials["run"].isin(list(copied_runs(visit, trials)))]


def _is_plugged_in(trials: pd.DataFrame, learner: LearnerSettings) -> bool:
    """Whether a plug-in replaced P(stop). It may only have added columns."""
    if learner.plugin is None:
        return False
    built_in = Sequences(trials, carry_over=learner.carry_over).p_stop(learner)
    return not np.allclose(trials["p_stop"], built_in)


def _groups(cohort: Cohort) -> pd.Series:
    """The group of everyone in participants.tsv, whether included or not."""
    listed = read_participants(cohort.study.bids_dir).set_index("participant_id")
    column = cohort.study.settings.group.column
    return listed.reindex(columns=["group" if column is None else column]).iloc[:, 0]


def _performance(cohort: Cohort, everyone: pd.DataFrame) -> Tables:
    if everyone["session"].nunique() > 1:
        yield "behavior_sessions", _measure(everyone, ["participant_id", "session"])
    # An excluded session stays out of the row of a person who has another.
    trials = everyone[everyone["included"] | ~everyone["participant_id"].isin(cohort.members)]
    measures = _measure(trials, ["participant_id"])
    yield "behavior", measures
    yield "behavior_inhibition", inhibition_table(trials)
    compared = measures.set_index("participant_id")[list(COMPARED)].reindex(list(cohort.members))
    yield from _comparison(cohort, compared, "behavior_groups", "behavior_group_tests")


def _measure(trials: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    labels = trials[[*by, "group", "included"]].drop_duplicates(by)
    return labels.merge(participant_measures(trials, by), on=by)


def _comparison(cohort: Cohort, values: pd.DataFrame, summary: str, tests: str) -> Tables:
    groups = _groups(cohort).reindex(values.index)
    result = compare_groups(values, groups, cohort.levels, cohort.study.settings.behavior.seed)
    yield summary, result.summary
    yield tests, result.tests


def _characteristics(cohort: Cohort) -> tuple[pd.DataFrame, list[str]]:
    """The named columns of participants.tsv, or else all that can be summarised; and notes."""
    people, settings = cohort.participants, cohort.study.settings
    named = settings.behavior.characteristics
    others = people.columns.drop(
        ["participant_id", "group", settings.group.column], errors="ignore"
    )
    columns, notes = {}, []
    for name in others if named is None else named:
        try:
            values = (
                people[name] if name in settings.group.categorical else as_covariate(people, name)
            )
        except InputError as error:
            if named is not None:
                raise InputError(f"behavior.characteristics: {error}") from None
            notes.append(f"The participant characteristics leave out {name}. {error}")
            continue
        n_values = values.nunique()
        is_number = pd.api.types.is_numeric_dtype(values)
        if is_number and n_values == 2 and values.count() > 2:  # a code, such as 0 and 1
            values = values.map("{:.10g}".format, na_action="ignore").astype("str")
        is_category = n_values <= _MAX_CATEGORIES and n_values < values.count()
        if named is not None or (n_values > 1 and (is_number or is_category)):
            columns[name] = values
    return pd.DataFrame(columns, people.index).set_axis(people["participant_id"].tolist()), notes


def _models(job: Job, trials: pd.DataFrame, levels: Sequence[str]) -> Tables:
    yield "behavior_curves", behavior_curves(trials, levels)
    models = fit_mixed_models(trials, levels, lambda done, n: job.progress("Mixed models", done, n))
    yield "behavior_models", models.estimates
    yield "behavior_model_tests", models.tests
    yield "behavior_model_fits", models.fits


def _learners(job: Job, trials: pd.DataFrame, levels: Sequence[str]) -> Tables:
    settings = job.study.settings
    job.progress("Fitting the learner", 0, 1)
    scanner = Scanner(trials, settings.learner)
    fit = fit_learner(scanner, levels, settings.behavior)
    text = fitted_settings(fit.groups, settings.learner, fit_prior=settings.behavior.fit_prior)
    job.writer.write_text(job.study.outputs.fitted_settings("learner"), text)
    yield "learner_fit", fit.groups
    yield "learner_participants", fit.participants
    yield "learner_profiles", fit.profiles
    yield "learner_participant_profiles", fit.participant_profiles
    yield "learner_sensitivity", fit.sensitivity
    further = trials.select_dtypes("number").columns.difference([*_OBSERVED, *BELIEF_COLUMNS])
    yield "learner_comparison", compare_learners(scanner, list(further))
    job.progress("Fitting the learner", 1, 1)
