"""The temporal filter that a run's sidecars record, under XCP-D's keys."""

from pathlib import Path
from typing import Any

from pstop.common.butterworth import Butterworth
from pstop.common.tables import fold
from pstop.errors import InputError
from pstop.study.metadata import read_json
from pstop.study.study import Run

FILTER_NOTE = "The design got the filter of the series: "

_MAX_ORDER = 20
# For each filter, the keys of its high-pass and low-pass cutoffs.
_CUTOFF_KEYS = {
    fold("Bandpass filter"): ("High-pass cutoff (Hz)", "Low-pass cutoff (Hz)"),
    fold("High-pass filter"): ("cutoff (Hz)", None),
    fold("Low-pass filter"): (None, "cutoff (Hz)"),
}


def read_filter(run: Run, repetition_time: float) -> Butterworth | None:
    """From the series' own sidecar, or else the denoised image's. A raw one is the scanner's."""
    for path in reversed(run.sidecars):
        if path.name.endswith(("timeseries.json", "desc-denoised_bold.json")):
            recorded = read_json(path).get("SoftwareFilters")
            if recorded and recorded != "n/a":
                return parse_filter(recorded, repetition_time, path)
    return None


def parse_filter(recorded: Any, repetition_time: float, source: Path | str) -> Butterworth | None:
    """`recorded` is the value of `SoftwareFilters`."""
    filters = list(recorded.items()) if isinstance(recorded, dict) else []
    if len(filters) != 1 or fold(filters[0][0]) not in _CUTOFF_KEYS:
        raise InputError(
            f"{source}: SoftwareFilters is {str(recorded)[:200]}. pstop can apply one "
            "'Bandpass filter', 'High-pass filter' or 'Low-pass filter', as XCP-D records them."
        )
    name, terms = filters[0]
    values = {fold(key): value for key, value in terms.items()} if isinstance(terms, dict) else {}

    def number(key: str | None) -> float:
        value: Any = values.get(fold(key)) if key else 0
        if type(value) not in (int, float) or not 0 <= value < 1e6:
            raise InputError(f"{source}: the {name} needs {key!r}, as a number without quotes.")
        return float(value)

    high_pass, low_pass = map(number, _CUTOFF_KEYS[fold(name)])
    order, nyquist = number("Filter order"), 0.5 / repetition_time
    if not high_pass < (low_pass or nyquist) <= nyquist or order not in range(1, _MAX_ORDER + 1):
        raise InputError(
            f"{source}: the {name} {terms} cannot be right for a RepetitionTime of "
            f"{repetition_time:g} s. Cutoffs must rise from high-pass to low-pass and lie below "
            f"{nyquist:g} Hz, and the order must be from 1 to {_MAX_ORDER}. Correct the sidecar."
        )
    low_pass = low_pass if low_pass < nyquist else 0
    return Butterworth(high_pass, low_pass, int(order)) if high_pass or low_pass else None
