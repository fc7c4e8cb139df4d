"""Go RT and stop errors against what should explain them, averaged over each group."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pstop.analyses.behavior.maths.block_means import number_blocks, standard_errors
from pstop.study.performance.history import (
    PATTERNS,
    PREVIOUS_OUTCOMES,
    scored_stop_trials,
    timed_go_trials,
    with_history,
)

DELAY_THIRDS = ("short", "medium", "long")

_COLUMNS = ["curve", "group", "level", "x", "y", "se", "n_participants"]
_N_BINS = 6
_N_RT_BINS = 30


def behavior_curves(
    trials: pd.DataFrame, levels: Sequence[str] = (), blocks: pd.Series | None = None
) -> pd.DataFrame:
    """The points of every curve: for everyone, with no value in `group`, and for each group.

    A point is the mean of the participants' own means, and `se` is its standard error, which
    allows for `blocks`, by participant_id.
    """
    trials = with_history(trials)
    trials["person"], people = pd.factorize(trials["participant_id"])
    units = number_blocks(people, blocks)
    samples: dict[str | None, np.ndarray] = {None: np.arange(len(people))}
    for level in levels:
        samples[level] = trials["person"][trials["group"] == level].unique()
    tables = [
        _average(means[means["person"].isin(members)], units).assign(curve=curve, group=group)
        for curve, means in _participant_means(trials)
        for group, members in samples.items()
    ]
    return pd.concat([pd.DataFrame(columns=_COLUMNS), *tables], ignore_index=True).infer_objects()


def _participant_means(trials: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    go, stops = timed_go_trials(trials), scored_stop_trials(trials)
    if len(go):
        yield "rt_distribution", _densities(go)
        for column in ("p_stop", "expected_ssd", "recent_ssd"):
            yield f"rt_by_{column}", _within(go, "response_time", column)
        thirds = _bins(_centred(go, "expected_ssd"), 3).map(dict(enumerate(DELAY_THIRDS)))
        yield "rt_by_both", _within(go, "response_time", "p_stop", thirds)
        for name, column in (("rt", "response_time"), ("p_stop", "p_stop")):
            yield f"{name}_by_pattern", _by_category(go, column, "pattern", PATTERNS)
        yield "post_stop", _by_category(go, "response_time", "previous_outcome", PREVIOUS_OUTCOMES)
    # A staircase gives slow people long delays, so delays are taken from each one's mean go RT.
    go_rt = stops["person"].map(go.groupby("person")["response_time"].mean())
    for curve, origin in (("inhibition", go_rt), ("inhibition_by_ssd", 0)):
        delay = stops["stop_signal_delay"] - origin
        points = pd.DataFrame({"bin": _bins(delay, _N_BINS), "x": delay, "y": stops["error"]})
        yield curve, _means(points.assign(person=stops["person"], level="", base=0.0))


def _densities(go: pd.DataFrame) -> pd.DataFrame:
    """Each person's histogram, up to a time that leaves out only the very slowest responses."""
    codes, people = pd.factorize(go["person"])
    times = go["response_time"].to_numpy(float)
    span = np.array([(0, len(people)), (0, np.quantile(times, 0.999))])
    counts, _, edges = np.histogram2d(codes.astype(float), times, (len(people), _N_RT_BINS), span)
    density = counts / np.bincount(codes)[:, None] / np.diff(edges)
    bins = np.tile(np.arange(_N_RT_BINS), len(people))
    points = {"person": people.repeat(_N_RT_BINS), "bin": bins, "y": density.ravel()}
    return pd.DataFrame(points).assign(x=(edges[bins] + edges[bins + 1]) / 2, level="", base=0.0)


def _within(go: pd.DataFrame, y: str, x: str, level: pd.Series | str = "") -> pd.DataFrame:
    """Bins of a predictor's departure from each person's own mean, placed at the overall mean."""
    departure = _centred(go, x)
    bins = _bins(departure, _N_BINS if isinstance(level, str) else _N_BINS // 2)
    return _means(_outcome(go, y).assign(bin=bins, x=departure + go[x].mean(), level=level))


def _by_category(go: pd.DataFrame, y: str, category: str, order: Sequence[str]) -> pd.DataFrame:
    level = go[category].astype("str")
    place = level.map({name: float(place) for place, name in enumerate(order)})
    return _means(_outcome(go, y).assign(bin=place, x=place, level=level))


def _outcome(go: pd.DataFrame, column: str) -> pd.DataFrame:
    """A column as each person's mean, `base`, and the trial's departure from it, `y`.

    Kept apart, a slow person who is missing from one bin cannot lower that bin.
    """
    departure = _centred(go, column)
    return pd.DataFrame({"person": go["person"], "y": departure, "base": go[column] - departure})


def _centred(go: pd.DataFrame, column: str) -> pd.Series:
    return go[column] - go.groupby("person")[column].transform("mean")


def _bins(values: pd.Series, n_bins: int) -> pd.Series:
    """Bin numbers with about equal counts. Equal values share a bin."""
    ranks = values.round(9).rank()
    return (ranks - 0.5) * n_bins // max(ranks.count(), 1)


def _means(points: pd.DataFrame) -> pd.DataFrame:
    return points.groupby(["person", "bin", "level"], as_index=False).mean()


def _average(means: pd.DataFrame, units: NDArray[np.intp]) -> pd.DataFrame:
    by_person = means.pivot(index="person", columns=["bin", "level"], values="y")
    errors = standard_errors(by_person, units[by_person.index.to_numpy(int)])
    bins = means.groupby(["bin", "level"])
    baseline = means.groupby("person")["base"].first().mean()
    points = pd.DataFrame(
        {
            "x": bins["x"].mean(),
            "y": bins["y"].mean() + baseline,
            "se": errors.reindex(bins.size().index),
            "n_participants": bins.size(),
        }
    ).reset_index("level")
    return points.assign(level=points["level"].where(points["level"] != ""))
