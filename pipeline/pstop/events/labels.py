"""The columns that tell the type or the outcome of trials, and what their cells mean."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from pstop.common.tables import Table, fold, is_missing, parse_number
from pstop.events.columns import EXPECTED_KEY, as_key, named
from pstop.events.words import Meaning, read_label, split_words

_TYPE = "type|condition|cond|category|event|label|class|kind|signal|procedure"
_SCORE = "accuracy|acc|correctness|outcome|result|performance|status"
_AROUND = "trial|subject|response|resp|stimulus|stim|stop|go|task|sst?|name|code|is|key|target"
TYPE_NAME = rf"({_AROUND}|{_TYPE})*({_TYPE})({_AROUND})*|trial"
_SCORE_NAME = rf"({_AROUND})*({_SCORE}|correct|corr)(trial|{_TYPE})*"
_OTHER_TRIAL = re.compile(r"prev|prior|last|next|lag|block|expect|cue|nminus")
_PRACTICE = re.compile(r"(is_?)?(prac|practi[cs]e|training)[ _-]?(trial|block|proc)?s?\d*", re.I)
FLAGS = dict.fromkeys(("1", "true", "yes", "y"), True) | dict.fromkeys(
    ("0", "false", "no", "n"), False
)
MAX_LABELS = 200  # a column with more distinct values than this holds no labels
GO, STOP = (None, "go"), (None, "stop", "nogo")  # the kinds that a label may state, on each
_SILENT = Meaning()


@dataclass(frozen=True)
class Labels:
    """The meaning of each value in a column; None for a value that is not understood."""

    column: str
    meanings: Mapping[str, Meaning | None]
    only_for: str | None = None  # the kind of trial that it describes, if not both
    is_flag: bool = False

    def values(self, test: Callable[[Meaning], object]) -> tuple[str, ...]:
        return tuple(sorted(cell for cell, said in self.meanings.items() if said and test(said)))

    def scoring(self, kinds: Collection[str | None], *results: str) -> tuple[str, ...]:
        """The values that give one of these results on one of these kinds of trial."""
        return self.values(lambda said: said.kind in kinds and said.result in results)

    def saying(self, *senses: str) -> tuple[str, ...]:
        """The values that give one of these kinds or results."""
        return self.values(lambda said: said.kind in senses or said.result in senses)

    @property
    def scores_go(self) -> bool:
        """Whether it tells right go responses from wrong ones."""
        return self.only_for != "stop" and bool(self.scoring(GO, "correct", "wrong"))

    @property
    def names_the_event(self) -> bool:
        return fold(self.column) in ("trialtype", "eventtype", "event")


def find_labels(table: Table) -> list[Labels]:
    own = [name for name in table.columns if not _OTHER_TRIAL.search(fold(name))]
    keys = named(table, EXPECTED_KEY)
    found = [labels for name in own if name not in keys and (labels := _read_column(table, name))]
    if not any(labels.saying("go", "stop") for labels in found):
        unnamed = filter(None, (_read_words(table, name) for name in own))
        found += [each for each in unnamed if each.saying("go") and each.saying("stop", "nogo")]
    return found


def find_practice(table: Table) -> dict[str, list[str]]:
    """A condition for the rows that a column marks as practice; empty if there are none."""
    for name, cells in table.columns.items():
        distinct = set(cells)
        if _PRACTICE.fullmatch(name):
            marks = [cell for cell in distinct if FLAGS.get(as_key(cell))]
        else:
            marks = list(filter(_PRACTICE.fullmatch, distinct))
        if 0 < len(marks) < len(distinct):
            return {name: sorted(marks)}
    return {}


def _read_column(table: Table, name: str) -> Labels | None:
    if len(name) > 60:
        return None
    if (when_set := _meaning_of_name(name)) and (flags := _read_flags(table, name, when_set)):
        return flags
    holds_words = re.fullmatch(_SCORE_NAME, fold(name)) or re.fullmatch(TYPE_NAME, fold(name))
    labels = _read_words(table, name) if holds_words else None
    if labels is None or labels.values(lambda m: m.kind != "filler" and m != _SILENT):
        return labels
    if labels.saying("filler") and labels.names_the_event:
        # Its other labels name stimuli or phases, and leave the trial's type to other columns.
        return Labels(name, {cell: said or _SILENT for cell, said in labels.meanings.items()})
    return None


def _meaning_of_name(name: str) -> Meaning | None:
    """What a 1 would mean in a column of this name."""
    words = split_words(name)
    as_verdict = re.sub(r"(accuracy|acc|correctness)\b", " correct", " ".join(words))
    said = read_label(as_verdict.removeprefix("subject ")) if len(fold(name)) > 2 else None
    owner, _, attribute = name.rpartition(".")  # as E-Prime and PsychoPy name their columns
    if said is None and attribute in ("ACC", "corr") and read_label(owner) != Meaning("filler"):
        return Meaning(result="correct")
    if said is None or said == _SILENT or said.kind == "filler":
        return None
    # A column named "response" holds button codes; one named "responded" is a flag.
    is_code = said.result == "responded" and {"responded", "pressed"}.isdisjoint(words)
    return None if is_code else said


def _read_words(table: Table, name: str) -> Labels | None:
    distinct = set(table.columns[name])
    if len(distinct) > MAX_LABELS:
        return None
    meanings = {cell: _SILENT if is_missing(cell) else read_label(cell) for cell in distinct}
    if any("go" in split_words(cell) for cell in distinct):
        # Beside "go", "no stop" is not another name for it, and may mean a failure to stop.
        meanings |= {cell: None for cell in distinct if re.fullmatch("no[nt]?stop", fold(cell))}
    kinds = {"go", "stop"}.intersection(split_words(name))
    is_score = re.fullmatch(_SCORE_NAME, fold(name)[:60])
    return Labels(name, meanings, kinds.pop() if len(kinds) == 1 and is_score else None)


def _read_flags(table: Table, name: str, when_set: Meaning) -> Labels | None:
    """A column of 0 and 1, such as `is_stop` or `accuracy`, whose name gives their meaning."""
    counts = Counter(table.columns[name])
    flags = {cell: FLAGS.get(as_key(cell)) for cell in counts if not is_missing(cell)}
    if sum(counts[cell] for cell in flags if flags[cell] is None) > counts.total() / 50:
        # Further codes in an accuracy column, such as 2 or -1, leave even 0 and 1 in doubt.
        numbers = [parse_number(cell) for cell in flags]
        is_coded = len(numbers) <= 6 and all(n is not None and n % 1 == 0 for n in numbers)
        if not (is_coded and when_set.result in ("correct", "wrong")):
            return None
        flags = dict.fromkeys(flags)
    if when_set.result is None:
        opposite = Meaning("stop" if when_set.kind == "go" else "go")
        senses, only_for = {True: when_set, False: opposite}, None
    else:
        only_for = "stop" if when_set.kind == "nogo" else when_set.kind
        opposites = {"correct": "wrong", "responded": "withheld"}
        if only_for == "stop":
            opposites |= {"wrong": "correct", "withheld": "wrong"}
        unset = Meaning(result=opposites.get(when_set.result))
        senses = {True: Meaning(result=when_set.result), False: unset}
    meanings = {cell: None if flag is None else senses[flag] for cell, flag in flags.items()}
    return Labels(name, dict.fromkeys(counts, _SILENT) | meanings, only_for, is_flag=True)
