"""Applying the rules of `[events.outcomes]` and `[events.rows]`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pstop.common.arrays import Flags, Floats
from pstop.common.tables import Table, is_missing, parse_number
from pstop.errors import InputError
from pstop.events.recognition import Unsure
from pstop.events.settings import EventsSettings, RowSettings, Rule
from pstop.events.times import Times

_SIMULTANEOUS = 1e-6  # seconds; a signal at a delay of 0 still belongs to its cue


@dataclass(frozen=True)
class Matcher:
    """Finds the rows of one table that a rule describes."""

    table: Table
    response_times: Times | None = None

    def rows(self, rule: Rule, setting: str) -> Flags:
        matched = np.zeros(len(self.table), dtype=bool)
        for condition in rule:
            meets = [self._holds(name, values, setting) for name, values in condition.items()]
            matched |= np.all(meets, axis=0)
        return matched

    def _holds(self, name: str, values: Sequence[str], setting: str) -> Flags:
        column = self.table.require(name, setting)
        cells, wanted = self.table.columns[column], set(map(_comparable, values))
        accepted = {cell for cell in set(cells) if _comparable(cell) in wanted}
        holds = np.array([cell in accepted for cell in cells], dtype=bool)
        times = self.response_times
        if times and times.columns == (column,) and wanted & {0, ""}:
            holds |= np.isnan(times.seconds)  # 0 and n/a both stand for no response
        return holds


def _comparable(cell: str) -> str | float:
    """Equal for `1`, `1.0` and `true`, for any case, and for any spelling of n/a."""
    text = " ".join(cell.casefold().split())
    if is_missing(text):
        return ""
    number = parse_number({"true": "1", "false": "0"}.get(text, text))
    return text if number is None or np.isnan(number) else number


def map_outcomes(matcher: Matcher, settings: EventsSettings) -> list[str]:
    """The name of the first rule that each row matches."""
    names = np.full(len(matcher.table), "", dtype=object)
    for name, rule in settings.outcomes.items():
        names[(names == "") & matcher.rows(rule, f"events.outcomes.{name}")] = name
    used = [column for rule in settings.outcomes.values() for each in rule for column in each]
    _refuse_unmatched(matcher.table, names == "", used, "[events.outcomes]")
    return list(names)


def _refuse_unmatched(table: Table, unmatched: Flags, used: Sequence[str], where: str) -> None:
    if not unmatched.any():
        return
    row = int(unmatched.argmax())
    columns = dict.fromkeys(filter(None, map(table.find, used)))
    cells = ", ".join(f"{name} = {table.columns[name][row]!r}" for name in columns)
    raise Unsure(
        f"{unmatched.sum()} row(s) match no rule in {where}, the first on line {table.lines[row]} "
        f"({cells}). Add a rule for them, or list them under `ignore` in [events.outcomes]"
    )


@dataclass(frozen=True)
class Gathered:
    """Trials whose cue, stop signal and response had a row each."""

    cues: list[int]  # the row of each trial's cue
    answers: list[int]  # the row of its response, or else of its cue
    types: list[str]
    response_times: Floats | None
    delays: Floats


def gather_rows(
    table: Table, settings: EventsSettings, rows: RowSettings, onsets: Floats, notes: list[str]
) -> Gathered:
    """Give each cue the first stop signal and response that follow it before the next cue."""
    matcher = Matcher(table)
    rules = {"cue": rows.cue, "stop_signal": rows.stop_signal, "response": rows.response}
    roles = {name: matcher.rows(rule, f"events.rows.{name}") for name, rule in rules.items()}
    used = np.any(list(roles.values()), axis=0)
    columns = [column for rule in rules.values() for condition in rule for column in condition]
    _refuse_unmatched(table, ~used, columns, "[events.rows]")
    require_onsets(table, onsets, used)
    cues = np.flatnonzero(roles["cue"])
    cues = cues[np.argsort(onsets[cues], kind="stable")]
    signals, stray = _first_after(cues, roles["stop_signal"] & ~roles["cue"], onsets, np.inf)
    if stray.size:
        raise InputError(
            f"{table.where(stray[0])}: this stop signal has no go cue of its own before it. "
            "events.rows.cue must match the go cue of stop trials too."
        )
    answers, extra = _first_after(cues, roles["response"], onsets, rows.response_window)
    if extra.size:
        notes.append(f"{extra.size} response(s) were left out as repeated or outside any trial.")
    types = np.where(signals < 0, "any_go", "any_stop").astype(object)
    for name, rule in settings.outcomes.items():
        if name != "ignore":
            matched = np.append(matcher.rows(rule, f"events.outcomes.{name}"), False)
            undecided = types == ("any_stop" if "stop" in name else "any_go")
            types[undecided & (matched[cues] | matched[signals] | matched[answers])] = name

    def since_cue(later: np.ndarray) -> Floats:
        return np.where(later < 0, np.nan, onsets[later] - onsets[cues]).round(9)

    return Gathered(
        cues.tolist(),
        np.where(answers < 0, cues, answers).tolist(),
        list(types),
        since_cue(answers) if rows.response else None,
        since_cue(signals),
    )


def _first_after(
    cues: np.ndarray, chosen: Flags, onsets: Floats, window: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each cue its first chosen row, or -1; and the chosen rows that are left over."""
    rows = np.flatnonzero(chosen)
    rows = rows[np.argsort(onsets[rows], kind="stable")]
    owners = np.searchsorted(onsets[cues], onsets[rows] + _SIMULTANEOUS) - 1
    in_time = (owners >= 0) & (onsets[rows] - np.append(onsets[cues], 0)[owners] <= window)
    owned, first = np.unique(owners[in_time], return_index=True)
    result = np.full(len(cues), -1)
    result[owned] = rows[in_time][first]
    return result, np.setdiff1d(rows, result)


def require_onsets(table: Table, onsets: Floats, rows: Flags) -> None:
    if (lacking := np.flatnonzero(rows & np.isnan(onsets))).size:
        raise InputError(
            f"{table.where(lacking[0])}: this trial's onset is n/a. Fill it in or, if the row is "
            "not a trial, list it under `ignore` in [events.outcomes]."
        )
