"""Finding response times that are really the end of a trial, or a code for no response."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from pstop.common.arrays import Floats
from pstop.common.tables import parse_number
from pstop.events.rules import Unsure
from pstop.events.settings import EventsSettings
from pstop.events.trials import Trials

_ENOUGH = 8  # times, to tell a cluster from chance
_JITTER = 0.12  # seconds; the spread with which a deadline may be logged


def check_run(trials: Trials, settings: EventsSettings) -> None:
    times = trials.response_time.seconds
    go = times[trials.answered & ~trials.is_stop]
    same = repeated(times[trials.outcome == "stop_error"])
    if trials.by_response and "stop_success" not in trials.outcome:
        _refuse(trials, settings, same)
    if go.size and not settings.response_deadline:
        _refuse(trials, settings, same[same > 1.3 * np.quantile(go, 0.9)])  # failed stops are fast
        _refuse(trials, settings, _slowest(times, fewest=3, spread=0))


def check_study(runs: Sequence[Trials], settings: EventsSettings) -> None:
    """One run has too few omissions to show their deadline, if the stop trials do not."""
    times = np.concatenate([run.response_time.seconds for run in runs])
    same = _slowest(times, fewest=_ENOUGH, spread=_JITTER)
    for run in runs:
        if same.size and same[0] in run.response_time.seconds and not settings.response_deadline:
            _refuse(run, settings, same)


def repeated(times: Floats) -> Floats:
    """Those stop trials' times that are too alike: one value, or a tight cluster at the top."""
    times = np.sort(times[~np.isnan(times)])
    if times.size < _ENOUGH:
        return times[:0]
    ((commonest, count),) = Counter(times.tolist()).most_common(1)
    breaks = np.flatnonzero(np.diff(times) > 0.04)
    top = times[breaks[-1] + 1 :] if breaks.size else times[:0]
    fewest = max(4, times.size / 5)
    if (
        top.size >= fewest
        and np.ptp(top) < _JITTER
        and top[0] > 1.3 * np.median(times[: -top.size])
    ):
        return top
    return times[times == commonest] if count >= fewest else times[:0]


def _slowest(times: Floats, fewest: int, spread: float) -> Floats:
    """The longest times, if enough of them stand together and well apart from a varied rest."""
    times = np.sort(times[~np.isnan(times)])
    rest, top = np.split(times, [np.searchsorted(times, times.max(initial=0) - spread)])
    if top.size < fewest or np.unique(rest).size < 10:
        return times[:0]
    return top if top[0] > max(rest[-1] + 0.1, 1.5 * np.median(rest)) else times[:0]


def _refuse(trials: Trials, settings: EventsSettings, same: Floats) -> None:
    if same.size:
        raise Unsure(
            f"{same.size} responses take about {same[0]:g} s. That seems to stand for no response "
            "(events.no_response); if it does not, set a later events.response_deadline",
            **mend(trials, settings, same),
        )


def mend(trials: Trials, settings: EventsSettings, same: Floats) -> dict[str, Any]:
    """The setting under which these times, in rising order, stand for no response."""
    if not same.size:
        return {}
    if np.ptp(same):  # a round deadline, logged with some lag
        return {"response_deadline": math.floor(round(same[0] * 20, 6)) / 20}
    row = int((trials.response_time.seconds == same[0]).argmax())
    codes = (parse_number(trials.table.columns[name][row]) for name in trials.response_time.columns)
    return {"no_response": [*settings.no_response, *(code for code in codes if code and code > 0)]}
