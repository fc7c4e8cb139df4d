"""A user's own learner: a function from one sequence of trials to named columns."""

import runpy
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.errors import InputError

Learner = Callable[[pd.DataFrame], Any]

_SIGNATURE = "learn(trials) must return a dict of named columns, each with one number per trial."


def plugin_columns(file: str, trials: pd.DataFrame, sequence: NDArray[np.intp]) -> pd.DataFrame:
    """What `learn` in a Python file returns for each sequence, with the rows of `trials`."""
    learn = _load(file)
    parts = []
    for _, rows in trials.reset_index(drop=True).groupby(sequence):
        with _blame(file):
            returned = learn(rows.reset_index(drop=True))
        parts.append(_as_columns(file, returned, rows.index))
    if not parts:
        return pd.DataFrame(index=trials.index)
    columns = pd.concat(parts).sort_index().set_axis(trials.index)
    _check_values(
        file, columns, taken={*trials.columns, "spe", "upe", "group", "session", "included"}
    )
    return columns


def _load(file: str) -> Learner:
    with _blame(file):
        learn: Learner | None = runpy.run_path(file).get("learn")
    if not callable(learn):
        raise InputError(f"{file} (learner.plugin) has no function learn. {_SIGNATURE}")
    return learn


@contextmanager
def _blame(file: str) -> Iterator[None]:
    """Report an error in the user's code as bad input, with its line."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == file]
        raise InputError(
            f"{file}{''.join(lines[-1:])}: {type(error).__name__}: {error}. "
            "Fix that file, or change learner.plugin."
        ) from error


def _as_columns(file: str, returned: Any, index: pd.Index) -> pd.DataFrame:
    try:
        columns = {str(name): np.asarray(values, float) for name, values in returned.items()}
        return pd.DataFrame(columns, index=index)
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{file} (learner.plugin): {error}. {_SIGNATURE}") from error


def _check_values(file: str, columns: pd.DataFrame, taken: set[str]) -> None:
    for name, values in columns.items():
        if name in taken:
            problem = "is taken. Rename it"
        elif np.isinf(values).any():
            problem = "has infinite values. Return NaN where there is no value"
        elif name == "p_stop" and not values.between(0, 1).all():
            problem = "is not a probability on every trial. Keep it from 0 to 1, or rename it"
        elif name == "expected_ssd" and values.isna().any():
            problem = "has missing values. Give it on every trial, or rename it"
        else:
            continue
        raise InputError(f"{file} (learner.plugin): the column {name!r} {problem}.")
