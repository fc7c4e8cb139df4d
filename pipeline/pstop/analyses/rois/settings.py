"""Settings for regions of interest."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from pstop.common.section import Section, SettingsPath


class RoiSettings(Section):
    """One region of interest: a sphere, a mask, or regions of an atlas image."""

    center: tuple[float, float, float] | None = None
    radius: Annotated[float, Field(gt=0, le=100)] = 6
    mask: SettingsPath | None = None
    threshold: Annotated[float, Field(ge=0)] | None = None
    atlas: SettingsPath | None = None
    labels: Annotated[tuple[int, ...], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if [self.center, self.mask, self.atlas].count(None) != 2:
            raise ValueError("give exactly one of center, mask and atlas")
        if self.labels and not self.atlas:
            raise ValueError("labels picks regions of an atlas; give the image as atlas")
        if self.threshold is not None and not self.mask:
            raise ValueError("threshold applies to a mask; remove it")
        return self
