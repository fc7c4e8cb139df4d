"""The section on what the data themselves showed: faults in the images, and timing."""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from pstop.analyses.first_level.maths.screening import DEAD_SHARE
from pstop.analyses.timing.report import timing_blocks, timing_findings, timing_methods
from pstop.analyses.timing.summary import TimingSummary
from pstop.report.blocks import Block, Paragraph, Section, Table
from pstop.report.page import FoldedTable
from pstop.report.sources import ReportData
from pstop.report.text import counted, listed
from pstop.spaces.kinds import kind_of
from pstop.study.summaries import Exclusion
from pstop.study.verdicts import read_verdicts

_OPEN_ROWS = 15
_SKIPPED = (
    "These maps were made by pstop 0.1.0, so the checks that need images were skipped: spikes, "
    "dead voxels, overlap, copied images and the timing of onsets. A new fit would run them."
)
_HEADLINES = {
    "spikes": "Volumes with spikes were censored",
    "no trials": "Long stretches without trials were left out",
    "dropout": "Voxels with signal dropout count as missing",
    "overlap": "Scans that overlap poorly with the rest were left out",
    "copy": "Copied data were left out",
}

Faults = list[tuple[str, Exclusion]]  # each with the name of its visit


def data_checks_section(sample: ReportData) -> Section | None:
    study, is_imaging = sample.study, sample.imaged is not None
    visits = [record.visit for record in sample.records]
    verdicts = read_verdicts(study, visits, imaging=is_imaging)
    faults = [(name, e) for name, own in verdicts.items() for e in own.exclusions if e.fault]
    findings, methods = list(_headlines(faults)), list[str]()
    blocks: list[Block] = [_fault_table(faults)] if faults else []
    if is_imaging and not study.has_fits_of(2):
        findings.append(_SKIPPED)
        blocks.append(Paragraph(_SKIPPED))
    elif is_imaging:
        methods += _image_methods(sample)
        if not faults:
            blocks.append(Paragraph("The screening of the data found no fault."))
        if (path := study.outputs.summary("timing")).exists():
            timing = TimingSummary.read(path), study.settings.events.onset_offset
            findings[:0] = timing_findings(*timing)
            blocks += timing_blocks(*timing)
            methods += timing_methods(*timing)
    if not blocks:
        return None
    return Section("Data checks", tuple(blocks), tuple(findings), tuple(methods))


def _headlines(faults: Faults) -> Iterator[str]:
    names: dict[str, dict[str, None]] = defaultdict(dict)
    for name, exclusion in faults:
        names[str(exclusion.fault)][name] = None
    for fault, whose in names.items():
        yield f"{_HEADLINES[fault]} for {listed(list(whose), limit=5)}."


def _fault_table(faults: Faults) -> Table:
    rows = [(name, each.run or "all", each.reason) for name, each in faults]
    table = pd.DataFrame(rows, columns=["Participant", "Run", "Found"])
    caption = "Faults that the data showed. What they touch is left out."
    if len(rows) <= _OPEN_ROWS:
        return Table(caption, table)
    return FoldedTable(caption, table, f"All {len(rows):,} faults that the data showed")


def _image_methods(sample: ReportData) -> Iterator[str]:
    rules = ["Scans that were copies of another"]
    if sample.fitted and (kind := kind_of(sample.fitted[0].outputs.mask)).has_baseline:
        yield (
            f"{kind.element.capitalize()}s below {DEAD_SHARE:.0%} of the brain's intensity, and "
            "dim ones that held little but noise, were treated as missing."
        )
        if kind.needs_mask:
            rules.append("that overlapped poorly with the rest")
    yield f"{' or '.join(rules)} were excluded."
    runs = [run for record in sample.fitted if record.fit for run in record.fit.runs]
    if n_cut := sum(run.n_without_trials > 0 for run in runs):
        yield f"Long stretches without trials were left out of {counted(n_cut, 'run')}."
