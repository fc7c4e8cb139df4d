import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from pstop.analyses.behavior.report.section import behavior_section
from pstop.common.results import read_result
from pstop.config.load import load_settings
from pstop.errors import InputError
from pstop.report.blocks import Paragraph, Plot, Table
from pstop.report.figures import figure_style
from pstop.workflows.engine.fingerprint import input_identities
from pstop.workflows.engine.stages import BEHAVIOR
from tests.analyses.behavior.helpers import run_step, simulate, table_of, write_bids


def section_of(study):
    with figure_style():
        section = behavior_section(study)
        for block in section.blocks:
            if isinstance(block, Plot):
                block.figure.draw_without_rendering()
    return section


def paragraphs(section):
    return " ".join(block.text for block in section.blocks if isinstance(block, Paragraph))


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """Nine ordinary people, one with no correct go, one who never stops and one with no RTs."""
    trials = simulate(12, alpha=0.5, noise=0.03, slope=2, runs=1)
    person, outcome = trials["participant_id"], trials["outcome"]
    trials.loc[(person == "sub-00") & (outcome == "go"), "outcome"] = "go_error"
    never = (person == "sub-01") & (outcome == "stop_success")
    trials.loc[never, ["outcome", "response_time"]] = ["stop_error", 0.5]
    trials.loc[person == "sub-02", "response_time"] = np.nan
    people = pd.DataFrame(
        {
            "participant_id": person.unique(),
            "group": ["$\\a <b>", "_b"] * 5 + ["_b", None],
            "age": range(20, 32),
            "smoker": [0, 0, 1] * 4,
            "initials": [*"ABCDEFGHIJKL"],
            "weight": [*range(60, 71), "heavy"],
            "address": ["9 Secret Lane", "9 SECRET Lane"] * 6,
            "Sex": ["M", "male", "F", "female"] * 3,
            "gender": [*range(11), "private remark"],
        }
    )
    folder = tmp_path_factory.mktemp("awkward")
    return run_step(write_bids(folder / "bids", trials, people), folder / "out")


def test_awkward_participants_get_reasons_and_stop_nothing(awkward):
    people = table_of(awkward, "behavior")
    assert people["included"].tolist() == [False] + [True] * 11
    assert people["group"][0] == "$\\a <b>"
    reasons = ["No correct go trial", "No successful stop", "No go response times"]
    assert people["ssrt_reason"].dropna().tolist() == reasons
    assert people["ssrt"].notna().sum() == 9
    slope = table_of(awkward, "behavior_models").query("model == 'go_rt' and term == 'p_stop'")
    assert slope["estimate"].item() == pytest.approx(people["p_stop_slope"].mean(), abs=0.02)


def test_every_column_is_described(awkward):
    for path in awkward.outputs.table("behavior").parent.glob("*.tsv"):
        assert list(json.loads(path.with_suffix(".json").read_text())) == list(read_result(path))


def test_by_default_only_age_and_sex_are_described(awkward):
    everyone = table_of(awkward, "characteristics").query("group.isna()")
    assert everyone["variable"].tolist() == ["age", "Sex", "Sex"]
    assert everyone["mean"].iloc[0] == 26
    assert everyone["n"].tolist() == [11, 6, 5]
    written = [path.read_text() for path in awkward.out_dir.rglob("*") if path.is_file()]
    for word in ("Lane", "private remark", "heavy", "smoker"):
        assert not any(word in text for text in written)


def test_no_category_or_mean_is_one_person(tmp_path):
    trials = simulate(7, runs=1, length=32).assign(response_time=np.nan)
    people = pd.DataFrame({"participant_id": trials["participant_id"].unique(), "age": range(7)})
    people = people.assign(group=[*"aaabbbc"], job=[*"xxxxyyz"], initials=[*"ABCDEFG"])
    listed = {"characteristics": ["age", "job", "initials"]}
    study = run_step(
        write_bids(tmp_path / "bids", trials, people), tmp_path / "out", behavior=listed
    )
    table = table_of(study, "characteristics")
    counts = table.query("group.isna() and variable != 'age'")
    assert counts[["level", "n"]].to_numpy().tolist() == [["other (pooled)", 3], ["x", 4]]
    assert table.query("variable == 'age'")["mean"].fillna(-1).tolist() == [3, 1, 4, -1]


