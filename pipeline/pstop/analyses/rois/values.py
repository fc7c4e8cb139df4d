"""Each person's mean effect in each region."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from pstop.analyses.group.loading import Loader
from pstop.analyses.group.maths.design import GroupDesign
from pstop.analyses.rois.choice import require_distinct
from pstop.common.arrays import Flags, Floats
from pstop.spaces.base import Elements, Roi
from pstop.study.maps import ParticipantMaps

COLUMNS = {
    "participant_id": "The participant",
    "group": "The group; in a table of tests, n/a for a test on all groups",
    "roi": "The region of interest",
    "contrast": "The first-level contrast, or UPE on one trial type",
    "psc": "The mean weight of the canonical response, in percent signal change or the series' "
    "units; per unit of the modulator for a slope",
    "coverage": "The share of the region's voxels inside the participant's mask",
}
# UPE is P(stop) on a go trial, and one minus P(stop) on a stop trial.
UPE_BY_TRIAL_TYPE = {
    "goUpe": ("goPstop", 1),
    "stopSuccessUpe": ("stopSuccessPstop", -1),
    "stopErrorUpe": ("stopErrorPstop", -1),
}
_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True)
class RoiValues:
    """Arrays are (regions, people)."""

    names: list[str]
    is_independent: Flags
    people: list[str]
    psc: dict[str, Floats]  # by contrast
    coverage: Floats

    @cached_property
    def is_usable(self) -> Flags:
        return np.asarray(self.coverage >= np.median(self.coverage, axis=1, keepdims=True) / 2)

    def to_frame(self, people: slice = slice(None)) -> pd.DataFrame:
        """A row for each person, region and contrast that the person has."""
        psc = np.stack([values[:, people] for values in self.psc.values()])
        keys = {
            "participant_id": self.people[people],
            "roi": self.names,
            "contrast": list(self.psc),
        }
        table = pd.MultiIndex.from_product(list(keys.values()), names=list(keys)).to_frame(False)
        table["psc"] = psc.T.ravel()
        table["coverage"] = np.repeat(self.coverage[:, people].T.ravel(), len(self.psc))
        has_contrast = np.isfinite(psc).any(axis=1)
        return table[np.repeat(has_contrast.T, len(self.names), axis=0).ravel()]

    def tables(self, participants: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """Those rows with each person's group, a few people at a time."""
        groups = participants.set_index("participant_id").reindex(self.people, columns=["group"])
        step = max(1, _ROWS_AT_ONCE // max(1, len(self.names) * len(self.psc)))
        for start in range(0, len(self.people), step):
            people = slice(start, start + step)
            table = self.to_frame(people)
            table.insert(1, "group", table["participant_id"].map(groups["group"].iloc[people]))
            yield table

    def having(self, values: Floats) -> tuple[str, ...]:
        return tuple(self.people[i] for i in np.flatnonzero(np.isfinite(values).any(axis=0)))

    def for_design(self, values: Floats, design: GroupDesign) -> Floats:
        columns = pd.Index(self.people).get_indexer(pd.Index(design.ids))
        return np.where(self.is_usable, values, np.nan)[:, columns]


def measure_rois(
    source: ParticipantMaps,
    people: list[str],
    contrasts: Sequence[str],
    regions: list[Roi],
    loader: Loader,
) -> RoiValues:
    require_distinct(regions)
    sizes = np.array([len(region.members) for region in regions], int)
    members = np.concatenate([np.empty(0, int), *(region.members for region in regions)])
    used, columns = np.unique(members, return_inverse=True)
    summing = sparse.csr_array(
        (np.ones(len(columns)), columns, np.cumsum([0, *sizes])), shape=(len(regions), len(used))
    )
    mask = np.zeros(source.space.shape, bool)
    mask.flat[used] = True
    elements = Elements(source.space, mask)

    def measure(person: str) -> Floats:
        """(contrasts + 1, regions): the means, then the coverage."""
        maps = source.read_person(person, contrasts, elements).T
        counts = summing @ np.isfinite(maps)
        means = (summing @ np.nan_to_num(maps)) / np.where(counts > 0, counts, np.nan)
        return np.vstack([means.T, counts.max(axis=1) / np.maximum(sizes, 1)])

    measured = np.empty((len(contrasts) + 1, len(regions), len(people)))
    for place, own in enumerate(loader.each("Measuring ROIs", measure, people)):
        measured[..., place] = own
    *means, coverage = measured
    names = [region.name for region in regions]
    is_independent = np.array([region.is_independent for region in regions], bool)
    return RoiValues(
        names, is_independent, people, dict(zip(contrasts, means, strict=True)), coverage
    )
