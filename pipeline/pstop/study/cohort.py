"""Who enters the group analyses, and why the others do not."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.errors import InputError, suggest
from pstop.spaces.base import Elements, Space, common_space
from pstop.spaces.kinds import space_of
from pstop.study.by_hand import stated_exclusions
from pstop.study.job import Job
from pstop.study.participants import computed_covariates, read_people
from pstop.study.people import People, choose_people
from pstop.study.statmaps import read_statmaps
from pstop.study.study import Study, Visit
from pstop.study.summaries import Exclusion, FitSummary
from pstop.study.verdicts import read_verdicts

_EXCLUSION_COLUMNS = {
    "participant_id": "The participant",
    "session": "The session that is left out; n/a for all of them",
    "run": "The run that is left out; n/a for all of them",
    "contrast": "The contrast that is left out; n/a for all of them",
    "reason": "Why",
    "part": "volumes or voxels, where only some of those are left out and the run is used",
}


@dataclass(frozen=True)
class _Member:
    """A visit that is included, with its fit if the analysis uses images."""

    visit: Visit
    fit: FitSummary | None


@dataclass(frozen=True, eq=False)
class Cohort(People):
    """The included people. Several sessions of one person are combined into one map."""

    study: Study
    members: dict[str, list[_Member]]

    @cached_property
    def space(self) -> Space:
        """The space of the maps. A participant on another one than most is refused by name."""
        paths = [
            self.study.outputs_of(member.visit).mask
            for members in self.members.values()
            for member in members
        ]
        if not paths:
            raise InputError("No participant has maps. See group/exclusions.tsv for why.")
        return common_space({str(path): space_of(path, self.study.space) for path in paths})

    def ids_with(self, contrast: str) -> list[str]:
        return [person for person in self.members if self._weighted_visits(person, contrast)]

    def read_mask(self, person: str) -> NDArray[np.bool_]:
        """The elements that all of a person's sessions cover."""
        paths = [self.study.outputs_of(member.visit).mask for member in self.members[person]]
        return np.asarray(np.logical_and.reduce([self.space.read_map(p) > 0 for p in paths]))

    def read_person(
        self, person: str, contrasts: Sequence[str], elements: Elements, stat: str = "effect"
    ) -> NDArray[np.float32]:
        """Effects or their variances as (contrasts, elements); NaN where the person has none."""
        rows = np.full((len(contrasts), len(elements)), np.nan, np.float32)
        values = {
            member.visit.name: self._read_statmaps(member, contrasts, elements, stat)
            for member in self.members[person]
        }
        for index, contrast in enumerate(contrasts):
            parts = [
                (weight**2 if stat == "variance" else weight) * values[visit.name][contrast]
                for visit, weight in self._weighted_visits(person, contrast)
            ]
            if parts:
                rows[index] = sum(parts)
        rows[:, ~elements.take(self.read_mask(person))] = np.nan
        return rows

    def _read_statmaps(
        self, member: _Member, contrasts: Sequence[str], elements: Elements, stat: str
    ) -> dict[str, NDArray[Any]]:
        fit = member.fit or FitSummary()
        own = [contrast for contrast in contrasts if contrast in fit.contrasts]
        maps = read_statmaps(self.study.outputs_of(member.visit), fit, self.space, own, stat)
        return dict(zip(own, map(elements.take, maps), strict=True))

    def _weighted_visits(self, person: str, contrast: str) -> list[tuple[Visit, float]]:
        visits = [m.visit for m in self.members[person] if m.fit and contrast in m.fit.contrasts]
        return self.weigh_visits(visits)

    def weigh_visits(self, visits: Sequence[Visit]) -> list[tuple[Visit, float]]:
        """How one person's sessions combine: as their mean, or as a difference."""
        pair = _session_pair(self.study)
        if not pair:
            return [(visit, 1 / len(visits)) for visit in visits]
        if len(visits) < 2:
            return []
        return [(visit, 1 if visit.session == pair[0] else -1) for visit in visits]


def load_cohort(
    study: Study, visits: Sequence[Visit], *, imaging: bool, columns: Iterable[str | None] = ()
) -> Cohort:
    """With `imaging=False`, motion excludes nobody and no maps are needed.

    `columns` are those of the participants' table that the caller needs beyond the group design's.
    """
    if imaging:
        _check_sessions(study, visits)
        if lacking := [v.name for v in visits if not study.outputs_of(v).fit_summary.exists()]:
            raise InputError(
                f"{study.out_dir} has no first-level outputs for {', '.join(lacking[:10])}. "
                "Run the participant level first, or list them under exclude.participants."
            )
    return _assemble(study, visits, read_people(study, columns), imaging, _Log())


def people_among(study: Study, listed: pd.DataFrame, ids: Iterable[str]) -> People:
    return choose_people(listed, ids, study.settings.group, "participants.tsv")


def write_exclusions(job: Job, visits: Sequence[Visit]) -> None:
    """List all that is left out, using the first-level fits where they exist."""
    # Without a space, any fits on disk are left from other settings.
    table = list_exclusions(job.study, visits, imaging=job.study.space is not None)
    job.writer.write_table(job.study.outputs.table("exclusions"), table, _EXCLUSION_COLUMNS)


def list_exclusions(study: Study, visits: Sequence[Visit], *, imaging: bool) -> pd.DataFrame:
    log, listed = _Log(), read_people(study, [study.settings.predict.outcome])
    _log_absent(study, visits, list(listed["participant_id"]), log)
    cohort = _assemble(study, visits, listed, imaging, log)
    _log_missing_values(study, cohort.listed, log)
    return log.table(any(visit.session for visit in visits))


