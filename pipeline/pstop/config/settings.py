"""All settings, as one frozen object."""

from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from pstop.analyses.behavior.settings import BehaviorSettings
from pstop.analyses.first_level.settings import FirstLevelSettings
from pstop.analyses.group.settings import GroupSettings
from pstop.analyses.policy.settings import PolicySettings
from pstop.analyses.power.settings import PowerSettings
from pstop.analyses.prediction.settings import PredictSettings
from pstop.analyses.rois.settings import RoiSettings
from pstop.analyses.simulation.settings import SimulateSettings
from pstop.common.section import Section
from pstop.common.vocabulary import CONTRASTS, GROUP_CONTRASTS
from pstop.config.slurm import SlurmSettings
from pstop.events.settings import EventsSettings
from pstop.learners.settings import LearnerSettings
from pstop.report.settings import ReportSettings
from pstop.study.settings import ConfoundSettings, ExcludeSettings


class Settings(Section):
    """One attribute for each table of a settings file."""

    events: EventsSettings = Field(default_factory=EventsSettings)
    confounds: ConfoundSettings = Field(default_factory=ConfoundSettings)
    exclude: ExcludeSettings = Field(default_factory=ExcludeSettings)
    learner: LearnerSettings = Field(default_factory=LearnerSettings)
    behavior: BehaviorSettings = Field(default_factory=BehaviorSettings)
    first_level: FirstLevelSettings = Field(default_factory=FirstLevelSettings)
    group: GroupSettings = Field(default_factory=GroupSettings)
    rois: dict[str, RoiSettings] | None = None
    predict: PredictSettings = Field(default_factory=PredictSettings)
    report: ReportSettings = Field(default_factory=ReportSettings)
    simulate: SimulateSettings = Field(default_factory=SimulateSettings)
    policy: PolicySettings = Field(default_factory=PolicySettings)
    power: PowerSettings = Field(default_factory=PowerSettings)
    slurm: SlurmSettings = Field(default_factory=SlurmSettings)

    @model_validator(mode="before")
    @classmethod
    def _mask_by_roi_name(cls, tables: Any) -> Any:
        """`group.mask` may name an ROI. It takes that ROI's table, so the maps follow a change."""
        if not isinstance(tables, dict):
            return tables
        group, rois = tables.get("group"), tables.get("rois")
        mask = group.get("mask") if isinstance(group, dict) else None
        if not (isinstance(mask, str | Path) and isinstance(rois, dict)):
            return tables
        if Path(mask).name not in rois or Path(mask).is_file():
            return tables
        return tables | {"group": tables["group"] | {"mask": rois[Path(mask).name]}}

    @property
    def contrasts(self) -> tuple[str, ...]:
        """Every first-level contrast."""
        return CONTRASTS + self.first_level.added_contrasts

    @property
    def group_contrasts(self) -> tuple[str, ...]:
        """The contrasts that get group maps."""
        return self.group.contrasts or GROUP_CONTRASTS + self.first_level.added_contrasts
