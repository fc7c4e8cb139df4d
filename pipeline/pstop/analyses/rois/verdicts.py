"""For each model-based effect: could it arise without learning, and does its signature hold?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from pstop.analyses.group.maths.design import GroupDesign, Term
from pstop.analyses.group.maths.estimates import estimate_term
from pstop.analyses.rois.leaks import Leaks
from pstop.analyses.rois.tables import RoiTables
from pstop.common.arrays import Floats

COLUMNS = {
    "leak_bound": "The largest estimate that a brain which learns nothing would leave, given the "
    "region's own response; n/a for a trial-type contrast",
    "within_leak": "true where the estimate's 95% interval reaches leak_bound",
    "signature": "The signature that holds there, or none; n/a unless the contrast could have one",
    "signature_groups": "The groups in which it holds",
}
CLUSTER_COLUMNS = COLUMNS | {
    "roi": "The cluster's name in the ROI tables; n/a if it did not become an ROI",
    "estimate": "The effect on the cluster's mean, which selection inflates; n/a for an F test",
}
# The signature that would make each contrast's effect a prediction error.
CLAIMS = {"upe": "UPE", "pstopStopMinusGo": "UPE", "spe": "SPE", "pstop": "SPE"}
_MAX_PAIRED_RANK = 5


@dataclass(frozen=True)
class Judge:
    """`signatures` has a row with `roi`, `group` and `signature` for each that holds."""

    tables: RoiTables
    leaks: Leaks
    names: Sequence[str]
    signatures: pd.DataFrame

    def tests(self, tests: pd.DataFrame) -> pd.DataFrame:
        """roi_tests.tsv, with its verdicts."""
        judged = self._with_signatures(tests.join(self._leaks(tests).drop(columns="estimate")))
        is_circular = judged["independent"] == "false"
        judged.loc[is_circular, ["within_leak", "signature", "signature_groups"]] = None
        return judged

    def clusters(self, clusters: pd.DataFrame, rois: Sequence[str | None]) -> pd.DataFrame:
        """clusters.tsv, with the name of each row's ROI and its verdicts."""
        table = clusters.assign(roi=pd.array(list(rois), dtype="str"), group=None)
        judged = self._with_signatures(table.join(self._leaks(table.dropna(subset="roi"))))
        return judged.drop(columns="group")

    def _leaks(self, table: pd.DataFrame) -> pd.DataFrame:
        found = np.full((3, len(table)), np.nan)
        keys = table[["contrast", "term", "group"]].fillna("").to_numpy().tolist()
        blocks: dict[tuple[str, ...], list[int]] = {}
        for row, key in enumerate(keys):
            blocks.setdefault(tuple(key), []).append(row)
        for (contrast, name, level), rows in blocks.items():
            regions = list(table["roi"].iloc[rows])
            values, design = self.tables.sample(contrast, regions)
            term = design.group_mean(level) if level else design.term(name)
            found[:, rows] = self._compare(contrast, regions, values, design, term)
        estimate, bound, excess = found
        within = np.where(np.isnan(excess), np.array(None), np.where(excess > 0, "false", "true"))
        columns = {"estimate": estimate, "leak_bound": bound, "within_leak": within}
        return pd.DataFrame(columns, table.index)

    def _compare(
        self, contrast: str, regions: list[str], values: Floats, design: GroupDesign, term: Term
    ) -> Floats:
        """(3, regions): the estimate, the bound, and how far the interval stays beyond it.

        An F test is judged by whichever of its comparisons stays furthest beyond.
        """
        places = pd.Index(self.names).get_indexer(pd.Index(regions))
        comparisons = list(term.weights)
        if term.rank <= _MAX_PAIRED_RANK:
            comparisons += [first - second for first, second in combinations(term.weights, 2)]
        results = []
        for weights in comparisons:
            found = estimate_term(values, design, replace(term, weights=weights[None]))
            estimate, high = found["estimate"].astype(float), found["ci_high"].astype(float)
            bound = self.leaks.bounds([contrast], design, weights)[places]
            shown = estimate if term.rank == 1 else np.full(len(regions), np.nan)
            results.append([shown, bound, np.abs(estimate) - (high - estimate) - bound])
        stacked = np.array(results)
        best = np.nan_to_num(stacked[:, 2], nan=-np.inf).argmax(axis=0)
        return np.asarray(stacked[best, :, np.arange(len(regions))].T)

    def _with_signatures(self, table: pd.DataFrame) -> pd.DataFrame:
        held: dict[str, list[tuple[str, str]]] = {}
        for roi, level, signature in (
            self.signatures[["roi", "group", "signature"]].fillna("").to_numpy()
        ):
            held.setdefault(roi, []).append((signature, level))

        def verdict(roi: str, contrast: str, own: str) -> tuple[str | None, str | None]:
            if contrast not in CLAIMS or not roi:
                return None, None
            fitting = [
                (signature, level)
                for signature, level in held.get(roi, [])
                if signature.endswith(CLAIMS[contrast]) and own in ("", level)
            ]
            if not fitting:
                return "none", None
            first = fitting[0][0]
            levels = dict.fromkeys(level for signature, level in fitting if signature == first)
            return first, ", ".join(levels) or None

        rows = table[["roi", "contrast", "group"]].fillna("").to_numpy().tolist()
        columns = ["signature", "signature_groups"]
        return table.join(pd.DataFrame([verdict(*row) for row in rows], table.index, columns))
