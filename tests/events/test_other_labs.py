"""Events as other labs' software writes them, and whether each drafted mapping reads its file."""

import shutil
import subprocess
import sys
import textwrap
import tomllib

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from pstop.api.inputs import check_dataset, load_settings, read_events, read_trials
from pstop.errors import InputError
from pstop.study.participants import as_covariate
from tests.study.helpers import (
    OUTCOMES,
    as_events,
    assert_same,
    per_outcome,
    true_trials,
    write,
    write_study,
)

TRUTH = true_trials()
RT, SSD = TRUTH["response_time"], TRUTH["stop_signal_delay"]
RT_MS, SSD_MS = ((times * 1000).fillna(0).round() for times in (RT, SSD))
KIND = per_outcome(TRUTH, ("go", "go", "go", "stop", "stop"))
IS_STOP = KIND == "stop"
ACCURACY = per_outcome(TRUTH, (1, 0, 0, 1, 0))
SIDE = pd.Series(np.resize([1, 2, 2, 1], 80))
KEY = SIDE.mask(TRUTH["outcome"] == "go_error", 3 - SIDE).where(RT.notna())
ARROW, HAND = (codes.map({1: "left", 2: "right"}) for codes in (SIDE, KEY))
TIMES = {"response_time": RT, "ssd": SSD}


def labelled(*labels):
    return {"trial_type": per_outcome(TRUTH, labels or OUTCOMES)}


def table(columns):
    return pd.DataFrame({"onset": TRUTH["onset"], "duration": 1, **columns})


def with_rows(label, onsets, events=None):
    extra = pd.DataFrame({"onset": onsets.dropna(), "trial_type": label})
    return pd.concat([as_events(TRUTH) if events is None else events, extra])


@pytest.fixture
def read(tmp_path):
    return lambda events, **mapping: read_events(write(tmp_path / "e.tsv", events), **mapping)


def draft_for(read, events):
    with pytest.raises(InputError) as refusal:
        read(events)
    return tomllib.loads(textwrap.dedent(str(refusal.value).partition("--config:")[2]))["events"]


# fmt: off
RECOGNISED = {
    "requested SOA": labelled() | {"rt": RT, "requested_soa": SSD, "true_soa": SSD + 0.004},
    "signal time": labelled() | {"rt": RT, "stop_signal_time": SSD},
    "IMAGEN": {
        "Trial Category": KIND.map({"go": "GO", "stop": "STOP_VAR"}),
        "Response Outcome": per_outcome(TRUTH, (
            "GO_SUCCESS", "GO_WRONG_KEY_RESPONSE", "GO_TOO_LATE", "STOP_SUCCESS", "STOP_FAILURE",
        )),
        "Delay": SSD_MS, "Relative Response Time": RT_MS,
    },
    "E-Prime": {
        "Procedure": KIND.str.title() + "Proc", "Slide1.RT": RT_MS, "Slide1.ACC": ACCURACY,
        "Fixation.ACC": 0, "SSD": SSD_MS,
    },
    "E-Prime keys": {"trial_type": KIND, "Stim.RESP": KEY, "Stim.CRESP": SIDE} | TIMES,
    "PsychoPy lists": {
        "trial_type": KIND, "key_resp.corr": ACCURACY, "ssd": SSD,
        "key_resp.rt": [f"[{time}, 0.9]" if time > 0 else "[]" for time in RT],
    },
    "short words": labelled("Go", "GE", "GM", "SuccInhib", "FailInhib") | TIMES,
    "side in the label": {"trial_type": KIND + "_" + ARROW, "response": HAND} | TIMES,
    "arrow and button": {"trial_type": KIND, "arrow": ARROW, "button": KEY.fillna(0)} | TIMES,
    "other key codes": {"trial_type": KIND, "response": KEY + 1, "correct_key": SIDE} | TIMES,
    "verdict named as a key": {"trial_type": KIND, "correct_response": ACCURACY} | TIMES,
    "deadline for no response": labelled() | {"rt": RT.fillna(1), "ssd": SSD},
}
DRAFTED = {
    "STOP-IT": table({
        "signal": IS_STOP * 1, "correct": per_outcome(TRUTH, (4, 2, 1, 4, 3)), "rt": RT_MS,
        "reqSOA": SSD_MS, "trueSOA": SSD_MS + 3 * IS_STOP,
    }),
    "Inquisit": table({
        "values.signal": IS_STOP * 1, "values.correct": ACCURACY * 2, "values.rt": RT_MS,
        "values.ssd": SSD_MS,
    }),
    "1 and 2": table({"trial_type": KIND, "accuracy": 2 - ACCURACY} | TIMES),
    "practice": pd.concat([
        as_events(TRUTH).head(8).eval("onset = onset - 60").assign(phase="practice"),
        as_events(TRUTH).assign(phase="test"),
    ]),
    "a further row for the signal": with_rows("stop_signal", TRUTH["onset"] + SSD),
}
# fmt: on


@pytest.mark.parametrize("name", RECOGNISED)
def test_read_without_settings(read, name):
    assert_same(read(table(RECOGNISED[name])), TRUTH)


@pytest.mark.parametrize("name", DRAFTED)
def test_the_draft_needs_no_edit(read, name):
    assert_same(read(DRAFTED[name], **draft_for(read, DRAFTED[name])), TRUTH)


