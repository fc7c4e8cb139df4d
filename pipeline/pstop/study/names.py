"""BIDS file names, in their current form and as fMRIPrep 1.0 and 1.1 wrote them."""

import os
from dataclasses import dataclass
from pathlib import Path

from pstop.errors import InputError
from pstop.spaces.names import GRAYORDINATES

# What tells one acquisition from another. Echoes and parts belong to the same acquisition.
_RUN_ENTITIES = ("acq", "ce", "rec", "dir", "run")
_ROLES = {
    # (desc, suffix, extension)
    (None, "events", "tsv"): "events",
    (None, "bold", "nii"): "raw",
    (None, "bold", "json"): "sidecar",
    (None, "scans", "tsv"): "scans",
    ("preproc", "bold", "nii"): "bold",
    ("preproc", "bold", "json"): "sidecar",
    ("brain", "mask", "nii"): "mask",
    ("confounds", "timeseries", "tsv"): "confounds",
    ("confounds", "regressors", "tsv"): "confounds",
    (None, "preproc", "nii"): "bold",
    (None, "brainmask", "nii"): "mask",
    (None, "confounds", "tsv"): "confounds",
    ("denoised", "bold", "json"): "denoised",
    (None, "outliers", "tsv"): "outliers",
}
_REGIONAL_ROLES = {"tsv": "bold", "ptseries.nii": "bold", "json": "sidecar"}

RunKey = frozenset[tuple[str, str]]


@dataclass(frozen=True)
class BidsFile:
    """A file that pstop has a use for."""

    folder: Path
    name: str
    role: str
    entities: dict[str, str]

    @property
    def path(self) -> Path:
        return self.folder / self.name

    @property
    def run_key(self) -> RunKey:
        return frozenset(pair for pair in self.entities.items() if pair[0] in _RUN_ENTITIES)

    @property
    def grid(self) -> str | None:
        """The space and its modifiers, as in ``MNI152NLin2009cAsym:res-2``."""
        if "space" not in self.entities:
            return None
        keys = ("cohort", "res", "atlas" if "atlas" in self.entities else "den")
        modifiers = [f"{key}-{self.entities[key]}" for key in keys if key in self.entities]
        return ":".join([self.entities["space"], *modifiers])


def parse_name(folder: Path, name: str) -> BidsFile | None:
    """The role and entities of a file, or None if pstop has no use for it."""
    stem, _, extension = name.partition(".")
    *parts, suffix = stem.split("_")
    entities = {key: value for key, _, value in (part.partition("-") for part in parts) if value}
    role = _ROLES.get((entities.get("desc"), suffix, "nii" if extension == "nii.gz" else extension))
    atlas = entities.get("atlas") or entities.get("seg")
    if atlas and suffix == "timeseries" and entities.get("stat", "mean") == "mean":
        role, entities["atlas"] = _REGIONAL_ROLES.get(extension), atlas
    if extension == "dtseries.nii" and entities.get("space") == GRAYORDINATES:
        role = "bold" if suffix == "bold" and entities.get("desc") in (None, "preproc") else None
    if role is None or "variant" in entities or entities.get("part", "mag") != "mag":
        return None
    if entities.get("run", "").isdecimal():
        # Some versions of fMRIPrep write run-1 for the raw data's run-01.
        entities["run"] = str(int(entities["run"]))
    return BidsFile(folder, name, role, entities)


def list_names(folder: Path) -> list[str]:
    """The names in a folder, or none if it does not exist."""
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208 (a Path for each name is 10 times slower)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}.") from error
