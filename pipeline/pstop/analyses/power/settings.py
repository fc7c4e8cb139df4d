"""Settings for power analysis."""

import math
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from pstop.analyses.policy.settings import Seed
from pstop.analyses.simulation.settings import MAX_TRIALS, ScheduleSettings
from pstop.common.section import Probability

MAX_VOLUMES = 30_000
MAX_SAMPLE_SIZE = 100_000
Effect = Annotated[float, Field(ge=-1000, le=1000)]
Spread = Annotated[float, Field(ge=0, le=1000)]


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
