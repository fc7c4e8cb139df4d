"""Reading back what pstop wrote."""

import csv
import json
from collections.abc import Collection, Iterable, Sequence
from io import BytesIO, StringIO
from itertools import chain, groupby
from pathlib import Path

import pandas as pd

from pstop.common.spreadsheet import ESCAPE, ESCAPE_KEY, escaped, unescaped

_LABEL_COLUMNS = (
    "participant_id", "session", "run", "group", "outcome", "contrast", "term", "roi", "label",
    "reason", "signature_groups",
)  # fmt: skip


def read_result(path: Path, text_columns: Iterable[str] = ()) -> pd.DataFrame:
    """One of pstop's tables. Labels stay text, so that `01`, `1` and `NA` stay distinct."""
    return _restored(path, path.read_bytes(), text_columns)


def read_rows(path: Path, column: str, labels: Collection[str]) -> pd.DataFrame:
    """The rows with one of `labels` in `column`, of a table that may be too large to hold."""
    spellings = {*labels, *map(escaped, labels)}
    kept = StringIO()
    with path.open(encoding="utf-8", newline="") as file:
        rows = csv.reader(file, delimiter="\t")
        header = next(rows)
        place = header.index(column)
        wanted = (row for row in rows if row[place] in spellings)
        csv.writer(kept, delimiter="\t").writerows(chain([header], wanted))
    return _restored(path, kept.getvalue().encode(), ())


def _restored(path: Path, content: bytes, text_columns: Iterable[str]) -> pd.DataFrame:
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
