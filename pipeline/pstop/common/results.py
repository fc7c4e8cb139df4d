"""Reading back what pstop wrote."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

_LABEL_COLUMNS = (
    "participant_id", "session", "run", "group", "outcome", "contrast", "term", "roi", "label",
    "reason",
)  # fmt: skip


def read_result(path: Path, text_columns: Iterable[str] = ()) -> pd.DataFrame:
    """One of pstop's tables. Labels stay text, so that `01`, `1` and `NA` stay distinct."""
    dtypes = dict.fromkeys([*_LABEL_COLUMNS, *text_columns], "str")
    return pd.read_csv(path, sep="\t", na_values=["n/a"], keep_default_na=False, dtype=dtypes)
