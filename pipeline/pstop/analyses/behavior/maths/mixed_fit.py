"""One mixed model, with a random intercept and slopes for each participant, and its tests."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from pstop.analyses.behavior.maths.crossed_model import CrossedDesign, fit_crossed
from pstop.common.arrays import Flags, Floats

Statistics = dict[str, float | str]

# With more participants, Wald's test agrees with the likelihood ratio, and needs no refits.
MOST_FOR_LIKELIHOOD_RATIO = 500
_MOST_JACKKNIFE_BLOCKS = 100

GLMM_MISSING = (
    "The mixed models need the library glmm, which pip leaves out on ARM Linux and Intel Macs "
    'because it has to be compiled there. Install Rust, run pip install "glmm>=0.6.2,<0.7", '
    "delete behavior_models.tsv from the results, and run pstop again"
)


def has_glmm() -> bool:
    return find_spec("glmm") is not None


@dataclass(frozen=True)
class MixedData:
    """`within` is (trials, columns), and its first column is the intercept."""

    response: Floats
    within: Floats
    participant: "pd.Categorical[Any]"
    is_binary: bool
    between: Floats | None = None  # (people, columns): an intercept, groups and covariates
    blocks: NDArray[np.intp] | None = None  # each participant's, where they are not independent

    @cached_property
    def crossed(self) -> CrossedDesign:
        between = np.ones((self.n_people, 1)) if self.between is None else self.between
        return CrossedDesign(self.within.T, between, self.participant.codes.astype(np.intp))

    @cached_property
    def design(self) -> Floats:
        """(trials, columns): each column of `between` in turn, times those of `within`."""
        return self.crossed.matrix()

    @property
    def n_between(self) -> int:
        return len(self.crossed.between.T)

    @property
    def needs_refits(self) -> bool:
        """Whether its tests are likelihood ratios, and not Wald's."""
        return self.blocks is None and self.n_people <= MOST_FOR_LIKELIHOOD_RATIO

    @property
    def n_people(self) -> int:
        return len(self.participant.categories)

    @property
    def df(self) -> int:
        """Effects vary between people, so the observations are people or blocks, not trials."""
        n_units = self.n_people if self.blocks is None else int(self.blocks.max()) + 1
        return n_units - self.n_between


class MixedFit:
    """REML estimates for a linear model, and Laplace's approximation for a logistic one, by glmm.

    `slopes` are the design columns whose effects vary between participants.
    """

    def __init__(self, data: MixedData, slopes: Sequence[int]) -> None:
        self._data, self.slopes = data, tuple(slopes)
        self._fit = _solve(data, self.slopes, restricted=True)
        self._beta, self._covariance = np.asarray(self._fit.beta), np.asarray(self._fit.vcov)
        if data.is_binary:  # there is no REML, and maximum likelihood divides by n in place of df
            self._covariance = self._covariance * data.n_people / data.df

    @property
    def converged(self) -> bool:
        """Whether the search ended at an optimum that has standard errors."""
        fit = self._fit
        at_optimum = fit.converged and fit.diagnostics["boundary"] in ("interior", "at_boundary")
        return bool(at_optimum and np.isfinite(fit.se).all())

    @property
    def singular(self) -> bool:
        return bool(self._fit.singular)

    def estimate(self, weights: Floats) -> Statistics:
        """A weighted sum of coefficients, and its t."""
        value = float(weights @ self._beta)
        se = float(np.sqrt(weights @ self._covariance @ weights))
        df = self._df(weights)
        margin = se * float(special.stdtrit(df, 0.975))
        return {
            "estimate": value,
            "se": se,
            "df": df,
            "statistic": value / se,
            "p": 2 * float(special.stdtr(df, -abs(value / se))),
            "lower": value - margin,
            "upper": value + margin,
        }

    def test(self, columns: Sequence[int]) -> Statistics | None:
        """The test of dropping fixed effects; None if a refit fails."""
        data = self._data
        chi2 = 2 * (self._full_likelihood - self._likelihood_without(columns))
        # A smaller model that fits better shows that the larger one missed its optimum.
        if np.isnan(chi2) or chi2 < -1e-3:
            return None
        chi2 = max(chi2, 0)
        # A regression on one value per person has exactly chi2 = n log(1 + df_term F / df).
        f = np.expm1(chi2 / data.n_people) * data.df / len(columns)
        return _f_test("likelihood-ratio", chi2, f, len(columns), data.df)

    def _df(self, weights: Floats) -> float:
        if self._data.is_binary:
            return self._data.df
        return float(self._fit.contrast_test(weights)["DenDF"][0])

    def _wald(self, columns: Sequence[int], df: float, scale: float = 1) -> Statistics:
        tested = self._beta[list(columns)]
        precision = np.linalg.pinv(self._covariance[np.ix_(columns, columns)], hermitian=True)
        chi2 = float(tested @ precision @ tested)
        return _f_test("Wald", chi2, scale * chi2 / len(columns), len(columns), df)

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


