"""Everything that a stage's results follow from, in a form that can be stored and compared."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pstop.config.settings import Settings
from pstop.events.sample import mapping_identity
from pstop.study.provenance import OFFLINE, content_identity, image_identity
from pstop.study.records import Json
from pstop.study.study import Study, Visit
from pstop.workflows.engine.stages import ANALYSIS_TABLES, FIT, IMAGING_STAGES, TRIALS, Stage

_TIME = re.compile(r"modified \d+")


def shared_fingerprint(study: Study, stage: Stage) -> Json:
    """The part of a stage's fingerprint that is the same for every visit."""
    uses_images = stage in IMAGING_STAGES or FIT in stage.after
    return {
        "results_version": stage.results_version,
        "task": study.task,
        "space": study.space if uses_images else None,
        "grid": study.grid if uses_images and study.space else None,
        "settings": as_json(_used_settings(study.settings, stage)),
        "events_mapping": mapping_identity(study) if stage == TRIALS else None,
    }


def resolved_settings(settings: Settings) -> Json:
    """Every setting of the analysis, defaults included."""
    resolved: Json = as_json(settings.model_dump(include=set(ANALYSIS_TABLES)))
    return resolved


def flat_settings(settings: Settings) -> Json:
    """The same, under names of the form `table.key`."""
    tables = resolved_settings(settings).items()
    return {
        f"{table}.{key}": value for table, keys in tables for key, value in (keys or {}).items()
    }


@cache
def default_settings() -> Json:
    return flat_settings(Settings())


def settings_at_default(used: Json) -> list[str]:
    return [name for name, value in used.items() if value == default_settings().get(name)]


def input_identities(study: Study, stage: Stage, visit: Visit | None) -> dict[str, str]:
    """Each input file, under a name that stays the same when the dataset is moved."""
    return {_name(study, path): identify(path) for path, identify in _inputs(study, stage, visit)}


def outputs_digest(record: Json) -> str:
    """It ignores times, so that a stage which is rerun to the same end disturbs no later one."""
    return digest([(name, s["size"], s["crc32"]) for name, s in record["outputs"].items()])


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


def difference(then: Json, now: Json) -> str | None:
    """The first reason why results with the fingerprint `then` do not stand now, if any."""
    for key in ("task", "space"):
        if then[key] != now[key]:
            return f"the {key} was {then[key] or 'not set'} and is now {now[key] or 'not set'}"
    # Before the settings, of which a key that is new would look like the user's change.
    if results_version(then) != results_version(now):
        return "this version of pstop computes it differently"
    if setting := _first_changed(then["settings"], now["settings"]):
        return f"the setting {setting} changed"
    if reason := _changed_input(then["inputs"], now["inputs"]):
        return reason
    if _events_order(then) != _events_order(now):
        return "the order of the runs changed"
    if then.get("runs") not in (None, now.get("runs")):
        return f"the runs were {', '.join(then['runs'])}, and are now {', '.join(now['runs'])}"
    if then.get("events_mapping") not in (None, now.get("events_mapping")):
        return "the study's events now give another mapping"
    if stage := _first_changed(then["upstream"], now["upstream"]):
        return f"the results of the {stage} stage changed"
    return None


def changed_settings(then: Json, now: Json) -> tuple[str, ...]:
    """A line for each setting that both have with different values, and for a smaller sample."""
    pairs = (
        (name, then["settings"].get(name, value), value) for name, value in now["settings"].items()
    )
    lines = [
        f"{name} was {_shown(old)}, and is now {_shown(new)}"
        for name, old, new in pairs
        if _without_unset(old) != _without_unset(new)
    ]
    if dropped := sorted(set(then.get("visits") or ()).difference(now.get("visits") or ())):
        more = f" and {len(dropped) - 1} more" if dropped[1:] else ""
        lines.append(f"the participants no longer include {dropped[0]}{more}")
    return tuple(lines)


def _without_unset(value: Any) -> Any:
    """A table such as an ROI's gains unset keys with a release, which is no change."""
    if isinstance(value, dict):
        return {key: item for key, item in value.items() if item is not None}
    return value


def is_same_input(then: str, now: str, *, by_time: bool) -> bool:
    """A gzip file ends in its own checksum, so one that is back from tape needs no time."""
    return then == now or (not by_time and _TIME.sub("", then) == _TIME.sub("", now))


def _shown(value: Any) -> str:
    return "not set" if value is None else json.dumps(value, ensure_ascii=False)


def results_version(fingerprint: Json) -> int:
    """Format 1 records state none, and hold the first version of every stage."""
    return int(fingerprint.get("results_version", 1))


def _first_changed(then: Json, now: Json) -> str | None:
    # Compared as text, because the order of a table's keys can matter.
    return next((k for k in now | then if json.dumps(then.get(k)) != json.dumps(now.get(k))), None)


def _events_order(fingerprint: Json) -> list[str]:
    return [name for name in fingerprint["inputs"] if name.endswith("_events.tsv")]


def _changed_input(then: Json, now: Json) -> str | None:
    for name, identity in now.items():
        if name not in then:
            return f"{name} is new"
        if identity != OFFLINE and not is_same_input(
            then[name], identity, by_time=not name.endswith(".gz")
        ):
            return f"{name} changed"
    gone = [name for name in then if name not in now]
    return f"{gone[0]} is gone" if gone else None


def _used_settings(settings: Settings, stage: Stage) -> Json:
    tables = settings.model_dump(include={name.partition(".")[0] for name in stage.settings})
    # An offset of 0 only answers the timing check. Fits whose images are archived must outlast it.
    if stage == TRIALS and settings.events.onset_offset == 0:
        tables["events"]["onset_offset"] = None
    return {
        f"{table}.{key}": value
        for table, content in tables.items()
        for key, value in (content if content is not None else {"": None}).items()
        if table in stage.settings or f"{table}.{key}" in stage.settings
        if f"{table}.{key}" not in stage.ignores
    }


def as_json(value: Any) -> Any:
    """A file that a setting names counts by its content, wherever it lies."""
    if isinstance(value, Path):
        return {"file": value.name, "content": content_identity(value)}
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    # A default of 4 is the same as the 4.0 that validation makes of a stated 4.
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _inputs(
    study: Study, stage: Stage, visit: Visit | None
) -> Iterator[tuple[Path, Callable[[Path], str]]]:
    small: list[Path | None] = []
    if visit is None:
        small += _if_present(study.bids_dir / "participants.tsv")
        small += _if_present(study.bids_dir / "participants.json")
        for name in study.settings.group.tables:
            small += _if_present(study.bids_dir / name)
        small += _if_present(study.bids_dir / "dataset_description.json")
    elif stage == TRIALS:
        small += [run.events for run in visit.runs]
    else:
        for run in visit.runs:
            if run.bold:
                yield run.bold, image_identity
                small += [run.mask, run.confounds, *run.sidecars]
                small += () if study.settings.first_level.surfaces else run.meshes
                small += _if_present(run.confounds.with_suffix(".json")) if run.confounds else []
    yield from ((path, content_identity) for path in small if path)


def _if_present(path: Path) -> list[Path]:
    return [path] if path.exists() or path.is_symlink() else []


def _name(study: Study, path: Path) -> str:
    for label, root in (("derivatives", study.derivatives), ("raw", study.bids_dir)):
        if root and path.is_relative_to(root):
            return f"{label}:{path.relative_to(root)}"
    return path.name
