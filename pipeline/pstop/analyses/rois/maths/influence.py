"""Who an effect owes most to."""

import numpy as np

from pstop.analyses.group.maths.design import GroupDesign, Term
from pstop.common.arrays import Floats


def most_influential(values: Floats, design: GroupDesign, term: Term) -> int:
    """The person whose removal shrinks the effect most (DFBETA), from one value for each."""
    present = np.flatnonzero(np.isfinite(values))
    columns, known = design.columns_for(term).T[present], values[present]
    solver, nuisance = np.linalg.pinv(columns), columns[:, : -term.rank]
    residuals = known - columns @ (solver @ known)
    effect = known - residuals - nuisance @ np.linalg.lstsq(nuisance, known)[0]
    leverages = np.vecdot(columns, solver.T)
    return int(present[np.argmax(effect * residuals / np.maximum(1 - leverages, 1e-6))])
