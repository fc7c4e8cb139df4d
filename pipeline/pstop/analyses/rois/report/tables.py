"""The tests on the independent regions, as tables."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from pstop.analyses.group.report.stored import GroupMaps
from pstop.analyses.rois.report.peaks import COURSES_OF, Peaks
from pstop.common.results import read_result
from pstop.report.blocks import Block, Paragraph, Table
from pstop.report.groups import group_label
from pstop.report.page import FoldedTable
from pstop.report.sources import EVERYONE
from pstop.report.text import (
    interval,
    listed,
    number,
    p_value,
)
from pstop.report.verdicts import (
    VERDICT_KEY,
    signature_name,
    verdict_cells,
)

# The one correlation that the thesis reports. Picking from all would find some by chance.
CORRELATED = ("stopErrorUpe", "hard_error_rate")

_MAX_ROWS = 1000
_EQUALS = "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}"
_SYMBOLS = {"Hedges g": "g", "partial r": "r", "partial eta squared": "η²"}
_HOLM = "Corrected p is Holm's, across regions but not across contrasts, terms or groups."
_COLUMNS = (
    "Intervals are uncorrected, at 95%. Effect sizes are Hedges' g, partial r or partial η². "
    "Corrected p is Holm's, across regions; study-wide p covers all primary tests."
)

Row = dict[Any, Any]


class RoiTables:
    """Only the contrasts that have group maps are shown; the files hold all."""

    def __init__(self, maps: GroupMaps, contrasts: Sequence[str], peaks: Peaks) -> None:
        outputs, level = maps.outputs, maps.summary.fwe

        def read(name: str) -> pd.DataFrame:
            return read_result(outputs.table(name)).dropna(subset="p_corrected")

        tests, correlations = read("roi_tests"), read("roi_correlations")
        titles = {each.test.term: each.term_title for each in maps.maps}
        tests = tests.assign(title=[titles.get(term, term) for term in tests["term"]])
        is_shown = tests["contrast"].isin(contrasts) | tests["p_study"].notna()
        self.tests = tests[is_shown & tests["group"].isna()]
        self.correlations = correlations[
            (correlations[["contrast", "measure"]] == list(CORRELATED)).all(axis="columns")
        ]
        self.passed = self.tests[self.tests["p_corrected"] <= level].sort_values("p")
        self._signatures, self._peaks = read("roi_signatures"), peaks
        self._units = maps.space.units()
        self._levels, self._level = maps.summary.levels, level

    def blocks(self) -> Iterator[Block]:
        if self.tests.empty:
            yield Paragraph("No independent region could be tested.")
            return
        if self.passed.empty:
            yield Paragraph(f"None of the {len(self.tests):,} tests survived correction.")
        lead = f"that survive at a corrected p of {self._level:g}"
        for kind, about, rows in self._by_kind(self.passed):
            yield Table(f"Tests of {kind} {lead}. {about}", rows)
        for kind, about, rows in self._by_kind(self.tests):
            caption = f"{about} group/roi_tests.tsv also holds other contrasts and group means."
            title = "All" if len(rows) < _MAX_ROWS else f"The {_MAX_ROWS:,} strongest"
            yield FoldedTable(caption, rows, f"{title} tests of {kind}")
        if len(peaks := self._peaks.by_region(list(self.tests["roi"].unique()))):
            caption = (
                f"The peak of each group's mean response to one trial, in {self._units}, with its "
                "95% interval. group/roi_timecourses.tsv holds the whole courses."
            )
            yield FoldedTable(caption, peaks.head(_MAX_ROWS), "Peak responses")
        if len(self._signatures):
            yield _signature_table(self._signatures)
        if len(self.correlations):
            yield _correlation_table(self.correlations)

    def state_signatures(self) -> Iterator[str]:
        matched = self._signatures[self._signatures["signature"] != "none"].fillna({"group": ""})
        for signature, rows in matched.groupby("signature", sort=False):
            places = (
                f"{roi} ({listed(map(group_label, own['group']))})" if self._levels else str(roi)
                for roi, own in rows.groupby("roi", sort=False)
            )
            name = signature_name(str(signature))
            yield f"The signature of {name} held in {listed(places, limit=6)}."

    def _by_kind(self, tests: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
        is_type = tests["contrast"].isin(COURSES_OF)
        about = {
            "trial types": "The peak is that of each group's time course. Tests are of the weight "
            f"of the canonical shape, which misstates another shape. Both are in {self._units}.",
            "slopes": f"Slopes are weights of the canonical shape, in {self._units} per unit. "
            f"{VERDICT_KEY}",
        }
        for kind, own in zip(about, (tests[is_type], tests[~is_type]), strict=True):
            shown = own if len(own) <= _MAX_ROWS else own.nsmallest(_MAX_ROWS, "p")
            if rows := [self._cells(row) for row in shown.to_dict("records")]:
                yield kind, f"{about[kind]} {_COLUMNS}", pd.DataFrame(rows)

    def _cells(self, row: Row) -> dict[str, Any]:
        is_type = row["contrast"] in COURSES_OF
        cells = {"Region": row["roi"], "Contrast": row["contrast"], "Term": row["title"]}
        if is_type:
            cells["Peak"] = self._peaks.cell(row["roi"], row["contrast"])
        cells |= {
            "Weight" if is_type else "Estimate": _interval(row, "estimate"),
            "n": row["n"],
            "Statistic": state_statistic(row),
            "Effect size": state_effect_size(row),
            "Corrected p": p_value(row["p_corrected"]),
            "Study-wide p": p_value(row["p_study"]),
        }
        return cells if is_type else cells | verdict_cells(row)


def _signature_table(signatures: pd.DataFrame) -> Table:
    sizes = signatures[["go_slope", "stop_slope", "stop_minus_go"]].abs().to_numpy(float)
    decimals = 2 if (sizes > 0.1).any() else None
    rows = pd.DataFrame(
        {
            "Region": row["roi"],
            "Group": group_label(row["group"]) if pd.notna(row["group"]) else EVERYONE,
            "n": row["n"],
            "Go slope": number(row["go_slope"], decimals),
            "Stop slope": number(row["stop_slope"], decimals),
            "Stop minus go weight": number(row["stop_minus_go"], decimals),
            "Signs fit": row["pattern"],
            "Corrected p": p_value(row["p_corrected"]),
            "Signature": row["signature"],
        }
        for row in _strongest(signatures)
    )
    caption = (
        "UPE needs a P(stop) slope that is positive on go and negative on stop trials. SPE needs "
        "two negative slopes and a positive stop minus go. Adaptation to stop signals gives the "
        "stop slope, but no go slope. Each p tests all parts together, with Holm's correction "
        "across regions and groups; any signature maps take half of the error rate."
    )
    return FoldedTable(caption, rows, "Signatures in the regions")


def _correlation_table(correlations: pd.DataFrame) -> Table:
    rows = pd.DataFrame(
        {
            "Region": row["roi"],
            "Group": group_label(row["group"]) if pd.notna(row["group"]) else EVERYONE,
            "n": row["n"],
            "r (95% interval)": _interval(row, "r"),
            "df": number(row["df"], 0),
            "p": p_value(row["p"]),
            "Corrected p": p_value(row["p_corrected"]),
        }
        for row in _strongest(correlations)
    )
    caption = (
        "The UPE slope on failed stops against the error rate at long delays, with group and "
        f"covariates partialled out. {_HOLM} group/roi_correlations.tsv also holds SSRT and the "
        "other contrasts."
    )
    return FoldedTable(caption, rows, "Correlations with behaviour")


def reliability_table(reliability: pd.DataFrame, contrasts: Sequence[str]) -> Table:
    rows = pd.DataFrame(
        {
            "Region": row["roi"],
            "Contrast": row["contrast"],
            "n": row["n"],
            "ICC(3,1) (95% interval)": _interval(row, "icc"),
            "ICC(2,1)": number(row["icc_agreement"], 2),
        }
        for row in reliability[reliability["contrast"].isin(contrasts)]
        .head(_MAX_ROWS)
        .to_dict("records")
    )
    caption = (
        "The intraclass correlation of one session's value, over all who have every session. "
        "ICC(3,1) ignores a shift that everyone shares between sessions, and ICC(2,1) counts it. "
        "group/roi_sessions.tsv holds each session's values."
    )
    return FoldedTable(caption, rows, "Reliability across sessions")


def _strongest(table: pd.DataFrame) -> list[Row]:
    return (table if len(table) <= _MAX_ROWS else table.nsmallest(_MAX_ROWS, "p")).to_dict(
        "records"
    )


def _interval(row: Row, name: str, lead: str = "") -> str:
    return interval(row[name], row["ci_low"], row["ci_high"], lead)


def state_effect_size(row: Row) -> str:
    name = _SYMBOLS.get(row["effect_size_type"], row["effect_size_type"])
    return f"{name}{_EQUALS}{number(row['effect_size'], 2)}"


def state_statistic(row: Row) -> str:
    df = f"{round(row['df'], 1):g}"
    name = f"t({df})" if row["df_term"] == 1 else f"F({row['df_term']:g}, {df})"
    return f"{name}{_EQUALS}{number(row['statistic'], 2)}"
