"""The levels of a categorical column."""

import re
from collections.abc import Sequence

import pandas as pd

from pstop.errors import InputError, suggest


def ordered_levels(column: pd.Series, wanted: Sequence[str] | None = None) -> tuple[str, ...]:
    """The wanted levels of a text column in their order, or else all of them, sorted.

    >>> ordered_levels(pd.Series(["patient", None, "control"], name="group"))
    ('control', 'patient')
    """
    found = sorted(column.dropna().unique(), key=lambda level: (level.casefold(), level))
    if not found:
        raise InputError(f"The column {column.name!r} has no values. Fill it, or choose another.")
    spellings: dict[str, str] = {}
    for level in found:
        if (first := spellings.setdefault(_loosely(level), level)) != level:
            raise InputError(
                f"The column {column.name!r} holds both {first!r} and {level!r}. "
                "Spell each level in one way."
            )
    for level in wanted or ():
        if level not in found:
            raise InputError(
                f"group.levels names {level!r}, which the column {column.name!r} does not hold. "
                + suggest(level, found)
            )
    return tuple(wanted or found)


def _loosely(level: str) -> str:
    """Without case, spaces, a final period or a final `.0`."""
    return re.sub(r"\s|\.0*$", "", level.casefold())
