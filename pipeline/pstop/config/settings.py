"""All settings, as one frozen object."""

from pydantic import Field

from pstop.config.behavior import BehaviorSettings, LearnerSettings
from pstop.config.first_level import FirstLevelSettings
from pstop.config.group import GroupSettings, RoiSettings
from pstop.config.inputs import ConfoundSettings, EventsSettings, ExcludeSettings
from pstop.config.planning import PolicySettings, PowerSettings
from pstop.config.predict import PredictSettings
from pstop.config.section import Section
from pstop.config.simulate import SimulateSettings
from pstop.config.slurm import SlurmSettings
from pstop.config.vocabulary import CONTRASTS, GROUP_CONTRASTS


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
    simulate: SimulateSettings = Field(default_factory=SimulateSettings)
    policy: PolicySettings = Field(default_factory=PolicySettings)
    power: PowerSettings = Field(default_factory=PowerSettings)
    slurm: SlurmSettings = Field(default_factory=SlurmSettings)

    @property
    def contrasts(self) -> tuple[str, ...]:
        """Every first-level contrast."""
        return CONTRASTS + self.first_level.added_contrasts

    @property
    def group_contrasts(self) -> tuple[str, ...]:
        """The contrasts that get group maps."""
        return self.group.contrasts or GROUP_CONTRASTS + self.first_level.added_contrasts
