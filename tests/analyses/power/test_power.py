import subprocess
import sys
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, stats
from statsmodels.stats.power import TTestIndPower, TTestPower
from statsmodels.tsa.arima_process import arma_acf

from pstop.analyses.first_level.maths.design import build_designs
from pstop.analyses.power.maths.curves import RoiTest
from pstop.analyses.power.maths.efficiency import scan_precision
from pstop.analyses.power.scans import planned_scan
from pstop.analyses.power.settings import PowerSettings
from pstop.api.planning import design_power, simulate_participant, trial_schedule
from pstop.common.results import read_result
from pstop.config.settings import Settings
from pstop.errors import InputError
from pstop.workflows.cli import main
from tests.analyses.simulation.helpers import tiny_study

SMALL = {"runs": 2, "participants": 6}


def efficiency(analysis):
    return analysis.contrasts.set_index(["design", "contrast"])["efficiency"]


def streaks(is_stop, of):
    return max(len(list(same)) for kind, same in groupby(is_stop) if kind == of)


@given(st.floats(0.05, 0.6), st.integers(3, 40), st.sampled_from([0.05, 0.005]))
def test_power_agrees_with_statsmodels(d, n, alpha):
    one = RoiTest(PowerSettings(alpha=2 * alpha, comparisons=2))
    assert one.power(-d, n) == pytest.approx(TTestPower().power(d, n, alpha), abs=1e-6)
    two = RoiTest(PowerSettings(alpha=alpha, term="group"))
    assert two.power(d, 2 * n) == pytest.approx(TTestIndPower().power(d, n, alpha), abs=1e-6)


def test_unequal_groups_agree_with_welchs_test():
    rng = np.random.default_rng(0)
    p = stats.ttest_ind(
        rng.normal(0.8, 1, (12, 40_000)), rng.normal(size=(36, 40_000)), equal_var=False
    )
    predicted = RoiTest(PowerSettings(term="group", group_share=0.25)).power(0.8, 48)
    assert predicted == pytest.approx((p.pvalue < 0.05).mean(), abs=0.01)


@given(st.floats(0.02, 1000), st.sampled_from(["mean", "group"]), st.floats(0.3, 1))
def test_the_needed_sample_is_the_smallest_that_suffices(d, term, estimable):
    test = RoiTest(PowerSettings(term=term), estimable)
    n = test.n_needed(d)
    if np.isnan(n):
        assert test.power(d, 100_000) < 0.8
    else:
        assert test.power(d, n) >= 0.8
        assert not test.power(d, n - 1) >= 0.8
        assert test.power(test.detectable_d(n), n) == pytest.approx(0.8, abs=1e-4)


def test_variances_are_those_of_dense_generalised_least_squares():
    settings = Settings(first_level={"hrf_basis": ("time", "dispersion")})
    scan = planned_scan(trial_schedule(runs=3), settings, np.random.default_rng(0))
    variances = scan_precision(scan, settings.first_level, 0.6, -0.3).variances
    correlation = linalg.block_diag(*[linalg.toeplitz(arma_acf([1, -0.6], [1, -0.3], 45))] * 3)
    design = build_designs(scan.trials, scan.runs, settings.first_level, 1.3).models[1]
    columns = design.to_frame().drop(columns=["run", "time", "censored"])
    x = (columns / columns.abs().max()).to_numpy()
    diagonal = np.diag(np.linalg.pinv(x.T @ np.linalg.solve(correlation, x)))
    exact = pd.Series(diagonal, columns.columns) / columns.abs().max() ** 2
    assert variances["upe"] == pytest.approx(exact["upe"], rel=1e-4)


def test_twice_the_runs_are_more_than_twice_as_efficient():
    short, long = (efficiency(design_power(runs=n, participants=12)) for n in (4, 8))
    assert 1.8 < (long / short)["random", "upe"] < 3.2


