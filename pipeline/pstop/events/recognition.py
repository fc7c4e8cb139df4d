"""Rules for trial types and scores, from what the labels of a study's files mean."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pstop.common.arrays import Flags
from pstop.common.tables import Table, fold, is_missing
from pstop.events.columns import named
from pstop.events.labels import GO, STOP, TYPE_NAME, Labels
from pstop.events.rules import NO_TIME, Matcher, Unsure
from pstop.events.settings import Condition

Rules = dict[str, list[Condition]]
_UNTYPED = ("withheld", "missed", "unusable")  # such a label marks a trial, of whatever type
_GO_SCORES = {
    "go": ("correct", "hit"), "go_error": ("wrong",), "go_omission": ("withheld", "missed"),
    "go_other": ("unusable", "other"),
}  # fmt: skip
_STOP_SCORES = {
    "stop_success": ("correct", "withheld"), "stop_error": ("wrong", "responded"),
    "stop_other": ("unusable", "other"),
}  # fmt: skip


@dataclass(frozen=True)
class Pool:
    """The rows of a study's files, as one table."""

    table: Table
    labels: Sequence[Labels]
    answered: Flags
    choices: list[str]  # each decision that other files could have changed is added here

    def rows(self, *rule: Condition) -> Flags:
        return Matcher(self.table).rows(rule, "events")


def type_rules(pool: Pool, time_columns: Sequence[str], delay: str | None) -> Rules:
    """`ignore`, `any_go` and `any_stop`. A row that they leave out is refused with its file."""
    typed = [labels for labels in pool.labels if labels.saying("go", "stop", "nogo")]
    if not typed:
        raise Unsure("no column tells go trials from stop trials in words that pstop knows")
    untyped = {each.column: each.values(lambda said: not said.kind) for each in typed}
    rules: Rules = {"ignore": [], "go_other": [], "any_go": [], "any_stop": []}
    for each in pool.labels:
        # A NULL under `accuracy` is a missing value; under `trial_type` it is a filler.
        beside = {} if each.names_the_event or each.saying("go") else untyped
        rules["ignore"].append(beside | {each.column: each.saying("filler")})
        rules["go_other"].append({each.column: each.scoring(["go"], "other")})
        rules["any_go"].append({each.column: each.saying("go")})
        rules["any_stop"].append({each.column: each.saying("stop", "nogo")})
    is_filler = pool.rows(*rules["ignore"])
    is_go, is_stop = (pool.rows(*rules[name]) & ~is_filler for name in ("any_go", "any_stop"))
    has_trials = is_stop.any() and pool.answered[~is_filler].any()
    if (is_filler & pool.answered).sum() > 3 and not has_trials:
        raise Unsure("there are responses on rows that seem not to be trials")
    delayed = ~pool.rows({delay: NO_TIME}) if delay else np.zeros_like(is_go)
    is_nogo = pool.rows(*({each.column: each.saying("nogo")} for each in typed))
    if (is_nogo & ~delayed).sum() > is_nogo.sum() / 2 and (is_stop & ~is_nogo).any():
        raise Unsure("it has both no-go trials and stop trials. Only you can say which count")
    delays_tell = not delayed[is_go].any() and delayed[is_stop].sum() > is_stop.sum() / 2
    no_delay = {delay: NO_TIME} if delay and delays_tell else {}
    unexplained = pool.rows(untyped) & ~is_filler & ~pool.answered
    is_junk = pool.rows(*({each.column: each.saying("unusable")} for each in typed))
    blank: Condition = {
        each.column: ("n/a",) for each in pool.labels if each in typed or not each.is_flag
    }
    if codes := _type_codes(pool, is_go, is_stop, list(untyped)):
        column, go_codes, stop_codes = codes
        pool.choices.append(f"{column} types unlabelled trials")
        rules["any_go"].append(untyped | {column: go_codes})
        rules["any_stop"].append(untyped | {column: stop_codes})
        blank[column] = ("n/a",)
        unexplained &= ~is_junk & ~pool.rows(blank)
    else:
        unexplained = pool.rows(untyped) & is_junk & ~((delayed | pool.answered) & delays_tell)
        pool.choices.append(f"delays type unlabelled trials: {delays_tell}")
        results = _UNTYPED + (("correct", "wrong", "hit") if no_delay else ())
        labelled = [untyped | {each.column: each.scoring([None], *results)} for each in typed]
        rules["any_go"] += [condition | no_delay for condition in labelled]
        if no_delay:
            rules["any_stop"] += labelled
    if unexplained.sum() > max(2, len(pool.table) / 20):
        kind = "unlabelled" if codes else "unusable"
        raise Unsure(f"{unexplained.sum()} {kind} rows could be go trials, stop trials or neither")
    rules["ignore"].append(blank | no_delay | dict.fromkeys(time_columns, NO_TIME))
    return _without_empty(rules)


