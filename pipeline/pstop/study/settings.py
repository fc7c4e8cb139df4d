"""Settings for confounds, and for leaving data out."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from pstop.common.section import Proportion, Section

FMRIPREP_HIGH_PASS = 128.0
_ENTITIES = ("sub", "ses", "task", "acq", "ce", "rec", "dir", "run")


def _as_participant_id(label: str) -> str:
    return "sub-" + label.strip().removeprefix("sub-")


def entities_of(name: str) -> dict[str, str]:
    """The keys and labels of a name such as sub-07_run-2."""
    return {key: label for key, _, label in (part.partition("-") for part in name.split("_"))}


def _as_run_name(name: str) -> str:
    """With its entities in BIDS order, and without leading zeros in the run's number."""
    name = _as_participant_id(name)
    own = entities_of(name)
    is_name = re.fullmatch(r"[^_\s]+(_[a-z]+-[^_\s]+)*", name) and len(own) > name.count("_")
    if not is_name or own.keys() - set(_ENTITIES):
        raise ValueError(
            f"{name!r} does not name a run or a session. Write it as in file names, such as "
            f"sub-07_run-2 or sub-09_ses-post, with any of {', '.join(_ENTITIES[1:])}"
        )
    if own.get("run", "").isdecimal():
        own["run"] = str(int(own["run"]))
    return "_".join(f"{key}-{own[key]}" for key in _ENTITIES if key in own)


RunName = Annotated[str, AfterValidator(_as_run_name)]
Reason = Annotated[str, Field(max_length=500), AfterValidator(lambda text: " ".join(text.split()))]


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
    censor_spikes: bool = True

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
    runs: tuple[RunName, ...] = ()
    reasons: dict[RunName, Reason] = Field(default_factory=dict)
    min_go_accuracy: Proportion = 0.6
    min_stop_success: Proportion = 0
    max_stop_success: Proportion = 1
    max_censored: Proportion = 0.2
    max_mean_fd: Annotated[float, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _reasons_are_of_listed_names(self) -> Self:
        if unlisted := [name for name in self.reasons if name not in self.participants + self.runs]:
            raise ValueError(
                f"reasons has {unlisted[0]}, which is under neither exclude.participants nor "
                "exclude.runs. List it there, or correct the name"
            )
        return self

    @model_validator(mode="after")
    def _range_is_not_empty(self) -> Self:
        if self.min_stop_success > self.max_stop_success:
            raise ValueError("min_stop_success is above max_stop_success; swap them")
        return self
