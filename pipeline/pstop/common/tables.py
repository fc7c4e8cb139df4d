"""Reading text tables as people and spreadsheets save them."""

import csv
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from pstop.common.files import require_content
from pstop.errors import InputError, suggest

MAX_MEGABYTES = 200
MAX_ROWS = 200_000
MAX_CELLS = 3_000_000  # in the columns that are read
MAX_LINE_LENGTH = 1_000_000
_MAX_TITLE_ROWS = 30

MISSING = frozenset({"", "n/a", "na", "nan", "#n/a", "<na>"})
# These can be real labels, so they mean "missing" only where a number is expected.
_NO_NUMBER = MISSING | {"none", "null", "#null!", "-", "--", ".", "[]"}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

NameTest = Callable[[str], bool]


@lru_cache(maxsize=8192)
def fold(name: str) -> str:
    """A name without its case, spaces and punctuation.

    >>> fold("Trial Type") == fold("trial_type")
    True
    """
    return re.sub(r"[\W_]+", "", name.casefold())


def is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING


def parse_number(cell: str) -> float | None:
    """A cell's value, with a decimal point or comma: NaN if it is missing, None if it is text."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if _NUMBER.fullmatch(cell):
        value = float(cell.replace(",", "."))
        return value if math.isfinite(value) else None
    return math.nan if cell.casefold() in _NO_NUMBER else None


def find_ambiguous_number(cells: Sequence[str], decimal_commas: Callable[[], bool]) -> str | None:
    """A cell such as `1,234` whose mark may group thousands, if nothing else settles it."""
    marked = [cell for cell in cells if "," in cell or "." in cell]
    commas = [cell for cell in marked if "," in cell]
    if commas and all(map(_MAYBE_THOUSANDS.fullmatch, commas)):
        return commas[0] if len(commas) < len(marked) or not decimal_commas() else None
    points = [cell for cell in marked if "." in cell]
    if points and all(map(_MAYBE_THOUSANDS.fullmatch, points)) and decimal_commas():
        return points[0]
    return None


def has_decimal_comma(cell: str) -> bool:
    return "," in cell and bool(_NUMBER.fullmatch(cell)) and not _MAYBE_THOUSANDS.fullmatch(cell)


@dataclass(frozen=True)
class Table:
    """A table's cells as trimmed text, and the line of the file that each row came from."""

    path: Path
    columns: dict[str, list[str]]
    lines: list[int]

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}"

    def take(self, rows: Sequence[int]) -> "Table":
        columns = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        return Table(self.path, columns, [self.lines[row] for row in rows])

    def find(self, name: str) -> str | None:
        """The column of this name, or else the only one that differs in case or spacing."""
        if name in self.columns:
            return name
        alike = [column for column in self.columns if fold(column) == fold(name)]
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str, setting: str) -> str:
        if column := self.find(name):
            return column
        raise InputError(
            f"{self.path} has no column {name!r}, which {setting} names. "
            + suggest(name, self.columns)
        )

    def numbers(self, column: str) -> list[float]:
        """A column's values, with NaN where they are missing."""
        cells = self.columns[column]
        values = {cell: parse_number(cell) for cell in dict.fromkeys(cells)}
        numbers = {cell: value for cell, value in values.items() if value is not None}
        if len(numbers) < len(values):
            text = next(cell for cell in values if cell not in numbers)
            raise InputError(
                f"{self.where(cells.index(text))}: {column} is {text[:60]!r}, which is not a "
                "number. Write a plain number, or n/a."
            )
        if unclear := find_ambiguous_number(list(numbers), lambda: self._has_decimal_commas):
            raise InputError(
                f"{self.where(cells.index(unclear))}: {column} is {unclear!r}, where the mark may "
                "be a decimal or group thousands. Use decimal points and no thousands separators."
            )
        return [numbers[cell] for cell in cells]

    @cached_property
    def _has_decimal_commas(self) -> bool:
        return any(map(has_decimal_comma, chain.from_iterable(self.columns.values())))


