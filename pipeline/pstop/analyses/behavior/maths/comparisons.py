"""Describing and comparing groups, on any columns of a table with one row per participant."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from pstop.common.arrays import Floats
from pstop.common.pvalues import holm
from pstop.errors import InputError

MAX_GROUPS = 20

Row = dict[str, Any]

_SUMMARY_COLUMNS = ["variable", "level", "group", "n", "mean", "sd", "percent"]
_TEST_COLUMNS = [
    "variable", "comparison", "test", "difference", "lower", "upper", "hedges_g", "statistic",
    "df_between", "df", "p", "p_holm",
]  # fmt: skip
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
            described, tested = _means(everyone), _welch_tests(samples)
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


def _welch_tests(samples: dict[str, pd.Series]) -> Iterator[Row]:
    """Every pair of groups, after one test of them all where there are more than two."""
    usable = {level: s.to_numpy(float) for level, s in samples.items() if len(s) > 1}
    if len(samples) > 2:
        yield _welch_anova(list(usable.values()))
    pairs = [
        {"comparison": f"{first} - {second}", "test": "Welch t"}
        | (_welch_t(usable[first], usable[second]) if {first, second} <= set(usable) else {})
        for first, second in combinations(samples, 2)
    ]
    adjusted = holm(np.array([pair.get("p", np.nan) for pair in pairs]))
    for pair, p_holm in zip(pairs, adjusted, strict=True):
        yield pair | {"p_holm": p_holm}


def _welch_anova(samples: list[Floats]) -> Row:
    row = {"comparison": "all groups", "test": "Welch F"}
    if len(samples) < 2 or not all(map(_varies, samples)):
        return row
    k = len(samples)
    sizes = np.array([len(sample) for sample in samples])
    weights = sizes / np.array([sample.var(ddof=1) for sample in samples])
    df = (k**2 - 1) / (3 * np.sum((1 - weights / weights.sum()) ** 2 / (sizes - 1)))
    result = stats.f_oneway(*samples, equal_var=False)
    return row | {"statistic": result.statistic, "df_between": k - 1, "df": df, "p": result.pvalue}


def _welch_t(first: Floats, second: Floats) -> Row:
    difference = first.mean() - second.mean()
    if not (_varies(first) or _varies(second)):
        return {"difference": difference}
    sizes = np.array([len(first), len(second)])
    variances = np.array([first.var(ddof=1), second.var(ddof=1)])
    shares = variances / sizes
    se, df = np.sqrt(shares.sum()), shares.sum() ** 2 / np.sum(shares**2 / (sizes - 1))
    margin = stats.t.ppf(0.975, df) * se
    pooled_sd = np.sqrt(np.average(variances, weights=sizes - 1))
    return {
        "difference": difference,
        "lower": difference - margin,
        "upper": difference + margin,
        "hedges_g": difference / pooled_sd * (1 - 3 / (4 * sizes.sum() - 9)),
        "statistic": difference / se,
        "df": df,
        "p": 2 * stats.t.sf(abs(difference / se), df),
    }


def _varies(sample: Floats) -> bool:
    return bool(np.ptp(sample) > 1e-12 * np.abs(sample).max())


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
