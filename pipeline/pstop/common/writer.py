"""The one way in which files reach an output folder."""

from __future__ import annotations

import csv
import glob
import io
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from pstop.common.spreadsheet import ESCAPE, ESCAPE_KEY, escaped

if TYPE_CHECKING:
    import pandas as pd

# The file, its temporary name, and its content in pieces.
Announce = Callable[[Path, Path, Iterable[bytes]], None]

_PIECE_BYTES = 2**24
_PIECE_ROWS = 50_000


class Writer:
    """Writes each file whole or not at all, and remembers what it wrote. Safe across threads.

    `announce` hears of each file before any of it is on disk, so that whatever a killed job leaves
    behind can be found again.
    """

    def __init__(self, announce: Announce | None = None) -> None:
        self.written: list[Path] = []
        self._announce = announce

    def write_bytes(self, path: Path, content: bytes) -> None:
        with self._partial(path, content) as partial:
            partial.write_bytes(content)

    def _write_pieces(self, path: Path, pieces: Iterator[bytes]) -> None:
        """Content too large to hold at once is announced as empty, and again when it is known."""
        first, second = next(pieces), next(pieces, None)
        if second is None:
            self.write_bytes(path, first)
            return
        with self._partial(path, b"") as partial:
            with partial.open("wb") as file:
                file.writelines(chain([first, second], pieces))
            if self._announce:
                self._announce(path, partial, read_pieces(partial))

    @contextmanager
    def _partial(self, path: Path, content: bytes) -> Iterator[Path]:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name[:40]}.{os.urandom(8).hex()}.partial")
        if self._announce:
            self._announce(path, partial, [content])
        try:
            yield partial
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

    def write_table(
        self, path: Path, table: pd.DataFrame, columns: Mapping[str, str], *, describe: bool = True
    ) -> None:
        """Write a TSV file, and a sidecar with the description in `columns` of each column."""
        self.write_tables(path, [table], columns, describe=describe)

    def write_tables(
        self,
        path: Path,
        parts: Iterable[pd.DataFrame],
        columns: Mapping[str, str],
        *,
        describe: bool = True,
    ) -> None:
        """The same for one or more parts with the same columns, of which one is held at a time."""
        sidecar: dict[str, dict[str, str]] = {}

        def pieces() -> Iterator[bytes]:
            for table in parts:
                for start in range(0, max(len(table), 1), _PIECE_ROWS):
                    is_first = not sidecar
                    for name in table.columns:
                        sidecar.setdefault(name, {"Description": columns[name]})
                    rows = table.iloc[start : start + _PIECE_ROWS]
                    yield _encode_rows(rows, sidecar, has_header=is_first)

        self._write_pieces(path, pieces())
        # Only the sidecar tells a reader which text was escaped.
        if describe or any(ESCAPE_KEY in facts for facts in sidecar.values()):
            self.write_json(path.with_suffix(".json"), sidecar)


def _encode_rows(
    table: pd.DataFrame, sidecar: dict[str, dict[str, str]], *, has_header: bool
) -> bytes:
    """Columns whose text had to be escaped are marked in `sidecar`."""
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
    if has_header:
        rows.writerow(names)
    for row in cells.tolist():
        rows.writerow([f"{cell:.10g}" if isinstance(cell, float) else cell for cell in row])
    return text.getvalue().encode()


def read_pieces(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while piece := file.read(_PIECE_BYTES):
            yield piece


def remove_partials(path: Path) -> None:
    """Remove what killed writers of this file left. No writer may be at work on it."""
    for partial in path.parent.glob(f".{glob.escape(path.name[:40])}.*.partial"):
        partial.unlink(missing_ok=True)


def encode_json(content: object) -> bytes:
    return (json.dumps(content, indent=2, allow_nan=False) + "\n").encode()
