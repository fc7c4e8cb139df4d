"""Which covariates a behavioural test is adjusted for."""

from collections.abc import Iterable

# A measure is never adjusted for itself, nor for another estimate of the same thing.
_SAME = ({"go_rt", "go_rt_mean"}, {"ssrt", "ssrt_median"}, {"go_accuracy", "go_error_rate"})
# A mixed model is never adjusted for a summary of its own response.
_SUMMARIES = {
    "rt": {"go_rt", "go_rt_mean", "slowing_after_success", "slowing_after_error", "p_stop_slope"},
    "error": {"stop_error_rate", "hard_error_rate"},
}


def covariates_of_measure(measure: str, covariates: Iterable[str]) -> list[str]:
    itself = next((names for names in _SAME if measure in names), {measure})
    return [name for name in covariates if name not in itself]


def covariates_of_model(response: str, covariates: Iterable[str]) -> list[str]:
    return [name for name in covariates if name not in _SUMMARIES[response]]
