"""Reading an events file into trials."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pstop.common.arrays import Floats
from pstop.common.tables import Table, fold, read_table
from pstop.errors import InputError
from pstop.events import checks
from pstop.events.advice import advise
from pstop.events.evidence import Evidence, gather_clues
from pstop.events.mapping import Matcher, gather_rows, map_outcomes, require_onsets
from pstop.events.recognition import (
    Responses,
    Unsure,
    recognise_types,
    settle_outcomes,
    unknown_scores,
)
from pstop.events.settings import EventsSettings, RowSettings
from pstop.events.times import Times, read_delays, read_onsets, read_response_times
from pstop.study.study import Visit

TRIAL_COLUMNS = ("onset", "outcome", "response_time", "stop_signal_delay")
_NO_OUTCOMES = (
    "it records no outcome for its stop trials: no label, accuracy or response time tells a "
    "successful stop from a failed one. If no column below does, add the responses from the "
    "task's logs to the events files; the analysis cannot run without them"
)


@dataclass(frozen=True)
class Events:
    """Trials in order of onset, without filler rows, and how they were read."""

    trials: pd.DataFrame
    durations: Floats  # of each trial, in seconds; NaN where the file gives none
    understood: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Rows:
    """A table's rows, each with an outcome or `ignore`."""

    table: Table
    outcomes: Sequence[str]
    onsets: Times
    response_times: Times | None
    delays: Times | None
    labels: dict[str, list[str]]  # the columns that decided the outcomes


def read_events(
    path: Path, settings: EventsSettings, keep: Sequence[str] = (), *, needs_outcomes: bool = True
) -> Events:
    """The trials of one run, with those columns in `keep` that the file has.

    Without `needs_outcomes`, as for a planned design, a stop trial of unknown outcome is
    `stop_other`.
    """
    onset = settings.onset.column if settings.onset else "onset"
    expected = f"a column named {onset!r} (events.onset can name another)"
    table = read_table(Path(path), lambda name: fold(name) == fold(onset), expected)
    notes: list[str] = []
    try:
        table, ignored = _drop_ignored(table, settings)
        if not len(table):
            return Events(_frame([], [], [], []), np.empty(0))
        if settings.rows:
            rows = _read_row_per_event(table, settings, settings.rows, notes)
        else:
            rows = _read_row_per_trial(table, settings, notes)
        if needs_outcomes and "any_stop" in rows.outcomes:
            raise Unsure(_NO_OUTCOMES)
        events = _to_trials(rows, settings, keep, notes)
    except Unsure as reason:
        onsets = read_onsets(table, settings)
        times = read_response_times(table, settings, onsets.seconds)
        raise InputError(advise(table, settings, onsets, times, str(reason))) from None
    return replace(events, understood=(*events.understood, *ignored))


def read_visit_events(
    visit: Visit, settings: EventsSettings, keep: Sequence[str] = (), *, needs_outcomes: bool = True
) -> Events:
    """The trials of all a visit's runs, with a first column `run`."""
    return join_runs(read_runs(visit, settings, keep, needs_outcomes=needs_outcomes))


def read_runs(
    visit: Visit, settings: EventsSettings, keep: Sequence[str], *, needs_outcomes: bool = True
) -> dict[str, Events]:
    return {
        run.label: read_events(run.events, settings, keep, needs_outcomes=needs_outcomes)
        for run in visit.runs
        if run.events
    }


def join_runs(runs: dict[str, Events]) -> Events:
    frames = [events.trials for events in runs.values() if len(events.trials)]
    trials = pd.concat(frames, ignore_index=True) if frames else _frame([], [], [], [])
    labels = [label for label, events in runs.items() for _ in range(len(events.trials))]
    trials.insert(0, "run", pd.Series(labels, dtype="str"))
    notes = [f"Run {label}: {note}" for label, events in runs.items() for note in events.notes]
    return Events(
        trials,
        np.concatenate([[], *(events.durations for events in runs.values())]),
        tuple(f"Run {label}: {line}" for label, each in runs.items() for line in each.understood),
        tuple(notes),
    )


def copied_runs(visit: Visit, trials: pd.DataFrame) -> dict[str, str]:
    """For each run that repeats the response times of an earlier run, that earlier run.

    Nobody gives the same times twice, so one events file is a copy. Its trials are real, but
    there is no telling during which of the two scans they took place. A file that several
    runs inherit is no copy: the dataset states that it describes them all.
    """
    seen: dict[bytes, str] = {}
    firsts = {label: seen.setdefault(mark, label) for label, mark in fingerprints(trials).items()}
    files = {run.label: run.events for run in visit.runs}
    return {label: first for label, first in firsts.items() if files[first] != files[label]}


