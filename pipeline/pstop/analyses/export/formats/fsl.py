"""FEAT's three-column files: one for each run and regressor."""

from pstop.analyses.export.maths.events import WeightedEvents
from pstop.analyses.export.names import ExportNames
from pstop.common.writer import Writer

_MIN_DURATION = 0.1  # FEAT has no impulses: an event without a duration adds nothing
_EMPTY = "0\t0\t0\n"


def write_fsl(writer: Writer, names: ExportNames, events: WeightedEvents) -> None:
    duration = max(events.duration, _MIN_DURATION)
    for run in events.runs:
        stem = names.run_stem(run)
        for regressor in events.regressors:
            lines = "".join(
                f"{onset:.10g}\t{duration:.10g}\t{height:.10g}\n"
                for onset, height in events.pulses(run, regressor)
            )
            writer.write_text(names.folder("fsl") / f"{stem}_{regressor}.txt", lines or _EMPTY)
