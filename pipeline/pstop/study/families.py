"""Who belongs together: the blocks, such as families, within which people are not independent."""

import re

import pandas as pd

from pstop.errors import InputError, suggest
from pstop.study.people import People, as_text

_FAMILY_NAME = re.compile(
    r"(.*(family|fam|pedigree|household|sibship|twinpair|twin)(id|number|num|no|code))"
    r"|family|fid|pedigree|household|sibship|twinpair"
)
_LARGEST_USUAL_FAMILY = 6


def blocks_of(people: People) -> pd.Series | None:
    """Each person's block, by `participant_id`; None if no two people share one."""
    return blocks_in(people.listed.set_index("participant_id"), people.settings.blocks)


def blocks_in(table: pd.DataFrame, column: str | None) -> pd.Series | None:
    """From a row for each person. Someone with no value is a block of their own."""
    if column is None:
        _refuse_undeclared_families(table)
    if not column:
        return None
    if column not in table:
        raise InputError(
            f"The participants have no column {column!r}, which group.blocks names. "
            + suggest(column, map(str, table.columns))
        )
    labels = _labels(table[column])
    if len(labels) and labels.isna().all():
        raise InputError(f"Nobody has a value of {column}, which group.blocks names. Fill it in.")
    blocks = ("block " + labels).fillna(table.index.to_series().astype("str"))
    return blocks if blocks.duplicated().any() else None


def _labels(column: pd.Series) -> pd.Series:
    """`F12` is `f12`, and `12.0` is `12`."""
    return as_text(column).str.casefold().str.replace(r"^(\d+)\.0$", r"\1", regex=True)


def _refuse_undeclared_families(table: pd.DataFrame) -> None:
    for name in table:
        if not _FAMILY_NAME.fullmatch(re.sub(r"[\W_]", "", str(name).casefold())):
            continue
        sizes = _labels(table[name]).value_counts()
        if len(sizes) > 2 and sizes.max() > 1 and sizes.median() <= _LARGEST_USUAL_FAMILY:
            raise InputError(
                f"The column {name!r} looks like a family identifier: {sizes[sizes > 1].sum()} "
                "participants share their value with another. Relatives are not independent, so "
                f'set blocks = "{name}" under [group], or blocks = "" to ignore the column.'
            )
