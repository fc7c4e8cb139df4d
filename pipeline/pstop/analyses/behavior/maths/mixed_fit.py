"""One mixed model, with a random intercept and slopes for each participant, fitted by glmm."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from pstop.common.arrays import Floats

Statistics = dict[str, float]

GLMM_MISSING = (
    "The mixed models need the library glmm, which pip leaves out on ARM Linux and Intel Macs "
    'because it has to be compiled there. Install Rust, run pip install "glmm>=0.6.2,<0.7", '
    "delete behavior_models.tsv from the results, and run pstop again"
)


def has_glmm() -> bool:
    return find_spec("glmm") is not None


@dataclass(frozen=True)
class MixedData:
    """`design` is (trials, columns), and its first column is the intercept."""

    response: Floats
    design: Floats
    participant: "pd.Categorical[Any]"
    is_binary: bool


class MixedFit:
    """REML estimates for a linear model, and Laplace's approximation for a logistic one.

    `slopes` are the design columns whose effects vary between participants.
    """

    def __init__(self, data: MixedData, slopes: Sequence[int]) -> None:
        self._data, self.slopes = data, tuple(slopes)
        self._fit = _solve(data, self.slopes, restricted=True)

    @property
    def converged(self) -> bool:
        """Whether the search ended at an optimum that has standard errors."""
        fit = self._fit
        at_optimum = fit.converged and fit.diagnostics["boundary"] in ("interior", "at_boundary")
        return bool(at_optimum and np.isfinite(fit.se).all())

    @property
    def singular(self) -> bool:
        return bool(self._fit.singular)

    @property
    def deviance(self) -> float:
        """For comparing random effects. It is REML's if linear, so fixed effects must be equal."""
        return -2 * _log_likelihood(self._fit)

    def estimate(self, weights: Floats) -> Statistics:
        """A weighted sum of coefficients: t with Satterthwaite's df if linear, else Wald's z."""
        value = float(weights @ self._fit.beta)
        se = float(np.sqrt(weights @ self._fit.vcov @ weights))
        df = np.nan if self._data.is_binary else float(self._fit.contrast_test(weights)["DenDF"][0])
        null_df = np.inf if self._data.is_binary else df
        margin = se * float(stats.t.ppf(0.975, null_df))
        return {
            "estimate": value,
            "se": se,
            "df": df,
            "statistic": value / se,
            "p": 2 * float(stats.t.sf(abs(value / se), null_df)),
            "lower": value - margin,
            "upper": value + margin,
        }

    def likelihood_ratio(self, columns: Sequence[int]) -> Statistics | None:
        """The test of dropping fixed effects, by maximum likelihood; None if a refit fails."""
        chi2 = 2 * (self._full_likelihood - self._likelihood_without(columns))
        # A smaller model that fits better shows that the larger one missed its optimum.
        if np.isnan(chi2) or chi2 < -1e-3:
            return None
        chi2 = max(chi2, 0)
        return {"chi2": chi2, "df": len(columns), "p": float(stats.chi2.sf(chi2, len(columns)))}

    @cached_property
    def _full_likelihood(self) -> float:
        return _log_likelihood(
            self._fit if self._data.is_binary else _solve(self._data, self.slopes)
        )

    def _likelihood_without(self, dropped: Sequence[int]) -> float:
        if set(dropped).isdisjoint(self.slopes):
            return _log_likelihood(_solve(self._data, self.slopes, dropped))
        mirrored = _mirror(self._data, self.slopes, dropped)
        return _log_likelihood(_solve(mirrored, range(1, 1 + len(self.slopes)))) / 2


def _mirror(data: MixedData, slopes: Sequence[int], dropped: Sequence[int]) -> MixedData:
    """Data with twice the log-likelihood of the model that has random slopes of mean zero.

    glmm insists on a fixed effect for each random slope. So every participant gets a twin whose
    responses and fixed columns are negated, and whose random columns are not. Random effects are
    symmetric, so twins are equally likely, and the random columns' fixed effects cancel to zero.
    """
    random, fixed = data.design[:, [0, *slopes]], np.delete(data.design, list(dropped), axis=1)
    people = data.participant.codes.astype(np.intp)
    return MixedData(
        response=np.concatenate([data.response, data.is_binary - data.response]),
        design=np.block([[random, fixed], [random, -fixed]]),
        participant=pd.Categorical(np.concatenate([2 * people, 2 * people + 1])),
        is_binary=data.is_binary,
    )


def _solve(
    data: MixedData, slopes: Sequence[int], dropped: Sequence[int] = (), *, restricted: bool = False
) -> Any:
    import glmm

    # Columns go by number, so that no group's name is ever read as part of a formula.
    columns = {f"x{index}": column for index, column in enumerate(data.design.T)}
    fixed = [f"x{index}" for index in range(1, len(columns)) if index not in dropped]
    random = [f"x{index}" for index in slopes]
    formula = f"y ~ {' + '.join(['1', *fixed])} + ({' + '.join(['1', *random])} | id)"
    table = columns | {"y": data.response, "id": data.participant}
    options = {"family": "binomial"} if data.is_binary else {"reml": restricted}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", glmm.DiagnosticWarning)  # its flags say the same
        return glmm.fit(table, formula, satterthwaite=restricted, **options)


def _log_likelihood(fit: Any) -> float:
    return float(fit.loglik) if fit.converged else np.nan
