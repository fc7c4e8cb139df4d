"""The peaks of the groups' time courses, which are the true percent signal change."""

from typing import Any

import pandas as pd

from pstop.analyses.first_level.maths.courses import COURSES
from pstop.analyses.rois.maths.courses import PEAK_WINDOW
from pstop.analyses.rois.summary import RoiSummary
from pstop.common.results import read_result
from pstop.report.groups import group_label
from pstop.report.sources import EVERYONE
from pstop.report.text import MISSING, contrast_title, interval, listed, number
from pstop.study.outputs import Outputs

# The courses whose peaks describe each trial-type contrast.
COURSES_OF = {name: (name,) for name in COURSES} | {
    "errorMinusSuccess": ("stopError", "stopSuccess")
}
_MAX_GROUPS = 4


class Peaks:
    """`courses` is roi_timecourses.tsv, which is empty where the fits kept none."""

    def __init__(self, outputs: Outputs, *, in_percent: bool) -> None:
        self.courses = read_result(outputs.table("roi_timecourses")).fillna({"group": EVERYONE})
        self.unidentified = RoiSummary.read(outputs.summary("rois")).unidentified
        self._unit = "%" if in_percent else ""
        early = self.courses[self.courses["time"].between(*PEAK_WINDOW)]
        keys = [early[name] for name in ("roi", "contrast", "group")]
        self.table = early.loc[early["psc"].astype(float).abs().groupby(keys, sort=False).idxmax()]
        self._rows: dict[tuple[str, str], list[dict[Any, Any]]] = {}
        for row in self.table.to_dict("records"):
            self._rows.setdefault((row["roi"], row["contrast"]), []).append(row)

    def state(self, roi: str, contrast: str) -> str:
        """The sentence, and a space, that leads a finding on trial types; else nothing."""
        clauses = []
        for course in COURSES_OF.get(contrast, ()):
            if rows := self._rows.get((roi, course)):
                doubt = " (unreliable in this design)" if course in self.unidentified else ""
                subject = (
                    "the difference" if course == "stopMinusGo" else contrast_title(course).lower()
                )
                clauses.append(
                    f"{subject} peaked at {self._peaks(rows, has_intervals=True)}{doubt}"
                )
        text = "; ".join(clauses)
        return f"{text[0].upper()}{text[1:]}. " if text else ""

    def cell(self, roi: str, contrast: str) -> str:
        """The same for a table."""
        found = [self._rows.get((roi, course)) for course in COURSES_OF.get(contrast, ())]
        return " against ".join(self._peaks(rows) for rows in found if rows) or MISSING

    def _peaks(self, rows: list[dict[Any, Any]], *, has_intervals: bool = False) -> str:
        if len(rows) > _MAX_GROUPS:
            low, *_, high = sorted(row["psc"] for row in rows)
            return f"{number(low, 2)} to {number(high, 2)}{self._unit} across the groups"
        parts = []
        for row in rows:
            value, _, span = interval(row["psc"], row["ci_low"], row["ci_high"]).partition(" (")
            span = f" (95% interval {span}" if span and has_intervals else ""
            where = (
                ""
                if len(rows) == 1 and row["group"] == EVERYONE
                else f" in {group_label(row['group'])}"
            )
            parts.append(f"{value}{self._unit}{span}{where}")
        return listed(parts)

    def by_region(self, names: list[str]) -> pd.DataFrame:
        """A row for each region and group, and a column for each course."""
        rows: dict[tuple[str, str], dict[str, str]] = {}
        for name in names:
            for course in COURSES:
                for row in self._rows.get((name, course), []):
                    cells = rows.setdefault(
                        (name, row["group"]), {"Region": name, "Group": group_label(row["group"])}
                    )
                    cells[contrast_title(course)] = interval(
                        row["psc"], row["ci_low"], row["ci_high"]
                    )
        return pd.DataFrame(list(rows.values()))
