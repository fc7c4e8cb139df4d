"""Writing the results of a command that needs no study."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pstop.common.writer import Writer
from pstop.report.blocks import Section
from pstop.report.figures import figure_style
from pstop.report.page import Page, write_page
from pstop.study.outputs import Outputs
from pstop.study.provenance import loaded_versions, pstop_version


@dataclass(frozen=True, kw_only=True)
class CommandOutputs(Outputs):
    """Every name starts with the command's, so no result of an analysis can be overwritten."""

    command: str

    @property
    def report(self) -> Path:
        return self.root / f"{self.command}.html"

    def table(self, name: str) -> Path:
        return self.root / f"{self.command}_{name}.tsv"

    def summary(self, step: str) -> Path:
        return self.root / f"{self.command}_{step}.json"

    def figure(self, name: str, extension: str) -> Path:
        return super().figure(f"{self.command}_{name}", extension)


def write_results(
    out_dir: Path,
    command: str,
    tables: Mapping[str, pd.DataFrame],
    columns: Mapping[str, str],
    settings: Mapping[str, object],
    section: Callable[[], Section],
) -> Path:
    """Write the tables, the settings, and a page with its figures. Returns the page."""
    writer, outputs = Writer(), CommandOutputs(out_dir, "", None, command=command)
    for name, table in tables.items():
        writer.write_table(outputs.table(name), table, columns)
    writer.write_json(outputs.summary("settings"), {**settings, "versions": loaded_versions()})
    with figure_style():
        page = Page(f"pstop {command}", f"Version {pstop_version()}", [section()])
        write_page(writer, outputs, page)
    return outputs.report
