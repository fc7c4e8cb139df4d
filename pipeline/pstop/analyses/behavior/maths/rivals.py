"""Which learner predicts go RT best on trials that it was not fitted to."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from pstop.analyses.behavior.maths.block_means import number_blocks, standard_errors
from pstop.analyses.behavior.maths.go_times import N_FOLDS, GoTimes
from pstop.analyses.behavior.maths.scans import GRIDS, Scanner
from pstop.analyses.group.maths.blocks import df_without_nuisance
from pstop.common.arrays import Floats
from pstop.learners.sequences import sequence_numbers

_TUNED = {"dbm": "alpha", "delta": "learning_rate"}


def compare_learners(
    scanner: Scanner, columns: Sequence[str] = (), blocks: pd.Series | None = None
) -> pd.DataFrame:
    """A row for each built-in learner, a trend, `p_stop` as it stands, and each further column.

    A person's score is the share of the fixed belief's held-out squared error that a learner
    removes. Slopes are fitted per person and shrunk towards the sample's, and a learner's
    parameter is chosen for everyone together, all without the held-out fold. Standard errors and
    p-values allow for `blocks`, by participant_id.
    """
    errors, chosen = {}, {}
    for name, candidates in _candidates(scanner, columns):
        errors[name], best = _held_out_errors(scanner.go, candidates)
        if name in _TUNED and len(scanner.go.participants):
            chosen[name] = np.median(GRIDS[_TUNED[name]][best])
    at_boundary = {name: value in GRIDS[_TUNED[name]][[0, -1]] for name, value in chosen.items()}
    scores = pd.DataFrame({name: 1 - error / errors["fixed"] for name, error in errors.items()})
    gains = scores.sub(scores["dbm"], axis=0)
    units = number_blocks(scanner.go.participants, blocks)
    spread = standard_errors(gains, units).where(lambda se: se > 1e-12)
    df = df_without_nuisance(np.bincount(units) / max(len(units), 1))
    table = pd.DataFrame(
        {
            "parameter": pd.Series(_TUNED),
            "value": pd.Series(chosen, dtype=float),
            "at_boundary": pd.Series(at_boundary, dtype=object),
            "cv_r_squared": scores.mean(),
            "se": standard_errors(scores, units),
            "minus_dbm": gains.mean(),
            "minus_dbm_se": spread,
            "p": 2 * pd.Series(stats.t.sf(abs(gains.mean() / spread), df), spread.index),
            "n_above_fixed": (scores > 0).sum(),
            "n_participants": len(scores),
        },
        index=scores.columns,
    )
    return table.rename_axis("learner").reset_index()


def _candidates(scanner: Scanner, columns: Sequence[str]) -> Iterator[tuple[str, Floats]]:
    """Each learner's regression sums, for every value that its parameter may take."""
    for name, parameter in _TUNED.items():
        yield name, scanner.scan(parameter).sums
    for name in ("previous", "fixed"):
        yield name, scanner.go.sums(scanner.regressor(model=name))[None]
    # A slow learner's belief is a ramp, so it wins wherever RT drifts. This row exposes that.
    runs = scanner.trials.groupby(sequence_numbers(scanner.trials, across_runs=False))
    yield "trend", scanner.go.sums(np.asarray(runs.cumcount(), float))[None]
    for column in ("p_stop", *columns):
        yield f"column:{column}", scanner.go.sums(scanner.trials[column].to_numpy(float))[None]


def _held_out_errors(go: GoTimes, candidates: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """Each person's total error, and which candidate each fold's training trials chose."""
    fits, errors = np.array([go.cross_validate(sums) for sums in candidates]).swapaxes(0, 1)
    best = fits.sum(axis=1).argmax(axis=0)
    return errors[best, :, np.arange(N_FOLDS)].sum(axis=0), best
