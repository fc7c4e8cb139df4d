"""Nuisance regressors and censored volumes, from fMRIPrep's confounds table."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.common.arrays import Floats
from pstop.common.display import describe
from pstop.common.tables import Table, fold, read_table
from pstop.errors import InputError
from pstop.study.metadata import read_json
from pstop.study.settings import FMRIPREP_HIGH_PASS, ConfoundSettings

Columns = dict[str, Floats]

TRANSLATIONS = ("trans_x", "trans_y", "trans_z")
ROTATIONS = ("rot_x", "rot_y", "rot_z")
_MOTION = TRANSLATIONS + ROTATIONS
_EXPANSIONS = {6: (), 12: ("_derivative1",), 24: ("_derivative1", "_power2", "_derivative1_power2")}
_HEAD_RADIUS_MM = 50
# Until it began to mix masks, fMRIPrep wrote six components, all from the combined mask.
_UNMIXED_COMPONENTS = 6
# Patterns for folded names, so that `RotX` and `rot_x` are one column.
_ALWAYS_READ = re.compile(r"(trans|rot)?[xyz](derivative1)?|framewisedisp.*|nonsteady.*|cosine\d+")
_STARTS_WITH_GAP = re.compile(r".*(derivative|dvars|framewisedisp|rmsd).*")


@dataclass(frozen=True)
class Confounds:
    """What one run's design needs besides the task."""

    regressors: pd.DataFrame  # drift included; no NaN and no constant
    censored: NDArray[np.bool_]
    framewise_displacement: Floats | None  # mm; 0 for the first volume
    notes: tuple[str, ...] = ()

    __repr__ = describe


def read_confounds(
    path: Path, settings: ConfoundSettings, *, n_volumes: int, repetition_time: float
) -> Confounds:
    """The regressors and censored volumes that `settings` ask for."""
    table = read_columns(path, settings)
    if len(table) != n_volumes:
        raise InputError(
            f"{path} has {len(table)} rows, but its image has {n_volumes} volumes. "
            "Use the confounds that fMRIPrep wrote with this image, with no row added or removed."
        )
    return confounds_of(table, settings, repetition_time)


def confounds_of(table: Table, settings: ConfoundSettings, repetition_time: float) -> Confounds:
    """The same, from a table that is already in memory."""
    if not len(table):
        raise InputError(f"{table.path} has no rows. Restore the file that fMRIPrep wrote.")
    notes: list[str] = []
    columns = _motion(table, settings) | _acompcor(table, settings, notes) | _named(table, settings)
    columns |= _drift(table, settings, columns, repetition_time, notes)
    varying = {name: values for name, values in columns.items() if np.ptp(values) > 0}
    if constant := [name for name in columns if name not in varying]:
        notes.append(f"Confounds that never change were left out: {', '.join(constant)}.")
    displacement = _framewise_displacement(table)
    return Confounds(
        pd.DataFrame(varying, index=pd.RangeIndex(len(table))),
        _censored(table, settings, displacement),
        displacement,
        tuple(notes),
    )


def count_volumes(path: Path) -> int:
    """The length of a run according to its confounds, for when there is no image."""
    return len(read_columns(path, ConfoundSettings()))


def read_columns(path: Path, settings: ConfoundSettings) -> Table:
    """The columns that `settings` may need, out of the hundreds that fMRIPrep writes."""

    def is_standard(name: str) -> bool:
        return bool(_ALWAYS_READ.fullmatch(fold(name)))

    def is_named(name: str) -> bool:
        return any(_matches(name, pattern) for pattern in settings.columns)

    def is_wanted(name: str) -> bool:
        return (
            is_standard(name) or is_named(name) or (settings.acompcor > 0 and "comp" in fold(name))
        )

    return read_table(
        path,
        lambda name: is_standard(name) or (is_named(name) and name.isidentifier()),
        "fMRIPrep's confounds, such as trans_x",
        is_wanted,
    )


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern) or ("*" not in pattern and fold(name) == fold(pattern))


def _find(table: Table, name: str) -> str | None:
    """A column under its present name, or under that of fMRIPrep 1.0."""
    return table.find(name) or table.find(name.removeprefix("trans_"))


def _numbered(table: Table, prefix: str) -> list[str]:
    return [name for name in table.columns if re.fullmatch(rf"{prefix}\d+", fold(name))]


def _values(table: Table, column: str) -> Floats:
    values = np.array(table.numbers(column))
    if _STARTS_WITH_GAP.fullmatch(fold(column)):
        values[:1] = np.nan_to_num(values[:1])
    if (gaps := np.flatnonzero(np.isnan(values))).size:
        raise InputError(
            f"{table.where(gaps[0])}: {column} is n/a. Only the first row of a derivative may be "
            "missing. Restore the file that fMRIPrep wrote, or leave this confound out."
        )
    return values


def _motion(table: Table, settings: ConfoundSettings) -> Columns:
    if settings.motion == 0:
        return {}
    if settings.motion == "rotations":
        return {name: _motion_term(table, name) for name in ROTATIONS}
    suffixes = ("", *_EXPANSIONS[settings.motion])
    return {name + end: _motion_term(table, name + end) for end in suffixes for name in _MOTION}


