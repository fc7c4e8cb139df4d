"""Trial types and outcomes from what labels mean. Where that is unclear, nothing is guessed."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from pstop.common.tables import Table, is_missing, parse_number
from pstop.events.evidence import Evidence, as_key, type_columns
from pstop.events.times import delay_columns
from pstop.events.words import Meaning, split_words

Responses = Sequence[bool | None]  # None where the file has no response times

_BY_RESPONSE = {True: "stop_error", False: "stop_success", None: "any_stop"}
_SELECTIVE = re.compile(r"critical|ignore|continue|selective|conditional", re.IGNORECASE)
_PRACTICE = re.compile(
    r"(is_?)?(prac|practi[cs]e|training)[ _-]?(trial|block|proc)?s?\d*", re.IGNORECASE
)
_PRESSES = frozenset({"rt", "resp", "response", "key", "keys", "button", "press", "pressed"})


class Unsure(Exception):
    """Why a file cannot be read without a mapping."""


def recognise_types(
    table: Table, clues: Sequence[Evidence], responded: Responses, notes: list[str]
) -> list[str]:
    """For each row, `any_go`, `any_stop` or `ignore`."""
    _refuse_selective_tasks(table)
    if practice := find_practice(table):
        raise Unsure(f"{practice[0]} marks some rows as practice. Only you can say if they count")
    if not any(clue.says("go", "stop", "nogo") for clue in clues):
        raise Unsure("no column tells go trials from stop trials in words that pstop knows")
    kinds = _labelled_kinds(table, clues)
    _refuse_unknown_labels(clues, kinds)
    _refuse_fillers_with_trials(clues, kinds, responded)
    delayed = _has_delay(table)
    kinds = _resolve_nogo(kinds, delayed)
    if None in kinds:
        kinds = _kinds_from_codes(table, clues, kinds, responded, notes)
        kinds = _remaining_kinds(table, clues, kinds, responded, delayed, notes)
    return ["ignore" if kind == "filler" else f"any_{kind}" for kind in kinds]


def _refuse_selective_tasks(table: Table) -> None:
    for name in type_columns(table):
        if found := sorted(filter(_SELECTIVE.search, set(table.columns[name]))):
            raise Unsure(
                f"{name} has {found[0]!r}, as in a selective task. Only you can say which signals "
                "called for a stop, and which trials count as go trials"
            )


def find_practice(table: Table) -> tuple[str, list[str]] | None:
    """A column that marks some of the rows as practice, and its values on them."""
    for name, cells in table.columns.items():
        distinct = set(cells)
        if _PRACTICE.fullmatch(name):
            marks = [cell for cell in distinct if as_key(cell) in ("1", "true", "yes")]
        else:
            marks = list(filter(_PRACTICE.fullmatch, distinct))
        if 0 < len(marks) < len(distinct):
            return name, sorted(marks)
    return None


def _said(clues: Sequence[Evidence], row: int) -> list[Meaning]:
    return [meaning for clue in clues if (meaning := clue.at(row))]


def _labelled_kinds(table: Table, clues: Sequence[Evidence]) -> list[str | None]:
    patterns = list(zip(*(clue.cells for clue in clues), strict=True))
    kinds: dict[tuple[str, ...], str | None] = {}
    for row, pattern in enumerate(patterns):
        if pattern not in kinds:
            kinds[pattern] = _labelled_kind(table, clues, row)
    return [kinds[pattern] for pattern in patterns]


def _labelled_kind(table: Table, clues: Sequence[Evidence], row: int) -> str | None:
    kinds = {meaning.kind for meaning in _said(clues, row) if meaning.kind}
    if "filler" in kinds and len(kinds) > 1:
        # A NULL under `accuracy` is a missing value; under `trial_type` it is a filler.
        naming = [clue for clue in clues if clue.names_the_event or clue.says("go")]
        if any(meaning.kind == "filler" for meaning in _said(naming, row)):
            return "filler"
        kinds.remove("filler")
    if "stop" in kinds:
        kinds.discard("nogo")
    if len(kinds) > 1:
        raise Unsure(f"line {table.lines[row]} is both go and stop ({_quote(clues, row)})")
    return kinds.pop() if kinds else None


def _quote(clues: Sequence[Evidence], row: int) -> str:
    return ", ".join(f"{clue.column} = {clue.cells[row]!r}" for clue in clues)


def _refuse_unknown_labels(clues: Sequence[Evidence], kinds: Sequence[str | None]) -> None:
    """An unknown cell is harmless only on a filler row, or beside a label that says it all."""
    for clue in clues:
        if None not in clue.meanings.values() or not (
            clue.is_flag or clue.says("go", "stop", "nogo", "correct", "wrong")
        ):
            continue
        unknown = {
            clue.cells[row]
            for row, kind in enumerate(kinds)
            if clue.at(row) is None
            and kind != "filler"
            and clue.only_for in (None, kind)
            and (clue.says("go", "stop") or not any(m.kind and m.result for m in _said(clues, row)))
        }
        if unknown:
            listed = ", ".join(repr(cell[:40]) for cell in sorted(unknown)[:8])
            raise Unsure(f"the meaning of {listed} in {clue.column} is not known")


def _refuse_fillers_with_trials(
    clues: Sequence[Evidence], kinds: Sequence[str | None], responded: Responses
) -> None:
    """A label such as "wait" or "end" could also be somebody's name for a kind of trial."""
    trials_have_responses = any(r and k != "filler" for r, k in zip(responded, kinds, strict=True))
    answered = [row for row, kind in enumerate(kinds) if kind == "filler" and responded[row]]
    if len(answered) > 3 and not (trials_have_responses and {"stop", "nogo"} & set(kinds)):
        raise Unsure(
            f"there are responses on rows that seem not to be trials ({_quote(clues, answered[0])})"
        )


