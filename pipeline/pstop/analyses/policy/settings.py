"""Settings for the stopping models."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from pstop.common.section import Proportion, Section

MAX_DEADLINE = 1000

Reliability = Annotated[float, Field(ge=0.5, lt=1)]  # 0.5 is pure noise
StopRate = Annotated[float, Field(ge=0, lt=1)]
Steps = Annotated[float, Field(ge=1)]
Step = Annotated[int, Field(ge=1)]
Deadline = Annotated[int, Field(ge=2, le=MAX_DEADLINE)]
Cost = Annotated[float, Field(ge=0, le=1e6)]
Seconds = Annotated[float, Field(ge=0, le=10)]
Seed = Annotated[int, Field(ge=0)]


def _ascending(values: tuple[float, ...]) -> tuple[float, ...]:
    if len(set(values)) < 2:
        raise ValueError("give at least two different values, so that there is a trend to judge")
    return tuple(sorted(set(values)))


_SWEPT = (Field(max_length=30), AfterValidator(_ascending))


class StoppingTask(Section):
    """What every use of the optimal model states. Costs are relative to one go error."""

    q_s: Reliability = 0.72
    deadline: Deadline = 50
    time_cost: Cost = 0.002
    stop_error_cost: Cost = 0.4


class StoppingProblem(StoppingTask):
    """One trial's decision problem. With an `attention_cost`, Stop is a third action."""

    q_d: Reliability
    p_stop: StopRate = 0.25
    expected_ssd: Steps = 10
    attention_cost: Cost | None = None


class ExpectationSettings(Section):
    """Go RT against the two expectations (thesis figure 2.5)."""

    q_d: Reliability = 0.55
    p_stop: StopRate = 0.45
    p_stops: Annotated[tuple[StopRate, ...], *_SWEPT] = tuple(n / 20 for n in range(2, 16))
    expected_ssds: Annotated[tuple[Steps, ...], *_SWEPT] = tuple(map(float, range(8, 19)))


class DiscriminabilitySettings(Section):
    """Behaviour against the clarity of the go cue (thesis figures 3.3 and 3.4)."""

    q_ds: Annotated[tuple[Reliability, ...], *_SWEPT] = (0.55, 0.62, 0.70)


class AttentionSettings(Section):
    """The model with an explicit Stop action (thesis figures 4.2 to 4.4)."""

    q_d: Reliability = 0.68
    expected_ssd: Steps = 5
    attention_cost: Cost = 0.002
    stop_error_cost: Cost = 0.2
    stop_error_costs: Annotated[tuple[Cost, ...], *_SWEPT] = (0.2, 0.4, 0.6)


class PolicySettings(StoppingTask):
    """The simulations of `pstop policy`. Times are in steps."""

    deadline: Annotated[int, Field(ge=10, le=200)] = 50
    p_stop: StopRate = 0.25
    expected_ssd: Steps = 10
    ssd: Step = 17
    participants: Annotated[int, Field(ge=10, le=100)] = 20
    trials: Annotated[int, Field(ge=100, le=50_000)] = 5000
    seed: Seed = 0
    expectation: ExpectationSettings = Field(default_factory=ExpectationSettings)
    discriminability: DiscriminabilitySettings = Field(default_factory=DiscriminabilitySettings)
    attention: AttentionSettings = Field(default_factory=AttentionSettings)

    @property
    def curve_trials(self) -> int:
        """For each point of a curve, of which there are hundreds."""
        return self.trials // 5

    @model_validator(mode="after")
    def _signal_precedes_deadline(self) -> Self:
        if self.ssd >= self.deadline:
            raise ValueError(
                f"the stop signal at step {self.ssd} comes too late for a deadline of "
                f"{self.deadline}; lower ssd or raise deadline"
            )
        return self


class ObserverSettings(StoppingTask):
    """A simulated participant who follows the optimal policy."""

    q_d: Reliability = 0.68
    attention_cost: Cost | None = None
    step: Annotated[float, Field(ge=0.001, le=0.5)] = 0.022


class RaceSettings(Section):
    """A simulated participant whose go and stop processes race independently. In seconds."""

    go_rt: Annotated[float, Field(gt=0, le=10)] = 0.6
    go_sd: Seconds = 0.07
    go_tau: Seconds = 0.07
    p_stop_slope: Annotated[float, Field(ge=-10, le=10)] = 0.55
    expected_ssd_slope: Annotated[float, Field(gt=-1, lt=1)] = 0.15
    ssrt: Seconds = 0.22
    ssrt_sd: Seconds = 0.03
    error_rate: Proportion = 0.02
    omission_rate: Proportion = 0.01
    deadline: Annotated[float, Field(gt=0, le=10)] = 1.3