def fingerprints(trials: pd.DataFrame) -> dict[str, bytes]:
    """Each run's response times, where they are varied enough to be its own."""
    labels, times = trials["run"].to_numpy(), trials["response_time"].to_numpy(float)
    runs = {label: times[labels == label] for label in dict.fromkeys(labels)}
    return {label: own.tobytes() for label, own in runs.items() if np.unique(own).size > 5}


def _has_outcome_rules(settings: EventsSettings) -> bool:
    return bool(settings.outcomes.keys() - {"ignore"})


def _drop_ignored(table: Table, settings: EventsSettings) -> tuple[Table, list[str]]:
    """Apply `ignore` before anything is parsed, unless an earlier rule could claim its rows."""
    is_first = next(iter(settings.outcomes), None) == "ignore"
    if "ignore" not in settings.outcomes or not (is_first or settings.rows):
        return table, []
    ignored = Matcher(table).rows(settings.outcomes["ignore"], "events.outcomes.ignore")
    account = f"Rows that events.outcomes.ignore matches: not trials ({ignored.sum()})"
    return table.take(np.flatnonzero(~ignored).tolist()), [account]


def _responded(table: Table, times: Times | None) -> Responses:
    return times.responded if times else [None] * len(table)


def _unless_unrecorded(times: Times | None, clues: Sequence[Evidence]) -> Times | None:
    """An empty column means that nothing was pressed, unless the labels tell of responses."""
    if times is None or not np.isnan(times.seconds).all():
        return times
    said = {(m.kind, m.result) for clue in clues for m in clue.meanings.values() if m}
    answered = {("go", "correct"), (None, "correct"), ("stop", "wrong"), ("stop", "responded")}
    return None if said & answered else times


def _read_row_per_trial(table: Table, settings: EventsSettings, notes: list[str]) -> _Rows:
    clues, onsets = gather_clues(table), read_onsets(table, settings)
    written = read_response_times(table, settings, onsets.seconds)
    times = _unless_unrecorded(written, clues)
    responded = _responded(table, times)
    labels = {clue.column: clue.cells for clue in clues}
    if _has_outcome_rules(settings):
        types = map_outcomes(Matcher(table, written), settings)
        named = [name for rule in settings.outcomes.values() for each in rule for name in each]
        columns = [table.require(name, "events.outcomes") for name in named]
        mapped = {c: table.columns[c] for c in columns if not (written and c in written.columns)}
        labels = mapped | (labels if {"any_go", "any_stop"} & set(types) else {})
    else:
        types = recognise_types(table, clues, responded, notes)
    if settings.outcomes.keys().isdisjoint(("go", "go_error")):
        _require_scores(clues, types, responded)
    outcomes = settle_outcomes(table, clues, types, responded, notes)
    is_stop = np.array([outcome.startswith("stop") for outcome in outcomes])
    delays = read_delays(table, settings, onsets.seconds, is_stop)
    return _Rows(table, outcomes, onsets, times, delays, labels)


def _require_scores(clues: Sequence[Evidence], types: Sequence[str], responded: Responses) -> None:
    """Otherwise `any_go` would count as correct the errors that a column of codes records."""
    rows = [row for row, name in enumerate(types) if name == "any_go" and responded[row]]
    if clue := unknown_scores(clues, rows):
        raise Unsure(
            f"the codes in {clue.column} are not known, so any_go cannot tell right from wrong "
            "responses. Put a `go_error` rule with the codes of wrong responses before it"
        )


def _read_row_per_event(
    table: Table, settings: EventsSettings, rows: RowSettings, notes: list[str]
) -> _Rows:
    onsets = read_onsets(table, settings)
    gathered = gather_rows(table, settings, rows, onsets.seconds, notes)
    cues = table.take(gathered.cues)
    onsets = replace(onsets, seconds=onsets.seconds[gathered.cues])
    if gathered.response_times is None:
        times = read_response_times(cues, settings, onsets.seconds)
    else:
        times = Times(
            gathered.response_times, (), "response_time runs from cue row to response row."
        )
    delays = Times(gathered.delays, (), "stop_signal_delay runs from cue row to stop-signal row.")
    # Here a cue is labelled go on stop trials too, so only accuracy can be taken from labels.
    clues = [
        replace(clue, only_for="go")
        for clue in gather_clues(table.take(gathered.answers))
        if clue.only_for != "stop"
    ]
    outcomes = settle_outcomes(cues, clues, gathered.types, _responded(cues, times), notes)
    return _Rows(cues, outcomes, onsets, times, delays, {})