def test_no_count_in_a_group_is_one_person_or_follows_from_the_rest(tmp_path):
    trials = simulate(10, runs=1, length=32).assign(response_time=np.nan)
    people = pd.DataFrame({"participant_id": trials["participant_id"].unique()})
    people = people.assign(group=[*"aaaaabbbbb"], sex=[*"FMMMMFFFMM"], gender=[*"FFMMMFFFMM"])
    study = run_step(write_bids(tmp_path / "bids", trials, people), tmp_path / "out")
    table = table_of(study, "characteristics").set_index("variable")
    assert table.loc["sex", "n"].fillna(-1).tolist() == [4, -1, -1, 6, -1, -1]
    assert table.loc["sex", "percent"].count() == 2
    assert table.loc["gender", "n"].tolist() == [5, 2, 3, 5, 3, 2]
    test = table_of(study, "characteristics_tests").set_index("variable").loc["sex"]
    assert np.isnan(test["cramers_v"]) and test["p"] == pytest.approx(11 / 21)
    shown = next(block for block in section_of(study).blocks if isinstance(block, Table))
    assert shown.rows["a"].tolist()[2:] == ["2 (40%)", "3 (60%)"]


def test_the_section_states_the_findings_and_the_gaps(awkward):
    section = section_of(awkward)
    assert section.findings[0].startswith("Go RT rose with P(stop)")
    ssrt = next(text for text in section.findings if text.startswith("SSRT averaged"))
    assert "t(" in ssrt and "g = " in ssrt and "n = 8" in ssrt
    assert "no SSRT for 2 participants" in paragraphs(section)
    assert "leave out gender" in paragraphs(section)
    legend = next(block for block in section.blocks if isinstance(block, Plot)).figure.legends[0]
    assert [text.get_text() for text in legend.texts] == ["$\\a <b>", "_b"]


def test_the_fitted_settings_load_and_survive_a_rerun(awkward, tmp_path):
    learner = load_settings([awkward.outputs.fitted_settings("learner")]).learner
    assert learner.alpha == table_of(awkward, "learner_fit")["estimate"][0]
    assert learner.alpha == pytest.approx(0.5, abs=0.1)
    assert (learner.prior_mean, learner.prior_scale) == (0.25, 10)
    again = run_step(awkward.bids_dir, tmp_path, learner=learner.model_dump())
    assert load_settings([again.outputs.fitted_settings("learner")]).learner == learner


def test_an_unknown_characteristic_is_refused(awkward, tmp_path):
    with pytest.raises(InputError, match=r"behavior\.characteristics.*Did you mean 'age'"):
        run_step(awkward.bids_dir, tmp_path, behavior={"characteristics": ["agee"]})


def test_a_study_without_response_times_still_models_stop_errors(tmp_path):
    bids = write_bids(tmp_path / "bids", simulate(9, runs=1).assign(response_time=np.nan))
    study = run_step(bids, tmp_path / "out")
    estimates = table_of(study, "behavior_models").groupby("model")["estimate"].count()
    assert list(estimates.index[estimates > 0]) == ["stop_error", "stop_error_simple"]
    assert load_settings([study.outputs.fitted_settings("learner")]).learner.alpha == 0.8
    assert "could not be tested" in section_of(study).findings[0]


@pytest.mark.parametrize("outcome", ["go", "go_error", "stop_error"])
def test_one_person_with_one_kind_of_trial(tmp_path, outcome):
    trials = simulate(1, runs=1, length=16).assign(outcome=outcome, response_time=0.5)
    trials["stop_signal_delay"] = 0.2 if outcome == "stop_error" else np.nan
    labels = {"outcomes": {outcome: {"trial_type": outcome}}}
    study = run_step(write_bids(tmp_path / "bids", trials), tmp_path / "out", events=labels)
    assert table_of(study, "behavior")["ssrt_reason"].str.startswith("No ").all()
    assert table_of(study, "behavior_models")["estimate"].isna().all()
    assert section_of(study).blocks


