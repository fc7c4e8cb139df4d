"""Testing a reading against what the task must satisfy, and against the columns left unused."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from pstop.common.arrays import Flags, Floats
from pstop.common.tables import Table, fold, parse_number
from pstop.errors import InputError
from pstop.events import no_response
from pstop.events.columns import VAGUE_DELAY, is_press, named, shows_presses
from pstop.events.labels import TYPE_NAME, Labels, find_practice
from pstop.events.rules import Matcher, Unsure, columns_of, narrowed, quote, with_right_responses
from pstop.events.settings import EventsSettings, TimeColumn
from pstop.events.times import read_times
from pstop.events.trials import Trials

_SHORTEST_TRIAL = 0.8  # seconds from cue to cue; a response alone takes half of that
_LONGEST_TRIAL = 100.0
_AGREEMENT = 0.05  # seconds between two records of one time
_ENOUGH = 8  # stop trials; a staircase does not give this many the same outcome
_SELECTIVE = re.compile(r"critical|ignore|continue|selective|conditional", re.IGNORECASE)
_ROWS_ADVICE = (
    "If the cue, the stop signal and the response have a row each, describe them under "
    "[events.rows]"
)


def check_labels(table: Table, labels: Sequence[Labels]) -> None:
    """Recognised labels must all be known, and agree with one another."""
    for name in named(table, TYPE_NAME):
        if found := sorted(filter(_SELECTIVE.search, set(table.columns[name]))):
            raise Unsure(
                f"{name} has {found[0]!r}, as in a selective task. Only you can say which signals "
                "called for a stop, and which trials count as go trials"
            )
    if practice := find_practice(table):
        raise Unsure(f"{min(practice)} marks some rows as practice. Only you can say if they count")
    names = [each.column for each in labels]
    patterns = list(zip(*(table.columns[name] for name in names), strict=True))
    for pattern in dict.fromkeys(patterns):
        if fault := _label_fault(labels, pattern):
            row = patterns.index(pattern)
            raise Unsure(f"on line {table.lines[row]} ({quote(table, names, row)}), {fault}")


def _label_fault(labels: Sequence[Labels], cells: Sequence[str]) -> str | None:
    meanings = [each.meanings.get(cell) for each, cell in zip(labels, cells, strict=True)]
    said = [meaning for meaning in meanings if meaning]
    kinds = {"stop" if each.kind == "nogo" else each.kind for each in said}
    if {"go", "stop"} <= kinds:
        return "the trial is both go and stop"
    for each, cell, meaning in zip(labels, cells, meanings, strict=True):
        # An unknown cell is harmless beside a label that says it all.
        matters = each.saying("go", "stop") or not any(m.kind and m.result for m in said)
        speaks = each.is_flag or each.saying("go", "stop", "nogo", "correct", "wrong")
        if meaning is None and speaks and matters and each.only_for in (None, *kinds):
            return f"the meaning of {cell[:40]!r} in {each.column} is not known"
    return None


def check_score_codes(trials: Trials, settings: EventsSettings, labels: Sequence[Labels]) -> None:
    """Otherwise `any_go` would count as correct the errors that a column of codes records."""
    rows = np.flatnonzero(trials.answered & (trials.outcome == "any_go")).tolist()
    for each in labels:
        is_alone = not any(other.scores_go for other in labels if other is not each)
        if each.is_flag and each.only_for != "stop" and is_alone:
            codes = Counter(trials.answers.columns[each.column][row] for row in rows)
            if not all(map(each.meanings.get, codes)):
                ((commonest, _),) = codes.most_common(1)
                raise Unsure(
                    f"the codes in {each.column} are not known, so any_go cannot tell right from "
                    "wrong responses. Put a `go_error` rule with the wrong ones' codes before it",
                    outcomes=with_right_responses(settings, [{each.column: (commonest,)}]),
                )


def check_all_scored(trials: Trials, settings: EventsSettings) -> None:
    """A layout lists every score of a go response, so another one is not known to be right."""
    rules = [rule for name, rule in (settings.scores or {}).items() if "go" in name]
    unscored = trials.answered & (trials.outcome == "any_go")
    for rule in rules:
        unscored &= ~Matcher(trials.answers).rows(rule, "events.scores")
    if unscored.any():
        row, table = int(unscored.argmax()), trials.answers
        cells = quote(table, columns_of(table, rules), row)
        raise Unsure(f"the score of the response on line {table.lines[row]} is unknown ({cells})")


def check_rivals(
    trials: Trials, settings: EventsSettings, rivals: Sequence[tuple[str, TimeColumn]]
) -> None:
    """Where several columns could hold one time, the choice among them must not matter."""
    for key, rival in rivals:
        used = trials.response_time if key == "response_time" else trials.delay
        rows = np.flatnonzero(used.seconds > 0)
        alone = settings.model_copy(update={key: (rival,)})
        other = read_times(trials.table.take(rows.tolist()), alone, key, trials.onset[rows]).seconds
        gaps = np.abs(used.seconds[rows] - other)[other > 0]
        if used.columns and gaps.size and np.median(gaps) > _AGREEMENT:
            raise InputError(
                f"{trials.table.path}: {used.columns[0]} and {rival.column} could both be the "
                f"{key}, and they differ. Under [events], name the right one: "
                f'{key} = "{used.columns[0]}".'
            )


def check_outcomes(trials: Trials, settings: EventsSettings) -> None:
    """Labels win over a few stray response times, but not over many."""
    times, outcome, answered = trials.response_time.seconds, trials.outcome, trials.answered
    successes, errors = outcome == "stop_success", outcome == "stop_error"
    if trials.by_response:
        _check_unused_responses(trials, settings, successes | (outcome == "any_stop"))
    if "any_stop" in outcome:
        raise Unsure(
            "it records no outcome for its stop trials: no label, accuracy or response time tells "
            "a successful stop from a failed one. If no column below does, add the responses from "
            "the task's logs to the events files; the analysis cannot run without them"
        )
    if (successes & answered).sum() > max(2, successes.sum() / 4):
        raise Unsure(
            f"{(successes & answered).sum()} of the {successes.sum()} trials that seem to be "
            "successful stops have a response time. Either the labels mean something else, or "
            "that time stands for no response and belongs in events.no_response",
            **no_response.mend(trials, settings, no_response.repeated(times[trials.is_stop])),
        )
    if (stray := answered & (successes | (outcome == "go_omission"))).any():
        times[stray] = np.nan
        trials.notes.append(
            f"{stray.sum()} trial(s) labelled as having no response have a response time, "
            "which was left out."
        )
    no_response.check_run(trials, settings)
    _check_response_rates([trials])
    lacking = ~answered & (errors | (outcome == "go") | (outcome == "go_error"))
    if answered.any() and lacking.any():
        trials.notes.append(f"{lacking.sum()} trial(s) labelled as answered have no response time.")


def _check_unused_responses(trials: Trials, settings: EventsSettings, untimed: Flags) -> None:
    """No column about responses may be filled on a good part of these stop trials, but not all."""
    rows = np.flatnonzero(untimed).tolist()
    for column in filter(shows_presses, trials.table.columns):
        cells = trials.table.columns[column]
        if max(3, 0.15 * len(rows)) <= sum(is_press(cells[row]) for row in rows) <= 0.9 * len(rows):
            reason = f"{column} shows responses on stop trials that have no response time"
            if len(set(cells)) > 6:
                raise Unsure(reason, response_time=[*(settings.response_time or ()), column])
            no_key = {column: sorted({"n/a", *(cell for cell in cells if not is_press(cell))})}
            rules = settings.stated().get("outcomes", {})
            stops = rules.pop("any_stop", ())
            rules |= {"stop_success": narrowed(stops, no_key), "stop_error": stops}
            if not settings.response_time and (go := rules.pop("any_go", ())):
                rules |= {"go_omission": narrowed(go, no_key), "any_go": go}
            raise Unsure(reason, outcomes=rules)


def check_delays(trials: Trials) -> None:
    """A column that was only recognised as the delay must behave like one."""
    delay, is_stop = trials.delay.seconds, trials.is_stop
    zero, positive = delay == 0, delay[delay > 0]
    for column in trials.delay.columns:
        if re.match(VAGUE_DELAY, fold(column)) and positive.size and np.median(positive) >= 0.5:
            cells = trials.table.columns[column]
            on_go = [(parse_number(cells[row]) or 0) > 0 for row in np.flatnonzero(~is_stop)]
            if sum(on_go) > len(on_go) / 2:
                raise InputError(
                    f"{trials.table.path}: {column} is about {np.median(positive):g} s and go "
                    "trials have it too, so it may not be the stop-signal delay. Under [events], "
                    f'name the column that is, as in stop_signal_delay = "{column}", or set '
                    "stop_signal_delay = false."
                )
    if not (zero.any() and trials.delay.columns):
        return
    # A measured delay of 0 on failed stops alone means that the signal never played.
    only_on_errors = (trials.outcome[zero] == "stop_error").all()
    is_unplayed = only_on_errors and positive.size and positive.min() > 0.11
    if is_unplayed or (not positive.size and not only_on_errors and zero.sum() > 4):
        delay[zero] = np.nan
        trials.notes.append(
            f"{zero.sum()} stop trial(s) have a delay of 0, which was taken as not recorded. If a "
            "column holds the scheduled delays, name it in events.stop_signal_delay."
        )


def check_timing(trials: Trials, settings: EventsSettings, *, is_mapped: bool) -> None:
    """Each row must be a trial of its own, timed in seconds from its go cue."""
    gaps, table, is_stop = np.diff(trials.onset), trials.table, trials.is_stop
    if (ties := np.flatnonzero(gaps == 0)).size:
        raise InputError(
            f"{table.where(ties[0] + 1)}: this trial has the same onset as the one on line "
            f"{table.lines[ties[0]]}. Correct or remove one of them. {_ROWS_ADVICE}."
        )
    if (gaps > _LONGEST_TRIAL).sum() > gaps.size / 2:
        raise Unsure(
            f"trials are {np.median(gaps):g} s apart, so the onsets seem to be in milliseconds. "
            "If those of other files are in seconds, convert this file",
            onset=[{"column": each.column, "unit": "ms"} for each in settings.onset or ()],
        )
    before_stop, between_go = gaps[is_stop[1:]], gaps[~is_stop[1:] & ~is_stop[:-1]]
    signals_have_rows = (
        min(before_stop.size, between_go.size) >= 4
        and not (is_stop[1:] & is_stop[:-1]).any()
        and np.median(before_stop) < min(1.2, 0.7 * between_go.min())
    )
    if gaps.size >= 10 and (
        signals_have_rows or (not is_mapped and np.mean(gaps < _SHORTEST_TRIAL) > 0.1)
    ):
        raise Unsure(
            "many rows follow the one before too soon to be trials of their own "
            f"(line {table.lines[gaps.argmin() + 1]} by {gaps.min():.3g} s). {_ROWS_ADVICE}"
        )
    is_stated = settings.stop_rows_start_at or settings.stop_response_from_signal
    if not is_stated and _seems_timed_from_signal(trials):
        raise InputError(
            f"{table.path}: failed stops are so much faster than go responses that they "
            "seem to be timed from the stop signal. Under [events], set "
            'stop_rows_start_at = "signal" if the onsets of stop rows are the signal\'s too, '
            "stop_response_from_signal = true if only their response times are, or "
            'stop_rows_start_at = "cue" if neither is.'
        )


def _seems_timed_from_signal(trials: Trials) -> bool:
    """In a race, failed stops are the faster go responses, not responses faster than all."""
    times, delay = trials.response_time.seconds, trials.delay.seconds
    go = np.sort(times[trials.answered & (trials.outcome == "go")])
    errors = trials.answered & (trials.outcome == "stop_error") & (delay > 0)
    if go.size < 20 or errors.sum() < 5:
        return False
    fastest, typical, slow = go[[go.size // 50, go.size // 2, 3 * go.size // 4]]
    is_too_fast = np.median(times[errors]) < min(fastest, 0.6 * typical)
    return bool(is_too_fast and fastest < np.median((times + delay)[errors]) < slow)


def check_study(runs: Sequence[Trials], settings: EventsSettings, *, is_scored: bool) -> None:
    """What one person may do, but a whole study does only if it is misread."""
    counts = Counter(outcome for run in runs for outcome in run.outcome.tolist())
    stopped, failed = counts["stop_success"], counts["stop_error"]
    n_stop, n_answered = stopped + failed, counts["go"] + counts["go_error"]
    if n_stop < _ENOUGH:
        return
    # A lone file is believed where its labels state the outcomes.
    if not (stopped and failed) and (len(runs) > 1 or runs[0].by_response):
        raise Unsure(
            f"all {n_stop} stop trials would {'succeed' if stopped else 'fail'}, so their "
            "outcomes are misread. Under [events], name the columns that show their responses, "
            "or the code for no response"
        )
    _check_response_rates(runs, is_study=True)
    no_response.check_study(runs, settings)
    steps = np.concatenate([_staircase_steps(run) for run in runs])
    if steps.size >= 2 * _ENOUGH and np.mean(steps < 0) > 0.9:
        raise Unsure(
            "the delay falls after the stops that would succeed and rises after the others. A "
            "staircase does the opposite, so the stop outcomes seem to be reversed"
        )
    is_open = settings.swapped_buttons is None and not is_scored and not settings.max_response_time
    if is_open and counts["go_error"] >= max(20, 0.9 * n_answered):
        raise Unsure(
            f"{counts['go_error']} of {n_answered} go responses are marked wrong. Only you can "
            "say if the buttons were swapped: set events.swapped_buttons to true or false",
            "With swapped_buttons = false, go and go_error change places.",
            swapped_buttons=True,
        )


def _check_response_rates(runs: Sequence[Trials], *, is_study: bool = False) -> None:
    """Stop trials are not answered more often than go trials, unless one person gave up."""
    counts = Counter(outcome for run in runs for outcome in run.outcome.tolist())
    failed, n_answered = counts["stop_error"], counts["go"] + counts["go_error"]
    n_stop, n_go = failed + counts["stop_success"], n_answered + counts["go_omission"]
    if min(n_go, n_stop) < _ENOUGH or n_answered / n_go > max(0, failed / n_stop - 0.25):
        return
    if n_stop > n_go or len(runs) > 1 or (is_study and failed and not n_answered):
        raise Unsure(
            f"only {n_answered} of {n_go} go trials would have a response, against {failed} of "
            f"{n_stop} stop trials, so the trial types or the responses are misread"
        )


def _staircase_steps(trials: Trials) -> Floats:
    """Each change of delay: positive if it rose after a success or fell after a failure."""
    stops = trials.is_stop
    outcome, change = trials.outcome[stops][:-1], np.diff(trials.delay.seconds[stops])
    due = np.select([outcome == "stop_success", outcome == "stop_error"], [1, -1])
    steps: Floats = change * due
    return steps[np.abs(steps) > 0.005]
