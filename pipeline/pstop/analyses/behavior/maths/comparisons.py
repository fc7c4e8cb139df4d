"""Describing and comparing groups, on any columns of a table with one row per participant."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from pstop.analyses.behavior.maths.adjustment import covariates_of_measure
from pstop.analyses.group.maths.design import DesignError, GroupDesign, build_design
from pstop.analyses.group.maths.estimates import estimate_term
from pstop.common.arrays import Floats
from pstop.common.display import describe
from pstop.common.pvalues import holm

Row = dict[str, Any]

_SUMMARY_COLUMNS = ["variable", "level", "group", "n", "mean", "sd", "percent"]
_TEST_COLUMNS = [
    "variable", "comparison", "test", "difference", "lower", "upper", "hedges_g", "statistic",
    "df_between", "df", "p", "p_holm", "n", "eta_squared", "cramers_v", "covariates", "note",
]  # fmt: skip
_ESTIMATES = {
    "estimate": "difference", "ci_low": "lower", "ci_high": "upper", "statistic": "statistic",
    "df": "df", "p": "p",
}  # fmt: skip
_SMALLEST_EXPECTED_COUNT = 5  # for the chi-squared distribution to hold


@dataclass(frozen=True)
class Comparison:
    """`summary` has everyone, with no value in `group`, and then each group."""

    summary: pd.DataFrame
    tests: pd.DataFrame

    __repr__ = describe


def compare_groups(
    values: pd.DataFrame,
    group: pd.Series,
    levels: Sequence[str],
    seed: int = 0,
    covariates: pd.DataFrame | None = None,
    blocks: pd.Series | None = None,
) -> Comparison:
    """Numeric columns get means and Welch's tests; the others get counts and a test of them.

    `covariates`, with the rows of `values`, adjust the tests of numbers and not their means.
    With `blocks`, which has those rows too, every test is cluster-robust.
    """
    members = {level: (group == level).to_numpy(bool, na_value=False) for level in levels}
    covariates = values[[]] if covariates is None else covariates
    summary: list[Row] = []
    tests: list[Row] = []
    for name, column in values.items():
        samples = {level: column[chosen].dropna() for level, chosen in members.items()}
        everyone: dict[Any, pd.Series] = {None: column.dropna(), **samples}
        if pd.api.types.is_numeric_dtype(column):
            adjusting = covariates[covariates_of_measure(str(name), covariates.columns)]
            tested = _mean_tests(column, group, levels, adjusting, blocks)
            described = _means(everyone)
        else:
            described, tested = _counts(everyone), _count_test(samples, seed)
            if blocks is not None:
                tested = _share_test(tested, column, group, levels, blocks)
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


def _mean_tests(
    column: pd.Series,
    group: pd.Series,
    levels: Sequence[str],
    covariates: pd.DataFrame,
    blocks: pd.Series | None,
) -> Iterator[Row]:
    """Every pair of groups, after one test of them all where there are more than two."""
    if len(levels) < 2:
        return
    people = covariates.assign(group=group, participant_id=range(len(column)))
    people = people[column.notna()].dropna().reset_index(drop=True)
    sizes = people["group"].value_counts().reindex(list(levels), fill_value=0)
    usable = tuple(sizes.index[sizes > 1])
    shared: Row = {"covariates": ", ".join(covariates.columns) or None}
    found: dict[tuple[str, ...], Row] = {}
    kind = "Welch" if blocks is None else "Cluster-robust"
    numbered = None if blocks is None else blocks.reset_index(drop=True)
    try:
        if len(usable) > 1:
            design = build_design(people, usable, list(covariates.columns), blocks=numbered)
            found = dict(_estimates(column.to_numpy(float)[list(map(int, design.ids))], design))
    except DesignError as error:
        shared["note"] = str(error)
    if len(levels) > 2:
        row = {"comparison": "all groups", "test": f"{kind} F", "n": sizes[list(usable)].sum()}
        if test := found.get(usable):
            f = test["statistic"] ** 2 if len(usable) == 2 else test["statistic"]
            row |= {"statistic": f, "df_between": len(usable) - 1, "df": test["df"], "p": test["p"]}
            row["eta_squared"] = test.get("eta_squared")
        yield row | shared
    pairs = [
        {"comparison": " - ".join(pair), "test": f"{kind} t", "n": sizes[list(pair)].sum()}
        | found.get(pair, {})
        for pair in combinations(levels, 2)
    ]
    adjusted = holm(np.array([pair.get("p", np.nan) for pair in pairs]))
    for pair, p_holm in zip(pairs, adjusted, strict=True):
        yield pair | shared | {"p_holm": p_holm}


def _estimates(values: Floats, design: GroupDesign) -> Iterator[tuple[tuple[str, ...], Row]]:
    """The groups that each term compares, and its test. Constant values leave nothing to test."""
    ranges = np.array([np.ptp(values[rows]) for rows in design.groups])
    varies = ranges > 1e-12 * np.abs(values).max()
    for term in design.terms:
        compared = np.flatnonzero(term.weights[:, : len(design.levels)].any(axis=0))
        is_testable = varies[compared].all() if term.rank > 1 else varies[compared].any()
        if len(compared) and is_testable and not term.is_mean:
            result = estimate_term(values[None], design, term, compiled=False)
            names = _ESTIMATES | {"effect_size": "eta_squared" if term.rank > 1 else "hedges_g"}
            row = {name: result[key][0] for key, name in names.items()}
            yield tuple(design.levels[index] for index in compared), row


def _share_test(
    counted: Iterator[Row],
    column: pd.Series,
    group: pd.Series,
    levels: Sequence[str],
    blocks: pd.Series,
) -> Iterator[Row]:
    """In place of the test of counts: each category's share, with Bonferroni's correction."""
    categories = sorted(column.dropna().unique(), key=str)
    for row in counted:
        p = []
        for category in categories[:1] if len(categories) == 2 else categories:
            share = (column == category).astype(float).where(column.notna())
            test = next(_mean_tests(share, group, levels, column.to_frame()[[]], blocks))
            p.append(test.get("p", np.nan))
        kept = {name: row[name] for name in ("comparison", "n", "cramers_v")}
        yield kept | {
            "test": "Cluster-robust shares",
            "p": np.minimum(np.fmin.reduce(p) * len(p), 1),
        }


def _count_test(samples: dict[str, pd.Series], seed: int) -> Iterator[Row]:
    counts = {level: sample.value_counts() for level, sample in samples.items() if len(sample)}
    table = pd.DataFrame(counts).fillna(0).to_numpy(int)
    if min(table.shape) < 2:
        return
    chi2 = stats.chi2_contingency(table, correction=False)
    cramers_v = np.sqrt(chi2.statistic / table.sum() / (min(table.shape) - 1))
    row = {"comparison": "all groups", "n": table.sum(), "cramers_v": cramers_v}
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
