"""Errors that the user can fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input or settings. The message names the file, row or key, and the fix."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """One sentence that offers the closest choice, or else lists them all.

    >>> suggest("alhpa", ["alpha", "prior_mean"])
    "Did you mean 'alpha'?"
    """
    by_folded = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(word.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Choose from: {', '.join(by_folded.values())}."
