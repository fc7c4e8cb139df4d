"""The levels of a categorical column."""

from collections.abc import Sequence
from itertools import pairwise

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
    for first, second in pairwise(found):
        if first.casefold() == second.casefold():
            raise InputError(
                f"The column {column.name!r} holds both {first!r} and {second!r}. "
                "Spell each level in one way."
            )
    for level in wanted or ():
        if level not in found:
            raise InputError(
                f"group.levels names {level!r}, which the column {column.name!r} does not hold. "
                + suggest(level, found)
            )
    return tuple(wanted or found)
