"""Learning from one set of participants, and predicting another."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from pstop.analyses.prediction.maths.data import PredictionData, Rows, standardise
from pstop.analyses.prediction.maths.forest import Selection, select_and_grow
from pstop.analyses.prediction.maths.regions import Region, Search, region_means, search_brain
from pstop.analyses.prediction.settings import PredictSettings

PREDICTOR_SETS = ("baseline", "categorical", "model_based", "all")


@dataclass(frozen=True)
class Split:
    """Who finds the regions, who grows the forests, and who is then predicted."""

    search: Rows
    grow: Rows
    predict: Rows


@dataclass(frozen=True)
class Model:
    """The regions and forests of one split. Its variables are the regions, then the covariates."""

    split: Split
    search: Search
    region_means: NDArray[np.float64]  # (participants, regions)
    variables: dict[str, tuple[int, ...]]  # of each predictor set
    selections: dict[str, Selection]  # only for the sets that have variables

    def kept(self, predictors: str) -> list[int]:
        variables = self.variables[predictors]
        return list(compress(variables, self.selections[predictors].kept)) if variables else []

    @property
    def kept_regions(self) -> list[int]:
        """The regions that the forest of at least one predictor set kept."""
        kept = {variable for predictors in PREDICTOR_SETS for variable in self.kept(predictors)}
        return sorted(kept & set(range(len(self.search.regions))))


def train_model(
    sample: PredictionData,
    split: Split,
    settings: PredictSettings,
    *,
    n_trees: int,
    seed: int,
    n_cpus: int,
) -> Model:
    search = search_brain(sample, split.search, settings, n_cpus)
    means = region_means(sample, search.regions, split.search)
    x = standardise(np.hstack([means, sample.covariates]), split.grow)
    variables = _set_variables(search.regions, x.shape[1], len(settings.categorical))
    is_case = sample.is_case[split.grow]
    blocks = sample.blocks_of(split.grow)
    # Sets with the same variables share one forest, so that they cannot differ by luck.
    grown = {
        columns: select_and_grow(
            x[split.grow][:, columns], is_case, x[split.predict][:, columns], n_trees, seed, blocks
        )
        for columns in set(variables.values()) - {()}
    }
    selections = {name: grown[columns] for name, columns in variables.items() if columns}
    return Model(split, search, means, variables, selections)


def _set_variables(
    regions: tuple[Region, ...], n_variables: int, n_categorical: int
) -> dict[str, tuple[int, ...]]:
    """Regions come in the order of their contrasts, and the categorical contrasts come first."""
    boundary = sum(region.contrast < n_categorical for region in regions)
    spans = (len(regions), n_variables), (0, boundary), (boundary, len(regions)), (0, n_variables)
    return {name: tuple(range(*span)) for name, span in zip(PREDICTOR_SETS, spans, strict=True)}
