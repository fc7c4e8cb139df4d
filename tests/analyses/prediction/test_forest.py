import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

from pstop.analyses.prediction.maths.forest import grow_forest, is_important, select_and_grow


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    is_case = np.arange(100) % 5 < 2
    x = rng.standard_normal((100, 5)) + np.outer(is_case, [1.5, 0.8, 0, 0, 0])
    return x[:70], is_case[:70], x[70:]


@pytest.fixture(scope="module")
def reference(data):
    return RandomForestClassifier(700, oob_score=True, random_state=0).fit(*data[:2])


def test_votes_match_scikit_learns_forest(data, reference):
    forest = grow_forest(*data, n_trees=2000, seed=0)
    assert np.abs(forest.new - reference.predict_proba(data[2])[:, 1]).mean() < 0.02
    assert np.abs(forest.out_of_bag - reference.oob_decision_function_[:, 1]).mean() < 0.03


def test_importance_matches_a_plain_loop_over_scikit_learns_forest(data, reference):
    x, is_case, _ = data
    rng, lost = np.random.default_rng(0), np.zeros(5)
    for tree, bag in zip(reference.estimators_, reference.estimators_samples_, strict=True):
        out = np.setdiff1d(np.arange(70), bag)
        before = np.mean(tree.predict(x[out]) == is_case[out])
        for column in range(5):
            shuffled = x[out]
            shuffled[:, column] = rng.permutation(shuffled[:, column])
            lost[column] += before - np.mean(tree.predict(shuffled) == is_case[out])
    importance = grow_forest(*data, n_trees=2000, seed=0).importance
    np.testing.assert_allclose(importance, lost / 700, atol=0.012)
    assert importance[0] > 0.08


def test_a_variable_is_kept_above_the_size_of_the_most_negative_importance():
    assert list(is_important(np.array([0.05, 0.02, 0.01, -0.02]))) == [True, False, False, False]
    assert list(is_important(np.array([0.05, 0.001, 0.0]))) == [True, True, False]


def test_the_second_forest_sees_only_the_kept_variables(data):
    noise = np.random.default_rng(1).standard_normal((100, 10))
    x, is_case, new = np.c_[data[0], noise[:70]], data[1], np.c_[data[2], noise[70:]]
    first = select_and_grow(x, is_case, new, 200, seed=0)
    assert first.kept[0] and not first.kept.all()
    scrambled = np.where(first.kept, new, -new)
    second = select_and_grow(x, is_case, scrambled, 200, seed=0)
    assert np.array_equal(first.forest.new, second.forest.new)


def test_constant_variables_give_the_base_rate(data):
    forest = grow_forest(np.zeros((70, 2)), data[1], np.zeros((1, 2)), 200, seed=0)
    assert forest.new[0] == pytest.approx(0.4, abs=0.02)
    assert not forest.importance.any()


def test_a_twin_in_the_bag_does_not_give_the_outcome_away():
    blocks = np.arange(160) // 2
    x, is_case = np.random.default_rng(0).normal(size=(80, 4))[blocks], blocks % 2 == 0
    leaky, whole = (grow_forest(x, is_case, x[:0], 100, 0, each) for each in (None, blocks))
    assert ((leaky.out_of_bag > 0.5) == is_case).mean() > 0.9
    assert ((whole.out_of_bag > 0.5) == is_case).mean() < 0.65
