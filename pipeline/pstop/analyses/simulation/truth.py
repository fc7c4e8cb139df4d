"""How strongly each simulated participant responds, and the written record of it."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from pstop.analyses.simulation.maths.responses import PlantedResponse, varied_shape
from pstop.analyses.simulation.records import Recording, Records, random_stream, with_column
from pstop.analyses.simulation.settings import EffectSettings, SimulateSettings
from pstop.brains.shapes import Shape
from pstop.common.arrays import Flags
from pstop.common.writer import Writer
from pstop.config.settings import Settings
from pstop.spaces.base import Space
from pstop.spaces.names import map_extension

_TRUTH_COLUMNS = {
    "participant_id": "The participant",
    "session": "The session, if there is one",
    "effect": "The planted sphere",
    "contrast": "The first-level contrast",
    "value": "Its true value in the sphere, as a peak in percent signal change",
}


def with_outcome(records: Records, settings: SimulateSettings) -> pd.DataFrame:
    """The participants, with a yes/no outcome that splits each group in half if one is set."""
    people = records.participants
    if settings.outcome is None:
        return people
    shuffled = random_stream(settings.seed, "outcome").permutation(len(people))
    order = np.lexsort((shuffled, np.asarray(_group_numbers(records))))
    outcomes = np.where(np.argsort(order) % 2, "yes", "no")
    return with_column(people, settings.outcome, outcomes, "outcome")


def plant_responses(
    records: Records, people: pd.DataFrame, settings: SimulateSettings
) -> list[dict[str, PlantedResponse]]:
    """For each recording, each effect's response."""
    ids = people["participant_id"]
    groups = dict(zip(ids, _group_numbers(records), strict=True))
    positive = set(ids[people[settings.outcome] == "yes"]) if settings.outcome else set()

    def gain(name: str, effect: EffectSettings, person: str) -> float:
        own = random_stream(settings.seed, "gain", name, person).normal(0, effect.gain_sd)
        of_group = effect.group_gains[min(groups[person], len(effect.group_gains) - 1)]
        return of_group + effect.outcome_gain * (person in positive) + own

    def brain(name: str, effect: EffectSettings, person: str) -> str | Shape:
        if (chosen := effect.brain or settings.brain) != "varied":
            return chosen
        region = random_stream(settings.seed, "shape", name)
        return varied_shape(region, random_stream(settings.seed, "shape", name, person))

    def plant(recording: Recording) -> dict[str, PlantedResponse]:
        person, trials = recording.participant_id, recording.trials
        return {
            name: PlantedResponse.of(
                effect, gain(name, effect, person), trials, brain(name, effect, person)
            )
            for name, effect in settings.effects.items()
        }

    return list(map(plant, records.recordings))


def write_truth(
    folder: Path,
    records: Records,
    planted: list[dict[str, PlantedResponse]],
    space: Space,
    regions: Mapping[str, Flags],
    settings: Settings,
) -> None:
    writer = Writer()
    rows = [
        (recording.participant_id, recording.session, name, contrast, value)
        for recording, responses in zip(records.recordings, planted, strict=True)
        for name, response in responses.items()
        for contrast, value in response.contrasts(recording.trials).items()
    ]
    table = pd.DataFrame(rows, columns=list(_TRUTH_COLUMNS))
    writer.write_table(folder / "effects.tsv", table, _TRUTH_COLUMNS)
    for name, region in regions.items():
        path = folder / f"space-{space.name}_desc-{name}_mask{map_extension(space.name)}"
        writer.write_bytes(path, space.encode_map(region))
    record = {"group_column": records.group_column, "groups": records.groups}
    writer.write_json(folder / "settings.json", record | simulated_settings(settings))


def simulated_settings(settings: Settings) -> dict[str, object]:
    return settings.model_dump(mode="json", include={"simulate", "learner"})


def _group_numbers(records: Records) -> list[int]:
    """Each participant's place in the order of the groups; the first for those who have none."""
    if records.group_column is None:
        return [0] * len(records.participants)
    places = {group: place for place, group in enumerate(records.groups)}
    return [places.get(group, 0) for group in records.participants[records.group_column]]
