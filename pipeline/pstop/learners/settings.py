"""Settings for the learner."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from pstop.common.section import Probability, Proportion, Section, SettingsPath

LearnerName = Literal["dbm", "delta", "previous", "fixed"]


class LearnerSettings(Section):
    """The model that turns a trial sequence into beliefs."""

    model: LearnerName = "dbm"
    alpha: Proportion = 0.8
    prior_mean: Probability = 0.25
    prior_scale: Annotated[float, Field(ge=0.001, le=1e6)] = 10
    learning_rate: Proportion = 0.1
    carry_over: bool = False
    delay_q: NonNegativeFloat = 0.03
    delay_r: PositiveFloat = 0.15
    delay_prior_mean: Annotated[float, Field(ge=0, le=10)] = 0.35
    delay_prior_variance: NonNegativeFloat = 1
    rivals: tuple[LearnerName, ...] = ()
    plugin: SettingsPath | None = None
