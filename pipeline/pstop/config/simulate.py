"""Settings for simulated studies."""

from typing import Annotated, Literal

from pydantic import Field

from pstop.config.planning import ObserverSettings, RaceSettings, ScheduleSettings
from pstop.config.section import Section

Percent = Annotated[float, Field(ge=0, le=10)]
Amplitude = Annotated[float, Field(ge=-50, le=50)]
Gain = Annotated[float, Field(ge=-10, le=10)]
Coefficient = Annotated[float, Field(gt=-1, lt=1)]
Label = Annotated[str, Field(pattern=r"^[A-Za-z0-9]+$")]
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
    voxel_size: Annotated[float, Field(ge=2, le=40)] = 4
    repetition_time: Annotated[float, Field(ge=0.1, le=10)] = 2
    start_time: Annotated[float, Field(ge=0, le=10)] = 0
    volumes: Annotated[int, Field(ge=10, le=20_000)] | None = None
    dtype: Literal["float32", "int16"] = "int16"
    background: bool = False
    schedule: ScheduleSettings = Field(default_factory=ScheduleSettings)
    race: RaceSettings = Field(default_factory=RaceSettings)
    observer: ObserverSettings = Field(default_factory=ObserverSettings)
    noise: NoiseSettings = Field(default_factory=NoiseSettings)
    effects: dict[Label, EffectSettings] = Field(default_factory=_default_effects)
