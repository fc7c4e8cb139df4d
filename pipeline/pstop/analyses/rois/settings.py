"""Settings for regions of interest."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from pstop.common.section import Section, SettingsPath

MAX_ROIS = 2000

Names = Annotated[
    tuple[str, ...],
    Field(min_length=1),
    BeforeValidator(lambda names: (names,) if isinstance(names, str) else names),
]


class RoiSettings(Section):
    """One region of interest: anatomy by name, a sphere, a mask, or labels of an atlas image."""

    region: Names | None = None
    center: tuple[float, float, float] | None = None
    radius: Annotated[float, Field(gt=0, le=100)] = 6
    mask: SettingsPath | None = None
    threshold: Annotated[float, Field(ge=0)] | None = None
    atlas: SettingsPath | None = None
    labels: Annotated[tuple[int, ...], Field(min_length=1)] | None = None

    @property
    def description(self) -> str:
        if self.region:
            return f"AAL3's {' and '.join(self.region)}"
        if self.center:
            place = ", ".join(f"{position:g}" for position in self.center)
            return f"a sphere of radius {self.radius:g} mm at ({place})"
        if self.atlas and self.labels:
            return f"labels {', '.join(map(str, self.labels))} of {self.atlas.name}"
        path = self.mask or self.atlas
        assert path
        return path.name

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if [self.region, self.center, self.mask, self.atlas].count(None) != 3:
            raise ValueError("give exactly one of region, center, mask and atlas")
        if self.labels and not self.atlas:
            raise ValueError("labels picks regions of an atlas; give the image as atlas")
        if self.threshold is not None and not self.mask:
            raise ValueError("threshold applies to a mask; remove it")
        return self