def _has_delay(table: Table) -> list[bool]:
    columns = [table.columns[name] for name in delay_columns(table)]
    positive = {cell for cells in columns for cell in set(cells) if (parse_number(cell) or 0) > 0}
    return [any(cells[row] in positive for cells in columns) for row in range(len(table))]


def _resolve_nogo(kinds: list[str | None], delayed: Sequence[bool]) -> list[str | None]:
    """Some stop-signal studies say no-go. Their delays tell them from a go/no-go task."""
    with_delay = [delayed[row] for row, kind in enumerate(kinds) if kind == "nogo"]
    if with_delay and sum(with_delay) < len(with_delay) / 2:
        raise Unsure("its no-go trials have no stop-signal delays, so they may not be stop trials")
    return ["stop" if kind == "nogo" else kind for kind in kinds]


def _kinds_from_codes(
    table: Table,
    clues: Sequence[Evidence],
    kinds: list[str | None],
    responded: Responses,
    notes: list[str],
) -> list[str | None]:
    """Fill in kinds from a column of codes whose meaning the labelled rows reveal."""
    for name in type_columns(table):
        cells = table.columns[name]
        seen = defaultdict(set)
        for cell, kind in zip(cells, kinds, strict=True):
            if kind and not is_missing(cell):
                seen[cell].add(kind)
        codes = {cell: kind for cell, (kind, *others) in seen.items() if not others}
        if len(codes) < len(seen) or not {"go", "stop"} <= set(codes.values()):
            continue
        rows = [row for row, kind in enumerate(kinds) if kind is None and cells[row] in codes]
        blank = [row for row in rows if not responded[row] and not _results(clues, row, "unusable")]
        if len(blank) > max(2, len(table) / 20):
            raise Unsure(f"{len(blank)} rows have no label and no response, and may not be trials")
        if rows:
            notes.append(f"{len(rows)} trial(s) without a go or stop label were typed by {name}.")
            kinds = [kind or codes.get(cell) for kind, cell in zip(kinds, cells, strict=True)]
    return kinds


def _results(clues: Sequence[Evidence], row: int, *wanted: str) -> bool:
    return any(meaning.result in wanted for meaning in _said(clues, row))


