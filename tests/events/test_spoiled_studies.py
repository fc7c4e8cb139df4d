"""Studies of four people, in which one run or every run invites a misreading."""

import numpy as np
import pandas as pd
import pytest

from pstop.analyses.trials.step import prepare_trials
from pstop.api.inputs import read_events, read_trials
from pstop.errors import InputError
from pstop.events.reader import Reader, study_reader
from pstop.events.settings import EventsSettings
from pstop.workflows.engine import given_files
from tests.events.test_faults import drafted
from tests.events.test_study import PLAIN, path_of
from tests.study.helpers import as_events, per_outcome, true_trials, write

TRUTHS = [true_trials(person) for person in range(4)]


def scored(trials):
    return as_events(trials, PLAIN).assign(accuracy=per_outcome(trials, (1, 0, 0, 1, 0)))


def coded(trials, code, where=True, scale=1):
    times = trials["response_time"] * scale
    return scored(trials).assign(response_time=times.mask(times.isna() & where, code))


def keyed(trials, sides, keys, column="arrow"):
    side = np.resize(range(len(sides)), 80)
    key = (side + (trials["outcome"] == "go_error")) % len(sides)
    pressed = key.map(dict(enumerate(keys))).where(trials["response_time"].notna())
    return as_events(trials, PLAIN).assign(**{column: np.array([*sides])[side]}, key_press=pressed)


def with_a_stray_key(trials):
    events = keyed(trials, (1, 2), (2, 3), "correct_response")
    events.loc[(trials["outcome"] == "go_error").idxmax(), "key_press"] = 1
    return events


def write_study(root, events_of):
    for person, trials in enumerate(TRUTHS):
        write(path_of(root, person), events_of(trials, person))


READ = {
    "three arrows": lambda t, _: keyed(t, ("left", "right", "up"), (1, 3, 2)),
    "L and R": lambda t, _: keyed(t, "LR", (1, 2)),
    "X and O": lambda t, _: keyed(t, "XO", "zm", "stimulus"),
    "shifted key codes": lambda t, _: with_a_stray_key(t),
}
DRAFTED = {
    "999 among seconds": lambda t, _: coded(t, 999),
    "99999 among milliseconds": lambda t, _: coded(t, 99999, scale=1000),
    "a deadline in one run": lambda t, person: coded(t, 1.5, person == 2),
    "a deadline for each site": lambda t, person: coded(t, (1.25, 1.5)[person % 2]),
    "a deadline in either unit": lambda t, p: coded(
        t, 1.5 * 1000 ** (p % 2), scale=1000 ** (p % 2)
    ),
    "a deadline on go trials alone": lambda t, _: coded(t, 1.5, t["outcome"] == "go_omission"),
    "that with jitter": lambda t, _: coded(
        t, 1.5 + t["onset"] / 9000, t["outcome"] == "go_omission"
    ),
    "a deadline and one n/a": lambda t, _: coded(
        t, 1.5, t.index != (t["outcome"] == "stop_success").idxmax()
    ),
    "keys swapped for one": lambda t, p: keyed(t, ("left", "right"), (2, 1) if p == 1 else (1, 2)),
    "other keys for one": lambda t, p: keyed(t, ("left", "right"), (3, 4) if p == 1 else (1, 2)),
}


@pytest.mark.parametrize("name", READ)
def test_read_without_settings(tmp_path, name):
    write_study(tmp_path, READ[name])
    assert list(read_trials(tmp_path)["outcome"]) == list(pd.concat(TRUTHS)["outcome"])


@pytest.mark.parametrize("name", DRAFTED)
def test_one_draft_reads_the_whole_study(tmp_path, name):
    write_study(tmp_path, DRAFTED[name])
    with pytest.raises(InputError, match="216 go, 12 go_error, 12 go_omission, 40 stop_s") as fault:
        read_trials(tmp_path)
    trials = read_trials(tmp_path, config={"events": drafted(fault)})
    assert list(trials["outcome"]) == list(pd.concat(TRUTHS)["outcome"])


def test_one_run_with_its_types_reversed_is_refused(tmp_path):
    reverse = {"go": "stop", "stop": "go"}
    write_study(tmp_path, lambda t, person: scored(t).replace(reverse if person == 1 else {}))
    with pytest.raises(InputError, match=r"sub-1_task.*trial types or the responses are misread"):
        read_trials(tmp_path)


def test_a_stimulus_that_the_keys_do_not_follow_scores_nothing(tmp_path):
    events = as_events(TRUTHS[0], PLAIN).assign(stimulus=np.resize([*"AAAAAAAAAB"], 80), key=1)
    trials = read_events(write(tmp_path / "e.tsv", events))
    assert "go_error" not in set(trials["outcome"])
    assert "all count as correct" in trials.attrs["notes"][0]


def test_a_run_of_wrong_responses_names_the_setting(tmp_path):
    write_study(tmp_path, lambda t, p: scored(t).assign(accuracy=0) if p == 1 else scored(t))
    paths = [path_of(tmp_path, person) for person in range(4)]
    assert "events.swapped_buttons" in Reader(paths, EventsSettings()).read(paths[1]).notes[0]


def test_files_outside_a_dataset_share_one_mapping(tmp_path):
    """As for a TrialTable node. Alone, the second run's keys would be taken as right."""
    keys = [(2, 1) if run == 1 else (1, 2) for run in range(12)]
    events = [keyed(true_trials(run), ("left", "right"), keys[run]) for run in range(12)]
    files = [str(write(tmp_path / f"{run}.tsv", each)) for run, each in enumerate(events)]
    study, visit = given_files.study_of_events(tmp_path, files, [])
    visit = given_files.with_files(visit, "events", "events_files", files)
    trials, _ = prepare_trials(visit, study.settings, study_reader(study), learn=False)
    assert (trials.query("run == '2'")["outcome"] == "go_error").sum() == 54
