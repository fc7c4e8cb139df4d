"""Settings for reading events."""

from typing import Annotated, Literal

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


class TimeColumn(Section):
    """A column of times. Without a unit, the size of its values tells seconds from ms."""

    column: str
    unit: Literal["s", "ms"] | None = None
    minus_onset: bool = False


NamedColumn = Annotated[TimeColumn, BeforeValidator(_as_column)]


class RowSettings(Section):
    """Files that give the go cue, the stop signal and the response a row each."""

    cue: Rule
    stop_signal: Rule
    response: Rule = ()
    response_window: Seconds = 3.0


class EventsSettings(Section):
    """Where the events files keep outcomes, response times and delays."""

    onset: NamedColumn | None = None
    response_time: NamedColumn | Literal[False] | None = None
    stop_signal_delay: NamedColumn | Literal[False] | None = None
    no_response: Annotated[tuple[float, ...], BeforeValidator(_as_sequence)] = ()
    max_response_time: Seconds | None = None
    stop_rows_start_at: Literal["cue", "signal"] | None = None
    stop_response_from_signal: bool = False
    outcomes: dict[RuleName, Rule] = Field(default_factory=dict)  # the first match wins
    rows: RowSettings | None = None

    @property
    def times_responses_from_signal(self) -> bool:
        return self.stop_response_from_signal or self.stop_rows_start_at == "signal"