def _remaining_kinds(
    table: Table,
    clues: Sequence[Evidence],
    kinds: list[str | None],
    responded: Responses,
    delayed: Sequence[bool],
    notes: list[str],
) -> list[str | None]:
    """Rows such as "junk" or "miss", whose label gives no type, and rows with no label."""
    counts = Counter(zip(kinds, delayed, strict=True))
    delays_tell = not counts["go", True] and counts["stop", True] > counts["stop", False]
    labels = [clue for clue in clues if clue.says("go", "stop", "nogo")]
    junk = [row for row, kind in enumerate(kinds) if not kind and _results(labels, row, "unusable")]
    unexplained = sum(not (delays_tell and (delayed[row] or responded[row])) for row in junk)
    if unexplained > max(2, len(table) / 20):
        raise Unsure(f"{unexplained} unusable rows could be go trials, stop trials or neither")
    filled, assumed, skipped = list(kinds), 0, 0
    for row in (row for row, kind in enumerate(kinds) if kind is None):
        # A row labelled only "response" is an event within a trial.
        is_labelled = any(m.result not in (None, "responded") for m in _said(labels, row))
        if is_labelled and delays_tell:
            filled[row] = "stop" if delayed[row] else "go"
        elif _results(labels, row, "withheld", "missed", "unusable"):
            filled[row], assumed = "go", assumed + 1
        elif not (responded[row] or (delays_tell and delayed[row])) and _is_blank(clues, row):
            filled[row], skipped = "filler", skipped + 1
        else:
            raise Unsure(f"line {table.lines[row]} is neither go nor stop ({_quote(clues, row)})")
    if assumed:
        notes.append(f"{assumed} missed or unusable trial(s) of no stated type count as go trials.")
    if skipped:
        notes.append(f"{skipped} row(s) with no label and no response were left out.")
    return filled


def _is_blank(clues: Sequence[Evidence], row: int) -> bool:
    # Software often fills a flag with 0 on rows that are not trials.
    return all(is_missing(clue.cells[row]) for clue in clues if not clue.is_flag)


def settle_outcomes(
    table: Table,
    clues: Sequence[Evidence],
    types: Sequence[str],
    responded: Responses,
    notes: list[str],
) -> list[str]:
    """Replace each `any_go` and `any_stop` by an outcome, wherever labels or responses tell it."""
    go_rows = [row for row, name in enumerate(types) if name == "any_go"]
    stop_rows = [row for row, name in enumerate(types) if name == "any_stop"]
    go_clues = [
        _unswap(clue, clues, go_rows, responded, notes) for clue in clues if clue.only_for != "stop"
    ]
    stop_clues = [clue for clue in clues if _tells_stopping(clue, stop_rows, responded)]
    settled = _decide(table, go_clues, go_rows, responded, "go")
    settled |= _decide(table, stop_clues, stop_rows, responded, "stop")
    outcomes = [settled.get(row, name) for row, name in enumerate(types)]
    has_verdicts = any(clue.says("correct", "wrong", "hit") for clue in go_clues)
    if go_rows and not has_verdicts and {"go", "go_error"}.isdisjoint(types):
        notes.append("Nothing marks a go response as right or wrong, so all count as correct.")
    is_scored = any(clue.says("correct", "withheld") for clue in stop_clues)
    all_stopped = all(outcomes[row] == "stop_success" for row in stop_rows)
    if all_stopped and not is_scored and (column := find_presses(table, stop_rows)):
        # Where only go trials are timed, every stop trial would pass for a success.
        raise Unsure(f"no stop trial has a response time, though {column} seems to show responses")
    if "stop_error" not in outcomes:
        # With no label for failures beside it, "SS" may just stand for "stop signal".
        for row in stop_rows:
            if any(meaning.tentative for meaning in _said(stop_clues, row)):
                outcomes[row] = _BY_RESPONSE[responded[row]]
    return outcomes


