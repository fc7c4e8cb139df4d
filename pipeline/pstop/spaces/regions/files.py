"""Reading regional series and maps: tables, parcellated CIFTI files, and pandas objects."""

import csv
import hashlib
import io
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pstop.common.arrays import Floats
from pstop.common.files import require_content
from pstop.common.spreadsheet import escaped, unescaped
from pstop.common.tables import fold, parse_number, read_table
from pstop.errors import InputError

MAX_REGIONS = 2000
MAX_VOLUMES = 5000
_MAX_TITLE_ROWS = 30

Named = tuple[tuple[str, ...], Floats]  # the regions, and values with regions on the last axis


def read_series(source: Any, what: str) -> Named:
    """Values as (volumes, regions). A region without coverage is NaN throughout."""
    if not isinstance(source, str | Path):
        names, values = _from_pandas(source, what, n_axes=2)
    elif str(source).endswith(".nii"):
        names, values = _read_parcellated(Path(source))
    else:
        names, values = _read_columns(Path(source))
    if len(names) > MAX_REGIONS or not 2 <= len(values) <= MAX_VOLUMES:
        raise InputError(
            f"{what} has {len(values):,} rows and {len(names):,} columns. Give a row for each of "
            f"up to {MAX_VOLUMES:,} volumes, and a column for up to {MAX_REGIONS:,} regions."
        )
    is_known = np.isfinite(values)
    if len(gaps := np.argwhere(~is_known & is_known.any(axis=0))):
        volume, region = gaps[0]
        raise InputError(
            f"{what}: {names[region]} has no value in volume {volume + 1}, and has some in others. "
            "Give every volume, with censored ones interpolated, or n/a for the whole region."
        )
    return names, values


def read_map(source: Any, what: str) -> Named:
    if not isinstance(source, str | Path):
        return _from_pandas(source, what, n_axes=1)
    names, values = read_maps(Path(source), what)
    if len(values) > 1:
        raise InputError(f"{what} holds {len(values)} maps. Give columns roi and value alone.")
    return names, values[0]


def read_maps(path: Path, what: str) -> Named:
    """Values as (maps, regions), from a column `roi` and a column for each map."""
    require_content(path)
    try:
        with path.open(encoding="utf-8", newline="") as file:
            header, *rows = csv.reader(file, delimiter="\t")
        if header[:1] == ["roi"] and rows and all(len(row) == len(header) > 1 for row in rows):
            names = tuple(unescaped(row[0]) for row in rows)
            return names, np.array([row[1:] for row in rows], float).T
    except (OSError, ValueError, csv.Error):
        pass
    raise InputError(f"{what} is not a map of regions, with columns roi and value. Make it again.")


def encode_maps(names: tuple[str, ...], maps: Mapping[str, NDArray[Any]]) -> bytes:
    text = io.StringIO()
    columns = (map("{:z.9g}".format, values.astype(float).tolist()) for values in maps.values())
    rows = zip(map(escaped, names), *columns, strict=True)
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows([["roi", *maps], *rows])
    return text.getvalue().encode()


def _from_pandas(source: Any, what: str, n_axes: int) -> Named:
    if source.ndim != n_axes:
        form = "data frame with a column" if n_axes == 2 else "pandas Series with an entry"
        raise InputError(f"{what} must be a {form} for each region.")
    names = tuple(map(str, source.axes[-1]))
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{what} has two regions named {twice[0]!r}. Rename one.")
    try:
        return names, source.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise InputError(f"{what} holds text. Give numbers, and NaN for what is missing.") from None


def _read_columns(path: Path) -> Named:
    require_content(path)
    try:
        with path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    names, values = _parse_columns(path, content)
    return names, values.copy(order="K")


@lru_cache(maxsize=8)
def _parse_columns(path: Path, content: bytes) -> Named:
    """A table has no header to tell its size, so a visit's few are asked for several times."""
    table = read_table(path, _header_names(path).__contains__, "the names of the regions")
    # pandas writes its row numbers under no name, and calls them this when it reads them back.
    names = tuple(name for name in table.columns if fold(name) != "unnamed0")
    return names, np.array([table.numbers(name) for name in names]).reshape(len(names), -1).T


def _header_names(path: Path) -> set[str]:
    """The cells above the first row of numbers, whose separator counts: names can hold commas."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = [line for line in islice(file, _MAX_TITLE_ROWS) if line.strip("\t;, \n")]
    for above, line in pairwise(lines):
        separator = next((mark for mark in "\t;" if mark in line), ",")
        names, cells = (
            [cell.strip() for cell in _split(text, separator)] for text in (above, line)
        )
        if all(parse_number(cell) is not None for cell in cells):
            words = (name for name in names if name.isdecimal() or parse_number(name) is None)
            return {word.partition(separator)[0].strip() for word in words}
    # Some cell is text, and reading the table will say which.
    return {name.strip() for line in lines[:1] for name in _split(line, "\t")} - {""}


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator))


def _read_parcellated(path: Path) -> Named:
    from nibabel import filebasedimages, spatialimages, wrapstruct
    from nibabel.cifti2.cifti2 import Cifti2Image

    require_content(path)
    try:
        image = Cifti2Image.from_filename(path)
        names = tuple(map(str, image.header.get_axis(1).name))
        return names, np.asarray(image.dataobj, float)
    except (
        OSError,
        ValueError,
        filebasedimages.ImageFileError,
        spatialimages.HeaderDataError,
        wrapstruct.WrapStructError,
    ) as error:
        raise InputError(
            f"{path} is truncated or is not a parcellated CIFTI series ({error}). "
            "Copy, download or make it again."
        ) from None
