"""The one way in which files reach an output folder."""

from __future__ import annotations

import csv
import glob
import io
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from pstop.common.spreadsheet import ESCAPE, ESCAPE_KEY, escaped

if TYPE_CHECKING:
    import pandas as pd

Announce = Callable[[Path, Path, bytes], None]  # the file, its temporary name, its content


class Writer:
    """Writes each file whole or not at all, and remembers what it wrote. Safe across threads.

    `announce` hears of each file before any of it is on disk, so that whatever a killed job leaves
    behind can be found again.
    """

    def __init__(self, announce: Announce | None = None) -> None:
        self.written: list[Path] = []
        self._announce = announce

    def write_bytes(self, path: Path, content: bytes) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name[:40]}.{os.urandom(8).hex()}.partial")
        if self._announce:
            self._announce(path, partial, content)
        try:
            partial.write_bytes(content)
            self._finish(partial, path)
        except BaseException:
            partial.unlink(missing_ok=True)
            raise
        self.written.append(path)

    def _finish(self, partial: Path, path: Path) -> None:
        partial.replace(path)

    def write_text(self, path: Path, text: str) -> None:
        self.write_bytes(path, text.encode())

    def write_json(self, path: Path, content: object) -> None:
        self.write_bytes(path, encode_json(content))

    def write_table(self, path: Path, table: pd.DataFrame, columns: Mapping[str, str]) -> None:
        """Write a TSV file, and a sidecar with the description in `columns` of each column."""
        sidecar = {name: {"Description": columns[name]} for name in table.columns}
        names, cells = list(table.columns), table.astype(object).to_numpy(copy=True, na_value="n/a")
        for index, (name, dtype) in enumerate(zip(table.columns, table.dtypes, strict=True)):
            distinct = {name, *cells[:, index]} if dtype.kind == "O" else {name}
            texts = (cell for cell in distinct if isinstance(cell, str))
            if safe := {text: escaped(text) for text in texts if escaped(text) != text}:
                names[index] = safe.get(name, name)
                cells[:, index] = [safe.get(cell, cell) for cell in cells[:, index]]
                sidecar[name][ESCAPE_KEY] = ESCAPE
        # pandas' own float_format takes several times as long, which shows in a small fit.
        text = io.StringIO()
        rows = csv.writer(text, delimiter="\t", lineterminator="\n")
        rows.writerow(names)
        for row in cells.tolist():
            rows.writerow([f"{cell:.10g}" if isinstance(cell, float) else cell for cell in row])
        self.write_text(path, text.getvalue())
        self.write_json(path.with_suffix(".json"), sidecar)


def remove_partials(path: Path) -> None:
    """Remove what killed writers of this file left. No writer may be at work on it."""
    for partial in path.parent.glob(f".{glob.escape(path.name[:40])}.*.partial"):
        partial.unlink(missing_ok=True)


def encode_json(content: object) -> bytes:
    return (json.dumps(content, indent=2, allow_nan=False) + "\n").encode()
