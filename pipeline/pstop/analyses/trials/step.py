"""A visit's trial table: events in, outcomes and beliefs out."""

from collections import Counter
from collections.abc import Iterator, Mapping

import pandas as pd

from pstop.common.vocabulary import OUTCOMES
from pstop.config.settings import Settings
from pstop.errors import InputError, suggest
from pstop.events.reader import (
    Reader,
    as_frame,
    median_duration,
    study_reader,
    visit_reader,
)
from pstop.events.settings import FAST_RESPONSE
from pstop.learners.beliefs import BELIEF_COLUMNS, add_beliefs
from pstop.study.copies import copied_runs, response_digests
from pstop.study.job import Job
from pstop.study.settings import ExcludeSettings
from pstop.study.study import Visit
from pstop.study.summaries import Exclusion, TrialsSummary

_COLUMNS = {
    "run": "The run's number, or the entities that tell it from the other runs",
    "onset": "The time of the go cue, in seconds from the start of the run",
    "outcome": f"One of {', '.join(OUTCOMES)}",
    "response_time": "Seconds from the go cue to the response; n/a without a response",
    "stop_signal_delay": "Seconds from the go cue to the stop signal; n/a on go trials",
    **BELIEF_COLUMNS,
}


def write_trials(job: Job, visit: Visit) -> None:
    """Write the trial table, and a summary of how it was read and of who is left out."""
    trials, summary = prepare_trials(visit, job.study.settings, study_reader(job.study))
    outputs = job.study.outputs_of(visit)
    added = dict.fromkeys(trials.columns, "A column of the events files or the plug-in learner")
    job.writer.write_table(outputs.trials, trials, added | _COLUMNS)
    job.writer.write_json(outputs.trials_summary, summary.model_dump(mode="json"))


def prepare_trials(
    visit: Visit, settings: Settings, reader: Reader | None = None, *, learn: bool = True
) -> tuple[pd.DataFrame, TrialsSummary]:
    """Without the `reader` of a study, the visit's own files give the mapping.

    Without `learn`, beliefs are left out unless a modulator or a plug-in needs testing.
    """
    modulators = settings.first_level.modulators
    if reader is None or not reader.has_sample:
        reader = visit_reader(visit, settings.events)
    runs = reader.read_runs(visit, [name for name in modulators if name not in _COLUMNS])
    trials = as_frame(runs)
    if learn or modulators or settings.learner.plugin:
        trials = add_beliefs(trials, settings.learner)
    if list(trials.columns) != (order := _column_order(trials)):
        trials = trials[order]
    if len(trials):
        _require_modulators(visit, trials, modulators)
    counts = Counter(trials["outcome"].tolist())
    empty = [
        run for run in visit.runs if run.label not in runs or not runs[run.label].durations.size
    ]
    absent = "no events file"
    if any(run.events and run.events.parent.name == "beh" for run in visit.runs):
        absent = "its events are in beh/, which is for tasks without imaging; move them to func/"
    exclusions = [
        Exclusion(run=run.label, reason="no trials" if run.events else absent) for run in empty
    ]
    exclusions += [
        Exclusion(run=copy, reason=f"its events seem to be a copy of run {first}'s, or the reverse")
        for copy, first in copied_runs(visit, trials).items()
    ]
    exclusions += [Exclusion(reason=why) for why in _poor_performance(counts, settings.exclude)]
    fastest = settings.events.min_response_time or FAST_RESPONSE
    # A file at the top of the dataset describes everybody, and is no copy.
    own = {run.label for run in visit.runs if run.events and run.events.name.startswith("sub-")}
    return trials, TrialsSummary(
        understood={label: list(each.understood) for label, each in runs.items()},
        outcome_counts={outcome: counts[outcome] for outcome in OUTCOMES},
        median_duration=median_duration(runs),
        paradigm=next(
            filter(None, (each.mapping.paradigm for each in runs.values())), "stop-signal"
        ),
        n_fast_responses=int((trials["response_time"].to_numpy() < fastest).sum()),
        digests={label: mark for label, mark in response_digests(trials).items() if label in own},
        notes=tuple(f"Run {label}: {note}" for label in runs for note in runs[label].notes),
        exclusions=tuple(exclusions),
    )


def _column_order(trials: pd.DataFrame) -> list[str]:
    standard = [name for name in _COLUMNS if name in trials]
    return standard + [name for name in trials.columns if name not in _COLUMNS]


def _require_modulators(visit: Visit, trials: pd.DataFrame, modulators: tuple[str, ...]) -> None:
    for name in modulators:
        if name not in trials:
            path = next(run.events for run in visit.runs if run.events)
            raise InputError(
                f"first_level.modulators names {name!r}, which is a column neither of {path} nor "
                f"of the learner. Name a numeric column of the events, in its own letter case. "
                + suggest(name, map(str, trials.columns))
            )


def _poor_performance(counts: Mapping[str, int], limits: ExcludeSettings) -> Iterator[str]:
    """The reasons to leave a visit out. Trials that the data mark unusable do not count."""
    if not any(counts.values()):
        yield "no trials in any run"
        return
    n_go = counts["go"] + counts["go_error"] + counts["go_omission"]
    if (accuracy := counts["go"] / max(n_go, 1)) < limits.min_go_accuracy:
        yield (
            f"go accuracy is {accuracy:.1%} ({counts['go']} of {n_go} trials), "
            f"below exclude.min_go_accuracy = {limits.min_go_accuracy:g}"
        )
    n_stop = counts["stop_success"] + counts["stop_error"]
    rate = counts["stop_success"] / max(n_stop, 1)
    if not limits.min_stop_success <= rate <= limits.max_stop_success:
        yield (
            f"stop success is {rate:.1%} ({counts['stop_success']} of {n_stop} trials), outside "
            f"the {limits.min_stop_success:g} to {limits.max_stop_success:g} set under [exclude]"
        )
