"""The whole prediction analysis, from arrays to tables and voxel values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.analyses.prediction.maths import tables, validation
from pstop.analyses.prediction.maths.data import PredictionData
from pstop.analyses.prediction.maths.logistic import Status
from pstop.analyses.prediction.maths.outcome import Clinical
from pstop.analyses.prediction.maths.regions import NOT_COVERED
from pstop.analyses.prediction.maths.training import Model
from pstop.analyses.prediction.settings import PredictSettings
from pstop.common.resources import Resources

_WORKER_GB = 0.4  # an interpreter with its libraries


@dataclass(frozen=True)
class Tables:
    """The tables of one procedure."""

    performance: pd.DataFrame
    comparisons: pd.DataFrame
    participants: pd.DataFrame
    importance: pd.DataFrame
    rois: pd.DataFrame
    roi_values: pd.DataFrame


@dataclass(frozen=True)
class Result(Tables):
    """One procedure's tables, and its maps as (contrasts, voxels)."""

    selection_frequency: NDArray[np.float32]
    z: NDArray[np.float32]
    clusters: NDArray[np.int32]
    status: NDArray[np.uint8]  # (voxels,)
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Analysis:
    """Runs either procedure on one sample."""

    sample: PredictionData
    clinical: Clinical
    settings: PredictSettings
    resources: Resources
    progress: Callable[[str, int, int], None]

    def nested(self) -> Result:
        """Cross-validated performance, and the regions of a last fit on everyone."""
        sample, settings, n_cpus = self.sample, self.settings, self.resources.n_cpus
        tick = partial(self.progress, "Cross-validating the prediction")
        validated = validation.cross_validate(sample, settings, n_cpus, tick)
        result = self._result(validated, validation.train_on_everyone(sample, settings, n_cpus))
        scores = result.performance
        scores.insert(len(scores.columns) - 1, "p_permutation", self._permutation_ps(validated))
        # The same people found these regions, so a p-value would mean nothing.
        return replace(result, rois=result.rois.drop(columns="p"))

    def half_split(self) -> Result:
        sample, settings, n_cpus = self.sample, self.settings, self.resources.n_cpus
        validated, model = validation.split_in_half(sample, settings, n_cpus)
        result = self._result(validated, model)
        tick = partial(self.progress, "Permuting the half split's clusters")
        p_fwe = validation.cluster_p_values(sample, model, settings, n_cpus, tick)
        rois = result.rois.drop(columns="selection_frequency").assign(p_fwe=p_fwe)
        return replace(result, rois=rois)

    def _permutation_ps(self, validated: validation.Validation) -> list[float]:
        sets = validated.predictions
        if not self.settings.permutations:
            return [np.nan] * len(sets)
        # Every process, this one too, holds the maps and a copy of them in transit.
        n_fitting = int(self.resources.mem_gb / (_WORKER_GB + 2 * self.sample.maps.nbytes / 1e9))
        n_processes = max(min(self.resources.n_cpus, n_fitting - 1), 1)
        tick = partial(self.progress, "Permuting the outcome")
        null = validation.permuted_aucs(self.sample, self.settings, n_processes, tick)
        return [validation.permutation_p(each.auc, null[name]) for name, each in sets.items()]

    def _result(self, validated: validation.Validation, model: Model) -> Result:
        frequency = validated.selection_frequency
        rois = tables.region_table(self.sample, model, frequency, self.settings)
        clusters = np.zeros(model.search.z.shape, np.int32)
        for region, number in zip(model.search.regions, rois["cluster"], strict=True):
            clusters[region.contrast, region.voxels] = number
        return Result(
            performance=tables.performance_table(validated),
            comparisons=tables.comparison_table(validated),
            participants=tables.participant_table(validated, self.clinical),
            importance=tables.importance_table(model, self.clinical, self.settings),
            rois=rois.assign(independent=False),
            roi_values=tables.region_value_table(model, self.clinical, self.settings),
            selection_frequency=frequency,
            z=model.search.z,
            clusters=clusters,
            status=model.search.status,
            notes=self._search_notes(model),
        )

    def _search_notes(self, model: Model) -> tuple[str, ...]:
        counts = np.bincount(model.search.status, minlength=NOT_COVERED + 1)[:NOT_COVERED]
        where = f"In the search on {len(model.split.search)} participants"
        notes = []
        if not counts.any():
            notes.append(f"{where}, no voxel lies inside the masks of 90% of them.")
        if n_failed := counts.sum() - counts[Status.CONVERGED]:
            notes.append(
                f"{where}, {n_failed:,} of {counts.sum():,} voxels have no fit and join no "
                f"cluster: {counts[Status.SEPARATED]:,} with separation, "
                f"{counts[Status.NOT_CONVERGED]:,} without convergence and "
                f"{counts[Status.SINGULAR]:,} with constant or collinear maps."
            )
        names = self.clinical.covariates.columns
        if len(unused := names.delete(list(model.search.adjusted_for))):
            notes.append(
                f"{where}, the voxel models leave out {', '.join(unused)}: constant, collinear "
                "with other covariates, or separating the outcomes. The forests still use them."
            )
        return tuple(notes)
