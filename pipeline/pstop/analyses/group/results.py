"""One term's inference as maps, tables and a summary."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.analyses.group.maths.design import GroupDesign
from pstop.analyses.group.maths.inference import Inference, Search
from pstop.analyses.group.maths.peaks import find_peaks
from pstop.analyses.group.maths.smoothness import equivalent_fwhm
from pstop.analyses.group.summary import TermSummary

COLUMNS = {
    "contrast": "The first-level contrast",
    "term": "What is tested: mean, group, a pair of groups, or a covariate",
    "cluster": "The cluster's number within its contrast and term, largest first",
    "peak": "1 for the cluster's peak, then its sub-peaks by falling height",
    "sign": "1 for a positive effect or an F test, -1 for a negative effect",
    "n_voxels": "The number of voxels, or of grayordinates",
    "volume_ul": "The volume in microlitres; on the cortex, the area times a thickness of 2.5 mm",
    "structure": "The CIFTI structure that holds the cluster",
    "area_mm2": "The cluster's area on the cortex; n/a in the subcortex",
    "x": "The peak's left-right position in mm",
    "y": "The peak's back-front position in mm",
    "z": "The peak's bottom-top position in mm",
    "peak_z": "The z value at the peak",
    "p_fwe": "The permutation p-value, corrected for the whole mask",
    "p_study": "The p-value corrected over all primary tests, maps and ROIs; n/a for other tests",
    "score": "The size, mass, TFCE or |z| that is compared with the draws",
    "p_monte_carlo": "The corrected p-value from simulated Gaussian noise",
    "p_fdr": "The smallest FDR-adjusted p-value in the cluster",
    "label": "The AAL3 region at the peak or within 5 mm; n/a outside MNI space",
}
PEAK_COLUMNS = ["contrast", "term", "cluster", "peak", "x", "y", "z", "peak_z", "label"]


def cluster_columns(search: Search) -> list[str]:
    correction = search.settings.correction
    facts = search.elements.space.cluster_facts(np.empty(0, np.intp), np.empty(0))
    extra = [f"p_{correction}"] if correction in ("monte_carlo", "fdr") else []
    return [
        "contrast", "term", "cluster", "sign", "n_voxels", "volume_ul", "x", "y", "z", "peak_z",
        "p_fwe", *extra, "label", *facts,
    ]  # fmt: skip


@dataclass(frozen=True)
class TermResult:
    """What is written or returned for one term of one contrast."""

    contrast: str
    design: GroupDesign
    inference: Inference
    search: Search

    @cached_property
    def _numbers(self) -> NDArray[np.int32]:
        return self.inference.clusters(self.search)

    def maps(self) -> dict[str, NDArray[Any]]:
        """Voxels that were not tested hold 0, or 1 in the map of p-values."""
        found, elements = self.inference, self.search.elements
        maps = {"z": found.z, "thresholded": found.z * found.survives}
        if found.term.rank == 1:
            maps |= {"effect": found.observed.effect, "t": found.observed.statistic}
        else:
            maps |= {"F": found.observed.statistic}
        whole = {name: elements.to_map(np.nan_to_num(m.astype("f4"))) for name, m in maps.items()}
        whole["p"] = elements.to_map(found.corrected_p.astype("f4"), outside=1)
        return whole | {"clusters": elements.to_map(self._numbers)}

    @cached_property
    def peaks(self) -> pd.DataFrame:
        """With the voxel of each peak as the index."""
        elements = self.search.elements
        found = find_peaks(self.inference.z, self._numbers, elements)
        voxels = np.array([voxel for peaks in found for voxel in peaks], int)
        positions = elements.space.positions(elements.members[voxels])
        table = pd.DataFrame(positions.round(2), index=voxels, columns=["x", "y", "z"])
        labels = elements.space.labels(elements.members[voxels], positions)
        return table.assign(
            contrast=self.contrast,
            term=self.inference.term.name,
            cluster=self._numbers[voxels],
            peak=np.array([rank + 1 for peaks in found for rank in range(len(peaks))], int),
            peak_z=self.inference.z[voxels],
            label=pd.array(labels, dtype="str"),
        )[PEAK_COLUMNS]

    def clusters(self) -> pd.DataFrame:
        table = self.peaks[self.peaks["peak"] == 1]
        sizes = np.bincount(self._numbers)[1:]
        elements = self.search.elements
        unit = elements.space.unit_volume or np.nan
        volumes = unit * np.bincount(self._numbers, elements.sizes)[1:].astype(float)
        smallest = {}
        for name, p in self.inference.p_values.items():
            smallest[name] = np.full(len(sizes) + 1, np.nan)
            np.fmin.at(smallest[name], self._numbers, p)
        table = table.assign(
            sign=np.sign(self.inference.observed.height[table.index]).astype(int),
            n_voxels=sizes,
            volume_ul=volumes,
            **elements.space.cluster_facts(elements.members[table.index], volumes),
            **{name: p[1:] for name, p in smallest.items()},
        )
        return table[cluster_columns(self.search)].reset_index(drop=True)

    def cluster_scores(self) -> NDArray[np.float64]:
        """The largest in each cluster; 0 where there are no draws to compare it with."""
        largest = np.zeros(self._numbers.max() + 1)
        if self.inference.scores is not None:
            np.maximum.at(largest, self._numbers, self.inference.scores)
        return largest[1:]

    def summary(self, *, is_primary: bool = False) -> TermSummary:
        found, draws = self.inference, self.inference.arrangements
        model, critical = found.autocorrelation, found.critical_voxels
        unit = self.search.elements.space.unit_volume
        scheme = draws.scheme if draws else None
        is_exhaustive = draws is not None and draws.listed is not None
        return TermSummary(
            contrast=self.contrast,
            term=found.term.name,
            label=found.term.label,
            description=found.term.description,
            statistic="t" if found.term.rank == 1 else "F",
            n=len(self.design.ids),
            group_sizes=dict(zip(self.design.levels, self.design.sizes, strict=False)),
            residual_df=self.design.residual_df,
            n_tested_voxels=int(np.isfinite(found.observed.statistic).sum()),
            resampling="both" if len(found.nulls) > 1 else scheme,
            draws=draws.count + is_exhaustive if draws else 0,
            exhaustive=is_exhaustive,
            smallest_p=draws.smallest_p if draws else None,
            critical_ul=critical * unit if critical and unit else None,
            smoothness_fwhm=equivalent_fwhm(model) if model else None,
            autocorrelation=model.model_dump() if model else None,
            n_clusters=int(self._numbers.max()),
            kind=found.term.kind,
            is_primary=is_primary,
            n_blocks=None if self.design.blocks is None else len(self.design.units),
            skew=found.observed.skew,
        )


def power_note(test: TermSummary, fwe: float) -> str | None:
    """A sentence for a test that could not have been significant, whatever the data."""
    if test.smallest_p is None or test.smallest_p <= fwe:
        return None
    units = f"{test.n_blocks} blocks" if test.n_blocks else f"{test.n} participants"
    cause = (
        f"The sample is too small: {units} allow only {test.draws} arrangements"
        if test.exhaustive
        else f"There are too few draws: permutations is {test.draws}"
    )
    return (
        f"{cause}, so the smallest possible p-value for the term {test.term} is "
        f"{test.smallest_p:.3g}, and no permutation test can reach the FWE level of {fwe:g}."
    )
