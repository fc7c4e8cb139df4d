"""The message for a file that needs a mapping: what is in it, and settings to start from."""

import json
import re
from collections import Counter, defaultdict

from pstop.config.inputs import EventsSettings
from pstop.io.events_clues import gather_clues, type_columns
from pstop.io.events_recognition import Responses
from pstop.io.events_times import delay_columns
from pstop.io.events_words import read_label, split_words
from pstop.io.tables import Table, is_missing, parse_number

_MAX_VALUES = 16
_MAX_COLUMNS = 40
_RULE_OF_KIND = {"filler": "ignore", "go": "any_go", "stop": "any_stop", "nogo": "any_stop"}
_OUTCOME_OF_RESULT = {
    ("any_go", "wrong"): "go_error", ("any_go", "withheld"): "go_omission",
    ("any_stop", "correct"): "stop_success", ("any_stop", "withheld"): "stop_success",
    ("any_stop", "wrong"): "stop_error", ("any_stop", "responded"): "stop_error",
}  # fmt: skip


def advise(table: Table, settings: EventsSettings, responded: Responses, reason: str) -> str:
    """Why a file cannot be read, its columns and values, and a mapping to edit."""
    names = list(table.columns)[:_MAX_COLUMNS]
    lines = [f"{table.path} cannot be read as it is: {reason}.", "", "Its columns and values:"]
    lines += [f"    {name[:40]}: {_describe(table.columns[name])}" for name in names]
    if not (settings.rows or settings.outcomes.keys() - {"ignore"}):
        lines += ["", "Edit this mapping, save it as a .toml file, and pass it with --config:", ""]
        lines += [f"    {line}".rstrip() for line in _draft(table, responded)]
    return "\n".join(lines)


def _describe(cells: list[str]) -> str:
    counts = Counter(cells)
    numbers = [parse_number(cell) for cell in counts]
    if len(counts) > 6 and None not in numbers:
        present = [number for number in numbers if number is not None and number == number]
        return f"numbers from {min(present, default=0):g} to {max(present, default=0):g}"
    shown = [f"{cell[:40] or '(empty)'} ({n})" for cell, n in counts.most_common(_MAX_VALUES)]
    return ", ".join(shown) + (", ..." if len(counts) > _MAX_VALUES else "")


def _draft(table: Table, responded: Responses) -> list[str]:
    lines = ["[events]"]
    if None in responded:
        lines.append('# response_time = { column = "...", unit = "s" }')
    if not delay_columns(table):
        lines.append('# stop_signal_delay = { column = "...", unit = "ms" }')
    lines = [*lines, ""] if len(lines) > 1 else []
    lines += [
        "[events.outcomes]",
        "# A draft: check every line. The first match wins. Rules may be named ignore, go,",
        "# go_error, go_omission, go_other, stop_success, stop_error and stop_other, or else",
        "# any_go and any_stop, which leave the outcome to response times and accuracy.",
    ]
    column, rules = _draft_rules(table, responded)
    unplaced = rules.pop("", [])
    key = column if re.fullmatch(r"[A-Za-z0-9_-]+", column) else json.dumps(column)
    lines += [f"{name} = {{ {key} = {_toml_list(values)} }}" for name, values in rules.items()]
    lines += [f"# {name} = {{ {key} = [] }}" for name in ("any_go", "any_stop") if not rules]
    if unplaced:
        lines.append(f"# Still to place, or to ignore: {_toml_list(unplaced)}")
    return lines


def _toml_list(values: list[str]) -> str:
    return json.dumps(values[: 4 * _MAX_VALUES], ensure_ascii=False)


def _draft_rules(table: Table, responded: Responses) -> tuple[str, dict[str, list[str]]]:
    """The likeliest column of trial types, and its values under the likeliest rules."""
    worded = [clue.column for clue in gather_clues(table) if clue.says("go", "stop", "nogo")]
    for column in [*filter(table.columns.__contains__, worded), *type_columns(table)]:
        rules = defaultdict(list)
        for label in sorted(set(table.columns[column])):
            rules[_likely_rule(label)].append(label)
        if rules.keys() - {"", "ignore"}:
            return column, rules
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
