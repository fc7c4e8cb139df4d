"""The input and output folders: where they are, what they hold, and whether they will do."""

import shlex
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from pstop.errors import InputError
from pstop.study.names import BidsFile, list_names, parse_name


class Dataset:
    """A raw or derived dataset. A participant's folders are listed only when they are needed."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._names = list_names(root)
        self._visits: dict[str, dict[str | None, list[BidsFile]]] = {}

    @cached_property
    def labels(self) -> list[str]:
        """Every participant, without `sub-`. fMRIPrep's `sub-X.html` reports are not folders."""
        return [name[4:] for name in self._names if name.startswith("sub-") and "." not in name]

    @cached_property
    def top_files(self) -> list[BidsFile]:
        return _parse(self.root, [name for name in self._names if not name.startswith("sub-")])

    def visits(self, label: str) -> dict[str | None, list[BidsFile]]:
        """For each of a participant's sessions, the files that may apply, from the top down."""
        if label not in self._visits:
            self._visits[label] = dict(self.list_visits(label))
        return self._visits[label]

    def list_visits(self, label: str) -> Iterator[tuple[str | None, list[BidsFile]]]:
        folder = self.root / f"sub-{label}"
        names = list_names(folder)
        above = self.top_files + _parse(folder, names)
        if "func" in names or "beh" in names:
            yield None, above + _list_data(folder, names)
        for name in names:
            if name.startswith("ses-"):
                inner = list_names(folder / name)
                files = above + _parse(folder / name, inner) + _list_data(folder / name, inner)
                yield name[4:], [f for f in files if f.entities.get("ses", name[4:]) == name[4:]]


def _parse(folder: Path, names: list[str]) -> list[BidsFile]:
    return [file for name in names if (file := parse_name(folder, name))]


def _list_data(folder: Path, names: list[str]) -> list[BidsFile]:
    """The files in func/, and the events in beh/ of any task that has none in func/."""
    func, beh = (
        _parse(folder / name, list_names(folder / name)) if name in names else []
        for name in ("func", "beh")
    )
    scanned = {file.entities.get("task") for file in func if file.role == "events"}
    return func + [f for f in beh if f.role == "events" and f.entities.get("task") not in scanned]


def open_raw(bids_dir: Path) -> Dataset:
    if not bids_dir.is_dir():
        raise InputError(f"BIDS_DIR {bids_dir} is not a folder. Give the dataset's top folder.")
    dataset = Dataset(bids_dir)
    if not dataset.labels:
        raise InputError(
            f"{bids_dir} has no sub-* folders. BIDS_DIR must be the top folder of the raw dataset."
        )
    return dataset


def open_derivatives(bids_dir: Path, given: Path | None) -> Dataset | None:
    """fMRIPrep's outputs; None if they are not in the usual place and no other was given."""
    folder = given or bids_dir / "derivatives" / "fmriprep"
    # Before 21.0, fMRIPrep made a folder of its own inside the one that it was given.
    for candidate in (folder / "fmriprep", folder):
        if (dataset := Dataset(candidate)).labels:
            return dataset
    if given:
        raise missing_derivatives(bids_dir, given)
    return None


def missing_derivatives(bids_dir: Path, given: Path | None = None) -> InputError:
    usual = bids_dir / "derivatives" / "fmriprep"
    others = [name for name in list_names(usual.parent) if "prep" in name.casefold()]
    nearby = [
        str(usual.parent / name) for name in others if usual.parent / name != (given or usual)
    ]
    guess = f" (perhaps {nearby[0]})" if nearby else ""
    return InputError(
        f"There are no fMRIPrep derivatives in {given or usual}. If they are elsewhere, give their "
        f"folder with --derivatives{guess}. To make them, run:\n    {fmriprep_command(bids_dir)}\n"
        "The `behavior` and `check` levels work without images."
    )


def fmriprep_command(bids_dir: Path) -> str:
    target = bids_dir / "derivatives" / "fmriprep"
    command = ["fmriprep", str(bids_dir), str(target), "participant"]
    return shlex.join([*command, "--output-spaces", "MNI152NLin2009cAsym:res-2"])


def refuse_writing_into_input(out_dir: Path, bids_dir: Path, derivatives: Path | None) -> None:
    """Outputs may lie within the dataset only in a folder of their own under derivatives/."""
    out, bids = out_dir.resolve(), bids_dir.resolve()
    shelf = bids / "derivatives"
    in_raw = out.is_relative_to(bids) and shelf not in out.parents
    inputs = [shelf / "fmriprep", *([derivatives] if derivatives else [])]
    if in_raw or any(out.is_relative_to(folder.resolve()) for folder in inputs):
        raise InputError(
            f"OUT_DIR {out_dir} would write into the input data. "
            f"Choose a folder of its own, such as {bids_dir / 'derivatives' / 'pstop'}."
        )
    if out.exists() and not out.is_dir():
        raise InputError(f"OUT_DIR {out_dir} is a file. Give a folder.")
