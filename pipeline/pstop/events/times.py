"""The columns of onsets, response times and delays, and their units."""

import re
from dataclasses import dataclass, replace

import numpy as np

from pstop.common.arrays import Flags, Floats
from pstop.common.tables import Table, fold, parse_number
from pstop.errors import InputError
from pstop.events.settings import EventsSettings, TimeColumn
from pstop.events.words import read_label, split_words

MAX_SECONDS = 10.0  # no response or stop signal comes later than this after its cue
_AGREEMENT = 0.05  # seconds between two records of one time
_UNIT = r"(?:in)?(?:s|secs?|seconds?|(?P<ms>ms|msecs?|milliseconds?))?"
_RT = r"(rt|(response|resp|reaction|react)(times?|latency)|latency)"
_SSD = r"(ssd|(stopsignal|stop|signal|ss|tone)(delay|soa))"
_MEASURED = r"(trial|current|actual|true|measured)?"
_PLANNED = r"(ladder|staircase|scheduled|planned|nominal|requested|req|intended)"
# Patterns for folded names. A column is taken from the first pattern that has one.
_RT_NAMES = ("responsetime", rf"(go|stop|trial|subject|key|button|relative)?{_RT}")
_VAGUE_SSD = "soa|delay"
_SSD_NAMES = (
    rf"{_MEASURED}{_SSD}(dur|duration|time)?|(actual|true|measured)soa",
    _VAGUE_SSD,
    r"(stopsignal|signal|tone)(onset|time|onsettime)",
)
_PLANNED_NAME = rf"{_PLANNED}({_SSD}|soa|time|delay|value)|{_SSD}{_PLANNED}"
_DERIVED = frozenset({
    "mean", "avg", "average", "median", "prev", "previous", "last", "next", "lag", "log", "z",
    "centered", "centred", "demeaned", "norm", "diff", "step", "max", "min", "onset", "time",
    "index", "idx", "bin", "level", "change", "limit", "cue", "feedback",
})  # fmt: skip


@dataclass(frozen=True)
class Times:
    """A column in seconds, where it came from, and a sentence that says so."""

    seconds: Floats
    columns: tuple[str, ...]
    account: str

    @property
    def responded(self) -> list[bool]:
        return list(map(bool, (~np.isnan(self.seconds)).tolist()))


def read_onsets(table: Table, settings: EventsSettings) -> Times:
    """Onsets in seconds; NaN where a row has none."""
    chosen = settings.onset or TimeColumn(column="onset")
    column = table.require(chosen.column, "events.onset")
    unit = chosen.unit or "s"
    seconds = np.array(table.numbers(column)) / (1000 if unit == "ms" else 1)
    return Times(seconds, (column,), f"Onsets are in {column}, in {unit}.")


def read_response_times(table: Table, settings: EventsSettings, onsets: Floats) -> Times | None:
    """Response times, NaN for no response; None if there is no such column."""
    if settings.response_time is False:
        return None
    named = settings.response_time
    choices = [named] if named else _columns_like(table, _RT_NAMES, "rt")
    # A negative time is a code for no response, unless times count from the stop signal.
    lowest = -np.inf if settings.times_responses_from_signal else 0
    found = []
    for choice in choices:
        column = table.require(choice.column, "events.response_time")
        values = np.array(_as_plain_times(table, column).numbers(column))
        values[(values < lowest) | np.isin(values, (0, -1, *settings.no_response))] = np.nan
        found.append(_in_seconds(table, "response_time", choice, column, values, onsets))
    return _merge(table, "response_time", found)


def _as_plain_times(table: Table, column: str) -> Table:
    """Some programs write "miss" in place of a time, and PsychoPy a list of all the presses."""
    cells = table.columns[column]
    meanings = {cell: read_label(cell) for cell in set(cells) if cell[:1].isalpha()}
    plain = {cell: "" for cell, m in meanings.items() if m and m.result in ("withheld", "missed")}
    plain |= {cell: cell.strip("[]").partition(", ")[0] for cell in cells if cell[:1] == "["}
    return replace(table, columns=table.columns | {column: [plain.get(c, c) for c in cells]})


def read_delays(
    table: Table, settings: EventsSettings, onsets: Floats, rows: Flags
) -> Times | None:
    """The stop-signal delays on `rows`; None if there is no such column."""
    if settings.stop_signal_delay is False:
        return None

    def read(choices: list[TimeColumn]) -> Times | None:
        found = []
        for choice in choices:
            column = table.require(choice.column, "events.stop_signal_delay")
            values = np.full(len(table), np.nan)
            values[rows] = table.take(np.flatnonzero(rows).tolist()).numbers(column)
            found.append(_in_seconds(table, "stop_signal_delay", choice, column, values, onsets))
        return _merge(table, "stop_signal_delay", found)

    if settings.stop_signal_delay:
        return read([settings.stop_signal_delay])
    planned = _columns_like(table, (_PLANNED_NAME,))
    others = [each for each in _columns_like(table, _SSD_NAMES, "ssd") if each not in planned]
    scheduled, measured = read(planned), read(others)
    if measured and not scheduled:
        _refuse_other_intervals(table, measured, rows)
    if not (scheduled and measured):
        return scheduled or measured
    # A measured delay is 0 where the response came first, and SSRT needs the scheduled one.
    _require_agreement(table, "stop_signal_delay", scheduled, measured)
    account = f"{scheduled.account} These scheduled delays replace those in {measured.columns[0]}."
    return Times(scheduled.seconds, scheduled.columns, account)


