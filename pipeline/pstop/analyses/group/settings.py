"""Settings for group inference."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from pstop.analyses.rois.settings import RoiSettings
from pstop.common.section import Probability, Proportion, Section, SettingsPath

MAX_DRAWS = 1_000_000

Label = Annotated[str, Field(coerce_numbers_to_str=True)]
Correction = Literal[
    "cluster_size", "cluster_mass", "tfce", "voxel_fwe", "fdr", "monte_carlo", "fixed_volume"
]  # fmt: skip


class Autocorrelation(Section):
    """Spatial correlation at r mm: a exp(-r² / 2b²) + (1 - a) exp(-r / c)."""

    a: Proportion
    b: Annotated[float, Field(gt=0, le=100)]
    c: Annotated[float, Field(gt=0, le=100)]


class GroupSettings(Section):
    """The second-level design and its correction for multiple comparisons."""

    column: str | None = None
    levels: Annotated[tuple[Label, ...], Field(min_length=1)] | None = None
    covariates: tuple[str, ...] = ()
    interactions: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    blocks: str | None = None  # "" says that people are independent, whatever their columns suggest
    tables: tuple[str, ...] = ()  # absolute, or relative to the BIDS folder
    contrasts: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    primary: Annotated[tuple[str, ...], Field(min_length=1)] | None = None  # as contrast:term
    exploratory: bool = True  # whether the other tests get maps too
    sessions: Literal["average"] | tuple[Label, Label] | None = None
    variances: Literal["unequal", "equal"] = "unequal"
    weighting: Literal["none", "precision"] = "none"
    mask: SettingsPath | RoiSettings | None = None
    min_coverage: Annotated[float, Field(ge=0.5, le=1)] = 0.8
    correction: Correction = "cluster_size"
    voxel_p: Annotated[float, Field(gt=0, le=0.1)] = 0.001
    fwe: Probability = 0.05
    min_cluster_ul: PositiveFloat | None = None
    smoothness: Annotated[float, Field(gt=0, le=100)] | Autocorrelation | None = None
    connectivity: Literal["faces", "edges", "corners"] = "faces"
    resampling: Literal["auto", "signs", "labels"] = "auto"
    permutations: Annotated[int, Field(ge=1, le=MAX_DRAWS)] = 5000
    seed: Annotated[int, Field(ge=0)] = 0
    default_rois: Literal["anatomy", "spheres"] = "anatomy"
    scatter: tuple[str, ...] = ()  # plots to draw, as roi:contrast:measure

    @property
    def mask_name(self) -> str | None:
        if isinstance(self.mask, RoiSettings):
            return self.mask.description
        return self.mask.name if self.mask else None

    @property
    def predictors(self) -> tuple[str, ...]:
        """The covariates, and those whose slopes differ by group."""
        return tuple(dict.fromkeys([*self.covariates, *self.interactions]))

    @property
    def named_tests(self) -> list[tuple[str, str]]:
        """The contrast and term of each entry of `primary`."""
        parts = [test.partition(":") for test in self.primary or ()]
        return [(contrast.strip(), term.strip()) for contrast, _, term in parts]

    @field_validator("scatter")
    @classmethod
    def _plots_have_three_parts(cls, plots: tuple[str, ...]) -> tuple[str, ...]:
        if faulty := [plot for plot in plots if plot.count(":") < 2]:
            raise ValueError(f"write {faulty[0]!r} as roi:contrast:measure, like 'dacc:upe:ssrt'")
        return plots

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        for key in ("levels", "covariates", "interactions", "tables", "contrasts", "sessions"):
            values = getattr(self, key)
            if isinstance(values, tuple) and len(set(values)) < len(values):
                raise ValueError(f"{key} names a value twice; remove one")
        if stray := set(self.categorical) - set(self.predictors):
            raise ValueError(f"categorical names {min(stray)!r}; add it to covariates as well")
        for test, parts in zip(self.primary or (), self.named_tests, strict=True):
            if not all(parts):
                raise ValueError(f"primary has {test!r}; write contrast:term, such as 'upe:group'")
        if self.resampling == "labels" and self.blocks:
            raise ValueError("people in blocks cannot swap labels; remove resampling")
        if self.resampling == "labels" and self.weighting != "none":
            raise ValueError("weighted participants cannot swap labels; remove resampling")
        if self.correction == "fixed_volume" and self.min_cluster_ul is None:
            raise ValueError("correction = 'fixed_volume' needs min_cluster_ul; set it")
        return self
