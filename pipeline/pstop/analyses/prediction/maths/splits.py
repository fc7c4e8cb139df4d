"""Folds, shuffles and resamples that keep each block, such as a family, whole.

`blocks` numbers each participant's block, or is None where participants are independent.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedGroupKFold, train_test_split

from pstop.analyses.prediction.maths.data import Rows
from pstop.common.arrays import Flags


def folds(
    is_case: Flags, blocks: Rows | None, n_folds: int, repeats: int, seed: int
) -> Iterator[tuple[Rows, Rows]]:
    """The training and test rows of each fold, with cases spread as evenly as may be."""
    if blocks is None:
        splitter = RepeatedStratifiedKFold(n_splits=n_folds, n_repeats=repeats, random_state=seed)
        yield from splitter.split(is_case, is_case)
        return
    rng = np.random.default_rng(seed)
    for _ in range(repeats):
        renumbered = rng.permutation(blocks.max() + 1)[blocks]  # ties are settled in this order
        yield from StratifiedGroupKFold(n_folds).split(is_case, is_case, renumbered)


def halves(is_case: Flags, blocks: Rows | None, seed: int) -> tuple[Rows, Rows]:
    if blocks is not None:
        return next(folds(is_case, blocks, 2, 1, seed))
    everyone = np.arange(len(is_case))
    first, second = train_test_split(everyone, test_size=0.5, stratify=is_case, random_state=seed)
    return np.sort(first), np.sort(second)


def shuffled(rows: Rows, blocks: Rows | None, rng: np.random.Generator) -> Rows:
    """Blocks of one size change places, and so do the members of each."""
    if blocks is None:
        return rng.permutation(rows)
    order = np.arange(len(rows))
    for members in alike_blocks(np.zeros(len(rows), bool), blocks[rows]):
        order[members] = rng.permuted(rng.permutation(members), axis=1)
    return rows[order]


def alike_blocks(is_case: Flags, blocks: Rows | None) -> list[Rows]:
    """(blocks, members) for each pattern of outcomes in a block, with cases first."""
    if blocks is None:
        return [np.flatnonzero(who)[:, None] for who in (is_case, ~is_case)]
    order = np.lexsort((~is_case, blocks))
    patterns = defaultdict(list)
    for members in np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1):
        patterns[is_case[members].tobytes()].append(members)
    return [np.array(members) for members in patterns.values()]


def fewest_blocks(is_case: Flags, blocks: Rows | None) -> int:
    """The number of blocks with a case, or with a control, whichever is smaller."""
    numbers = np.arange(len(is_case)) if blocks is None else blocks
    return min(len(np.unique(numbers[who])) for who in (is_case, ~is_case))
