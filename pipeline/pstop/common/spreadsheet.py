"""Keeping text from being run as a formula when a spreadsheet opens a table."""

import re

from pstop.common.tables import parse_number

ESCAPE = "'"
ESCAPE_KEY = "FormulaEscape"  # in the sidecar, for each column that has an escaped cell or name

_FORMULA = re.compile(r"'*\s*[=+@-]")


def escaped(text: str) -> str:
    """With an apostrophe in front, if it starts like a formula and is not just a number.

    >>> escaped("=1+1"), escaped("-1"), unescaped(escaped("'-ve"))
    ("'=1+1", '-1', "'-ve")
    """
    if not _FORMULA.match(text):
        return text
    is_number = text[-1].isdigit() and parse_number(text) is not None
    return text if is_number else ESCAPE + text


def unescaped(text: str) -> str:
    return text.removeprefix(ESCAPE) if _FORMULA.match(text) else text
