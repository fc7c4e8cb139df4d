"""Rules for go errors, from the key that was pressed beside the key or side that was due."""

import re
from collections import Counter
from collections.abc import Collection

from pstop.common.arrays import Flags
from pstop.common.tables import Table, fold
from pstop.events.columns import ARROW, EXPECTED_KEY, PRESSED_KEY, as_key, is_press, named
from pstop.events.labels import FLAGS, MAX_LABELS
from pstop.events.recognition import Pool
from pstop.events.rules import Unsure, with_right_responses
from pstop.events.settings import Condition, EventsSettings

_AGREEMENT = 0.85  # of a study's responses, to show which key goes with which cue
_SIDE = re.compile(r"left|right|(?<![a-z])(up|down|middle|center|centre)(?![a-z])")
_SIDE_OF_SIGN = {"l": "left", "<": "left", "r": "right", ">": "right"}
Pair = tuple[str, str]  # a side and a key
Found = tuple[tuple[str, ...], list[Condition]]


def wrong_keys(pool: Pool, is_go: Flags, settings: EventsSettings) -> Found:
    """The columns that show go errors, and the rule for them. Both are empty if none do."""
    table, expected = pool.table, named(pool.table, EXPECTED_KEY)
    for name in expected:
        flags = {cell: FLAGS.get(as_key(cell)) for cell in set(table.columns[name]) if as_key(cell)}
        is_set = pool.rows({name: tuple(cell for cell in flags if flags[cell])})
        if None not in flags.values() and is_set.mean() > 0.7:
            # Two keys are due about equally often, so this `correct_response` is a verdict.
            pool.choices.append(f"{name} is a verdict")
            return (name,), [
                {name: tuple(sorted({"0", *(cell for cell in flags if not flags[cell])}))}
            ]
    pressed = named(table, PRESSED_KEY)
    if len(pressed) != 1 or len(expected) > 1:
        return (), []
    sides, is_about_keys = _cue_columns(table, expected)
    for due in sides:
        columns = (due, pressed[0])
        cells, counts = _count_pairs(pool, is_go, columns, sides[due])
        if len({side for side, _ in counts}) < 2 or len(cells) > MAX_LABELS:
            continue
        right, is_clear = _right_pairs(counts)
        is_scored = any(each.scores_go for each in pool.labels)
        if all(side == key for side, key in right) or (is_clear and not is_scored):
            pool.choices.append(f"keys: {sorted(pair for pair in right if pair[0] != pair[1])}")
            return columns, _conditions(
                columns, [each for each in cells if cells[each] not in right]
            )
        # Another stimulus that the keys do not follow may have nothing to do with them.
        if is_about_keys and not is_scored:
            rule = _conditions(columns, [each for each in cells if cells[each] in right])
            raise Unsure(
                f"nothing says which {pressed[0]} is right for each {due}, and under "
                f"{_AGREEMENT:.0%} of the {counts.total()} go responses agree on it",
                f"It takes {' and '.join(f'{key} for {side}' for side, key in right)}. If that is "
                "the wrong way round, exchange them. swapped_buttons allows for runs with the "
                "opposite keys.",
                outcomes=with_right_responses(settings, rule),
                swapped_buttons=settings.swapped_buttons is not False,
            )
    return (), []


def _cue_columns(table: Table, expected: list[str]) -> tuple[dict[str, dict[str, str]], bool]:
    """The side that each cell asks for, by column; and whether keys must follow those columns."""
    cues = {name: set(table.columns[name]) for name in expected or named(table, ARROW)}
    for name in () if expected else cues:
        if {"left", "right"} <= set(map(_side, cues[name])):
            return {name: {cell: _side(cell) for cell in cues[name]}}, True
    others = [name for name in cues if fold(name) != "trialtype"]
    return {name: {cell: as_key(cell) for cell in cues[name]} for name in others}, bool(expected)


def _count_pairs(
    pool: Pool, is_go: Flags, columns: Pair, sides: dict[str, str]
) -> tuple[dict[Pair, Pair], Counter[Pair]]:
    """What each pair of cells stands for on any trial, and how many go responses each pair has."""
    counted = is_go & pool.answered if pool.answered.any() else is_go
    zero_is_key = "0" in sides.values() or pool.answered.any()
    rows = zip(*(pool.table.columns[name] for name in columns), counted.tolist(), strict=True)
    cells, counts = {}, Counter[Pair]()
    for (cue, key, is_counted), count in sorted(Counter(rows).items()):
        if sides[cue] and (as_key(key) if zero_is_key else is_press(key)):
            cells[cue, key] = (sides[cue], as_key(key))
            counts[cells[cue, key]] += count if is_counted else 0
    return cells, +counts


def _side(cell: str) -> str:
    match = _SIDE.search(cell.casefold())
    return match[0] if match else _SIDE_OF_SIGN.get(as_key(cell), "")


def _right_pairs(counts: Counter[Pair]) -> tuple[list[Pair], bool]:
    """The likeliest keys for each side, and whether the responses leave no doubt of them."""
    sides, key_of = sorted({side for side, _ in counts}), dict[str, str]()
    for (side, key), _ in counts.most_common():
        if side not in key_of and key not in key_of.values():
            key_of[side] = key
    if set(key_of.values()) <= set(sides):
        return [(side, side) for side in sides], True
    per_side = Counter(side for side, _ in counts.elements())
    is_clear = sum(counts[pair] for pair in key_of.items()) >= _AGREEMENT * counts.total()
    is_clear &= all(counts[side, key_of.get(side, "")] > per_side[side] / 2 for side in sides)
    if is_clear or len(sides) > 2:
        return sorted(key_of.items()), is_clear
    # The commonest key may be the wrong one, so those in regular use are taken in their own order.
    uses = Counter(key for _, key in counts.elements())
    keys = sorted(key for key in uses if uses[key] > counts.total() / 30)
    return [(sides[number % 2], key) for number, key in enumerate(keys)], False


def _conditions(columns: Pair, cells: Collection[Pair]) -> list[Condition]:
    due, pressed = columns
    return [
        {due: (cue,), pressed: tuple(key for each, key in cells if each == cue)}
        for cue in dict(cells)
    ]
