"""Reading a study's events files, all through the same mapping."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pstop.common.arrays import Floats
from pstop.common.tables import Table, fold, read_table
from pstop.errors import InputError
from pstop.events.drafts import describe_columns, draft_mapping
from pstop.events.layouts import ONSET_NAMES, TIME_KEYS
from pstop.events.mapping import Mapping, work_out
from pstop.events.rules import Unsure
from pstop.events.sample import sample_files
from pstop.events.settings import EventsSettings
from pstop.events.trials import Trials
from pstop.study.provenance import content_identity
from pstop.study.study import Study, Visit

if TYPE_CHECKING:
    import pandas as pd

TRIAL_COLUMNS = ("onset", "outcome", "response_time", "stop_signal_delay")
_MAX_SAMPLE_ROWS = 50_000
Header = frozenset[str]


@dataclass(frozen=True)
class Events:
    """One run's trials in order of onset, without filler rows, and how they were read."""

    columns: dict[str, np.ndarray]  # TRIAL_COLUMNS, and any that were to be kept
    durations: Floats  # of each trial, in seconds; NaN where the file gives none
    mapping: EventsSettings
    understood: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


class Reader:
    """Reads any file of a study, through the mapping that the `sample` of its files gives.

    Files with other columns have a mapping of their own. For a file with a label that the
    sample lacks, the mapping is worked out from the sample and that file. With `is_plan`, a
    stop trial of unknown outcome is `stop_other`.
    """

    def __init__(
        self, sample: Iterable[Path], settings: EventsSettings, *, is_plan: bool = False
    ) -> None:
        self._settings, self._is_plan = settings, is_plan
        self._tables: dict[Path, Table] = {}
        self._alike: dict[Header, list[Table]] = defaultdict(list)
        self._mappings: dict[Header, Mapping] = {}
        self._drafts: dict[tuple[Path, ...], list[str]] = {}
        for path in sample:
            with suppress(InputError):  # it is refused when its own turn comes
                if sum(map(len, self._tables.values())) < _MAX_SAMPLE_ROWS:
                    self._tables[path] = _load(path, settings)
        for table in filter(len, self._tables.values()):
            self._alike[frozenset(table.columns)].append(table)

    @property
    def has_sample(self) -> bool:
        return bool(self._tables)

    def choices(self) -> list[str]:
        """The decisions that rest on the sample, and not on a file's own names and labels."""
        found: set[str] = set()
        for header in self._alike:
            with suppress(InputError):
                mapping = self._mapping_of(header)
                found.update(["refused"] if mapping.doubt else mapping.choices)
        return sorted(found)

    def read(self, path: Path, keep: Sequence[str] = ()) -> Events:
        """The trials of one run, with those columns in `keep` that the file has."""
        table = self._tables.get(path) or _load(path, self._settings)
        if not len(table):
            empty = {
                name: np.empty(0, "U12" if name == "outcome" else float) for name in TRIAL_COLUMNS
            }
            return Events(empty, np.empty(0), self._settings)
        header = frozenset(table.columns)
        mapping = self._mapping_of(header) if header in self._alike else None
        is_known = mapping and (path in self._tables or mapping.doubt or mapping.covers(table))
        if mapping is None or not is_known:
            mapping = self._work_out([*self._alike.get(header, ()), table])
        if mapping.doubt:
            others = (
                f", like {len(mapping.tables) - 1} other file(s)," if mapping.tables[1:] else ""
            )
            raise self._refusal(mapping.tables[0], others, str(mapping.doubt), mapping)
        try:
            trials = next((run for run in mapping.runs if run.table.path == path), None)
            return _as_events(trials or mapping.read(table), mapping.settings, keep)
        except Unsure as doubt:
            if not any(each is table for each in mapping.tables):
                mapping = replace(mapping, tables=[*mapping.tables[:3], table])
            raise self._refusal(table, "", str(doubt), mapping) from None

    def read_runs(self, visit: Visit, keep: Sequence[str] = ()) -> dict[str, Events]:
        return {run.label: self.read(run.events, keep) for run in visit.runs if run.events}

    def _mapping_of(self, header: Header) -> Mapping:
        if header not in self._mappings:
            self._mappings[header] = self._work_out(self._alike[header])
        return self._mappings[header]

    def _work_out(self, tables: Sequence[Table]) -> Mapping:
        """A list of columns may name some that only the study's other files have."""
        settings = self._settings
        for key in TIME_KEYS:
            listed = getattr(settings, key) or ()
            here = tuple(each for each in listed if tables[0].find(each.column))
            anywhere = [*tables, *self._tables.values()]
            if here and all(any(t.find(each.column) for t in anywhere) for each in listed):
                settings = settings.model_copy(update={key: here})
        return work_out(tables, settings, is_plan=self._is_plan)

    def _refusal(self, table: Table, others: str, reason: str, mapping: Mapping) -> InputError:
        paths = tuple(each.path for each in mapping.tables)
        if paths not in self._drafts:
            self._drafts[paths] = draft_mapping(mapping)
        lines = [
            f"{table.path}{others} cannot be read as it is: {reason}.",
            "",
            "Its columns and values:",
            *(f"    {line}" for line in describe_columns(table)),
            "",
            "Check this mapping, save it as a .toml file, and pass it with --config:",
            "",
            *(f"    {line}".rstrip() for line in self._drafts[paths]),
        ]
        return InputError("\n".join(lines))


