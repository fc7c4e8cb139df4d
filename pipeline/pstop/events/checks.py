"""Cross-checks of a run's outcomes against its times, which catch a misreading."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pstop.common.arrays import Flags, Floats
from pstop.common.tables import Table, parse_number
from pstop.errors import InputError
from pstop.events.recognition import Unsure
from pstop.events.settings import EventsSettings

_SHORTEST_TRIAL = 0.8  # seconds from cue to cue; a response alone takes half of that
_LONGEST_TRIAL = 100.0
_ROWS_ADVICE = (
    "If the cue, the stop signal and the response have a row each, describe them under "
    '[events.rows], as in cue = { trial_type = "go" }, stop_signal = { trial_type = "stop" } '
    'and response = { trial_type = "response" }, one to a line.'
)


@dataclass
class Reading:
    """A run's trials in order of onset. The functions below check it and complete it."""

    table: Table
    onset: Floats
    outcome: NDArray[np.str_]
    response_time: Floats
    delay: Floats
    notes: list[str]

    @property
    def is_stop(self) -> Flags:
        return np.strings.startswith(self.outcome, "stop")


def check_spacing(reading: Reading, *, is_mapped: bool) -> None:
    """Each row must be a trial of its own, with its onset in seconds."""
    gaps, table = np.diff(reading.onset), reading.table
    if (ties := np.flatnonzero(gaps == 0)).size:
        raise InputError(
            f"{table.where(ties[0] + 1)}: this trial has the same onset as the one on line "
            f"{table.lines[ties[0]]}. Correct or remove one of them. {_ROWS_ADVICE}"
        )
    if gaps.size and np.median(gaps) > _LONGEST_TRIAL:
        raise InputError(
            f"{table.path}: trials are {np.median(gaps):g} s apart, so the onsets seem to be in "
            'milliseconds. If so, set onset = { column = "onset", unit = "ms" } under [events].'
        )
    if gaps.size < 10:
        return
    is_stop = reading.is_stop
    before_stop, between_go = gaps[is_stop[1:]], gaps[~is_stop[1:] & ~is_stop[:-1]]
    signals_have_rows = (
        min(before_stop.size, between_go.size) >= 4
        and not (is_stop[1:] & is_stop[:-1]).any()
        and np.median(before_stop) < min(1.2, 0.7 * between_go.min())
    )
    if signals_have_rows or (not is_mapped and np.mean(gaps < _SHORTEST_TRIAL) > 0.1):
        raise Unsure(
            "many rows follow the one before too soon to be trials of their own "
            f"(line {table.lines[gaps.argmin() + 1]} by {gaps.min():.3g} s). {_ROWS_ADVICE[:-1]}"
        )


def check_responses(reading: Reading) -> None:
    """Labels win over a few stray response times, but not over many."""
    times, outcome = reading.response_time, reading.outcome
    answered = ~np.isnan(times)
    if not answered.any():
        return
    _refuse_response_codes(reading)
    successes, errors = outcome == "stop_success", outcome == "stop_error"
    # Some programs log the deadline as the time of a response that never came.
    is_deadline = (times[successes] == np.nanmax(times)).all()
    if (successes & answered).sum() > max(2, successes.sum() / 4) and not is_deadline:
        raise Unsure(
            f"{(successes & answered).sum()} of the {successes.sum()} trials that seem to be "
            "successful stops have a response time. Either the labels mean something else, or "
            "that time stands for no response and belongs in events.no_response"
        )
    if (stray := answered & (successes | (outcome == "go_omission"))).any():
        reading.notes.append(
            f"{stray.sum()} trial(s) labelled as having no response have a response time, "
            "which was left out."
        )
        times[stray] = np.nan
    if (lacking := ~answered & (errors | np.isin(outcome, ("go", "go_error")))).any():
        reading.notes.append(
            f"{lacking.sum()} trial(s) labelled as answered have no response time."
        )


def _refuse_response_codes(reading: Reading) -> None:
    """A deadline or 999 in place of n/a would turn every successful stop into an error."""
    longest = np.nanmax(reading.response_time)
    at_longest, is_stop = reading.response_time == longest, reading.is_stop
    repeats = (at_longest & (reading.outcome == "stop_error")).sum()
    is_rare_on_go = (at_longest & ~is_stop).sum() < (~is_stop).sum() / 4
    if (
        repeats >= max(4, is_stop.sum() / 5)
        and is_rare_on_go
        and "stop_success" not in reading.outcome
    ):
        row = int(at_longest.argmax())
        written = {parse_number(cells[row]) for cells in reading.table.columns.values()}
        code = in_ms if (in_ms := round(float(longest) * 1000, 6)) in written else longest
        raise InputError(
            f"{reading.table.where(row)}: {repeats} stop trials have the same response time of "
            f"{longest:g} s, and none succeeded. If that value stands for no response, set "
            f"no_response = [{code:g}] under [events]."
        )


def align_stop_rows(reading: Reading, settings: EventsSettings) -> None:
    """Count onsets and response times from the go cue, where stop rows count from the signal."""
    is_stop = reading.is_stop
    if settings.times_responses_from_signal:
        if (lacking := np.flatnonzero(is_stop & np.isnan(reading.delay))).size:
            raise InputError(
                f"{reading.table.where(lacking[0])}: this stop trial has no delay, so its go cue "
                "cannot be placed. Add the delay, or ignore the row under [events.outcomes]."
            )
        if settings.stop_rows_start_at == "signal":
            reading.onset[is_stop] -= reading.delay[is_stop]
        reading.response_time[is_stop] += reading.delay[is_stop]
    elif settings.stop_rows_start_at is None and _seems_timed_from_signal(reading):
        raise InputError(
            f"{reading.table.path}: failed stops are so much faster than go responses that they "
            "seem to be timed from the stop signal. Under [events], set "
            'stop_rows_start_at = "signal" if the onsets of stop rows are the signal\'s too, '
            "stop_response_from_signal = true if only their response times are, or "
            'stop_rows_start_at = "cue" if neither is.'
        )


def _seems_timed_from_signal(reading: Reading) -> bool:
    """In a race, failed stops are the faster go responses, not responses faster than all."""
    answered = ~np.isnan(reading.response_time)
    go = reading.response_time[answered & (reading.outcome == "go")]
    errors = answered & (reading.outcome == "stop_error") & (reading.delay > 0)
    if go.size < 20 or errors.sum() < 5:
        return False
    failed = reading.response_time[errors]
    as_written, with_delay = np.median(failed), np.median(failed + reading.delay[errors])
    fastest, typical, slow = np.percentile(go, [2, 50, 75])
    return bool(as_written < min(fastest, 0.6 * typical) and fastest < with_delay < slow)


def drop_unplayed_delays(reading: Reading) -> None:
    """A measured delay of 0 on failed stops alone means that the signal never played."""
    zero, positive = reading.delay == 0, reading.delay[reading.delay > 0]
    if not zero.any():
        return
    only_on_errors = (reading.outcome[zero] == "stop_error").all()
    if not positive.size and zero.sum() > 4 and not only_on_errors:
        reason = "Every stop trial has a delay of 0"
    elif only_on_errors and positive.size and positive.min() > 0.11:
        reason = f"{zero.sum()} failed stop(s) have a delay of 0, far below all others"
    else:
        return
    reading.delay[zero] = np.nan
    reading.notes.append(
        f"{reason}, which was taken as not recorded. If a column holds the scheduled delays, "
        "name it in events.stop_signal_delay."
    )
