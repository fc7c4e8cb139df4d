"""Second-level designs: one mean for each group, centred covariates, and slopes by group."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, pairwise
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.linalg import null_space, orth

from pstop.common.vocabulary import as_label
from pstop.errors import InputError, suggest
from pstop.study.levels import ordered_levels

MAX_COLUMNS = 100
_TOLERANCE = 1e-7


class DesignError(InputError):
    """These participants cannot support this design."""


@dataclass(frozen=True, eq=False)
class Term:
    """The hypothesis that `weights @ coefficients` is zero: t for one row, F for more."""

    name: str
    label: str  # for file names
    description: str
    weights: NDArray[np.float64]
    kind: Literal["mean", "group", "pair", "covariate", "interaction"]

    @property
    def is_mean(self) -> bool:
        return self.kind == "mean"

    @property
    def rank(self) -> int:
        return len(self.weights)


@dataclass(frozen=True, eq=False)
class GroupDesign:
    """Participants sorted by group, then by id, so that no result depends on a table's order."""

    ids: tuple[str, ...]
    matrix: NDArray[np.float64]
    levels: tuple[str, ...]  # empty for one sample
    sizes: tuple[int, ...]
    pools_variances: bool
    terms: tuple[Term, ...]
    families: tuple[str, ...] | None = None  # each person's block
    roster: tuple[str, ...] = ()  # the `units` of the whole study, if these are only some of them
    _columns: dict[bytes, NDArray[np.float64]] = field(default_factory=dict)

    @cached_property
    def units(self) -> tuple[str, ...]:
        """What is independent: the blocks, or else the people."""
        return self.ids if self.families is None else tuple(dict.fromkeys(self.families))

    @cached_property
    def blocks(self) -> NDArray[np.intp] | None:
        """Each person's place among the `units`; None where people are independent."""
        return None if self.families is None else pd.factorize(pd.Index(self.families))[0]

    @property
    def groups(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(np.cumsum([0, *self.sizes]).tolist())]

    @cached_property
    def strata(self) -> list[slice]:
        """The sets of rows that share a variance."""
        return [slice(0, len(self.ids))] if self.pools_variances else self.groups

    @cached_property
    def spans(self) -> list[NDArray[np.float64]]:
        """For each stratum, orthonormal rows that span its part of the design."""
        unit = self.matrix / np.linalg.norm(self.matrix, axis=0)
        return [orth(unit[rows], rcond=1e-10).T for rows in self.strata]

    @property
    def residual_df(self) -> int:
        return len(self.ids) - len(self.matrix.T)

    def term(self, name: str) -> Term:
        for term in self.terms:
            if name in (term.name, term.label):
                return term
        raise InputError(
            f"The design has no term {name!r}. " + suggest(name, [t.name for t in self.terms])
        )

    def group_mean(self, level: str) -> Term:
        weights = np.eye(self.matrix.shape[1])[[self.levels.index(level)]]
        return Term("mean", "mean", f"the mean of {level}", weights, "mean")

    def columns_for(self, term: Term) -> NDArray[np.float64]:
        """The same model as (columns, people): nuisance first, then what the term tests."""
        key = term.weights.tobytes()
        if key not in self._columns:
            lengths = np.linalg.norm(self.matrix, axis=0)  # so that units cannot matter
            weights = term.weights / lengths
            mixing = np.hstack([null_space(weights), np.linalg.pinv(weights)])
            self._columns[key] = np.ascontiguousarray((self.matrix / lengths @ mixing).T)
        return self._columns[key]


