"""What each column of an events file says about its rows."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from pstop.common.tables import Table, fold, is_missing, parse_number
from pstop.events.words import Meaning, read_label, split_words

_TYPE = "type|condition|cond|category|event|label|class|kind|signal|procedure"
_SCORE = "accuracy|acc|correctness|outcome|result|performance|status"
_AROUND = "trial|subject|response|resp|stimulus|stim|stop|go|task|sst?|name|code|is|key|target"
_TYPE_NAME = re.compile(rf"({_AROUND}|{_TYPE})*({_TYPE})({_AROUND})*|trial")
_SCORE_NAME = re.compile(rf"({_AROUND})*({_SCORE}|correct|corr)(trial|{_TYPE})*")
_OTHER_TRIAL = re.compile(r"prev|prior|last|next|lag|block|expect|cue|nminus")
_OBJECT = "(subject|stim|stimulus|target|arrow|go)?"
_EXPECTED_KEY = re.compile(
    rf"(correct|corr|expected)(response|resp|key|button|answer|ans)|{_OBJECT}cresp"
)
_ARROW = re.compile(r"(go|stim|stimulus|arrow|direction|dir|presented|trialtype)+")
_SIDE = re.compile("left|right", re.IGNORECASE)
_PRESSED_KEY = re.compile(rf"{_OBJECT}(response|resp|keys?|button|press|pressed){{1,3}}")
_FLAGS = {"1": True, "true": True, "yes": True, "y": True} | dict.fromkeys(
    ("0", "false", "no", "n"), False
)
_MAX_LABELS = 200  # a column with more distinct values than this holds no labels
_SILENT = Meaning()


@dataclass(frozen=True)
class Evidence:
    """One column's meaning on each row; None where a cell is not understood."""

    column: str
    cells: list[str]
    meanings: Mapping[str, Meaning | None]
    only_for: str | None = None  # the kind of trial that it describes, if not both
    is_flag: bool = False

    def at(self, row: int) -> Meaning | None:
        return self.meanings[self.cells[row]]

    def says(self, *values: str) -> bool:
        """Whether any cell gives one of these kinds or results."""
        return any(m and (m.kind in values or m.result in values) for m in self.meanings.values())

    @property
    def scores_go(self) -> bool:
        """Whether it tells right go responses from wrong ones."""
        said = {(m.kind, m.result) for m in self.meanings.values() if m}
        return self.only_for != "stop" and any(
            kind in (None, "go") and result in ("correct", "wrong") for kind, result in said
        )

    @property
    def names_the_event(self) -> bool:
        return fold(self.column) in ("trialtype", "eventtype", "event")

    @property
    def is_about_buttons(self) -> bool:
        """On a stop trial, such a column tells which button was pressed, not whether one was."""
        return bool(re.search("resp|key|button", fold(self.column)))


def gather_clues(table: Table) -> list[Evidence]:
    """The columns that tell the type or the outcome of trials."""
    named = [clue for name in table.columns if (clue := _read_column(table, name))]
    if not any(clue.says("go", "stop") for clue in named):
        unnamed = (_labels(table, name) for name in table.columns if _is_own_trial(name))
        named += [clue for clue in unnamed if clue and clue.says("go") and clue.says("stop")]
    if not any(clue.says("correct", "wrong") and not clue.says("stop") for clue in named):
        named += _compare_keys(table, is_scored=any(clue.scores_go for clue in named))
    return named


def type_columns(table: Table) -> list[str]:
    """The columns whose names suggest a trial type, whatever they hold."""
    return [name for name in table.columns if _TYPE_NAME.fullmatch(fold(name)[:60])]


def _is_own_trial(name: str) -> bool:
    return not _OTHER_TRIAL.search(fold(name))


def _read_column(table: Table, name: str) -> Evidence | None:
    holds_labels, flag = _read_name(name)
    if flag and (clue := _flags(table, name, flag)):
        return clue
    clue = _labels(table, name) if holds_labels else None
    if clue is None:
        return None
    speaks = any(m and m.kind != "filler" and m != _SILENT for m in clue.meanings.values())
    if speaks:
        return clue
    if clue.says("filler") and clue.names_the_event:
        # Its other labels name stimuli or phases, and leave the trial's type to other columns.
        meanings = {cell: meaning or _SILENT for cell, meaning in clue.meanings.items()}
        return Evidence(name, clue.cells, meanings)
    return None


@lru_cache(maxsize=1024)
def _read_name(name: str) -> tuple[bool, Meaning | None]:
    """Whether a column of this name may hold labels, and what a 1 in it would mean."""
    folded = fold(name)
    if len(folded) > 60 or not _is_own_trial(name) or _EXPECTED_KEY.fullmatch(folded):
        return False, None
    is_score = bool(_SCORE_NAME.fullmatch(folded))
    words = split_words(name)
    as_verdict = re.sub(r"\b(accuracy|acc|correctness)\b", "correct", " ".join(words))
    flag = read_label(as_verdict.removeprefix("subject ")) if len(folded) > 2 else None
    if flag is None and re.search(r"\.(ACC|corr)$", name) and not _names_a_filler(name):
        flag = Meaning(result="correct")  # E-Prime and PsychoPy put any object's name in front
    # A column named "response" holds button codes; one named "responded" is a flag.
    is_code = flag and flag.result == "responded" and not {"responded", "pressed"} & set(words)
    if is_code or flag == _SILENT or (flag and flag.kind == "filler"):
        flag = None
    return is_score or bool(_TYPE_NAME.fullmatch(folded)), flag


