"""Working out one mapping for files that have the same columns, and reading them through it."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from pstop.common.tables import Table
from pstop.errors import InputError
from pstop.events import columns, verify
from pstop.events.keys import wrong_keys
from pstop.events.labels import GO, MAX_LABELS, TYPE_NAME, Labels, find_labels
from pstop.events.layouts import with_layout
from pstop.events.recognition import Pool, score_rules, type_rules
from pstop.events.rules import Matcher, Unsure, columns_of, stacked
from pstop.events.settings import EventsSettings, TimeColumn
from pstop.events.times import read_times
from pstop.events.trials import Trials, adjust_times, drop_ignored, find_trials, score_trials
from pstop.events.words import read_label, split_words


@dataclass
class Mapping:
    """The user's settings, completed from a layout or from the files themselves."""

    tables: Sequence[Table]
    stated: EventsSettings
    settings: EventsSettings
    layout: str | None = None
    is_plan: bool = False  # whether stop trials may lack an outcome
    labels: Sequence[Labels] = ()
    has_own_types: bool = False  # whether the types of trials were recognised
    rivals: list[tuple[str, TimeColumn]] = field(default_factory=list)  # these must agree
    choices: list[str] = field(default_factory=list)  # decisions that rest on the whole sample
    seen: dict[tuple[str, ...], set[tuple[str, ...]]] = field(default_factory=dict)
    runs: list[Trials] = field(default_factory=list)  # of those tables that could be read
    faults: list[InputError] = field(default_factory=list)  # why the others could not
    doubt: Unsure | None = None  # why no file can be trusted

    def covers(self, table: Table) -> bool:
        """Whether the files behind this mapping had every label that this one has."""
        return all(_distinct(table, names) <= seen for names, seen in self.seen.items())

    def read(self, table: Table) -> Trials:
        """One run's trials, once they have passed every test of a single run."""
        settings = self.settings
        if self.has_own_types:
            verify.check_labels(drop_ignored(table, settings), self.labels)
        trials = find_trials(table, settings)
        if self.stated.outcomes.keys().isdisjoint(("go", "go_error")):
            verify.check_score_codes(trials, settings, self.labels)
        if self.layout and not self.stated.has_trial_types:
            verify.check_all_scored(trials, settings)
        verify.check_rivals(trials, settings, self.rivals)
        score_trials(trials, settings, is_plan=self.is_plan)
        if not self.is_plan:
            verify.check_outcomes(trials, settings)
        if self.stated.stop_signal_delay is None:
            verify.check_delays(trials)
        verify.check_timing(trials, settings, is_mapped=not self.has_own_types)
        adjust_times(trials, settings)
        trials.account += _describe_labels(table, trials, settings)
        if self.layout:
            trials.account.insert(0, f"The columns are those of {self.layout}.")
        return trials


def _distinct(table: Table, names: tuple[str, ...]) -> set[tuple[str, ...]]:
    return set(zip(*(table.columns[name] for name in names), strict=True))


def _describe_labels(whole: Table, trials: Trials, settings: EventsSettings) -> list[str]:
    """A line for each combination of labels, with its outcome and count."""
    table, times = trials.answers, trials.response_time
    used = columns_of(table, [*settings.outcomes.values(), *(settings.scores or {}).values()])
    names = [name for name in used if name not in times.columns + trials.delay.columns]
    cells = (table.columns[name] for name in names)
    counts = Counter(zip(trials.outcome.tolist(), trials.answered.tolist(), *cells, strict=True))
    lines = []
    for (outcome, answered, *values), count in sorted(counts.items())[:MAX_LABELS]:
        parts = [f"{name} = {cell}" for name, cell in zip(names, values, strict=True) if cell]
        if times.account:
            parts.append("a response" if answered else "no response")
        lines.append(f"{', '.join(parts) or 'Rows'}: {outcome} ({count})")
    if not settings.rows and len(table) < len(whole):
        kept, (column, *_) = set(table.lines), columns_of(whole, settings.outcomes.values())
        rows = zip(whole.lines, whole.columns[column], strict=True)
        left_out = Counter(cell for line, cell in rows if line not in kept).most_common(MAX_LABELS)
        lines += [f"{column} = {cell}: not trials ({count})" for cell, count in left_out]
    return lines


def work_out(tables: Sequence[Table], stated: EventsSettings, *, is_plan: bool = False) -> Mapping:
    """The mapping for tables with the same columns. A broken one has no say in it."""
    settings, layout = with_layout(tables[0], stated)
    mapping = Mapping(tables, stated, settings, layout, is_plan)
    kept = [drop_ignored(table, settings) for table in tables]
    whole = stacked(kept)
    if settings.scores is None or not settings.has_trial_types:
        mapping.labels = find_labels(whole)
        names = [*columns.named(whole, TYPE_NAME), *(each.column for each in mapping.labels)]
        seen = {(name,): set().union(*(_distinct(t, (name,)) for t in tables)) for name in names}
        mapping.seen = {name: cells for name, cells in seen.items() if len(cells) <= MAX_LABELS}
    try:
        _find_times(mapping, whole)
        if not settings.has_trial_types:
            _find_types(mapping, kept)
        if settings.scores is None:
            _find_scores(mapping, kept)
        mapping.runs, mapping.faults = read_each(mapping.read, tables)
        if not is_plan:
            verify.check_study(mapping.runs, mapping.settings, is_scored=layout is not None)
    except Unsure as doubt:
        mapping.doubt = doubt
    _find_paradigm(mapping)
    return mapping