def study_reader(study: Study) -> Reader:
    """The same reader for every job on a study, whichever participants it has."""
    sample = tuple((path, content_identity(path)) for path in sample_files(study))
    return _reader_of(sample, study.settings.events.model_dump_json())


@lru_cache(maxsize=2)
def _reader_of(sample: tuple[tuple[Path, str], ...], settings: str) -> Reader:
    return Reader([path for path, _ in sample], EventsSettings.model_validate_json(settings))


def visit_reader(visit: Visit, settings: EventsSettings, *, is_plan: bool = False) -> Reader:
    """A reader for runs that belong to no study."""
    return Reader([run.events for run in visit.runs if run.events], settings, is_plan=is_plan)


def _load(path: Path, settings: EventsSettings) -> Table:
    names = [each.column for each in settings.onset] if settings.onset else ONSET_NAMES
    expected = f"a column named {names[0]!r} (events.onset can name another)"
    folded = set(map(fold, names))
    table = read_table(path, lambda name: fold(name) in folded, expected)
    # A file that was saved twice can keep quotation marks inside its cells.
    quoted = {
        name: [cell.strip("\"'") for cell in cells]
        for name, cells in table.columns.items()
        if '"' in (text := "".join(cells)) or "'" in text
    }
    return replace(table, columns=table.columns | quoted) if quoted else table


def _as_events(trials: Trials, mapping: EventsSettings, keep: Sequence[str]) -> Events:
    table, times, delays = trials.table, trials.response_time, trials.delay
    outcome = np.where(trials.outcome == "any_stop", "stop_other", trials.outcome)
    columns = dict(
        zip(TRIAL_COLUMNS, (trials.onset, outcome, times.seconds, delays.seconds), strict=True)
    )
    columns |= {
        n: np.array(table.numbers(n)) for n in keep if n in table.columns and n not in columns
    }
    column = table.find("duration")
    is_duration = column not in times.columns + delays.columns
    durations = table.numbers(column) if column and is_duration else [np.nan] * len(table)
    notes = list(trials.notes)
    if len(table) and not trials.answered.any():
        notes.append("There are no response times, so go RT is not modelled.")
    if len(table) and not trials.is_stop.any():
        notes.append("There are no stop trials.")
    elif len(table) and np.isnan(delays.seconds).all() and mapping.paradigm != "go/no-go":
        notes.append("There are no stop-signal delays, so SSD is not modelled.")
    return Events(columns, np.array(durations), mapping, tuple(trials.account), tuple(notes))


def as_frame(runs: dict[str, Events]) -> "pd.DataFrame":
    """The trials of several runs, with a first column `run`."""
    import pandas as pd  # slow to import, and not needed to tell whether results are stale

    sizes = [each.durations.size for each in runs.values()]
    names = dict.fromkeys([*TRIAL_COLUMNS, *(name for e in runs.values() for name in e.columns)])
    columns: dict[str, object] = {
        "run": pd.array(np.repeat(list(runs), sizes).tolist(), dtype="str")
    }
    for name in names:
        parts = [e.columns.get(name, e.durations * np.nan) for e in runs.values()]
        joined = np.concatenate(parts or [np.empty(0)])
        columns[name] = pd.array(joined.tolist(), dtype="str") if name == "outcome" else joined
    return pd.DataFrame(columns)


def median_duration(runs: dict[str, Events]) -> float | None:
    durations = np.concatenate([[], *(each.durations for each in runs.values())])
    return None if np.isnan(durations).all() else float(np.median(durations[~np.isnan(durations)]))


def split_count(line: str) -> tuple[str, int]:
    """A line of `understood` without its count of rows, and that count; 0 if it has none."""
    match = re.fullmatch(r"(.*) \((\d+)\)", line, re.DOTALL)
    return (match[1], int(match[2])) if match else (line, 0)
