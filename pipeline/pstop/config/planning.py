"""Settings for the stopping models and for power analysis."""

import math
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from pstop.config.section import Probability, Proportion, Section

MAX_DEADLINE = 1000
MAX_TRIALS = 5000
MAX_VOLUMES = 30_000
MAX_SAMPLE_SIZE = 100_000

Reliability = Annotated[float, Field(ge=0.5, lt=1)]  # 0.5 is pure noise
StopRate = Annotated[float, Field(ge=0, lt=1)]
Steps = Annotated[float, Field(ge=1)]
Step = Annotated[int, Field(ge=1)]
Deadline = Annotated[int, Field(ge=2, le=MAX_DEADLINE)]
Cost = Annotated[float, Field(ge=0, le=1e6)]
Seconds = Annotated[float, Field(ge=0, le=10)]
Effect = Annotated[float, Field(ge=-1000, le=1000)]
Spread = Annotated[float, Field(ge=0, le=1000)]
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


class ScheduleSettings(Section):
    """When trials come, and which are stop trials. The defaults are the papers' design."""

    runs: Annotated[int, Field(ge=1, le=50)] = 6
    trials_per_run: Annotated[int, Field(ge=2, le=MAX_TRIALS)] = 48
    stop_rate: Probability = 0.25
    trial_duration: Seconds = 1.3
    gap: Annotated[float, Field(ge=0, le=60)] = 0.2
    jitter: Annotated[float, Field(ge=0, le=60)] = 0
    lead_in: Annotated[float, Field(ge=0, le=120)] = 6
    lead_out: Annotated[float, Field(ge=0, le=120)] = 12

    @property
    def stops_per_run(self) -> int:
        return round(self.stop_rate * self.trials_per_run)

    @property
    def run_duration(self) -> float:
        """In seconds. Jitter is shared out so that every run lasts as long."""
        trials = self.trials_per_run * (self.trial_duration + self.gap + self.jitter)
        return self.lead_in + trials + self.lead_out

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        if not 0 < self.stops_per_run < self.trials_per_run:
            raise ValueError(
                f"a stop_rate of {self.stop_rate:g} makes {self.stops_per_run} of a run's "
                f"{self.trials_per_run} trials stop trials; a run needs both kinds"
            )
        if self.runs * self.trials_per_run > MAX_TRIALS:
            raise ValueError(
                f"{self.runs} runs of {self.trials_per_run} trials pass the limit of "
                f"{MAX_TRIALS} in all; trials_per_run counts the trials of one run"
            )
        if self.trial_duration + self.gap < 0.1:
            raise ValueError("trial_duration and gap must add up to at least 0.1 s")
        return self


class PowerSettings(ScheduleSettings):
    """A planned design, the effects and noise to expect in an ROI, and the test to apply."""

    repetition_time: Annotated[float, Field(ge=0.1, le=10)] = 2
    delays: Literal["fixed", "staircase"] = "fixed"
    participants: Annotated[int, Field(ge=1, le=1000)] = 60
    seed: Seed = 0

    effect: Effect = 0.2
    effect_sd: Spread = 0.2
    slope: Effect = 0.5
    slope_sd: Spread = 0.5
    effects: dict[str, Effect] = {}  # noqa: RUF012 (pydantic copies it)
    effect_sds: dict[str, Spread] = {}  # noqa: RUF012
    noise_sd: Annotated[float, Field(gt=0, le=100)] = 0.3
    noise_ar: Annotated[float, Field(ge=-0.99, le=0.99)] = 0.6
    noise_ma: Annotated[float, Field(ge=-0.99, le=0.99)] = -0.3

    term: Literal["mean", "group"] = "mean"
    group_share: Probability = 0.5
    alpha: Annotated[float, Field(ge=1e-9, lt=0.5)] = 0.05
    comparisons: Annotated[int, Field(ge=1, le=1_000_000)] = 1
    target_power: Annotated[float, Field(ge=0.5, le=0.999)] = 0.8
    sample_sizes: Annotated[
        tuple[Annotated[int, Field(ge=2, le=MAX_SAMPLE_SIZE)], ...],
        Field(min_length=1, max_length=1000),
        AfterValidator(lambda sizes: tuple(sorted(set(sizes)))),
    ] = (20, 30, 50, 100, 200)

    search: bool = False
    search_steps: Annotated[int, Field(ge=1, le=100_000)] = 150
    orders: Annotated[int, Field(ge=1, le=1000)] = 1
    max_stop_streak: Annotated[int, Field(ge=1, le=MAX_TRIALS)] = 3
    max_go_streak: Annotated[int, Field(ge=1, le=MAX_TRIALS)] | None = None

    @property
    def n_volumes(self) -> int:
        """Of one run."""
        return math.ceil(self.run_duration / self.repetition_time - 1e-9)

    @model_validator(mode="after")
    def _can_be_scanned(self) -> Self:
        if self.runs * self.n_volumes > MAX_VOLUMES:
            raise ValueError(
                f"the design takes {self.runs * self.n_volumes} volumes, past the limit of "
                f"{MAX_VOLUMES}; check that its times are in seconds"
            )
        stops, gos = self.stops_per_run, self.trials_per_run - self.stops_per_run
        for key, count, others in (("max_stop_streak", stops, gos), ("max_go_streak", gos, stops)):
            if self.search and count > (getattr(self, key) or count) * (others + 1):
                raise ValueError(
                    f"no order of {stops} stop and {gos} go trials keeps to a {key} of "
                    f"{getattr(self, key)}; raise it, or change stop_rate"
                )
        return self
