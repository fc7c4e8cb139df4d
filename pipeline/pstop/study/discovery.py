"""Finding a study's files in a BIDS dataset and its fMRIPrep derivatives."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pstop.config.settings import Settings
from pstop.errors import InputError, suggest
from pstop.spaces.names import GRAYORDINATES, atlas_of
from pstop.study import by_hand
from pstop.study.bids_filter import BidsFilter, read_bids_filter
from pstop.study.folders import (
    Dataset,
    fmriprep_command,
    missing_derivatives,
    open_derivatives,
    open_raw,
    refuse_writing_into_input,
)
from pstop.study.meshes import find_meshes
from pstop.study.names import BidsFile
from pstop.study.runs import pair_runs
from pstop.study.study import Run, Study, Visit

_STOP_TASK = re.compile(r"stop|sst|^ss$|countermand", re.IGNORECASE)
_N_OTHERS = 20
_INDIVIDUAL_SPACES = {"T1w", "T2w", "anat", "func", "run", "boldref", "sbref", "individual", "orig"}


@dataclass(frozen=True)
class _Search:
    """The datasets, and the part of them that was asked for."""

    raw: Dataset
    derived: Dataset | None
    labels: Sequence[str]
    sessions: Sequence[str]
    bids_filter: BidsFilter

    def files(self, dataset: Dataset | None, label: str) -> dict[str | None, list[BidsFile]]:
        visits = dataset.visits(label) if dataset else {}
        return {
            session: list(filter(self.bids_filter.allows, files))
            for session, files in visits.items()
            if not self.sessions or session in self.sessions
        }

    def with_role(
        self, dataset: Dataset | None, role: str, labels: Iterable[str]
    ) -> Iterator[BidsFile]:
        for label in labels:
            for files in self.files(dataset, label).values():
                yield from (file for file in files if file.role == role)


def find_study(
    bids_dir: Path,
    out_dir: Path,
    settings: Settings,
    *,
    derivatives: Path | None = None,
    participants: Sequence[str] = (),
    sessions: Sequence[str] = (),
    task: str | None = None,
    space: str | None = None,
    atlas: str | None = None,
    bids_filter_file: Path | None = None,
    needs_images: bool = True,
    fitted: Mapping[str, Sequence[str]] | None = None,
) -> tuple[Study, tuple[Visit, ...]]:
    """The study, and a visit for each chosen participant and session that has the task.

    Only names are read, and only in the folders of the chosen participants. Without
    `needs_images`, images are still found if there are any and their space is clear. `fitted` gives
    each task's spaces that have results, which can be chosen although their images are archived.
    """
    bids_dir, out_dir = Path(bids_dir).absolute(), Path(out_dir).absolute()
    raw = open_raw(bids_dir)
    derived = open_derivatives(bids_dir, Path(derivatives).absolute() if derivatives else None)
    if needs_images and not derived and not fitted:
        raise missing_derivatives(bids_dir)
    derived_root = derived.root if derived else None
    refuse_writing_into_input(out_dir, bids_dir, derived_root)
    known = {*raw.labels, *(derived.labels if derived else ())}
    labels = _choose_participants(bids_dir, known, participants)
    sessions = _choose_sessions(raw, labels, sessions)
    search = _Search(raw, derived, labels, sessions, read_bids_filter(bids_filter_file))
    with search.bids_filter.named_in_errors():
        task = _choose_task(search, task and task.removeprefix("task-"))
        stored = (fitted or {}).get(task, ())
        if needs_images and not derived and not stored:
            raise missing_derivatives(bids_dir)
        grids = _available_grids(search, task)
        if space or atlas or not grids:
            grids = sorted({*grids, *stored})
        grid = _choose_grid(search, task, grids, space, atlas, needs_images)
    excluded = _excluded_labels(bids_dir, known, settings)
    visits = [
        v for label in labels if label not in excluded for v in _visits(search, label, task, grid)
    ]
    if search.bids_filter.allowed and not visits and not excluded.issuperset(labels):
        raise InputError(f"No chosen participant has a run that matches {bids_filter_file}.")
    if participants and not visits and not excluded.issuperset(labels):
        raise InputError(
            f"{bids_dir} has no files of task {task!r} for sub-{', sub-'.join(labels)}. "
            "Check --participant-label, --session-label and --task."
        )
    named = by_hand.named_runs(settings.exclude, task)
    everything = replace(search, sessions=(), bids_filter=BidsFilter())
    for entry, wanted in named.items():
        if (label := wanted["sub"]) not in excluded:
            own = list(_visits(everything, label, task, grid)) if label in known else []
            by_hand.require_known(entry, wanted, own)
    visits = list(by_hand.without_named(visits, named))
    for visit in visits:
        by_hand.require_one_reconstruction(visit)
    space = grid and grid.partition(":")[0]
    if atlas := atlas_of(grid):
        space = f"{space}_atlas-{atlas}"
    return Study(bids_dir, out_dir, derived_root, task, space, settings, grid=grid), tuple(visits)


def _choose_participants(bids_dir: Path, known: set[str], wanted: Sequence[str]) -> list[str]:
    labels = {label.removeprefix("sub-") for label in wanted}
    if unknown := sorted(labels - known):
        raise InputError(
            f"{bids_dir} has no participant sub-{unknown[0]} (--participant-label). "
            + _suggest_label(unknown[0], known)
        )
    return sorted(labels or known)


def _suggest_label(label: str, known: set[str]) -> str:
    padded = [other for other in sorted(known) if other.lstrip("0") == label.lstrip("0")]
    if padded:
        return f"Did you mean sub-{padded[0]}?"
    return f"Its labels look like sub-{', sub-'.join(sorted(known)[:3])}."


def _excluded_labels(bids_dir: Path, known: set[str], settings: Settings) -> set[str]:
    """A mistyped id would leave in the very participant who was meant to be left out."""
    labels = {name.removeprefix("sub-") for name in settings.exclude.participants}
    if unknown := labels - known:
        from pstop.study.participants import read_participants  # pandas is slow to import

        listed = read_participants(bids_dir)["participant_id"].str.removeprefix("sub-")
        if mistyped := sorted(unknown.difference(listed)):
            raise InputError(
                f"exclude.participants names sub-{mistyped[0]}, who is not in {bids_dir}. "
                + _suggest_label(mistyped[0], known)
            )
    return labels


def _choose_sessions(raw: Dataset, labels: Sequence[str], wanted: Sequence[str]) -> list[str]:
    sessions = [session.removeprefix("ses-") for session in wanted]
    for session in sessions:
        if not any(session in raw.visits(label) for label in (*labels, *raw.labels)):
            known = sorted({name for label in raw.labels for name in raw.visits(label) if name})
            advice = suggest(session, known) if known else "It has none; drop --session-label."
            raise InputError(f"{raw.root} has no session {session!r}. {advice}")
    return sessions


def _choose_task(search: _Search, wanted: str | None) -> str:
    def tasks_of(labels: Iterable[str]) -> list[str]:
        inherited = [file for file in search.raw.top_files if file.role == "events"]
        events = [*inherited, *search.with_role(search.raw, "events", labels)]
        return sorted({file.entities["task"] for file in events if "task" in file.entities})

    tasks = tasks_of(search.labels)
    # The chosen participants may be the ones who lack the task.
    if not tasks or (wanted and wanted not in tasks):
        tasks = tasks_of(search.raw.labels)
    elif not wanted and not any(map(_STOP_TASK.search, tasks)):
        tasks = sorted({*tasks, *tasks_of(search.raw.labels[:_N_OTHERS])})
    if not tasks:
        raise InputError(
            f"{search.raw.root} has no events files (sub-*/func/*_task-*_events.tsv). "
            "BIDS_DIR must be the raw dataset; fMRIPrep's folder goes after --derivatives."
        )
    if wanted and wanted not in tasks:
        raise InputError(
            f"{search.raw.root} has no events of task {wanted!r} (--task). {suggest(wanted, tasks)}"
        )
    sensible = [wanted] if wanted else list(filter(_STOP_TASK.search, tasks)) or tasks
    if len(sensible) > 1:
        raise InputError(
            f"{search.raw.root} has several tasks: {', '.join(tasks)}. Choose one with --task."
        )
    return sensible[0]


def _choose_grid(
    search: _Search,
    task: str,
    grids: list[str],
    wanted: str | None,
    atlas: str | None,
    required: bool,
) -> str | None:
    """The space of the data, with its resolution and atlas where their names have them."""
    grids = _of_atlas(search, grids, atlas or atlas_of(wanted), required or bool(wanted))
    if wanted:
        wanted = re.sub(r"_(?=res-|den-|cohort-|atlas-)", ":", wanted.removeprefix("space-"))
        parts = set(wanted.split(":"))
        sensible = [grid for grid in grids if parts <= set(grid.split(":"))]
        sensible = [wanted] if wanted in grids else sensible
    else:
        sensible = [grid for grid in grids if grid.partition(":")[0] not in _INDIVIDUAL_SPACES]
        # fMRIPrep writes CIFTI beside volumes, and it is used unasked only where it stands alone.
        sensible = [grid for grid in sensible if not grid.startswith(GRAYORDINATES)] or sensible
    if len(sensible) == 1:
        return sensible[0]
    if not required and not (wanted and grids):
        return wanted
    folder = search.derived and search.derived.root
    if not grids:
        raise InputError(
            f"{folder} has no preprocessed BOLD of task {task!r} in a named space "
            "(*_space-*_desc-preproc_bold.nii.gz or *_space-fsLR_*bold.dtseries.nii), and no "
            "regional series "
            "(*_stat-mean_timeseries.tsv). fMRIPrep writes none with --level minimal. "
            "Give another folder with --derivatives, or run:\n    "
            + fmriprep_command(search.raw.root)
        )
    problem = "several spaces" if sensible else f"no space {wanted or 'that participants share'}"
    raise InputError(
        f"The images in {folder} are in {problem}. Choose with --space from: {', '.join(grids)}."
    )


def _of_atlas(search: _Search, grids: list[str], wanted: str | None, required: bool) -> list[str]:
    """Without an atlas, images come before regional series."""
    atlases = sorted(set(filter(None, map(atlas_of, grids))))
    folder = search.derived and search.derived.root
    if not wanted:
        if images := [grid for grid in grids if not atlas_of(grid)]:
            return images
        if len(atlases) > 1 and required:
            raise InputError(
                f"{folder} has regional series of several atlases: {', '.join(atlases)}. "
                "Choose one with --atlas."
            )
        return grids
    wanted = re.sub(r"^(atlas|seg)-", "", wanted)
    if grids and wanted not in atlases:
        advice = suggest(wanted, atlases) if atlases else "It has none; drop --atlas."
        raise InputError(f"{folder} has no regional series of the atlas {wanted!r}. {advice}")
    return [grid for grid in grids if atlas_of(grid) == wanted]


def _available_grids(search: _Search, task: str) -> list[str]:
    """The chosen participants' grids or, if they have no images, those of the first who has."""
    others = ([label] for label in (search.derived.labels if search.derived else ()))
    for labels in (search.labels, *others):
        images = search.with_role(search.derived, "bold", labels)
        if grids := {f.grid for f in images if f.grid and f.entities.get("task") == task}:
            return sorted(grids)
    return []


def _visits(search: _Search, label: str, task: str, grid: str | None) -> Iterator[Visit]:
    raw, derived = search.files(search.raw, label), search.files(search.derived, label)
    for session in sorted(raw.keys() | derived.keys(), key=lambda name: name or ""):
        folders = (raw.get(session, search.raw.top_files), derived.get(session, []))
        own_raw, own_derived = ([f for f in files if _is_of(f, label, task)] for files in folders)
        if runs := tuple(filter(search.bids_filter.keeps, pair_runs(own_raw, own_derived, grid))):
            yield Visit(label, session, tuple(map(_with_meshes, runs)))


def _with_meshes(run: Run) -> Run:
    return replace(run, meshes=find_meshes(run.bold)) if run.bold else run


def _is_of(file: BidsFile, label: str, task: str) -> bool:
    """Whether a file belongs to the task. A sidecar without a task applies to all tasks."""
    if "task" not in file.entities:
        return file.role in ("sidecar", "scans")
    if file.entities["task"] == task and file.entities.get("sub", label) != label:
        raise InputError(f"{file.path} lies in the folder of sub-{label}. Move or rename it.")
    return file.entities["task"] == task
