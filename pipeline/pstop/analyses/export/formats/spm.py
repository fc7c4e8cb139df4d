"""SPM's "multiple conditions" files: one for each run and model.

SPM ties a modulator to one condition, and pstop's can span go and stop trials. So the condition
`trial` holds go, stop_success and stop_error trials alike, and carries every modulator. It takes
the place of `go`, which leaves the model what it was.
"""

import io
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.io import savemat

from pstop.analyses.export.maths.events import Model, WeightedEvents
from pstop.analyses.export.names import ExportNames
from pstop.analyses.first_level.maths.contrasts import Weights
from pstop.analyses.first_level.maths.regressors import TRIAL_TYPES
from pstop.common.vocabulary import OUTCOMES, as_label
from pstop.common.writer import Writer

HOST = "trial"
_HEADER = b"MATLAB 5.0 MAT-file, written by pstop".ljust(116)  # SciPy's holds the time


def write_spm(writer: Writer, names: ExportNames, events: WeightedEvents) -> None:
    for run in events.runs:
        for name, model in events.models.items():
            file = io.BytesIO()
            savemat(file, _conditions(events, model, run))  # type: ignore[arg-type]
            path = (
                names.folder("spm") / f"{names.run_stem(run)}_desc-{as_label(name)}_conditions.mat"
            )
            writer.write_bytes(path, _HEADER + file.getvalue()[len(_HEADER) :])


def spm_weights(weights: Weights) -> Weights:
    """The same contrast, on the columns as SPM names them."""
    renamed = {HOST: sum(weights.get(kind, 0) for kind in TRIAL_TYPES)}
    for name, weight in weights.items():
        if name != "go":
            renamed[name if name in OUTCOMES else f"{HOST}x{name}^1"] = weight
    return {name: weight for name, weight in renamed.items() if weight}


def _conditions(events: WeightedEvents, model: Model, run: str) -> dict[str, object]:
    trials, heights = events.in_run(run)
    present = [name for name in model.regressors if heights[name].any()]
    members: dict[str, pd.Series[bool]] = {HOST: trials["outcome"].isin(TRIAL_TYPES)}
    members |= {n: heights[n] != 0 for n in present if n in OUTCOMES and n != "go"}
    members = {name: rows for name, rows in members.items() if rows.any()}
    modulators = [name for name in present if name not in OUTCOMES]
    pmod = np.zeros(
        (1, 1 if modulators else 0), [("name", object), ("param", object), ("poly", object)]
    )
    if modulators:
        values = [heights[name][members[HOST]].to_numpy()[:, None] for name in modulators]
        pmod[0, 0] = (_cell(modulators), _cell(values), _cell([1.0] * len(modulators)))
    return {
        "names": _cell(list(members)),
        "onsets": _cell([trials["onset"][rows].to_numpy()[:, None] for rows in members.values()]),
        "durations": _cell([float(events.duration)] * len(members)),
        "pmod": pmod,
        # By default SPM would give the variance that modulators share to the first of them.
        "orth": _cell([0.0] * len(members)),
    }


def _cell(values: Sequence[object]) -> NDArray[np.object_]:
    return np.fromiter(values, object, len(values))[None]
