"""The group maps and their clusters, as the group step left them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from pstop.analyses.group.report.terms import TermWords, term_words
from pstop.analyses.group.summary import GroupSummary, TermSummary
from pstop.common.results import read_result
from pstop.report.text import contrast_title
from pstop.spaces.base import Indices, Space, members_by_label
from pstop.spaces.kinds import space_of
from pstop.spaces.volume.atlas import is_mni
from pstop.study.outputs import Outputs


@dataclass(frozen=True, eq=False)
class GroupMap:
    """One term of one contrast, with the clusters that survive its own correction."""

    outputs: Outputs
    space: Space
    test: TermSummary
    words: TermWords
    clusters: pd.DataFrame
    peaks: pd.DataFrame

    @property
    def key(self) -> str:
        return f"{self.test.contrast}_{self.test.label}"

    @property
    def title(self) -> str:
        return f"{contrast_title(self.test.contrast)} ({self.term_title})"

    @property
    def term_title(self) -> str:
        return self.words.title

    @property
    def is_mean(self) -> bool:
        return self.test.term == "mean"

    @property
    def meaning(self) -> str:
        test = self.test
        text = f"{self.title}: z scores from the {test.statistic} test, n = {test.n:,}."
        if test.statistic == "t":
            text += f" Where z is positive, the effect is {self.words.positive}."
        return text

    @cached_property
    def members(self) -> dict[int, Indices]:
        """The flat positions of each cluster."""
        return members_by_label(self.read_cluster_numbers())

    def read_z(self) -> NDArray[Any]:
        return self._read("statmap", stat="z")

    def read_statistic(self) -> NDArray[Any]:
        return self._read("statmap", stat=self.test.statistic)

    def read_cluster_numbers(self) -> NDArray[Any]:
        return self._read("dseg")

    def _read(self, suffix: str, **entities: str) -> NDArray[Any]:
        names = {"contrast": self.test.contrast, "term": self.test.label}
        return self.space.read_map(self.outputs.image(suffix, **names, **entities))


class GroupMaps:
    """Every map: the primary ones first, and among either kind the means last."""

    def __init__(self, outputs: Outputs, *, talairach: bool = False) -> None:
        self.outputs = outputs
        self.summary = GroupSummary.read(outputs.summary("group"))
        self.space = space_of(outputs.image("mask"), outputs.space)
        self.mask: NDArray[np.bool_] = self.space.read_map(outputs.image("mask")) > 0
        self.painter = self.space.painter(self.mask)
        self.is_mni = is_mni(outputs.space) and self.space.is_continuous
        self.has_talairach = talairach and self.is_mni
        tables = [read_result(outputs.table(name)) for name in ("clusters", "peaks")]
        maps = [
            GroupMap(
                outputs,
                self.space,
                test,
                term_words(self.summary, test.term),
                *(t[(t["contrast"] == test.contrast) & (t["term"] == test.term)] for t in tables),
            )
            for test in self.summary.tests
        ]
        self.maps = sorted(maps, key=lambda each: (not each.test.is_primary, each.is_mean))
        self.significant = [each for each in self.maps if len(each.clusters)]

    @cached_property
    def viewer(self) -> dict[str, Any] | None:
        """The anatomy and geometry for the page's viewer; None if it cannot show this space."""
        return self.painter.viewer_frame() if self.painter else None

    def threshold(self, each: GroupMap, shown: NDArray[Any]) -> float:
        """The |z| that formed the clusters or, where none did, the smallest in `shown`."""
        if self.summary.correction in ("tfce", "voxel_fwe", "fdr"):
            return float(np.abs(shown[shown != 0]).min())
        tails = 2 if each.test.statistic == "t" else 1
        return float(-special.ndtri(self.summary.voxel_p / tails))


def colour_limit(z: NDArray[Any]) -> int:
    """The end of the colour scale: the largest |z|, from 5 to 12."""
    return int(np.clip(np.ceil(np.abs(z).max(initial=0)), 5, 12))
