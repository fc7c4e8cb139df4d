"""An imaging finding, in sentences that can go into a paper."""

from collections.abc import Iterator, Sequence

import pandas as pd

from pstop.analyses.group.report.stored import GroupMaps
from pstop.analyses.report.effects import Effect, Finding, Standing
from pstop.analyses.report.robustness import state_robustness
from pstop.analyses.rois.report.peaks import COURSES_OF, Peaks
from pstop.analyses.rois.report.people import read_groups
from pstop.analyses.rois.report.tables import state_effect_size, state_statistic
from pstop.common.results import read_result
from pstop.report.groups import group_label
from pstop.report.sources import ReportData
from pstop.report.text import contrast_title, interval, listed, number, p_statement, position
from pstop.report.verdicts import state_verdicts
from pstop.spaces.volume.talairach import to_talairach

_MAX_GROUPS = 6


class Sentences:
    """Words the findings of one study."""

    def __init__(self, sample: ReportData, maps: GroupMaps, findings: Sequence[Finding]) -> None:
        self._maps = maps
        names = {f.lead.row["roi"] for f in findings if f.lead.words.covariate}
        names = {name for name in names if pd.notna(name)}
        self._people = read_groups(sample, names) if names else {}
        categorical = sample.study.settings.group.categorical
        covariates = read_result(maps.outputs.table("covariates"), categorical)
        self._covariates = covariates.set_index("participant_id").select_dtypes("number")
        self._peaks = Peaks(maps.outputs, in_percent=maps.space.has_baseline)
        tests = read_result(maps.outputs.table("roi_tests"))
        self._group_means = tests[tests["group"].notna() & tests["estimate"].notna()]

    def in_full(self, finding: Finding) -> str:
        lead = finding.lead
        sentences = [
            f"{lead.title}: {self._main_clause(lead)}.",
            *self._sizes(lead),
            *self._correlations(lead),
            *_state_pairs(finding),
            *self._state_echoes(finding),
            state_verdicts(lead.row).strip(),
            state_robustness(finding, names_passed=True),
        ]
        return " ".join(filter(None, sentences))

    def in_brief(self, finding: Finding) -> str:
        lead = finding.lead
        sentences = [
            f"{lead.title}: {self._main_clause(lead)}.",
            state_verdicts(lead.row).strip(),
            state_robustness(finding, names_passed=False),
        ]
        return " ".join(filter(None, sentences))

    def _main_clause(self, effect: Effect) -> str:
        row, direction = effect.row, effect.words.direction(effect.sign)
        if effect.map is None:
            return f"{direction} in {row['roi']} ({self._test(effect)})"
        xyz = [row[axis] for axis in "xyz"]
        peak = f"{'MNI ' if self._maps.is_mni else ''}{position(xyz)} mm"
        if self._maps.has_talairach:
            peak += f", Talairach {position(to_talairach(xyz).round())}"
        area = row.get("area_mm2")
        size = f"{number(area, 0)} mm²" if pd.notna(area) else f"{number(row['volume_ul'], 0)} µl"
        where = f" in {effect.label}" if effect.label else ""
        return (
            f"{direction} in a cluster of {size} that peaks{where} at {peak} (z = "
            f"{number(row['peak_z'], 2)}, n = {effect.map.test.n:,}, {_p_values(effect)})"
        )

    def _test(self, effect: Effect) -> str:
        row, size = effect.row, ""
        if pd.notna(row["estimate"]):
            estimate = interval(row["estimate"], row["ci_low"], row["ci_high"])
            value, _, span = estimate.removesuffix(")").partition(" (")
            name = {"mean": "mean", "group": "difference", "pair": "difference"}
            size = f"{name.get(effect.words.kind, 'estimate')} {value}, 95% interval {span}; "
        return (
            f"{size}{state_statistic(row)}, {state_effect_size(row)}, n = {row['n']:,}, "
            f"{_p_values(effect)}"
        )

    def _sizes(self, effect: Effect) -> Iterator[str]:
        """How large it is. A trial type's true size is its peak, and not its weight."""
        row, kind = effect.row, effect.words.kind
        if kind not in ("mean", "group", "pair") or pd.isna(row["roi"]):
            return
        text = self._peaks.state(row["roi"], effect.contrast).strip()
        table = self._group_means
        means = table[(table["roi"] == row["roi"]) & (table["contrast"] == effect.contrast)]
        unit = "%" if self._maps.space.has_baseline else ""
        name, per = ("weight", "") if effect.contrast in COURSES_OF else ("slope", " per unit")
        if not text and 0 < len(means) <= _MAX_GROUPS:
            values = zip(means["estimate"], map(group_label, means["group"]), strict=True)
            each = listed(f"{number(value)}{unit}{per} in {label}" for value, label in values)
            text = f"The {'adjusted ' if self._maps.summary.covariates else ''}{name} was {each}."
        elif not text and effect.map and pd.notna(row["estimate"]):
            text = f"The {name} was {number(row['estimate'])}{unit}{per}."
        if text and effect.map:
            text = f"Over the cluster, where selection inflates it, {text[0].lower()}{text[1:]}"
        yield text

    def _correlations(self, effect: Effect) -> Iterator[str]:
        """Which way a covariate's effect goes in each group, which an F test does not say."""
        name, groups = effect.words.covariate, self._people.get(effect.row["roi"], {})
        if name is None or name not in self._covariates or not 0 < len(groups) <= _MAX_GROUPS:
            return
        parts = []
        for level, people in groups.items():
            pairs = people[[effect.contrast]].set_axis(["y"], axis="columns")
            pairs = pairs.assign(x=self._covariates[name]).dropna()
            where = f" in {group_label(level)}" if len(groups) > 1 else ""
            parts.append(f"{number(pairs.corr().to_numpy()[0, 1], 2)}{where} (n = {len(pairs):,})")
        lead = "Over the cluster, where selection inflates it, the" if effect.map else "The"
        yield f"{lead} unadjusted correlation with {name} was {listed(parts)}."

    def _state_echoes(self, finding: Finding) -> Iterator[str]:
        lead = finding.lead
        echoes = [
            echo
            for echo in finding.echoes
            if echo.standing == lead.standing and echo.row["term"] == lead.row["term"]
        ]
        if regions := [e for e in echoes if e.map is None and e.contrast == lead.contrast]:
            first, *others = regions
            also = f", as do {listed((e.row['roi'] for e in others), limit=4)}" if others else ""
            also = also.replace("as do", "as does") if len(others) == 1 else also
            yield f"The overlapping ROI {first.row['roi']} shows it ({self._test(first)}){also}."
        if twin := next((echo for echo in echoes if echo.contrast != lead.contrast), None):
            yield f"It shows in the nearly equivalent contrast “{contrast_title(twin.contrast)}”."


