"""Describing the sample without disclosing anyone: few columns, and no figure for one person."""

from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.analyses.behavior.maths.comparisons import Comparison
from pstop.common.arrays import Flags
from pstop.common.tables import fold
from pstop.errors import InputError
from pstop.study.cohort import Cohort
from pstop.study.participants import as_covariate

_DESCRIBED_BY_DEFAULT = ("age", "sex", "gender")
_POOLED = "other (pooled)"


def read_characteristics(cohort: Cohort) -> tuple[pd.DataFrame, list[str]]:
    """The listed columns, or else age, sex and the covariates; and notes that quote no cell."""
    people, settings = cohort.participants, cohort.study.settings
    named = settings.behavior.characteristics
    by_default = [
        name
        for name in people.columns
        if fold(name) in _DESCRIBED_BY_DEFAULT or name in settings.group.covariates
        if name != settings.group.column and pd.api.types.is_string_dtype(people[name].dtype)
    ]
    columns, notes = {}, []
    for name in by_default if named is None else named:
        try:
            is_categorical = name in settings.group.categorical
            values = people[name] if is_categorical else as_covariate(people, name)
        except InputError as error:
            if named is not None:
                raise InputError(f"behavior.characteristics: {error}") from None
            notes.append(
                f"The participant characteristics leave out {name}, which has an unclear value. "
                "List it in behavior.characteristics to be told which."
            )
            continue
        if values.dtype == float and values.nunique() == 2 and values.count() > 2:  # as 0 and 1
            values = values.map("{:.10g}".format, na_action="ignore").astype("str")
        if values.dtype != float:
            values = _without_lone_categories(values)
        if (values == _POOLED).sum() == values.count() > 0:
            notes.append(f"The participant characteristics leave out {name}: it identifies people.")
        elif values.count():
            columns[name] = values
    return pd.DataFrame(columns, people.index).set_axis(people["participant_id"].tolist()), notes


def _without_lone_categories(values: pd.Series) -> pd.Series:
    """Categories of one person are pooled. A pool of one takes in the next smallest."""
    counts = values.value_counts().sort_index().sort_values(kind="stable")
    n_lone = int((counts == 1).sum())
    return values.mask(values.isin(counts.index[: 2 if n_lone == 1 else n_lone]), _POOLED)


def without_lone_people(found: Comparison) -> Comparison:
    """No mean or count is one person's, and none follows from the totals or a test statistic."""
    summary, tests = found.summary.astype({"n": "Int64"}), found.tests.copy()
    summary["mean"] = summary["mean"].where(summary["n"] > 1)
    for variable, cells in summary.dropna(subset=["level", "group"]).groupby("variable"):
        counts = cells["n"].to_numpy(int).reshape(cells["level"].nunique(), -1)
        if len(hidden := cells.index[_cells_to_hide(counts).ravel()]):
            summary.loc[hidden, ["n", "percent"]] = np.nan
            tests.loc[tests["variable"] == variable, ["statistic", "cramers_v"]] = np.nan
    return Comparison(summary, tests)


def _cells_to_hide(counts: NDArray[np.int_]) -> Flags:
    """Counts of one, and the smallest others that leave no row or column with a single gap.

    >>> _cells_to_hide(np.array([[1, 4, 9], [8, 6, 2], [3, 5, 7]])).astype(int).tolist()
    [[1, 1, 0], [0, 0, 0], [1, 1, 0]]
    """
    hidden, n_hidden = counts == 1, 0
    while hidden.sum() > n_hidden:
        n_hidden = hidden.sum()
        for sizes, gaps in chain(
            zip(counts, hidden, strict=True), zip(counts.T, hidden.T, strict=True)
        ):
            if gaps.sum() == 1:
                gaps[np.lexsort((sizes, sizes == 0, gaps))[0]] = True
    return np.asarray(hidden)
