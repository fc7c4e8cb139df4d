"""Settings for outcome prediction."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, field_validator, model_validator

from pstop.common.section import Probability, Section

Trees = Annotated[int, Field(ge=20, le=100_000)]
Draws = Annotated[int, Field(ge=0, le=100_000)]


class PredictSettings(Section):
    """What is predicted, from what, and how the prediction is validated."""

    outcome: str | None = None
    positive: str | None = None
    covariates: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ("stopMinusGo", "errorMinusSuccess")
    model_based: tuple[str, ...] = ("spe", "upe")
    voxel_p: Probability = 0.01
    min_cluster_ul: NonNegativeFloat = 448
    folds: Annotated[int, Field(ge=2, le=100)] = 5
    repeats: Annotated[int, Field(ge=1, le=1000)] = 3
    fold_trees: Trees = 500
    trees: Trees = 2000
    bootstraps: Annotated[int, Field(ge=100, le=100_000)] = 2000
    permutations: Draws = 0
    half_split: bool = False
    cluster_permutations: Draws = 199
    seed: NonNegativeInt = 0

    @property
    def contrasts(self) -> tuple[str, ...]:
        """The contrasts that enter each voxel's model."""
        return self.categorical + self.model_based

    @field_validator("positive", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> object:
        """People write `positive = 1` and `positive = true` without quotes."""
        return str(value) if isinstance(value, int | float) else value

    @model_validator(mode="after")
    def _check_predictors(self) -> Self:
        if self.outcome in self.covariates:
            raise ValueError(f"{self.outcome!r} is the outcome. Remove it from `covariates`.")
        if not self.contrasts:
            raise ValueError("Name at least one contrast in `categorical` or `model_based`.")
        for names in (self.covariates, self.contrasts):
            if repeated := [name for name in names if names.count(name) > 1]:
                raise ValueError(f"{repeated[0]!r} is listed twice. List it once.")
        return self
