"""Writing every participant's regressors for FSL, AFNI, SPM and BIDS tools. Needs no images."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import pandas as pd

from pstop.analyses.export.formats.afni import write_afni
from pstop.analyses.export.formats.bids import write_events, write_models
from pstop.analyses.export.formats.fsl import write_fsl
from pstop.analyses.export.formats.spm import spm_weights, write_spm
from pstop.analyses.export.maths.events import Model, WeightedEvents, weigh_events
from pstop.analyses.export.names import ExportNames
from pstop.analyses.first_level.maths.design import trial_duration
from pstop.analyses.trials.step import prepare_trials
from pstop.common.progress import Progress, no_progress
from pstop.common.writer import Writer
from pstop.errors import InputError
from pstop.events.reader import study_reader
from pstop.study.copies import copied_runs, copied_visits
from pstop.study.provenance import describe_dataset, loaded_versions, require_own_folder
from pstop.study.records import Json, StageLog, locked
from pstop.study.study import Study, Visit
from pstop.study.summaries import Exclusion, TrialsSummary

CAUTION = (
    "These files model the canonical response alone, so a response of another shape can pass for "
    "a P(stop) effect. README.md there lists the safeguards that do not travel."
)

_COLUMNS = {
    "model": "The GLM",
    "regressor": "The regressor's name",
    "contrast": "The contrast, as pstop's maps name it",
    "package": "spm, whose conditions differ, or other",
    "weight": "The regressor's weight in the contrast",
    "participant_id": "The participant",
    "session": "The session",
    "run": "The run that is left out; n/a for all of them",
    "reason": "Why there are no files",
}


def export_regressors(
    study: Study, visits: Sequence[Visit], progress: Progress = no_progress
) -> Path:
    """Returns the folder. All events are read first, so that bad input changes nothing."""
    require_own_folder(study.out_dir)
    root = study.outputs.root / "export"
    if root.exists() and not (root / "log").is_dir() and (root.is_file() or any(root.iterdir())):
        raise InputError(f"{root} was not written by pstop. Move it, or choose another OUT_DIR.")
    reader = study_reader(study)
    read = {visit.name: prepare_trials(visit, study.settings, reader) for visit in visits}
    copies = copied_visits({name: summary for name, (_, summary) in read.items()})
    prepared = [_prepare(study, v, *read[v.name], copies.get(v.name)) for v in visits]
    describe_dataset(study.out_dir)
    for done, (visit, (events, exclusions)) in enumerate(zip(visits, prepared, strict=True)):
        progress("Exporting", done, len(visits))
        names = ExportNames(root, visit, study.task)
        with _replacing(root, names.stem, _record(study, visit, events, exclusions)) as writer:
            if events:
                for write in (write_fsl, write_afni, write_spm, write_events):
                    write(writer, names, events)
    with _replacing(root, f"task-{study.task}", {}) as writer:
        _write_shared(writer, root, study.task)
    progress("Exporting", len(visits), len(visits))
    return root


def _prepare(
    study: Study,
    visit: Visit,
    trials: pd.DataFrame,
    summary: TrialsSummary,
    as_copy: Exclusion | None,
) -> tuple[WeightedEvents | None, list[Exclusion]]:
    exclusions = list(summary.exclusions)
    if as_copy:
        exclusions.append(as_copy)
    # Nothing tells which of two scans with the same events they belong to, so both go.
    for original in dict.fromkeys(copied_runs(visit, trials).values()):
        exclusions.append(Exclusion(run=original, reason="its events equal those of another run"))
    trials = trials[~trials["run"].isin([each.run for each in exclusions])]
    if trials.empty or any(each.is_total for each in exclusions):
        return None, exclusions
    settings = study.settings.first_level
    try:
        duration = trial_duration(settings, summary.median_duration)
        return weigh_events(trials, settings, duration), exclusions
    except InputError as error:
        raise InputError(f"{visit.name}: {error}") from None


def _record(
    study: Study, visit: Visit, events: WeightedEvents | None, exclusions: list[Exclusion]
) -> Json:
    tables = {"events", "learner", "exclude", "first_level"}
    who = {"participant_id": visit.participant_id, "session": visit.session}
    return {
        "versions": loaded_versions(),
        "settings": study.settings.model_dump(mode="json", include=tables),
        "models": {name: vars(model) for name, model in events.models.items()} if events else {},
        "exclusions": [who | {"run": each.run, "reason": each.reason} for each in exclusions],
    }


@contextmanager
def _replacing(root: Path, name: str, record: Json) -> Iterator[Writer]:
    """The last export's other files are removed, unless they were edited."""
    folder = root / "log"
    with locked(folder / ".lock"), StageLog(root, folder, name).writing(record) as writer:
        yield writer


def _write_shared(writer: Writer, root: Path, task: str) -> None:
    """These describe everyone in the folder, whichever command exported them."""
    paths = sorted((root / "log").glob(f"sub-*_task-{task}.json"))
    records = [StageLog(root, path.parent, path.stem).record() or {} for path in paths]
    models = _union([record.get("models", {}) for record in records])
    tables = {
        "regressors": pd.DataFrame(
            [(name, each) for name, model in models.items() for each in model.regressors],
            columns=["model", "regressor"],
        ),
        "contrasts": pd.DataFrame(
            _contrast_rows(models), columns=["package", "model", "contrast", "regressor", "weight"]
        ),
        "exclusions": pd.DataFrame(
            [row for record in records for row in record.get("exclusions", ())],
            columns=["participant_id", "session", "run", "reason"],
        ),
    }
    for name, table in tables.items():
        writer.write_table(root / f"task-{task}_{name}.tsv", table, _COLUMNS)
    write_models(writer, root, task, models)
    writer.write_bytes(root / "README.md", files(__package__).joinpath("README.md").read_bytes())


def _union(stored: Sequence[Json]) -> dict[str, Model]:
    models: dict[str, Model] = {}
    for each in stored:
        for name, model in each.items():
            so_far = models.get(name, Model((), {}))
            regressors = tuple(dict.fromkeys([*so_far.regressors, *model["regressors"]]))
            models[name] = Model(regressors, so_far.contrasts | model["contrasts"])
    return models


def _contrast_rows(models: Mapping[str, Model]) -> list[tuple[str, str, str, str, float]]:
    return [
        (package, name, contrast, regressor, float(weight))
        for package in ("other", "spm")
        for name, model in models.items()
        for contrast, weights in model.contrasts.items()
        for regressor, weight in (spm_weights(weights) if package == "spm" else weights).items()
    ]
