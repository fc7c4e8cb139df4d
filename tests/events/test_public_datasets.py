"""Real datasets, against counts taken straight from their files."""

from collections import Counter

import pandas as pd
import pytest

from pstop.api.inputs import check_dataset, read_confounds, read_participants, read_trials
from pstop.errors import InputError
from tests.study.helpers import OUTCOMES

CODED = {
    "response_time": {"column": "rt", "unit": "s"},
    "stop_signal_delay": {"column": "duration", "unit": "ms"},
    "outcomes": {"any_go": {"gng_id": 0}, "any_stop": {"gng_id": 1}},
}
SELECTIVE = {
    "outcomes": {
        "stop_success": {"trial_type": "successful stop-critical"},
        "stop_error": {"trial_type": "failed stop-critical"},
        "go": {"trial_type": ["go-critical", "go-noncritical"]},
        "go_other": {"trial_type": ["failed stop-noncritical", "junk"]},
    }
}


def raw_events(folder, task):
    paths = sorted(folder.glob(f"sub-*/func/*_task-{task}_*events.tsv"))
    tables = [pd.read_csv(path, sep="\t", keep_default_na=False) for path in paths]
    return pd.concat(tables, ignore_index=True)


def counts(trials):
    return [int((trials["outcome"] == outcome).sum()) for outcome in OUTCOMES]


def test_ds000030_with_its_scheduled_delays(shared_data):
    trials = read_trials(shared_data / "events/ds000030")
    # The 550 JUNK trials have a response with the wrong button; the 396 others have none.
    assert counts(trials) == [24590, 550, 396, 4093, 4419]
    scheduled = raw_events(shared_data / "events/ds000030", "stopsignal").query(
        "trial_type == 'STOP'"
    )
    assert list(trials["stop_signal_delay"].dropna()) == list(scheduled["LadderTime"] / 1000)
    assert "0 of 96" in trials.attrs["excluded"]["sub-10527"]


def test_ds002790(shared_data):
    assert counts(read_trials(shared_data / "events/ds002790")) == [14102, 771, 246, 4370, 3111]


@pytest.mark.parametrize(
    ("dataset", "task"),
    [("ds000007", f"stop{name}") for name in ("manual", "vocal", "word")]
    + [("ds000008", "stopsignal")],
)
def test_junk_and_unlabelled_rows_keep_their_type(shared_data, dataset, task):
    trials = read_trials(shared_data / "events" / dataset, task=task)
    raw = raw_events(shared_data / "events" / dataset, task)
    typed = raw["TrialType"].notna()
    assert list(trials["outcome"].str.startswith("stop")[typed]) == list(
        raw["TrialType"][typed] == 1
    )
    labels = {"go": "go", "successful stop": "stop_success", "failed stop": "stop_error"}
    for label, outcome in labels.items():
        assert set(trials["outcome"][raw["trial_type"] == label]) == {outcome}


def test_ds005899_needs_a_mapping(shared_data):
    folder = shared_data / "events/ds005899"
    with pytest.raises(InputError, match=r'any_stop = \{ gng_id = \["1"\] \}'):
        read_trials(folder)
    assert counts(read_trials(folder, config={"events": CODED})) == [7414, 348, 174, 1053, 931]
    result = check_dataset(folder, config={"events": CODED}, participants=["8077"])
    assert "run 3: its events seem to be a copy of run 2's" in result.text
    assert "first_level.duration" in result.text


def test_the_selective_task_needs_a_mapping(shared_data):
    folder, task = shared_data / "events/ds000008", "conditionalstopsignal"
    with pytest.raises(InputError, match="selective"):
        read_trials(folder, task=task)
    trials = read_trials(folder, task=task, config={"events": SELECTIVE})
    raw = Counter(raw_events(folder, task)["trial_type"])
    assert counts(trials)[3:] == [raw["successful stop-critical"], raw["failed stop-critical"]]
    assert len(trials) == raw.total()


def test_ds002685_has_no_outcomes(shared_data):
    folder = shared_data / "events/ds002685"
    with pytest.raises(InputError, match="records no outcome"):
        read_trials(folder, task="StopSignal")
    assert read_participants(folder, covariates=["age"])["age"][0] == 39.5


@pytest.mark.parametrize("version", ["1", "20.1", "21"])
def test_confounds_of_each_version_of_fmriprep(shared_data, version):
    (path,) = (shared_data / f"confounds/fmriprep-{version}").glob("*.tsv")
    regressors = read_confounds(path, repetition_time=2, motion=24, acompcor=5).regressors
    assert regressors.notna().all(axis=None)
    assert regressors.filter(regex="^(trans|rot)").shape[1] == 24
    if version != "1":  # its three rows leave the components constant
        assert regressors.filter(like="a_comp_cor").shape[1] == 5


def test_computed_expansions_and_displacement_are_those_of_fmriprep(shared_data, tmp_path):
    (path,) = (shared_data / "confounds/fmriprep-20.1").glob("*.tsv")
    full = pd.read_csv(path, sep="\t")
    full.filter(regex="^(trans|rot)_.$").to_csv(tmp_path / "c.tsv", sep="\t", index=False)
    read = read_confounds(tmp_path / "c.tsv", repetition_time=2, motion=24)
    expected = full.fillna(0)
    assert read.framewise_displacement == pytest.approx(
        expected["framewise_displacement"], abs=1e-6
    )
    motion = list(read.regressors)[:24]
    pd.testing.assert_frame_equal(read.regressors[motion], expected[motion], atol=1e-6)
