"""The results of a prediction procedure, as tables."""

from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.analyses.prediction.maths.data import PredictionData
from pstop.analyses.prediction.maths.odds import ODDS_COLUMNS, describe_region
from pstop.analyses.prediction.maths.outcome import Clinical
from pstop.analyses.prediction.maths.scores import mcnemar, score
from pstop.analyses.prediction.maths.training import Model
from pstop.analyses.prediction.maths.validation import Validation
from pstop.analyses.prediction.settings import PredictSettings

_PLACE_COLUMNS = (
    "roi", "contrast", "cluster", "sign", "n_voxels", "volume_ul", "x", "y", "z", "peak_z",
    "selection_frequency", "importance", "kept",
)  # fmt: skip


def performance_table(validation: Validation) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "predictors": name,
            **score(predictions),
            "n": len(predictions.is_case),
            "n_cases": int(predictions.is_case.sum()),
            "n_candidates": np.mean(validation.n_candidates[name]),
            "n_kept": np.mean(validation.n_kept[name]),
            "note": _note(name, validation),
        }
        for name, predictions in validation.predictions.items()
    )


def comparison_table(validation: Validation) -> pd.DataFrame:
    sets = validation.predictions
    return pd.DataFrame(
        {"first": later, "second": earlier, **mcnemar(sets[later], sets[earlier])}
        for earlier, later in combinations(sets, 2)
    )


def participant_table(validation: Validation, clinical: Clinical) -> pd.DataFrame:
    ids = np.array(clinical.ids)[validation.scored]
    parts = [
        pd.DataFrame(
            {
                "participant_id": ids,
                "predictors": name,
                "repeat": repeat + 1,
                "fold": predictions.fold[repeat] + 1,
                "outcome": np.where(predictions.is_case, clinical.case, clinical.control),
                "predicted": np.where(says_case, clinical.case, clinical.control),
                "probability": predictions.probability[repeat],
            }
        )
        for name, predictions in validation.predictions.items()
        for repeat, says_case in enumerate(predictions.says_case)
    ]
    return pd.concat(parts, ignore_index=True)


def cluster_numbers(model: Model) -> list[int]:
    """Each region's number within its contrast, from 1."""
    contrasts = [region.contrast for region in model.search.regions]
    return [1 + index - contrasts.index(contrast) for index, contrast in enumerate(contrasts)]


def region_names(model: Model, settings: PredictSettings) -> list[str]:
    return [
        f"{settings.contrasts[region.contrast]}_{number}"
        for region, number in zip(model.search.regions, cluster_numbers(model), strict=True)
    ]


def importance_table(model: Model, clinical: Clinical, settings: PredictSettings) -> pd.DataFrame:
    names = [*region_names(model, settings), *clinical.covariates.columns]
    rows = [
        (predictors, names[model.variables[predictors][i]], found.importance[i], found.kept[i])
        for predictors, found in model.selections.items()
        for i in np.argsort(-found.importance, kind="stable")
    ]
    return pd.DataFrame(rows, columns=["predictors", "variable", "importance", "kept"])


def region_table(
    sample: PredictionData,
    model: Model,
    frequency: NDArray[np.float32],
    settings: PredictSettings,
) -> pd.DataFrame:
    """Every candidate region, with a logistic fit for each that was kept."""
    elements, kept, people = sample.elements, model.kept_regions, model.split.grow
    names, numbers = region_names(model, settings), cluster_numbers(model)
    rows = []
    for index, region in enumerate(model.search.regions):
        centre = elements.space.centre(elements.members[region.voxels])
        place = (
            names[index], settings.contrasts[region.contrast], numbers[index], region.sign,
            len(region.voxels), sample.volume(region.voxels), *centre.round(1),
            region.sign * float(np.abs(model.search.z[region.contrast, region.voxels]).max()),
            float(frequency[region.contrast, region.voxels].mean()),
            model.selections["all"].importance[index], index in kept,
        )  # fmt: skip
        row = dict(zip(_PLACE_COLUMNS, place, strict=True))
        if index in kept:
            values, is_case = model.region_means[people, index], sample.is_case[people]
            blocks = None if sample.blocks is None else sample.blocks[people]
            row |= describe_region(values, is_case, settings.bootstraps, settings.seed, blocks)
        rows.append(row)
    table = pd.DataFrame(rows, columns=[*_PLACE_COLUMNS, *ODDS_COLUMNS])
    members = elements.members[[region.voxels[0] for region in model.search.regions]]
    labels = elements.space.labels(members, table[["x", "y", "z"]].to_numpy(float))
    table.insert(list(table).index("z") + 1, "label", pd.Series(labels, dtype="str"))
    return table


def region_value_table(model: Model, clinical: Clinical, settings: PredictSettings) -> pd.DataFrame:
    names, outcomes = region_names(model, settings), (clinical.control, clinical.case)
    rows = [
        (clinical.ids[i], outcomes[int(clinical.is_case[i])], names[j], model.region_means[i, j])
        for j in model.kept_regions
        for i in model.split.grow
    ]
    return pd.DataFrame(rows, columns=["participant_id", "outcome", "roi", "psc"])


def _note(name: str, validation: Validation) -> str | None:
    candidates, kept = validation.n_candidates[name], validation.n_kept[name]
    is_one_split = len(kept) == 1
    if not any(candidates):
        where = "in the first half" if is_one_split else "in any training fold"
        cause = "No covariates are set" if name == "baseline" else f"No cluster survived {where}"
        return f"{cause}, so the result is chance."
    if is_one_split:
        return None if kept[0] else "No variable was kept, so the forest on all of them is scored."
    if not any(kept):
        return "No variable was kept in any training fold, so the result is chance."
    if n_empty := kept.count(0):
        return f"{n_empty} of {len(kept)} training folds kept no variable, and predict at chance."
    return None
