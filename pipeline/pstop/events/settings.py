"""Settings for reading events."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from pstop.common.section import Section


def _as_sequence(value: object) -> object:
    return value if isinstance(value, list | tuple) else (value,)


def _as_text(value: object) -> object:
    return str(value) if isinstance(value, int | float) else value


def _as_column(value: object) -> object:
    return {"column": value} if isinstance(value, str) else value


Seconds = Annotated[float, Field(gt=0, le=10)]  # the bound catches milliseconds
CellValue = Annotated[str, BeforeValidator(_as_text)]
CellValues = Annotated[tuple[CellValue, ...], BeforeValidator(_as_sequence)]
# A row meets a condition if each named column holds one of its values...
Condition = Annotated[dict[str, CellValues], Field(min_length=1)]
# ...and matches a rule if it meets any of the rule's conditions.
Rule = Annotated[tuple[Condition, ...], BeforeValidator(_as_sequence)]
RuleName = Literal[
    "ignore", "go", "go_error", "go_omission", "go_other",
    "stop_success", "stop_error", "stop_other", "any_go", "any_stop",
]  # fmt: skip
ScoreName = Literal[
    "go", "go_error", "go_omission", "go_other", "stop_success", "stop_error", "stop_other"
]
Paradigm = Literal["stop-signal", "go/no-go"]
Names = Annotated[tuple[str, ...], BeforeValidator(_as_sequence)]

FAST_RESPONSE = 0.1  # seconds; too soon to be a response to the cue


class TimeColumn(Section):
    """A column of times. Without a unit, the size of its values tells seconds from ms."""

    column: str
    unit: Literal["s", "ms"] | None = None
    minus_onset: bool = False
    plus: Names = ()
    minus: Names = ()
    where: Rule = ()

    @property
    def names(self) -> tuple[str, ...]:
        return (self.column, *self.plus, *self.minus)


# A row takes its time from the first of these columns that has one.
TimeColumns = Annotated[
    tuple[Annotated[TimeColumn, BeforeValidator(_as_column)], ...],
    Field(min_length=1),
    BeforeValidator(_as_sequence),
]


class RowSettings(Section):
    """Files that give the go cue, the stop signal and the response a row each."""

    cue: Rule
    stop_signal: Rule = ()
    response: Rule = ()
    response_window: Seconds = 3.0


class EventsSettings(Section):
    """Where the events files keep outcomes, response times and delays. None means unstated."""

    onset: TimeColumns | None = None
    onset_offset: Annotated[float, Field(ge=-600, le=600)] | None = None
    response_time: TimeColumns | Literal[False] | None = None
    stop_signal_delay: TimeColumns | Literal[False] | None = None
    no_response: Annotated[tuple[float, ...], BeforeValidator(_as_sequence)] = ()
    response_deadline: Seconds | None = None
    min_response_time: Annotated[float, Field(ge=0, le=1)] | None = None
    max_response_time: Seconds | None = None
    swapped_buttons: bool | None = None
    stop_rows_start_at: Literal["cue", "signal"] | None = None
    stop_response_from_signal: bool = False
    paradigm: Paradigm | None = None
    outcomes: dict[RuleName, Rule] = Field(default_factory=dict)  # the first match wins
    scores: dict[ScoreName, Rule] | None = None  # these settle any_go and any_stop
    rows: RowSettings | None = None

    @property
    def times_responses_from_signal(self) -> bool:
        return self.stop_response_from_signal or self.stop_rows_start_at == "signal"

    @property
    def has_trial_types(self) -> bool:
        """Whether rules tell go trials from stop trials."""
        return bool(self.rows or self.outcomes.keys() - {"ignore"})

    def stated(self) -> dict[str, Any]:
        """The keys that differ from their defaults, as a settings file would give them."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def changed(self, **keys: object) -> "EventsSettings":
        return EventsSettings.model_validate(self.stated() | keys)