def test_sessions_are_pooled_within_a_person(tmp_path):
    trials = simulate(4, length=64).rename(columns={"run": "session"}).assign(run=1, group="a")
    study = run_step(write_bids(tmp_path / "bids", trials), tmp_path / "out")
    assert table_of(study, "behavior")["n_stop"].tolist() == [32] * 4
    assert table_of(study, "behavior_sessions")["n_stop"].tolist() == [16] * 8
    assert table_of(study, "behavior_model_fits")["n_participants"][0] == 4


def test_a_plugin_is_compared_and_named_in_the_methods(tmp_path):
    plugin = tmp_path / "mine.py"
    plugin.write_text(
        "def learn(trials):\n"
        "    stops = trials.outcome.str.startswith('stop').shift(fill_value=False)\n"
        "    return {'p_stop': stops.rolling(4, 1).mean(), 'elapsed': trials.onset}\n"
    )
    bids = write_bids(tmp_path / "bids", simulate(3, runs=1))
    study = run_step(bids, tmp_path / "out", learner={"plugin": plugin})
    assert table_of(study, "learner_comparison")["learner"].tolist()[-1] == "column:elapsed"
    assert "the learner in mine.py" in section_of(study).methods[0]


@pytest.fixture(scope="module")
def adjusted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adjusted")
    trials = simulate(12, runs=1, length=64)
    trials["group"] = np.where(trials["participant_id"] < "sub-06", "control", "patient")
    bids = write_bids(folder / "bids", trials)
    (bids / "phenotype").mkdir()
    rows = "".join(f"{n:02}\t{n * n % 7}\t{n if n > 5 else 'n/a'}\n" for n in reversed(range(14)))
    (bids / "phenotype/bdi.tsv").write_text("participant_id\tBDI\tdose\n" + rows)
    group = {"tables": ["phenotype/bdi.tsv"], "covariates": ["bdi", "go_rt", "mean_fd", "dose"]}
    return run_step(bids, folder / "out", group=group)


def test_covariates_come_from_other_tables_and_from_behaviour(adjusted):
    people = table_of(adjusted, "behavior").assign(bdi=np.arange(12) ** 2 % 7)
    tests = table_of(adjusted, "behavior_group_tests").set_index("variable")
    for measure, covariates in {"ssd_mean": "bdi + go_rt_mean", "go_rt_mean": "bdi"}.items():
        expected = smf.ols(f"{measure} ~ group + {covariates}", people).fit().params
        assert tests["difference"][measure] == pytest.approx(-expected["group[T.patient]"])
    formulas = table_of(adjusted, "behavior_model_fits").set_index("model")["formula"]
    assert "(group + bdi)" in formulas["go_rt"]
    assert "(group + bdi + go_rt)" in formulas["stop_error"]
    notes = paragraphs(section_of(adjusted))
    assert "not adjusted for mean_fd" in notes
    assert 'alone, set group.levels = ["patient"]' in notes


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ({"covariates": ["xyz"]}, "Choose from: group, mean_fd, go_rt, .*ssrt"),
        ({"tables": ["phenotype/absent.tsv"]}, "group.tables names"),
        ({"tables": ["participants.tsv"]}, "has a column 'group', as has"),
    ],
)
def test_a_covariate_or_table_that_cannot_be_used_is_refused(adjusted, tmp_path, group, message):
    with pytest.raises(InputError, match=message):
        run_step(adjusted.bids_dir, tmp_path, group=group)


def test_an_edit_to_a_joined_table_makes_results_stale(adjusted):
    before = input_identities(adjusted, BEHAVIOR, None)
    with (adjusted.bids_dir / "phenotype/bdi.tsv").open("a") as table:
        table.write("99\t1\t1\n")
    assert input_identities(adjusted, BEHAVIOR, None) != before
