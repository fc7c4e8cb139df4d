"""The JSON sidecars of a run."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pstop.common.files import require_content
from pstop.errors import InputError
from pstop.study.study import Run

MAX_SIDECAR_MEGABYTES = 20
MAX_REPETITION_TIME = 30.0
MIDDLE_OF_ACQUISITION = "each volume is modelled at the middle of its acquisition"


@dataclass(frozen=True)
class Timing:
    """Volume i was acquired at `start_time + i * repetition_time`, in seconds."""

    repetition_time: float
    start_time: float
    notes: tuple[str, ...] = ()


def read_json(path: Path) -> dict[str, Any]:
    require_content(path)
    if path.stat().st_size > MAX_SIDECAR_MEGABYTES * 1e6:
        raise InputError(f"{path} is past the limit of {MAX_SIDECAR_MEGABYTES} MB for a sidecar.")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}. Correct or restore it.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold keys and values between braces. Correct it.")
    return content


def read_timing(run: Run) -> Timing:
    """A run's timing, from every sidecar that applies to it."""
    values: dict[str, Any] = {}
    sources: dict[str, Path] = {}
    for path in run.sidecars:
        content = read_json(path)
        values |= content
        sources |= dict.fromkeys(content, path)
    if "RepetitionTime" not in values:
        raise InputError(
            f"No sidecar gives a RepetitionTime for {run.bold or run.events}. Add it, in seconds, "
            "to the JSON file of the image. Sparse timing (VolumeTiming) is not supported."
        )
    for key, lowest in (("RepetitionTime", 0.01), ("StartTime", -MAX_REPETITION_TIME)):
        value = values.get(key, 0)
        if type(value) not in (int, float) or not lowest <= value <= MAX_REPETITION_TIME:
            raise InputError(
                f"{sources[key]}: {key} is {value!r}. It must be a number of seconds, without "
                f"quotes, from {lowest:g} to {MAX_REPETITION_TIME:g}."
            )
    repetition_time = float(values["RepetitionTime"])
    if "StartTime" in values:
        return Timing(repetition_time, float(values["StartTime"]))
    middle = _middle_of_acquisition(values, repetition_time)
    return Timing(repetition_time, middle, (_assumed_start(values, middle),))


def require_one_repetition_time(run: Run, used: float, in_header: float | None) -> None:
    """Refuse a run whose header or raw sidecar contradicts the time from `read_timing`."""
    stating = {path: read_json(path).get("RepetitionTime") for path in run.sidecars}
    stating = {path: value for path, value in stating.items() if type(value) in (int, float)}
    witnesses = {"the image's header": in_header}
    if raw := [path for path in stating if "space-" not in path.name]:
        witnesses[str(raw[-1])] = stating[raw[-1]]
    # Either may have been rounded, but a run must not drift by more than about a second.
    if others := [
        f"{value:g} s in {where}"
        for where, value in witnesses.items()
        if value and abs(value - used) > 0.002 * used
    ]:
        raise InputError(
            f"{run.bold} has a RepetitionTime of {used:g} s in {[*stating][-1]}, and of "
            f"{' and '.join(others)}. Correct what is wrong or, if {used:g} s is right, set "
            "first_level.trust_sidecars = true."
        )


def _middle_of_acquisition(values: dict[str, Any], repetition_time: float) -> float:
    """In seconds from a volume's start. A silent gap, `DelayTime`, comes after its slices."""

    def is_within_volume(value: Any) -> bool:
        return type(value) in (int, float) and bool(0 <= value < repetition_time)

    slices, gap = values.get("SliceTiming"), values.get("DelayTime")
    if isinstance(slices, list) and slices and all(map(is_within_volume, slices)):
        return float(min(slices) + max(slices)) / 2
    return (repetition_time - (values["DelayTime"] if is_within_volume(gap) else 0)) / 2


def _assumed_start(values: dict[str, Any], middle: float) -> str:
    modelled = f"{MIDDLE_OF_ACQUISITION}, {middle:g} s in"
    # Before 20.2.4, fMRIPrep corrected slice timing wherever it could, and did not record it.
    if values.get("SliceTimingCorrected", "SliceTiming" in values):
        return (
            f"The sidecars suggest slice-timing correction but give no StartTime, so {modelled}. "
            "If slices were corrected to another time, add it as StartTime to a "
            "task-<label>_bold.json file at the top of the derivatives folder."
        )
    return f"The sidecars give no StartTime and no slice-timing correction, so {modelled}."
