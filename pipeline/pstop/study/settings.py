"""Settings for confounds, and for leaving data out."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from pstop.common.section import Proportion, Section

FMRIPREP_HIGH_PASS = 128.0


def _as_participant_id(label: str) -> str:
    return "sub-" + label.strip().removeprefix("sub-")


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
