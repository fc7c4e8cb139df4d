"""A random forest of scikit-learn's trees, with out-of-bag permutation importance.

RandomForestClassifier has no out-of-bag importance, and with under a few hundred participants it
spends nine tenths of its time validating and cloning. Here one tree object is refitted on each
bootstrap sample and used at once. It is a regression tree because, on a 0/1 outcome, variance is
half the Gini impurity: the splits are the same, without the cost of encoding class labels.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

from pstop.analyses.prediction.maths.data import Rows
from pstop.common.arrays import Floats


@dataclass(frozen=True)
class Forest:
    """What a forest said, as shares of its trees' votes for a case."""

    new: Floats  # for each new participant
    out_of_bag: Floats  # for each training participant, from the trees that never saw them
    importance: Floats  # for each variable, the out-of-bag accuracy lost by shuffling it


@dataclass(frozen=True)
class Selection:
    """The importance of every variable, which were kept, and the forest on those."""

    importance: Floats
    kept: NDArray[np.bool_]
    forest: Forest  # on all variables where none was kept


def select_and_grow(
    x: Floats,
    is_case: NDArray[np.bool_],
    new: Floats,
    n_trees: int,
    seed: int,
    blocks: Rows | None = None,
) -> Selection:
    """Grow a forest on all columns of `x`, and another on the columns that prove important."""
    forest = grow_forest(x, is_case, new, n_trees, seed, blocks)
    importance = forest.importance
    kept = is_important(importance)
    if kept.any() and not kept.all():
        forest = grow_forest(
            x[:, kept], is_case, new[:, kept], n_trees, seed, blocks, importance=False
        )
    return Selection(importance, kept, forest)


def is_important(importance: Floats) -> NDArray[np.bool_]:
    """Useless variables scatter around zero, so the most negative one shows how far chance goes."""
    return np.asarray(importance > -importance.min(initial=0))


def grow_forest(
    x: Floats,
    is_case: NDArray[np.bool_],
    new: Floats,
    n_trees: int,
    seed: int,
    blocks: Rows | None = None,
    *,
    importance: bool = True,
) -> Forest:
    """`x` and `new` are (participants, variables), finite, and on a scale near 1.

    `blocks` enter a bag whole, so that nobody's out-of-bag vote comes from their relatives.
    """
    n_people, n_variables = x.shape
    everyone = np.ascontiguousarray(np.concatenate([x, new]), np.float32)
    y = is_case.astype(np.float64)
    rng = np.random.default_rng(seed)
    tree = DecisionTreeRegressor(max_features="sqrt", random_state=np.random.RandomState(seed))
    new_votes, lost = np.zeros(len(new)), np.zeros(n_variables)
    votes, n_votes = np.zeros((2, n_people))
    with config_context(skip_parameter_validation=True):
        for _ in range(n_trees):
            bag = _bag(rng, n_people, blocks)
            tree.fit(everyone[bag], y[bag], check_input=False)
            vote = _votes(tree, everyone)
            (out,) = (np.bincount(bag, minlength=n_people) == 0).nonzero()
            new_votes += vote[n_people:]
            votes[out] += vote[out]
            n_votes[out] += 1
            if importance and len(out):
                used, shuffled_votes = _shuffled_votes(tree, everyone[out], rng)
                lost[used] += (shuffled_votes - vote[out]) @ (1 - 2 * y[out]) / len(out)
    out_of_bag = np.divide(votes, n_votes, out=np.full(n_people, y.mean()), where=n_votes > 0)
    return Forest(new_votes / n_trees, out_of_bag, lost / n_trees)


def _bag(rng: np.random.Generator, n_people: int, blocks: Rows | None) -> Rows:
    if blocks is None:
        return rng.integers(n_people, size=n_people)
    n_blocks = blocks.max() + 1
    counts = np.bincount(rng.integers(n_blocks, size=n_blocks), minlength=n_blocks)
    return np.repeat(np.arange(n_people), counts[blocks])


def _votes(tree: DecisionTreeRegressor, x: NDArray[np.float32]) -> Floats:
    votes: Floats = tree.tree_.value[tree.tree_.apply(x), 0, 0]
    return votes


def _shuffled_votes(
    tree: DecisionTreeRegressor, x: NDArray[np.float32], rng: np.random.Generator
) -> tuple[NDArray[np.intp], Floats]:
    """The variables that the tree splits on, and a row of votes with each of them shuffled."""
    splits = tree.tree_.feature
    (used,) = np.bincount(splits[splits >= 0]).nonzero()
    copies = x[None].repeat(len(used), axis=0)
    copies[np.arange(len(used)), :, used] = rng.permuted(x.T[used], axis=1)
    return used, _votes(tree, copies.reshape(-1, x.shape[1])).reshape(len(used), len(x))