def test_jitter_buys_precision_for_the_p_stop_slope_and_costs_time():
    analysis = design_power(runs=3, participants=8)
    jitter = analysis.jitter.set_index("jitter")
    assert jitter["minutes"].tolist() == pytest.approx([4.5, 6.9, 9.3])
    longer = efficiency(design_power(runs=3, participants=8, jitter=2))["random", "pstop"]
    assert jitter["pstop"][2] == pytest.approx(longer, rel=0.3)
    assert jitter["pstop"][2] > 2 * jitter["pstop"][0]
    assert "What more jitter buys" in repr(analysis)


def test_stated_effects_apply_by_kind_and_by_name():
    analysis = design_power(**SMALL, effect=0.3, slope=2, effects={"upe": 0}, effect_sds={"go": 1})
    rows = analysis.contrasts.set_index("contrast")
    assert rows.loc[["stopMinusGo", "pstop", "upe"], "effect"].tolist() == [0.3, 2, 0]
    assert rows.loc[["go", "stopMinusGo"], "effect_sd"].tolist() == [1, 0.2]
    assert np.isnan(rows.loc["upe", "n_needed"])
    np.testing.assert_allclose(analysis.curves.query("contrast == 'upe'")["power"], 0.05, atol=1e-6)


def test_contrasts_that_people_lack_are_counted():
    few_stops = design_power(runs=1, trials_per_run=100, stop_rate=0.1, participants=20)
    rows = few_stops.contrasts.set_index("contrast")
    assert rows.loc["stopError", "estimable"] < rows.loc["upe", "estimable"] == 1
    assert "of people lack" in repr(few_stops)
    none = design_power(runs=1, trials_per_run=100, stop_rate=0.04, participants=2)
    assert "upe cannot be estimated: 4 stop trials" in repr(none)


def test_the_search_gains_on_new_participants_within_its_limits():
    keys = {"jitter": 0.5, "max_stop_streak": 2, "max_go_streak": 8}
    analysis = design_power(runs=2, participants=16, **keys, search=True)
    gains = efficiency(analysis)["searched"] / efficiency(analysis)["random"]
    assert gains[["pstop", "upe"]].min() > 1.3
    for _, run in analysis.orders[0].groupby("run"):
        assert run["is_stop"].sum() == 12
        assert streaks(run["is_stop"], True) <= 2
        assert streaks(run["is_stop"], False) <= 8
        assert run["onset"].max() <= 6 + 48 * 2 - 1.5


@pytest.mark.parametrize(
    ("stops", "key", "limit"), [(15, "max_go_streak", 3), (47, "max_stop_streak", 3)]
)
def test_the_tightest_limit_on_streaks_is_kept(stops, key, limit):
    trials = 63 if key == "max_go_streak" else 62
    design = {"runs": 1, "trials_per_run": trials, "stop_rate": stops / trials, "participants": 1}
    (order,) = design_power(**design, **{key: limit}, jitter=1, search=True, search_steps=2).orders
    assert streaks(order["is_stop"], key == "max_stop_streak") == limit


def test_written_orders_read_back_and_replace_earlier_ones(tmp_path):
    config = tmp_path / "quick.toml"
    config.write_text("[power]\nparticipants = 10\nsearch_steps = 10")
    out = tmp_path / "out"
    for runs in ("5", "4"):
        assert main(["power", str(out), "--search", "--runs", runs, "--config", str(config)]) == 0
    assert len(list(out.glob("events/*/func/*.tsv"))) == 4
    written = read_result(out / "power_contrasts.tsv").set_index(["design", "contrast"])
    again = efficiency(design_power(events=out / "events", participants=10))
    assert again["given", "upe"] == pytest.approx(
        written["efficiency"]["searched", "upe"], rel=0.15
    )


def test_the_search_never_writes_over_other_events(tmp_path, capsys):
    (tmp_path / "events").mkdir()
    assert main(["power", str(tmp_path), "--search"]) == 2
    assert "not from an earlier search" in capsys.readouterr().err


