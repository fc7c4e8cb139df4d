"""Comparing scans with one another: copies, and heads that lie elsewhere than the rest."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations
from typing import TypeVar

import numpy as np

from pstop.common.arrays import Floats
from pstop.study.summaries import Exclusion, ScanMarks

Key = TypeVar("Key", bound=Hashable)

_BAND = 4  # hexadecimal digits. A copy shares at least one whole band with its original.
_MAX_DIFFERING = 0.125  # of the bits; unrelated scans differ in 0.5, with an SD of 0.04
_MIN_SHORTFALL, _MIN_SDS = 0.07, 5  # a shift of 10 mm takes about 0.08 of a brain out of place
_MIN_LANDMARKS = 50


def judge_runs(marks: Mapping[str, ScanMarks]) -> list[Exclusion]:
    """The runs of one visit, by label, that are to be left out."""
    found = {
        run: Exclusion(run=run, reason=_misplaced(share, "runs"), fault="overlap")
        for run, share in poor_overlap(marks).items()
    }
    for run, other in copies(marks).items():
        reason = f"its data are a copy of run {other}'s, or the reverse"
        found[run] = Exclusion(run=run, reason=reason, fault="copy")
    return list(found.values())


def judge_visits(marks: Mapping[str, Mapping[str, ScanMarks]]) -> dict[str, Exclusion]:
    """The visits to leave out, from the marks of each one's runs. A fit pools its runs."""
    scans = {(name, run): each for name, runs in marks.items() for run, each in runs.items()}
    found: dict[str, Exclusion] = {}
    for (name, run), (other, other_run) in copies(scans).items():
        reason = (
            f"the data of run {run} are a copy of run {other_run} of {other}, or the reverse; "
            "restore the file, or list the copy under exclude.runs"
        )
        found.setdefault(name, Exclusion(reason=reason, fault="copy"))
    # Of two people, nothing tells who is out of place.
    misplaced = poor_overlap(scans) if len(marks) > 2 else {}
    for (name, run), share in misplaced.items():
        reason = f"run {run} has {_misplaced(share, 'participants')}"
        faulty = [label for label in marks[name] if (name, label) in misplaced]
        if len(faulty) < len(marks[name]):
            reason += f", or list run {' and '.join(faulty)} under exclude.runs to keep the rest"
        found.setdefault(name, Exclusion(reason=reason, fault="overlap"))
    return found


def _misplaced(share: float, others: str) -> str:
    return f"poor overlap with the other {others} ({share:.0%} of the head); check its registration"


def copies(marks: Mapping[Key, ScanMarks]) -> dict[Key, Key]:
    """For each scan that has a twin, one such twin. Not all pairs need comparing."""
    alike = defaultdict(list)
    for key, each in marks.items():
        for start in range(0, len(each.signature), _BAND):
            alike[start, each.signature[start : start + _BAND]].append(key)
    twins: dict[Key, Key] = {}
    for keys in alike.values():
        for first, second in combinations(keys, 2):
            ours, theirs = marks[first].signature, marks[second].signature
            if (int(ours, 16) ^ int(theirs, 16)).bit_count() <= _MAX_DIFFERING * 4 * len(ours):
                twins.setdefault(first, second)
                twins.setdefault(second, first)
    return {key: twins[key] for key in marks if key in twins}


def poor_overlap(marks: Mapping[Key, ScanMarks]) -> dict[Key, float]:
    """The scans whose overlap with the usual head is far below that of the rest, and that overlap.

    It is a share of the smaller of the two, so a small or a large field of view costs nothing.
    """
    keys = [key for key, each in marks.items() if each.extent]
    if len(keys) < 3 or len({len(marks[key].extent) for key in keys}) > 1:
        return {}
    shares = _overlaps([marks[key].extent for key in keys])
    usual = np.median(shares)
    limit = usual - max(_MIN_SHORTFALL, _MIN_SDS * 1.4826 * np.median(np.abs(shares - usual)))
    return {key: float(share) for key, share in zip(keys, shares, strict=True) if share < limit}


def _overlaps(extents: Sequence[str]) -> Floats:
    packed = np.array([np.frombuffer(bytes.fromhex(each), np.uint8) for each in extents])
    votes = sum(np.unpackbits(row).astype(np.int32) for row in packed)
    usual = np.packbits(2 * votes > len(packed))
    smaller = np.minimum(np.bitwise_count(packed).sum(axis=1), np.bitwise_count(usual).sum())
    shared = np.bitwise_count(packed & usual).sum(axis=1)
    return np.where(smaller >= _MIN_LANDMARKS, shared / np.maximum(smaller, 1), 1)
