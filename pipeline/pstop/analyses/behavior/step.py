"""The behaviour step: performance, mixed models and the fit of the learner."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from pstop.analyses.behavior.characteristics import read_characteristics, without_lone_people
from pstop.analyses.behavior.maths.comparisons import Comparison, compare_groups
from pstop.analyses.behavior.maths.curves import behavior_curves
from pstop.analyses.behavior.maths.fitted_settings import fitted_settings
from pstop.analyses.behavior.maths.learner_fit import fit_learner
from pstop.analyses.behavior.maths.mixed_models import fit_mixed_models
from pstop.analyses.behavior.maths.rivals import compare_learners
from pstop.analyses.behavior.maths.scans import MAX_SEQUENCE_LENGTH, Scanner
from pstop.analyses.behavior.outputs import COLUMNS, BehaviorSummary
from pstop.analyses.group.design import design_table
from pstop.analyses.group.maths.design import DesignError, build_design
from pstop.learners.beliefs import BELIEF_COLUMNS
from pstop.learners.sequences import Sequences
from pstop.learners.settings import LearnerSettings
from pstop.study.cohort import Cohort, load_cohort
from pstop.study.families import blocks_of
from pstop.study.job import Job
from pstop.study.participants import read_people
from pstop.study.performance.measures import inhibition_table, participant_measures
from pstop.study.performance.names import COMPARED
from pstop.study.performance.stored import read_trials
from pstop.study.study import Visit

_OBSERVED = (
    "participant_id", "session", "group", "included", "run", "onset", "outcome", "response_time",
    "stop_signal_delay",
)  # fmt: skip

Tables = Iterator[tuple[str, pd.DataFrame]]


def analyse_behavior(job: Job, visits: Sequence[Visit]) -> None:
    """Measure everyone, and analyse those who are included. Nothing here needs images."""
    named = job.study.settings.behavior.characteristics or ()
    cohort = load_cohort(job.study, visits, imaging=False, columns=named)
    characteristics, notes = read_characteristics(cohort)
    blocks = blocks_of(cohort)
    covariates, skipped = _covariates(cohort)
    everyone = _read_trials(cohort, visits)
    trials = everyone[everyone["included"]].reset_index(drop=True)
    scanner = Scanner(trials, job.study.settings.learner)
    if not scanner.is_whole:
        notes.append(f"Learners are fitted to the first {MAX_SEQUENCE_LENGTH:,} trials of a run.")
    parts = [
        _performance(cohort, everyone, covariates),
        _characteristics(cohort, characteristics),
        _models(job, trials, cohort.levels, covariates, blocks),
        _learners(job, scanner, cohort.levels, blocks),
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
        covariates=tuple(covariates.columns),
        n_blocks=None if blocks is None else blocks.nunique(),
        notes=(*notes, *skipped),
    )
    job.writer.write_json(job.study.outputs.summary("behavior"), summary.model_dump(mode="json"))


def _read_trials(cohort: Cohort, visits: Sequence[Visit]) -> pd.DataFrame:
    """Every visit's trials, the excluded ones too, with `group` and `included`."""
    included = {member.visit.name for members in cohort.members.values() for member in members}
    trials = read_trials(cohort.study, visits)
    return trials.assign(
        included=np.array([visit.name in included for visit in visits])[trials.index.astype(int)],
        group=trials["participant_id"].map(_groups(cohort)).astype("str"),
    ).reset_index(drop=True)


def _covariates(cohort: Cohort) -> tuple[pd.DataFrame, list[str]]:
    """Those of group.covariates that behaviour can be adjusted for, and a note on each other."""
    people, settings = cohort.participants, cohort.study.settings.group
    known = [name for name in settings.covariates if name in people]
    table = design_table(people, known, settings.categorical)
    used: list[str] = []
    notes = []
    for name in settings.covariates:
        if name not in known:
            notes.append(f"Behaviour is not adjusted for {name}: it is analysed without images.")
            continue
        try:
            build_design(table, cohort.levels, [*used, name])
        except DesignError as error:
            notes.append(f"Behaviour is not adjusted for {name}. {error}")
        else:
            used.append(name)
    return table.set_index("participant_id")[used], notes