def _without_empty(rules: Rules) -> Rules:
    possible = {name: [each for each in rule if all(each.values())] for name, rule in rules.items()}
    return {name: rule for name, rule in possible.items() if rule}


def _type_codes(
    pool: Pool, is_go: Flags, is_stop: Flags, typed: Sequence[str]
) -> tuple[str, tuple[str, ...], tuple[str, ...]] | None:
    """A column of codes whose meaning the labelled rows reveal, and its go and stop codes."""
    for name in (name for name in named(pool.table, TYPE_NAME) if name not in typed):
        cells = np.array(pool.table.columns[name], dtype=object)
        go, stop = ({c for c in set(cells[rows]) if not is_missing(c)} for rows in (is_go, is_stop))
        # Codes such as cond004 may be kept for the unlabelled rows, and then explain nothing.
        is_complete = all(is_missing(c) or c in go or c in stop for c in set(cells[pool.answered]))
        if go and stop and go.isdisjoint(stop) and len(go | stop) <= 8 and is_complete:
            return name, tuple(sorted(go)), tuple(sorted(stop))
    return None


def score_rules(pool: Pool, is_stop: Flags, *, only_go: bool) -> Rules:
    """The values that mark each outcome."""
    rules: Rules = defaultdict(list)
    for each in pool.labels:
        senses = dict(_GO_SCORES) if each.only_for != "stop" else {}
        if not only_go and _scores_stopping(pool, each, is_stop):
            senses |= _STOP_SCORES
        for name, results in senses.items():
            values = each.scoring(STOP if "stop" in name else GO, *results)
            if not each.scoring(["stop"], "wrong", "responded"):
                # With no label for failures beside it, "SS" may just stand for "stop signal".
                values = tuple(v for v in values if v not in each.values(lambda m: m.tentative))
            rules[name].append({each.column: values})
    return _without_empty(rules)


def _scores_stopping(pool: Pool, labels: Labels, is_stop: Flags) -> bool:
    """On stop trials, "correct" may mean that the response was withheld or its button right."""
    if labels.only_for or labels.saying("stop", "nogo") or not labels.saying("correct", "wrong"):
        return labels.only_for != "go"
    right = is_stop & pool.rows({labels.column: labels.saying("correct", "withheld")})
    if pool.answered[is_stop].any():
        # Times may be missing for some failed stops, but successes have none.
        verdict = right.any() and pool.answered[right].mean() < 0.05
    else:
        is_scored = pool.rows({labels.column: labels.values(lambda said: said.result)})
        is_about_keys = re.search("resp|key|button|choice", fold(labels.column))
        # E-Prime and PsychoPy name the accuracy of a whole trial after its response.
        is_of_trial = labels.column.endswith((".ACC", ".corr")) and pool.answered.any()
        verdict = is_scored[is_stop].all() and (is_of_trial or not is_about_keys)
    pool.choices.append(f"{labels.column} scores stopping: {verdict}")
    return bool(verdict)
