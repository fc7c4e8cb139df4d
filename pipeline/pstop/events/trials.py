"""Reading a table through a complete mapping. Every file is read here, and only here."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from pstop.common.arrays import Flags, Floats
from pstop.common.tables import Table
from pstop.errors import InputError
from pstop.events.rules import Matcher, Outcomes, refuse_unmatched
from pstop.events.settings import EventsSettings, RowSettings
from pstop.events.times import Times, read_times

_SIMULTANEOUS = 1e-6  # seconds; a signal at a delay of 0 still belongs to its cue
Indices = NDArray[np.intp]


@dataclass
class Trials:
    """A run's trials in order of onset, with times in seconds."""

    table: Table  # the row of each trial's cue
    answers: Table  # the row that scores its response
    onset: Floats
    outcome: Outcomes  # any_go or any_stop until they are scored
    response_time: Times
    delay: Times
    account: list[str]
    notes: list[str] = field(default_factory=list)
    by_response: bool = False  # whether response times alone gave the stop outcomes

    @property
    def is_stop(self) -> Flags:
        return np.strings.find(self.outcome, "stop") >= 0

    @property
    def answered(self) -> Flags:
        return ~np.isnan(self.response_time.seconds)


def drop_ignored(table: Table, settings: EventsSettings) -> Table:
    """Apply `ignore` before anything is parsed, unless an earlier rule could claim its rows."""
    is_first = next(iter(settings.outcomes), None) == "ignore"
    if "ignore" not in settings.outcomes or not (is_first or settings.rows):
        return table
    return _take(table, ~Matcher(table).rows(settings.outcomes["ignore"], "events.outcomes.ignore"))


def _take(table: Table, rows: Flags | Indices) -> Table:
    chosen, everything = np.arange(len(table))[rows].tolist(), list(range(len(table)))
    return table if chosen == everything else table.take(chosen)


def find_trials(table: Table, settings: EventsSettings) -> Trials:
    """The trials under the first rule that each matches, with their times."""
    table = drop_ignored(table, settings)
    onsets = read_times(table, settings, "onset")
    if settings.rows:
        trials = _row_per_event(table, settings, settings.rows, onsets.seconds)
    else:
        trials = _row_per_trial(table, settings, onsets.seconds)
    if not trials.delay.account:
        stops = trials.is_stop
        delay = read_times(
            _take(trials.table, stops), settings, "stop_signal_delay", trials.onset[stops]
        )
        trials.delay.seconds[stops] = delay.seconds
        trials.delay = replace(delay, seconds=trials.delay.seconds)
    trials.account += [*onsets.account, *trials.response_time.account, *trials.delay.account]
    return trials


def _row_per_trial(table: Table, settings: EventsSettings, onsets: Floats) -> Trials:
    times = read_times(table, settings, "response_time", onsets)
    matcher = Matcher(table, times.columns, np.isnan(times.seconds))
    names = np.full(len(table), "", dtype="U12")
    for name, rule in settings.outcomes.items():
        names[(names == "") & matcher.rows(rule, f"events.outcomes.{name}")] = name
    refuse_unmatched(table, names == "", settings.outcomes.values(), "[events.outcomes]")
    rows = _in_order(table, onsets, names != "ignore")
    kept, delays = _take(table, rows), Times(np.full(rows.size, np.nan))
    times = replace(times, seconds=times.seconds[rows])
    return Trials(kept, kept, onsets[rows], names[rows], times, delays, [])


def _in_order(table: Table, onsets: Floats, chosen: Flags) -> Indices:
    if (lacking := np.flatnonzero(chosen & np.isnan(onsets))).size:
        raise InputError(
            f"{table.where(lacking[0])}: this trial's onset is n/a. Fill it in or, if another "
            'column has it, list both under [events], as in onset = ["go_onset", "stop_onset"].'
        )
    rows = np.flatnonzero(chosen)
    return rows[np.argsort(onsets[rows], kind="stable")]


