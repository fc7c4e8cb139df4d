"""What every step is given."""

from dataclasses import dataclass, field

from pstop.common.progress import Progress, no_progress
from pstop.common.resources import Resources
from pstop.common.writer import Writer
from pstop.study.study import Study


@dataclass(frozen=True)
class Job:
    """A step writes only through `writer`, and keeps within `resources`."""

    study: Study
    resources: Resources = field(default_factory=Resources)
    writer: Writer = field(default_factory=Writer)
    progress: Progress = no_progress
