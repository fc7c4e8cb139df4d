import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pstop.api.learning import add_beliefs, dynamic_belief, expected_delay
from pstop.errors import InputError
from tests.analyses.behavior.helpers import simulate
from tests.analyses.behavior.reference import beta_mixture

SEQUENCE = [0, 0, 1, 0, 1, 1, 0, 0, 0, 1]
REFERENCE = {
    0.8: [0.25, 0.23181818, 0.21962525, 0.27720145, 0.25390328, 0.29954619, 0.33341799,
          0.29493777, 0.26654331, 0.24597205],
    0.5: [0.25, 0.23863636, 0.23383085, 0.27538452, 0.25048366, 0.28261112, 0.29836709,
          0.25997399, 0.24325886, 0.23598690],
}  # fmt: skip
NAN = np.nan


@pytest.mark.parametrize("alpha", REFERENCE)
def test_reference_beliefs(alpha):
    assert_allclose(dynamic_belief(SEQUENCE, alpha=alpha), REFERENCE[alpha], atol=1e-8, rtol=0)


@given(
    st.lists(st.tuples(st.booleans(), st.integers(1, 60)), max_size=12),
    st.floats(0, 1),
    st.floats(0.001, 0.999),
    st.floats(0.01, 1e5),
)
def test_any_belief_is_the_beta_mixture(streaks, alpha, mean, scale):
    stops = [stop for stop, length in streaks for _ in range(length)]
    found = dynamic_belief(stops, alpha=alpha, prior_mean=mean, prior_scale=scale)
    assert_allclose(found, beta_mixture(stops, alpha, mean, scale), atol=1e-10, rtol=0)


@pytest.mark.parametrize("alpha", [0, 0.8, 0.95, 0.999, 1])
@pytest.mark.parametrize(("mean", "scale"), [(0.25, 10), (0.5, 2), (0.25, 1000), (0.01, 0.01)])
def test_long_streaks_and_reversals_stay_exact(alpha, mean, scale):
    stops = np.array([np.arange(600) > 300, np.random.default_rng(0).random(600) < 0.25])
    found = dynamic_belief(stops, alpha=alpha, prior_mean=mean, prior_scale=scale)
    expected = [beta_mixture(row, alpha, mean, scale) for row in stops]
    assert_allclose(found, expected, atol=1e-10, rtol=0)


def test_error_does_not_build_up_over_a_long_sequence():
    stops = np.random.default_rng(1).random(30_000) < 0.25
    expected = beta_mixture(stops[-1000:], 0.8, 0.25, 10)
    assert_allclose(dynamic_belief(stops)[-100:], expected[-100:], atol=1e-10, rtol=0)


def test_rows_are_separate_sequences_however_many():
    stops = np.random.default_rng(2).random((3, 700, 40)) < 0.25
    found = dynamic_belief(stops)
    for index in [(0, 0), (1, 324), (2, 699)]:
        assert_allclose(found[index], beta_mixture(stops[index], 0.8, 0.25, 10), atol=1e-10)


def test_reference_delays():
    expected = [0.35, 0.35, 0.35, 0.21859504, 0.21859504, 0.37636166, 0.47297888]
    assert_allclose(
        expected_delay([NAN, NAN, 0.2, NAN, 0.5, 0.6, NAN]), expected, atol=1e-8, rtol=0
    )


