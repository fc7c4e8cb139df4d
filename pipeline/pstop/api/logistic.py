"""Robust logistic regression, for a notebook."""

import math
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pstop.analyses.prediction.maths.logistic import CHUNK_VALUES, LogisticFit, fit_logistic
from pstop.common.allocation import available_resources
from pstop.common.threads import worker_threads
from pstop.errors import InputError


def robust_logistic(x: ArrayLike, y: ArrayLike, *, n_cpus: int | None = None) -> LogisticFit:
    """Many robust logistic regressions at once, as by R's `glmrob` with the method Mqle.

    Parameters
    ----------
    x : array_like, shape (..., participants, predictors)
        Each matrix gets a regression of its own, with an intercept.
    y : array_like, shape (participants,)
        The outcome, 0 or 1.
    n_cpus : int, optional
        Cores to use. By default, all that are allocated.

    Returns
    -------
    LogisticFit
        `coef` (log odds per unit), `se` and `z` have the shape (..., 1 + predictors), intercept
        first. They are NaN where `converged` is false, and `status` says why: 1 separation, 2 no
        convergence, 3 a predictor that is constant, collinear or not finite.

    Examples
    --------
    >>> fit = robust_logistic([[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1])
    >>> fit.coef.round(3).tolist()
    [-1.099, 2.197]
    """
    x, y = _as_numbers(x, "x"), _as_numbers(y, "y")
    _check_shapes(x, y)
    leading = x.shape[:-2]
    stack = x.reshape(math.prod(leading), *x.shape[-2:]).transpose(0, 2, 1)
    chunks = np.array_split(stack, 1 + stack.size // CHUNK_VALUES)
    with worker_threads(available_resources(n_cpus)) as pool:
        fits = list((pool.map if len(chunks) > 1 else map)(fit_logistic, chunks, repeat(y == 1)))
    per_term = *leading, 1 + x.shape[-1]
    return LogisticFit(
        coef=np.concatenate([fit.coef for fit in fits]).reshape(per_term),
        se=np.concatenate([fit.se for fit in fits]).reshape(per_term),
        status=np.concatenate([fit.status for fit in fits]).reshape(leading),
    )


def _as_numbers(values: ArrayLike, name: str) -> NDArray[Any]:
    try:
        array = np.asarray(values)
        return array if array.dtype.kind in "biuf" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"`{name}` must be an array of numbers: {error}.") from None


def _check_shapes(x: NDArray[Any], y: NDArray[Any]) -> None:
    if y.ndim != 1 or set(np.unique(y).tolist()) != {0, 1}:
        raise InputError(
            f"`y` must be one row of both 0 and 1, with nothing missing. It has the shape "
            f"{y.shape} and the values {np.unique(y)[:5].tolist()}."
        )
    if x.ndim < 2 or x.shape[-2] != len(y):
        raise InputError(
            f"`x` has the shape {x.shape}, and `y` has {len(y)} participants. Give `x` as "
            "(..., participants, predictors); for one predictor, use x[..., None]."
        )
    if x.shape[-1] + 1 >= len(y):
        raise InputError(f"{x.shape[-1]} predictors need more participants than {len(y)}.")
