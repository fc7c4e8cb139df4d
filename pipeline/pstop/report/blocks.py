"""What a report section is made of. All strings are plain text; the template escapes them."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd
from matplotlib.figure import Figure

# Okabe and Ito's colours, which readers with the common colour blindnesses can tell apart.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Table:
    caption: str
    rows: pd.DataFrame  # column names are the headings that readers see


@dataclass(frozen=True)
class Plot:
    name: str  # the stem of its files under figures/
    caption: str
    figure: Figure | Callable[[], Figure]  # a function lets the figures be built in parallel

    def draw(self) -> Figure:
        return self.figure if isinstance(self.figure, Figure) else self.figure()


Block = Paragraph | Table | Plot


@dataclass(frozen=True)
class Section:
    """A part of the report, with its sentences for the summary and the methods paragraph."""

    title: str
    blocks: tuple[Block, ...]
    findings: tuple[str, ...] = ()
    methods: tuple[str, ...] = ()
    references: tuple[str, ...] = ()