class _Log:
    """The rows of exclusions.tsv."""

    def __init__(self) -> None:
        self.rows: list[tuple[str | None, ...]] = []

    def add(self, person: str, exclusion: Exclusion, session: str | None = None) -> None:
        scope = (person, session, exclusion.run, exclusion.contrast)
        self.rows.append((*scope, exclusion.reason, exclusion.part))

    def note(self, person: str, reason: str) -> None:
        self.add(person, Exclusion(reason=reason))

    def table(self, has_sessions: bool) -> pd.DataFrame:
        table = pd.DataFrame(self.rows, columns=list(_EXCLUSION_COLUMNS), dtype="str")
        table = table.drop_duplicates().sort_values("participant_id", kind="stable")
        optional = ["part"] if has_sessions else ["part", "session"]
        unused = [name for name in optional if table[name].isna().all()]
        return table.drop(columns=unused).reset_index(drop=True)


def _assemble(
    study: Study, visits: Sequence[Visit], listed: pd.DataFrame, uses_fits: bool, log: _Log
) -> Cohort:
    members = _included_visits(study, visits, uses_fits, log)
    people = people_among(study, listed, members)
    for person, reason in people.left_out:
        log.note(person, reason)
    members = {person: members[person] for person in people.ids}
    if any(m.fit for kept in members.values() for m in kept) and "mean_fd" not in listed:
        motion = [_mean_fd(kept) for kept in members.values()]
        people.listed["mean_fd"] = people.participants["mean_fd"] = motion
    if members and (measured := [n for n in computed_covariates(study, listed) if n != "mean_fd"]):
        from pstop.study.performance.stored import measured_covariates  # SciPy is slow to import

        kept = [member.visit for own in members.values() for member in own]
        for name, values in measured_covariates(study, kept, measured).reindex(people.ids).items():
            people.listed[name] = people.participants[name] = values.to_numpy()
    return Cohort(**vars(people), study=study, members=members)


def _log_missing_values(study: Study, people: pd.DataFrame, log: _Log) -> None:
    needs = [(name, "the tests that adjust for it") for name in study.settings.group.predictors]
    for column, analysis in [*needs, (study.settings.predict.outcome, "the prediction")]:
        if column and column in people:
            for person in people["participant_id"][people[column].isna()]:
                log.note(person, f"No value of {column}: left out of {analysis}")


def _session_pair(study: Study) -> tuple[str, ...]:
    sessions = study.settings.group.sessions
    return tuple(s.removeprefix("ses-") for s in sessions) if isinstance(sessions, tuple) else ()


def _check_sessions(study: Study, visits: Sequence[Visit]) -> None:
    counts = Counter(visit.participant_id for visit in visits)
    if study.settings.group.sessions is None and max(counts.values(), default=0) > 1:
        raise InputError(
            f"{counts.most_common(1)[0][0]} has several sessions, which are not independent. "
            'Choose one with --session-label, or set group.sessions to "average" or to the two '
            "labels whose difference is wanted."
        )


def _log_absent(study: Study, visits: Sequence[Visit], listed: list[str], log: _Log) -> None:
    named = set()
    for person, session, run, reason in stated_exclusions(study.settings.exclude, study.task):
        log.add(person, Exclusion(run=run, reason=reason), session)
        named.add(person)
    for person in set(listed) - named - {visit.participant_id for visit in visits}:
        if any(f"_task-{study.task}_" in path.name for path in _func_files(study, person)):
            log.note(person, "Not among the participants or sessions selected for this run")
        else:
            log.note(person, f"Listed in participants.tsv, with no data for task {study.task}")


def _func_files(study: Study, person: str) -> Iterator[Path]:
    yield from (study.bids_dir / person).glob("*/*")
    yield from (study.bids_dir / person).glob("ses-*/*/*")


def _included_visits(
    study: Study, visits: Sequence[Visit], uses_fits: bool, log: _Log
) -> dict[str, list[_Member]]:
    pair = _session_pair(study)
    sessions = sorted({visit.session for visit in visits if visit.session})
    if unknown := [label for label in pair if label not in sessions]:
        fix = suggest(unknown[0], sessions) if sessions else "Remove the key."
        raise InputError(f"group.sessions names {unknown[0]!r}, which nobody has. {fix}")
    members = defaultdict(list)
    verdicts = read_verdicts(study, visits, imaging=uses_fits)
    for visit in visits:
        member, exclusions = (
            _Member(visit, verdicts[visit.name].fit),
            verdicts[visit.name].exclusions,
        )
        if pair and visit.session not in pair:
            exclusions = [Exclusion(reason="Not one of the two sessions in group.sessions")]
        for exclusion in exclusions:
            log.add(visit.participant_id, exclusion, visit.session)
        if not any(exclusion.is_total for exclusion in exclusions):
            members[visit.participant_id].append(member)
    for person, kept in list(members.items()):
        if pair and len(kept) < 2 and kept[0].fit:
            log.note(person, f"The difference needs both sessions, {pair[0]} and {pair[1]}")
            del members[person]
    return dict(members)


def _mean_fd(members: list[_Member]) -> float:
    known = [m.fit.mean_fd for m in members if m.fit and m.fit.mean_fd is not None]
    return float(np.mean(known)) if known else np.nan