def read_each(
    read: Callable[[Table], Trials], tables: Sequence[Table]
) -> tuple[list[Trials], list[InputError]]:
    """The runs that can be read, and why the rest cannot, unless a few are merely broken."""
    runs, faults = [], []
    for table in tables:
        try:
            runs.append(read(table))
        except InputError as error:
            faults.append(error)
    return runs, [fault for fault in faults if isinstance(fault, Unsure) or not runs]


def _find_times(mapping: Mapping, table: Table) -> None:
    settings = mapping.settings
    found: dict[str, object] = {} if settings.onset else {"onset": "onset"}
    if settings.response_time is None and not (settings.rows and settings.rows.response):
        chosen = columns.response_time_columns(table)
        if len(chosen) > 1:
            mapping.rivals += [("response_time", each) for each in chosen]
        found["response_time"] = chosen or False
    if settings.stop_signal_delay is None:
        # A measured delay is 0 where the response came first, and SSRT needs the scheduled one.
        planned, measured = columns.delay_columns(table)
        found["stop_signal_delay"] = planned or measured or False
        if len(planned + measured) > 1:
            mapping.rivals += [("stop_signal_delay", each) for each in planned + measured]
    mapping.settings = settings.changed(**found)


def _find_types(mapping: Mapping, tables: Sequence[Table]) -> None:
    settings, table = mapping.settings, stacked(tables)
    answered = []
    for each in tables:
        try:
            answered.append(~np.isnan(read_times(each, settings, "response_time").seconds))
        except InputError:
            answered.append(np.zeros(len(each), dtype=bool))
    mapping.has_own_types = True
    if not any(each.saying("go", "stop") for each in mapping.labels):
        verify.check_labels(table, ())  # a selective task is the likelier cause
    times, delays = (
        [each.column for each in chosen or () if table.find(each.column)]
        for chosen in (settings.response_time, settings.stop_signal_delay)
    )
    pool = Pool(table, mapping.labels, np.concatenate(answered), mapping.choices)
    rules = type_rules(pool, times, next(iter(delays), None))
    rules["ignore"] = [*settings.outcomes.get("ignore", ()), *rules.get("ignore", ())]
    mapping.settings = settings.changed(outcomes={"ignore": rules.pop("ignore")} | rules)


def _find_scores(mapping: Mapping, tables: Sequence[Table]) -> None:
    settings = mapping.settings
    runs, _ = read_each(lambda table: find_trials(table, settings), tables)
    if not any(np.strings.startswith(run.outcome, "any").any() for run in runs):
        return
    answered = np.concatenate([run.answered for run in runs])
    is_stop = np.concatenate([run.is_stop for run in runs])
    pool = Pool(stacked([run.answers for run in runs]), mapping.labels, answered, mapping.choices)
    # With a row for each event, a cue is labelled go on stop trials too.
    scores = score_rules(pool, is_stop, only_go=settings.rows is not None)
    is_scored = any(each.scores_go and not each.saying("stop", "nogo") for each in mapping.labels)
    is_stated = not settings.outcomes.keys().isdisjoint(("go", "go_error"))
    if not (is_scored or is_stated):
        names, wrong = wrong_keys(pool, ~is_stop, settings)
        if names:
            scores["go_error"] = [*scores.get("go_error", ()), *wrong]
            mapping.seen[names] = _distinct(stacked(tables), names)
    swapped = settings.swapped_buttons
    if swapped is None and _swaps_are_clear(mapping, runs):
        swapped = True
        mapping.choices.append("buttons may be swapped")
    mapping.settings = settings.changed(scores=scores, swapped_buttons=swapped)


def _swaps_are_clear(mapping: Mapping, runs: Sequence[Trials]) -> bool:
    """Whether a run that a 0/1 column calls nearly all wrong can only have swapped its buttons.

    The labels must have been scored and find no fault, and the column must either make sense in
    most runs or call nearly every response of the study wrong.
    """
    scored = [e for e in mapping.labels if e.saying("stop") and e.saying("correct", "wrong")]
    if not scored or any(each.scoring(GO, "wrong") for each in scored):
        return False
    flags = [each for each in mapping.labels if each.is_flag and each.scores_go]
    wrong = tuple({each.column: each.saying("wrong")} for each in flags)
    marks = [Matcher(r.answers).rows(wrong, "events")[r.answered & ~r.is_stop] for r in runs]
    shares = np.array([each.mean() for each in marks if each.size])
    return bool(wrong and shares.size and ((shares < 0.25).mean() >= 0.5 or shares.mean() >= 0.95))


def _find_paradigm(mapping: Mapping) -> None:
    """No-go trials come with no delay, and are named so or are their own cue."""
    settings, rows = mapping.settings, mapping.settings.rows
    if settings.paradigm or any((run.delay.seconds > 0).any() for run in mapping.runs):
        return
    rules = [rule for name, rule in settings.outcomes.items() if "stop" in name]
    names = {
        text for rule in rules for each in rule for name in each for text in (name, *each[name])
    }
    words = {read_label(word) for name in names for word in split_words(name)}
    is_named = re.search("task-[^_]*(nogo|gng)", mapping.tables[0].path.name.casefold())
    if (
        (rows and rows.stop_signal)
        or is_named
        or any(said and said.kind == "nogo" for said in words)
    ):
        mapping.settings = settings.changed(paradigm="go/no-go")
        mapping.choices.append("go/no-go")
