"""The report's figures as Matplotlib figures."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from pstop.analyses.report.sections import report_sections
from pstop.analyses.report.stored import stored_sample
from pstop.report.blocks import Plot
from pstop.report.figures import DPI, figure_style
from pstop.report.groups import named_groups
from pstop.study.records import Json


class ReportFigures:
    """Without `provenance`, the tables are another version's, and its pictures have to do."""

    def __init__(self, out_dir: Path, results_dir: Path, provenance: Json | None) -> None:
        self._folder = results_dir / "figures"
        self._sample = stored_sample(out_dir, results_dir, provenance) if provenance else None
        self._plots: dict[str, Plot] = {}
        if self._sample:
            with self._style():
                blocks = (b for section in report_sections(self._sample) for b in section.blocks)
                self._plots = {block.name: block for block in blocks if isinstance(block, Plot)}

    def draw(self, name: str) -> Figure:
        with self._style():
            figure = self._plots[name].draw() if name in self._plots else self._stored(name)
            figure.draw_without_rendering()  # ticks take their style when they are first drawn
        # Jupyter shows a figure by itself only once pyplot has been used.
        figure._repr_png_ = partial(_as_png, figure)  # type: ignore[attr-defined]
        return figure

    @contextmanager
    def _style(self) -> Iterator[None]:
        with figure_style():
            if self._sample is None:
                yield
                return
            with named_groups(self._sample.levels, self._sample.study.settings.report):
                yield

    def _stored(self, name: str) -> Figure:
        with Image.open(self._folder / f"{name}.png") as image:
            pixels = np.asarray(image)
        figure = Figure(figsize=(pixels.shape[1] / DPI, pixels.shape[0] / DPI))
        axes = figure.add_axes((0, 0, 1, 1))
        axes.imshow(pixels)
        axes.set_axis_off()
        return figure


def _as_png(figure: Figure) -> bytes:
    content = BytesIO()
    figure.savefig(content, format="png", dpi=125)
    return content.getvalue()
