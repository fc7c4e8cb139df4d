"""What the name of a column says that it holds."""

import re
from functools import lru_cache

from pstop.common.tables import Table, fold, is_missing, parse_number
from pstop.events.settings import TimeColumn
from pstop.events.words import DERIVED, split_words

_UNIT = r"(?:in)?(?:s|secs?|seconds?|(?P<ms>ms|msecs?|milliseconds?))?"
_RT = r"(rt|(response|resp|reaction|react)(times?|latency)|latency)"
_SSD = r"(ssd|(stopsignal|stop|signal|ss|tone)(delay|soa))"
_PLANNED = r"(ladder|staircase|scheduled|planned|nominal|requested|req|intended)"
# Patterns for folded names. Columns are taken from the first pattern that has any.
_RT_OF = "go|stop|signal|fail|failed|failure|error|trial|subject|key|button|relative"
_RT_NAMES = ("responsetime", rf"({_RT_OF}){{0,3}}{_RT}")
VAGUE_DELAY = "soa|delay"
_MEASURED_DELAYS = (
    rf"(trial|current|actual|true|measured)?{_SSD}(dur|duration|time)?|(actual|true|measured)soa",
    VAGUE_DELAY,
    r"(stopsignal|signal|tone)(onset|time|onsettime)",
)
_PLANNED_DELAY = rf"{_PLANNED}({_SSD}|soa|time|delay|value)|{_SSD}{_PLANNED}"
_OBJECT = "(subject|stim|stimulus|target|arrow|go)?"
EXPECTED_KEY = rf"(correct|corr|expected)(response|resp|key|button|answer|ans)|{_OBJECT}cresp"
PRESSED_KEY = rf"{_OBJECT}(response|resp|keys?|button|press|pressed){{1,3}}"
ARROW = r"(go|stim|stimulus|arrow|direction|dir|presented|trialtype)+"


def named(table: Table, pattern: str) -> list[str]:
    return [name for name in table.columns if re.fullmatch(pattern, fold(name)[:60])]


def response_time_columns(table: Table) -> list[TimeColumn]:
    return _time_columns(table, _RT_NAMES, "rt")


def delay_columns(table: Table) -> tuple[list[TimeColumn], list[TimeColumn]]:
    """The columns of scheduled delays, and those of measured ones."""
    planned = _time_columns(table, (_PLANNED_DELAY,), "")
    return planned, [c for c in _time_columns(table, _MEASURED_DELAYS, "ssd") if c not in planned]


def _time_columns(table: Table, patterns: tuple[str, ...], word: str) -> list[TimeColumn]:
    """The columns that match the first pattern with a match, else those with `word` in them."""
    for pattern in patterns:
        found = {name: re.fullmatch(f"(?:{pattern}){_UNIT}", fold(name)) for name in table.columns}
        if any(found.values()):
            units = {name: "ms" if match["ms"] else None for name, match in found.items() if match}
            return [TimeColumn(column=name, unit=unit) for name, unit in units.items()]
    return [
        TimeColumn(column=name)
        for name, cells in table.columns.items()
        if word in (words := split_words(name))
        and DERIVED.isdisjoint(words)
        and any(parse_number(cell) is not None for cell in set(cells))
    ]


@lru_cache(maxsize=4096)
def shows_presses(name: str) -> bool:
    """Whether a column of this name would be filled just where a key was pressed."""
    is_about = re.search(r"(?<!ss)(?<![aeo])rt$|resp|key|button|press|reaction|latency", fold(name))
    is_other = re.search(r"corr|cresp|acc|expect|fix|iti", fold(name))
    return bool(is_about and not is_other and DERIVED.isdisjoint({*split_words(name)} - {"time"}))


@lru_cache(maxsize=4096)
def as_key(cell: str) -> str:
    """A key's code without its case or decimals; empty for no key."""
    key = re.sub(r"[.,]0+$", "", cell.casefold())
    return "" if is_missing(key) or key in ("-1", "none", "null", "undefined", "[]") else key


def is_press(cell: str) -> bool:
    return as_key(cell) not in ("", "0", "false", "no", "miss")
