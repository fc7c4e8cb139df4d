"""What the report's figures need, from an output folder alone."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from pstop.analyses.behavior.outputs import BehaviorSummary
from pstop.analyses.group.summary import GroupSummary
from pstop.common.results import read_result
from pstop.config.settings import Settings
from pstop.report.sources import ReportData, VisitRecord
from pstop.study.records import Json
from pstop.study.study import Study, Visit


def stored_sample(out_dir: Path, results_dir: Path, provenance: Json) -> ReportData:
    """It knows no input file, and of the people only their groups."""
    study = Study(
        out_dir,
        out_dir,
        None,
        provenance["task"],
        provenance["space"],
        _settings(provenance["settings"]),
        qualifier=provenance.get("qualifier", ""),
        results_dir=results_dir,
    )
    outputs = study.outputs
    people = read_result(outputs.table("behavior"))
    behaving = people[people["included"]].filter(["participant_id", "group"])
    levels, imaged = BehaviorSummary.read(outputs.summary("behavior")).levels, None
    if study.space and outputs.summary("group").exists():
        levels = GroupSummary.read(outputs.summary("group")).levels
        ids = read_result(outputs.table("covariates"))["participant_id"]
        imaged = behaving[behaving["participant_id"].isin(ids)]
    elif study.space and outputs.summary("prediction").exists():
        imaged = behaving
    records = tuple(VisitRecord.read(study, visit) for visit in _visits(study, people))
    return ReportData(
        study, records, behaving, imaged, levels, read_result(outputs.table("exclusions"))
    )


def _visits(study: Study, people: pd.DataFrame) -> list[Visit]:
    """Those that have a quality page, which the report gave to all that it covered."""
    root, name = study.outputs.root, f"*_task-{study.task}_quality.html"
    visits = []
    for person in people["participant_id"]:
        for page in sorted((root / person).rglob(name)):
            session = None if page.parent.name == person else page.parent.name.removeprefix("ses-")
            visits.append(Visit(person.removeprefix("sub-"), session, ()))
    return visits


def _settings(stored: Json) -> Settings:
    """A setting that names a file is recorded by content, and no figure needs one."""
    settings = Settings()
    for name, table in stored.items():
        if name != "rois" and hasattr(settings, name):
            plain = {key: value for key, value in table.items() if not _is_file(value)}
            with suppress(ValueError):
                section = getattr(settings, name).model_validate(plain)
                settings = settings.model_copy(update={name: section})
    return settings


def _is_file(value: object) -> bool:
    return isinstance(value, dict) and (
        value.keys() == {"file", "content"} or any(map(_is_file, value.values()))
    )
