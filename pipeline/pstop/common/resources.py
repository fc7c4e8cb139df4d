"""What a run may use. Nothing here changes a result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Resources:
    """The cores and memory of one step, or of a whole run."""

    n_cpus: int = 1
    mem_gb: float = 4.0
