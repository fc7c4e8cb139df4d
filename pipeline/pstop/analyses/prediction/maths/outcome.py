"""The outcome and covariates, from columns of a participants table, and who lacks what."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.analyses.prediction.settings import PredictSettings
from pstop.errors import InputError, suggest

MIN_PER_VALUE = 10
MAX_COVARIATE_LEVELS = 20
_STAND_IN = "The mean of the training participants stands in."
_MEANS_ABSENT = {"no", "n", "false", "control", "healthy", "hc", "negative", "absent", "none"}


@dataclass(frozen=True)
class Clinical:
    """The participants whose outcome is known, in the order of their labels."""

    ids: tuple[str, ...]
    is_case: NDArray[np.bool_]
    case: str
    control: str
    covariates: pd.DataFrame  # numbers, NaN where missing; one column per level after the first
    notes: tuple[str, ...]


def code_clinical(table: pd.DataFrame, settings: PredictSettings, source: str) -> Clinical:
    """`table` is indexed by participant and has numeric or text columns; `source` names it."""
    if settings.outcome is None:
        raise InputError(f"Nothing to predict. Set predict.outcome to a column of {source}.")
    for name in (settings.outcome, *settings.covariates):
        if name not in table:
            advice = suggest(name, map(str, table.columns)) if len(table.columns) else "Add it."
            raise InputError(f"{source} has no column {name!r}, which [predict] names. {advice}")
    outcome = _labels(table[settings.outcome].sort_index())
    known = outcome.dropna()
    where = f"The outcome {settings.outcome!r} in {source}"
    _check_values(outcome, max(MIN_PER_VALUE, settings.folds), where)
    case, control = _order_values(known, settings.positive, where)
    baseline = table.loc[known.index, list(settings.covariates)]
    columns = [_code_covariate(baseline[name], source) for name in settings.covariates]
    covariates = pd.concat([baseline[[]], *columns], axis=1)
    is_case = (known == case).to_numpy(bool)
    return Clinical(
        tuple(known.index), is_case, case, control, covariates, _notes(outcome, baseline)
    )


def note_missing_maps(ids: Sequence[str], having: Mapping[str, Container[str]]) -> tuple[str, ...]:
    """Say who lacks which contrast, and refuse a contrast that most people lack."""
    notes = []
    for contrast, people in having.items():
        lacking = pd.Index([person for person in ids if person not in people])
        if 2 * len(lacking) > len(ids):
            raise InputError(
                f"{len(lacking)} of {len(ids)} participants have no {contrast} map: "
                f"{_list_some(lacking)}. Leave it out of predict.categorical and "
                "predict.model_based, or supply the maps."
            )
        if len(lacking):
            notes.append(f"There is no {contrast} map for {_list_some(lacking)}. {_STAND_IN}")
    return tuple(notes)


def _list_some(names: "pd.Index[str]") -> str:
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return ", ".join(map(str, names[:5])) + more


def _labels(column: "pd.Series[str]") -> "pd.Series[str]":
    """Text in which 1 and 1.0, or Yes and yes, are one value, spelt as most rows spell it."""
    known = column.dropna().astype(object)
    text = known.map(lambda cell: f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip())
    text = text[text != ""]
    spelling = {label.casefold(): label for label in text.value_counts().index[::-1]}
    return text.map(lambda label: spelling[label.casefold()]).reindex(column.index)


def _check_values(outcome: "pd.Series[str]", needed: int, where: str) -> None:
    counts = outcome.value_counts()
    found = _list_some(pd.Index([f"{value!r} ({count})" for value, count in counts.items()]))
    if len(counts) > 2:
        rarest = outcome.index[outcome == counts.index[-1]]
        raise InputError(
            f"{where} has {len(counts)} values: {found}. It needs exactly two. Recode it, or "
            f"write n/a for people to leave out. {counts.index[-1]!r} is at {_list_some(rarest)}."
        )
    if len(counts) < 2 or counts.min() < needed:
        raise InputError(
            f"{where} has too few cases. Of {len(outcome)} included participants, "
            f"{outcome.isna().sum()} have no value; the rest have {found or 'none'}. Prediction "
            f"needs two values with at least {needed} participants each. Add participants, or "
            "choose another outcome."
        )


def _order_values(outcome: "pd.Series[str]", positive: str | None, where: str) -> tuple[str, str]:
    """The value that counts as a case, then the other."""
    counts = outcome.value_counts()
    values = sorted(map(str, counts.index))
    numbers = pd.to_numeric(pd.Series([*values, positive]), errors="coerce")
    if positive is not None:
        is_case = [
            value.casefold() == positive.strip().casefold() or number == numbers[2]
            for value, number in zip(values, numbers[:2], strict=True)
        ]
        if not any(is_case):
            raise InputError(
                f"{where} has no value {positive!r} (predict.positive). {suggest(positive, values)}"
            )
        first_is_case = is_case[0]
    elif numbers[:2].notna().all():
        first_is_case = numbers[0] > numbers[1]
    else:
        first, second = ((value.casefold() in _MEANS_ABSENT, counts[value]) for value in values)
        first_is_case = first < second
    return (values[0], values[1]) if first_is_case else (values[1], values[0])


def _code_covariate(column: "pd.Series[str]", source: str) -> pd.DataFrame:
    where = f"The covariate {column.name!r} in {source}"
    if column.nunique() < 2:
        raise InputError(f"{where} does not vary. Remove it from predict.covariates.")
    if 2 * column.isna().sum() > len(column):  # the forests would learn who has a value
        raise InputError(
            f"{where} is missing for {column.isna().sum()} of {len(column)} participants. "
            "Fill it in, or remove it from predict.covariates."
        )
    if pd.api.types.is_numeric_dtype(column):
        numbers = column.astype(float)
        if len(infinite := numbers.index[np.isinf(numbers)]):
            raise InputError(f"{where} is infinite for {_list_some(infinite)}. Correct it.")
        return numbers.to_frame()
    labels = _labels(column)
    if labels.nunique() > MAX_COVARIATE_LEVELS:
        raise InputError(
            f"{where} is text with {labels.nunique()} different values, and the limit is "
            f"{MAX_COVARIATE_LEVELS}. Write it as numbers, or merge values."
        )
    levels = pd.get_dummies(labels, prefix=str(column.name), prefix_sep="=", dtype=float)
    levels.loc[labels.isna()] = np.nan
    return levels.iloc[:, 1:]


def _notes(outcome: "pd.Series[str]", baseline: pd.DataFrame) -> tuple[str, ...]:
    notes = []
    if len(lost := outcome.index[outcome.isna()]):
        notes.append(
            f"The outcome {outcome.name!r} is missing for {len(lost)} of {len(outcome)} "
            f"participants, who are left out of the prediction: {_list_some(lost)}."
        )
    for name, column in baseline.items():
        if len(lacking := column.index[column.isna()]):
            notes.append(
                f"The covariate {name!r} is missing for {_list_some(lacking)}. {_STAND_IN}"
            )
    return tuple(notes)
