"""Lines and logistic curves through a figure's points."""

import numpy as np
from scipy import optimize, special

from pstop.common.arrays import Floats


def fitted_trend(x: Floats, y: Floats, counts: Floats, *, is_rate: bool) -> tuple[Floats, Floats]:
    """The x and y of a least-squares line, or for rates of a logistic curve, across the points.

    Each point counts by its number of participants.

    >>> x = np.array([-0.4, -0.2, 0, 0.1])
    >>> fitted_trend(x, special.expit(1 + 8 * x), np.ones(4), is_rate=True)[1][[0, -1]].round(3)
    array([0.1  , 0.858])
    """

    def curve(coefficients: Floats, at: Floats) -> Floats:
        line = coefficients[0] + coefficients[1] * (at - x.mean()) / x.std()
        return np.asarray(special.expit(line) if is_rate else line)

    def residuals(coefficients: Floats) -> Floats:
        return np.asarray(np.sqrt(counts) * (curve(coefficients, x) - y))

    fit = optimize.least_squares(residuals, np.zeros(2))
    across = np.linspace(x.min(), x.max(), 50)
    return across, curve(fit.x, across)
