"""The space of regional series."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from pstop.analyses.rois.settings import RoiSettings
from pstop.common.arrays import Flags, Floats, Singles
from pstop.errors import InputError
from pstop.spaces.base import Indices, Map, Neighbours, Roi, Series, Source, Space
from pstop.spaces.intents import Intent
from pstop.spaces.regions import files


@dataclass(frozen=True, eq=False)
class Regions(Space):
    """Named regions, with no position, size or neighbour. Their order in a file does not matter."""

    element = "region"
    has_baseline = False
    is_continuous = False

    names: tuple[str, ...]
    name: str | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.names),)

    def __str__(self) -> str:
        return f"{len(self.names):,} regions, from {min(self.names)} to {max(self.names)}"

    @classmethod
    def accepts(cls, source: Source) -> bool:
        if isinstance(source, str | Path):
            return str(source).lower().endswith((".tsv", ".csv", ".ptseries.nii"))
        return isinstance(source, pd.DataFrame | pd.Series)

    @classmethod
    def open_series(cls, source: Source) -> Series:
        what = str(source) if isinstance(source, str | Path) else "The regional series"
        names, values = files.read_series(source, what)
        if not (varies := np.ptp(values, axis=0) > 0).any():
            raise InputError(f"{what} has no region whose signal varies. Make it again.")
        values = np.where(varies, values - values.mean(axis=0), np.nan)
        return Series(what, cls(names), len(values), lambda: iter(values))

    @classmethod
    def of_map(cls, source: Source, what: str, name: str | None) -> "Regions":
        return cls(files.read_map(source, what)[0], name)

    def require_same(self, other: Space, what: str) -> None:
        theirs = other.names if isinstance(other, Regions) else ()
        if odd := set(self.names).symmetric_difference(theirs):
            raise InputError(
                f"{what} has other regions than the rest: {min(odd)!r} is "
                f"{'extra' if min(odd) in theirs else 'missing'}. Use one atlas for everyone, "
                "with a column of n/a for a region without coverage."
            )

    def adopt(self, series: Series) -> Series:
        self.require_same(series.space, series.name)
        assert isinstance(series.space, Regions)
        order = self._places_in(series.space.names)
        return replace(series, space=self, volumes=lambda: (row[order] for row in series.volumes()))

    def read_map(self, source: Source, what: str | None = None) -> Map:
        what = what or str(source)
        if not self.accepts(source):
            raise InputError(f"{what} is not a table of regions, as the other maps are.")
        names, values = files.read_map(source, what)
        self.require_same(Regions(names), what)
        return values[self._places_in(names)].astype(np.float32)

    def encode_map(self, values: Map) -> bytes:
        return files.encode_maps(self.names, {"value": values})

    def encode_stack(self, names: Sequence[str], maps: Iterable[Map], intent: Intent) -> bytes:
        return files.encode_maps(self.names, dict(zip(names, maps, strict=True)))

    def read_stack(self, path: Path, places: Sequence[int]) -> list[Map]:
        names, values = files.read_maps(path, str(path))
        self.require_same(Regions(names), str(path))
        return list(values[list(places)][:, self._places_in(names)].astype(np.float32))

    def as_image(self, values: Map) -> "pd.Series[Any]":
        return pd.Series(values, pd.Index(self.names, name="roi"))

    def has_signal(self, volume: Map) -> Flags:
        return np.asarray(np.isfinite(volume))

    def smoother(self, mask: Flags, fwhm: float) -> Callable[[Map], Singles]:
        return lambda volume: volume[mask].astype(np.float32)

    def blocks(self, members: Indices) -> Indices:
        return np.asarray(np.argsort(np.argsort(self.names))[members])

    @property
    def unit_volume(self) -> None:
        return None

    def neighbours(self, mask: Flags, connectivity: str) -> Neighbours:
        return np.empty((np.count_nonzero(mask), 0), np.int32)

    def positions(self, members: Indices) -> Floats:
        return np.full((len(members), 3), np.nan)

    @property
    def label_source(self) -> str:
        return "the series' column names"

    def labels(self, members: Indices, positions: Floats) -> list[str | None]:
        return [self.names[member] for member in members]

    def default_rois(self) -> list[Roi]:
        definition = "a column of the regional series"
        return [Roi(name, definition, np.array([at])) for at, name in enumerate(self.names)]

    def read_rois(self, settings: Mapping[str, RoiSettings]) -> list[Roi]:
        for name in settings:
            _refuse_place(f"rois.{name}")
        return self.default_rois()

    def read_mask(self, path: Path, key: str) -> Flags:
        _refuse_place(key)

    def _places_in(self, names: tuple[str, ...]) -> Indices:
        places = {name: place for place, name in enumerate(names)}
        return np.array([places[name] for name in self.names])


def _refuse_place(key: str) -> NoReturn:
    raise InputError(
        f"{key} names a place in the brain, and regional series have no coordinates. Remove it: "
        "each column is an ROI already."
    )
