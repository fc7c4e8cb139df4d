"""Settings for how the report looks. They change no result."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pstop.common.section import Section


class ReportSettings(Section):
    """The keys of both tables are values of `group.column`."""

    group_labels: dict[str, Annotated[str, Field(min_length=1)]] = Field(default_factory=dict)
    group_colors: dict[str, Annotated[str, Field(pattern=r"^#[0-9A-Fa-f]{6}$")]] = Field(
        default_factory=dict
    )
    talairach: bool = False  # whether peaks are given in Talairach coordinates too

    @model_validator(mode="after")
    def _labels_differ(self) -> Self:
        if len(set(self.group_labels.values())) < len(self.group_labels):
            raise ValueError("group_labels gives two groups the same label; change one")
        return self
