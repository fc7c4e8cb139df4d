import numpy as np
import pandas as pd
import pytest

from pstop.analyses.policy.maths.measures import race_ssrt
from pstop.analyses.policy.maths.verdicts import judge_linearity, judge_timing, judge_trend
from pstop.api.planning import policy_predictions
from pstop.common.results import read_result
from pstop.errors import InputError
from pstop.workflows.cli import main

QUICK = {
    "participants": 10,
    "trials": 500,
    "expectation": {"p_stops": [0.1, 0.4, 0.7], "expected_ssds": [8, 13, 18]},
}


@pytest.mark.parametrize(
    ("means", "verdict"),
    [
        ([0, 1, 2], "reproduced"), ([0, 0, 2], "reproduced"), ([2, 1, 0], "reversed"),
        ([0, 3, 2], "not reproduced"), ([0, 2, 0], "not reproduced"), ([0, 0, 0], "undecided"),
        ([0, np.nan, 2], "undecided"),
    ],
)  # fmt: skip
def test_a_trend_is_judged_by_its_values(means, verdict):
    samples = np.c_[means] + np.random.default_rng(0).normal(0, 0.2, (3, 20))
    assert judge_trend("", "", samples, rises=True).verdict == verdict
    assert judge_trend("", "", -samples, rises=False).verdict == verdict


def test_shape_and_timing_can_fail():
    x = np.arange(10.0)
    assert judge_linearity("", "", x, 2 * x).verdict == "reproduced"
    assert judge_linearity("", "", x, (x - 3) ** 2).verdict == "not reproduced"
    assert judge_timing("", "", 9, 5, deadline=50).verdict == "reproduced"
    assert judge_timing("", "", 11, 5, deadline=50).verdict == "not reproduced"


def test_ssrt_recovers_the_latency_of_a_race():
    go_times = np.random.default_rng(0).normal(30, 6, (10, 5000)).round()
    assert race_ssrt(go_times, np.arange(1.0, 50, 2), 8.4).mean() == pytest.approx(8.4, abs=0.1)


def test_verdicts_follow_the_settings_and_not_the_cores():
    late = {"p_stops": [0.1, 0.7], "expected_ssds": [30, 100, 300]}
    tables = policy_predictions(**QUICK | {"expectation": late}, n_cpus=1)
    verdicts = tables["predictions"].set_index("prediction")["verdict"]
    assert verdicts["Go RT rises with P(stop)"] == "reproduced"
    assert verdicts["Go RT rises with the expected delay"] == "reversed"
    for name, table in policy_predictions(**QUICK | {"expectation": late}, n_cpus=3).items():
        pd.testing.assert_frame_equal(table, tables[name])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "keys",
    [
        {"q_s": 0.5}, {"time_cost": 5}, {"ssd": 9}, {"ssd": 1, "p_stop": 0},
        {"stop_error_cost": 1e6, "attention": {"attention_cost": 0}},
        {"attention": {"attention_cost": 10, "stop_error_cost": 100}},
    ],
)  # fmt: skip
def test_extreme_models_are_still_judged(keys):
    tables = policy_predictions(**QUICK | {"deadline": 10, "ssd": 4, "trials": 100} | keys)
    verdicts = set(tables["predictions"]["verdict"])
    assert verdicts <= {"reproduced", "reversed", "not reproduced", "undecided"}
    assert verdicts != {"reproduced"}


@pytest.mark.parametrize(
    ("keys", "named"),
    [({"deadline": 15}, "ssd"), ({"discriminability": {"q_ds": [0.6, 0.6]}}, "q_ds")],
)
def test_impossible_simulations_are_named(keys, named):
    with pytest.raises(InputError, match=named):
        policy_predictions(**keys)


def test_the_command_leaves_an_analysis_in_its_folder_alone(tmp_path, capsys):
    config = tmp_path / "quick.toml"
    config.write_text("[policy]\nparticipants = 10\ntrials = 500\nexpectation.p_stops = [0.1, 0.7]")
    (tmp_path / "report.html").write_text("an analysis")
    assert main(["policy", str(tmp_path), "--config", str(config)]) == 0
    assert (tmp_path / "report.html").read_text() == "an analysis"
    assert len(list(tmp_path.glob("figures/policy_*.png"))) == 6
    printed, page = capsys.readouterr().out, (tmp_path / "policy.html").read_text()
    for prediction in read_result(tmp_path / "policy_predictions.tsv")["prediction"]:
        assert prediction in printed
        assert prediction in page


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_documented_verdicts(seed):
    predictions = policy_predictions(seed=seed)["predictions"]
    failed = predictions[predictions["verdict"] != "reproduced"]
    print(failed.to_string())
    assert failed[["figure", "verdict"]].to_numpy().tolist() == [
        ["4.3D", "reversed"], ["4.4C", "not reproduced"],
    ]  # fmt: skip
