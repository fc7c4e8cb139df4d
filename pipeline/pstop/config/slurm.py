"""Settings for cluster jobs."""

from pstop.config.section import Section


class SlurmSettings(Section):
    """The [slurm] table."""

    partition: str | None = None
