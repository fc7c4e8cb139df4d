"""The learners' parameters that best explain go RT, for groups and for each participant."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.analyses.behavior.maths.block_means import number_blocks, standard_errors
from pstop.analyses.behavior.maths.go_times import MIN_TRIALS
from pstop.analyses.behavior.maths.scans import GRIDS, Scanner
from pstop.analyses.behavior.settings import BehaviorSettings
from pstop.common.arrays import Floats
from pstop.common.display import describe
from pstop.common.vocabulary import MAX_GROUPS

DBM_PARAMETERS = ("alpha", "prior_mean", "prior_scale")
N_RESAMPLES = 1000
MIN_RESAMPLED = 10  # with fewer participants, resampling gives intervals that are too narrow

_RESAMPLES_AT_ONCE = 100
_CHI2_95 = 3.841458820694124  # with one degree of freedom
_FLAT = 1e-12
_FIT_COLUMNS = ["parameter", "estimate", "lower", "upper", "at_boundary", "r_squared", "r"]
_TOO_FEW = f"Fewer than {MIN_TRIALS} correct go trials with response times that vary"
_NO_EFFECT = "The parameter makes no difference to the fit on these trials"

Samples = dict[str | None, NDArray[np.intp]]


@dataclass(frozen=True)
class LearnerFit:
    """In `groups` and `profiles`, the rows for everyone have no value in `group`."""

    groups: pd.DataFrame
    participants: pd.DataFrame
    profiles: pd.DataFrame
    participant_profiles: pd.DataFrame
    sensitivity: pd.DataFrame

    __repr__ = describe


@dataclass(frozen=True)
class _Surface:
    """Each person's correlation of RT with the regressor, at each point of a grid."""

    points: pd.DataFrame  # a column for each parameter
    r: Floats  # (points, people)

    def profile(self, parameter: str, scores: Floats) -> NDArray[np.intp]:
        """For each value of a parameter, the point with that value where `scores` is highest."""
        values = self.points[parameter].to_numpy()
        rows = [np.flatnonzero(values == value) for value in GRIDS[parameter]]
        return np.array([own[scores[own].argmax(axis=0)] for own in rows])


def fit_learner(
    scanner: Scanner,
    levels: Sequence[str],
    settings: BehaviorSettings,
    blocks: pd.Series | None = None,
) -> LearnerFit:
    """Each parameter with the others as set; with `fit_prior`, the DBM's three together.

    `blocks`, by participant_id, are resampled whole.
    """
    units = number_blocks(scanner.go.participants, blocks)
    together = [DBM_PARAMETERS] if settings.fit_prior else []
    families = together + [(name,) for name in GRIDS if not (together and name in DBM_PARAMETERS)]
    samples = _samples(scanner, levels)
    groups, profiles, people, own_profiles = [], [], [], []
    for family in families:
        surface = _surface(scanner, family)
        for group, members in samples.items():
            sample = _Surface(surface.points, surface.r[:, members])
            own = pd.factorize(units[members])[0]
            rows = _fit_group(sample, own, settings.seed)
            groups += [{"group": group, **row} for row in rows]
            profiles += [_group_profile(sample, name, own).assign(group=group) for name in family]
        for name in family:
            best, profile = _fit_participants(scanner, surface, name)
            people.append(best)
            own_profiles.append(profile)
    profile_columns = ["group", "parameter", "value", "r_squared", "se", "r"]
    return LearnerFit(
        pd.DataFrame(groups, columns=["group", *_FIT_COLUMNS, "n_participants", "reason"]),
        pd.concat(people).sort_values("participant_id", kind="stable", ignore_index=True),
        pd.concat(profiles, ignore_index=True).reindex(columns=profile_columns),
        pd.concat(own_profiles, ignore_index=True),
        pd.concat([_sensitivity(scanner, name) for name in GRIDS], ignore_index=True),
    )


def _samples(scanner: Scanner, levels: Sequence[str]) -> Samples:
    trials, people = scanner.trials, scanner.go.participants
    samples: Samples = {None: np.arange(len(people))}
    for level in levels:
        members = trials["participant_id"][trials["group"] == level].unique()
        samples[level] = np.flatnonzero(people.isin(members))
    return samples


def _surface(scanner: Scanner, family: Sequence[str]) -> _Surface:
    points = pd.DataFrame(product(*(GRIDS[name] for name in family)), columns=list(family))
    sums: Iterator[Floats] = iter(scanner.scan(family[0]).sums)
    if len(family) > 1:
        settings = (dict(zip(family, point, strict=True)) for point in points.to_numpy().tolist())
        sums = (scanner.go.sums(scanner.regressor(**point)) for point in settings)
    return _Surface(points, np.array([scanner.go.correlation(one) for one in sums]))


