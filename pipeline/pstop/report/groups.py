"""What the groups are called in figures, tables and sentences, and their colours."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import cycle
from typing import Any

from pstop.report.blocks import PALETTE
from pstop.report.settings import ReportSettings

_MARKERS = "osD^vP*X"
_labels: ContextVar[dict[str, str]] = ContextVar("labels")
_colours: ContextVar[Sequence[str]] = ContextVar("colours", default=PALETTE)


@contextmanager
def named_groups(levels: Sequence[str], settings: ReportSettings) -> Iterator[None]:
    """Inside this, `group_label` and `group_style` follow the settings."""
    chosen = {colour.upper() for colour in settings.group_colors.values()}
    spare = cycle([colour for colour in PALETTE if colour not in chosen] or PALETTE)
    colours = [settings.group_colors.get(level) or next(spare) for level in levels]
    tokens = _labels.set(settings.group_labels), _colours.set(colours or PALETTE)
    try:
        yield
    finally:
        _labels.reset(tokens[0])
        _colours.reset(tokens[1])


def group_label(level: str) -> str:
    return _labels.get({}).get(level, level)


def group_labels(levels: Sequence[str]) -> list[str]:
    return list(map(group_label, levels))


def group_style(place: int) -> dict[str, Any]:
    """Groups differ in marker as well as colour, so they can be told apart in grey."""
    colours = _colours.get()
    return {"color": colours[place % len(colours)], "marker": _MARKERS[place % len(_MARKERS)]}
