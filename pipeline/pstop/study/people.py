"""Choosing the people of an analysis and their groups, for the command line and Python alike."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from pstop.analyses.group.settings import GroupSettings
from pstop.common.vocabulary import MAX_GROUPS
from pstop.errors import InputError, suggest
from pstop.study.levels import ordered_levels


@dataclass(frozen=True, eq=False)
class People:
    """Both tables have a row for each person, in the order of their ids."""

    listed: pd.DataFrame  # their own columns, with no value for someone who has no row
    participants: pd.DataFrame  # the same, with `group` as a copy of `column`
    column: str | None
    levels: tuple[str, ...]  # empty where there are fewer than two groups
    settings: GroupSettings
    left_out: tuple[tuple[str, str], ...]  # a person, and what they are left out of and why

    @property
    def ids(self) -> list[str]:
        return list(self.participants["participant_id"])


def participant_id(label: object) -> str:
    return "sub-" + str(label).removeprefix("sub-")


def choose_people(
    table: pd.DataFrame, ids: Iterable[str], settings: GroupSettings, source: str
) -> People:
    """Those of `ids` who are in a wanted group. `source` names `table` in errors.

    Groups are in the order of `settings.levels`, else of a categorical column, else sorted.
    """
    listed = pd.Series(sorted(set(ids)), dtype="str").to_frame("participant_id")
    listed = listed.merge(table, how="left", on="participant_id")
    column = "group" if settings.column is None and "group" in table else settings.column
    if not column:
        if settings.levels:
            raise InputError(f"group.levels needs group.column, a column of {source}.")
        return People(listed, listed.drop(columns="group", errors="ignore"), None, (), settings, ())
    if column not in table:
        raise InputError(
            f"{source} has no column {column!r}, which group.column names. "
            + suggest(column, map(str, table.columns))
        )
    levels = ordered_levels(as_text(table[column]), settings.levels or _declared(table[column]))
    groups = as_text(listed[column])
    left_out = tuple(
        (person, f"No value of {column}: left out of the tests that use groups")
        if pd.isna(level)
        else (person, f"{column} is {level}, which is not in group.levels")
        for person, level in zip(listed["participant_id"], groups, strict=True)
        if level not in levels
    )
    is_kept = groups.isin(levels) | (groups.isna() & (len(levels) > 1))
    participants = listed.assign(group=groups)[is_kept].reset_index(drop=True)
    present = tuple(level for level in levels if (groups == level).any())
    if len(present) > MAX_GROUPS:
        raise InputError(
            f"The group column has {len(present)} levels, past the limit of {MAX_GROUPS}. "
            "Choose a column of categories in group.column, or some of them in group.levels."
        )
    present = present if len(present) > 1 else ()
    listed = listed[is_kept].reset_index(drop=True)
    return People(listed, participants, column, present, settings, left_out)


def as_text(column: pd.Series) -> pd.Series:
    """A column of any type as labels, in which 1.0 is "1" and a blank is missing."""
    text = column.convert_dtypes().astype("str").str.strip()
    return text.mask(text.isin(["", "n/a"]))


def _declared(column: pd.Series) -> list[str] | None:
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return None
    return list(as_text(column.sort_values()).dropna().unique())


def listed_groups(listed: pd.DataFrame, column: str | None) -> list[str]:
    """Every value of the group column, whether or not its people are analysed."""
    return list(as_text(listed[column]).dropna().unique()) if column else []