@given(st.lists(st.none() | st.floats(0, 1), min_size=1, max_size=20), st.floats(0, 1))
def test_the_filter_is_the_gaussian_conditional_mean(delays, drift):
    delays = np.array([*delays, None], float)
    steps = np.arange(len(delays))
    covariance = 1 + drift * np.minimum.outer(steps, steps)
    seen = ~np.isnan(delays)
    noisy = covariance[np.ix_(seen, seen)] + 0.15 * np.eye(seen.sum())
    expected = 0.35 + covariance[-1, seen] @ np.linalg.solve(noisy, delays[seen] - 0.35)
    assert expected_delay(delays, delay_q=drift)[-1] == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: dynamic_belief([0, 2]), "holds 2"),
        (lambda: dynamic_belief([0, NAN]), "holds nan"),
        (lambda: dynamic_belief(["go"]), "numbers"),
        (lambda: dynamic_belief([[0], [0, 1]]), "equal length"),
        (lambda: dynamic_belief(1), "single value"),
        (lambda: dynamic_belief([0], alpha=1.2), "alpha.*1.2"),
        (lambda: dynamic_belief([0], prior_mean=0), "prior_mean"),
        (lambda: expected_delay([250]), "in seconds"),
        (lambda: add_beliefs(pd.DataFrame({"outcome": ["stop"]})), "outcome 'stop'"),
        (lambda: add_beliefs(pd.DataFrame({"outcome": ["go"]}), alhpa=1), "mean 'alpha'"),
        (lambda: add_beliefs(simulate(1).drop(columns="run")), "same onset"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(InputError, match=words):
        call()


@pytest.mark.parametrize("carry_over", [False, True])
def test_learning_restarts_with_each_run_unless_carried_over(carry_over):
    trials = simulate(3, length=40).drop(index=range(85, 117))  # runs of unequal length
    found = add_beliefs(trials, carry_over=carry_over)
    for _, rows in found.groupby(["participant_id", *([] if carry_over else ["run"])]):
        stops = rows["outcome"].str.startswith("stop").to_numpy()
        belief = beta_mixture(stops, 0.8, 0.25, 10)
        assert_allclose(rows["p_stop"], belief)
        assert_allclose(rows["spe"], stops - belief)
        assert_allclose(rows["upe"], abs(stops - belief))
        assert_allclose(rows["expected_ssd"], expected_delay(rows["stop_signal_delay"]))


def test_rows_are_put_in_order_of_onset():
    trials = simulate(2, length=20)
    shuffled = add_beliefs(trials.sample(frac=1, random_state=0))
    assert_allclose(shuffled.sort_index()["p_stop"], add_beliefs(trials)["p_stop"])


def test_every_presented_trial_teaches_and_go_rows_bring_no_delay():
    outcomes = ["go_error", "go_omission", "stop_other", "go_other", "stop_error", "stop_success"]
    found = add_beliefs(pd.DataFrame({"outcome": outcomes, "stop_signal_delay": 0.2}))
    assert_allclose(found["p_stop"], REFERENCE[0.8][:6], atol=1e-8)
    assert_allclose(found["expected_ssd"][:5], [0.35] * 3 + [0.21859504] * 2, atol=1e-8)


def test_rivals_by_hand():
    trials = pd.DataFrame({"outcome": ["go", "stop_error", "go"]})
    found = add_beliefs(trials, model="delta", learning_rate=0.5, rivals=["previous", "fixed"])
    assert_allclose(found["p_stop"], [0.25, 0.125, 0.5625])
    assert_allclose(found["spe"], [-0.25, 0.875, -0.5625])
    assert_allclose(found["p_stop_previous"], [0.25, 2.5 / 11, 3.5 / 11])
    assert_allclose(found["p_stop_fixed"], 0.25)


def test_an_empty_table_gets_the_columns():
    found = add_beliefs(simulate(1).head(0))
    assert found.empty
    assert {"p_stop", "spe", "upe", "expected_ssd"} <= set(found)


def plug(tmp_path, body):
    path = tmp_path / "mine.py"
    path.write_text(f"def learn(trials):\n    {body}\n")
    return path


def test_a_plugin_sees_one_run_at_a_time_and_can_replace_p_stop(tmp_path):
    body = "return {'count': trials.index, 'p_stop': [0.4] * len(trials)}"
    found = add_beliefs(simulate(2, length=8), plugin=plug(tmp_path, body))
    assert found["count"].tolist() == [*range(8)] * 4
    assert set(found["upe"].round(9)) == {0.4, 0.6}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return 1 / 0", r"mine.py, line 2: ZeroDivisionError"),
        ("return (", "SyntaxError"),
        ("pass", "dict of named columns"),
        ("return {'x': [1, 2]}", "one number per trial"),
        ("return {'x': trials.outcome}", "one number per trial"),
        ("return {'onset': trials.index}", "'onset' is taken"),
        ("return {'p_stop': trials.index}", "not a probability"),
        ("return {'expected_ssd': trials.stop_signal_delay}", "'expected_ssd' has missing"),
        ("pass\ndel learn", "no function learn"),
    ],
)
def test_a_faulty_plugin_is_bad_input(tmp_path, body, words):
    with pytest.raises(InputError, match=words):
        add_beliefs(simulate(1, length=8), plugin=plug(tmp_path, body))


def test_the_learner_imports_nothing_slow():
    code = "import sys, pstop.api.learning; sys.exit(bool({'scipy', 'numba'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
