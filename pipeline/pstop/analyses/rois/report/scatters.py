"""Scatter plots: of each finding on a covariate, and of regions against behaviour."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from string import ascii_uppercase

import pandas as pd

from pstop.analyses.rois.report.figures import Groups, Scatter, draw_scatters
from pstop.analyses.rois.report.peaks import COURSES_OF
from pstop.analyses.rois.report.tables import CORRELATED, RoiTables
from pstop.common.results import read_result
from pstop.common.vocabulary import as_label
from pstop.errors import suggest
from pstop.report.blocks import Block, Paragraph, Plot
from pstop.report.page import Caution, Heading
from pstop.report.sources import ReportData
from pstop.report.text import contrast_title, shortened

_PER_FIGURE, _MAX_FINDINGS = 3, 24
_MEASURE_TITLES = {
    "ssrt": "SSRT (s)",
    "go_rt": "Go RT (s)",
    "go_rt_mean": "Go RT (s)",
    "hard_error_rate": "Stop-error rate at long delays",
    "mean_fd": "Mean framewise displacement (mm)",
}


@dataclass(frozen=True)
class _Request:
    roi: str
    contrast: str
    measure: str
    reason: str  # why it is drawn, for the caption


class ScatterPlots:
    """`names` are the regions whose values `blocks` needs."""

    def __init__(self, sample: ReportData, tables: RoiTables, in_percent: bool) -> None:
        self._sample, self._unit = sample, "%" if in_percent else "series units"
        self._titles = _cluster_titles(sample)
        self._findings = list(_of_findings(sample, tables))
        asked = [_parse(plot) for plot in sample.study.settings.group.scatter]
        strongest = tables.correlations.sort_values("p")["roi"].unique()[:_PER_FIGURE]
        reason = "drawn because its p is among the smallest, significant or not"
        self._requests = {
            "roi_covariates": self._findings[:_MAX_FINDINGS],
            "roi_scatter": asked,
            "roi_correlations": [_Request(roi, *CORRELATED, reason) for roi in strongest],
        }
        self.names = {request.roi for own in self._requests.values() for request in own}

    def blocks(self, regions: Mapping[str, Groups], known: Sequence[str]) -> Iterator[Block]:
        """`known` lists every region, for advice on a misspelt one."""
        if not self.names:
            return
        yield Heading("Covariates and behaviour")
        if len(self._findings) > _MAX_FINDINGS:
            yield Paragraph(f"{_MAX_FINDINGS} of {len(self._findings):,} findings are drawn.")
        measures = self._measures()
        for stem, requests in self._requests.items():
            drawn = []
            for request in requests:
                if fault := _fault(request, regions, measures, known):
                    plot = f"{request.roi}:{request.contrast}:{request.measure}"
                    yield Caution(f"The scatter plot {plot} was not drawn. {fault}")
                else:
                    drawn.append(request)
            for number, start in enumerate(range(0, len(drawn), _PER_FIGURE), start=1):
                name = stem if number == 1 else f"{stem}{number}"
                yield self._plot(name, drawn[start : start + _PER_FIGURE], regions, measures)

    def _measures(self) -> pd.DataFrame:
        outputs, path = self._sample.study.outputs, self._sample.study.outputs.table("behavior")
        categorical = self._sample.study.settings.group.categorical
        measures = read_result(outputs.table("covariates"), categorical).set_index("participant_id")
        if not path.exists():
            return measures
        behaviour = read_result(path).set_index("participant_id").select_dtypes("number")
        return measures.join(behaviour.drop(columns=list(measures), errors="ignore"))

    def _plot(
        self,
        name: str,
        requests: list[_Request],
        regions: Mapping[str, Groups],
        measures: pd.DataFrame,
    ) -> Plot:
        panels, captions = [], []
        for letter, request in zip(ascii_uppercase, requests, strict=False):
            groups = {
                level: people.reindex(columns=[request.contrast])
                .set_axis(["y"], axis="columns")
                .assign(x=measures[request.measure])
                for level, people in regions[request.roi].items()
            }
            title = contrast_title(request.contrast)
            place = self._titles.get(request.roi, request.roi)
            unit = (
                f"weight, {self._unit}"
                if request.contrast in COURSES_OF
                else f"{self._unit} per unit"
            )
            measure = _MEASURE_TITLES.get(request.measure, request.measure)
            panels.append(Scatter(place, measure, f"{shortened(title, 32)}\n({unit})", groups))
            count = sum(len(people.dropna()) for people in groups.values())
            captions.append(
                f"({letter}) {title} in {place} against {request.measure} (n = {count:,}), "
                f"{request.reason}."
            )
        captions.append("Dots are participants, and lines are unadjusted fits within groups.")
        return Plot(name, " ".join(captions), partial(draw_scatters, panels))


def _cluster_titles(sample: ReportData) -> dict[str, str]:
    clusters = read_result(sample.study.outputs.table("clusters")).dropna(subset=["roi", "label"])
    pairs = zip(clusters["roi"], clusters["label"], strict=True)
    return {roi: f"{label} cluster" for roi, label in pairs if roi != label}


def _of_findings(sample: ReportData, tables: RoiTables) -> Iterator[_Request]:
    settings = sample.study.settings.group
    measures = {name: name for name in settings.predictors}
    measures |= {as_label(f"group by {name}"): name for name in settings.interactions}
    clusters = read_result(sample.study.outputs.table("clusters")).dropna(subset="roi")
    sources = {"for the term {}": tables.passed, "a cluster that the term {} selected": clusters}
    seen = set()
    for reason, table in sources.items():
        for roi, contrast, term in table[["roi", "contrast", "term"]].to_numpy().tolist():
            if term in measures and (key := (roi, contrast, measures[term])) not in seen:
                seen.add(key)
                yield _Request(*key, reason.format(term))


def _parse(plot: str) -> _Request:
    roi, contrast, measure = (part.strip() for part in plot.rsplit(":", 2))
    return _Request(roi, contrast, measure, "as asked for in group.scatter")


def _fault(
    request: _Request, regions: Mapping[str, Groups], measures: pd.DataFrame, known: Sequence[str]
) -> str | None:
    if request.roi not in known:
        return f"There is no such ROI. {suggest(request.roi, known[:50] or ['none'])}"
    if request.roi not in regions:
        return "No participant has data in that ROI."
    contrasts = list(next(iter(regions[request.roi].values())))
    if request.contrast not in contrasts:
        return f"No participant has that contrast. {suggest(request.contrast, map(str, contrasts))}"
    if request.measure not in measures:
        return f"That is no measure or covariate. {suggest(request.measure, map(str, measures))}"
    return None
