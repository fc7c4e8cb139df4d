"""The fit for everyone, as a settings file."""

from collections.abc import Hashable, Mapping
from typing import Any

import pandas as pd

from pstop.learners.settings import LearnerSettings

_HEADER = """\
# The learner that best explains go RT in this sample. Add it as the last --config.
# learner_fit.tsv has the details. Keys with no comment are as they were during the fit.
[learner]
"""
_KEYS = (
    "alpha", "prior_mean", "prior_scale", "learning_rate", "carry_over", "delay_q", "delay_r",
    "delay_prior_mean", "delay_prior_variance",
)  # fmt: skip


def fitted_settings(fits: pd.DataFrame, learner: LearnerSettings, *, fit_prior: bool) -> str:
    """TOML text, from the `groups` table of a fit that was made with the `learner` settings."""
    everyone = fits[fits["group"].isna()].set_index("parameter").to_dict("index")
    if not fit_prior:  # the prior was profiled at the set alpha, so it does not go with the best
        del everyone["prior_mean"], everyone["prior_scale"]
    lines = {key: f"{key} = {str(getattr(learner, key)).lower()}" for key in _KEYS}
    for parameter, fit in everyone.items():
        key, unit = ("delay_q", learner.delay_r) if parameter == "delay_ratio" else (parameter, 1)
        lines[str(key)] = _line(str(key), fit, unit, unchanged=lines[str(key)])
    return _HEADER + "".join(f"{line}\n" for line in lines.values())


def _line(key: str, fit: Mapping[Hashable, Any], unit: float, unchanged: str) -> str:
    if pd.isna(fit["estimate"]):
        return f"{unchanged}  # not fitted. {fit['reason']}"
    if fit["r"] <= 0:
        return f"{unchanged}  # not changed: at the best fit, RT falls as the expectation rises"
    comment = "fitted"
    if pd.notna(fit["lower"]):
        comment += f", 95% interval {fit['lower'] * unit:.6g} to {fit['upper'] * unit:.6g}"
    if fit["at_boundary"]:
        comment += "; AT THE BOUNDARY of the range searched"
    return f"{key} = {fit['estimate'] * unit:.6g}  # {comment}"