def _row_per_event(
    table: Table, settings: EventsSettings, rows: RowSettings, onsets: Floats
) -> Trials:
    """Give each cue the first stop signal and response that follow it before the next cue."""
    matcher = Matcher(table)
    rules = {"cue": rows.cue, "stop_signal": rows.stop_signal, "response": rows.response}
    roles = {name: matcher.rows(rule, f"events.rows.{name}") for name, rule in rules.items()}
    refuse_unmatched(table, ~np.any(list(roles.values()), axis=0), rules.values(), "[events.rows]")
    cues, signal_rows, response_rows = (_in_order(table, onsets, role) for role in roles.values())
    signals = _first_after(cues, signal_rows, onsets)
    if (stray := np.setdiff1d(signal_rows, signals)).size:
        raise InputError(
            f"{table.where(stray[0])}: this stop signal has no go cue of its own before it. "
            "events.rows.cue must match the go cue of stop trials too, or the no-go cue."
        )

    def since_cue(later: Indices) -> Floats:
        lags = (onsets[later] - onsets[cues]).round(9)
        return np.where((later < 0) | (later == cues), np.nan, lags)

    answers = _first_after(cues, response_rows, onsets)
    notes = []
    if n_extra := response_rows.size - (answers >= 0).sum():
        notes.append(f"{n_extra} response(s) were left out as repeated or before any trial.")
    if (late := since_cue(answers) > rows.response_window).any():
        answers[late] = -1
        notes.append(
            f"{late.sum()} trial(s) count as unanswered, since the response came after "
            f"events.rows.response_window = {rows.response_window:g} s."
        )
    names = _name_trials(matcher, settings, cues, signals, answers)
    kept = _take(table, cues)
    if rows.response:
        times = Times(since_cue(answers), (), ("response_time runs from cue to response row.",))
    else:
        times = read_times(kept, settings, "response_time", onsets[cues])
    delays = Times(since_cue(signals))
    if not np.isnan(delays.seconds).all():
        delays = replace(delays, account=("stop_signal_delay runs from cue to stop-signal row.",))
    scoring = _take(table, np.where(answers < 0, cues, answers))
    return Trials(kept, scoring, onsets[cues], names, times, delays, [], notes)


def _name_trials(
    matcher: Matcher, settings: EventsSettings, cues: Indices, signals: Indices, answers: Indices
) -> Outcomes:
    """The first rule for its kind that any row of each trial matches."""
    matches = {
        name: np.append(matcher.rows(rule, f"events.outcomes.{name}"), False)
        for name, rule in settings.outcomes.items()
    }
    in_trial = {
        name: match[cues] | match[signals] | match[answers] for name, match in matches.items()
    }
    is_stop = signals >= 0
    for name in (name for name in matches if "stop" in name):
        if name == "any_stop":
            is_stop |= in_trial[name]
        elif settings.rows and not settings.rows.stop_signal:
            is_stop |= matches[name][cues]
    names = np.where(is_stop, "any_stop", "any_go").astype("U12")
    for name in (name for name in matches if name != "ignore"):
        names[in_trial[name] & (names == ("any_stop" if "stop" in name else "any_go"))] = name
    return names


def _first_after(cues: Indices, rows: Indices, onsets: Floats) -> Indices:
    """For each cue, the first of these rows before the next cue, or -1."""
    owners = np.searchsorted(onsets[cues], onsets[rows] + _SIMULTANEOUS) - 1
    owned, first = np.unique(owners[owners >= 0], return_index=True)
    result = np.full(len(cues), -1)
    result[owned] = rows[owners >= 0][first]
    return result