@pytest.mark.parametrize("lacking", OUTCOMES[1:])
def test_a_draft_from_a_file_that_lacks_an_outcome_reads_the_others(read, lacking):
    events = DRAFTED["STOP-IT"]
    assert_same(read(events, **draft_for(read, events[TRUTH["outcome"] != lacking])), TRUTH)


def test_any_go_does_not_hide_coded_errors(read):
    with pytest.raises(InputError, match="go_error"):
        read(DRAFTED["STOP-IT"], outcomes={"any_go": {"signal": 0}, "any_stop": {"signal": 1}})


def test_the_draft_for_a_row_per_event(read):
    events = with_rows("StopStimulus", TRUTH["onset"] + SSD, table({"trial_type": "GoStimulus"}))
    events = with_rows("Response", TRUTH["onset"] + RT, events)
    trials = read(events, **draft_for(read, events))
    assert_same(trials, TRUTH.replace("go_error", "go"))
    assert "all count as correct" in trials.attrs["notes"][0]


def test_untimed_stop_trials_are_not_all_successes(read):
    columns = {"trial_type": KIND, "go_rt": RT[~IS_STOP], "response": HAND, "arrow": ARROW}
    events = table(columns | {"ssd": SSD})
    assert_same(read(events, **draft_for(read, events)), TRUTH.assign(response_time=RT[~IS_STOP]))


def test_pressing_one_key_throughout_is_not_perfect(read):
    columns = {"trial_type": KIND, "response": KEY * 0 + 1, "correct_response": SIDE}
    trials = read(table(columns | TIMES))
    assert 20 < (trials["outcome"] == "go_error").sum() < 30


def test_feedback_rows_are_not_trials(read):
    assert_same(read(with_rows("feedback_correct", TRUTH["onset"] + 1.4)), TRUTH)


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (with_rows("response", TRUTH["onset"][::9] + 1), "neither go nor stop"),
        (with_rows("junk", TRUTH["onset"][::9] + 1), "9 unusable rows"),
        (table(labelled() | {"rt": RT, "SOA": TRUTH["onset"].diff()}), "go trials have it too"),
        (table(labelled() | {"rt": RT, "delay": SIDE * 0.5}), "go trials have it too"),
        (table({"trial_type": KIND, "rt": RT_MS.replace(0, 1250)}), r"no_response = \[1250\]"),
    ],
)
def test_lookalikes_are_refused(read, events, message):
    with pytest.raises(InputError, match=message):
        read(events)


def test_copied_events(tmp_path):
    def path(person, run):
        return tmp_path / f"sub-{person}/func/sub-{person}_task-stop_run-{run}_events.tsv"

    for seed, (person, run) in enumerate([("a", 1), ("a", 2), ("b", 1)]):
        write(path(person, run), as_events(true_trials(seed)))
    shutil.copy(path("a", 1), path("a", 3))
    result = check_dataset(tmp_path)
    assert "sub-a, run 3: its events seem to be a copy of run 1's" in result.text
    assert not result.problems
    assert len(read_trials(tmp_path)) == 4 * 80
    shutil.copy(path("a", 2), path("b", 2))
    assert (
        "sub-b: a run has the same response times as one of sub-a" in check_dataset(tmp_path).text
    )


def test_a_copied_run_counts_once_in_behaviour(tmp_path):
    for run, seed in enumerate((0, 1, 0), start=1):
        path = tmp_path / f"bids/sub-a/func/sub-a_task-stop_run-{run}_events.tsv"
        write(path, as_events(true_trials(seed)))
    arguments = [tmp_path / "bids", tmp_path / "out", "behavior", "--n-cpus", "1"]
    subprocess.run([sys.executable, "-m", "pstop.workflows", *arguments], check=True)
    assert list(pd.read_csv(tmp_path / "out/group/behavior.tsv", sep="\t")["n_stop"]) == [40]


def test_codes_for_a_missing_covariate():
    def covariate(*values):
        people = pd.DataFrame({"participant_id": ["sub-a", "sub-b", "sub-c"], "x": values})
        return list(as_covariate(people, "x"))

    for code in ("999", "-99", "-9"):
        with pytest.raises(InputError, match="sub-b, but that looks like a code"):
            covariate("20", code, "45")
    assert covariate("400", "999", "0") == [400, 999, 0]
    assert covariate("-4", "-9", "3") == [-4, -9, 3]


def test_a_limit_typed_in_milliseconds(tmp_path):
    (tmp_path / "c.toml").write_text("[events]\nmax_response_time = 1000")
    with pytest.raises(InputError, match="max_response_time"):
        load_settings([tmp_path / "c.toml"])


def test_neither_scan_of_a_copied_file_is_fitted(tmp_path):
    write_study(tmp_path, labels=["a"])
    for path in list(tmp_path.rglob("sub-a_task-stop_*")):
        for run in (1, 2):
            shutil.copy(path, path.with_name(path.name.replace("stop_", f"stop_run-{run}_")))
        path.unlink()
    (second,) = tmp_path.rglob("*run-2*preproc_bold.nii.gz")  # or the scans are copies too
    other = np.random.default_rng(1).normal(1000, 10, nib.load(second).shape).astype(np.int16)
    nib.save(nib.Nifti1Image(other, nib.load(second).affine), second)
    assert "no run is left to fit" in check_dataset(tmp_path).text
    write(tmp_path / "sub-a/func/sub-a_task-stop_run-2_events.tsv", as_events(true_trials(1)))
    assert "Left out" not in check_dataset(tmp_path).text
