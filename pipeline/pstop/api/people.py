"""A caller's table of participants, in the form that participants.tsv is read into."""

from collections.abc import Sequence

import pandas as pd

from pstop.analyses.group.settings import GroupSettings
from pstop.errors import InputError, suggest
from pstop.study.people import People, choose_people, participant_id


def people_of(participants: pd.DataFrame, ids: Sequence[str], settings: GroupSettings) -> People:
    """The people who have maps, each of whom needs a row."""
    if not isinstance(participants, pd.DataFrame):
        raise InputError("Give participants as a data frame with a participant_id column.")
    for name in ("participant_id", *settings.predictors):
        if name not in participants:
            choices = map(str, participants.columns)
            raise InputError(f"participants has no column {name!r}. {suggest(name, choices)}")
    table = participants.reset_index(drop=True)
    listed = table["participant_id"].map(participant_id).astype("str")
    if len(twice := listed[listed.duplicated()]):
        raise InputError(f"participants has two rows for {twice.iloc[0]}. Keep one per person.")
    if unlisted := sorted(set(ids) - set(listed)):
        raise InputError(
            f"participants has no row for the map of {unlisted[0]}. Add it, or remove the map."
        )
    return choose_people(table.assign(participant_id=listed), ids, settings, "participants")
