"""Settings for simulated studies."""

from pstop.config.section import Section


class SimulateSettings(Section):
    """The [simulate] table."""

    seed: int = 0
