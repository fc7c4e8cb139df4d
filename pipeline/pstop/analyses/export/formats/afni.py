"""AFNI's timing files with amplitudes, and a 3dDeconvolve command for each model."""

import shlex

from pstop.analyses.export.maths.events import Model, WeightedEvents
from pstop.analyses.export.names import ExportNames
from pstop.common.vocabulary import as_label
from pstop.common.writer import Writer


def write_afni(writer: Writer, names: ExportNames, events: WeightedEvents) -> None:
    folder = names.folder("afni")
    for regressor in events.regressors:
        rows = [_row(events, run, regressor) for run in events.runs]
        writer.write_text(folder / f"{names.stem}_{regressor}.1D", "".join(rows))
    for name, model in events.models.items():
        path = folder / f"{names.stem}_desc-{as_label(name)}_3dDeconvolve.sh"
        writer.write_text(path, _script(names, events, model))


def _row(events: WeightedEvents, run: str, regressor: str) -> str:
    """A run without such a trial gets a star."""
    pulses = [f"{onset:.6f}*{height:.10f}" for onset, height in events.pulses(run, regressor)]
    return (" ".join(pulses) or "*") + "\n"


def _script(names: ExportNames, events: WeightedEvents, model: Model) -> str:
    # SPMG1 is pstop's canonical response. A peak of 1 makes the coefficients' units the same.
    basis = f"SPMG1({events.duration:g})" if events.duration else "SPMG1"
    options = [f"-local_times -basis_normall 1 -num_stimts {len(model.regressors)}"]
    for number, regressor in enumerate(model.regressors, start=1):
        timing = shlex.quote(f"{names.stem}_{regressor}.1D")
        label = f"-stim_label {number} {regressor}"
        options.append(f"-stim_times_AM1 {number} \"$here\"/{timing} '{basis}' {label}")
    options.append(f"-num_glt {len(model.contrasts)}")
    for number, (contrast, weights) in enumerate(model.contrasts.items(), start=1):
        terms = " ".join(f"{weight:+g}*{regressor}" for regressor, weight in weights.items())
        # The prefix keeps a contrast's label apart from a regressor's.
        options.append(f"-gltsym 'SYM: {terms}' -glt_label {number} contrast_{contrast}")
    lines = [
        "#!/bin/sh",
        "# Give -input, -polort, -ortvec, -censor and -bucket as arguments. The runs, in order:",
        *(f"#   {names.run_stem(run)!r}" for run in events.runs),
        'here=$(dirname "$0")',
        " \\\n    ".join(['exec 3dDeconvolve "$@"', *options]),
    ]
    return "\n".join(lines) + "\n"
