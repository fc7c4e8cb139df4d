"""Settings for the behavioural statistics."""

from pydantic import NonNegativeInt

from pstop.common.section import Section


class BehaviorSettings(Section):
    """The behavioural statistics."""

    characteristics: tuple[str, ...] | None = None
    fit_prior: bool = False
    seed: NonNegativeInt = 0
