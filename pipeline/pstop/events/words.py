"""What the words in a trial label mean. The words themselves are in `words.toml`."""

import re
import tomllib
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from pathlib import Path

_WORDS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_JOINED, DERIVED, _TENTATIVE = (set(_WORDS[k].split()) for k in ("joined", "derived", "tentative"))
_SENSES, _ABBREVIATIONS = (
    {word: sense for sense, words in _WORDS[key].items() for word in words.split()}
    for key in ("senses", "abbreviations")
)
_SENSES |= {
    prefix + word: negated["sense"]
    for sense, negated in _WORDS["negations"].items()
    for word in _WORDS["senses"][sense].split()
    for prefix in negated["prefixes"].split()
}
_MAX_LABEL_LENGTH = 60
_RESULTS = ("other", "unusable", "wrong", "withheld", "missed", "correct", "hit", "responded")


@dataclass(frozen=True)
class Meaning:
    """What a label says of a trial. None stands for "it does not say"."""

    kind: str | None = None  # go, stop, nogo or filler
    result: str | None = None  # one of _RESULTS
    tentative: bool = False  # "SS" and "inhibit" may also just name the stop trials


@lru_cache(maxsize=4096)
def read_label(label: str) -> Meaning | None:
    """The meaning of a label, or None if any word in it is unknown or its words conflict.

    >>> read_label("UnuccessfulGo")
    Meaning(kind='go', result='wrong', tentative=False)
    >>> read_label("signal-respond").result, read_label("stop_noncritical")
    ('responded', None)
    """
    words = split_words(label)
    if not words or len(label) > _MAX_LABEL_LENGTH:
        return None
    whole = "".join(words).removesuffix("trial") or "trial"
    if whole in _ABBREVIATIONS:
        senses = set(_ABBREVIATIONS[whole].split())
    else:
        senses = {sense for word in words for sense in _senses(word)}
        if "unknown" in senses and (glued := _segment(whole)):
            senses = set(glued)
    if "feedback" in words and senses.isdisjoint(("go", "stop", "nogo")):
        return Meaning("filler")  # the rest of such a label describes the trial before
    meaning = _combine(senses - {"neutral"})
    if meaning and whole in _TENTATIVE:
        return Meaning(meaning.kind, meaning.result, tentative=True)
    return meaning


def split_words(text: str) -> list[str]:
    """The lower-case words of a name, each negation joined to the word that it negates."""
    words: list[str] = []
    for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+", text):
        if words and words[-1] in _JOINED:
            words[-1] += word.lower()
        else:
            words.append(word.lower())
    return words


@lru_cache(maxsize=4096)
def _senses(word: str) -> tuple[str, ...]:
    return _segment(word) or _misspelt(word) or ("unknown",)


@lru_cache(maxsize=4096)
def _segment(text: str) -> tuple[str, ...]:
    """The senses of known words written without spaces, longest word first."""
    if text in _SENSES:
        return (_SENSES[text],)
    for cut in range(len(text) - 2, 1, -1):
        if text[:cut] in _SENSES and (rest := _segment(text[cut:])):
            return (_SENSES[text[:cut]], *rest)
    return ()


def _misspelt(word: str) -> tuple[str, ...]:
    """The sense of the closest known word, unless one with another sense is nearly as close."""
    for kind in ("stop", "go"):
        rest = word.removeprefix(kind).removesuffix(kind)
        if rest != word and (senses := _misspelt(rest)):
            return (kind, *senses)
    if len(word) < 5:
        return ()
    matcher = SequenceMatcher(b=word)
    scores = []
    for known in _SENSES:
        matcher.set_seq1(known)
        if len(known) >= 5 and matcher.quick_ratio() > 0.8:
            scores.append((matcher.ratio(), known))
    best, closest = max(scores, default=(0, ""))
    rival = max((score for score, known in scores if _SENSES[known] != _SENSES[closest]), default=0)
    # A slip seldom hits the first letter, while a prefix often changes the meaning.
    is_clear = best >= 0.85 and best - rival > 0.04 and closest[0] == word[0]
    return (_SENSES[closest],) if is_clear else ()


def _combine(senses: set[str]) -> Meaning | None:
    if "filler" in senses:
        return Meaning("filler") if senses <= {"filler", "unknown"} else None
    if "unknown" in senses or {"correct", "wrong"} <= senses:
        return None
    if "inhibited" in senses:
        senses = senses | {"stop"} | (set() if "wrong" in senses else {"withheld"})
    if "uninhibited" in senses:
        senses = senses | {"stop", "wrong"}
    if "late" in senses:
        # "Correct late go" is an outcome, but "late stop" is a long delay.
        if "go" not in senses or not senses & {"correct", "wrong"}:
            return None
        senses = senses if "wrong" in senses else senses | {"unusable"}
    kinds = senses & {"go", "stop", "nogo"}
    if len(kinds) > 1:
        return None
    if kinds <= {"go"} and senses & {"withheld", "missed"}:
        senses = senses - {"wrong"}  # an "omission error" is an omission
    return Meaning(next(iter(kinds), None), next((r for r in _RESULTS if r in senses), None))
