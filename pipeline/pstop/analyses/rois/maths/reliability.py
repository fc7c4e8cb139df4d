"""Intraclass correlations between sessions."""

import numpy as np
from scipy import special

from pstop.common.arrays import Flags, Floats

_MIN_PEOPLE = 3


def usual_sessions(values: Floats) -> Flags:
    """Of (regions, people, sessions): those with half the people of the second fullest, or more.

    Only people who have every session count, so one that few attended would leave only those few.
    """
    counts = np.isfinite(values).any(axis=0).sum(axis=0)
    return np.asarray(2 * counts >= np.sort(counts)[-2])


def intraclass_correlations(values: Floats) -> dict[str, Floats]:
    """The two-way, single-measure correlations of each region.

    Parameters
    ----------
    values : (regions, people, sessions) array
        Someone with NaN in any session is left out of that region.

    Returns
    -------
    dict of (regions,) arrays
        `n`; `icc`, which is ICC(3,1) and ignores a shift that everyone shares between sessions,
        with its 95% interval; and `icc_agreement`, which is ICC(2,1) and counts that shift.
    """
    k = values.shape[2]
    is_complete = np.isfinite(values).all(axis=2, keepdims=True)
    count = is_complete.sum(axis=(1, 2))
    n = np.where(count >= _MIN_PEOPLE, count, np.nan)
    known = np.where(is_complete, values, 0)
    session_means = known.sum(axis=1) / n[:, None]
    centred = np.where(is_complete, known - session_means[:, None], 0)
    person_means = centred.mean(axis=2, keepdims=True)
    df_people, df_error = n - 1, (n - 1) * (k - 1)
    people = k * (person_means**2).sum(axis=(1, 2)) / df_people
    error = ((centred - person_means) ** 2).sum(axis=(1, 2)) / df_error
    sessions = n * session_means.var(axis=1, ddof=1)

    def consistency(between: Floats) -> Floats:
        return np.asarray((between - error) / (between + (k - 1) * error))

    with np.errstate(divide="ignore", invalid="ignore"):
        total = people + (k - 1) * error + k * (sessions - error) / n
        return {
            "n": count,
            "icc": consistency(people),
            "ci_low": consistency(people / special.fdtri(df_people, df_error, 0.975)),
            "ci_high": consistency(people * special.fdtri(df_error, df_people, 0.975)),
            "icc_agreement": (people - error) / total,
        }
