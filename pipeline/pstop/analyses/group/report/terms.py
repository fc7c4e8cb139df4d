"""The terms of the group design, in plain words and with the groups' labels."""

from dataclasses import dataclass
from itertools import permutations

from pstop.analyses.group.summary import GroupSummary
from pstop.common.vocabulary import as_label
from pstop.report.groups import group_label


@dataclass(frozen=True)
class TermWords:
    """`positive` and `negative` complete "The effect was"."""

    kind: str
    title: str
    positive: str
    negative: str
    covariate: str | None = None

    def direction(self, sign: float) -> str:
        return self.positive if sign > 0 else self.negative


def term_words(summary: GroupSummary, term: str) -> TermWords:
    """Also for a term that only the regions were tested on."""
    tested = next((test for test in summary.tests if test.term == term), None)
    description = tested.description if tested else ""
    if term == "mean":
        return TermWords("mean", "mean", "above zero", "below zero")
    if pair := _compared(summary.levels, term, description):
        first, second = map(group_label, pair)
        higher, lower = (f"{word} in {first} than in {second}" for word in ("higher", "lower"))
        kind = "group" if term == "group" else "pair"
        return TermWords(kind, f"{first} minus {second}", higher, lower)
    if term == "group":
        return _unsigned("group", "any group difference", "different among the groups")
    for name in summary.interactions:
        if term == as_label(f"group by {name}"):
            return _interaction(name, summary.levels, description)
    return _covariate(term, description)


def _compared(levels: tuple[str, ...], term: str, description: str) -> tuple[str, ...] | None:
    if term == "group":
        return levels if len(levels) == 2 else None
    for pair in permutations(levels, 2):
        meaning = " minus ".join(pair)
        if meaning == description or (not description and as_label(meaning) == term):
            return pair
    return None


def _interaction(name: str, levels: tuple[str, ...], description: str) -> TermWords:
    title = f"group by {name}"
    if len(levels) > 2 or not description.endswith(f"the slope per unit of {name}"):
        return _unsigned("interaction", title, f"related to {name} differently by group", name)
    first, second = map(group_label, levels)
    more, less = (
        f"more {word} related to {name} in {first} than in {second}"
        for word in ("positively", "negatively")
    )
    return TermWords("interaction", title, more, less, name)


def _covariate(name: str, description: str) -> TermWords:
    title = f"effect of {name}"
    if description.startswith("the slope per unit"):
        more, less = (f"{word} related to {name}" for word in ("positively", "negatively"))
        return TermWords("covariate", title, more, less, name)
    if description.startswith(f"{name}: "):
        values = description.removeprefix(f"{name}: ").partition(", with groups")[0]
        values = values.replace(" minus ", " than for ")
        higher, lower = (f"{word} for {name} {values}" for word in ("higher", "lower"))
        return TermWords("covariate", title, higher, lower)
    return _unsigned("covariate", title, f"related to {name}")


def _unsigned(kind: str, title: str, words: str, covariate: str | None = None) -> TermWords:
    return TermWords(kind, title, words, words, covariate)