class _RobustFit(MixedFit):
    """A fit whose covariance comes from blocks of participants, and is as noisy as they are few."""

    def __init__(self, data: MixedData, slopes: Sequence[int], blocks: NDArray[np.intp]) -> None:
        self._blocks, self._n_effects = blocks, data.within.shape[1]
        self._solver = np.linalg.pinv(data.crossed.between)
        super().__init__(data, slopes)

    def test(self, columns: Sequence[int]) -> Statistics:
        """Hotelling's T², in which each further column costs a degree of freedom."""
        between = np.unique(np.array(columns) // self._n_effects)
        df = self._covariance_df(self._solver[between], len(columns) // len(between))
        error_df = max(df - len(columns) + 1, 1)
        return self._wald(columns, error_df, error_df / max(df, len(columns)))

    def _df(self, weights: Floats) -> float:
        by_effect = weights.reshape(-1, self._n_effects).T
        between = by_effect[np.abs(by_effect).sum(axis=1).argmax()]
        return self._covariance_df((between @ self._solver)[None], 1)

    def _covariance_df(self, comparisons: Floats, n_effects: int) -> float:
        """For (comparisons, people) of so many effects each. A small group leaves it few."""
        shares = np.bincount(self._blocks, (np.linalg.qr(comparisons.T)[0] ** 2).sum(axis=1))
        noise = (shares**2 / np.maximum(1 - shares, 1e-3)).sum()
        rank = len(comparisons) * n_effects
        df = rank * (rank + 1) / (n_effects * (n_effects + 1) * noise)
        return float(np.clip(df, 1, self._data.df))


class JackknifeFit(_RobustFit):
    """A random intercept alone, with standard errors that hold although slopes vary.

    The model's own would count trials as participants. These come from leaving out each
    participant in turn or, in a large study, each of a number of blocks of them.
    """

    def __init__(self, data: MixedData) -> None:
        n_blocks = min(data.n_people, _MOST_JACKKNIFE_BLOCKS)
        super().__init__(data, (), np.arange(data.n_people) % n_blocks)
        self._covariance = np.full_like(self._covariance, np.nan)
        if super().converged:
            blocks = data.participant.codes % n_blocks
            estimates = [self._estimates_from(blocks != block) for block in range(n_blocks)]
            spread = np.atleast_2d(np.cov(estimates, rowvar=False, bias=True))
            self._covariance = (n_blocks - 1) * spread

    @property
    def converged(self) -> bool:
        return bool(np.isfinite(self._covariance).all())

    def _estimates_from(self, rows: Flags) -> Floats:
        data = self._data
        people = data.participant[rows].remove_unused_categories()
        fit = _solve(MixedData(data.response[rows], data.design[rows], people, data.is_binary), ())
        return np.where(fit.converged, fit.beta, np.nan)


class LargeFit(MixedFit):
    """The same estimates for a large study, where glmm's search would take hours.

    Its tests are Wald's, which agree with the likelihood ratio there.
    """

    def __init__(self, data: MixedData, slopes: Sequence[int]) -> None:
        self._data, self.slopes = data, tuple(slopes)
        self._fit = fit_crossed(data.crossed, data.response, slopes, is_binary=data.is_binary)
        self._beta = self._fit.coefficients
        self._covariance = self._estimate_covariance() if self._fit.converged else np.zeros((1, 1))

    @property
    def converged(self) -> bool:
        return bool((np.diag(self._covariance) > 0).all())

    def test(self, columns: Sequence[int]) -> Statistics:
        return self._wald(columns, self._data.df)

    def _df(self, weights: Floats) -> float:
        return self._data.df

    def _estimate_covariance(self) -> Floats:
        scale = self._data.n_people / self._data.df if self._data.is_binary else 1
        return np.asarray(scale * self._fit.covariance())


class BlockFit(_RobustFit, LargeFit):
    """The same estimates, with standard errors that hold although relatives are alike."""

    def __init__(self, data: MixedData, slopes: Sequence[int]) -> None:
        blocks = np.arange(data.n_people) if data.blocks is None else data.blocks
        super().__init__(data, slopes, blocks)

    def _estimate_covariance(self) -> Floats:
        return np.asarray(self._fit.block_covariance(self._blocks))


def _f_test(name: str, chi2: float, f: float, df_term: int, df: float) -> Statistics:
    p = float(special.fdtrc(df_term, df, f))
    return {"test": name, "chi2": chi2, "df": df_term, "f": f, "df_error": df, "p": p}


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
        within=np.block([[random, fixed], [random, -fixed]]),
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
