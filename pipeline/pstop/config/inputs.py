"""Settings for reading events and confounds, and for leaving data out."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pstop.config.section import Proportion, Section

FMRIPREP_HIGH_PASS = 128.0


def _as_sequence(value: object) -> object:
    return value if isinstance(value, list | tuple) else (value,)


def _as_text(value: object) -> object:
    return str(value) if isinstance(value, int | float) else value


def _as_column(value: object) -> object:
    return {"column": value} if isinstance(value, str) else value


def _as_participant_id(label: str) -> str:
    return "sub-" + label.strip().removeprefix("sub-")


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


class ConfoundSettings(Section):
    """The nuisance regressors of each run."""

    motion: Literal[0, 6, 12, 24, "rotations"] = 12
    acompcor: Annotated[int, Field(ge=0)] = 0
    acompcor_mask: Literal["combined", "separate"] = "combined"
    columns: tuple[str, ...] = ()
    drift: Literal["cosine", "linear", "none"] = "cosine"
    high_pass: Annotated[float, Field(ge=10)] = FMRIPREP_HIGH_PASS
    censor_fd: Annotated[float, Field(gt=0, strict=True)] | Literal[False] = 0.9
    censor_non_steady: bool = True

    @model_validator(mode="after")
    def _compcor_keeps_its_filter(self) -> Self:
        if self.acompcor and (self.drift, self.high_pass) != ("cosine", FMRIPREP_HIGH_PASS):
            raise ValueError(
                "aCompCor components are valid only beside fMRIPrep's own cosines; "
                "remove `drift` and `high_pass`, or set acompcor = 0"
            )
        return self


class ExcludeSettings(Section):
    """Who and what is left out."""

    participants: tuple[Annotated[str, AfterValidator(_as_participant_id)], ...] = ()
    min_go_accuracy: Proportion = 0.6
    min_stop_success: Proportion = 0
    max_stop_success: Proportion = 1
    max_censored: Proportion = 0.2

    @model_validator(mode="after")
    def _range_is_not_empty(self) -> Self:
        if self.min_stop_success > self.max_stop_success:
            raise ValueError("min_stop_success is above max_stop_success; swap them")
        return self
