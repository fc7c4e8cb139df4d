"""Checking what the group level will need: participants.tsv, names in the settings, one grid."""

from collections import Counter
from collections.abc import Mapping, Sequence

import pandas as pd

from pstop.analyses.check.visits import Findings
from pstop.analyses.group.search_mask import read_search_mask
from pstop.analyses.rois.choice import choose_rois
from pstop.analyses.rois.settings import RoiSettings
from pstop.errors import InputError, suggest
from pstop.spaces.base import Space, usual_space
from pstop.spaces.kinds import space_of
from pstop.study.families import blocks_of
from pstop.study.participants import computed_covariates, read_people
from pstop.study.people import choose_people, listed_groups
from pstop.study.study import Study, Visit


def check_group(study: Study, visits: Sequence[Visit], grids: Mapping[str, Space]) -> Findings:
    """`grids` holds the space of each visit that has images, by the visit's name."""
    found = Findings()
    _check_grids(grids, found)
    _check_named_things(study, found)
    if grids and not found.problems:
        check_places(study, usual_space(grids), found)
    _check_sessions(study, visits, found)
    with found.collecting():
        _check_people(study, visits, read_people(study), found)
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


def check_places(study: Study, space: Space, found: Findings) -> None:
    """The user's own ROIs and mask must lie in the data. Default ROIs need not."""
    with found.collecting():
        choose_rois(space, study.settings.rois or {})
    with found.collecting():
        if study.settings.group.mask:
            read_search_mask(space, study.settings.group.mask)


def _check_named_things(study: Study, found: Findings) -> None:
    settings = study.settings
    primary = [contrast for contrast, _ in settings.group.named_tests]
    found.problems += [
        f"group.{key} names {name!r}, which the first level does not make. "
        + suggest(name, settings.contrasts)
        for key, names in (("contrasts", settings.group_contrasts), ("primary", primary))
        for name in names
        if name not in settings.contrasts
    ]
    places = [settings.group.mask, *(settings.rois or {}).values()]
    paths = [(p.mask or p.atlas) if isinstance(p, RoiSettings) else p for p in places]
    for path in filter(None, paths):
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
    ids, n_before = sorted({visit.participant_id for visit in visits}), len(found.problems)
    if len(listed) and (unlisted := sorted(set(ids).difference(listed["participant_id"]))):
        found.notes.append(f"Not in participants.tsv: {name_some(unlisted)}.")
    with found.collecting():
        computed_covariates(study, listed)  # their values are known only later
    wanted = study.settings.group
    covariates = tuple(name for name in wanted.predictors if name in listed)
    interactions = tuple(name for name in wanted.interactions if name in listed)
    settings = wanted.model_copy(update={"covariates": covariates, "interactions": interactions})
    ungrouped = settings.model_copy(update={"column": "", "levels": None})
    people = everyone = choose_people(listed, ids, ungrouped, "participants.tsv")
    with found.collecting():
        people = choose_people(listed, ids, settings, "participants.tsv")
        study.settings.report.check_groups(listed_groups(listed, people.column))
    if people.column:
        sizes = Counter(people.participants["group"].dropna())
        groups = [f"{level} ({sizes[level]})" for level in people.levels or sizes]
        found.notes.append(f"Groups by {people.column}: {name_some(groups)}.")
        _note_missing(everyone.listed, people.column, found)
    with found.collecting():
        blocks_of(people)
    if not (people.levels or covariates or wanted.primary):
        return
    from pstop.analyses.group.design import Designer, design_table  # SciPy is slow to import
    from pstop.analyses.group.primary import check_primary_terms

    for name in covariates:
        with found.collecting():
            _note_missing(design_table(people.listed, [name], settings.categorical), name, found)
    if len(found.problems) == n_before:
        try:
            design = Designer(people).design(ids)
            if covariates == wanted.predictors:
                check_primary_terms(wanted.named_tests, design)
        except InputError as error:
            # A few chosen participants need not support the design of the whole study.
            is_whole = 2 * len(ids) > len(listed)
            (found.problems if is_whole else found.notes).append(f"For the group level: {error}")


def _note_missing(people: pd.DataFrame, column: str, found: Findings) -> None:
    if lacking := list(people["participant_id"][people[column].isna()]):
        found.notes.append(
            f"No value of {column}, so left out of the tests that need it: {name_some(lacking)}."
        )


def name_some(names: Sequence[str], limit: int = 6) -> str:
    """The first names of a list, and how many more there are."""
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
