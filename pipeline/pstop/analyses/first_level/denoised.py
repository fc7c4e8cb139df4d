"""Runs whose series were denoised already, as regional series are."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pstop.analyses.first_level.maths.design import RunFrame
from pstop.analyses.first_level.maths.passband import (
    band_with_signal,
    filter_mismatch,
    filtered_frame,
    passband,
    unknown_passband,
)
from pstop.common.arrays import Flags, Floats
from pstop.common.butterworth import Butterworth
from pstop.common.tables import fold, read_table
from pstop.errors import InputError
from pstop.spaces.base import Series
from pstop.spaces.kinds import open_series
from pstop.study.metadata import read_json
from pstop.study.study import Run

UNRECORDED_FILTER = (
    "The series has been low-pass filtered, but no sidecar says how, so its empty frequencies are "
    "dropped. Effects and time courses are those of the filtered signal; add SoftwareFilters to "
    "the sidecar to undo that."
)
_LEAST_FILLED = 0.6  # the share of a series that its trials must reach into
_ALL_VOLUMES = (
    "Events can be placed only in a series that has every volume of the scan. Make it again with "
    "no dummy volumes dropped, and with censored volumes interpolated or none censored."
)


def as_filtered(
    series: Series, frame: RunFrame, filter_: Butterworth | None
) -> tuple[Series, RunFrame]:
    """The series and its frame as they are fitted. A filter that the data belie is refused."""
    frame = replace(frame, has_baseline=series.space.has_baseline)
    if frame.has_baseline:
        if filter_:
            raise InputError(
                f"{series.name} is an image. A filter applies to regional series only."
            )
        return series, frame
    values = np.array(list(series.volumes()))
    covered = values[:, series.space.has_signal(values[0])]
    if fault := filter_mismatch(covered, filter_, frame.repetition_time):
        raise InputError(
            f"{series.name} {fault}. The design must get the same filter as the data, so correct "
            "its SoftwareFilters or RepetitionTime."
        )
    if filter_:
        band = passband(filter_, series.n_volumes, frame.repetition_time)
    elif cut := band_with_signal(covered, frame.repetition_time):
        band = unknown_passband(cut, series.n_volumes, frame.repetition_time)
    else:
        return series, frame
    samples = band.of_filtered @ values
    reduced = replace(series, n_volumes=len(samples), volumes=lambda: iter(samples))
    return reduced, filtered_frame(frame, band)


def require_whole_scan(run: Run, series: Series, frame: RunFrame, onsets: Floats) -> None:
    """Refuse a series that does not match its raw image, its sidecars or its events."""
    _require_stated_length(run, series)
    if n_raw := _raw_length(run):
        if n_raw != series.n_volumes:
            raise _wrong_length(series, run.raw, n_raw)
        return
    end, last = frame.times[-1] + frame.repetition_time, onsets.max()
    if not _LEAST_FILLED * end <= last <= end:
        raise InputError(
            f"{series.name} ends at {end:g} s, after {series.n_volumes} volumes, and the last "
            f"trial of {run.events} is at {last:g} s. {_ALL_VOLUMES} Otherwise check "
            "RepetitionTime and the events, or list the participant under exclude.participants."
        )


def read_outliers(path: Path, series: Series) -> Flags:
    """The volumes that XCP-D censored, and filled in by interpolation."""
    name = "framewise_displacement"
    table = read_table(path, lambda cell: fold(cell) == fold(name), f"a {name} column")
    if len(table) != series.n_volumes:
        raise _wrong_length(series, path, len(table))
    return np.asarray(np.array(table.numbers(table.require(name, "XCP-D"))) > 0)


def _raw_length(run: Run) -> int | None:
    """Raw images are often absent, or placeholders."""
    try:
        return open_series(run.raw).n_volumes if run.raw else None
    except InputError:
        return None


def _require_stated_length(run: Run, series: Series) -> None:
    for path in run.sidecars:
        n_stated = read_json(path).get("NumberOfVolumes", series.n_volumes)
        if path.name.endswith("timeseries.json") and n_stated != series.n_volumes:
            raise _wrong_length(series, path, n_stated)


def _wrong_length(series: Series, witness: Path | None, n_volumes: object) -> InputError:
    return InputError(
        f"{series.name} has {series.n_volumes} volumes, where {witness} has {n_volumes}. "
        + _ALL_VOLUMES
    )
