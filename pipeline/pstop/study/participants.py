"""Reading participants.tsv, and the tables that are joined to it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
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
from pstop.study.performance.names import COVARIATES
from pstop.study.study import Study

_ID_NAMES = ("participantid", "subjectid", "participant", "subject")
_MISSING_CODES = frozenset({-9999, -999, -99, -9, 777, 888, 999, 9999})
_PLAIN_NUMBER = "a quantity must be a plain number. Remove units and thousands separators"
_SEXES = (("m", "male", "man"), ("f", "female", "woman"))
_DRESSED_NUMBER = re.compile(
    r"[+-]?\d{1,3}([,.' \u2019]\d{3})+([.,]\d+)?|[$€£] ?\d[\d.,]*|[+-]?\d[\d.,]* ?[%€$£]"
)


def read_participants(
    bids_dir: Path, group_column: str = "group", levels: Sequence[str] = ()
) -> pd.DataFrame:
    """One row per participant, all as text, with NaN where a value is missing.

    The frame is empty if the dataset has no participants.tsv.
    """
    path = Path(bids_dir) / "participants.tsv"
    if not path.exists() and not path.is_symlink():
        _refuse_misnamed(path)
        return pd.DataFrame({"participant_id": []}, dtype="str")
    return _read_people(path, path.parent, group_column, levels)


def read_people(study: Study, needed: Iterable[str | None] = ()) -> pd.DataFrame:
    """participants.tsv with the columns of `group.tables`, for everyone listed or with a folder.

    The group, the covariates and the `needed` columns are found whatever their letter case.
    """
    settings = study.settings
    group = settings.group.column or "group", settings.group.levels or ()
    used = {group[0], *settings.group.predictors, *filter(None, [*needed, settings.group.blocks])}
    people = spelt_as(read_participants(study.bids_dir, *group), used)
    for name in settings.group.tables:
        path = study.bids_dir / name
        if not path.exists() and not path.is_symlink():
            raise InputError(
                f"group.tables names {name!r}, which is neither in {study.bids_dir} nor beside "
                "the settings file. Check the path."
            )
        table = spelt_as(_read_people(path, study.bids_dir, *group), used)
        known = {*people["participant_id"], *list_names(study.bids_dir)}
        table = table[table["participant_id"].isin(known)]
        if table.empty:
            raise InputError(f"{path} has no id of anyone in {study.bids_dir}. Check its ids.")
        shared = table.columns.intersection(people.columns).drop("participant_id")
        if clashes := [column for column in shared if column in used]:
            raise InputError(
                f"{path} has a column {clashes[0]!r}, as has participants.tsv or an earlier table "
                "in group.tables. Rename one of them."
            )
        for column in table.columns.intersection(list(settings.group.predictors)):
            if column not in settings.group.categorical:
                as_covariate(table, column, str(path))  # a bad value is blamed on the right file
        people = people.merge(table.drop(columns=shared), "outer", "participant_id")
    return people


def spelt_as(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """The table with these names for the columns that differ from them in case or spacing."""
    folded = Counter(map(fold, table.columns))
    wanted = {fold(name): name for name in names if name and folded[fold(name)] == 1}
    return table.rename(columns=lambda column: wanted.get(fold(column), column))


def computed_covariates(study: Study, listed: pd.DataFrame) -> list[str]:
    """The covariates that no table holds, and that pstop itself measures."""
    computed = [name for name in study.settings.group.predictors if name not in listed]
    own = ["mean_fd", *COVARIATES]
    if unknown := [name for name in computed if name not in own]:
        key = "covariates" if unknown[0] in study.settings.group.covariates else "interactions"
        raise InputError(
            f"group.{key} names {unknown[0]!r}, but participants.tsv has no column of that "
            "name, nor has a table in group.tables, and pstop has no such measure. "
            + suggest(unknown[0], [*listed.columns.drop("participant_id"), *own])
        )
    return computed


def _read_people(
    path: Path, bids_dir: Path, group_column: str, levels: Sequence[str]
) -> pd.DataFrame:
    table = read_table(path, lambda name: fold(name) in _ID_NAMES, "a participant_id column")
    id_column = next(filter(None, map(table.find, ("participant_id", *_ID_NAMES))), None)
    if id_column is None:
        raise InputError(f"{path} has several id columns. Name the right one participant_id.")
    ids = _read_ids(table, id_column)
    _refuse_near_misses(table, ids, bids_dir)
    others = {name: _values(cells) for name, cells in table.columns.items() if name != id_column}
    if (column := table.find(group_column)) in others:
        cells = table.columns[column]
        if "NA" in levels or _has_group_na(table, cells):
            pairs = zip(cells, others[column], strict=True)
            others[column] = [cell if cell == "NA" else value for cell, value in pairs]
    if group := table.find("group"):
        others.setdefault("group", others[group])  # `Group` is the default group column too
    return pd.DataFrame({"participant_id": ids, **others}, dtype="str")


def _values(cells: list[str]) -> list[str | None]:
    """None where missing. In a column of sexes, each sex takes its commonest spelling."""
    counts = Counter(cells)
    values = {
        cell: None if is_missing(cell) else unicodedata.normalize("NFKC", cell) for cell in counts
    }
    spellings = [[cell for cell in counts if fold(cell) in sex] for sex in _SEXES]
    n_sexed = sum(counts[cell] for sex in spellings for cell in sex)
    n_known = sum(counts[cell] for cell, value in values.items() if value is not None)
    if 2 * n_sexed > n_known:
        for sex in filter(None, spellings):
            values |= dict.fromkeys(sex, max(sorted(sex), key=counts.__getitem__))
    return [values[cell] for cell in cells]


def _has_group_na(table: Table, cells: list[str]) -> bool:
    """Whether NA is as common as a group, in a file that does not use it for missing numbers."""
    sizes = Counter(cell for cell in cells if not is_missing(cell))
    if not sizes or cells.count("NA") < max(2, min(sizes.values()) / 2):
        return False
    columns = (set(column) for column in table.columns.values() if "NA" in column)
    return not any(all(parse_number(cell) is not None for cell in column) for column in columns)


def as_covariate(table: pd.DataFrame, column: str, source: str = "participants.tsv") -> pd.Series:
    """A column as floats if it holds numbers, else as text. A mix of the two is refused."""
    if column not in table:
        raise InputError(f"{source} has no column {column!r}. " + suggest(column, map(str, table)))
    cells = table[column].astype("str")
    values = {cell: parse_number(cell) for cell in cells.dropna().unique()}
    words = [cell for cell, value in values.items() if value is None]
    numbers = {cell: value for cell, value in values.items() if value is not None}
    numbers = {cell: value for cell, value in numbers.items() if pd.notna(value)}
    is_text = len(words) >= max(len(numbers), 1)
    faults = _faults_of_text(words) if is_text else _faults_of_numbers(table, numbers, words)
    if fault := next(faults, None):
        cell, advice = fault
        who = table["participant_id"][cells == cell].iloc[0]
        raise InputError(f"{source}: {column} is {cell[:60]!r} for {who}, but {advice}.")
    return cells if is_text else cells.map(values).astype(float)


def _faults_of_text(words: list[str]) -> Iterator[tuple[str, str]]:
    """Values such as `25 y` or `1,234.5`, or a second spelling, would each become a category."""
    quantities = [word for word in words if re.match(r"\W{0,2}\d", word)]
    has_units = sum(bool(re.fullmatch(r"[\d.,]+ [^\W\d]+", word)) for word in words) > 3
    for word in words:
        if _DRESSED_NUMBER.fullmatch(word) or (
            (has_units or len(quantities) > 8) and word == quantities[0]
        ):
            yield word, f"{_PLAIN_NUMBER}; or, for categories, list it in group.categorical"
    spellings: dict[str, str] = {}
    for word in words:
        first = spellings.setdefault(" ".join(word.casefold().rstrip(".").split()), word)
        if first != word:
            yield word, f"others have {first!r}. Use one spelling"


def _faults_of_numbers(
    table: pd.DataFrame, numbers: dict[str, float], words: list[str]
) -> Iterator[tuple[str, str]]:
    for word in words:
        plain = "the others are numbers. Write a number, or n/a"
        yield word, _PLAIN_NUMBER if _DRESSED_NUMBER.fullmatch(word) else plain

    def has_decimal_commas() -> bool:
        return any(map(has_decimal_comma, table.astype("str").to_numpy(na_value="").flat))

    if unclear := find_ambiguous_number(list(numbers), has_decimal_commas):
        yield unclear, "its mark may be a decimal or group thousands. Use decimal points only"
    # One age of 999 would decide a covariate's slope alone.
    others = [value for value in numbers.values() if value not in _MISSING_CODES]
    for cell, value in numbers.items():
        is_code = value in _MISSING_CODES and others
        if is_code and (value < 0 <= min(others) or abs(value) > 5 * max(map(abs, others))):
            yield cell, "that looks like a code for a missing value. Write n/a"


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


def _refuse_near_misses(table: Table, ids: list[str], bids_dir: Path) -> None:
    """Spreadsheets turn `007` into `7`, which would leave that participant without a row."""

    def loosely(participant_id: str) -> str:
        return participant_id.removeprefix("sub-").casefold().removesuffix(".0").lstrip("0")

    folders = {name for name in list_names(bids_dir) if name.startswith("sub-")}
    unlisted = {loosely(name): name for name in folders.difference(ids)}
    for row, participant_id in enumerate(ids):
        if participant_id not in folders and (folder := unlisted.get(loosely(participant_id))):
            raise InputError(
                f"{table.where(row)}: {participant_id} has no folder, while {folder} has no row. "
                f"If they are one person, write {folder} here; spreadsheets drop leading zeros."
            )
