"""From sections to one HTML file that needs no other."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from pstop.common.processes import map_in_forks
from pstop.common.progress import Progress, no_progress
from pstop.common.resources import Resources
from pstop.common.writer import Writer
from pstop.report.blocks import Block, Paragraph, Plot, Section, Table
from pstop.report.figures import Picture, encode_figure
from pstop.report.text import MISSING, number
from pstop.study.outputs import Outputs

_TEMPLATES = Path(__file__).with_name("templates")
_NUMERIC = re.compile(r"n/a|[<>\s]*[-+\N{MINUS SIGN}]?\.?\d(?!.*[a-z]{4}).*")  # and no long word


@dataclass(frozen=True)
class Heading(Paragraph):
    """The title of a part of a section."""


@dataclass(frozen=True)
class Caution(Paragraph):
    """Something that a reader must not miss."""


@dataclass(frozen=True)
class Points(Paragraph):
    """A list, under a heading."""

    items: tuple["str | Link", ...]


@dataclass(frozen=True)
class Findings(Points):
    """The findings of the section that `text` names. What precedes a colon is stressed."""


@dataclass(frozen=True)
class Statements(Points):
    """Findings that the sentence in `text` introduces."""


@dataclass(frozen=True)
class Viewer(Paragraph):
    """The interactive viewer; `text` explains it."""

    content: dict[str, Any]


@dataclass(frozen=True)
class FoldedTable(Table):
    """A table that stays closed until the reader opens it."""

    summary: str


@dataclass(frozen=True)
class Link:
    """A table cell or list item that leads to a file, a section, or a place in the viewer."""

    text: str
    href: str
    view: tuple[str | float, ...] | None = None  # a map's key, then x, y and z if wanted


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: Sequence[Section]
    banner: str | None = None


def write_page(
    writer: Writer,
    outputs: Outputs,
    page: Page,
    progress: Progress = no_progress,
    resources: Resources | None = None,
) -> None:
    """Write report.html and the files of its figures. Call it inside `figure_style`."""
    plots = [block for part in page.sections for block in part.blocks if isinstance(block, Plot)]
    pictures: dict[str, Picture] = {}
    encoded = map_in_forks(lambda plot: encode_figure(plot.draw()), plots, resources or Resources())
    for done, (plot, (picture, files)) in enumerate(zip(plots, encoded, strict=True), start=1):
        pictures[plot.name] = picture
        for extension, content in files.items():
            writer.write_bytes(outputs.figure(plot.name, extension), content)
        progress("Drawing figures", done, len(plots))

    def figure_file(name: str, extension: str) -> str:
        return outputs.figure(name, extension).relative_to(outputs.root).as_posix()

    html = render("report.html", page=page, pictures=pictures, figure_file=figure_file)
    writer.write_text(outputs.report, html)


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


def anchor(title: str) -> str:
    return re.sub(r"\W+", "-", title.lower())


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {"anchor": anchor, "kind": _kind, "number": number, "cells": _cells}
    environment.globals["asset"] = _asset
    return environment


@cache
def _asset(name: str) -> Markup:
    return Markup((_TEMPLATES / name).read_text(encoding="utf-8"))


def _kind(value: Block | Link | str) -> str:
    return type(value).__name__


def _cells(table: pd.DataFrame) -> tuple[list[bool], list[tuple[str | Link, ...]]]:
    """Which columns hold figures, and so align to the right; and the rows as text."""
    columns = [_column(column.tolist()) for _, column in table.items()]
    numeric = [
        all(isinstance(cell, str) and _NUMERIC.fullmatch(cell) for cell in column if cell)
        for column in columns
    ]
    return numeric, list(zip(*columns, strict=True))


def _column(values: list[Any]) -> list[str | Link]:
    are_whole = all(math.isnan(v) or v.is_integer() for v in values if isinstance(v, float))
    return [_cell(value, are_whole) for value in values]


def _cell(value: Any, is_whole: bool) -> str | Link:
    if isinstance(value, str | Link):
        return value
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Real):
        return number(float(value), 0 if is_whole else None)
    return MISSING if pd.isna(value) else str(value)