def _refuse_other_intervals(table: Table, delays: Times, rows: Flags) -> None:
    """A long `delay` or `SOA` that go trials have too is more likely the wait between trials."""
    column, seconds = delays.columns[0], delays.seconds[~np.isnan(delays.seconds)]
    if not (re.match(_VAGUE_SSD, fold(column)) and seconds.size and np.median(seconds) >= 0.5):
        return
    elsewhere = [
        cell for cell, is_stop in zip(table.columns[column], rows, strict=True) if not is_stop
    ]
    if sum((parse_number(cell) or 0) > 0 for cell in elsewhere) > len(elsewhere) / 2:
        raise InputError(
            f"{table.path}: {column} is about {np.median(seconds):g} s and go trials have it too, "
            "so it may not be the stop-signal delay. Under [events], name the column that is, as "
            f'in stop_signal_delay = "{column}", or set stop_signal_delay = false.'
        )


def delay_columns(table: Table) -> list[str]:
    """The columns whose names say that they hold delays."""
    return [each.column for each in _columns_like(table, (_SSD_NAMES[0], _PLANNED_NAME), "ssd")]


def _columns_like(table: Table, patterns: tuple[str, ...], word: str = "") -> list[TimeColumn]:
    """The columns that match the first pattern with a match, else those with `word` in them."""
    for pattern in patterns:
        matches = {
            name: re.fullmatch(f"(?:{pattern}){_UNIT}", fold(name)) for name in table.columns
        }
        if found := [(name, "ms" if m["ms"] else None) for name, m in matches.items() if m]:
            return [TimeColumn(column=name, unit=unit) for name, unit in found]
    return [
        TimeColumn(column=name)
        for name, cells in table.columns.items()
        if word in (words := split_words(name))
        and _DERIVED.isdisjoint(words)
        and any(parse_number(cell) is not None for cell in set(cells))
    ]


def _in_seconds(
    table: Table, key: str, choice: TimeColumn, column: str, values: Floats, onsets: Floats
) -> Times:
    if not choice.minus_onset:
        _refuse_clock_times(table, key, column, values, onsets)
    unit = choice.unit or ("s" if choice.minus_onset else _infer_unit(table, key, column, values))
    seconds = values / (1000 if unit == "ms" else 1)
    if choice.minus_onset:
        seconds = np.where(values == 0, np.nan, seconds - onsets).round(9)
    sizes = np.abs(seconds[np.nan_to_num(seconds) != 0])
    too_late = np.flatnonzero(np.abs(seconds) > MAX_SECONDS)
    too_soon = sizes.size and np.median(sizes) < 0.002 and unit == "ms"
    if too_late.size or too_soon:
        row = too_late[0] if too_late.size else np.nanargmax(np.abs(seconds))
        raise InputError(
            f"{table.where(int(row))}: {column} is {table.columns[column][row]}, which as a "
            f"{key} in {unit} is not plausible. Correct the value, or under [events] give "
            f"{_setting(key, column, 's' if unit == 'ms' else 'ms')}, add minus_onset = true if it "
            "is a clock time, or list codes for no response as no_response = [999]."
        )
    return Times(seconds, (column,), f"{key} is in {column}, in {unit}.")


def _refuse_clock_times(
    table: Table, key: str, column: str, values: Floats, onsets: Floats
) -> None:
    """Seconds from the start of a run would pass for milliseconds from the cue."""
    lags = (values - onsets)[(values != 0) & (onsets > MAX_SECONDS) & ~np.isnan(values)]
    if lags.size > 3 and np.mean((lags >= 0) & (lags < MAX_SECONDS)) > 0.9:
        raise InputError(
            f"{table.path}: {column} rises with the onsets, so it holds clock times. Under "
            f'[events], give {key} = {{ column = "{column}", minus_onset = true }}.'
        )


def _infer_unit(table: Table, key: str, column: str, values: Floats) -> str:
    sizes = np.abs(values[np.nan_to_num(values) != 0])
    typical = np.median(sizes) if sizes.size else 0
    looks_like_steps = sizes.size > 3 and typical < 16 and np.all(sizes % 1 == 0)
    if looks_like_steps or 5 < typical < 16:
        raise InputError(
            f"{table.path}: {column} holds values near {typical:g}, which look like neither "
            f"seconds nor milliseconds. Under [events], give {_setting(key, column, 's')} with the "
            f"right column and unit, or {key} = false."
        )
    return "ms" if typical >= 16 else "s"


def _setting(key: str, column: str, unit: str) -> str:
    return f'{key} = {{ column = "{column}", unit = "{unit}" }}'


def _merge(table: Table, key: str, found: list[Times]) -> Times | None:
    """One column from several, such as go_rt and stop_rt, that agree wherever they overlap."""
    if not found:
        return None
    merged = found[0]
    for other in found[1:]:
        _require_agreement(table, key, merged, other)
        fills = (np.nan_to_num(merged.seconds) == 0) & ~np.isnan(other.seconds)
        merged = Times(
            np.where(fills, other.seconds, merged.seconds),
            merged.columns + other.columns,
            f"{merged.account} {other.account}",
        )
    return merged


def _require_agreement(table: Table, key: str, first: Times, second: Times) -> None:
    both = (first.seconds > 0) & (second.seconds > 0)
    if both.any() and np.median(np.abs(first.seconds - second.seconds)[both]) > _AGREEMENT:
        raise InputError(
            f"{table.path}: {first.columns[0]} and {second.columns[0]} could both be the {key}, "
            f'and they differ. Under [events], name the right one: {key} = "{first.columns[0]}".'
        )