def build_design(
    people: pd.DataFrame,
    levels: Sequence[str] = (),
    covariates: Sequence[str] = (),
    *,
    interactions: Sequence[str] = (),
    blocks: pd.Series | None = None,
    pools_variances: bool = False,
) -> GroupDesign:
    """From `participant_id`, `group` if there are levels, and numeric or text covariates.

    People who lack one of these values are left out. `interactions` are covariates whose slope
    differs by group. `blocks` names everyone's block, with `participant_id` as its index.
    """
    if interactions and not levels:
        raise DesignError(
            f"group.interactions names {interactions[0]!r}, but there are no groups whose slopes "
            "could differ. Set group.column, or move it to group.covariates."
        )
    covariates = list(dict.fromkeys([*covariates, *interactions]))
    if taken := {"mean", "group", "participant_id"} & set(covariates):
        raise InputError(f"A covariate cannot be called {min(taken)!r}. Rename the column.")
    codes = people["group"].map({v: i for i, v in enumerate(levels)}) if levels else 0
    _check_covariates_in_groups(people, levels, covariates)
    people = people.assign(group=codes).dropna(subset=["group", *covariates])
    people = people.sort_values(["group", "participant_id"])
    cells = np.eye(max(len(levels), 1))[people["group"].to_numpy(int)]
    sizes = tuple(cells.sum(axis=0).astype(int).tolist())
    _check_sizes(levels, sizes)
    parts = {"group" if levels else "the mean": cells}
    descriptions = {}
    for name in covariates:
        parts[name], descriptions[name] = _covariate_columns(people[name])
        if name in interactions:
            parts[name] = _by_group(name, parts[name], cells, levels)
    matrix = np.hstack(list(parts.values()))
    _check_rank(parts)
    identity = np.eye(matrix.shape[1])
    ends = np.cumsum([part.shape[1] for part in parts.values()])
    terms = _group_terms(levels, identity[: ends[0]])
    for name, (start, stop) in zip(covariates, pairwise(ends), strict=True):
        rows = identity[start:stop]
        if name in interactions:
            terms += _interaction_terms(name, descriptions[name], levels, rows)
        else:
            terms.append(Term(name, as_label(name), descriptions[name], rows, "covariate"))
    ids = tuple(people["participant_id"])
    families = None if blocks is None else tuple(blocks.loc[list(ids)])
    design = GroupDesign(
        ids, matrix, tuple(levels), sizes, pools_variances, _distinct(terms), families
    )
    _check_blocks(design)
    return design


def _by_group(
    name: str, columns: NDArray[np.float64], cells: NDArray[np.float64], levels: Sequence[str]
) -> NDArray[np.float64]:
    """A copy of the columns for each group in turn, which is zero outside that group."""
    for level, cell in zip(levels, cells.T, strict=True):
        own = columns[cell > 0]
        if np.linalg.matrix_rank(own - own[0]) < columns.shape[1]:
            raise DesignError(
                f"In the group {level!r}, {name} does not vary or lacks a category, so it has no "
                "slope there. Move it from group.interactions to group.covariates."
            )
    return np.hstack([columns * cell[:, None] for cell in cells.T])


def _interaction_terms(
    name: str, meaning: str, levels: Sequence[str], rows: NDArray[np.float64]
) -> list[Term]:
    slopes = rows.reshape(len(levels), -1, rows.shape[1])
    differences = (slopes[:1] - slopes[1:]).reshape(-1, rows.shape[1])
    compared = " minus ".join(levels) if len(differences) == 1 else "any difference among groups"
    label, averaged = as_label(f"group by {name}"), f"{meaning}, with groups weighted equally"
    return [
        Term(name, as_label(name), averaged, slopes.mean(axis=0), "covariate"),
        Term(label, label, f"{compared}, in {meaning}", differences, "interaction"),
    ]


def _check_blocks(design: GroupDesign) -> None:
    if design.families is None:
        return
    for level, rows in zip(design.levels or (None,), design.groups, strict=True):
        if len(set(design.families[rows])) < 2:
            who = "All participants" if level is None else f"All of the group {level!r}"
            raise DesignError(
                f"{who} are in one block, and a test needs at least two. Check that group.blocks "
                "names a column such as the family, and not the groups themselves."
            )


def _group_terms(levels: Sequence[str], cells: NDArray[np.float64]) -> list[Term]:
    meaning = "the mean, with groups weighted equally" if levels else "the mean"
    terms = [Term("mean", "mean", meaning, cells.mean(axis=0, keepdims=True), "mean")]
    if len(levels) == 2:
        meaning = " minus ".join(levels)
        terms.append(Term("group", "group", meaning, cells[:1] - cells[1:], "group"))
    elif levels:
        meaning = f"any difference among {', '.join(levels)}"
        terms.append(Term("group", "group", meaning, cells[:1] - cells[1:], "group"))
        for first, second in combinations(range(len(levels)), 2):
            meaning = f"{levels[first]} minus {levels[second]}"
            is_spelt = as_label(levels[first]) and as_label(levels[second])
            name = as_label(meaning) if is_spelt else f"group{first + 1}Minus{second + 1}"
            terms.append(Term(name, name, meaning, cells[[first]] - cells[[second]], "pair"))
    return terms