def _names_a_filler(name: str) -> bool:
    return read_label(name.rpartition(".")[0]) == Meaning("filler")


def _labels(table: Table, name: str) -> Evidence | None:
    cells = table.columns[name]
    distinct = set(cells)
    if len(distinct) > _MAX_LABELS:
        return None
    meanings = {cell: _SILENT if is_missing(cell) else read_label(cell) for cell in distinct}
    if any("go" in split_words(cell) for cell in distinct):
        # Beside "go", "no stop" is not another name for it, and may mean a failure to stop.
        meanings |= {cell: None for cell in distinct if re.fullmatch("no[nt]?stop", fold(cell))}
    kinds = {"go", "stop"}.intersection(split_words(name))
    is_score = _SCORE_NAME.fullmatch(fold(name)[:60])
    return Evidence(name, cells, meanings, kinds.pop() if len(kinds) == 1 and is_score else None)


def _flags(table: Table, name: str, when_set: Meaning) -> Evidence | None:
    """A column of 0 and 1, such as `is_stop` or `accuracy`, whose name gives their meaning."""
    cells = table.columns[name]
    distinct = {cell for cell in set(cells) if not is_missing(cell)}
    flags = {cell: _FLAGS.get(re.sub(r"[.,]0+$", "", cell.casefold())) for cell in distinct}
    if None in flags.values():
        # Further codes in an accuracy column, such as 2 or -1, leave even 0 and 1 in doubt.
        numbers = [parse_number(cell) for cell in distinct]
        is_coded = len(numbers) <= 6 and all(n is not None and n % 1 == 0 for n in numbers)
        if not (is_coded and when_set.result in ("correct", "wrong")):
            return None
        flags = dict.fromkeys(flags)
    if when_set.result is None:
        opposite = Meaning("stop" if when_set.kind == "go" else "go")
        senses, only_for = {True: when_set, False: opposite}, None
    else:
        opposites = {"correct": "wrong", "responded": "withheld"}
        if when_set.kind == "stop":
            opposites |= {"wrong": "correct", "withheld": "wrong"}
        unset = Meaning(result=opposites.get(when_set.result))
        senses, only_for = {True: Meaning(result=when_set.result), False: unset}, when_set.kind
    meanings = {cell: None if flag is None else senses[flag] for cell, flag in flags.items()}
    return Evidence(
        name, cells, dict.fromkeys(set(cells), _SILENT) | meanings, only_for, is_flag=True
    )


def _compare_keys(table: Table, *, is_scored: bool) -> list[Evidence]:
    """Accuracy from the pressed keys, beside the correct keys or the direction of the arrow."""
    pressed = _keys_in(table, _PRESSED_KEY)
    expected = _keys_in(table, _EXPECTED_KEY)
    if not expected and not is_scored:
        expected = _arrows(table)
    if len(expected) != 1:
        return []
    ((name, due),) = expected.items()
    meanings = {"": _SILENT, "same": _SILENT, "different": Meaning(result="wrong")}
    if set(due) <= {"", *_FLAGS} and sum(_FLAGS.get(key, 0) for key in due) > 0.7 * len(due):
        # Two keys are due about equally often, so this `correct_response` is a verdict.
        meanings = {key: meanings["same" if _FLAGS.get(key, True) else "different"] for key in due}
        return [Evidence(name, due, meanings, only_for="go")]
    if len(pressed) != 1 or len(set(due) - {""}) < 2:
        return []
    ((other, given),) = pressed.items()
    pairs = [pair for pair in zip(due, given, strict=True) if all(pair)]
    if set(due) <= {"", *given}:
        answer_to = {key: key for key in due}
    elif is_scored:
        return []
    else:
        answer_to = _usual_answers(pairs)
    cells = [
        "" if not key or not answer else "same" if answer_to.get(key) == answer else "different"
        for key, answer in zip(due, given, strict=True)
    ]
    return [Evidence(f"{other} against {name}", cells, meanings, only_for="go")]


def _usual_answers(pairs: list[tuple[str, str]]) -> dict[str, str]:
    """Match two sets of codes, such as left and right with 1 and 2, commonest pair first."""
    answer_to: dict[str, str] = {}
    for (key, answer), _ in Counter(pairs).most_common(_MAX_LABELS):
        if key not in answer_to and answer not in answer_to.values():
            answer_to[key] = answer
    return answer_to


def _keys_in(table: Table, pattern: re.Pattern[str]) -> dict[str, list[str]]:
    names = [name for name in table.columns if pattern.fullmatch(fold(name)[:60])]
    return {name: [as_key(cell) for cell in table.columns[name]] for name in names}


def _arrows(table: Table) -> dict[str, list[str]]:
    """The first column that gives the go cue's side."""
    for name, cells in _keys_in(table, _ARROW).items():
        sides = [found[0] if (found := _SIDE.search(cell)) else "" for cell in cells]
        if {"left", "right"} <= set(sides):
            return {name: sides}
    return {}


def as_key(cell: str) -> str:
    """A key's code without its case or decimals; empty for no key."""
    key = re.sub(r"[.,]0+$", "", cell.casefold())
    return "" if is_missing(key) or key in ("-1", "none", "null", "undefined", "[]") else key
