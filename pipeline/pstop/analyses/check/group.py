"""Checking what the group level will need: participants.tsv, names in the settings, one grid."""

from collections import Counter
from collections.abc import Mapping, Sequence

import pandas as pd

from pstop.analyses.check.visits import Findings
from pstop.errors import InputError, suggest
from pstop.spaces.base import Space, usual_space
from pstop.spaces.kinds import space_of
from pstop.study.levels import ordered_levels
from pstop.study.participants import as_covariate, read_participants
from pstop.study.study import Study, Visit


def check_group(study: Study, visits: Sequence[Visit], grids: Mapping[str, Space]) -> Findings:
    """`grids` holds the space of each visit that has images, by the visit's name."""
    found = Findings()
    _check_grids(grids, found)
    _check_named_things(study, found)
    if grids:
        _check_places(study, usual_space(grids), found)
    _check_sessions(study, visits, found)
    with found.collecting():
        _check_people(study, visits, read_participants(study.bids_dir), found)
    if study.settings.predict.outcome:
        from pstop.analyses.prediction.inputs import check_outcome  # slow to import

        with found.collecting():
            found.notes += check_outcome(study, visits)
    return found


def _check_grids(grids: Mapping[str, Space], found: Findings) -> None:
    usual = usual_space(grids) if grids else None
    for name, space in grids.items():
        with found.collecting():
            (usual or space).require_same(space, name)


def _check_places(study: Study, space: Space, found: Findings) -> None:
    if not space.is_continuous:
        with found.collecting():
            space.read_rois(study.settings.rois or {})
        with found.collecting():
            if study.settings.group.mask:
                space.read_mask(study.settings.group.mask, "group.mask")


def _check_named_things(study: Study, found: Findings) -> None:
    settings = study.settings
    found.problems += [
        f"group.contrasts names {name!r}, which the first level does not make. "
        + suggest(name, settings.contrasts)
        for name in settings.group_contrasts
        if name not in settings.contrasts
    ]
    regions = [roi.mask or roi.atlas for roi in (settings.rois or {}).values()]
    for path in filter(None, [settings.group.mask, *regions]):
        with found.collecting():
            space_of(path)


def _check_sessions(study: Study, visits: Sequence[Visit], found: Findings) -> None:
    wanted = study.settings.group.sessions
    sessions = {visit.session for visit in visits if visit.session}
    if wanted is None and len({visit.participant for visit in visits}) < len(visits):
        found.notes.append(
            "Some participants have several sessions, so the group level needs --session-label "
            "or group.sessions."
        )
    for label in wanted if isinstance(wanted, tuple) else ():
        if label.removeprefix("ses-") not in sessions:
            advice = suggest(label, sorted(sessions)) if sessions else "Remove the key."
            found.problems.append(f"group.sessions names {label!r}, which nobody has. {advice}")


def _check_people(
    study: Study, visits: Sequence[Visit], listed: pd.DataFrame, found: Findings
) -> None:
    settings, n_before = study.settings.group, len(found.problems)
    ids = pd.Series(sorted({visit.participant_id for visit in visits}), dtype="str")
    people = ids.to_frame("participant_id").merge(listed, how="left", on="participant_id")
    if len(listed) and (unlisted := ids[~ids.isin(listed["participant_id"])]).size:
        found.notes.append(f"Not in participants.tsv: {name_some(list(unlisted))}.")
    column = "group" if settings.column is None and "group" in listed else settings.column
    levels: tuple[str, ...] = ()
    with found.collecting():
        levels = _check_levels(listed, people, column, settings.levels, found)
    covariates = [name for name in settings.covariates if name != "mean_fd" or name in people]
    values = {}
    for name in covariates:
        with found.collecting():
            is_text = name in settings.categorical and name in people
            values[name] = people[name] if is_text else as_covariate(people, name)
            _note_missing(ids, values[name], name, found)
    if (levels or covariates) and len(found.problems) == n_before:
        design = people.assign(**values).assign(group=people[column] if levels else "")
        _check_design(design, levels, covariates, found, is_whole=2 * len(ids) > len(listed))


def _check_levels(
    listed: pd.DataFrame,
    people: pd.DataFrame,
    column: str | None,
    wanted: tuple[str, ...] | None,
    found: Findings,
) -> tuple[str, ...]:
    """The groups that have members among these people, if there are at least two."""
    if not column:
        if wanted:
            raise InputError("group.levels is set without group.column. Name the column.")
        return ()
    if column not in listed:
        raise InputError(
            f"participants.tsv has no column {column!r}, which group.column names. "
            + suggest(column, listed.columns)
        )
    sizes = Counter(people[column].dropna())
    levels = tuple(level for level in ordered_levels(listed[column], wanted) if sizes[level])
    found.notes.append(f"Groups by {column}: {name_some([f'{x} ({sizes[x]})' for x in levels])}.")
    _note_missing(people["participant_id"], people[column], column, found)
    return levels if len(levels) > 1 else ()


def _note_missing(ids: pd.Series, values: pd.Series, column: str, found: Findings) -> None:
    if lacking := list(ids[values.isna()]):
        found.notes.append(
            f"No value of {column}, so left out of the tests that need it: {name_some(lacking)}."
        )


def _check_design(
    people: pd.DataFrame,
    levels: Sequence[str],
    covariates: Sequence[str],
    found: Findings,
    *,
    is_whole: bool,
) -> None:
    """A few chosen participants need not support the design of the whole study."""
    from pstop.analyses.group.maths.design import build_design  # SciPy is slow to import

    try:
        build_design(people, levels, covariates)
    except InputError as error:
        (found.problems if is_whole else found.notes).append(f"For the group level: {error}")


def name_some(names: Sequence[str], limit: int = 6) -> str:
    """The first names of a list, and how many more there are."""
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
