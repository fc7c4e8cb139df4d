"""Settings for cluster jobs. None of them changes a result."""

from typing import Annotated

from pydantic import AfterValidator, Field

from pstop.common.section import Section


def _as_option(text: str) -> str:
    if not text.startswith("-"):
        raise ValueError(f"{text!r} is not an option; write each as one string, like '--qos=long'")
    return text


Count = Annotated[int, Field(ge=1)]
Gigabytes = Annotated[float, Field(ge=0.5)]


class SlurmSettings(Section):
    """The [slurm] table. Time and memory that are not given come from the image headers."""

    partition: str | None = None
    account: str | None = None
    throttle: Count | None = None
    max_tasks: Count | None = None
    options: tuple[Annotated[str, AfterValidator(_as_option)], ...] = ()
    setup: tuple[str, ...] = ()
    participant_cpus: Count = 1
    participant_minutes: Count | None = None
    participant_mem_gb: Gigabytes | None = None
    group_cpus: Count = 2
    group_minutes: Count | None = None
    group_mem_gb: Gigabytes | None = None
