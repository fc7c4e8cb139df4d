"""The effects that passed a correction, joined into findings that each count once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd

from pstop.analyses.group.report.stored import GroupMap, GroupMaps
from pstop.analyses.group.report.terms import TermWords, term_words
from pstop.analyses.rois.members import read_members
from pstop.common.results import read_result
from pstop.report.text import contrast_title, position
from pstop.report.verdicts import is_headline
from pstop.spaces.base import UNLABELLED, Indices

Row = dict[Any, Any]

# A contrast, and the one that it nearly repeats with the opposite sign.
TWINS = {"pstopStopMinusGo": "upe", "spe": "pstop"}


class Standing(IntEnum):
    STUDY_WIDE = 0
    EXPLORATORY = 1  # it passes its own correction only
    WITHIN_BOUND = 2  # tissue that learns nothing could give it


@dataclass(frozen=True, eq=False)
class Effect:
    """A row of clusters.tsv, with its `map`, or one of roi_tests.tsv."""

    row: Row
    words: TermWords
    members: Indices
    sign: int  # 0 for an F test
    standing: Standing
    map: GroupMap | None = None
    checks: tuple[Row, ...] = ()  # its rows in robustness.tsv

    @property
    def contrast(self) -> str:
        return str(self.row["contrast"])

    @property
    def title(self) -> str:
        return f"{contrast_title(self.contrast)} ({self.words.title})"

    @property
    def label(self) -> str | None:
        """The anatomical name of a cluster's peak."""
        label = self.row.get("label")
        return label if isinstance(label, str) and label != UNLABELLED else None

    @property
    def place(self) -> str:
        if self.map is None:
            return str(self.row["roi"])
        peak = position(self.row[axis] for axis in "xyz")
        return f"{self.label or 'a cluster'} at ({peak})"

    @property
    def question(self) -> tuple[str, str]:
        """What twins share, as do a pair of groups and the test of all groups."""
        term = "group" if self.words.kind == "pair" else self.row["term"]
        return TWINS.get(self.contrast, self.contrast), term

    @property
    def failed_checks(self) -> list[Row]:
        return [check for check in self.checks if str(check["survives"]).lower() == "false"]

    def agrees_with(self, other: "Effect") -> bool:
        """Whether two answers to one question point the same way."""
        if not (self.sign and other.sign):
            return True
        flip = (self.contrast in TWINS) != (other.contrast in TWINS)
        return self.row["term"] == other.row["term"] and (self.sign != other.sign) == flip


@dataclass(frozen=True)
class Finding:
    """The best evidence for an effect, and the overlapping results that repeat it."""

    lead: Effect
    echoes: list[Effect] = field(default_factory=list)


def join_effects(effects: Sequence[Effect]) -> list[Finding]:
    """The strongest first, with differences ahead of means."""
    findings: list[Finding] = []
    owners: dict[tuple[str, str], dict[int, int]] = {}  # the finding that holds each element
    for effect in sorted(effects, key=_precedence):
        held, members = owners.setdefault(effect.question, {}), effect.members.tolist()
        touched = (findings[place] for place in sorted({held[m] for m in members if m in held}))
        if same := next((each for each in touched if effect.agrees_with(each.lead)), None):
            same.echoes.append(effect)
        else:
            held.update({member: len(findings) for member in members if member not in held})
            findings.append(Finding(effect))
    return sorted(findings, key=lambda finding: _importance(finding.lead))


def _precedence(effect: Effect) -> tuple[float, ...]:
    is_pair, is_region = effect.words.kind == "pair", effect.map is None
    return effect.standing, is_pair, is_region, effect.contrast in TWINS, *_weakness(effect)


def _importance(effect: Effect) -> tuple[float, ...]:
    place = ("group", "interaction", "pair", "covariate", "mean").index(effect.words.kind)
    is_mean, is_frail = effect.words.kind == "mean", bool(effect.failed_checks)
    return effect.standing, is_mean, is_frail, place, effect.map is None, *_weakness(effect)


def _weakness(effect: Effect) -> tuple[float, float, float]:
    row = effect.row
    own, tie = (row["p_fwe"], -row["n_voxels"]) if effect.map else (row["p_corrected"], row["p"])
    return float(np.nan_to_num(row["p_study"], nan=1)), float(np.nan_to_num(own, nan=1)), tie


def read_effects(maps: GroupMaps, contrasts: Sequence[str]) -> list[Effect]:
    """Of the regions' tests, only those of `contrasts` and the primary ones count."""
    checks: dict[tuple[str, ...], list[Row]] = {}
    for check in read_result(maps.outputs.table("robustness")).to_dict("records"):
        checks.setdefault((check["contrast"], check["term"], check["roi"]), []).append(check)
    members, level = read_members(maps.outputs), maps.summary.fwe

    def effect(row: Row, where: Indices, sign: int, each: GroupMap | None = None) -> Effect:
        standing = Standing.STUDY_WIDE if row["p_study"] <= level else Standing.EXPLORATORY
        return Effect(
            row,
            term_words(maps.summary, row["term"]),
            where,
            sign,
            standing if is_headline(row) else Standing.WITHIN_BOUND,
            each,
            tuple(checks.get((row["contrast"], row["term"], row["roi"]), ())),
        )

    effects = [
        effect(row, members[row["roi"]], int(np.sign(row["statistic"])) * (row["df_term"] == 1))
        for row in _passed_regions(maps, contrasts)
    ]
    for each in maps.significant if maps.space.is_continuous else ():
        for row in each.clusters.to_dict("records"):
            sign = row["sign"] * (each.test.statistic == "t")
            effects.append(effect(row, each.members[row["cluster"]], sign, each))
    return effects


def _passed_regions(maps: GroupMaps, contrasts: Sequence[str]) -> Iterator[Row]:
    tests = read_result(maps.outputs.table("roi_tests"))
    is_counted = tests["contrast"].isin(contrasts) | tests["p_study"].notna()
    tests = tests[is_counted & tests["group"].isna() & tests["p"].notna()]
    if not maps.space.is_continuous:
        tests = _with_map_p_values(tests, read_result(maps.outputs.table("clusters")))
    yield from tests[tests["p_corrected"] <= maps.summary.fwe].to_dict("records")


def _with_map_p_values(tests: pd.DataFrame, clusters: pd.DataFrame) -> pd.DataFrame:
    """Regional series are tested as a map and as regions, and p_study allows for both."""
    keys = ["contrast", "term", "roi"]
    own = "p_fdr" if "p_fdr" in clusters else "p_fwe"
    ranked = tests[keys].merge(clusters, how="left", on=keys)
    return tests.assign(
        p_study=np.fmin(tests["p_study"].to_numpy(float), ranked["p_study"].to_numpy(float)),
        p_corrected=np.fmin(tests["p_corrected"].to_numpy(float), ranked[own].to_numpy(float)),
    )