def _distinct(terms: list[Term]) -> tuple[Term, ...]:
    """Number the terms whose names or file names would clash, even if only in case."""
    distinct: dict[str, Term] = {}
    labels = {""}
    for number, term in enumerate(terms, 1):
        if term.label.casefold() in labels:
            term = replace(term, label=f"{term.label}Term{number}")
        if term.name in distinct:
            term = replace(term, name=term.label)
        distinct[term.name] = term
        labels.add(term.label.casefold())
    return tuple(distinct.values())


def _covariate_columns(values: pd.Series) -> tuple[NDArray[np.float64], str]:
    name = values.name
    if values.nunique() < 2:
        raise DesignError(
            f"The covariate {name!r} is the same for everyone, so the design is rank-deficient. "
            "Remove it from the covariates."
        )
    if pd.api.types.is_numeric_dtype(values):
        columns, meaning = values.to_numpy(float)[:, None], f"the slope per unit of {name}"
        if not np.isfinite(columns).all():
            raise InputError(f"The covariate {name!r} holds an infinite value. Correct it.")
    else:
        levels = ordered_levels(values)
        if len(levels) > min(MAX_COLUMNS, max(len(values) // 2, 2)):
            raise DesignError(
                f"The covariate {name!r} is text with {len(levels)} levels for {len(values)} "
                "participants. If it is a number, correct the entries that are not; "
                "otherwise merge levels."
            )
        columns = (values.to_numpy()[:, None] == np.array(levels[:-1], object)).astype(float)
        two = len(levels) == 2
        meaning = f"{name}: {' minus '.join(levels)}" if two else f"any difference by {name}"
    return columns - columns.mean(axis=0), meaning


def _check_covariates_in_groups(
    people: pd.DataFrame, levels: Sequence[str], covariates: Sequence[str]
) -> None:
    if not levels or not covariates:
        return
    groups = people.groupby("group")
    counts = groups[list(covariates)].count()[groups.size() > 1]
    counts = counts[counts.index.isin(levels)]
    for name in covariates:
        having = [level for level in levels if counts[name].get(level, 0) > 1]
        if having and len(having) < len(counts):
            lacking = ", ".join(counts.index.difference(having))
            raise DesignError(
                f"Fewer than two participants in {lacking} have a value of {name}, so groups "
                f"cannot be compared with it as a covariate. To analyse {' and '.join(having)} "
                f"alone, set group.levels = {json.dumps(having, ensure_ascii=False)}; "
                f"otherwise remove {name} from group.covariates."
            )


def _check_sizes(levels: Sequence[str], sizes: tuple[int, ...]) -> None:
    for level, size in zip(levels, sizes, strict=False):
        if size < 2:
            raise DesignError(
                f"The group {level!r} has {'only one' if size else 'no'} participant with "
                "complete data, and a group needs at least two. Fill in what is missing, correct "
                "the name if it is misspelt, or list the groups to compare in group.levels."
            )
    if sum(sizes) < 2:
        raise DesignError(
            f"A group test needs at least two participants with complete data, not {sum(sizes)}. "
            "Add participants, or check why the others are left out."
        )


def _check_rank(parts: dict[str, NDArray[np.float64]]) -> None:
    matrix = np.hstack(list(parts.values()))
    n_people, n_columns = matrix.shape
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"The group design has {n_columns} columns, and pstop fits up to {MAX_COLUMNS}. "
            "Check the group column, or use fewer covariates."
        )
    if n_columns >= n_people:
        raise DesignError(
            f"The group design has {n_columns} columns for {n_people} participants, which leaves "
            "no degrees of freedom. Use fewer covariates."
        )
    _, strengths, directions = np.linalg.svd(matrix / np.linalg.norm(matrix, axis=0), False)
    if strengths[-1] < _TOLERANCE:
        names = np.repeat(list(parts), [part.shape[1] for part in parts.values()])
        involved = dict.fromkeys(names[np.abs(directions[-1]) > 1e-4].tolist())
        raise DesignError(
            f"The group design is rank-deficient: {' and '.join(involved)} are collinear, so "
            "their effects cannot be told apart. Remove one of these covariates."
        )
