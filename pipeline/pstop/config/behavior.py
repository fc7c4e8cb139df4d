"""Settings for the learner and the behavioural statistics."""

from pydantic import PositiveFloat

from pstop.config.section import Probability, Proportion, Section


class LearnerSettings(Section):
    """The model that turns a trial sequence into beliefs."""

    alpha: Proportion = 0.8
    prior_mean: Probability = 0.25
    prior_scale: PositiveFloat = 10
    carry_over: bool = False


class BehaviorSettings(Section):
    """The behavioural statistics."""
