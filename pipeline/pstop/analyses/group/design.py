"""The group design of a cohort, for whichever of its people have a given measurement."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import pandas as pd

from pstop.analyses.group.maths.design import GroupDesign, build_design
from pstop.study.families import blocks_of
from pstop.study.participants import as_covariate
from pstop.study.people import People, as_text


class Designer:
    """Reads the covariates once, and builds a design for each set of people."""

    def __init__(self, people: People) -> None:
        settings = people.settings
        self.table = design_table(people.participants, settings.predictors, settings.categorical)
        self.covariates = settings.predictors
        self.interactions = settings.interactions
        self.blocks = blocks_of(people)
        self.pools_variances = settings.variances == "equal"
        # A group that was asked for and has lost everyone must be refused, not passed over.
        named = settings.levels or ()
        self.levels = named if len(named) > 1 else people.levels

    def design(self, ids: Sequence[str], further: pd.Series | None = None) -> GroupDesign:
        """`further` is one more covariate, by `participant_id`."""
        people, covariates = self.table[self.table["participant_id"].isin(ids)], self.covariates
        if further is not None:
            covariates += (str(further.name),)
            people = people.assign(**{covariates[-1]: people["participant_id"].map(further)})
        design = build_design(
            people, self.levels, covariates, interactions=self.interactions, blocks=self.blocks,
            pools_variances=self.pools_variances,
        )  # fmt: skip
        return replace(design, roster=self._roster)

    @cached_property
    def _roster(self) -> tuple[str, ...]:
        """Every design takes its draws from those for everyone, so that all tests share them."""
        people = self.table.dropna(subset=list(self.covariates))
        if self.levels:
            codes = people["group"].map({level: code for code, level in enumerate(self.levels)})
            people = people.loc[codes.dropna().sort_values(kind="stable").index]
        ids = people["participant_id"]
        return tuple(dict.fromkeys(ids if self.blocks is None else ids.map(self.blocks)))


def design_table(
    participants: pd.DataFrame, covariates: Sequence[str], categorical: Sequence[str]
) -> pd.DataFrame:
    """`participant_id`, `group` if there is one, and each covariate as numbers or as text."""
    table = participants.filter(["participant_id", "group"])
    for name in covariates:
        if name in participants:
            is_numeric = pd.api.types.is_numeric_dtype(participants[name])
            if is_numeric and name not in categorical:
                table[name] = participants[name].astype(float)
                continue
            participants = participants.assign(**{name: as_text(participants[name])})
        is_category = name in categorical and name in participants
        table[name] = participants[name] if is_category else as_covariate(participants, name)
    return table
