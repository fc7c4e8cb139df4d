"""Settings for how the report looks. They change no result."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from pstop.common.section import Section
from pstop.errors import InputError, suggest


class ReportSettings(Section):
    """The keys of both tables are values of `group.column`."""

    group_labels: dict[str, Annotated[str, Field(min_length=1)]] = Field(default_factory=dict)
    group_colors: dict[str, Annotated[str, Field(pattern=r"^#[0-9A-Fa-f]{6}$")]] = Field(
        default_factory=dict
    )
    talairach: bool = False  # whether peaks are given in Talairach coordinates too

    def check_groups(self, groups: Sequence[str]) -> None:
        """Refuse a label or colour for what is no group, and two groups with one label."""
        for key in ("group_labels", "group_colors"):
            if unknown := [name for name in getattr(self, key) if name not in groups]:
                raise InputError(
                    f"report.{key} names {unknown[0]!r}, which is no group. "
                    + (suggest(unknown[0], groups) if groups else "Set group.column.")
                )
        if len({self.group_labels.get(group, group) for group in groups}) < len(groups):
            raise InputError("report.group_labels gives two groups one name. Change a label.")
