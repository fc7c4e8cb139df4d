"""How numbers, lists and contrasts are put into words."""

import math
from collections.abc import Iterable

import pandas as pd

CONTRAST_TITLES = {
    "go": "Go trials",
    "stopSuccess": "Successful stops",
    "stopError": "Failed stops",
    "stopMinusGo": "Stop minus go",
    "errorMinusSuccess": "Failed minus successful stop",
    "goPstop": "P(stop) slope on go trials",
    "stopSuccessPstop": "P(stop) slope on successful stops",
    "stopErrorPstop": "P(stop) slope on failed stops",
    "pstop": "P(stop) slope",
    "pstopStopMinusGo": "P(stop) slope, stop minus go",
    "pstopErrorMinusSuccess": "P(stop) slope, failed minus successful stop",
    "goUpe": "UPE slope on go trials",
    "stopSuccessUpe": "UPE slope on successful stops",
    "stopErrorUpe": "UPE slope on failed stops",
    "spe": "SPE slope",
    "upe": "UPE slope",
}
MISSING = "n/a"
MINUS = "\N{MINUS SIGN}"


def contrast_title(contrast: str) -> str:
    return CONTRAST_TITLES.get(contrast, contrast)


def number(value: float | None, decimals: int | None = None) -> str:
    """With that many decimals, else three significant digits, and never an exponent above 0.001.

    >>> number(1234.5), number(0.5), number(2.345, 1)
    ('1,234', '0.500', '2.3')
    """
    if value is None or not math.isfinite(value):
        return MISSING
    if decimals is None and 0 < abs(value) < 0.001:
        return f"{value:.1e}".replace("-", MINUS)
    if decimals is None:
        decimals = max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0
    return f"{value:z,.{decimals}f}".replace("-", MINUS)


def interval(value: float, low: float, high: float, lead: str = "") -> str:
    """A value and its interval, with enough decimals to show the interval's width.

    >>> interval(0.5, 0.4951, 0.5049), interval(2, 1, 3, "95% interval ")
    ('0.5000 (0.4951 to 0.5049)', '2.00 (95% interval 1.00 to 3.00)')
    """
    if math.isnan(value) or math.isnan(high - low):
        return number(value)
    decimals = max(2, 1 - math.floor(math.log10(max(high - low, 1e-8))))
    return f"{number(value, decimals)} ({lead}{number(low, decimals)} to {number(high, decimals)})"


def p_value(p: float) -> str:
    """Three decimals, or four where rounding would reach .05."""
    if pd.isna(p):
        return MISSING
    if 0.0495 <= p < 0.05:
        return number(min(p, 0.0499), 4)
    return "< 0.001" if p < 0.001 else number(p, 3)


def p_statement(p: float, name: str = "p") -> str:
    return f"{name} {p_value(p)}" if p < 0.001 else f"{name} = {p_value(p)}"


def position(xyz: Iterable[float]) -> str:
    """Millimetres, with a decimal only where there is one."""
    return ", ".join(number(value, 1).removesuffix(".0") for value in xyz)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(words: Iterable[str], limit: int = 12) -> str:
    """
    >>> listed("abc"), listed("abcde", limit=3)
    ('a, b and c', 'a, b, c and 2 more')
    """
    items = list(words)
    if len(items) > limit:
        items[limit:] = [f"{len(items) - limit:,} more"]
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def spanned(values: Iterable[float], form: str = "{:g}") -> str:
    """The one value that all have, or else their range."""
    ordered = sorted(values)
    low, high = form.format(ordered[0]), form.format(ordered[-1])
    return low if low == high else f"{low} to {high}"


def shortened(name: str, width: int = 24) -> str:
    """A user's name for something, cut to fit a figure."""
    return name if len(name) <= width else name[: width - 1] + "…"
