"""Settings for the stopping models and for power analysis."""

from pstop.config.section import Section


class PolicySettings(Section):
    """The [policy] table."""


class PowerSettings(Section):
    """The [power] table."""
