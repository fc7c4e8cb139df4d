"""From a sample's maps to corrected p-values and the clusters that survive."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pstop.analyses.group.maths import smoothness
from pstop.analyses.group.maths.arrangements import Arrangements, Scheme, arrange, count_labellings
from pstop.analyses.group.maths.clusters import (
    Excursions,
    cluster_masses,
    cluster_sizes,
    label_clusters,
    tfce,
)
from pstop.analyses.group.maths.design import DesignError, GroupDesign, Term
from pstop.analyses.group.maths.sample import Sample, Workers, voxel_tiles
from pstop.analyses.group.maths.statistic import Observed, height_of
from pstop.analyses.group.maths.study_wide import Null
from pstop.analyses.group.settings import Autocorrelation, GroupSettings
from pstop.common.arrays import Floats
from pstop.common.pvalues import benjamini_hochberg, critical_size, exceedance
from pstop.spaces.base import Elements, Neighbours

_FEW = 5000
_SMALL_GROUP = 30  # below this, skew in the data carries over into a group's mean
_RESIDUAL_MAPS = 48  # enough to measure smoothness
_EXPECTED_VOXEL_HITS = 200  # a draw's largest voxel is all but sure to be among this many
_EXPECTED_REGION_HITS = 5  # and its largest region among this many


@dataclass(frozen=True, eq=False)
class Search:
    """The elements that are searched, and the rule that corrects for searching them."""

    elements: Elements
    settings: GroupSettings
    _simulated: dict[Autocorrelation, Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, elements: Elements, settings: GroupSettings) -> "Search":
        """Elements that do not touch form no clusters, and are tested one by one instead."""
        if elements.space.is_continuous or settings.correction == "fdr":
            return cls(elements, settings)
        return cls(elements, settings.model_copy(update={"correction": "voxel_fwe"}))

    @cached_property
    def neighbours(self) -> Neighbours:
        return self.elements.neighbours(self.settings.connectivity)

    @property
    def floor_p(self) -> float:
        """Voxels with a larger p add nothing to the measure."""
        if self.settings.correction == "tfce":
            return 1.0
        if self.settings.correction == "voxel_fwe":
            return min(1.0, _EXPECTED_VOXEL_HITS / len(self.neighbours))
        return self.settings.voxel_p

    def measure(self, found: Excursions) -> NDArray[Any]:
        """What is compared with its largest value in each draw."""
        if self.settings.correction == "voxel_fwe":
            return _heights(found)
        measures = {"tfce": tfce, "cluster_mass": cluster_masses}
        measure = measures.get(self.settings.correction, cluster_sizes)
        return measure(found, self.neighbours, self.elements.sizes)

    def simulated_sizes(self, model: Autocorrelation, workers: Workers) -> Floats:
        if model not in self._simulated:
            self._simulated[model] = smoothness.simulate_largest_clusters(
                model, self.elements.mask, self.elements.space.lattice_spacing(), self.neighbours,
                threshold=height_of(self.settings.voxel_p), draws=self.settings.permutations,
                seed=self.settings.seed, pool=workers.pool,
            )  # fmt: skip
        return self._simulated[model]


@dataclass(frozen=True)
class Inference:
    """One term's results, with one value per voxel in each array."""

    term: Term
    observed: Observed
    p_values: dict[str, Floats]  # by column name; the last one decides, unless the volume is fixed
    survives: NDArray[np.bool_]
    arrangements: Arrangements | None = None
    null: Floats | None = None
    scores: Floats | None = None  # what is compared with the null
    nulls: tuple[Null, ...] = ()  # for each scheme that was used, in step with other tests' draws
    critical_voxels: int | None = None
    autocorrelation: Autocorrelation | None = None

    @cached_property
    def z(self) -> Floats:
        return self.observed.z(self.term.rank)

    @property
    def corrected_p(self) -> Floats:
        return list(self.p_values.values())[-1]

    def clusters(self, search: Search) -> NDArray[np.int32]:
        """The surviving clusters, numbered from 1 by falling size."""
        heights = np.where(self.survives, self.observed.height, 0)
        labels = label_clusters(heights, 0, search.neighbours)
        extents = np.bincount(labels, search.elements.sizes)[1:]
        numbers = np.argsort(np.argsort(-extents, kind="stable")) + 1
        return np.append(0, numbers).astype(np.int32)[labels]


def infer(sample: Sample, term: Term, search: Search, workers: Workers) -> Inference:
    settings = search.settings
    scheme = choose_scheme(sample.design, term, settings)
    if scheme == "labels":
        sample = replace(sample, min_coverage=1.0)
    drawn = []
    if settings.correction != "fdr":
        drawn = _draw(sample, term, scheme, settings, search.floor_p, search.measure, workers)
    observed = sample.observe(term, workers)
    if np.isnan(observed.statistic).all():
        raise DesignError(
            "No voxel in the mask can be tested: the maps are empty there, or the same for "
            "everyone. Check the mask and the maps."
        )
    if settings.correction == "fdr":
        p = np.nan_to_num(benjamini_hochberg(observed.p(term.rank)), nan=1)
        p_values = {"p_fwe": np.full_like(p, np.nan), "p_fdr": p}
        return Inference(term, observed, p_values, p <= settings.fwe)

    found = Excursions.of_maps(observed.height[None], height_of(search.floor_p))
    scores = np.zeros(len(observed.height))
    scores[found.voxels] = search.measure(found)
    arrangements = drawn[0][1]
    nulls = tuple(Null.of(maxima, scores.max(), each) for maxima, each in drawn)
    null = nulls[0].maxima[:-1] if len(nulls) == 1 else _larger(*nulls)
    p = np.maximum(exceedance(scores, null), arrangements.smallest_p)
    survives = p <= settings.fwe
    result = Inference(term, observed, {"p_fwe": p}, survives, arrangements, null, scores, nulls)
    if settings.correction == "cluster_size":
        return replace(result, critical_voxels=critical_size(null, settings.fwe))
    if settings.correction == "fixed_volume":
        unit = search.elements.space.unit_volume or 1
        size = int(np.ceil((settings.min_cluster_ul or 0) / unit - 1e-6))
        return replace(result, survives=scores >= max(size, 1), critical_voxels=size)
    if settings.correction == "monte_carlo":
        return _with_monte_carlo(result, scores, sample, search, workers)
    return result


