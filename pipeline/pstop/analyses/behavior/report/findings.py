"""SSRT, and the ways in which groups differ in behaviour, in sentences."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import pandas as pd

from pstop.analyses.behavior.report.tables import MEASURES, effect_size, overall_tests, statistic
from pstop.common.pvalues import holm
from pstop.report.groups import group_label, group_labels
from pstop.report.text import listed, number, p_statement

_ALWAYS_STATED = ("ssrt", "go_rt_mean")
_MOST_OTHERS = 3


def performance_findings(
    summary: pd.DataFrame, tests: pd.DataFrame, levels: Sequence[str]
) -> Iterator[str]:
    """SSRT and go RT; then the strongest differences that survive correction for all measures."""
    overall = overall_tests(tests)
    overall["p_measures"] = holm(overall["p"].to_numpy(float))
    others = overall[overall["p_measures"] < 0.05].sort_values("p").index
    others = others.drop([*_ALWAYS_STATED, "ssrt_median"], errors="ignore")
    for name in (*_ALWAYS_STATED, *others[:_MOST_OTHERS]):
        rows = summary[(summary["variable"] == name) & (summary["n"] > 0)]
        rows = rows[rows["group"].isin(levels)] if levels else rows
        if len(rows):
            test = overall.to_dict("index").get(name)
            text = _means(name, rows) + _comparison(test, int(overall["p"].count()))
            if test and test["p_measures"] < 0.05 and len(levels) > 2:
                text += _pairs(tests[tests["variable"] == name], levels)
            yield text


def _pairs(tests: pd.DataFrame, levels: Sequence[str]) -> str:
    """The pairs follow the test of all groups, in the order of `levels`."""
    pairs = zip(combinations(group_labels(levels), 2), tests.to_dict("records")[1:], strict=True)
    differing = [
        f"{'higher' if test['difference'] > 0 else 'lower'} in {first} than in {second} "
        f"({statistic(test)}, {effect_size(test)}, {p_statement(test['p_holm'], 'Holm p')})"
        for (first, second), test in pairs
        if test["p_holm"] < 0.05
    ]
    return f" It was {listed(differing, limit=6)}." if differing else " No one pair differed."


def _means(name: str, rows: pd.DataFrame) -> str:
    title, factor = MEASURES[name]
    title, _, unit = title.removesuffix(")").rpartition(" (")
    unit, decimals = (" ms", 0) if unit == "ms" else (unit, 1)
    means = [
        f"{number(row['mean'] * factor, decimals)}{unit} "
        f"(SD {number(row['sd'] * factor, decimals)}, n = {row['n']:,})"
        + (f" in {group_label(row['group'])}" if pd.notna(row["group"]) else "")
        for row in rows.to_dict("records")
    ]
    return f"{title.removesuffix(', integration')} averaged {listed(means, limit=6)}."


def _comparison(test: Mapping[Hashable, Any] | None, n_measures: int) -> str:
    if test is None or pd.isna(test["p"]):
        return ""
    if test["p_measures"] < 0.05:
        verdict = "The groups differed"
    elif test["p"] < 0.05:
        verdict = "The difference between groups did not survive correction"
    else:
        verdict = "There was no reliable difference between groups"
    adjusted = f", adjusted for {test['covariates']}" if pd.notna(test["covariates"]) else ""
    return (
        f" {verdict}{adjusted} ({statistic(test)}, {effect_size(test)}, {p_statement(test['p'])}; "
        f"{p_statement(test['p_measures'])} corrected for {n_measures} measures)."
    )
