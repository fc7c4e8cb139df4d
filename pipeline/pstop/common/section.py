"""What all sections of the settings share."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

Probability = Annotated[float, Field(gt=0, lt=1)]
Proportion = Annotated[float, Field(ge=0, le=1)]

# The loader makes every such value absolute, starting from the file that names it.
SettingsPath = Annotated[Path, AfterValidator(Path.absolute)]


class Section(BaseModel):
    """A TOML table whose keys are all optional and whose unknown keys are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
