"""Events files that are read with no settings, and those that must not be."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pstop.api.inputs import read_events
from pstop.errors import InputError
from pstop.events.words import read_label
from tests.study.helpers import OUTCOMES, as_events, assert_same, per_outcome, true_trials, write

TRUTH = true_trials()
IS_STOP = TRUTH["outcome"].str.startswith("stop")
PLAIN = ("go", "go", "go", "stop", "stop")

VOCABULARIES = [
    OUTCOMES,
    ("correct_go", "incorrect_go", "noresp_go", "correct_stop", "incorrect_stop"),
    ("CorrectGo", "IncorrectGo", "NoRespGo", "CorrectStop", "IncorrectStop"),
    ("GOCORRECT", "GOERROR", "GOMISS", "STOPSUCCESS", "STOPFAIL"),
    ("go_success", "go_failure", "go_failure", "stop_success", "stop_failure"),
    ("correct-go", "failed-go", "failed-go", "correct-stop", "failed-stop"),
    ("no-signal", "no-signal error", "no-signal miss", "signal-inhibit", "signal-respond"),
    ("no-stop", "no-stop wrong", "no-stop", "canceled", "non-canceled"),
    ("Go", "Go choice error", "Go omission error", "cancelled", "noncancelled"),
    ("go", "GE", "go", "SS", "SE"),
    ("GS", "GF", "GF", "SS", "FS"),
    ("go", "go_incorect", "go_ommission", "sucessful stop", "unsuccesfull stop"),
    ("SuccesfulGo", "UnuccessfulGo", "UnuccessfulGo", "succesfulstop", "unsuccesfulstop"),
    ("go", "go wrong", "go no response", "successful inhibition", "failed inhibition"),
    ("go_left", "go_left_error", "go timeout", "StopInhibit", "StopRespond"),
    ("go", "error", "miss", "inhibited", "not inhibited"),
    ("go", "go_error", "go", "NoGo_correct", "NoGo_false_alarm"),
    ("go", "go error", "go", "SS", "SS"),
    ("go hit", "go commission", "missed", "stop no response", "stop response"),
]


@pytest.fixture
def read(tmp_path):
    return lambda events, **mapping: read_events(write(tmp_path / "e.tsv", events), **mapping)


@pytest.mark.parametrize("labels", VOCABULARIES, ids="/".join)
def test_vocabularies(read, labels):
    assert_same(read(as_events(TRUTH, labels)), TRUTH)


@pytest.mark.parametrize("labels", VOCABULARIES[:15], ids="/".join)
@pytest.mark.parametrize("lacking", OUTCOMES[1:])
def test_a_file_that_lacks_an_outcome_is_read_alike(read, labels, lacking):
    trials = TRUTH[TRUTH["outcome"] != lacking]
    if lacking == "stop_error" and "SS" in labels:  # it may then just stand for "stop signal"
        with pytest.raises(InputError, match="all 10 stop trials would succeed"):
            read(as_events(trials, labels))
    else:
        assert_same(read(as_events(trials, labels)), trials)


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("accuracy", (1, 0, 0, 1, 0)),
        ("ACC", (1.0, 0.0, None, 1.0, 0.0)),
        ("correct", (True, False, False, True, False)),
        ("is_error", (0, 1, 1, 0, 1)),
        ("outcome", ("success", "failure", "failure", "success", "failure")),
        ("accuracy", ("correct", "incorrect", "NULL", "correct", "incorrect")),
        # These score the button, so a failed stop is "correct".
        ("response_accuracy", ("correct", "incorrect", "miss", None, "correct")),
        ("accuracy", (1, 0, 0, 0, 1)),
    ],
)
def test_type_and_outcome_in_two_columns(read, column, values):
    events = as_events(TRUTH, PLAIN).assign(**{column: per_outcome(TRUTH, values)})
    assert_same(read(events), TRUTH)


@pytest.mark.parametrize("column", ["is_stop", "stop_trial", "signal"])
def test_a_flag_gives_the_type(read, column):
    events = as_events(TRUTH).drop(columns="trial_type").assign(**{column: IS_STOP * 1})
    events["correct"] = per_outcome(TRUTH, (1, 0, 0, 1, 0))
    assert_same(read(events), TRUTH)


def test_pressed_and_correct_keys_give_go_errors(read):
    due = np.resize([1, 2], 80)
    pressed = np.where(TRUTH["outcome"] == "go_error", 3 - due, due)
    events = as_events(TRUTH, PLAIN).assign(correct_response=due, key_press=pressed)
    assert_same(read(events), TRUTH)


def test_columns_about_other_trials_are_not_read(read):
    events = as_events(TRUTH).assign(mean_rt=0.9, SSRT=0.2)
    events["previous_trial_type"] = events["trial_type"].shift()
    assert_same(read(events.rename(columns={"response_time": "key_resp.rt"})), TRUTH)


@pytest.mark.parametrize(
    ("scale", "none"), [(1, 0), (1000, 0), (1000, -1), (1000, "NaN"), (1, ""), (1, "miss")]
)
@pytest.mark.parametrize("names", [("RT", "SSD"), ("Reaction Time", "SS_delay")])
def test_units_and_codes_for_no_response(read, scale, none, names):
    events = as_events(TRUTH).iloc[:, :3]
    events[names[0]] = (TRUTH["response_time"] * scale).astype(object).fillna(none)
    events[names[1]] = TRUTH["stop_signal_delay"].ffill().fillna(0.25) * scale
    assert_same(read(events), TRUTH)


def test_accuracy_decides_where_only_go_trials_are_timed(read):
    events = as_events(TRUTH, PLAIN).assign(accuracy=per_outcome(TRUTH, (1, 0, 0, 1, 0)))
    times = {"response_time": TRUTH["response_time"][~IS_STOP]}
    assert_same(read(events.assign(**times)), TRUTH.assign(**times))


def test_go_and_stop_response_times_in_two_columns(read):
    times = TRUTH["response_time"]
    events = as_events(TRUTH).drop(columns="response_time")
    assert_same(read(events.assign(go_rt=times[~IS_STOP], stop_rt=times[IS_STOP])), TRUTH)


def test_scheduled_delays_replace_measured_ones(read):
    delays = TRUTH["stop_signal_delay"]
    measured = (delays + 0.002).mask(TRUTH["outcome"] == "stop_error", 0)
    events = as_events(TRUTH).assign(stop_signal_delay=measured)
    assert_same(read(events.assign(staircase_time=delays * 1000)), TRUTH)
    alone = read(events)
    assert alone["stop_signal_delay"][TRUTH["outcome"] == "stop_error"].isna().all()
    assert "not recorded" in alone.attrs["notes"][0]


def test_fillers_go_and_the_rest_is_sorted(read):
    fillers = pd.DataFrame({"onset": [0, None, 7], "trial_type": ["NULL", "rest_block", "ITI"]})
    trials = read(pd.concat([as_events(TRUTH), fillers]).sample(frac=1, random_state=0))
    assert_same(trials, TRUTH)
    assert "trial_type = NULL: not trials (1)" in trials.attrs["understood"]


def test_junk_takes_its_type_from_a_column_of_codes(read):
    labels = ("go", "junk", "junk", "successful stop", "failed stop")
    events = as_events(TRUTH, labels).assign(TrialType=IS_STOP * 1)
    events.loc[IS_STOP.idxmax(), "trial_type"] = "junk"
    expected = per_outcome(TRUTH, ("go", "go_other", *OUTCOMES[2:]))
    expected[IS_STOP.idxmax()] = "stop_other"
    assert list(read(events)["outcome"]) == list(expected)


def test_abcd_sets_late_and_early_responses_apart(read):
    labels = ("correct_go", "correctlate_go", "noresp_go", "correct_stop", "ssd_stop")
    expected = ("go", "go_other", "go_omission", "stop_success", "stop_other")
    assert list(read(as_events(TRUTH, labels))["outcome"]) == list(per_outcome(TRUTH, expected))


@pytest.mark.parametrize("column", ["response_time", "stop_signal_delay"])
@pytest.mark.parametrize("is_empty", [False, True])
def test_a_missing_column_costs_only_its_regressor(read, column, is_empty):
    events = as_events(TRUTH).assign(**{column: np.nan})
    trials = read(events if is_empty else events.drop(columns=column))
    assert_same(trials, TRUTH.assign(**{column: np.nan}))
    assert any("is not modelled" in note for note in trials.attrs["notes"])


def test_one_missing_response_time_keeps_its_trial(read):
    trials = TRUTH.copy()
    trials.loc[(trials["outcome"] == "go").idxmax(), "response_time"] = np.nan
    result = read(as_events(trials, VOCABULARIES[1]))
    assert_same(result, trials)
    assert result.attrs["notes"] == ("1 trial(s) labelled as answered have no response time.",)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (("go", "go", "catch", "stop", "stop"), "'catch'"),
        (("go", "go", "go", "stop_early", "stop_late"), "'stop_early'"),
        (("go", "go", "go", "stop", "no stop"), "'no stop'"),
        (("go", "go", "go", "stop-critical", "stop-noncritical"), "selective"),
        (("go", "go", "go", "stop_error", "stop_success"), "have a response time"),
        (("go", "go", "go", "stopped", "stopped"), "have a response time"),
        (("go", "go", "go", "wait", "wait"), "seem not to be trials"),
        ((1, 1, 1, 2, 2), "no column tells go trials"),
    ],
)
def test_unclear_labels_are_refused_with_what_was_seen(read, labels, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(as_events(TRUTH, labels))
    assert f"trial_type: {labels[0]} (" in str(refusal.value)
    assert "[events.outcomes]" in str(refusal.value)


@pytest.mark.parametrize("labels", [PLAIN, ("go", "go", "go", "SS", "SS")])
def test_stop_trials_without_outcomes_are_refused(read, labels):
    with pytest.raises(InputError, match="no outcome"):
        read(as_events(TRUTH, labels).drop(columns="response_time"))


def test_no_go_trials_beside_stop_trials_are_refused(read):
    events = as_events(TRUTH, PLAIN).drop(columns="stop_signal_delay")
    events.loc[events.index[IS_STOP][::2], "trial_type"] = "nogo"
    with pytest.raises(InputError, match="both no-go trials and stop trials"):
        read(events)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"accuracy": per_outcome(TRUTH, (2, 0, 0, 2, 0))}, "'2' in accuracy"),
        ({"onset": TRUTH["onset"] * 1000}, "milliseconds"),
        ({"onset": TRUTH["onset"].mask(TRUTH.index == 4)}, r"line 6: this trial's onset is n/a"),
        ({"onset": TRUTH["onset"].mask(TRUTH.index == 4, TRUTH["onset"][3])}, "same onset"),
        ({"response_time": TRUTH["response_time"].fillna(999)}, "no_response"),
        ({"response_time": TRUTH["response_time"].fillna(1.5)}, "no_response"),
        ({"response_time": TRUTH["response_time"] + TRUTH["onset"]}, "minus_onset"),
        ({"stop_signal_delay": (TRUTH["stop_signal_delay"] * 20).round()}, "neither seconds"),
        ({"SSD": TRUTH["stop_signal_delay"] + 0.5}, "could both be"),
    ],
)
def test_implausible_values_are_refused(read, change, message):
    with pytest.raises(InputError, match=message):
        read(as_events(TRUTH, PLAIN).assign(**change))


@given(
    st.sampled_from(["successful", "unsuccessful", "correct", "incorrect", "failed", "inhibited"]),
    st.data(),
)
def test_a_slip_never_reverses_a_meaning(word, data):
    at = data.draw(st.integers(0, len(word) - 1))
    slipped = word[:at] + data.draw(st.sampled_from(["", word[at] * 2, "e"])) + word[at + 1 :]
    assert read_label(f"{slipped}_stop") in (None, read_label(f"{word}_stop"))