def _is_plugged_in(trials: pd.DataFrame, learner: LearnerSettings) -> bool:
    """Whether a plug-in replaced P(stop). It may only have added columns."""
    if learner.plugin is None:
        return False
    built_in = Sequences(trials, carry_over=learner.carry_over).p_stop(learner)
    return not np.allclose(trials["p_stop"], built_in)


def _groups(cohort: Cohort) -> pd.Series:
    """The group of everyone in participants.tsv, whether included or not."""
    listed = read_people(cohort.study).set_index("participant_id")
    column = cohort.study.settings.group.column
    return listed.reindex(columns=["group" if column is None else column]).iloc[:, 0]


def _performance(cohort: Cohort, everyone: pd.DataFrame, covariates: pd.DataFrame) -> Tables:
    if everyone["session"].nunique() > 1:
        yield "behavior_sessions", _measure(everyone, ["participant_id", "session"])
    # An excluded session stays out of the row of a person who has another.
    trials = everyone[everyone["included"] | ~everyone["participant_id"].isin(cohort.members)]
    measures = _measure(trials, ["participant_id"])
    yield "behavior", measures
    yield "behavior_inhibition", inhibition_table(trials)
    compared = measures.set_index("participant_id")[list(COMPARED)].reindex(list(cohort.members))
    result = _compare(cohort, compared, covariates.reindex(compared.index))
    yield "behavior_groups", result.summary
    yield "behavior_group_tests", result.tests


def _measure(trials: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    labels = trials[[*by, "group", "included"]].drop_duplicates(by)
    return labels.merge(participant_measures(trials, by), on=by)


def _characteristics(cohort: Cohort, values: pd.DataFrame) -> Tables:
    result = without_lone_people(_compare(cohort, values))
    yield "characteristics", result.summary
    yield "characteristics_tests", result.tests


def _compare(
    cohort: Cohort, values: pd.DataFrame, covariates: pd.DataFrame | None = None
) -> Comparison:
    groups, seed = _groups(cohort).reindex(values.index), cohort.study.settings.behavior.seed
    if (blocks := blocks_of(cohort)) is not None:
        blocks = blocks.reindex(values.index)
    return compare_groups(values, groups, cohort.levels, seed, covariates, blocks)


def _models(
    job: Job,
    trials: pd.DataFrame,
    levels: Sequence[str],
    covariates: pd.DataFrame,
    blocks: pd.Series | None,
) -> Tables:
    yield "behavior_curves", behavior_curves(trials, levels, blocks)
    progress = partial(job.progress, "Mixed models")
    models = fit_mixed_models(trials, levels, progress, covariates, blocks)
    yield "behavior_models", models.estimates
    yield "behavior_model_tests", models.tests
    yield "behavior_model_fits", models.fits


def _learners(
    job: Job, scanner: Scanner, levels: Sequence[str], blocks: pd.Series | None
) -> Tables:
    settings = job.study.settings
    job.progress("Fitting the learner", 0, 1)
    fit = fit_learner(scanner, levels, settings.behavior, blocks)
    text = fitted_settings(fit.groups, settings.learner, fit_prior=settings.behavior.fit_prior)
    job.writer.write_text(job.study.outputs.fitted_settings("learner"), text)
    yield "learner_fit", fit.groups
    yield "learner_participants", fit.participants
    yield "learner_profiles", fit.profiles
    yield "learner_participant_profiles", fit.participant_profiles
    yield "learner_sensitivity", fit.sensitivity
    numeric = scanner.trials.select_dtypes("number").columns
    further = numeric.difference([*_OBSERVED, *BELIEF_COLUMNS])
    yield "learner_comparison", compare_learners(scanner, list(further), blocks)
    job.progress("Fitting the learner", 1, 1)
