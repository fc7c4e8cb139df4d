"""The error of a mean over participants, where only their blocks are independent."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def number_blocks(people: pd.Index, blocks: pd.Series | None) -> NDArray[np.intp]:
    """Each person's block, from `blocks` by participant_id. Without it, everyone is their own."""
    return pd.factorize(people if blocks is None else blocks.loc[people.astype("str")])[0]


def standard_errors(values: pd.DataFrame, blocks: NDArray[np.intp]) -> pd.Series:
    """Of each column's mean (CR2), from a row for each person.

    For blocks of one size, that is the usual standard error of their means.

    >>> standard_errors(pd.DataFrame({"y": [0, 2, 5, 5]}), np.array([0, 0, 1, 1])).tolist()
    [2.0]
    """
    departures, n = (values - values.mean()).groupby(blocks), values.count()
    left = 1 - departures.count() / n
    squares = (departures.sum() ** 2 / left).sum(skipna=False)
    return (squares**0.5 / n).where((left > 0).all() & (n > 1))
