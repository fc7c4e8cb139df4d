"""BIDS events with a column for each regressor, and a BIDS Stats Model for each GLM."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pstop.analyses.export.maths.events import Model, WeightedEvents
from pstop.analyses.export.names import ExportNames
from pstop.common.vocabulary import as_label
from pstop.common.writer import Writer
from pstop.learners.beliefs import BELIEF_COLUMNS
from pstop.study.provenance import pstop_version

# PyBIDS pools these columns with those of the raw events, whose names they must not take.
PREFIX = "pstop_"

_COLUMNS = {
    "onset": "The time of the go cue, in seconds from the start of the run",
    "duration": "The modelled duration of every trial, in seconds",
    "outcome": "The kind of trial and how it ended",
    **BELIEF_COLUMNS,
}
_MOTION = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")
_RUN_ENTITIES = {
    "sub": "subject", "ses": "session", "acq": "acquisition", "ce": "ceagent",
    "rec": "reconstruction", "dir": "direction", "run": "run",
}  # fmt: skip
_HIGH_PASS_HZ = 1 / 128


def write_events(writer: Writer, names: ExportNames, events: WeightedEvents) -> None:
    """Regressors without trials are columns of 0, so that one model suits every file."""
    columns = _COLUMNS | {
        f"{PREFIX}{name}": f"The trial's height in the regressor {name}" for name in events.heights
    }
    for run in events.runs:
        trials, heights = events.in_run(run)
        trials = trials.assign(duration=events.duration)
        table = pd.concat([trials.filter(list(_COLUMNS)), heights.add_prefix(PREFIX)], axis=1)
        path = names.folder("bids") / "func" / f"{names.run_stem(run)}_events.tsv"
        writer.write_table(path, table, columns)


def write_models(writer: Writer, root: Path, task: str, models: Mapping[str, Model]) -> None:
    folder = root / "bids"
    description = {
        "Name": "pstop regressors",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "pstop", "Version": pstop_version()}],
    }
    writer.write_json(folder / "dataset_description.json", description)
    writer.write_text(folder / ".bidsignore", "models\n")
    # PyBIDS refuses to group by an entity that no file has.
    names = [path.name for path in folder.rglob(f"*_task-{task}_*events.tsv")]
    keys = {part.partition("-")[0] for name in names for part in name.split("_")}
    run_entities = [entity for key, entity in _RUN_ENTITIES.items() if key in keys]
    for name, model in models.items():
        label = as_label(f"{task}_{name}")
        path = folder / "models" / f"model-{label}_smdl.json"
        writer.write_json(path, _stats_model(label, task, model, run_entities))


def _stats_model(label: str, task: str, model: Model, run_entities: list[str]) -> dict[str, Any]:
    variables = [PREFIX + name for name in model.regressors]
    contrasts = [
        {
            "Name": name,
            "ConditionList": [PREFIX + regressor for regressor in weights],
            "Weights": list(weights.values()),
            "Test": "t",
        }
        for name, weights in model.contrasts.items()
    ]
    run = {
        "Level": "Run",
        "Name": "run",
        "GroupBy": run_entities,
        "Transformations": {
            "Transformer": "pybids-transforms-v1",
            "Instructions": [{"Name": "Convolve", "Input": variables, "Model": "spm"}],
        },
        "Model": {
            "Type": "glm",
            "X": [1, *variables, *_MOTION],
            "Options": {"HighPassFilterCutoffHz": _HIGH_PASS_HZ},
        },
        "Contrasts": contrasts,
    }
    return {
        "Name": label,
        "BIDSModelVersion": "1.0.0",
        "Description": "pstop's regressors with the canonical response alone; see ../../README.md",
        "Input": {"task": [task]},
        "Nodes": [
            run,
            _mean("Subject", "meta", ["subject", "contrast"]),
            _mean("Dataset", "glm", ["contrast"]),
        ],
    }


def _mean(level: str, kind: str, group_by: list[str]) -> dict[str, Any]:
    return {
        "Level": level,
        "Name": level.lower(),
        "GroupBy": group_by,
        "Model": {"Type": kind, "X": [1]},
        "DummyContrasts": {"Test": "t"},
    }
