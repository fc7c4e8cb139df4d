"""Reading participants.tsv."""

import re
import unicodedata
from pathlib import Path

import pandas as pd

from pstop.common.tables import (
    Table,
    find_ambiguous_number,
    fold,
    has_decimal_comma,
    is_missing,
    parse_number,
    read_table,
)
from pstop.errors import InputError, suggest
from pstop.study.names import list_names

_ID_NAMES = ("participantid", "subjectid", "participant", "subject")
_MISSING_CODES = frozenset({-9999, -999, -99, -9, 777, 888, 999, 9999})


def read_participants(bids_dir: Path) -> pd.DataFrame:
    """One row per participant, all as text, with NaN where a value is missing.

    The frame is empty if the dataset has no participants.tsv.
    """
    path = Path(bids_dir) / "participants.tsv"
    if not path.exists() and not path.is_symlink():
        _refuse_misnamed(path)
        return pd.DataFrame({"participant_id": []}, dtype="str")
    table = read_table(path, lambda name: fold(name) in _ID_NAMES, "a participant_id column")
    id_column = next(filter(None, map(table.find, ("participant_id", *_ID_NAMES))), None)
    if id_column is None:
        raise InputError(f"{path} has several id columns. Name the right one participant_id.")
    ids = _read_ids(table, id_column)
    _refuse_near_misses(table, ids)
    others = {
        name: [None if is_missing(cell) else unicodedata.normalize("NFKC", cell) for cell in cells]
        for name, cells in table.columns.items()
        if name != id_column
    }
    if group := table.find("group"):
        others.setdefault("group", others[group])  # `Group` is the default group column too
    return pd.DataFrame({"participant_id": ids, **others}, dtype="str")


def as_covariate(table: pd.DataFrame, column: str) -> pd.Series:
    """A column as floats if it holds numbers, else as text. A mix of the two is refused."""
    if column not in table:
        raise InputError(
            f"participants.tsv has no column {column!r}. " + suggest(column, map(str, table))
        )
    cells = table[column].astype("str")
    values = {cell: parse_number(cell) for cell in cells.dropna().unique()}
    words = [cell for cell, value in values.items() if value is None]
    numbers = [cell for cell, value in values.items() if pd.notna(value)]
    if words and len(numbers) <= len(words):
        _refuse_quantities(table, column, words)
        _refuse_two_spellings(table, column, words)
        return cells
    if words:
        raise _bad_value(table, column, words[0], "the others are numbers. Write a number, or n/a")
    everything = table.astype("str").to_numpy(na_value="").flat
    if unclear := find_ambiguous_number(numbers, lambda: any(map(has_decimal_comma, everything))):
        advice = "its mark may be a decimal or group thousands. Use decimal points only"
        raise _bad_value(table, column, unclear, advice)
    _refuse_missing_codes(table, column, {cell: float(values[cell] or 0) for cell in numbers})
    return cells.map(values).astype(float)


def _refuse_missing_codes(table: pd.DataFrame, column: str, values: dict[str, float]) -> None:
    """One age of 999 would decide a covariate's slope alone."""
    others = [value for value in values.values() if value not in _MISSING_CODES]
    for cell, value in values.items() if others else ():
        if value in _MISSING_CODES and (
            value < 0 <= min(others) or abs(value) > 5 * max(map(abs, others))
        ):
            advice = "that looks like a code for a missing value. Write n/a"
            raise _bad_value(table, column, cell, advice)


def _bad_value(table: pd.DataFrame, column: str, cell: str, advice: str) -> InputError:
    who = table["participant_id"][table[column].astype("str") == cell].iloc[0]
    return InputError(f"participants.tsv: {column} is {cell[:60]!r} for {who}, but {advice}.")


def _refuse_quantities(table: pd.DataFrame, column: str, words: list[str]) -> None:
    """Many values such as `25 y` or `1,234.5` would otherwise each become a category."""
    quantities = [word for word in words if re.match(r"\W{0,2}\d", word)]
    if len(quantities) > 8:
        advice = "a quantity must be a plain number. Remove units and thousands separators"
        raise _bad_value(table, column, quantities[0], advice)


def _refuse_two_spellings(table: pd.DataFrame, column: str, words: list[str]) -> None:
    spellings: dict[str, str] = {}
    for word in words:
        first = spellings.setdefault(" ".join(word.casefold().rstrip(".").split()), word)
        if first != word:
            raise _bad_value(table, column, word, f"others have {first!r}. Use one spelling")


def _refuse_misnamed(path: Path) -> None:
    """Otherwise the analysis would run without the groups that the user did supply."""
    for name in list_names(path.parent):
        if re.fullmatch(r"participants(\.(tsv|csv|txt))+", name, re.IGNORECASE):
            raise InputError(f"{path.parent / name} is not a BIDS name. Rename it to {path.name}.")


def _read_ids(table: Table, column: str) -> list[str]:
    rows: dict[str, int] = {}
    cells = table.columns[column]
    has_prefix = 2 * sum(cell.startswith("sub-") for cell in cells) > len(cells)
    for row, cell in enumerate(cells):
        label = re.sub(r"(?i)^sub[-_]", "", cell)
        is_footer = has_prefix and label == cell and not re.search(r"\d", cell)
        if is_footer or not re.fullmatch(r"[\w+.-]+", label, re.ASCII):
            raise InputError(
                f"{table.where(row)}: {cell[:60]!r} is not a participant id. "
                "Write it like sub-01, or remove the row."
            )
        first = rows.setdefault(f"sub-{label}", row)
        if first != row:
            raise InputError(
                f"{table.where(row)}: {cell} is also on line {table.lines[first]}. "
                "Keep one row for each participant."
            )
    return list(rows)


def _refuse_near_misses(table: Table, ids: list[str]) -> None:
    """Spreadsheets turn `007` into `7`, which would leave that participant without a row."""

    def loosely(participant_id: str) -> str:
        return participant_id.removeprefix("sub-").casefold().removesuffix(".0").lstrip("0")

    folders = {name for name in list_names(table.path.parent) if name.startswith("sub-")}
    unlisted = {loosely(name): name for name in folders.difference(ids)}
    for row, participant_id in enumerate(ids):
        if participant_id not in folders and (folder := unlisted.get(loosely(participant_id))):
            raise InputError(
                f"{table.where(row)}: {participant_id} has no folder, while {folder} has no row. "
                f"If they are one person, write {folder} here; spreadsheets drop leading zeros."
            )
