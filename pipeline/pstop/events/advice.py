"""The message for a file that needs a mapping: what is in it, and settings to start from."""

import json
import re
from collections import Counter, defaultdict
from itertools import pairwise
from statistics import median

from pstop.common.tables import Table, is_missing, parse_number
from pstop.events.evidence import as_key, gather_clues, type_columns
from pstop.events.recognition import Responses, find_practice, find_presses, unknown_scores
from pstop.events.settings import EventsSettings
from pstop.events.times import Times, delay_columns
from pstop.events.words import read_label, split_words

_MAX_VALUES = 16
_MAX_COLUMNS = 40
_LONGEST_DELAY = 0.9  # seconds
_RULE_OF_KIND = {"filler": "ignore", "go": "any_go", "stop": "any_stop", "nogo": "any_stop"}
_OUTCOME_OF_RESULT = {
    ("any_go", "wrong"): "go_error", ("any_go", "withheld"): "go_omission",
    ("any_stop", "correct"): "stop_success", ("any_stop", "withheld"): "stop_success",
    ("any_stop", "wrong"): "stop_error", ("any_stop", "responded"): "stop_error",
}  # fmt: skip


Condition = dict[str, list[str]]
Rules = dict[str, list[Condition]]


def advise(
    table: Table, settings: EventsSettings, onsets: Times, times: Times | None, reason: str
) -> str:
    """Why a file cannot be read, its columns and values, and a mapping to edit."""
    names = list(table.columns)[:_MAX_COLUMNS]
    lines = [f"{table.path} cannot be read as it is: {reason}.", "", "Its columns and values:"]
    lines += [f"    {name[:40]}: {_describe(table.columns[name])}" for name in names]
    if not (settings.rows or settings.outcomes.keys() - {"ignore"}):
        lines += ["", "Edit this mapping, save it as a .toml file, and pass it with --config:", ""]
        lines += [f"    {line}".rstrip() for line in _draft(table, onsets, times)]
    return "\n".join(lines)


def _describe(cells: list[str]) -> str:
    counts = Counter(cells)
    numbers = [parse_number(cell) for cell in counts]
    if len(counts) > 6 and None not in numbers:
        present = [number for number in numbers if number is not None and number == number]
        return f"numbers from {min(present, default=0):g} to {max(present, default=0):g}"
    shown = [f"{cell[:40] or '(empty)'} ({n})" for cell, n in counts.most_common(_MAX_VALUES)]
    return ", ".join(shown) + (", ..." if len(counts) > _MAX_VALUES else "")


def _draft(table: Table, onsets: Times, times: Times | None) -> list[str]:
    responded = times.responded if times else [None] * len(table)
    column, rules = _draft_rules(table, responded)
    signals = _signal_labels(table.columns.get(column, []), rules, onsets)
    is_stop = {label for name in rules if "stop" in name for label in rules[name]}
    if signals and is_stop == set(signals):
        return _draft_rows(column, rules, signals)
    # Stop trials have rows of their own, so a further row for the signal is no trial.
    rules = {name: [label for label in rules[name] if label not in signals] for name in rules}
    rules = {"ignore": rules.pop("ignore", []) + signals} | rules
    unplaced = rules.pop("", [])
    conditions = {name: [{column: labels}] for name, labels in rules.items() if labels}
    if practice := find_practice(table):
        conditions = {"ignore": [dict([practice]), *conditions.pop("ignore", [])]} | conditions
    if "any_stop" in conditions:
        conditions = _draft_presses(table, conditions, responded)
    if (
        times
        and "any_go" in conditions
        and (scores := _draft_scores(table, conditions["any_go"][0], times))
    ):
        del conditions["any_go"]
        conditions |= scores
    lines = [
        *_draft_times(table, times),
        "[events.outcomes]",
        "# A draft: check every line. The first match wins. Rules may be named ignore, go,",
        "# go_error, go_omission, go_other, stop_success, stop_error and stop_other, or else",
        "# any_go and any_stop, which leave the outcome to response times and accuracy.",
        *(_toml_rule(name, *each) for name, each in conditions.items()),
        *(
            "# " + _toml_rule(name, {column: []})
            for name in ("any_go", "any_stop")
            if not conditions
        ),
    ]
    if unplaced:
        lines.append(f"# Still to place, or to ignore: {_toml_list(unplaced)}")
    return lines


def _draft_times(table: Table, times: Times | None) -> list[str]:
    lines = [] if times else ['# response_time = { column = "...", unit = "s" }']
    if not delay_columns(table):
        lines.append('# stop_signal_delay = { column = "...", unit = "ms" }')
    return ["[events]", *lines, ""] if lines else []


def _draft_presses(table: Table, conditions: Rules, responded: Responses) -> Rules:
    """Where stop trials are not timed, a column of keys may still tell their outcomes."""
    is_stop = conditions["any_stop"][0]
    rows = _rows_of(table, is_stop)
    if any(responded[row] for row in rows) or not (column := find_presses(table, rows)):
        return conditions
    no_key = {
        column: sorted({"n/a", *(c for c in table.columns[column] if as_key(c) in ("", "0"))})
    }
    first = {name: rule for name, rule in conditions.items() if not name.startswith("any")}
    first |= {"stop_success": [is_stop | no_key], "stop_error": [is_stop]}
    if is_go := conditions.get("any_go"):
        first |= {"go_omission": [is_go[0] | no_key], "any_go": is_go}
    return first


def _rows_of(table: Table, condition: Condition) -> list[int]:
    ((column, labels),) = condition.items()
    return [row for row, cell in enumerate(table.columns[column]) if cell in labels]