def score_trials(trials: Trials, settings: EventsSettings, *, is_plan: bool = False) -> None:
    """Settle `any_go` and `any_stop` by the scores, and else by whether there was a response."""
    outcome, times, is_stop = trials.outcome, trials.response_time.seconds, trials.is_stop
    matcher, is_open = Matcher(trials.answers), np.strings.startswith(outcome, "any")
    scores = {str(name): rule for name, rule in (settings.scores or {}).items()}

    def said(name: str) -> Flags:
        scored = matcher.rows(scores.get(name, ()), f"events.scores.{name}")
        rows: Flags = np.where(is_open, scored & (is_stop == ("stop" in name)), outcome == name)
        return rows

    right, wrong, omitted, other = map(said, ("go", "go_error", "go_omission", "go_other"))
    stopped, failed, unusable = map(said, ("stop_success", "stop_error", "stop_other"))
    if (deadline := np.unique(times[stopped])).size == 1 and stopped.sum() > 2:
        times[times == deadline[0]] = np.nan  # logged as the time of a response that never came
    answered = trials.answered
    has_column = bool(trials.response_time.account) and not is_plan
    is_timed = answered.any() or (has_column and not (right | failed).any())
    times_go = answered[~is_stop].any() or (is_timed and not right.any())
    silent = ~is_stop & ~answered & times_go
    if (silent & right).sum() < (silent & ~right).sum():
        silent &= ~right  # the scores know of omissions, so these few only lost their time
    elif n_silent := (silent & right).sum():
        trials.notes.append(f"{n_silent} go trial(s) marked correct had no response: omissions.")
    responses = answered & ~is_stop
    if (n_wrong := (wrong & answered).sum()) >= max(20, 0.9 * responses.sum()):
        finding = f"{n_wrong} of {responses.sum()} go responses are marked wrong."
        if settings.swapped_buttons:
            wrong, is_open = wrong ^ responses, is_open | responses
            trials.notes.append(
                f"{finding} The buttons were taken to be swapped, and right and wrong were "
                "exchanged."
            )
        elif settings.swapped_buttons is None:
            trials.notes.append(
                f"{finding} For swapped buttons, set events.swapped_buttons = true."
            )
    if "any_go" in outcome and {"go", "go_error"}.isdisjoint({*settings.outcomes, *scores}):
        trials.notes.append(
            "Nothing marks a go response as right or wrong, so all count as correct."
        )
    by_response = np.where(answered, "stop_error", "stop_success") if is_timed else "any_stop"
    as_stop = np.select(
        [unusable, failed, stopped], ["stop_other", "stop_error", "stop_success"], by_response
    )
    as_go = np.select(
        [omitted | silent, wrong, other], ["go_omission", "go_error", "go_other"], "go"
    )
    is_open = is_open | (silent & right)
    outcome[is_open] = np.where(is_stop, as_stop, as_go)[is_open]
    trials.by_response = not (stopped | failed).any()


def adjust_times(trials: Trials, settings: EventsSettings) -> None:
    """Count all times from the go cue, and apply the offset and the limits on response time."""
    is_stop, times, delay = trials.is_stop, trials.response_time.seconds, trials.delay.seconds
    if settings.times_responses_from_signal:
        if (lacking := np.flatnonzero(is_stop & np.isnan(delay))).size:
            raise InputError(
                f"{trials.table.where(lacking[0])}: this stop trial has no delay, so its go cue "
                "cannot be placed. Add the delay, or ignore the row under [events.outcomes]."
            )
        if settings.stop_rows_start_at == "signal":
            trials.onset[is_stop] -= delay[is_stop]
        times[is_stop] += delay[is_stop]
    if settings.onset_offset:
        trials.onset += settings.onset_offset
        trials.account.append(f"events.onset_offset adds {settings.onset_offset:g} s to onsets.")
    earliest, latest = settings.min_response_time or 0, settings.max_response_time or np.inf
    limits = {f"before {earliest:g} s": times < earliest, f"after {latest:g} s": times > latest}
    for when, is_outside in limits.items():
        if (errors := is_outside & (trials.outcome == "go")).any():
            trials.outcome[errors] = "go_error"
            trials.notes.append(f"{errors.sum()} go response(s) {when} count as errors.")