def _fit_group(surface: _Surface, units: NDArray[np.intp], seed: int) -> Iterator[dict[str, Any]]:
    """The point with the highest mean R², and intervals from resampling people's `units`."""
    r_squared = surface.r**2
    n_people = r_squared.shape[1]
    reason = _TOO_FEW if not n_people else _NO_EFFECT if np.ptp(r_squared, 0).max() < _FLAT else ""
    if reason:
        for name in surface.points:
            yield {"parameter": name, "n_participants": n_people, "reason": reason}
        return
    best = r_squared.mean(axis=1).argmax()
    totals = np.array([np.bincount(units, point) for point in r_squared], float)
    resampled, n_units = _resampled_best(totals, seed), totals.shape[1]
    for name, column in surface.points.items():
        values = column.to_numpy()
        lower, upper = np.quantile(values[resampled], [0.025, 0.975], method="nearest")
        yield {
            "parameter": name,
            "estimate": values[best],
            "lower": lower if n_units >= MIN_RESAMPLED else np.nan,
            "upper": upper if n_units >= MIN_RESAMPLED else np.nan,
            "at_boundary": values[best] in (values.min(), values.max()),
            "r_squared": r_squared[best].mean(),
            "r": surface.r[best].mean(),
            "n_participants": n_people,
        }


def _resampled_best(r_squared: Floats, seed: int) -> NDArray[np.intp]:
    blocks = _resamples(r_squared.shape[1], seed)
    return np.concatenate([(r_squared @ block.astype(float).T).argmax(axis=0) for block in blocks])


@lru_cache(maxsize=MAX_GROUPS + 1)
def _resamples(n_people: int, seed: int) -> list[NDArray[np.uint8]]:
    """Blocks of (resamples, people): how often each is drawn. All parameters share them."""
    rng, shares = np.random.default_rng(seed), np.full(n_people, 1 / n_people)
    return [
        rng.multinomial(n_people, shares, _RESAMPLES_AT_ONCE).astype(np.uint8)
        for _ in range(N_RESAMPLES // _RESAMPLES_AT_ONCE)
    ]


def _group_profile(surface: _Surface, parameter: str, units: NDArray[np.intp]) -> pd.DataFrame:
    r = pd.DataFrame(surface.r[surface.profile(parameter, (surface.r**2).sum(axis=1))])
    return pd.DataFrame(
        {
            "parameter": parameter,
            "value": GRIDS[parameter],
            "r_squared": (r**2).mean(axis=1),
            "se": standard_errors((r**2).T, units),
            "r": r.mean(axis=1),
        }
    )


def _fit_participants(
    scanner: Scanner, surface: _Surface, parameter: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Everyone's best value with its profile-likelihood interval, and the profiles."""
    grid, people = GRIDS[parameter], scanner.go.participants
    r = np.take_along_axis(surface.r, surface.profile(parameter, surface.r**2), axis=0)
    deviance = scanner.go.n_trials * np.log(np.maximum(1 - r**2, _FLAT))
    best = deviance.argmin(axis=0)
    plausible = deviance <= deviance.min(axis=0) + _CHI2_95
    best_r = r[best, np.arange(len(people))]
    fits = pd.DataFrame(
        {
            "estimate": grid[best],
            "lower": grid[plausible.argmax(axis=0)],
            "upper": grid[::-1][plausible[::-1].argmax(axis=0)],
            "at_boundary": np.isin(best, [0, len(grid) - 1]),
            "r_squared": best_r**2,
            "r": best_r,
            "r_regressor": scanner.scan(parameter).agreement[
                best, scanner.everyone.get_indexer(people)
            ],
        },
        index=people,
    )[np.ptp(r**2, axis=0) >= _FLAT]
    fits = fits.reindex(scanner.everyone).rename_axis("participant_id")
    reason = pd.Series(np.where(fits.index.isin(people), _NO_EFFECT, _TOO_FEW), fits.index)
    fits = fits.assign(reason=reason.where(fits["estimate"].isna())).reset_index()
    fits.insert(1, "parameter", parameter)
    profiles = {
        "participant_id": people.repeat(len(grid)),
        "parameter": parameter,
        "value": np.tile(grid, len(people)),
        "r_squared": (r**2).T.ravel(),
    }
    return fits, pd.DataFrame(profiles)


def _sensitivity(scanner: Scanner, parameter: str) -> pd.DataFrame:
    agreement = pd.DataFrame(scanner.scan(parameter).agreement)
    return pd.DataFrame(
        {
            "parameter": parameter,
            "value": GRIDS[parameter],
            "r_mean": agreement.mean(axis=1),
            "r_min": agreement.min(axis=1),
        }
    )
