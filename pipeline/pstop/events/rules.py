"""Finding the rows that a rule describes."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pstop.common.arrays import Flags
from pstop.common.tables import Table, is_missing, parse_number
from pstop.errors import InputError
from pstop.events.settings import Condition, EventsSettings, Rule

Outcomes = NDArray[np.str_]
NO_TIME = ("0", "n/a")


class Unsure(InputError):
    """Why a reading cannot be trusted, with the keys of `[events]` that may `mend` it."""

    def __init__(self, reason: str, remark: str = "", **mend: object) -> None:
        super().__init__(reason)
        self.remark, self.mend = remark, mend


class Matcher:
    """Applies rules to one table. In `timed` columns, 0 and n/a match any `unanswered` row."""

    def __init__(
        self, table: Table, timed: Sequence[str] = (), unanswered: Flags | None = None
    ) -> None:
        self.table, self._timed, self._unanswered = table, timed, unanswered
        self._coded: dict[str, tuple[list[str | float], NDArray[np.intp]]] = {}

    def rows(self, rule: Rule, setting: str) -> Flags:
        matched = np.zeros(len(self.table), dtype=bool)
        for condition in rule:
            meets = np.ones(len(self.table), dtype=bool)
            for name, values in condition.items():
                meets &= self._holds(self.table.require(name, setting), values)
            matched |= meets
        return matched

    def _holds(self, column: str, values: Sequence[str]) -> Flags:
        if column not in self._coded:
            cells = self.table.columns[column]
            index = {cell: number for number, cell in enumerate(dict.fromkeys(cells))}
            codes = np.fromiter(map(index.__getitem__, cells), np.intp, len(cells))
            self._coded[column] = list(map(comparable, index)), codes
        distinct, codes = self._coded[column]
        wanted = set(map(comparable, values))
        holds: Flags = np.array([cell in wanted for cell in distinct], dtype=bool)[codes]
        if self._unanswered is not None and column in self._timed and wanted & {0, ""}:
            holds |= self._unanswered
        return holds


@lru_cache(maxsize=4096)
def comparable(cell: str) -> str | float:
    """Equal for `1`, `1.0` and `true`, for any case, and for any spelling of n/a."""
    text = " ".join(cell.casefold().split())
    if is_missing(text):
        return ""
    number = parse_number({"true": "1", "false": "0"}.get(text, text))
    return text if number is None or np.isnan(number) else number


def columns_of(table: Table, rules: Iterable[Rule]) -> list[str]:
    """The columns of this table that the rules name."""
    names = dict.fromkeys(name for rule in rules for condition in rule for name in condition)
    return list(dict.fromkeys(filter(None, map(table.find, names))))


def quote(table: Table, columns: Iterable[str], row: int) -> str:
    return ", ".join(f"{name} = {table.columns[name][row][:40]!r}" for name in columns)


def refuse_unmatched(table: Table, unmatched: Flags, rules: Iterable[Rule], where: str) -> None:
    if unmatched.any():
        row = int(unmatched.argmax())
        raise Unsure(
            f"{unmatched.sum()} row(s) match no rule in {where}, so they are neither go nor stop "
            f"trials, the first on line {table.lines[row]} "
            f"({quote(table, columns_of(table, rules), row)}). Add a rule for them, or list them "
            "under `ignore` in [events.outcomes]"
        )


def narrowed(rule: Rule, condition: Mapping[str, Sequence[str]]) -> list[Condition]:
    """The rule, for only those rows that also meet the condition."""
    return [each | {name: tuple(cells) for name, cells in condition.items()} for each in rule]


def with_right_responses(settings: EventsSettings, right: Iterable[Condition]) -> dict[str, Any]:
    """Outcomes that list the right responses. A list of wrong ones would miss other files'."""
    rules: dict[str, Any] = settings.stated().get("outcomes", {})
    go = rules.pop("any_go", ())
    if unanswered := {each.column: NO_TIME for each in settings.response_time or ()}:
        rules["go_omission"] = [*rules.get("go_omission", ()), *narrowed(go, unanswered)]
    return rules | {"go": [each for one in right for each in narrowed(go, one)], "go_error": go}


def stacked(tables: Sequence[Table]) -> Table:
    """Tables with the same columns, as one."""
    if len(tables) == 1:
        return tables[0]
    columns = {
        name: [cell for table in tables for cell in table.columns[name]]
        for name in tables[0].columns
    }
    return Table(tables[0].path, columns, [line for t in tables for line in t.lines])
