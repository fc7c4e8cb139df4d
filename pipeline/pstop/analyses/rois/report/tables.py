"""The tests on the regions that were chosen in advance, as findings and tables."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pstop.analyses.group.report.stored import GroupMaps
from pstop.common.results import read_result
from pstop.report.blocks import Block, Paragraph, Table
from pstop.report.page import FoldedTable
from pstop.report.sources import EVERYONE
from pstop.report.text import MISSING, contrast_title, counted, listed, number, p_statement, p_value

# The one correlation that the thesis reports. Picking from all would find some by chance.
CORRELATED = ("stopErrorUpe", "hard_error_rate")

_MAX_ROWS = 1000
_MAX_FINDINGS = 5
_EQUALS = "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}"
_SYMBOLS = {"Hedges g": "g", "partial r": "r", "partial eta squared": "η²"}
_HOLM = "Corrected p is Holm's, across regions but not across contrasts, terms or groups."

Row = dict[Any, Any]


class RoiTables:
    """Only the contrasts that have group maps are shown; the files hold all."""

    def __init__(self, maps: GroupMaps, contrasts: Sequence[str]) -> None:
        outputs, level = maps.outputs, maps.summary.fwe

        def read(name: str) -> pd.DataFrame:
            return read_result(outputs.table(name)).dropna(subset="p_corrected")

        tests, correlations = read("roi_tests"), read("roi_correlations")
        titles = {each.test.term: each.term_title for each in maps.maps}
        tests = tests.assign(term=[titles.get(term, term) for term in tests["term"]])
        self.tests = tests[tests["contrast"].isin(contrasts) & tests["group"].isna()]
        self.correlations = correlations[
            (correlations[["contrast", "measure"]] == list(CORRELATED)).all(axis="columns")
        ]
        self._signatures = read("roi_signatures")
        self._units = maps.space.units()
        self._levels, self._level = maps.summary.levels, level
        self._has_differences = (self.tests["term"] != "mean").any()
        self._passed = self.tests[self.tests["p_corrected"] <= level].sort_values("p")

    def findings(self) -> Iterator[str]:
        if self.tests.empty:
            return
        regions = f"the {counted(self.tests['roi'].nunique(), 'region')} chosen in advance"
        is_mean = self._passed["term"] == "mean"
        differences = self._passed[~is_mean]
        yield from map(self._state_test, differences.head(_MAX_FINDINGS).to_dict("records"))
        if len(differences) > _MAX_FINDINGS:
            yield f"The table has {len(differences) - _MAX_FINDINGS:,} more such results."
        if self._passed.empty:
            yield f"No test in {regions} survived correction."
        elif differences.empty and self._has_differences:
            yield f"No effect of group or of a covariate survived correction in {regions}."
        means = self._passed[is_mean].groupby("roi", sort=False)
        for roi, rows in list(means)[:_MAX_FINDINGS]:
            signs = np.where(rows["estimate"] > 0, " (positive)", " (negative)")
            yield f"In {roi}, the mean differed from zero for {listed(rows['contrast'] + signs)}."
        if len(means) > _MAX_FINDINGS:
            yield f"Means differed from zero in {len(means) - _MAX_FINDINGS:,} more regions."
        yield from self.state_signatures()
        if len(self._passed):
            yield (
                f"In {regions}, {len(self._passed):,} of {counted(len(self.tests), 'test')} "
                "survived a correction that covers the regions only."
            )

    def blocks(self) -> Iterator[Block]:
        if self.tests.empty:
            yield Paragraph("No region chosen in advance could be tested.")
            return
        about = (
            f"Estimates are in {self._units}, per unit for slopes, with uncorrected 95% "
            f"intervals. Effect sizes are Hedges' g, partial r or partial η². {_HOLM}"
        )
        if len(self._passed):
            caption = f"Tests that survive at a corrected p of {self._level:g}. {about}"
            yield Table(caption, _test_rows(self._passed))
        else:
            yield Paragraph(f"None of the {len(self.tests):,} tests survived correction.")
        yield FoldedTable(
            f"{about} group/roi_tests.tsv also holds the other contrasts and each group's mean.",
            _test_rows(self.tests if len(self.tests) <= _MAX_ROWS else self.tests.sort_values("p")),
            f"All {len(self.tests):,} tests"
            if len(self.tests) <= _MAX_ROWS
            else f"The {_MAX_ROWS:,} tests with the smallest p",
        )
        if len(self._signatures):
            yield _signature_table(self._signatures)
        if len(self.correlations):
            yield _correlation_table(self.correlations)

    def state_signatures(self) -> Iterator[str]:
        matched = self._signatures[self._signatures["signature"] != "none"].fillna({"group": ""})
        for signature, rows in matched.groupby("signature", sort=False):
            places = (
                f"{roi} ({listed(own['group'])})" if self._levels else str(roi)
                for roi, own in rows.groupby("roi", sort=False)
            )
            yield f"The {signature} signature held in {listed(places, limit=6)}."

    def _state_test(self, row: Row) -> str:
        size: str = (
            f"{_interval(row, 'estimate', '95% interval ')}, " if pd.notna(row["estimate"]) else ""
        )
        return (
            f"{contrast_title(row['contrast'])} in {row['roi']} ({row['term']}): {size}"
            f"{_statistic(row)}, {p_statement(row['p_corrected'], 'corrected p')}, "
            f"n = {row['n']:,}."
        )


def _test_rows(tests: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Region": row["roi"],
            "Contrast": row["contrast"],
            "Term": row["term"],
            "n": row["n"],
            "Estimate": _interval(row, "estimate"),
            "Effect size": _effect_size(row),
            "Statistic": _statistic(row),
            "Corrected p": p_value(row["p_corrected"]),
        }
        for row in tests.head(_MAX_ROWS).to_dict("records")
    )


def _signature_table(signatures: pd.DataFrame) -> Table:
    sizes = signatures[["go_slope", "stop_slope", "stop_minus_go"]].abs().to_numpy(float)
    decimals = 2 if (sizes > 0.1).any() else None
    rows = pd.DataFrame(
        {
            "Region": row["roi"],
            "Group": row["group"] if pd.notna(row["group"]) else EVERYONE,
            "Go slope": number(row["go_slope"], decimals),
            "Stop slope": number(row["stop_slope"], decimals),
            "Stop minus go": number(row["stop_minus_go"], decimals),
            "Signs fit": row["pattern"],
            "Corrected p": p_value(row["p_corrected"]),
            "Signature": row["signature"],
        }
        for row in signatures.head(_MAX_ROWS).to_dict("records")
    )
    caption = (
        "A region is UPE-like if its P(stop) slope is positive on go and negative on stop trials, "
        "and SPE-like if both slopes are negative and stop minus go is positive. Each p tests all "
        f"of these conditions together. {_HOLM}"
    )
    return FoldedTable(caption, rows, "Prediction-error signatures")


def _correlation_table(correlations: pd.DataFrame) -> Table:
    rows = pd.DataFrame(
        {
            "Region": row["roi"],
            "Group": row["group"] if pd.notna(row["group"]) else EVERYONE,
            "n": row["n"],
            "r (95% interval)": _interval(row, "r"),
            "p": p_value(row["p"]),
            "Corrected p": p_value(row["p_corrected"]),
        }
        for row in correlations.head(_MAX_ROWS).to_dict("records")
    )
    caption = (
        "The UPE slope on failed stops against the error rate at long delays, with group and "
        f"covariates partialled out. {_HOLM} group/roi_correlations.tsv also holds SSRT and the "
        "other contrasts."
    )
    return FoldedTable(caption, rows, "Correlations with behaviour")


def _interval(row: Row, name: str, lead: str = "") -> str:
    if pd.isna(row[name]):
        return MISSING
    width = np.clip(np.nan_to_num(row["ci_high"] - row["ci_low"], nan=1), 1e-8, 1)
    decimals = max(2, 1 - int(np.floor(np.log10(width))))
    value, low, high = (number(row[key], decimals) for key in (name, "ci_low", "ci_high"))
    return f"{value} ({lead}{low} to {high})"


def _effect_size(row: Row) -> str:
    name = _SYMBOLS.get(row["effect_size_type"], row["effect_size_type"])
    return f"{name}{_EQUALS}{number(row['effect_size'], 2)}"


def _statistic(row: Row) -> str:
    df = f"{round(row['df'], 1):g}"
    name = f"t({df})" if row["df_term"] == 1 else f"F({row['df_term']:g}, {df})"
    return f"{name}{_EQUALS}{number(row['statistic'], 2)}"
