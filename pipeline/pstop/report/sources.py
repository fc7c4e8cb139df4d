"""What the report knows of the participants."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from pstop.common.results import read_result
from pstop.report.page import Link
from pstop.study.outputs import VisitOutputs
from pstop.study.study import Study, Visit
from pstop.study.summaries import FitSummary, TrialsSummary

EVERYONE = "All"
SCOPES = ("session", "run", "contrast")  # the columns that narrow an exclusion


@dataclass(frozen=True, eq=False)
class VisitRecord:
    """One visit's summaries. It has no fit where the analysis used no images."""

    visit: Visit
    outputs: VisitOutputs
    events: TrialsSummary
    fit: FitSummary | None

    @classmethod
    def read(cls, study: Study, visit: Visit) -> "VisitRecord":
        outputs = study.outputs_of(visit)
        is_fitted = study.space is not None and outputs.fit_summary.exists()
        fit = FitSummary.read(outputs.fit_summary) if is_fitted else None
        return cls(visit, outputs, TrialsSummary.read(outputs.trials_summary), fit)

    @property
    def has_maps(self) -> bool:
        return bool(self.fit and self.fit.contrasts)

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys([*self.events.notes, *(self.fit.notes if self.fit else ())]))

    @property
    def censored_share(self) -> float | None:
        if not (self.fit and self.fit.runs):
            return None
        return sum(run.n_censored for run in self.fit.runs) / sum(
            run.n_volumes for run in self.fit.runs
        )

    @cached_property
    def collinearity(self) -> pd.DataFrame:
        return read_result(self.outputs.collinearity)


@dataclass(frozen=True, eq=False)
class ReportData:
    """Everyone who was found, and those of them who entered the analyses."""

    study: Study
    records: tuple[VisitRecord, ...]
    behaving: pd.DataFrame  # the people of the behavioural analysis
    imaged: pd.DataFrame | None  # the people of the imaging analysis, if there was one
    levels: tuple[str, ...]
    exclusions: pd.DataFrame
    blocks: pd.Series | None = None  # such as families, by `participant_id`

    @property
    def people(self) -> pd.DataFrame:
        return self.behaving if self.imaged is None else self.imaged

    @cached_property
    def included(self) -> frozenset[str]:
        return frozenset(self.people["participant_id"])

    @cached_property
    def fitted(self) -> tuple[VisitRecord, ...]:
        """The visits whose maps entered the imaging analysis."""
        if self.imaged is None:
            return ()
        return tuple(
            record
            for record in self.records
            if record.has_maps and record.visit.participant_id in self.included
        )

    @cached_property
    def groups(self) -> dict[str, str]:
        """The group of each participant who has one."""
        if "group" not in self.behaving:
            return {}
        known = self.behaving.dropna(subset="group")
        return dict(zip(known["participant_id"], known["group"], strict=True))

    def page_link(self, record: VisitRecord) -> Link:
        path = record.outputs.quality_page.relative_to(self.study.outputs.root)
        return Link(record.visit.name, path.as_posix())
