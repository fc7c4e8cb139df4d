"""Results that cannot be made again, because their images are gone.

They stay in use as they were made. A newer version or a changed default does not count against
them; a changed input, or a setting that the user changed, still does.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from pstop.config.settings import Settings
from pstop.study.provenance import OFFLINE, content_identity
from pstop.study.records import Json
from pstop.study.study import Study, Visit
from pstop.workflows.engine.fingerprint import as_json, default_settings, results_version

# Later records list the settings that were at their defaults.
_FORMAT_1_DEFAULTS: Json = {
    "events.onset": None, "events.response_time": None, "events.stop_signal_delay": None,
    "events.no_response": [], "events.max_response_time": None, "events.stop_rows_start_at": None,
    "events.stop_response_from_signal": False, "events.outcomes": {}, "events.rows": None,
    "exclude.min_go_accuracy": 0.6, "exclude.min_stop_success": 0, "exclude.max_stop_success": 1,
    "exclude.max_censored": 0.2,
    "learner.model": "dbm", "learner.alpha": 0.8, "learner.prior_mean": 0.25,
    "learner.prior_scale": 10, "learner.learning_rate": 0.1, "learner.carry_over": False,
    "learner.delay_q": 0.03, "learner.delay_r": 0.15, "learner.delay_prior_mean": 0.35,
    "learner.delay_prior_variance": 1, "learner.rivals": [], "learner.plugin": None,
    "confounds.motion": 12, "confounds.acompcor": 0, "confounds.acompcor_mask": "combined",
    "confounds.columns": [], "confounds.drift": "cosine", "confounds.high_pass": 128,
    "confounds.censor_fd": 0.9, "confounds.censor_non_steady": True,
    "first_level.duration": None, "first_level.smoothing_fwhm": 4,
    "first_level.hrf_basis": ["time", "dispersion"], "first_level.noise": "arma",
    "first_level.design": "default", "first_level.min_trials": 5, "first_level.modulators": [],
    "first_level.contrasts": {},
}  # fmt: skip


def lacks_images(visit: Visit) -> bool:
    """Whether all of the visit's images are gone, or any is a link without its content."""
    images = [run.bold for run in visit.runs if run.bold]
    return not images or not all(image.exists() for image in images)


def recorded_images(fit_record: Json | None) -> list[str]:
    inputs = fit_record["basis"]["inputs"] if fit_record else {}
    return [name for name, identity in inputs.items() if " bytes, " in identity]


def input_path(study: Study, name: str) -> Path | None:
    """Where a recorded input should be."""
    label, _, relative = name.partition(":")
    root = {"derivatives": study.derivatives, "raw": study.bids_dir}.get(label)
    return root / relative if root else None


def as_made(study: Study, visit: Visit, record: Json, now: Json) -> Json:
    """The fingerprint `now`, less the differences from `record` that the user did not cause."""
    then = record["basis"]
    return now | {
        "results_version": results_version(then),
        "settings": _settings_as_made(study.settings, record, now["settings"]),
        "inputs": _inputs_as_made(study, visit, then["inputs"], now["inputs"]),
        "runs": then.get("runs"),  # one without events went with its image
        "upstream": {stage: now["upstream"].get(stage) for stage in then["upstream"]},
    }


def with_stored_values(settings: Settings, stored: Json) -> Settings:
    """The settings with the values of a record, where today's keys can hold them."""
    for name, value in stored.items():
        if as_json(_value(settings, name)) != value:
            with suppress(ValueError):
                settings = _with_value(settings, name, value)
    return settings


def _settings_as_made(settings: Settings, record: Json, now: Json) -> Json:
    then, as_then = record["basis"]["settings"], dict(now)
    for name in then | now:
        if json.dumps(then.get(name)) == json.dumps(now.get(name)):
            continue
        if name not in then:
            if now[name] == default_settings().get(name):
                del as_then[name]
        elif (_was_default(record, name) and not _is_stated(settings, name)) or _means_the_same(
            settings, name, then[name]
        ):
            as_then[name] = then[name]
    return as_then


def _inputs_as_made(study: Study, visit: Visit, then: Json, now: Json) -> Json:
    """Files that went with the images are not missed, but those that stayed must be the same."""
    is_all_gone = not any(run.bold for run in visit.runs)
    own = (f"raw:{visit.participant_id}/", f"derivatives:{visit.participant_id}/")
    inputs = {name: id_ for name, id_ in now.items() if name in then or name.startswith(own)}
    for name in then.keys() - now.keys():
        if is_all_gone and not name.endswith("_events.tsv"):
            path = input_path(study, name)
            is_small = then[name].startswith("sha256")
            inputs[name] = content_identity(path) if path and is_small else OFFLINE
    return inputs


def _means_the_same(settings: Settings, name: str, stored: Any) -> bool:
    """A key's form can change between versions, as when it comes to take a list."""
    try:
        restated = _with_value(settings, name, stored)
    except ValueError:
        return False
    return json.dumps(as_json(_value(restated, name))) == json.dumps(
        as_json(_value(settings, name))
    )


def _was_default(record: Json, name: str) -> bool:
    if "defaults" in record:
        return name in record["defaults"]
    return bool(record["basis"]["settings"][name] == _FORMAT_1_DEFAULTS.get(name))


def _is_stated(settings: Settings, name: str) -> bool:
    table, _, key = name.partition(".")
    return key in getattr(settings, table).model_fields_set


def _value(settings: Settings, name: str) -> Any:
    table, _, key = name.partition(".")
    return getattr(settings, table).model_dump(include={key}).get(key)


def _with_value(settings: Settings, name: str, value: Any) -> Settings:
    table, _, key = name.partition(".")
    section = getattr(settings, table)
    changed = section.model_validate(section.model_dump(exclude_unset=True) | {key: value})
    return settings.model_copy(update={table: changed})