def find_presses(table: Table, rows: Sequence[int]) -> str | None:
    """A column about responses that has a value on several of these rows, but not on all."""
    for name, cells in table.columns.items():
        if _PRESSES.intersection(split_words(name)):
            pressed = sum(as_key(cells[row]) not in ("", "0") for row in rows)
            if 2 < pressed < len(rows):
                return name
    return None


def unknown_scores(clues: Sequence[Evidence], rows: Sequence[int]) -> Evidence | None:
    """An accuracy column whose codes on these go rows are unknown, if no other scores them."""
    unknown = (c for c in clues if c.is_flag and c.only_for != "stop" and not all(map(c.at, rows)))
    return None if any(clue.scores_go for clue in clues) else next(unknown, None)


def _decide(
    table: Table, clues: Sequence[Evidence], rows: Sequence[int], responded: Responses, kind: str
) -> dict[int, str]:
    outcome_of = _go_outcome if kind == "go" else _stop_outcome
    patterns = list(zip(responded, *(clue.cells for clue in clues), strict=True))
    outcomes: dict[object, str] = {}
    for row in rows:
        if patterns[row] not in outcomes:
            said = [
                meaning for meaning in _said(clues, row) if meaning.kind in (None, "nogo", kind)
            ]
            outcome = outcome_of({m.result for m in said if m.result}, responded[row])
            if outcome is None:
                raise Unsure(f"line {table.lines[row]} has two outcomes ({_quote(clues, row)})")
            outcomes[patterns[row]] = outcome
    return {row: outcomes[patterns[row]] for row in rows}


def _unswap(
    clue: Evidence,
    clues: Sequence[Evidence],
    rows: Sequence[int],
    responded: Responses,
    notes: list[str],
) -> Evidence:
    """A flag that calls nearly every response wrong, beside labels that were scored as go."""
    scored = [c for c in clues if c.says("stop") and c.says("correct", "wrong") and not c.is_flag]
    if not clue.is_flag or not scored or any(_results(scored, row, "wrong") for row in rows):
        return clue
    answered = [row for row in rows if responded[row]]
    wrong = sum(_results([clue], row, "wrong") for row in answered)
    if wrong < max(20, 0.9 * len(answered)):
        return clue
    notes.append(
        f"{clue.column} calls {wrong} of {len(answered)} go responses wrong, though the labels do "
        "not. The buttons were taken to be swapped, and the column was read in reverse."
    )
    right, error = Meaning(result="correct"), Meaning(result="wrong")
    reverse: dict[Meaning | None, Meaning] = {right: error, error: right}
    return replace(clue, meanings={cell: reverse.get(m, m) for cell, m in clue.meanings.items()})


def _tells_stopping(clue: Evidence, rows: Sequence[int], responded: Responses) -> bool:
    """On stop trials, "correct" may mean that the response was withheld or its button right."""
    if clue.only_for or clue.says("stop", "nogo") or not clue.says("correct", "wrong"):
        return clue.only_for != "go"
    results = [(clue.at(row) or Meaning()).result for row in rows]
    responses = [responded[row] for row in rows]
    if None in responses:
        return not clue.is_about_buttons and None not in results
    if not {"correct", "withheld"} & set(results):
        return False
    # Times may be missing for some failed stops, but no success has one.
    return not any(r == "correct" and answer for r, answer in zip(results, responses, strict=True))


def _go_outcome(results: set[str], responded: bool | None) -> str | None:
    if "other" in results:
        return "go_other"
    if results & {"withheld", "missed"}:
        return "go_omission"
    is_correct = bool(results & {"correct", "hit"})
    if responded is False and ("wrong" in results or "unusable" in results or not is_correct):
        return "go_omission"
    if "wrong" in results:
        return None if is_correct else "go_error"
    return "go_other" if "unusable" in results else "go"


def _stop_outcome(results: set[str], responded: bool | None) -> str | None:
    if results & {"other", "unusable"}:
        return "stop_other"
    stopped, failed = results & {"correct", "withheld"}, results & {"wrong", "responded"}
    if stopped and failed:
        return None
    if stopped or failed:
        return "stop_success" if stopped else "stop_error"
    return _BY_RESPONSE[responded]
