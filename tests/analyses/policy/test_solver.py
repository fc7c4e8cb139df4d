import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pstop.api.planning import solve_policy
from pstop.errors import InputError
from tests.analyses.policy.enumeration import enumerate_policy, response_time_shares

SHORT = {"q_d": 0.75, "q_s": 0.85, "p_stop": 0.4, "expected_ssd": 2.5, "time_cost": 0.02}
problems = st.fixed_dictionaries(
    {
        "q_d": st.floats(0.5, 0.95),
        "q_s": st.floats(0.5, 0.95),
        "p_stop": st.floats(0, 0.95),
        "expected_ssd": st.floats(1, 8),
        "deadline": st.integers(2, 5),
        "time_cost": st.floats(0, 0.1),
        "stop_error_cost": st.floats(0, 2),
        "attention_cost": st.none() | st.floats(0, 0.1),
    }
)


def assert_same_choices(policy, actions, margin):
    regions = {
        step: {
            action: rows[["p_signal_from", "p_signal_to"]].to_numpy()
            for action, rows in policy.regions(step).groupby("action")
        }
        for step in range(1, policy.problem.deadline)
    }
    for history, (best, lead_over_second, p_signal) in actions.items():
        if lead_over_second > margin:
            row = abs(sum(2 * cue - 1 for cue, _ in history)) // 2
            chosen = [
                action
                for action, ends in regions[len(history)].items()
                if ends[row, 0] <= p_signal <= ends[row, 1] and ends[row, 0] < ends[row, 1]
            ]
            assert (chosen or ["wait"])[0] == best, history


@pytest.mark.parametrize("attention_cost", [None, 0.03])
def test_the_solver_agrees_with_enumeration(attention_cost):
    policy = solve_policy(**SHORT, deadline=7, attention_cost=attention_cost)
    loss, actions = enumerate_policy(policy.problem)
    assert policy.expected_cost == pytest.approx(loss, abs=1e-5)
    assert len({best for best, *_ in actions.values()}) == (2 if attention_cost is None else 3)
    assert_same_choices(policy, actions, margin=0)
    for ssd in (None, 2, 5):
        times = policy.simulate(200_000, ssd=ssd)["response_time"].dropna().astype(int)
        shares = np.bincount(times, minlength=7) / 200_000
        exact = response_time_shares(policy.problem, actions, ssd)
        np.testing.assert_allclose(shares, exact, atol=0.005)


@given(problems)
def test_any_short_problem_agrees_with_enumeration(parameters):
    policy = solve_policy(**parameters)
    loss, actions = enumerate_policy(policy.problem)
    assert policy.expected_cost == pytest.approx(loss, abs=5e-4)
    assert_same_choices(policy, actions, margin=1e-3)


@pytest.mark.parametrize("attention_cost", [None, 0.002])
def test_simulated_trials_cost_what_the_solver_expects(attention_cost):
    policy = solve_policy(q_d=0.62, attention_cost=attention_cost)

    def mean_loss(ssd, n_trials):
        trials = policy.simulate(n_trials, ssd=ssd, seed=ssd or 0)
        length = trials["response_time"].fillna(50)
        errors = trials["outcome"].map({"go_error": 1, "go_omission": 1, "stop_error": 0.4})
        attention = (attention_cost or 0) * trials["stop_time"].fillna(length)
        return (0.002 * length + attention + errors.fillna(0)).mean()

    weights = 0.1 * 0.9 ** np.arange(50)
    weights[-1] += 1 - weights.sum()  # from the deadline on, no signal is seen
    on_stop = weights @ [mean_loss(ssd, 2000) for ssd in range(1, 51)]
    assert 0.75 * mean_loss(None, 200_000) + 0.25 * on_stop == pytest.approx(
        policy.expected_cost, abs=0.0015
    )


THREE_ACTIONS = {"q_d": 0.68, "expected_ssd": 5, "attention_cost": 0.002}


@pytest.mark.parametrize(
    ("parameters", "go_rt", "stop_errors"),
    [
        ({"q_d": 0.55, "p_stop": 0.1}, 33.1, None),
        ({"q_d": 0.55, "p_stop": 0.25}, 35.2, 0.05),
        ({"q_d": 0.55, "p_stop": 0.45}, 37.7, None),
        ({"q_d": 0.55, "p_stop": 0.75}, 41.7, None),
        ({"q_d": 0.55, "p_stop": 0.45, "expected_ssd": 8}, 36.5, None),
        ({"q_d": 0.55, "p_stop": 0.45, "expected_ssd": 14}, 39.5, None),
        ({"q_d": 0.55, "p_stop": 0.45, "expected_ssd": 18}, 40.5, None),
        ({"q_d": 0.62}, 29.9, 0.11),
        ({"q_d": 0.70}, 22.2, 0.32),
        (THREE_ACTIONS | {"stop_error_cost": 0.2}, 14.8, 0.79),
        (THREE_ACTIONS | {"stop_error_cost": 0.4}, 17.2, 0.67),
        (THREE_ACTIONS | {"stop_error_cost": 0.6}, 18.4, 0.60),
    ],
)
def test_reference_values_of_a_separate_implementation(parameters, go_rt, stop_errors):
    policy = solve_policy(**parameters)
    assert policy.simulate(50_000)["response_time"].mean() == pytest.approx(go_rt, abs=0.3)
    if stop_errors:
        responded = policy.simulate(50_000, ssd=17)["response_time"].notna()
        assert responded.mean() == pytest.approx(stop_errors, abs=0.015)


def test_free_attention_never_stops():
    free, two_actions = solve_policy(q_d=0.6, attention_cost=0), solve_policy(q_d=0.6)
    pd.testing.assert_frame_equal(free.simulate(5000, ssd=5), two_actions.simulate(5000, ssd=5))


def test_a_cue_of_pure_noise_is_guessed():
    outcomes = solve_policy(q_d=0.5).simulate(20_000)["outcome"]
    assert (outcomes == "go").mean() == pytest.approx(0.5, abs=0.015)


def test_the_seed_decides_the_trials():
    policy = solve_policy(q_d=0.6)
    assert policy.simulate(1e2, seed=1).equals(policy.simulate(np.int64(100), seed=1))
    assert not policy.simulate(100, seed=1).equals(policy.simulate(100, seed=2))
    assert policy.simulate(0).empty


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("q_d", 1), ("q_d", 0.3), ("q_d", float("nan")), ("q_s", 1.2), ("p_stop", 1),
        ("p_stop", -0.1), ("expected_ssd", 0.35), ("deadline", 1), ("deadline", 12.5),
        ("deadline", 10**6), ("time_cost", -1), ("stop_error_cost", float("inf")),
        ("attention_cost", -0.002),
    ],
)  # fmt: skip
def test_impossible_parameters_are_named(key, value):
    with pytest.raises(InputError, match=key):
        solve_policy(**{"q_d": 0.6, key: value})


@pytest.mark.parametrize(
    ("key", "value"),
    [("n_trials", -1), ("n_trials", 10**12), ("ssd", 0.25), ("ssd", 250), ("seed", -1)],
)
def test_impossible_simulations_are_named(key, value):
    with pytest.raises(InputError, match=key):
        solve_policy(q_d=0.6).simulate(**{"n_trials": 10, key: value})
