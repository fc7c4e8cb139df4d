"""Options that stand for a key of the settings, such as `pstop power --runs 4`."""

from collections.abc import Mapping

from pydantic import ValidationError

from pstop.common.section import Section
from pstop.config.settings import Settings
from pstop.errors import InputError


def with_overrides(settings: Settings, table: str, given: Mapping[str, object]) -> Settings:
    """The settings with these keys of one table replaced, and checked as a file's would be."""
    section: Section = getattr(settings, table)
    try:
        changed = section.model_validate(section.model_dump(exclude_unset=True) | dict(given))
    except ValidationError as error:
        fault = error.errors()[0]
        option = f"--{fault['loc'][0]}: ".replace("_", "-") if fault["loc"] else ""
        raise InputError(f"{option}{fault['msg'].removeprefix('Value error, ')}.") from None
    return settings.model_copy(update={table: changed})
