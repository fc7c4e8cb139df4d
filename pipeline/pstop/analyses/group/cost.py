"""The processor time and memory that the group level needs, judged before anyone is fitted."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from pstop.analyses.group.primary import MAX_PAIRED_GROUPS
from pstop.errors import InputError
from pstop.study.participants import read_people
from pstop.study.study import Study, Visit

# Seconds of one unhurried core. `python -m benchmarks.job_sizes` sets them beside measured runs.
_FIXED = 25  # imports and figures
_PER_VISIT = 0.1  # records, tables and the quality page
_PER_TRIAL = 1e-4
_PER_VALUE_READ = 2e-8
_PER_VALUE_TESTED = 6e-8
_PER_SIGNED_VALUE = {"screened": 1.2e-11, "tfce": 8e-11}  # in one sum of one draw
_PER_ELEMENT_DRAWN = {"screened": 1e-9, "tfce": 2e-7}
_SIGNATURE_TESTS, _SIGNATURE_DRAWS = 3, 1000  # in each group

_BASE_BYTES = 0.8e9
_BYTES_PER_TRIAL = 900
_BYTES_PER_VALUE = 8  # a contrast's maps stay in memory if they fill no more than half of it
_USUAL_TRIALS = 400


@dataclass(frozen=True)
class GroupCost:
    """With less than `ample_gb`, the maps are worked through in a file; `least_gb` is needed."""

    seconds: float
    least_gb: float
    ample_gb: float


def estimate_group_cost(study: Study, visits: Sequence[Visit], n_elements: float) -> GroupCost:
    settings, n_values = study.settings.group, len(visits) * n_elements
    n_trials = len(visits) * _n_trials(visits)
    n_groups, widths = _design_shape(study)
    n_contrasts = len(study.settings.group_contrasts)
    ranks = [1, n_groups - 1] if n_groups > 1 else [1]
    if settings.exploratory:
        n_pairs = n_groups * (n_groups - 1) // 2 if 2 < n_groups <= MAX_PAIRED_GROUPS else 0
        ranks += [1] * n_pairs + widths
    ranks += [max(n_groups - 1, 1)] * len(settings.interactions)
    is_named = settings.primary and not settings.exploratory
    ranks = [max(ranks)] * len(settings.named_tests) if is_named else ranks * n_contrasts
    tests = [(rank, settings.permutations) for rank in ranks]
    tests += [(1, min(settings.permutations, _SIGNATURE_DRAWS))] * _SIGNATURE_TESTS * n_groups

    kind = "tfce" if settings.correction == "tfce" else "screened"
    n_read = n_contrasts + len(study.settings.contrasts) + 2 * _SIGNATURE_TESTS
    seconds = _FIXED + _PER_VISIT * len(visits) + _PER_TRIAL * n_trials
    seconds += _PER_VALUE_READ * n_values * n_read
    for rank, draws in tests:
        n_sums = rank if settings.blocks else 1 + sum(widths)
        per_draw = _PER_SIGNED_VALUE[kind] * n_values * n_sums
        per_draw += _PER_ELEMENT_DRAWN[kind] * n_elements * rank
        seconds += _PER_VALUE_TESTED * n_values * n_sums**0.5 + draws * per_draw
    least = _BASE_BYTES + _BYTES_PER_TRIAL * n_trials
    ample = max(least, _BASE_BYTES + _BYTES_PER_VALUE * n_values)
    return GroupCost(seconds, least / 1e9, ample / 1e9)


def _n_trials(visits: Sequence[Visit]) -> int:
    """The rows of the first visit's events. A file that cannot be read is reported elsewhere."""
    with suppress(OSError, IndexError):
        paths = [run.events for run in visits[0].runs if run.events]
        return sum(len(path.read_bytes().splitlines()) for path in paths)
    return _USUAL_TRIALS


def _design_shape(study: Study) -> tuple[int, list[int]]:
    """The number of groups, and each covariate's number of columns."""
    settings, people = study.settings.group, pd.DataFrame()
    with suppress(InputError):
        people = read_people(study)
    column = "group" if settings.column is None else settings.column
    n_groups = len(settings.levels or ()) or (people[column].nunique() if column in people else 1)

    def width(name: str) -> int:
        if name not in people:
            return 1
        is_number = pd.to_numeric(people[name].dropna(), errors="coerce").notna().all()
        is_slope = is_number and name not in settings.categorical
        return 1 if is_slope else max(people[name].nunique() - 1, 1)

    return max(n_groups, 1), [width(name) for name in settings.predictors]
