"""Describing and comparing groups, on any columns of a table with one row per participant."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from pstop.analyses.group.maths.design import build_design
from pstop.analyses.group.maths.estimates import estimate_term
from pstop.common.pvalues import holm
from pstop.errors import InputError

MAX_GROUPS = 20

Row = dict[str, Any]

_SUMMARY_COLUMNS = ["variable", "level", "group", "n", "mean", "sd", "percent"]
_TEST_COLUMNS = [
    "variable", "comparison", "test", "difference", "lower", "upper", "hedges_g", "statistic",
    "df_between", "df", "p", "p_holm",
]  # fmt: skip
_ESTIMATES = {
    "estimate": "difference", "ci_low": "lower", "ci_high": "upper", "effect_size": "hedges_g",
    "statistic": "statistic", "df": "df", "p": "p",
}  # fmt: skip
_SMALLEST_EXPECTED_COUNT = 5  # for the chi-squared distribution to hold


@dataclass(frozen=True)
class Comparison:
    """`summary` has everyone, with no value in `group`, and then each group."""

    summary: pd.DataFrame
    tests: pd.DataFrame


def check_group_count(levels: Sequence[str]) -> None:
    if len(levels) > MAX_GROUPS:
        raise InputError(
            f"The group column has {len(levels)} levels, past the limit of {MAX_GROUPS}. "
            "Choose a column of categories in group.column, or some of them in group.levels."
        )


def compare_groups(
    values: pd.DataFrame, group: pd.Series, levels: Sequence[str], seed: int = 0
) -> Comparison:
    """Numeric columns get means and Welch's tests; the others get counts and a test of them."""
    members = {level: (group == level).to_numpy(bool, na_value=False) for level in levels}
    summary: list[Row] = []
    tests: list[Row] = []
    for name, column in values.items():
        samples = {level: column[chosen].dropna() for level, chosen in members.items()}
        everyone: dict[Any, pd.Series] = {None: column.dropna(), **samples}
        if pd.api.types.is_numeric_dtype(column):
            described, tested = _means(everyone), _welch_tests(column, group, levels)
        else:
            described, tested = _counts(everyone), _count_test(samples, seed)
        summary += [{"variable": name, **row} for row in described]
        tests += [{"variable": name, **row} for row in tested]
    return Comparison(
        pd.DataFrame(summary, columns=_SUMMARY_COLUMNS), pd.DataFrame(tests, columns=_TEST_COLUMNS)
    )


def _means(samples: dict[Any, pd.Series]) -> Iterator[Row]:
    for level, sample in samples.items():
        yield {"group": level, "n": len(sample), "mean": sample.mean(), "sd": sample.std()}


def _counts(samples: dict[Any, pd.Series]) -> Iterator[Row]:
    for value in sorted(samples[None].unique(), key=str):
        for level, sample in samples.items():
            has = sample == value
            yield {"level": value, "group": level, "n": has.sum(), "percent": 100 * has.mean()}


def _welch_tests(column: pd.Series, group: pd.Series, levels: Sequence[str]) -> Iterator[Row]:
    """Every pair of groups, after one test of them all where there are more than two."""
    by_group = column.groupby(group)
    usable = [level for level in levels if by_group.count().get(level, 0) > 1]
    varies = by_group.max() - by_group.min() > 1e-12 * column.abs().max()
    found: dict[tuple[str, ...], Row] = {}
    if len(usable) > 1:
        people = pd.DataFrame({"participant_id": range(len(column)), "group": group.to_numpy()})
        design = build_design(people, usable)
        values = column.to_numpy(float)[None, list(map(int, design.ids))]
        for term in design.terms[1:]:
            compared = tuple(np.array(usable)[term.weights.any(axis=0)])
            if varies[list(compared)].sum() >= (len(compared) if term.rank > 1 else 1):
                result = estimate_term(values, design, term, compiled=False)
                found[compared] = {name: result[key][0] for key, name in _ESTIMATES.items()}
    if len(levels) > 2:
        omnibus = found.get(tuple(usable), {})
        row = {"comparison": "all groups", "test": "Welch F"}
        if omnibus:
            f = omnibus["statistic"] ** (2 if len(usable) == 2 else 1)
            row |= {"statistic": f, "df_between": len(usable) - 1}
            row |= {"df": omnibus["df"], "p": omnibus["p"]}
        yield row
    pairs = [
        {"comparison": " - ".join(pair), "test": "Welch t"} | found.get(pair, {})
        for pair in combinations(levels, 2)
    ]
    adjusted = holm(np.array([pair.get("p", np.nan) for pair in pairs]))
    for pair, p_holm in zip(pairs, adjusted, strict=True):
        yield pair | {"p_holm": p_holm}


def _count_test(samples: dict[str, pd.Series], seed: int) -> Iterator[Row]:
    counts = {level: sample.value_counts() for level, sample in samples.items() if len(sample)}
    table = pd.DataFrame(counts).fillna(0).to_numpy(int)
    if min(table.shape) < 2:
        return
    row = {"comparison": "all groups"}
    chi2 = stats.chi2_contingency(table, correction=False)
    if chi2.expected_freq.min() >= _SMALLEST_EXPECTED_COUNT:
        yield row | {
            "test": "Chi-squared",
            "statistic": chi2.statistic,
            "df": chi2.dof,
            "p": chi2.pvalue,
        }
    elif table.shape == (2, 2):
        yield row | {"test": "Fisher exact", "p": stats.fisher_exact(table).pvalue}
    else:
        draws = stats.MonteCarloMethod(rng=np.random.default_rng(seed))
        yield row | {
            "test": "Fisher, simulated",
            "p": stats.fisher_exact(table, method=draws).pvalue,
        }
