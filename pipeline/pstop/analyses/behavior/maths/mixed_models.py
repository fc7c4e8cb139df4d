"""The mixed models of go RT and stop errors.

Every term is crossed with group and with any covariates. Groups are coded to sum to zero and the
other predictors are centred, so that an estimate is the groups' unweighted mean, at their means.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from pstop.analyses.behavior.maths.adjustment import covariates_of_model
from pstop.analyses.behavior.maths.mixed_fit import (
    GLMM_MISSING,
    BlockFit,
    JackknifeFit,
    LargeFit,
    MixedData,
    MixedFit,
    has_glmm,
)
from pstop.common.arrays import Floats
from pstop.common.display import describe
from pstop.study.performance.history import (
    PREVIOUS_OUTCOMES,
    scored_stop_trials,
    timed_go_trials,
    with_history,
)

MIN_PARTICIPANTS = 3

Row = dict[str, Any]

_COLUMNS = {
    "estimates": [
        "model", "term", "estimate", "se", "df", "statistic", "p", "lower", "upper", "note",
    ],
    "tests": ["model", "term", "chi2", "df", "p", "note", "test", "f", "df_error"],
    "fits": ["model", "formula", "status", "n_participants", "n_trials", "centres", "note"],
}  # fmt: skip


@dataclass(frozen=True)
class _Model:
    name: str
    response: str
    terms: dict[str, tuple[str, ...]]  # each term's columns; "a:b" is a product
    slopes: tuple[str, ...]  # the terms that vary between participants
    by_group: bool = True
    differences: tuple[tuple[str, str], ...] = ()

    @property
    def columns(self) -> list[str]:
        return ["intercept", *(column for term in self.terms.values() for column in term)]

    @property
    def predictors(self) -> list[str]:
        return [column for column in self.columns[1:] if ":" not in column]


def _simple(*names: str) -> dict[str, tuple[str, ...]]:
    return {name: (name,) for name in names}


_NO_TRIALS = {
    "rt": "No correct go trial has a response time",
    "error": "No stop trial has a known outcome",
}
_AFTER = ("after_success", "after_error")
_MODELS = (
    _Model("go_rt", "rt", _simple("p_stop"), ("p_stop",)),
    _Model("go_rt_delay", "rt", _simple("p_stop", "expected_ssd"), ("p_stop", "expected_ssd")),
    _Model(
        "post_stop", "rt", {"previous_outcome": _AFTER}, ("previous_outcome",),
        differences=(("after_error", "after_success"),),
    ),
    _Model("previous_ssd", "rt", _simple("previous_ssd"), ("previous_ssd",)),
    _Model("stop_error", "error", _simple("ssd", "p_stop", "ssd:p_stop"), ("ssd", "p_stop")),
    _Model("stop_error_simple", "error", _simple("ssd", "p_stop"), (), by_group=False),
)  # fmt: skip


@dataclass(frozen=True)
class MixedModels:
    """Coefficients, tests of terms, and one row in `fits` on how each model went."""

    estimates: pd.DataFrame
    tests: pd.DataFrame
    fits: pd.DataFrame

    __repr__ = describe


def fit_mixed_models(
    trials: pd.DataFrame,
    levels: Sequence[str] = (),
    progress: Callable[[int, int], None] = lambda _done, _total: None,
    covariates: pd.DataFrame | None = None,
    blocks: pd.Series | None = None,
) -> MixedModels:
    """All models, from a trial table with beliefs, and with `group` if there are `levels`.

    `covariates` and `blocks` are indexed by participant_id. People who lack a covariate are left
    out. With `blocks`, standard errors come from a jackknife over them.
    """
    tables = _model_tables(trials)
    rows: dict[str, list[Row]] = {name: [] for name in _COLUMNS}
    for done, model in enumerate(_MODELS):
        progress(done, len(_MODELS))
        design = _Design(model, tables[model.response], levels, covariates, blocks)
        for name, row in _analyse(design):
            rows[name].append({"model": model.name, **row})
    progress(len(_MODELS), len(_MODELS))
    return MixedModels(**{name: pd.DataFrame(rows[name], columns=_COLUMNS[name]) for name in rows})


def _model_tables(trials: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The trials for each response, with the predictors under the names that the models use."""
    go, stops = timed_go_trials(with_history(trials)), scored_stop_trials(trials)
    previous = go["previous_outcome"]
    known = previous.isin(PREVIOUS_OUTCOMES)
    go = go.assign(
        rt=go["response_time"],
        after_success=(previous == "stop_success").astype(float).where(known),
        after_error=(previous == "stop_error").astype(float).where(known),
    )
    return {"rt": go, "error": stops.assign(ssd=stops["stop_signal_delay"])}


