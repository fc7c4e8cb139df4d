"""A study and a visit from the loose files that a Nipype node is given."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pstop.common.writer import Writer
from pstop.config.load import load_settings
from pstop.errors import InputError
from pstop.spaces.names import GRAYORDINATES, is_cifti
from pstop.study.meshes import find_meshes
from pstop.study.names import parse_name
from pstop.study.study import Run, Study, Visit
from pstop.study.summaries import TrialsSummary


def with_files(visit: Visit, role: str, name: str, files: Sequence[str]) -> Visit:
    """The visit with these files in place of those that its runs have in that role."""
    if not files:
        return visit
    runs = [run for run in visit.runs if getattr(run, role)] or visit.runs
    if len(files) != len(runs):
        raise InputError(
            f"{name} lists {len(files)} files for {len(runs)} runs. Give one for each."
        )
    given = {
        run.label: {role: Path(file).absolute()} for run, file in zip(runs, files, strict=True)
    }
    return replace(visit, runs=tuple(replace(r, **given.get(r.label, {})) for r in visit.runs))  # type: ignore[arg-type]


def with_timing(visit: Visit, timing: dict[str, float], folder: Path) -> Visit:
    if not timing:
        return visit
    Writer().write_json(sidecar := folder / "timing.json", timing)
    runs = (replace(run, sidecars=(*run.sidecars, sidecar)) for run in visit.runs)
    return replace(visit, runs=tuple(runs))


def study_of_events(
    folder: Path, files: Sequence[str], config: Sequence[str]
) -> tuple[Study, Visit]:
    labels = [_entities(file).get("run", "").lstrip("0") for file in files]
    if not all(labels) or len(set(labels)) < len(labels):
        labels = [str(number) for number in range(1, len(files) + 1)]
    return _study(folder, files[0], None, config, [Run(label) for label in labels])


def study_of_images(
    folder: Path, trials: Path, images: Sequence[str], masks: Sequence[str], config: Sequence[str]
) -> tuple[Study, Visit]:
    """The trial table is put where the fit looks for it."""
    summary = _summary_of(trials)
    labels = list(summary.understood)
    if len(images) != len(labels):
        raise InputError(
            f"{trials} has {len(labels)} runs, and bold_files lists {len(images)}. "
            "Give one for each, in order."
        )
    sidecars = (
        Path(image).with_name(Path(image).name.partition(".")[0] + ".json") for image in images
    )
    runs = [
        Run(
            label,
            sidecars=(sidecar,) if sidecar.exists() else (),
            meshes=find_meshes(Path(image).absolute()),
        )
        for label, sidecar, image in zip(labels, sidecars, images, strict=True)
    ]
    study, visit = _study(folder, trials, _space_of([*images, *masks]), config, runs)
    outputs, writer = study.outputs_of(visit), Writer()
    for suffix in (".tsv", ".json"):
        if (source := trials.with_suffix(".json") if suffix == ".json" else trials).exists():
            writer.write_bytes(outputs.trials.with_suffix(suffix), source.read_bytes())
    writer.write_json(outputs.trials_summary, summary.model_dump(mode="json"))
    return study, visit


def spare_summary(trials: Path) -> Path:
    """Nipype deletes a node's unconnected files, except those in this folder."""
    return trials.parent.parent / "_nipype" / "trials_summary.json"


def _summary_of(trials: Path) -> TrialsSummary:
    """That of TrialTable, or for a table from elsewhere, what its columns tell."""
    beside = trials.with_name(trials.name.removesuffix("trials.tsv") + "desc-trials_summary.json")
    for path in (beside, spare_summary(trials)):
        if path.exists():
            return TrialsSummary.read(path)
    from pstop.common.files import require_content
    from pstop.common.results import read_result

    require_content(trials)
    table = read_result(trials)
    if missing := {"run", "onset", "outcome", "p_stop"} - set(table):
        raise InputError(f"{trials} has no column {min(missing)!r}. Make it with TrialTable.")
    has_durations = "duration" in table and table["duration"].notna().any()
    return TrialsSummary(
        understood={label: [] for label in table["run"].unique()},
        outcome_counts={},
        median_duration=float(table["duration"].median()) if has_durations else None,
    )


def _study(
    folder: Path, named: str | Path, space: str | None, config: Sequence[str], runs: list[Run]
) -> tuple[Study, Visit]:
    entities = _entities(named)
    study = Study(folder, folder, None, entities.get("task", "stop"), space, load_settings(config))
    return study, Visit(entities.get("sub", "unnamed"), None, tuple(runs))


def _space_of(files: Sequence[str]) -> str:
    """A lab's own node may have added to the names, so they need not be fMRIPrep's."""
    if is_cifti(files[0]):
        return GRAYORDINATES
    space = next(filter(None, (_entities(file).get("space") for file in files)), "unnamed")
    first = parse_name(Path(), Path(files[0]).name)
    atlas = first and first.entities.get("atlas")
    return f"{space}_atlas-{atlas}" if atlas else space


def _entities(file: str | Path) -> dict[str, str]:
    parts = (part.partition("-") for part in Path(file).name.partition(".")[0].split("_"))
    return {key: value for key, _, value in parts if value}
