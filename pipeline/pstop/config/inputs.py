"""Settings for reading events and confounds, and for leaving data out."""

from pydantic import PositiveFloat

from pstop.config.section import Proportion, Section


class EventsSettings(Section):
    """Where the events files keep outcomes, response times and delays."""


class ConfoundSettings(Section):
    """The nuisance regressors of each run."""

    censor_fd: PositiveFloat = 0.9


class ExcludeSettings(Section):
    """Who and what is left out."""

    participants: tuple[str, ...] = ()
    min_go_accuracy: Proportion = 0.6
    max_censored: Proportion = 0.2