class _Design:
    """A model's columns, and after them their products with each group code and covariate."""

    def __init__(
        self,
        model: _Model,
        trials: pd.DataFrame,
        levels: Sequence[str],
        covariates: pd.DataFrame | None = None,
        blocks: pd.Series | None = None,
    ) -> None:
        self.model = model
        self._why_empty = _NO_TRIALS[model.response]
        if len(trials):
            self._why_empty = f"No trial has a value of {' and '.join(model.predictors)}"
        trials = trials.dropna(subset=model.predictors)
        covariates = pd.DataFrame() if covariates is None else covariates
        self.covariates = covariates_of_model(model.response, covariates.columns)
        covariates = covariates[self.covariates].dropna()
        if self.covariates:
            trials = trials[trials["participant_id"].isin(covariates.index)]
        present = set(trials["group"].unique()) if levels and model.by_group else set()
        self.levels = [level for level in levels if level in present]
        self.note = "Some groups have no usable trials" if present and set(levels) - present else ""
        if len(self.levels) > 1:
            trials = trials[trials["group"].isin(self.levels)]
            groups = pd.Index(self.levels).get_indexer(pd.Index(trials["group"]))
        else:
            self.levels, groups = [], np.zeros(len(trials), np.intp)
        n_codes = max(len(self.levels), 1)
        self._codes = np.eye(n_codes, k=1)
        self._codes[-1], self._codes[:, 0] = -1, 1
        self.centres = {
            name: trials[name].mean() for name in model.predictors if name not in _AFTER
        }
        people = pd.Categorical(trials["participant_id"].astype("str"))
        firsts = np.unique(people.codes, return_index=True)[1]
        between = self._codes[groups[firsts]]
        if self.covariates and len(trials):
            own = covariates.loc[trials["participant_id"].iloc[firsts]]
            between = np.hstack([between, _covariate_columns(own)])
        self.data = MixedData(
            response=trials[model.response].to_numpy(float),
            within=self._columns(trials).T,
            participant=people,
            is_binary=model.response == "error",
            between=between,
            blocks=None if blocks is None else pd.factorize(blocks.loc[people.categories])[0],
        )

    def _columns(self, trials: pd.DataFrame) -> Floats:
        values = {"intercept": np.ones(len(trials))}
        for name in self.model.predictors:
            values[name] = trials[name].to_numpy(float) - self.centres.get(name, 0)
        factors = [[values[part] for part in name.split(":")] for name in self.model.columns]
        return np.array([np.prod(parts, axis=0) for parts in factors])

    def indices(self, columns: Sequence[str], *, by_group: bool = False) -> list[int]:
        names = self.model.columns
        codes = range(1, len(self.levels)) if by_group else [0]
        return [code * len(names) + names.index(column) for code in codes for column in columns]

    def contrasts(self) -> Iterator[tuple[str, Floats]]:
        """Each effect over all groups, in each group, and between each pair of groups."""
        effects = dict(zip(self.model.columns, np.eye(len(self.model.columns)), strict=True))
        effects |= {f"{a}_minus_{b}": effects[a] - effects[b] for a, b in self.model.differences}
        cells = np.pad(self._codes, [(0, 0), (0, self.data.n_between - len(self._codes))])
        codes = dict(zip(self.levels, cells, strict=False))
        for name, effect in effects.items():
            yield name, np.outer(cells.mean(axis=0), effect).ravel()
            for level, code in codes.items():
                yield f"{name}[{level}]", np.outer(code, effect).ravel()
            for first, second in combinations(codes, 2):
                term = f"{_with_group(name)}[{first} - {second}]"
                yield term, np.outer(codes[first] - codes[second], effect).ravel()

    def tested_terms(self) -> Iterator[tuple[str, list[int]]]:
        for term, columns in self.model.terms.items():
            yield term, self.indices(columns)
        if self.levels:
            for term, columns in {"intercept": ("intercept",), **self.model.terms}.items():
                yield _with_group(term), self.indices(columns, by_group=True)

    def formula(self, *, with_slopes: bool) -> str:
        fixed = " + ".join(self.model.terms)
        between = ["group", *self.covariates] if self.levels else self.covariates
        if between:
            fixed = f"{_bracketed(self.model.terms)} * {_bracketed(between)}"
        random = " + ".join(self.model.slopes) if with_slopes else "1"
        return f"{self.model.response} ~ {fixed} + ({random} | participant)"

    def obstacle(self) -> str | None:
        """Why this model cannot be fitted at all."""
        data = self.data
        if not len(data.response):
            return self._why_empty
        if data.n_people < MIN_PARTICIPANTS or data.df < 2:
            return "Too few participants"
        if np.ptp(data.response) == 0:
            return "The response is the same on every trial"
        products = data.crossed.total(data.crossed.squares())
        if np.linalg.matrix_rank(products) < len(products):
            return "A predictor does not vary, or repeats another, in the sample or in a group"
        return None


