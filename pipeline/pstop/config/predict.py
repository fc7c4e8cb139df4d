"""Settings for outcome prediction."""

from pstop.config.section import Section


class PredictSettings(Section):
    """The [predict] table."""

    outcome: str | None = None
