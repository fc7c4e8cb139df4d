import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pstop.api.planning import race_model, simulate_participant, solve_policy, trial_schedule
from pstop.common.results import read_result
from pstop.errors import InputError
from pstop.learners.beliefs import add_beliefs
from pstop.learners.settings import LearnerSettings
from pstop.workflows.cli import main

NOISELESS = {"go_sd": 0, "go_tau": 0, "error_rate": 0, "omission_rate": 0}


def person(seed, **keys):
    schedule = trial_schedule(seed=seed)
    return schedule.join(
        simulate_participant(schedule["is_stop"], schedule["run"], seed=seed, **keys)
    )


@given(st.integers(1, 4), st.integers(8, 60), st.floats(0.1, 0.9), st.floats(0, 3))
def test_every_run_has_the_stated_trials_and_length(runs, trials, stop_rate, jitter):
    schedule = trial_schedule(runs=runs, trials_per_run=trials, stop_rate=stop_rate, jitter=jitter)
    by_run = schedule.groupby("run")
    assert by_run.size().tolist() == [trials] * runs
    assert (by_run["is_stop"].sum() == round(stop_rate * trials)).all()
    assert by_run["onset"].diff().min() >= 1.5 - 1.001e-3
    assert by_run["onset"].max().max() <= 6 + trials * (1.5 + jitter) - 1.5 + 1e-3


@pytest.mark.parametrize("ssd", [0.2, 0.38, 0.5])
def test_the_race_follows_its_closed_form(ssd):
    trials = race_model(omission_rate=0).simulate(200_000, ssd=ssd)
    # Go time minus stop time is ex-Gaussian too.
    sd = np.hypot(0.07, 0.03)
    exact = stats.exponnorm(0.07 / sd, 0.6 - 0.07 - 0.22, sd).cdf(ssd)
    assert (trials["outcome"] == "stop_error").mean() == pytest.approx(exact, abs=0.004)


@pytest.mark.parametrize("delays", ["fixed", "staircase"])
@pytest.mark.parametrize("carry_over", [False, True])
def test_a_racer_holds_the_beliefs_that_the_analysis_infers(delays, carry_over):
    learner = {"alpha": 0.6, "carry_over": carry_over}
    trials = person(1, delays=delays, learner=learner, **NOISELESS)
    trials = add_beliefs(trials, LearnerSettings(**learner)).dropna(subset="response_time")
    exact = 0.6 + 0.55 * (trials["p_stop"] - 0.25) + 0.15 * (trials["expected_ssd"] - 0.35)
    np.testing.assert_allclose(trials["response_time"], exact, atol=6e-5)


@pytest.mark.parametrize("model", ["race", "policy"])
def test_the_staircase_follows_each_outcome(model):
    stops = person(2, model=model, delays="staircase").query("is_stop")
    steps = np.where(stops["outcome"] == "stop_success", 0.05, -0.05)
    np.testing.assert_allclose(np.diff(stops["stop_signal_delay"]), steps[:-1])
    assert (stops["outcome"] == "stop_success").mean() == pytest.approx(0.5, abs=0.1)
    assert ((stops["outcome"] == "stop_error") == stops["response_time"].notna()).all()


def test_fixed_delays_lead_the_mean_rt_equally_often():
    counts = person(3, go_rt=0.7)["stop_signal_delay"].value_counts().sort_index()
    assert counts.tolist() == [12] * 6
    np.testing.assert_allclose(counts.index, [0.2, 0.3, 0.4, 0.5, 0.6, 0.7], atol=0.015)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"is_stop": [0, 2]}, "is_stop"), ({"is_stop": ["go", "stop"]}, "is_stop"),
        ({"run": [1]}, "run"), ({"model": "ddm"}, "model"), ({"delays": "random"}, "delays"),
        ({"ssrt": 220}, "ssrt"), ({"model": "policy", "q_d": 1}, "q_d"),
        ({"learner": {"alpha": 2}}, "alpha"),
    ],
)  # fmt: skip
def test_impossible_participants_are_named(keys, named):
    with pytest.raises(InputError, match=named):
        simulate_participant(**{"is_stop": [0, 1]} | keys)


@pytest.mark.parametrize("ssd", [250, -0.1, np.nan, "0.2"])
def test_an_impossible_delay_of_the_race_is_named(ssd):
    with pytest.raises(InputError, match="ssd must be from 0"):
        race_model().simulate(1, ssd=ssd)


def recovered_slopes(folder, n_people, **keys):
    """The go RT model's rows for the two expectations, from `pstop behavior` on events files."""
    (folder / "bids").mkdir()
    (folder / "bids" / "dataset_description.json").write_text('{"Name": "simulated"}')
    for number in range(n_people):
        func = folder / "bids" / f"sub-{number}" / "func"
        func.mkdir(parents=True)
        for run, rows in person(number, **keys).groupby("run"):
            events = rows.drop(columns=["run", "is_stop"]).rename(columns={"outcome": "trial_type"})
            path = func / f"sub-{number}_task-stop_run-{run}_events.tsv"
            events.assign(duration=1.3).to_csv(path, sep="\t", na_rep="n/a", index=False)
    assert main([str(folder / "bids"), str(folder / "out"), "behavior"]) == 0
    models = read_result(folder / "out" / "group" / "behavior_models.tsv")
    with_both = models.loc[models["term"] == "expected_ssd", "model"].iloc[0]
    slopes = models[models["model"] == with_both].set_index("term").loc[["p_stop", "expected_ssd"]]
    print(keys, slopes[["estimate", "se", "p"]], sep="\n")
    return slopes


@pytest.mark.slow
@pytest.mark.parametrize("delays", ["fixed", "staircase"])
def test_behavior_recovers_the_racers_slopes(tmp_path, delays):
    slopes = recovered_slopes(tmp_path, 40, delays=delays)
    assert (
        abs(slopes["estimate"] - pd.Series([0.55, 0.15], slopes.index)) < 3 * slopes["se"]
    ).all()
    assert (slopes["p"] < 0.001).all()


@pytest.mark.slow
def test_behavior_finds_both_slopes_under_the_policy(tmp_path):
    slopes = recovered_slopes(tmp_path, 40, model="policy")
    assert (slopes["estimate"] > 5 * slopes["se"]).all()


@pytest.mark.slow
def test_a_staircase_holds_the_policy_where_the_expected_delay_no_longer_slows_it(tmp_path):
    slopes = recovered_slopes(tmp_path, 40, model="policy", delays="staircase")
    assert slopes.loc["p_stop", "estimate"] > 5 * slopes.loc["p_stop", "se"]
    assert -0.2 < slopes.loc["expected_ssd", "estimate"] < 0


def test_the_policy_itself_speeds_up_where_a_staircase_settles():
    def go_rt(steps):
        return solve_policy(q_d=0.68, expected_ssd=steps).simulate(20_000)["response_time"].mean()

    assert go_rt(8) + 1 < go_rt(18) > go_rt(28) + 0.5
    for step in (0.015, 0.03):  # the place is the model's, and not the time scale's
        delays = person(0, model="policy", delays="staircase", step=step)["stop_signal_delay"]
        assert 18 < delays.mean() / step < 28


def test_the_policy_slows_with_both_expectations():
    people = [add_beliefs(person(seed, model="policy"), LearnerSettings()) for seed in range(12)]
    go = pd.concat(people).query("outcome == 'go'")
    for expectation in ("p_stop", "expected_ssd"):
        fit = stats.linregress(go[expectation], go["response_time"])
        assert fit.slope > 3 * fit.stderr