def test_a_finished_analysis_gives_the_noise_and_the_errors_that_it_had(tmp_path):
    noise = {"sd": 0.5, "ar": 0.5, "ma": 0, "fwhm": 0}
    bids = tiny_study(tmp_path / "bids", participants=3, noise=noise, repetition_time=1.5)
    config = tmp_path / "unsmoothed.toml"
    config.write_text("[first_level]\nsmoothing_fwhm = 0")
    assert main([str(bids), str(tmp_path / "out"), "participant", "--config", str(config)]) == 0
    power = design_power(noise_from=tmp_path / "out", **SMALL).settings.power
    assert power.repetition_time == 1.5
    assert power.noise_sd == pytest.approx(0.5, rel=0.1)  # a sphere holds one 12 mm voxel
    assert power.noise_ar + power.noise_ma == pytest.approx(0.5, abs=0.2)


def write_events(bids, run, seed, **replace):
    trials = trial_schedule(runs=1, trials_per_run=96, seed=seed)
    events = trials[["onset"]].join(simulate_participant(trials["is_stop"], seed=seed))
    events = events.assign(duration=1.3).replace(replace).rename(columns={"outcome": "trial_type"})
    (func := bids / "sub-1" / "func").mkdir(parents=True, exist_ok=True)
    (bids / "dataset_description.json").write_text('{"Name": "simulated"}')
    path = func / f"sub-1_task-stop_run-{run}_events.tsv"
    events.to_csv(path, sep="\t", na_rep="n/a", index=False)


def test_runs_that_the_analysis_drops_as_copies_add_no_power(tmp_path):
    for run, seed in enumerate([0, 0, 1], start=1):
        write_events(tmp_path, run, seed)
    assert "in 1 run," in repr(design_power(events=tmp_path, participants=1))


def test_unusable_stop_trials_are_not_mistaken_for_a_plan(tmp_path):
    write_events(tmp_path, 1, 0, stop_success="stop_other", stop_error="stop_other")
    result = design_power(events=tmp_path, participants=1)
    assert "upe cannot be estimated: 0 stop trials" in repr(result)


def test_a_script_without_a_main_guard_finds_the_same_orders_on_two_cores(tmp_path):
    script = tmp_path / "plan.py"
    script.write_text(
        "from pstop.api import design_power\n"
        "keys = dict(runs=1, participants=1, search=True, search_steps=5, orders=2)\n"
        "one, two = (design_power(**keys, n_cpus=n).orders for n in (1, 2))\n"
        "assert all(a.equals(b) for a, b in zip(one, two)) and not one[0].equals(one[1])\n"
    )
    assert subprocess.run([sys.executable, script], check=False).returncode == 0


def test_real_events_use_their_own_trials(shared_data):
    analysis = design_power(events=shared_data / "events" / "ds000030", participants=5)
    assert "128 trials (32 stop) in 1 run" in repr(analysis)
    assert "No sidecar gives the TR" in repr(analysis)
    assert efficiency(analysis)["given", "stopMinusGo"] > 50 * efficiency(analysis)["given", "upe"]


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"stop_rate": 25}, "stop_rate"), ({"stop_rate": 0.001}, "stop_rate"),
        ({"repetition_time": 2000}, "repetition_time"),
        ({"trial_duration": 1300}, "trial_duration"),
        ({"runs": 50, "trials_per_run": 288}, "trials_per_run"), ({"noise_sd": 0}, "noise_sd"),
        ({"noise_ar": 1}, "noise_ar"), ({"sample_sizes": [1]}, "sample_sizes"),
        ({"effects": {"UPE": 1}}, "Did you mean 'upe'"),
        ({"runs": 1, "trials_per_run": 8}, "more trials"),
        ({"search": True, "max_go_streak": 2}, "max_go_streak"), ({"task": "stop"}, "--events"),
        ({"events": "absent"}, "absent"), ({"noise_from": "absent"}, "no fitted participant"),
        ({"search": True, "trials_per_run": 4, "lead_out": 0}, "trials_per_run"),
    ],
)  # fmt: skip
def test_impossible_designs_are_named(keys, named):
    with pytest.raises(InputError, match=named):
        design_power(**{"participants": 2, "search_steps": 2} | keys)
