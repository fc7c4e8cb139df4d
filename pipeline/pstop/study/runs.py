"""Pairing one visit's events, images, masks, confounds and sidecars into runs."""

from collections.abc import Sequence
from pathlib import Path

from pstop.common.tables import is_missing, read_table
from pstop.errors import InputError
from pstop.spaces.names import atlas_of
from pstop.study.names import BidsFile, RunKey
from pstop.study.study import Run


def pair_runs(
    raw: Sequence[BidsFile], derived: Sequence[BidsFile], grid: str | None
) -> tuple[Run, ...]:
    """The runs of one visit, in the order of acquisition.

    `raw` and `derived` hold the files that may apply to the visit, from the top folder down.
    """
    if unscanned := [file for file in raw if file.folder.name == "beh"]:
        # Events in beh/ were recorded without imaging, so they never describe a scan.
        runs = pair_runs([file for file in raw if file not in unscanned], derived, grid)
        if any(run.events for run in runs):
            return runs
        keys = _in_acquisition_order({file.run_key for file in unscanned}, ())
        labels = [f"beh-{label}" if runs else label for label in _labels(keys)]
        return (*runs, *map(Run, labels, (_events(unscanned, key) for key in keys)))
    is_regional = bool(atlas_of(grid))
    # The name of XCP-D's denoised image can have a resolution that the series' name lacks.
    space = grid.partition(":")[0] if grid and is_regional else None
    denoised = [file for file in derived if space and file.entities.get("space") == space]
    if grid:
        parts = set(grid.split(":"))
        derived = [f for f in derived if f.grid is None or parts.issuperset(f.grid.split(":"))]
    if is_regional:
        derived = _without_joined_runs(derived)
    keys = _in_acquisition_order(_run_keys(raw, derived), raw)
    on_grid = [file for file in derived if grid and file.grid == grid]
    in_space = [file for file in derived if grid and file.grid]
    return tuple(
        Run(
            label=label,
            events=_events(raw, key),
            bold=_image(on_grid, "bold", key),
            mask=_image(derived, "outliers", key)
            if is_regional
            else _image(on_grid, "mask", key) or _image(in_space, "mask", key),
            confounds=_confounds(derived, key),
            sidecars=tuple(
                file.path
                for files, role in ((raw, "sidecar"), (denoised, "denoised"), (derived, "sidecar"))
                for file in _inherited(files, role, key)
            ),
            raw=_best([file for file in raw if file.role == "raw" and file.run_key == key]),
        )
        for key, label in zip(keys, _labels(keys), strict=True)
    )


def _without_joined_runs(derived: Sequence[BidsFile]) -> list[BidsFile]:
    """XCP-D can add a series of all runs end to end, whose name lacks what tells them apart."""
    keys = {file.run_key for file in derived if file.role == "bold"}
    joined = {key for key in keys if any(key < other for other in keys)}
    return [file for file in derived if file.role != "bold" or file.run_key not in joined]


def _run_keys(raw: Sequence[BidsFile], derived: Sequence[BidsFile]) -> set[RunKey]:
    """A run is an acquisition that left an image or confounds, or else just its own events."""
    keys = {file.run_key for file in derived if file.role in ("bold", "confounds")}
    for role in ("raw", "events"):
        own = {file.run_key for file in raw if file.role == role and file.folder.name == "func"}
        keys |= {
            key for key in own if not any(key <= k for k in keys) and not any(key < k for k in own)
        }
    return keys


def _in_acquisition_order(keys: set[RunKey], raw: Sequence[BidsFile]) -> list[RunKey]:
    def by_name(key: RunKey) -> tuple[str, list[tuple[str, str]]]:
        return dict(key).get("run", "").zfill(9), sorted(key)

    ordered = sorted(keys, key=by_name)
    scans = [file.path for file in raw if file.role == "scans" and file.path.exists()]
    if len(keys) < 2 or not scans:
        return ordered
    table = read_table(scans[-1], "filename".__eq__, "a filename column")
    times = dict(zip(table.columns["filename"], table.columns.get("acq_time", []), strict=False))
    by_stem = {Path(name).name.partition("_bold.")[0]: time for name, time in times.items()}
    acquired = {
        file.run_key: time
        for file in raw
        if not is_missing(time := by_stem.get(file.name.rpartition("_")[0], ""))
    }
    return sorted(ordered, key=acquired.__getitem__) if keys <= acquired.keys() else ordered


def _labels(keys: Sequence[RunKey]) -> list[str]:
    """The run's number where that is enough, else the entities that tell the runs apart."""
    numbers = [dict(key).get("run") for key in keys]
    if len(keys) == 1 or (all(numbers) and len(set(numbers)) == len(keys)):
        return [number or "1" for number in numbers]
    shared = frozenset.intersection(*keys) if keys else frozenset()
    return ["_".join(map("-".join, sorted(key - shared))) or "1" for key in keys]


def _inherited(files: Sequence[BidsFile], role: str, key: RunKey) -> list[BidsFile]:
    """The files that apply to a run under the inheritance principle, the most specific last."""
    applying = [file for file in files if file.role == role and file.run_key <= key]
    return sorted(applying, key=_specificity)


def _specificity(file: BidsFile) -> tuple[int, int]:
    return len(file.folder.parts), len(file.entities)


def _events(raw: Sequence[BidsFile], key: RunKey) -> Path | None:
    applying = _inherited(raw, "events", key)
    if not applying:
        return None
    *others, last = applying
    rival = others[-1] if others and _specificity(others[-1]) == _specificity(last) else None
    if rival and rival.entities.get("echo") == last.entities.get("echo"):
        raise InputError(
            f"{last.path} and {rival.name} both describe the same run. Remove or rename one."
        )
    return last.path


def _image(files: Sequence[BidsFile], role: str, key: RunKey) -> Path | None:
    matching = [file for file in files if file.role == role and file.run_key == key]
    matching = [file for file in matching if "echo" not in file.entities] or matching
    if role == "bold" and len({file.entities.get("echo") for file in matching}) > 1:
        raise InputError(
            f"{matching[0].path} is one of several echoes, and there is no combined image. "
            "Run a current fMRIPrep, which combines them."
        )
    return _best(matching)


def _confounds(files: Sequence[BidsFile], key: RunKey) -> Path | None:
    matching = [file for file in files if file.role == "confounds" and file.run_key == key]
    return _best([file for file in matching if "echo" not in file.entities] or matching)


def _best(files: Sequence[BidsFile]) -> Path | None:
    """Of several names for one thing, the last: .nii.gz over .nii, timeseries over regressors."""
    return max(files, key=lambda file: file.name).path if files else None