def _draft_scores(table: Table, is_go: Condition, times: Times) -> Rules:
    """Rules for an accuracy column of codes, whose commonest on go responses is likely "right"."""
    responded = times.responded
    rows = [row for row in _rows_of(table, is_go) if responded[row]]
    if (clue := unknown_scores(gather_clues(table), rows)) is None:
        return {}
    ((right, _),) = Counter(clue.cells[row] for row in rows).most_common(1)
    # A list of the wrong codes would miss those that only other files have.
    return {
        "go_omission": [is_go | {times.columns[0]: ["0", "n/a"]}],
        "go": [is_go | {clue.column: [right]}],
        "go_error": [is_go],
    }


def _signal_labels(cells: list[str], rules: dict[str, list[str]], onsets: Times) -> list[str]:
    """The stop labels whose rows come too soon after another trial's row to be trials."""
    is_stop = {
        label: "stop" in name for name in rules.keys() - {"", "ignore"} for label in rules[name]
    }
    rows = zip(onsets.seconds.tolist(), cells, strict=False)
    in_order = sorted((onset, cell) for onset, cell in rows if cell in is_stop and onset == onset)
    gaps = defaultdict(list)
    for (before, _), (onset, cell) in pairwise(in_order):
        gaps[cell].append(onset - before)
    return sorted(cell for cell in gaps if is_stop[cell] and median(gaps[cell]) < _LONGEST_DELAY)


def _draft_rows(column: str, rules: dict[str, list[str]], signals: list[str]) -> list[str]:
    others = rules.get("", [])
    presses = [label for label in others if re.search("resp|press|key|button", label, re.I)]
    cues = [label for name in rules if "go" in name for label in rules[name]]
    roles = {"cue": cues, "stop_signal": signals, "response": presses}
    outcomes = {name: rules[name] for name in rules if name and not name.startswith("any")}
    lines = ["[events.rows]", "# A draft: check every line."]
    lines += [_toml_rule(name, {column: labels}) for name, labels in roles.items() if labels]
    lines += ["", "[events.outcomes]"]
    lines += [_toml_rule(name, {column: labels}) for name, labels in outcomes.items()]
    if unplaced := [label for label in others if label not in presses]:
        lines.append(f"# Still to place, or to ignore: {_toml_list(unplaced)}")
    return lines


def _toml_rule(name: str, *conditions: Condition) -> str:
    def key(column: str) -> str:
        return column if re.fullmatch(r"[A-Za-z0-9_-]+", column) else json.dumps(column)

    tables = [
        "{ " + ", ".join(f"{key(column)} = {_toml_list(each[column])}" for column in each) + " }"
        for each in conditions
    ]
    return f"{name} = " + (tables[0] if len(tables) == 1 else f"[{', '.join(tables)}]")


def _toml_list(values: list[str]) -> str:
    return json.dumps(values[: 4 * _MAX_VALUES], ensure_ascii=False)


def _draft_rules(table: Table, responded: Responses) -> tuple[str, dict[str, list[str]]]:
    """The likeliest column of trial types, and its values under the likeliest rules."""
    typed = [clue for clue in gather_clues(table) if clue.says("go", "stop", "nogo")]
    worded = [clue.column for clue in typed]
    for column in [*filter(table.columns.__contains__, worded), *type_columns(table)]:
        rules = defaultdict(list)
        for label in sorted(set(table.columns[column])):
            rules[_likely_rule(label)].append(label)
        if rules.keys() - {"", "ignore"}:
            return column, rules
    for clue in (clue for clue in typed if clue.is_flag):
        kinds = {cell: meaning and meaning.kind for cell, meaning in sorted(clue.meanings.items())}
        return clue.column, {
            f"any_{kind}": [cell for cell in kinds if kinds[cell] == kind]
            for kind in ("go", "stop")
        }
    if coded := _least_answered_code(table, responded):
        column, code = coded
        others = sorted(
            cell for cell in set(table.columns[column]) - {code} if not is_missing(cell)
        )
        return column, {"any_go": others, "any_stop": [code]}
    for column in type_columns(table):
        return column, {"": sorted(set(table.columns[column]))}
    return "trial_type", {}


def _likely_rule(label: str) -> str:
    """The rule that the known words of a label point to; empty if they point to none."""
    if re.search(r"non.?critical|ignore|continue", label, re.IGNORECASE):
        return "any_go"  # the response was due in spite of any signal
    known = " ".join(word for word in split_words(label) if read_label(word))
    meaning = read_label(label) or read_label(known)
    if meaning is None or is_missing(label):
        return ""
    rule = _RULE_OF_KIND.get(meaning.kind or "", "")
    return _OUTCOME_OF_RESULT.get((rule, meaning.result or ""), rule)


def _least_answered_code(table: Table, responded: Responses) -> tuple[str, str] | None:
    """The code that best resembles stop trials: a minority, with responses on about half."""
    candidates = []
    for column, cells in table.columns.items():
        counts = Counter(cells)
        if len(counts) > 4 or None in responded:
            continue
        answers = Counter(cell for cell, answer in zip(cells, responded, strict=True) if answer)
        for code, n in counts.items():
            rate = answers[code] / n
            elsewhere = (answers.total() - answers[code]) / max(len(cells) - n, 1)
            if 0.1 < n / len(cells) < 0.5 and 0.15 < rate < 0.85 and not is_missing(code):
                is_score = bool(re.search("corr|acc|resp", column, re.IGNORECASE))
                candidates.append((elsewhere - rate - is_score, column, code))
    return max(candidates)[1:] if candidates and max(candidates)[0] > 0.1 else None
