"""The group design of a cohort, for whichever of its people have a given measurement."""

from collections.abc import Sequence

import pandas as pd

from pstop.analyses.group.maths.design import GroupDesign, build_design
from pstop.study.participants import as_covariate
from pstop.study.people import People, as_text


class Designer:
    """Reads the covariates once, and builds a design for each set of people."""

    def __init__(self, people: People) -> None:
        settings = people.settings
        self.table = design_table(people.participants, settings.covariates, settings.categorical)
        self.covariates = settings.covariates
        self.pools_variances = settings.variances == "equal"
        # A group that was asked for and has lost everyone must be refused, not passed over.
        named = settings.levels or ()
        self.levels = named if len(named) > 1 else people.levels

    def design(self, ids: Sequence[str]) -> GroupDesign:
        people = self.table[self.table["participant_id"].isin(ids)]
        return build_design(
            people, self.levels, self.covariates, pools_variances=self.pools_variances
        )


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