def _motion_term(table: Table, name: str) -> Floats:
    """A motion parameter or an expansion of one, which is computed if the file lacks it."""
    if column := _find(table, name):
        return _values(table, column)
    if name.endswith("_power2"):
        return _motion_term(table, name.removesuffix("_power2")) ** 2
    if name.endswith("_derivative1"):
        values = _motion_term(table, name.removesuffix("_derivative1"))
        return np.diff(values, prepend=values[:1])
    raise InputError(
        f"{table.path} has no motion column {name}. Use the confounds that fMRIPrep wrote, "
        "or set confounds.motion = 0."
    )


def _acompcor(table: Table, settings: ConfoundSettings, notes: list[str]) -> Columns:
    if not settings.acompcor:
        return {}
    chosen = []
    for mask in ("combined",) if settings.acompcor_mask == "combined" else ("CSF", "WM"):
        components = _components(table, mask)[: settings.acompcor]
        if not components:
            raise InputError(
                f"{table.path} has no aCompCor components from the {mask} mask. "
                "Change confounds.acompcor_mask, or set confounds.acompcor = 0."
            )
        if len(components) < settings.acompcor:
            notes.append(
                f"{settings.acompcor} aCompCor components ({mask} mask) were asked for; "
                f"the {len(components)} that exist were used."
            )
        chosen += components
    return {name: _values(table, name) for name in chosen}


def _components(table: Table, mask: str) -> list[str]:
    """The aCompCor columns from one mask, strongest first."""
    by_name = {
        "combined": _numbered(table, "acompcor"),
        "CSF": _numbered(table, "ccompcor"),
        "WM": _numbered(table, "wcompcor"),
    }
    if by_name["CSF"] or by_name["WM"]:
        return by_name[mask]
    # Before 21.0 the components of all masks share one prefix.
    names, sidecar = by_name["combined"], table.path.with_suffix(".json")
    described = read_json(sidecar) if sidecar.exists() or sidecar.is_symlink() else {}
    masks = {name: entry.get("Mask") for name, entry in described.items() if type(entry) is dict}
    if any(map(masks.get, names)):
        return [name for name in names if masks.get(name) == mask]
    if len(names) > _UNMIXED_COMPONENTS:
        raise InputError(
            f"Only {sidecar} can tell which mask each aCompCor component came from, and it is "
            "missing or does not say. Restore it, or list components under confounds.columns."
        )
    return by_name[mask]


def _named(table: Table, settings: ConfoundSettings) -> Columns:
    columns: Columns = {}
    for pattern in settings.columns:
        names = [name for name in table.columns if _matches(name, pattern)]
        # A pattern such as motion_outlier* rightly matches nothing in a run without outliers.
        if not names and not ("*" in pattern and "outlier" in pattern):
            everything = read_table(table.path, table.columns.__contains__, "confounds")
            everything.require(pattern, "confounds.columns")
        columns |= {name: _values(table, name) for name in names}
    return columns


def _drift(
    table: Table, settings: ConfoundSettings, chosen: Columns, step: float, notes: list[str]
) -> Columns:
    if settings.drift == "cosine":
        if any(fold(name).startswith("cosine") for name in chosen):
            return {}
        has_compcor = any("compcor" in fold(name) for name in chosen)
        if has_compcor and (own := _numbered(table, "cosine")):
            if settings.high_pass != FMRIPREP_HIGH_PASS:
                notes.append("CompCor needs fMRIPrep's cosines, which replace confounds.high_pass.")
            return {name: _values(table, name) for name in own}
    return drift_regressors(settings, len(table), step)


def drift_regressors(settings: ConfoundSettings, n_volumes: int, repetition_time: float) -> Columns:
    """A straight line, or the discrete cosines whose periods are no shorter than `high_pass`."""
    if settings.drift != "cosine":
        return {"linear_drift": np.linspace(-1, 1, n_volumes)} if settings.drift == "linear" else {}
    count = min(int(2 * n_volumes * repetition_time / settings.high_pass + 1e-9), n_volumes - 1)
    phase = np.pi * (np.arange(n_volumes) + 0.5) / n_volumes
    scale = np.sqrt(2 / n_volumes)
    return {f"cosine{k:02d}": scale * np.cos((k + 1) * phase) for k in range(count)}


def _framewise_displacement(table: Table) -> Floats | None:
    if column := table.find("framewise_displacement"):
        return _values(table, column)
    if not all(_find(table, name) for name in _MOTION):
        return None
    steps = np.abs([_motion_term(table, f"{name}_derivative1") for name in _MOTION])
    return np.asarray(steps[:3].sum(axis=0) + _HEAD_RADIUS_MM * steps[3:].sum(axis=0))


def _censored(
    table: Table, settings: ConfoundSettings, displacement: Floats | None
) -> NDArray[np.bool_]:
    censored = np.zeros(len(table), dtype=bool)
    if settings.censor_non_steady:
        for name in _numbered(table, "nonsteadystateoutlier"):
            censored |= _values(table, name) != 0
    if settings.censor_fd:
        if displacement is None:
            raise InputError(
                f"{table.path} has neither framewise_displacement nor the six motion parameters. "
                "Add them, or set confounds.censor_fd = false."
            )
        censored |= displacement > settings.censor_fd
    return censored
