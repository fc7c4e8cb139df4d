"""Reading back what pstop wrote."""

import json
from collections.abc import Iterable, Sequence
from io import BytesIO
from itertools import groupby
from pathlib import Path

import pandas as pd

from pstop.common.spreadsheet import ESCAPE, ESCAPE_KEY, escaped, unescaped

_LABEL_COLUMNS = (
    "participant_id", "session", "run", "group", "outcome", "contrast", "term", "roi", "label",
    "reason",
)  # fmt: skip


def read_result(path: Path, text_columns: Iterable[str] = ()) -> pd.DataFrame:
    """One of pstop's tables. Labels stay text, so that `01`, `1` and `NA` stay distinct."""
    content = path.read_bytes()
    table = _parse(content, text_columns)
    sidecar = path.with_suffix(".json")
    if ESCAPE.encode() in content and sidecar.exists():
        described = json.loads(sidecar.read_bytes())
        # Only the sidecar can tell: an apostrophe in a format 1 table is the user's own.
        marked = {name for name, facts in described.items() if ESCAPE_KEY in facts}
        table = table.rename(columns={escaped(name): name for name in marked})
        for name in marked.intersection(table.select_dtypes("str")):
            table[name] = table[name].map(unescaped, na_action="ignore").astype("str")
    return table


def read_stacked(paths: Sequence[Path]) -> pd.DataFrame:
    """Tables of numbers and plain labels as one, indexed by each row's place in `paths`.

    Thousands of small tables are parsed far sooner together than one by one.
    """
    contents = (path.read_bytes().splitlines() for path in paths)
    parts = []
    for header, alike in groupby(enumerate(contents), key=lambda item: item[1][0]):
        rows = (b"%d\t%b" % (place, line) for place, lines in alike for line in lines[1:])
        parts.append(_parse(b"\n".join([b"#\t" + header, *rows])).set_index("#"))
    return pd.concat([part for part in parts if len(part)] or parts)


def _parse(content: bytes, text_columns: Iterable[str] = ()) -> pd.DataFrame:
    dtypes = dict.fromkeys([*_LABEL_COLUMNS, *text_columns], "str")
    return pd.read_csv(
        BytesIO(content), sep="\t", na_values=["n/a"], keep_default_na=False, dtype=dtypes
    )
