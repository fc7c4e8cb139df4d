"""Refusals that help: what the files hold, and a mapping that has been tried on them."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pstop.common.arrays import Flags, Floats
from pstop.common.tables import Table, is_missing, parse_number
from pstop.common.vocabulary import OUTCOMES
from pstop.errors import InputError
from pstop.events.columns import named
from pstop.events.labels import TYPE_NAME, find_labels, find_practice
from pstop.events.mapping import Mapping, work_out
from pstop.events.rules import Unsure, stacked
from pstop.events.settings import EventsSettings
from pstop.events.times import read_times
from pstop.events.words import read_label, split_words

_MAX_VALUES = 16
_MAX_COLUMNS = 40
_MAX_ROUNDS = 8
_MAX_ROWS = 20_000  # of each file, in a trial of a draft
_RULE_OF_KIND = {"filler": "ignore", "go": "any_go", "stop": "any_stop", "nogo": "any_stop"}
_OUTCOME_OF_RESULT = {
    ("any_go", "wrong"): "go_error", ("any_go", "withheld"): "go_omission",
    ("any_stop", "correct"): "stop_success", ("any_stop", "withheld"): "stop_success",
    ("any_stop", "wrong"): "stop_error", ("any_stop", "responded"): "stop_error",
}  # fmt: skip


def describe_columns(table: Table) -> list[str]:
    names = list(table.columns)[:_MAX_COLUMNS]
    return [f"{name[:40]}: {_describe(table.columns[name])}" for name in names]


def _describe(cells: list[str]) -> str:
    counts = Counter(cells)
    numbers = [parse_number(cell) for cell in counts]
    if len(counts) > 6 and None not in numbers:
        present = [number for number in numbers if number is not None and not math.isnan(number)]
        return f"numbers from {min(present, default=0):g} to {max(present, default=0):g}"
    shown = [f"{cell[:40] or '(empty)'} ({n})" for cell, n in counts.most_common(_MAX_VALUES)]
    return ", ".join(shown) + (", ..." if len(counts) > _MAX_VALUES else "")


def draft_mapping(failed: Mapping) -> list[str]:
    """The lines of a draft that reads the files, or else of the nearest, with its fault.

    Each round takes the mend that most files' faults call for, or else guesses the trial types.
    """
    tables = [t.take(range(_MAX_ROWS)) if len(t) > _MAX_ROWS else t for t in failed.tables]
    settings, most = failed.stated, 0
    remarks: list[str] = []
    nearest: list[str] = []
    for _ in range(_MAX_ROUNDS):
        tried = work_out(tables, settings)
        faults = [tried.doubt] if tried.doubt else tried.faults
        if len(tried.runs) >= most or not faults:
            nearest, most = _lines(settings, [*remarks, *_results(tried, faults)]), len(tried.runs)
        mendable = [f for f in [*tried.faults, *faults] if isinstance(f, Unsure) and f.mend]
        if mendable:
            votes = Counter(repr(fault.mend) for fault in mendable)
            best = max(mendable, key=lambda fault: votes[repr(fault.mend)])
            settings = settings.changed(**best.mend)
            remarks.append(best.remark)
        elif faults and not settings.has_trial_types:
            settings = settings.changed(**_likely_rules(tried, stacked(tables)))
        if settings == tried.stated:
            break
    return nearest


def _results(tried: Mapping, faults: Sequence[InputError]) -> Iterator[str]:
    counts = Counter(outcome for run in tried.runs for outcome in run.outcome.tolist())
    result = ", ".join(f"{counts[name]} {name}" for name in OUTCOMES if counts[name])
    yield f"On {len(tried.runs)} file(s) it gives {result or 'no trials'}."
    if tried.runs and tried.settings.stop_signal_delay is False and not tried.settings.rows:
        yield 'If a column holds delays, add stop_signal_delay = "its name".'
    if faults:
        yield f"It needs your edit: {' '.join(str(faults[0]).split())}."


def _lines(settings: EventsSettings, remarks: list[str]) -> list[str]:
    keys = settings.stated()
    lines = ["# A draft: check every line.", *(f"# {r}" for r in remarks if r), "[events]"]
    tables = {key: keys[key] for key in ("rows", "outcomes", "scores") if key in keys}
    lines += [f"{key} = {_toml(value)}" for key, value in keys.items() if key not in tables]
    for name, rules in tables.items():
        lines += ["", f"[events.{name}]"]
        lines += [f"{key} = {_toml(rule)}" for key, rule in rules.items() if rule]
    if not keys:
        lines += ["", "[events.outcomes]", '# any_go = { trial_type = "..." }']
        lines += ['# any_stop = { trial_type = "..." }']
    return lines


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        names = (key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _toml(key) for key in value)
        return "{ " + ", ".join(map("{} = {}".format, names, map(_toml, value.values()))) + " }"
    if isinstance(value, list | tuple):
        is_one_table = len(value) == 1 and isinstance(value[0], dict)
        return _toml(value[0]) if is_one_table else f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return json.dumps(value, ensure_ascii=False)


def _likely_rules(failed: Mapping, table: Table) -> dict[str, Any]:
    """Keys that tell the types of trials, from looser evidence than recognition accepts."""
    try:
        onsets, times = (
            read_times(table, failed.settings, key).seconds for key in ("onset", "response_time")
        )
    except InputError:
        onsets = times = np.full(len(table), np.nan)
    column, labels = _likely_types(table, ~np.isnan(times))
    ignored = [*failed.stated.outcomes.get("ignore", ()), *filter(None, [find_practice(table)])]
    unplaced = labels.pop("", [])[: 4 * _MAX_VALUES]
    stops = [label for name in labels if "stop" in name for label in labels[name]]
    cues = [label for name in labels if name != "ignore" for label in labels[name]]
    one_run = table.columns.get(column, [])[: len(failed.tables[0])]
    within = _within_trials(one_run, onsets, cues, stops + unplaced)
    signals = [label for label in stops if label in within]
    presses = [label for label in unplaced if label in within and np.isnan(times).all()]
    keys: dict[str, Any] = {}
    if presses or (signals and signals == stops):
        roles = {
            "cue": [c for c in cues if c not in signals],
            "stop_signal": signals or stops,
            "response": presses,
        }
        keys["rows"] = {name: {column: values} for name, values in roles.items() if values}
        labels = {name: labels[name] for name in labels if not name.startswith("any")}
        if errors := [label for label in presses if _likely_meaning(label)[1] == "wrong"]:
            labels["go_error"] = labels.get("go_error", []) + errors
    elif signals:  # stop trials have rows of their own, so a further one for the signal is no trial
        labels = {name: [c for c in labels[name] if c not in signals] for name in labels}
        ignored.append({column: signals})
    rules: dict[str, Any] = {name: [{column: values}] for name, values in labels.items() if values}
    ignored += rules.pop("ignore", [])
    rules = ({"ignore": ignored} if ignored else {}) | rules
    return keys | {"outcomes": rules}


def _within_trials(cells: list[str], onsets: Floats, cues: list[str], asked: list[str]) -> set[str]:
    """Those labels whose rows follow a cue much sooner than the next trial does."""
    lags, last, cue_labels = defaultdict(list), -math.inf, set(cues)
    for row in np.argsort(onsets[: len(cells)], kind="stable").tolist():
        lags[cells[row]].append(onsets[row] - last)
        last = onsets[row] if cells[row] in cue_labels else last
    longest = {label: 0.9 if label in cue_labels else 1.3 for label in asked}  # seconds
    return {label for label in asked if lags[label] and np.median(lags[label]) < longest[label]}


def _likely_meaning(label: str) -> tuple[str, str]:
    """The rule and the result that the known words of a label point to, or empty text."""
    if re.search(r"non.?critical|ignore|continue", label, re.IGNORECASE):
        return "any_go", ""  # the response was due in spite of any signal
    known = " ".join(word for word in split_words(label) if read_label(word))
    said = None if is_missing(label) else read_label(label) or read_label(known)
    return (_RULE_OF_KIND.get(said.kind or "", ""), said.result or "") if said else ("", "")


def _likely_types(table: Table, answered: Flags) -> tuple[str, dict[str, list[str]]]:
    """The likeliest column of trial types, and its values under the likeliest rules."""
    typed = {each.column: each for each in find_labels(table) if each.saying("go", "stop", "nogo")}
    for column in [*typed, *named(table, TYPE_NAME)]:
        if column in typed and (flags := typed[column]).is_flag:
            return column, {
                "any_go": [*flags.saying("go")],
                "any_stop": [*flags.saying("stop", "nogo")],
            }
        rules = defaultdict(list)
        for label in sorted(set(table.columns[column]))[: 4 * _MAX_VALUES]:
            meaning = _likely_meaning(label)
            rules[_OUTCOME_OF_RESULT.get(meaning, meaning[0])].append(label)
        if rules.keys() - {"", "ignore"}:
            return column, rules
    # The code that best resembles stop trials is a minority, answered less often than the rest.
    candidates = []
    for column, cells in table.columns.items():
        for code in set(cells) if len(set(cells)) <= 4 else ():
            rows = np.array(cells) == code
            if (
                0.1 < rows.mean() < 0.5
                and 0.1 < answered[rows].mean() < 0.85
                and not is_missing(code)
            ):
                is_score = bool(re.search("corr|acc|resp", column, re.IGNORECASE))
                candidates.append(
                    (answered[~rows].mean() - answered[rows].mean() - is_score, column, code)
                )
    if not candidates or max(candidates)[0] < 0.1:
        return "trial_type", {}
    _, column, code = max(candidates)
    others = sorted(cell for cell in set(table.columns[column]) - {code} if not is_missing(cell))
    return column, {"any_go": others, "any_stop": [code]}