def _covariate_columns(covariates: pd.DataFrame) -> Floats:
    """(people, columns), standardised. What is the same for all is dropped."""
    values = pd.get_dummies(covariates, drop_first=True).to_numpy(float)
    values = values[:, np.ptp(values, axis=0) > 0]
    return np.asarray((values - values.mean(axis=0)) / values.std(axis=0))


def _bracketed(terms: Collection[str]) -> str:
    return f"({' + '.join(terms)})" if len(terms) > 1 else next(iter(terms))


def _with_group(term: str) -> str:
    return "group" if term == "intercept" else f"{term}:group"


def _analyse(design: _Design) -> Iterator[tuple[str, Row]]:
    """A model's rows, each with the name of its table."""
    fit, status, note = _fit_or_simplify(design)
    note = "; ".join(filter(None, [note, design.note])) or None
    centres = [f"{name} = {mean:.6g}" for name, mean in design.centres.items() if fit]
    yield "fits", {
        "formula": design.formula(with_slopes=bool(fit.slopes if fit else design.model.slopes)),
        "status": status,
        "n_participants": design.data.n_people,
        "n_trials": len(design.data.response),
        "centres": ", ".join(centres) or None,
        "note": note,
    }  # fmt: skip
    for term, weights in design.contrasts():
        yield "estimates", {"term": term, "note": note, **(fit.estimate(weights) if fit else {})}
    for term, columns in design.tested_terms():
        test = fit.test(columns) if fit else {}
        failure = {"note": "A refit did not converge"}
        yield "tests", {"term": term, "note": note, **(failure if test is None else test)}


def _without_slopes(data: MixedData) -> MixedFit:
    return JackknifeFit(data) if data.needs_refits else BlockFit(data, ())


def _fit_or_simplify(design: _Design) -> tuple[MixedFit | None, str, str | None]:
    """The fit, its status and a note. Only a fit that fails gives way to a random intercept.

    A singular fit stands. Slopes that seem not to vary often do, and tests without them would
    count trials as participants.
    """
    if obstacle := design.obstacle():
        return None, "not fitted", obstacle
    if design.data.needs_refits and not has_glmm():
        return None, "not fitted", GLMM_MISSING
    model = design.model
    slopes = design.indices([column for term in model.slopes for column in model.terms[term]])
    independent = MixedFit if design.data.needs_refits else LargeFit
    fit = (independent if design.data.blocks is None else BlockFit)(design.data, slopes)
    if fit.converged and fit.singular:
        return fit, "singular", "Singular: a random effect has no variance of its own, and is kept"
    if fit.converged:
        return fit, "converged", None
    if slopes and (fit := _without_slopes(design.data)).converged:
        note = "Random intercept only, with a jackknife: the fit with slopes did not converge"
        return fit, "simplified", note
    return None, "failed", "Did not converge, even with a random intercept alone"
