"""Refusals that help: what the files hold, and a mapping that has been tried on them."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from pstop.common.arrays import Flags, Floats
from pstop.common.tables import Table, is_missing, parse_number
from pstop.common.vocabulary import OUTCOMES
from pstop.errors import InputError
from pstop.events.columns import as_key, is_press, named
from pstop.events.labels import TYPE_NAME, find_labels, find_practice
from pstop.events.mapping import Mapping, read_each, work_out
from pstop.events.recognition import Pool, find_keys
from pstop.events.rules import NO_TIME, narrowed, stacked
from pstop.events.times import read_times
from pstop.events.trials import Trials, find_trials
from pstop.events.verify import find_presses, find_repeated, find_score_codes
from pstop.events.words import read_label, split_words

_MAX_VALUES = 16
_MAX_COLUMNS = 40
_MAX_ROWS = 20_000  # of each file, in a trial of a draft
_RULE_OF_KIND = {"filler": "ignore", "go": "any_go", "stop": "any_stop", "nogo": "any_stop"}
_OUTCOME_OF_RESULT = {
    ("any_go", "wrong"): "go_error", ("any_go", "withheld"): "go_omission",
    ("any_stop", "correct"): "stop_success", ("any_stop", "withheld"): "stop_success",
    ("any_stop", "wrong"): "stop_error", ("any_stop", "responded"): "stop_error",
}  # fmt: skip

Draft = tuple[dict[str, Any], str]  # keys of [events], and a remark on them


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
    """The lines of the first draft that reads the files, or else of the nearest, with its fault."""
    tables = [t.take(range(_MAX_ROWS)) if len(t) > _MAX_ROWS else t for t in failed.tables]
    nearest, most = [], -1.0
    for base in _bases(failed, stacked(tables)):
        start = work_out(tables, failed.stated.changed(**base))
        for fix, remark in [({}, ""), *_fixes(start)]:
            tried = work_out(tables, start.stated.changed(**fix)) if fix else start
            counts = Counter(outcome for run in tried.runs for outcome in run.outcome.tolist())
            result = ", ".join(f"{counts[name]} {name}" for name in OUTCOMES if counts[name])
            remarks = [remark, f"On {len(tried.runs)} file(s) it gives {result or 'no trials'}."]
            keys = failed.stated.stated() | base | fix
            if tried.runs and tried.settings.stop_signal_delay is False and not keys.get("rows"):
                remarks.append('If a column holds delays, add stop_signal_delay = "its name".')
            if not (fault := tried.doubt or next(iter(tried.faults), None)):
                return _lines(keys, remarks)
            if (merit := len(tried.runs) + (0 if fix else 0.5)) >= most:
                nearest, most = _lines(keys, [*remarks, f"It needs your edit: {fault}."]), merit
    return nearest


def _lines(keys: dict[str, Any], remarks: list[str]) -> list[str]:
    lines = ["# A draft: check every line.", *(f"# {r}" for r in remarks if r), "[events]"]
    tables = {key: keys[key] for key in ("rows", "outcomes", "scores") if key in keys}
    lines += [f"{key} = {_toml(value)}" for key, value in keys.items() if key not in tables]
    for name, rules in tables.items():
        lines += ["", f"[events.{name}]"]
        lines += [f"{key} = {_toml(rule)}" for key, rule in rules.items() if rule]
        if not rules:
            lines += ['# any_go = { trial_type = "..." }', '# any_stop = { trial_type = "..." }']
    return lines


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        names = (key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _toml(key) for key in value)
        return "{ " + ", ".join(map("{} = {}".format, names, map(_toml, value.values()))) + " }"
    if isinstance(value, list | tuple):
        is_one_table = len(value) == 1 and isinstance(value[0], dict)
        return _toml(value[0]) if is_one_table else f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)


def _bases(failed: Mapping, table: Table) -> Iterator[dict[str, Any]]:
    """Ways to tell the types of trials."""
    yield {}
    if failed.stated.has_trial_types:
        return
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
    if rules or not keys:
        keys["outcomes"] = rules
    yield keys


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


def _fixes(mapping: Mapping) -> Iterator[Draft]:
    """Changes that might mend a mapping whose trial types are right."""
    settings = mapping.settings
    runs, _ = read_each(lambda table: find_trials(table, settings), mapping.tables)
    if not runs:
        return
    if np.diff(runs[0].onset).min(initial=math.inf) > 100:
        yield (
            {"onset": [{"column": each.column, "unit": "ms"} for each in settings.onset or ()]},
            "",
        )
    times = np.concatenate([run.response_time.seconds for run in runs])
    is_stop = np.concatenate([run.is_stop for run in runs])
    pool = Pool(stacked([run.answers for run in runs]), mapping.labels, ~np.isnan(times), [])
    yield from _stop_fixes(mapping, pool, runs[0], times, is_stop)
    yield {"swapped_buttons": True}, "With swapped_buttons = false, go and go_error change places."
    yield from _go_fixes(mapping, pool, runs[0], is_stop)


def _stop_fixes(
    mapping: Mapping, pool: Pool, run: Trials, times: Floats, is_stop: Flags
) -> Iterator[Draft]:
    table, timed = pool.table, run.response_time.columns
    same = find_repeated(times[is_stop])
    if same.size and np.ptp(same):
        yield {"response_deadline": math.floor(same[0] * 100) / 100}, ""
    elif same.size:
        row = int((times == same[0]).argmax())
        codes = [parse_number(table.columns[name][row]) or 0 for name in timed]
        codes = [int(code) if code % 1 == 0 else code for code in codes if code > 0]
        yield {"no_response": [*mapping.settings.no_response, *codes]}, ""
    rules = mapping.settings.stated().get("outcomes", {})
    stops = rules.pop("any_stop", ())
    for column in find_presses(table, is_stop & np.isnan(times)):
        distinct = set(table.columns[column])
        if len(distinct) > 6:
            yield {"response_time": [*timed, column]}, ""
        no_key = {column: sorted({"n/a", *(cell for cell in distinct if not is_press(cell))})}
        outcomes = rules | {"stop_success": narrowed(stops, no_key), "stop_error": stops}
        if not timed and "any_go" in rules:
            first = {
                "ignore": rules.get("ignore", ()),
                "go_omission": narrowed(rules["any_go"], no_key),
            }
            outcomes = first | outcomes
        yield {"outcomes": outcomes}, ""


def _go_fixes(mapping: Mapping, pool: Pool, run: Trials, is_stop: Flags) -> Iterator[Draft]:
    """Rules that list the right responses: a list of wrong ones would miss those of other files."""
    rules = mapping.settings.stated().get("outcomes", {})
    go, answered = rules.pop("any_go", ()), pool.answered & ~is_stop
    if unanswered := dict.fromkeys(run.response_time.columns, NO_TIME):
        rules["go_omission"] = [*rules.get("go_omission", ()), *narrowed(go, unanswered)]
    if column := find_score_codes(pool.table, pool.labels, answered):
        ((right, _),) = Counter(
            np.array(pool.table.columns[column])[answered].tolist()
        ).most_common(1)
        yield {"outcomes": rules | {"go": narrowed(go, {column: [right]}), "go_error": go}}, ""
    elif not any(each.scores_go for each in pool.labels) and (keys := find_keys(pool, ~is_stop)):
        # The commonest key may be the wrong one, so the draft takes them in their own order.
        usual = keys.usual()
        key_of = dict(zip(usual, sorted(usual.values(), key=as_key), strict=True))
        right = [
            each for pair in keys.conditions(key_of, right=True) for each in narrowed(go, pair)
        ]
        pairs = " and ".join(f"{key} for {side}" for side, key in key_of.items())
        yield (
            {"outcomes": rules | {"go": right, "go_error": go}},
            (
                f"It takes {pairs}. If that is the wrong way round, exchange them. If it differs "
                "between people, add swapped_buttons = true."
            ),
        )
