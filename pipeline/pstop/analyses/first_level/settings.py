"""Settings for the first-level GLMs."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pstop.common.section import Section, SettingsPath
from pstop.common.vocabulary import CONTRASTS, as_label

MAX_DURATION = 10.0

ContrastName = Annotated[str, Field(pattern=r"^[A-Za-z0-9]+$")]


class FirstLevelSettings(Section):
    """The design and noise model of one participant."""

    duration: Annotated[float, Field(ge=0, le=MAX_DURATION)] | None = None
    smoothing_fwhm: Annotated[float, Field(ge=0, le=30)] = 4
    surfaces: tuple[SettingsPath, SettingsPath] | None = None
    hrf_basis: tuple[Literal["time", "dispersion", "undershoot"], ...] | None = None
    noise: Literal["arma", "ols"] = "arma"
    design: Literal["default", "papers"] = "default"
    trust_sidecars: bool = False
    min_trials: Annotated[int, Field(ge=1)] = 5
    modulators: tuple[str, ...] = ()
    contrasts: dict[ContrastName, dict[str, float]] = {}  # noqa: RUF012 (pydantic copies it)
    compact: bool = False

    @property
    def derivatives(self) -> tuple[str, ...]:
        """The functions that each outcome has beside the canonical response."""
        return ("time", "dispersion") if self.hrf_basis is None else self.hrf_basis

    @property
    def is_guarded(self) -> bool:
        """Whether slopes allow for any response shape, for habituation and for time on task."""
        return self.hrf_basis is None and self.design == "default"

    @property
    def added_contrasts(self) -> tuple[str, ...]:
        """The names of the maps that these settings add to the built-in ones."""
        return (*map(as_label, self.modulators), *self.contrasts)

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        # Compared without case, since some file systems ignore it.
        taken = {"", *map(str.casefold, CONTRASTS)}
        for name in self.added_contrasts:
            if name.casefold() in taken:
                raise ValueError(f"the contrast name {name!r} is taken; rename or remove it")
            taken.add(name.casefold())
        return self
