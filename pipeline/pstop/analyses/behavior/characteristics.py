"""Describing the sample without disclosing anyone: few columns, and no figure for one person."""

import pandas as pd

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


def without_lone_means(summary: pd.DataFrame) -> pd.DataFrame:
    """The mean of one person is that person's value."""
    return summary.assign(mean=summary["mean"].where(summary["n"] > 1))
