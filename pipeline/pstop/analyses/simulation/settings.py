"""Settings for simulated studies."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pstop.analyses.policy.settings import ObserverSettings, RaceSettings, Seconds
from pstop.common.section import Probability, Section

MAX_TRIALS = 5000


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


Percent = Annotated[float, Field(ge=0, le=10)]
Amplitude = Annotated[float, Field(ge=-50, le=50)]
Gain = Annotated[float, Field(ge=-10, le=10)]
Coefficient = Annotated[float, Field(gt=-1, lt=1)]
Label = Annotated[str, Field(pattern=r"^[A-Za-z0-9]+$")]
Brain = Literal[
    "varied", "spm", "early", "late", "glover", "fast", "narrow", "deep", "no_undershoot", "broad",
    "slow", "abrupt", "balloon", "time_on_task", "habituation", "adaptation",
]  # fmt: skip
Name = Annotated[str, Field(pattern=r"^[^\t\r\n]+$")]


class NoiseSettings(Section):
    """What is added to the planted responses. Sizes are in percent of a voxel's mean."""

    sd: Percent = 0.8
    ar: Coefficient = 0.6
    ma: Coefficient = -0.3
    fwhm: Annotated[float, Field(ge=0, le=50)] = 5
    drift: Percent = 0.5
    motion: Percent = 1.0  # per millimetre
    mean_fd: Annotated[float, Field(ge=0, le=2)] = 0.12


class EffectSettings(Section):
    """A sphere that responds to trials: peak percent signal change, and slopes per unit."""

    center: tuple[float, float, float]
    radius: Annotated[float, Field(ge=0, le=500)] = 12
    go: Amplitude = 0
    stop_success: Amplitude = 0
    stop_error: Amplitude = 0
    p_stop: Amplitude = 0
    spe: Amplitude = 0
    upe: Amplitude = 0
    stop_error_upe: Amplitude = 0
    brain: Brain | None = None  # None follows simulate.brain
    latency: Annotated[float, Field(ge=-5, le=5)] = 0
    group_gains: Annotated[tuple[Gain, ...], Field(min_length=1)] = (1,)
    outcome_gain: Gain = 0
    gain_sd: Annotated[float, Field(ge=0, le=10)] = 0.15


def _default_effects() -> dict[str, EffectSettings]:
    return {
        "motor": EffectSettings(center=(-38, -22, 56), radius=14, go=0.8, stop_error=0.8),
        "stopping": EffectSettings(center=(46, 18, 4), radius=14, stop_success=1, stop_error=1),
        "surprise": EffectSettings(
            center=(-3, 14, 40), radius=14, upe=8, group_gains=(1, 0.2), outcome_gain=0.5
        ),
    }


class SimulateSettings(Section):
    """The [simulate] table."""

    seed: Annotated[int, Field(ge=0)] = 0
    participants: Annotated[int, Field(ge=1, le=20_000)] | None = None
    groups: tuple[Name, ...] | None = None
    group_column: Name | None = None
    outcome: Name | None = None
    sessions: Annotated[tuple[Label, ...], Field(max_length=20)] = ()
    model: Literal["race", "policy"] = "race"
    delays: Literal["fixed", "staircase"] = "fixed"
    brain: Brain = "varied"
    space: Literal["MNI152NLin2009cAsym", "fsLR"] = "MNI152NLin2009cAsym"
    voxel_size: Annotated[float, Field(ge=2, le=40)] = 4
    repetition_time: Annotated[float, Field(ge=0.1, le=10)] = 2
    start_time: Annotated[float, Field(ge=0, le=10)] = 0
    slice_timing: Literal["corrected", "ascending", "interleaved"] = "corrected"
    volumes: Annotated[int, Field(ge=10, le=20_000)] | None = None
    dtype: Literal["float32", "int16"] = "int16"
    background: bool = False
    schedule: ScheduleSettings = Field(default_factory=ScheduleSettings)
    race: RaceSettings = Field(default_factory=RaceSettings)
    observer: ObserverSettings = Field(default_factory=ObserverSettings)
    noise: NoiseSettings = Field(default_factory=NoiseSettings)
    effects: dict[Label, EffectSettings] = Field(default_factory=_default_effects)

    @model_validator(mode="after")
    def _has_one_timing(self) -> Self:
        if self.slice_timing != "corrected" and self.start_time:
            raise ValueError(
                "start_time is the time to which slices were corrected; remove it, or set "
                'slice_timing = "corrected"'
            )
        if self.slice_timing != "corrected" and self.space == "fsLR":
            raise ValueError("grayordinates lie in no slices; remove slice_timing")
        return self
