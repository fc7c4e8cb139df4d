"""Onsets, response times and delays, in seconds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pstop.common.arrays import Floats
from pstop.common.tables import Table
from pstop.errors import InputError
from pstop.events.rules import Matcher, Unsure
from pstop.events.settings import EventsSettings, TimeColumn
from pstop.events.words import read_label

MAX_SECONDS = 10.0  # no response or stop signal comes later than this after its cue
_PER_SECOND = {"s": 1, "ms": 1000}
_USUAL_CODES = (0, -1, -9, -99, -999, -9999)


@dataclass(frozen=True)
class Times:
    """A time for each row, or NaN; the columns that gave them; and sentences that say so."""

    seconds: Floats
    columns: tuple[str, ...] = ()
    account: tuple[str, ...] = ()


def read_times(
    table: Table, settings: EventsSettings, key: str, onsets: Floats | None = None
) -> Times:
    """The times that the setting `key` names: for each row, the first that is not 0 or n/a."""
    seconds, columns, account = np.full(len(table), np.nan), [], []
    units: list[str] = []
    for choice in getattr(settings, key) or ():
        column, *others = (table.require(name, f"events.{key}") for name in choice.names)
        if key == "response_time":
            values = _responses(table, column, settings.no_response)
        else:
            values = np.array(table.numbers(column))
        is_clock = key == "onset" or choice.minus_onset or bool(choice.minus)
        if onsets is not None and not is_clock:
            _refuse_clock_times(table, key, column, values, onsets)
        unit = choice.unit or ("s" if is_clock else _infer_unit(table, key, column, values, units))
        units.append(unit)
        own = values / _PER_SECOND[unit]
        for number, name in enumerate(others):
            term = np.array(table.numbers(name))
            term /= _PER_SECOND[choice.unit or _infer_unit(table, key, name, term, units)]
            own = (own + term if number < len(choice.plus) else own - term).round(9)
        if choice.minus_onset and onsets is not None:
            own = np.where(values == 0, np.nan, own - onsets).round(9)
        if choice.where:
            own[~Matcher(table).rows(choice.where, f"events.{key}")] = np.nan
        if key == "response_time" and (own > MAX_SECONDS).any():
            _refuse_code(column, values[own > MAX_SECONDS], settings)
        if key != "onset":
            _require_plausible(table, key, column, unit, own)
        seconds = np.where((np.isnan(seconds) | (seconds == 0)) & ~np.isnan(own), own, seconds)
        columns.append(column)
        account.append(_account(key, choice, column, unit))
    if key == "response_time" and settings.response_deadline:
        seconds[seconds >= settings.response_deadline] = np.nan
    return Times(seconds, tuple(columns), tuple(account))


def _account(key: str, choice: TimeColumn, column: str, unit: str) -> str:
    source = " minus ".join([" plus ".join([column, *choice.plus]), *choice.minus])
    return f"{'Onsets are' if key == 'onset' else f'{key} is'} in {source}, in {unit}."


def _responses(table: Table, column: str, codes: Sequence[float]) -> Floats:
    """Response times as written, with NaN for every way of writing that there was none."""
    cells = table.columns[column]
    # Some programs write "miss" in place of a time, and PsychoPy a list of all the presses.
    plain = {}
    for cell in set(cells):
        if cell[:1] == "[":
            plain[cell] = re.split(r",\s", cell.strip("[]"))[0]
        elif cell[:1].isalpha() and (said := read_label(cell)):
            plain[cell] = "" if said.result in ("withheld", "missed") else cell
    if plain:
        table = replace(table, columns=table.columns | {column: [plain.get(c, c) for c in cells]})
    values = np.array(table.numbers(column))
    has_other_sign = (np.isnan(values) | (values == 0)).any()
    values[(values[:, None] == [*_USUAL_CODES, *codes]).any(axis=1)] = np.nan
    if (negative := values[values < 0]).size:
        # Responses before the cue differ from one another, and a code does not.
        distinct, counts = np.unique(negative, return_counts=True)
        is_code = counts >= max(3, negative.size / 3)
        if distinct.size == 1 and (negative.size > 1 or not has_other_sign):
            is_code[:] = True
        if np.nanmax(values) < MAX_SECONDS:
            is_code |= distinct < -1  # whole seconds before the cue
        values[np.isin(values, distinct[is_code])] = np.nan
    return values


def _sizes(values: Floats) -> Floats:
    sizes = np.abs(values)
    return sizes[sizes > 0]


def _infer_unit(table: Table, key: str, column: str, values: Floats, beside: list[str]) -> str:
    sizes = _sizes(values)
    if not sizes.size:
        return beside[0] if beside else "s"
    typical, is_whole = np.sort(sizes)[sizes.size // 2], (sizes % 1 == 0).all()
    if is_whole and "ms" in beside and sizes.max() > 1:
        return "ms"
    if (sizes.size > 3 and typical < 16 and is_whole and not beside) or 5 < typical < 16:
        raise InputError(
            f"{table.path}: {column} holds values near {typical:g}, which look like neither "
            f"seconds nor milliseconds. Under [events], give {_setting(key, column, 's')} with the "
            f"right column and unit, or {key} = false."
        )
    return "ms" if typical >= 16 else "s"


def _refuse_code(column: str, too_long: Floats, settings: EventsSettings) -> None:
    if not np.ptp(too_long) and too_long[0] % 1 == 0:
        raise Unsure(
            f"{column} is {too_long[0]:g} on {too_long.size} row(s), which is not plausible. "
            "Correct it or, if it stands for no response, list it in events.no_response",
            no_response=[*settings.no_response, too_long[0].item()],
        )


def _require_plausible(table: Table, key: str, column: str, unit: str, seconds: Floats) -> None:
    sizes = _sizes(seconds)
    if sizes.size and (
        sizes.max() > MAX_SECONDS or (unit == "ms" and (sizes < 0.002).mean() > 0.5)
    ):
        row = int(np.nanargmax(np.abs(seconds)))
        raise InputError(
            f"{table.where(row)}: {column} is {table.columns[column][row]}, which as a "
            f"{key} in {unit} is not plausible. Correct the value, or under [events] give "
            f"{_setting(key, column, 's' if unit == 'ms' else 'ms')}, add minus_onset = true if it "
            "is a clock time, or list codes for no response as no_response = [999]."
        )


def _refuse_clock_times(
    table: Table, key: str, column: str, values: Floats, onsets: Floats
) -> None:
    """Seconds from the start of a run would pass for milliseconds from the cue."""
    lags = (values - onsets)[(values > 0) & (onsets > MAX_SECONDS)]
    if lags.size > 3 and ((lags >= 0) & (lags < MAX_SECONDS)).mean() > 0.9:
        raise InputError(
            f"{table.path}: {column} rises with the onsets, so it holds clock times. Under "
            f'[events], give {key} = {{ column = "{column}", minus_onset = true }}.'
        )


def _setting(key: str, column: str, unit: str) -> str:
    return f'{key} = {{ column = "{column}", unit = "{unit}" }}'