def region_nulls(
    values: Floats, design: GroupDesign, term: Term, settings: GroupSettings, workers: Workers
) -> tuple[Floats, list[Null]]:
    """From (regions, people): each region's |z|, and the largest in each of the study's draws."""
    sample, settings = Sample(design, values), settings.model_copy(update={"weighting": "none"})
    scheme = choose_scheme(design, term, settings) if np.isfinite(values).all() else "signs"
    floor_p = min(1.0, _EXPECTED_REGION_HITS / len(values))
    drawn = _draw(sample, term, scheme, settings, floor_p, _heights, workers)
    scores = np.nan_to_num(np.abs(sample.observe(term, workers).height))
    nulls = [Null.of(maxima, scores.max(), each) for maxima, each in drawn]
    return scores * (scores > height_of(floor_p)), nulls


def _heights(found: Excursions) -> NDArray[Any]:
    return np.abs(found.z)


def choose_scheme(design: GroupDesign, term: Term, settings: GroupSettings) -> Scheme:
    """Sign flips, unless the groups are equal and so small that all labellings can be tried.

    Swapping labels between groups of unequal size does not withstand unequal variances.
    """
    if term.is_mean or design.blocks is not None:
        return "signs"
    if settings.weighting != "none" or settings.correction == "fdr":
        return "signs"
    if settings.resampling != "auto":
        return settings.resampling
    is_balanced = len(set(design.sizes)) == 1
    return "labels" if is_balanced and count_labellings(design.matrix) <= _FEW else "signs"


def needs_both_schemes(design: GroupDesign, term: Term, settings: GroupSettings) -> bool:
    """With a small group beside a large one, skew defeats sign flips, and variances label swaps."""
    compares_groups = not term.is_mean and term.weights[:, : len(design.sizes)].any()
    is_lopsided = min(design.sizes) < _SMALL_GROUP and 2 * min(design.sizes) <= max(design.sizes)
    is_default = settings.resampling == "auto" and settings.weighting == "none"
    return bool(compares_groups and is_lopsided and is_default and design.blocks is None)


def _draw(
    sample: Sample,
    term: Term,
    scheme: Scheme,
    settings: GroupSettings,
    floor_p: float,
    measure: Callable[[Excursions], NDArray[Any]],
    workers: Workers,
) -> list[tuple[Floats, Arrangements]]:
    """The largest measure in each arrangement, for this scheme and any other that is needed."""
    draws = [(sample, arrange(sample.design, term, scheme, settings.permutations, settings.seed))]
    if needs_both_schemes(sample.design, term, settings):
        swaps = arrange(sample.design, term, "labels", settings.permutations, settings.seed)
        draws.append((replace(sample, min_coverage=1.0), swaps))
    return [(data.null_maxima(term, each, floor_p, measure, workers), each) for data, each in draws]


def _larger(flips: Null, swaps: Null) -> Floats:
    """The larger of the two nulls at each quantile, so that a result has to pass both tests."""
    null, other = np.sort(flips.maxima[:-1]), np.sort(swaps.maxima[:-1])
    ranks = (np.arange(1, len(null) + 1) * len(other) - 1) // len(null)
    return np.asarray(np.maximum(null, other[ranks]))


def _with_monte_carlo(
    result: Inference, sizes: Floats, sample: Sample, search: Search, workers: Workers
) -> Inference:
    model = search.settings.smoothness
    if model is None:
        residuals = _standardised_residuals(sample, workers)
        spacing = search.elements.space.lattice_spacing()
        model = smoothness.estimate_autocorrelation(residuals, search.elements.mask, spacing)
    elif not isinstance(model, Autocorrelation):
        model = smoothness.gaussian(model)
    null = search.simulated_sizes(model, workers)
    p = exceedance(sizes, null)
    return replace(
        result,
        p_values=result.p_values | {"p_monte_carlo": p},
        survives=p <= search.settings.fwe,
        critical_voxels=critical_size(null, search.settings.fwe),
        autocorrelation=model,
    )


def _standardised_residuals(sample: Sample, workers: Workers) -> NDArray[np.float32]:
    """(people, voxels) for people spread evenly through the sample; NaN where there is none."""
    n_people = len(sample.design.ids)
    chosen = np.linspace(0, n_people - 1, min(n_people, _RESIDUAL_MAPS)).round().astype(int)

    def of_tile(tile: slice) -> NDArray[np.float32]:
        voxels = sample.project(tile, sample.design.terms[0])
        is_known = np.isfinite(sample.values[tile]) & voxels.is_testable[:, None]
        residuals = voxels.model_residuals()
        variance = np.vecdot(residuals, residuals) / np.maximum(is_known.sum(axis=1), 1)
        scaled = residuals / np.sqrt(np.maximum(variance, 1e-30))[:, None]
        return np.where(is_known, scaled, np.nan)[:, chosen].astype(np.float32)

    tiles = voxel_tiles(len(sample.values), sample.design)
    return np.concatenate(list(workers.pool.map(of_tile, tiles))).T
