"""Short displays of results, for notebooks."""

import textwrap
from collections.abc import Mapping
from dataclasses import fields
from os import PathLike
from typing import Any

_WIDTH = 100


def describe(result: Any) -> str:
    """A dataclass's name, and a line for each public field."""
    names = [field.name for field in fields(result) if not field.name.startswith("_")]
    return outline(type(result).__name__, {name: getattr(result, name) for name in names})


def outline(title: str, parts: Mapping[str, object]) -> str:
    lines = (f"  {name}: {_brief(value)}" for name, value in parts.items())
    return "\n".join([title, *(_cut(line) for line in lines)])


def _cut(line: str) -> str:
    return line if len(line) <= _WIDTH else "  " + textwrap.shorten(line, _WIDTH - 2)


def _brief(value: Any) -> str:
    if value is None or isinstance(value, str | int | float | PathLike):
        return str(value)
    if hasattr(value, "columns"):
        return f"table of {len(value):,} rows ({', '.join(map(str, value.columns))})"
    if shape := getattr(value, "shape", None):
        is_small = len(shape) == 1 and shape[0] <= 6 and hasattr(value, "flat")
        return str(value) if is_small else f"{type(value).__name__} of shape {shape}"
    if isinstance(value, Mapping | tuple | list):
        if all(isinstance(item, str) for item in value):
            return f"({len(value):,}) {', '.join(value)}" if value else "none"
        return f"{len(value):,} items"
    return str(value) if shape == () else type(value).__name__
