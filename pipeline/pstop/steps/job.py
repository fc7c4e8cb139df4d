"""What every step is given."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pstop.config.resources import Resources
from pstop.io.study import Study
from pstop.io.writer import Writer

Progress = Callable[[str, int, int], None]  # what is being done, how much is done, of how much


def no_progress(_description: str, _done: int, _total: int) -> None:
    """Report to nobody."""


@dataclass(frozen=True)
class Job:
    """A step writes only through `writer`, and keeps within `resources`."""

    study: Study
    resources: Resources = field(default_factory=Resources)
    writer: Writer = field(default_factory=Writer)
    progress: Progress = no_progress