def _state_pairs(finding: Finding) -> Iterator[str]:
    """Which way a difference among several groups goes."""
    lead = finding.lead
    pairs: dict[str, str] = {}
    for echo in finding.echoes:
        if echo.words.kind == "pair" and echo.contrast == lead.contrast and not lead.sign:
            row, words = echo.row, echo.words.direction(echo.sign)
            test = f"peak z = {number(row['peak_z'], 2)}" if echo.map else state_statistic(row)
            pairs.setdefault(words, f"{words} ({test}, {_p_values(echo)})")
    if pairs:
        yield f"In follow-up tests it was {listed(pairs.values(), limit=4)}."


def _p_values(effect: Effect) -> str:
    row = effect.row
    if effect.standing == Standing.STUDY_WIDE:
        return p_statement(row["p_study"], "study-wide p")
    names = {"p_fdr": "FDR p", "p_fwe": "FWE p", "p_corrected": "corrected p"}
    own = next(key for key in names if key in row)
    parts = [p_statement(row[own], names[own])]
    if pd.notna(row["p_study"]):
        parts.append(p_statement(row["p_study"], "study-wide p"))
    return ", ".join(parts)


def state_others(findings: Sequence[Finding]) -> str:
    """Further places with the answer to one question, by their direction."""
    places: dict[str, list[str]] = {}
    for finding in findings:
        lead = finding.lead
        name = f"“{lead.place}”" if lead.map is None and "," in lead.place else lead.place
        name += " (not robust)" if lead.failed_checks else ""
        places.setdefault(lead.words.direction(lead.sign), []).append(name)
    return "; ".join(f"{words} in {listed(names, limit=8)}" for words, names in places.items())
