"""The section on who was included, and why others were not."""

from collections.abc import Iterator

import pandas as pd

from pstop.events.settings import FAST_RESPONSE
from pstop.report.blocks import Block, Paragraph, Section, Table
from pstop.report.groups import group_label, group_labels
from pstop.report.page import FoldedTable, Link
from pstop.report.sources import EVERYONE, SCOPES, ReportData
from pstop.report.text import counted, listed

_OPEN_ROWS = 15


def participants_section(sample: ReportData) -> Section:
    blocks = (
        _count_table(sample),
        *_exclusion_blocks(sample),
        *_task_blocks(sample),
        *_note_blocks(sample),
    )
    methods = [state_sample(sample)]
    if renamed := [level for level in sample.levels if group_label(level) != level]:
        codes = listed(f"{group_label(level)} as {level}" for level in renamed)
        methods.append(f"The data code {codes}.")
    return Section("Participants", (*blocks, _page_table(sample)), methods=tuple(methods))


def state_sample(sample: ReportData) -> str:
    """Who entered the analysis, in one sentence."""
    people = sample.people
    known = {record.visit.participant_id for record in sample.records}
    known |= set(sample.exclusions["participant_id"])
    kind = "behavioural" if sample.imaged is None else "imaging"
    sizes = [
        f"{(people['group'] == level).sum():,} {group_label(level)}" for level in sample.levels
    ]
    text = f"The {kind} analysis included {len(people):,} of {counted(len(known), 'participant')}"
    text += f" ({listed(sizes)})" if sizes else ""
    if len(sample.behaving) != len(people):
        text += f", and the behavioural analysis {len(sample.behaving):,}"
    return text + "."


def _count_table(sample: ReportData) -> Table:
    stages = {"Behaviour": sample.behaving, "Imaging": sample.imaged}
    rows = [
        [name, *(int((people["group"] == level).sum()) for level in sample.levels), len(people)]
        for name, people in stages.items()
        if people is not None
    ]
    table = pd.DataFrame(rows, columns=["Analysis", *group_labels(sample.levels), EVERYONE])
    return Table("The number of participants in each analysis.", table)


def _exclusion_blocks(sample: ReportData) -> Iterator[Block]:
    table = sample.exclusions
    if table.empty:
        yield Paragraph("No participant, run or contrast was left out.")
        return
    is_absent = ~table["participant_id"].isin(sample.included)
    if is_absent.any():
        reasons = table[is_absent].drop_duplicates(["participant_id", "reason"])
        count = reasons["participant_id"].nunique()
        rows = _exclusion_rows(sample, reasons)
        yield _table(f"The {counted(count, 'participant')} left out, and why.", rows)
    if not is_absent.all():
        rows = _exclusion_rows(sample, table[~is_absent])
        yield _table("What is left out for participants who are otherwise included.", rows)


def _exclusion_rows(sample: ReportData, table: pd.DataFrame) -> pd.DataFrame:
    """A row for each participant and reason, with the contrasts that share it."""
    links = {
        record.visit.participant_id: sample.page_link(record).href for record in sample.records
    }
    scopes = [scope for scope in SCOPES if scope in table and table[scope].notna().any()]
    merged: dict[tuple[str, str], list[dict[str, None]]] = {}
    cells = table[["participant_id", "reason", *scopes]].fillna("all").to_numpy()
    for person, reason, *values in cells:
        known = merged.setdefault((person, reason), [{} for _ in scopes])
        for seen, value in zip(known, values, strict=True):
            seen[value] = None
    rows = [
        [Link(person, links[person]) if person in links else person, *map(", ".join, known), reason]
        for (person, reason), known in merged.items()
    ]
    return pd.DataFrame(rows, columns=["Participant", *map(str.capitalize, scopes), "Reason"])


def _task_blocks(sample: ReportData) -> Iterator[Block]:
    if any(record.events.paradigm == "go/no-go" for record in sample.records):
        yield Paragraph("This is a go/no-go task. In the results files, “stop” stands for no-go.")
    included = set(sample.behaving["participant_id"])
    fast = {
        record.visit.name: record.events.n_fast_responses
        for record in sample.records
        if record.visit.participant_id in included and record.events.n_fast_responses
    }
    if fast:
        stated, most = (
            sample.study.settings.events.min_response_time,
            max(fast, key=fast.__getitem__),
        )
        yield Paragraph(
            f"{counted(sum(fast.values()), 'response')} came within "
            f"{1000 * (stated or FAST_RESPONSE):g} ms of the cue, or before it, which is "
            f"implausibly fast. {most} has the most, {fast[most]}. On go trials they count "
            + ("as errors." if stated else "as errors if events.min_response_time is set.")
        )


def _note_blocks(sample: ReportData) -> Iterator[Block]:
    names: dict[str, list[str]] = {}
    for record in sample.records:
        for note in record.notes:
            names.setdefault(note, []).append(record.visit.name)
    if names:
        commonest = sorted(names.items(), key=lambda item: -len(item[1]))
        rows = [(note, len(whose), listed(whose, limit=3)) for note, whose in commonest]
        table = pd.DataFrame(rows, columns=["Note", "Count", "Applies to"])
        yield _table("What was noticed while reading and fitting the data.", table)


def _page_table(sample: ReportData) -> Table:
    rows = []
    for record in sample.records:
        person, counts, fit = record.visit.participant_id, record.events.outcome_counts, record.fit
        share = record.censored_share
        rows.append(
            {
                "Quality page": sample.page_link(record),
                "Group": group_label(sample.groups[person]) if person in sample.groups else None,
                "Included": person in sample.included,
                "Go": counts.get("go", 0),
                "Successful stops": counts.get("stop_success", 0),
                "Failed stops": counts.get("stop_error", 0),
                "Fast responses": record.events.n_fast_responses,
                "Mean FD, mm": fit and fit.mean_fd,
                "Censored, %": None if share is None else 100 * share,
                "Residual SD, %": fit and fit.noise and fit.noise.sd,
                "Mask size": (fit and fit.n_voxels) or None,
            }
        )
    return FoldedTable(
        "Trial counts and data quality. A name opens that participant's quality page, and a click "
        "on a heading sorts the table. FD is framewise displacement.",
        pd.DataFrame(rows).dropna(axis="columns", how="all"),
        "Every participant, with a link to their quality page",
    )


def _table(caption: str, rows: pd.DataFrame) -> Table:
    if len(rows) <= _OPEN_ROWS:
        return Table(caption, rows)
    return FoldedTable(caption, rows, caption.rstrip("."))