def _to_trials(
    rows: _Rows, settings: EventsSettings, keep: Sequence[str], notes: list[str]
) -> Events:
    outcomes = np.array(rows.outcomes, dtype="U12")
    outcomes[outcomes == "any_stop"] = "stop_other"
    is_trial = outcomes != "ignore"
    require_onsets(rows.table, rows.onsets.seconds, is_trial)
    order = np.flatnonzero(is_trial)[np.argsort(rows.onsets.seconds[is_trial], kind="stable")]
    table = rows.table.take(order.tolist())
    times, delays = (
        column.seconds[order] if column else np.full(order.size, np.nan)
        for column in (rows.response_times, rows.delays)
    )
    reading = checks.Reading(
        table, rows.onsets.seconds[order], outcomes[order], times, delays, notes
    )
    _complete(reading, settings)
    trials = _frame(reading.onset, reading.outcome.tolist(), reading.response_time, reading.delay)
    for name in keep:
        if name not in TRIAL_COLUMNS and name in table.columns:
            trials[name] = table.numbers(name)
    return Events(trials, _durations(table, rows, settings), _account(rows), tuple(notes))


def _complete(reading: checks.Reading, settings: EventsSettings) -> None:
    checks.check_responses(reading)
    checks.align_stop_rows(reading, settings)
    checks.check_spacing(reading, is_mapped=bool(settings.rows) or _has_outcome_rules(settings))
    if settings.stop_signal_delay is None and not settings.rows:
        checks.drop_unplayed_delays(reading)
    if limit := settings.max_response_time:
        slow = (reading.outcome == "go") & (reading.response_time > limit)
        reading.outcome[slow] = "go_error"
        if slow.any():
            reading.notes.append(f"{slow.sum()} go response(s) after {limit:g} s count as errors.")
    if reading.onset.size and np.isnan(reading.response_time).all():
        reading.notes.append("There are no response times, so go RT is not modelled.")
    if reading.onset.size and not reading.is_stop.any():
        reading.notes.append("There are no stop trials.")
    if reading.is_stop.any() and np.isnan(reading.delay).all():
        reading.notes.append("There are no stop-signal delays, so SSD is not modelled.")


def _frame(
    onset: ArrayLike, outcome: list[str], times: ArrayLike, delays: ArrayLike
) -> pd.DataFrame:
    return pd.DataFrame({
        "onset": np.asarray(onset, float),
        "outcome": pd.array(outcome, dtype="str"),
        "response_time": np.asarray(times, float),
        "stop_signal_delay": np.asarray(delays, float),
    })  # fmt: skip


def _durations(table: Table, rows: _Rows, settings: EventsSettings) -> Floats:
    column = table.find("duration")
    taken = [name for each in (rows.response_times, rows.delays) if each for name in each.columns]
    if column is None or column in taken:
        return np.full(len(table), np.nan)
    return np.array(table.numbers(column))


def _account(rows: _Rows) -> tuple[str, ...]:
    """A sentence for each column of times, and for each combination of labels."""
    times = [each.account for each in (rows.onsets, rows.response_times, rows.delays) if each]
    responses = {True: ["a response"], False: ["no response"], None: []}
    responded = _responded(rows.table, rows.response_times)
    counts = Counter(zip(rows.outcomes, responded, *rows.labels.values(), strict=True))
    lines = []
    for (outcome, response, *cells), n in sorted(counts.items(), key=str):
        parts = [f"{name} = {cell}" for name, cell in zip(rows.labels, cells, strict=True) if cell]
        verdict = "not trials" if outcome == "ignore" else outcome
        lines.append(f"{', '.join(parts + responses[response]) or 'Rows'}: {verdict} ({n})")
    return (*times, *lines)


def split_count(line: str) -> tuple[str, int]:
    """A line of `understood` without its count of rows, and that count; 0 if it has none."""
    match = re.fullmatch(r"(.*) \((\d+)\)", line, re.DOTALL)
    return (match[1], int(match[2])) if match else (line, 0)
