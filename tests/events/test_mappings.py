"""The `[events]` settings."""

import textwrap
import tomllib

import numpy as np
import pandas as pd
import pytest

from pstop.api.inputs import read_events
from pstop.errors import InputError
from tests.study.helpers import OUTCOMES, as_events, assert_same, per_outcome, true_trials, write

TRUTH = true_trials()
IS_STOP = TRUTH["outcome"].str.startswith("stop")
CODES = {"any_go": {"code": 0}, "any_stop": {"code": 1}}
ROWS = {
    "cue": {"trial_type": "go"},
    "stop_signal": {"trial_type": "stop"},
    "response": {"trial_type": ["response", "wrong key"]},
}


@pytest.fixture
def read(tmp_path):
    return lambda events, **mapping: read_events(write(tmp_path / "e.tsv", events), **mapping)


def coded():
    return pd.DataFrame({
        "onset": TRUTH["onset"],
        "duration": TRUTH["stop_signal_delay"].fillna(0.2) * 1000,
        "code": IS_STOP * 1.0,
        "correctness": per_outcome(TRUTH, (1, 0, 0, 1, 0)),
        "rt": TRUTH["response_time"],
    })  # fmt: skip


def row_per_event():
    cues = pd.DataFrame({"onset": TRUTH["onset"], "trial_type": "go"})
    signals = cues.assign(onset=TRUTH["onset"] + TRUTH["stop_signal_delay"], trial_type="stop")
    keys = np.where(TRUTH["outcome"] == "go_error", "wrong key", "response")
    responses = cues.assign(onset=TRUTH["onset"] + TRUTH["response_time"], trial_type=keys)
    return pd.concat([signals, responses, cues]).dropna()


def test_numeric_codes_where_the_first_match_wins(read):
    outcomes = {
        "go_omission": {"code": 0, "rt": 0},
        "go": {"code": 0, "correctness": 1},
        "go_error": {"code": 0},
        "stop_success": {"code": 1, "correctness": True},
        "stop_error": {"code": 1},
    }
    delay = {"column": "duration", "unit": "ms"}
    assert_same(read(coded(), outcomes=outcomes, stop_signal_delay=delay), TRUTH)


def test_the_draft_in_a_refusal_reads_the_file(read):
    with pytest.raises(InputError) as refusal:
        read(coded())
    draft = tomllib.loads(textwrap.dedent(str(refusal.value).partition("--config:")[2]))
    assert_same(read(coded(), **draft["events"], stop_signal_delay="duration"), TRUTH)


def test_an_ignore_rule_alone_leaves_the_rest_to_recognition(read):
    cue = pd.DataFrame({"onset": ["?"], "trial_type": "warning cue"})
    events = pd.concat([cue, as_events(TRUTH)])
    assert_same(read(events, outcomes={"ignore": {"trial_type": "Warning  Cue"}}), TRUTH)


def test_a_rule_may_have_alternatives(read):
    events = as_events(TRUTH, "abcde").assign(side=np.resize(["left", "right"], 80))
    outcomes = {name: {"trial_type": code} for name, code in zip(OUTCOMES, "abcde", strict=True)}
    outcomes["go"] = [{"trial_type": "a", "side": side} for side in ("left", "right")]
    assert_same(read(events, outcomes=outcomes), TRUTH)


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ({"outcomes": {"any_go": {"code": 0}}}, r"20 row\(s\) match no rule.*code = '1.0'"),
        ({"outcomes": {"go": {"cod": 0}}}, "Did you mean 'code'"),
        ({"outcomes": {"stop_eror": {"code": 1}}}, "Did you mean 'stop_error'"),
        ({"outcomes": {"stop_success": {"code": 0}, "go": {"code": 1}}}, "have a response time"),
        ({"response_time": {"column": "rt", "unit": "ms"}, "outcomes": CODES}, "not plausible"),
    ],
)
def test_wrong_mappings_are_refused(read, mapping, message):
    with pytest.raises(InputError, match=message):
        read(coded(), **mapping)


def test_clock_times_in_milliseconds(read):
    events = as_events(TRUTH).iloc[:, 1:3].assign(start=TRUTH["onset"] * 1000)
    events["pressed_at"] = events["start"] + TRUTH["response_time"] * 1000
    events["tone_at"] = events["start"] + TRUTH["stop_signal_delay"] * 1000
    trials = read(
        events,
        onset={"column": "start", "unit": "ms"},
        response_time={"column": "pressed_at", "unit": "ms", "minus_onset": True},
        stop_signal_delay={"column": "tone_at", "unit": "ms", "minus_onset": True},
    )
    assert_same(trials, TRUTH)


def test_a_code_for_no_response(read):
    events = as_events(TRUTH).assign(response_time=TRUTH["response_time"].fillna(999))
    assert_same(read(events, no_response=999), TRUTH)


def test_slow_go_responses_become_errors(read):
    slow = (TRUTH["outcome"] == "go") & (TRUTH["response_time"] > 0.55)
    expected = TRUTH.assign(outcome=TRUTH["outcome"].mask(slow, "go_error"))
    assert slow.any()
    assert_same(read(as_events(TRUTH), max_response_time=0.55), expected)


def test_stop_rows_timed_from_the_signal(read):
    delay = TRUTH["stop_signal_delay"].fillna(0)
    events = as_events(TRUTH).assign(
        onset=TRUTH["onset"] + delay, response_time=TRUTH["response_time"] - delay
    )
    with pytest.raises(InputError, match="stop_rows_start_at"):
        read(events)
    assert_same(read(events, stop_rows_start_at="signal"), TRUTH)


def test_only_the_responses_timed_from_the_signal(read):
    times = TRUTH["response_time"] - TRUTH["stop_signal_delay"].fillna(0)
    events = as_events(TRUTH).assign(response_time=times)
    with pytest.raises(InputError, match="stop_response_from_signal"):
        read(events)
    assert_same(read(events, stop_response_from_signal=True), TRUTH)


def test_a_row_for_each_cue_signal_and_response(read):
    outcomes = {"go_error": {"trial_type": "wrong key"}}
    assert_same(read(row_per_event(), rows=ROWS, outcomes=outcomes), TRUTH)


def test_response_rows_may_carry_accuracy_and_may_repeat(read):
    events = row_per_event()
    events["accuracy"] = events["trial_type"].map({"response": 1, "wrong key": 0})
    again = events[events["trial_type"] == "response"].head(2)
    trials = read(pd.concat([events, again.assign(onset=again["onset"] + 0.1)]), rows=ROWS)
    assert_same(trials, TRUTH)
    assert trials.attrs["notes"][0].startswith("2 response(s) were left out")


def test_signal_rows_are_not_taken_for_trials(read):
    events = row_per_event().query("trial_type in ['go', 'stop']")
    events["response_time"] = TRUTH["response_time"]
    with pytest.raises(InputError, match=r"\[events.rows\]"):
        read(events)
    rows = {name: ROWS[name] for name in ("cue", "stop_signal")}
    assert_same(read(events, rows=rows), TRUTH.replace("go_error", "go"))


def test_rows_without_a_role_are_refused(read):
    with pytest.raises(InputError, match="wrong key"):
        read(row_per_event(), rows=ROWS | {"response": {"trial_type": "response"}})
