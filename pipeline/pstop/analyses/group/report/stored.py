"""The group maps and their clusters, as the group step left them."""

from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.analyses.group.summary import GroupSummary, TermSummary
from pstop.common.results import read_result
from pstop.report.text import contrast_title
from pstop.spaces.base import Space
from pstop.spaces.kinds import space_of
from pstop.study.outputs import Outputs


@dataclass(frozen=True, eq=False)
class GroupMap:
    """One term of one contrast, with the clusters that survive correction."""

    outputs: Outputs
    space: Space
    test: TermSummary
    clusters: pd.DataFrame

    @property
    def key(self) -> str:
        return f"{self.test.contrast}_{self.test.label}"

    @property
    def title(self) -> str:
        return f"{contrast_title(self.test.contrast)} ({self.term_title})"

    @property
    def compared(self) -> tuple[str, str] | None:
        """The two groups whose difference this is, if it is one."""
        pairs = permutations(self.test.group_sizes, 2)
        return next((pair for pair in pairs if " minus ".join(pair) == self.test.description), None)

    @property
    def term_title(self) -> str:
        if self.compared:
            return self.test.description
        return "any group difference" if self.test.term == "group" else self.test.term

    @property
    def is_mean(self) -> bool:
        return self.test.term == "mean"

    @property
    def meaning(self) -> str:
        test = self.test
        return (
            f"Contrast {test.contrast}: z scores from the {test.statistic} test of "
            f"{test.description} (n = {test.n:,})."
        )

    def read_z(self) -> NDArray[Any]:
        return self._read("statmap", stat="z")

    def read_cluster_numbers(self) -> NDArray[Any]:
        return self._read("dseg")

    def _read(self, suffix: str, **entities: str) -> NDArray[Any]:
        names = {"contrast": self.test.contrast, "term": self.test.label}
        return self.space.read_map(self.outputs.image(suffix, **names, **entities))


class GroupMaps:
    """Every map, those of group differences and covariates ahead of the means."""

    def __init__(self, outputs: Outputs) -> None:
        self.outputs = outputs
        self.summary = GroupSummary.read(outputs.summary("group"))
        self.space = space_of(outputs.image("mask"), outputs.space)
        self.mask: NDArray[np.bool_] = self.space.read_map(outputs.image("mask")) > 0
        self.painter = self.space.painter(self.mask)
        table = read_result(outputs.table("clusters"))
        maps = [
            GroupMap(
                outputs,
                self.space,
                test,
                table[(table["contrast"] == test.contrast) & (table["term"] == test.term)],
            )
            for test in self.summary.tests
        ]
        self.maps = sorted(maps, key=lambda each: each.is_mean)
        self.significant = [each for each in self.maps if len(each.clusters)]


def colour_limit(z: NDArray[Any]) -> int:
    """The end of the colour scale: the largest |z|, from 5 to 12."""
    return int(np.clip(np.ceil(np.abs(z).max(initial=0)), 5, 12))