def read_table(
    path: Path, is_key: NameTest, expected: str, wanted: NameTest | None = None
) -> Table:
    """A table whose cells are parted by tabs, semicolons or commas.

    The header is the first line with a name that passes `is_key`, and `expected` describes such
    a name to the user. Blank rows are skipped. With `wanted`, only those columns are kept.
    """
    require_content(path)
    if path.stat().st_size > MAX_MEGABYTES * 1e6:
        raise _too_large(path, f"{MAX_MEGABYTES} MB")
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = _bounded_lines(path, file)
            header_line, delimiter, names = _find_header(path, lines, is_key, expected)
            rows = _split_rows(path, lines, delimiter, header_line)
            return _collect(path, names, rows, wanted)
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text. Save it again as tab-separated text with UTF-8 encoding."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _too_large(path: Path, limit: str) -> InputError:
    return InputError(
        f"{path} is past the limit of {limit} for a table. "
        "Check that it is the right file, and remove the rows or columns that are not needed."
    )


def _bounded_lines(path: Path, file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_LINE_LENGTH + 1):
        if len(line) > MAX_LINE_LENGTH:
            raise _too_large(path, f"{MAX_LINE_LENGTH:,} characters a line")
        yield line


def _find_header(
    path: Path, lines: Iterator[str], is_key: NameTest, expected: str
) -> tuple[int, str, list[str]]:
    first = ""
    for number, line in enumerate(islice(lines, _MAX_TITLE_ROWS), start=1):
        first = first or line.strip()
        for delimiter in sorted("\t;,", key=line.count, reverse=True):
            names = [name.strip().strip('"').strip() for name in line.split(delimiter)]
            if any(map(is_key, names)):
                _, names = next(_split_rows(path, iter([line]), delimiter, number - 1))
                return number, delimiter, [name.strip() for name in names]
    if first.startswith("/annex/objects/"):
        raise InputError(f"{path} is a placeholder without content. Fetch it with `datalad get`.")
    found = f"It begins with {first[:100]!r}" if first else "It is empty"
    raise InputError(
        f"{path} has no header row with {expected}. {found}. "
        "Save it as UTF-8 text with the column names on the first line, parted by tabs."
    )


def _split_rows(
    path: Path, lines: Iterator[str], delimiter: str, number: int
) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the number of its first line."""
    for line in lines:
        number = first = number + 1
        if number > 10 * MAX_ROWS:
            raise _too_large(path, f"{MAX_ROWS:,} rows")
        if '"' in line:
            row, n_lines = _split_quoted(f"{path}, line {number}", chain([line], lines), delimiter)
            number += n_lines - 1
        else:
            row = line.split(delimiter)
        if any(map(str.strip, row)):
            yield first, row


def _split_quoted(where: str, lines: Iterator[str], delimiter: str) -> tuple[list[str], int]:
    """The next row, and how many lines it took: a quoted cell may hold line breaks."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    unclosed = InputError(f"{where}: a quotation mark is not closed. Remove it.")
    try:
        row = next(reader)
    except csv.Error:
        raise unclosed from None
    if reader.line_num > 1 and any(cell.count(delimiter) >= len(row) - 1 for cell in row):
        raise unclosed
    return row, reader.line_num


def _collect(
    path: Path, names: list[str], rows: Iterator[tuple[int, list[str]]], wanted: NameTest | None
) -> Table:
    width = max(index for index, name in enumerate(names) if name) + 1
    kept = [index for index, name in enumerate(names) if name and (not wanted or wanted(name))]
    counts = Counter(names[index] for index in kept)
    if twice := [name for name, count in counts.items() if count > 1]:
        raise InputError(f"{path} has two columns named {twice[0]!r}. Rename one.")
    most_rows = min(MAX_ROWS, MAX_CELLS // max(len(kept), 1))
    lines: list[int] = []
    cells: list[str] = []
    for line, row in rows:
        if len(row) != width and (len(row) < width or any(map(str.strip, row[width:]))):
            raise InputError(
                f"{path}, line {line}: {len(row)} cell(s) under {width} column names, starting "
                f"with {row[0][:40]!r}. Give each row one cell per column (n/a if it is empty), "
                "and remove notes and totals."
            )
        if len(lines) == most_rows:
            raise _too_large(path, f"{MAX_ROWS:,} rows or {MAX_CELLS:,} cells")
        lines.append(line)
        cells += map(str.strip, map(row.__getitem__, kept))
    return Table(path, {name: cells[i :: len(kept)] for i, name in enumerate(counts)}, lines)
