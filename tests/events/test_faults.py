"""Files that invite a misreading. Each is read rightly, or by the draft in its refusal."""

import textwrap
import tomllib

import numpy as np
import pandas as pd
import pytest

from pstop.api.inputs import read_events
from pstop.errors import InputError
from tests.events.test_other_labs import (
    ACCURACY,
    ARROW,
    HAND,
    IS_STOP,
    KEY,
    KIND,
    RT,
    SIDE,
    SSD,
    SSD_MS,
    TRUTH,
    labelled,
    table,
    with_rows,
)
from tests.study.helpers import assert_same, per_outcome, write

MS = (RT * 1000).round()
JITTER = pd.Series(np.random.default_rng(0).uniform(0, 1, 80)).round(2)
PLAIN = {"trial_type": KIND, "ssd": SSD}
SCORED = PLAIN | {"accuracy": per_outcome(TRUTH, (1, 0, 0, None, None))}
BEFORE_CUE = RT.mask(TRUTH["outcome"] == "stop_error", -0.01 - np.arange(80) / 500)
NO_GO = per_outcome(TRUTH, ("go", "go", "go", "NoGo", "NoGo"))


@pytest.fixture
def read(tmp_path):
    return lambda events, **mapping: read_events(write(tmp_path / "e.tsv", events), **mapping)


def drafted(refusal):
    return tomllib.loads(textwrap.dedent(str(refusal.value).partition("--config:")[2]))["events"]


def rows_for(cues, right, wrong):
    events = with_rows(
        right, (TRUTH["onset"] + RT)[TRUTH["outcome"] == "go"], table({"trial_type": cues})
    )
    return with_rows(wrong, (TRUTH["onset"] + RT)[TRUTH["outcome"] != "go"], events)


READ = {
    "a second column for failed stops": SCORED
    | {"GoRT": MS[~IS_STOP], "StopFailureRT": MS[IS_STOP].fillna(0)},
    "its name in words": SCORED
    | {"go_reaction_time": RT[~IS_STOP], "failed_stop_reaction_time": RT[IS_STOP]},
    "accuracy of the stopping": SCORED | {"go_rt": RT[~IS_STOP], "inhibit_acc": ACCURACY[IS_STOP]},
    "accuracy of the stopping, in one word": SCORED
    | {"go_rt": RT[~IS_STOP], "inhibitacc": ACCURACY[IS_STOP]},
    "quoted n/a": SCORED | {"rt": RT.astype(object).fillna('"n/a"')},
    "quoted labels": SCORED
    | {"trial_type": "'" + KIND + "'", "rt": RT.astype(object).fillna("'NA'")},
    "a code of -99": SCORED | {"rt": MS.fillna(-99)},
    "a code of -0.5": SCORED | {"rt": RT.fillna(-0.5)},
    "responses before the cue": SCORED | {"rt": BEFORE_CUE},
    "those beside a code": SCORED | {"rt": BEFORE_CUE.fillna(-1)},
    "omissions scored as correct": PLAIN
    | {"rt": RT.fillna(0), "correct": per_outcome(TRUTH, (1, 0, 1, 1, 0))},
    "a deadline beside labels": labelled("go", "go_error", "go", "stop_success", "stop_error")
    | {"rt": RT.fillna(1)},
    "go/no-go": {"trial_type": NO_GO, "rt": RT, "accuracy": ACCURACY},
}
DRAFTED = {
    "times of go trials alone": table(SCORED | {"go_rt": MS[~IS_STOP], "primaryrt": MS}),
    "keys of stop trials alone": table(
        SCORED | {"go_rt": RT[~IS_STOP], "StopTrialResponse": HAND[IS_STOP]}
    ),
    "another column beside response_time": table(
        SCORED | {"response_time": RT[~IS_STOP], "failed_stop_reaction_time": RT[IS_STOP]}
    ),
    "keys for all": table(SCORED | {"go_rt": RT[~IS_STOP], "button": KEY.fillna(0)}),
    "a jittered deadline": table(SCORED | {"rt": RT.fillna(1.25 + JITTER / 50)}),
    "a loose deadline in ms": table(SCORED | {"rt": MS.fillna(1000 + JITTER * 80)}),
    "a jittered deadline beside labels": table(labelled() | {"rt": RT.fillna(2 + JITTER / 50)}),
    "999 among longer times": table(SCORED | {"rt": (MS * 2 + 0.5).fillna(999)}),
    "swapped buttons": table(
        labelled("go", "go", "go", "stopsuccess", "stopfail")
        | {"rt": RT.fillna(0), "accuracy": per_outcome(TRUTH, (0, 1, 0, 1, 0))}
    ),
    "swapped beside plain labels": table(
        PLAIN | {"rt": RT, "accuracy": per_outcome(TRUTH, (0, 1, 0, 1, 0))}
    ),
    "onsets in ms": table(labelled() | {"onset": TRUTH["onset"] * 1000, "rt": RT}),
    "no-go with response rows": rows_for(NO_GO.replace("NoGo", "ng"), "cor", "err"),
    "the same in words": rows_for(NO_GO, "correct_response", "incorrect_response"),
}


@pytest.mark.parametrize("name", READ)
def test_read_without_settings(read, name):
    assert list(read(table(READ[name]))["outcome"]) == list(TRUTH["outcome"])


@pytest.mark.parametrize("name", DRAFTED)
def test_the_draft_gives_the_counts_that_it_states(read, name):
    with pytest.raises(InputError) as refusal:
        read(DRAFTED[name])
    counts = "54 go, 3 go_error, 3 go_omission, 10 stop_success, 10 stop_error."
    assert counts in str(refusal.value)
    assert list(read(DRAFTED[name], **drafted(refusal))["outcome"]) == list(TRUTH["outcome"])


@pytest.mark.parametrize("name", READ)
def test_the_mapping_that_was_used_can_be_given_back(read, name):
    first = read(table(READ[name]))
    pd.testing.assert_frame_equal(read(table(READ[name]), **first.attrs["mapping"]), first)


@pytest.mark.parametrize("keys", [(1, 2), ("f", "j")])
def test_keys_that_the_responses_do_not_settle_are_asked_for(read, keys):
    is_wrong = (TRUTH.index % 3 > 0) & RT.notna() & ~IS_STOP
    pressed = (
        SIDE.mask(is_wrong, 3 - SIDE).map(dict(zip((1, 2), keys, strict=True))).where(RT.notna())
    )
    events = table(PLAIN | {"arrow": ARROW, "key_press": pressed, "rt": RT})
    with pytest.raises(InputError, match=f"{keys[0]} for left") as refusal:
        read(events)
    assert list(read(events, **drafted(refusal))["outcome"] == "go_error") == list(is_wrong)


def test_buttons_can_be_declared_unswapped(read):
    trials = read(DRAFTED["swapped buttons"], swapped_buttons=False)
    assert list(trials["outcome"]) == list(
        TRUTH["outcome"].replace({"go": "go_error", "go_error": "go"})
    )


def test_reversed_types_are_refused(read):
    events = table({"code": IS_STOP * 1, "rt": RT})
    with pytest.raises(InputError, match="trial types or the responses are misread"):
        read(events, outcomes={"any_go": {"code": 1}, "any_stop": {"code": 0}})


def test_lists_of_columns_and_an_offset(read):
    onsets = TRUTH["onset"] + 8
    columns = {"a": onsets[~IS_STOP], "b": onsets[IS_STOP], "c": MS[~IS_STOP], "d": MS[IS_STOP]}
    events = pd.DataFrame(labelled() | columns | {"ssd": SSD})
    assert_same(read(events, onset=["a", "b"], response_time=["c", "d"], onset_offset=-8), TRUTH)
    with pytest.raises(InputError, match="has no column 'e'"):
        read(events, onset=["a", "b"], response_time=["c", "e"])


def test_fast_go_responses_become_errors_on_request(read):
    fast = (TRUTH["outcome"] == "go") & (RT < 0.45)
    trials = read(table(labelled() | {"rt": RT, "ssd": SSD}), min_response_time=0.45)
    assert fast.any()
    assert_same(trials, TRUTH.assign(outcome=TRUTH["outcome"].mask(fast, "go_error")))


@pytest.mark.parametrize("no_go", ["rows", "outcomes"])
def test_a_no_go_cue_among_rows(read, no_go):
    rows = {"cue": {"trial_type": ["go", "ng"]}, "response": {"trial_type": ["cor", "err"]}}
    mapping = {"rows": rows, "outcomes": {"go_error": {"trial_type": "err"}}}
    mapping[no_go] |= {"stop_signal" if no_go == "rows" else "any_stop": {"trial_type": "ng"}}
    trials = read(DRAFTED["no-go with response rows"], **mapping)
    assert_same(trials, TRUTH.assign(stop_signal_delay=np.nan))
    assert trials.attrs["mapping"]["paradigm"] == "go/no-go"
    rows["response_window"] = 0.55
    assert (
        "response_window" in read(DRAFTED["no-go with response rows"], **mapping).attrs["notes"][0]
    )


def test_the_duration_is_kept(read):
    assert set(read(table(labelled()))["duration"]) == {1}


CODES = per_outcome(
    TRUTH, ("CorrectGo", "IncorrectGo", "IncorrectGo", "CorrectStop", "IncorrectStop")
)
SINCE_SIGNAL = (MS - SSD_MS)[IS_STOP].fillna(0)
CUE_MS = TRUTH["onset"] * 1000
LAYOUTS = {
    "UCLA": table(
        {
            "trial_type": KIND.str.upper(),
            "ReactionTime": RT.fillna(0),
            "LadderTime": SSD_MS,
            "StopSignalDelay": SSD.where(RT.isna(), 0),
            "TrialOutcome": per_outcome(
                TRUTH,
                ("SuccessfulGo", "JUNK", "UnuccessfulGo", "SuccessfulStop", "UnsuccessfulStop"),
            ),
        }
    ),
    "ABCD trial-level": table(
        {
            "sst_expcon": KIND.map({"go": "GoTrial", "stop": "VariableStopTrial"}),
            "sst_primaryrt": MS,
            "sst_go_rt": MS[~IS_STOP],
            "sst_choiceacc": per_outcome(TRUTH, (1, 0, None, None, 1)),
            "sst_inhibitacc": ACCURACY[IS_STOP],
            "sst_ssd_dur": SSD * 1000,
        }
    ),
    "ABCD E-Prime and ABCC": pd.DataFrame(
        {
            "TrialCode": CODES,
            "Go.OnsetTime": TRUTH["onset"][~IS_STOP],
            "Go.RT": MS[~IS_STOP].fillna(0),
            "SSD.OnsetTime": TRUTH["onset"][IS_STOP],
            "SSDDur": SSD * 1000,
            "SSD.RT": SSD * 0,
            "StopSignal.RT": SINCE_SIGNAL.where(SINCE_SIGNAL <= 200, 0),
            "StopSignal.Duration": SSD * 0 + 200,
            "Fix.RT": (SINCE_SIGNAL - 200).clip(lower=0),
            "Go.Duration": pd.Series(1000, TRUTH.index)[~IS_STOP],
        }
    ),
    "ABCD events": table(
        labelled("correct_go", "incorrect_go", "noresp_go", "correct_stop", "incorrect_stop")
        | {
            "onset": TRUTH["onset"] + SSD.fillna(0),
            "response_time": RT - SSD.fillna(0),
            "duration_ssd": SSD,
            "response_time_go_adjusted": RT[~IS_STOP],
            "response_time_stop_adjusted": RT[IS_STOP],
        }
    ),
    "IMAGEN": pd.DataFrame(
        {
            "Trial Category": KIND.map({"go": "GO", "stop": "STOP_VAR"}),
            "Delay": SSD_MS,
            "Go Stimulus Presentation Time ": CUE_MS,
            "Absolute Response Time": CUE_MS + MS,
            "Response Outcome": per_outcome(
                TRUTH,
                (
                    "GO_SUCCESS",
                    "GO_WRONG_KEY_RESPONSE",
                    "GO_TOO_LATE",
                    "STOP_SUCCESS",
                    "STOP_FAILURE",
                ),
            ),
        }
    ),
    "STOP-IT": pd.concat(
        [
            pd.DataFrame({"onset": [0], "block_i": 0, "signal": "no", "rt": 500, "correct": True}),
            table(
                {
                    "block_i": 1,
                    "signal": KIND.map({"go": "no", "stop": "yes"}),
                    "SSD": SSD_MS + 200 * ~IS_STOP,
                    "rt": MS.astype(object).fillna("null"),
                    "correct": ACCURACY == 1,
                }
            ),
        ]
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_named_layouts(read, name):
    trials = read(LAYOUTS[name])
    assert_same(trials, TRUTH)
    assert trials.attrs["understood"][0] == f"The columns are those of {name}."


def test_a_score_that_the_layout_lacks_is_not_taken_for_correct(read):
    with pytest.raises(InputError, match="WrongKey"):
        read(LAYOUTS["UCLA"].replace("JUNK", "WrongKey"))


def test_stop_outcomes_must_not_run_against_the_staircase(read):
    steps = per_outcome(TRUTH, (0, 0, 0, 0.02, -0.02))
    columns = {"trial_type": KIND, "go_rt": RT[~IS_STOP], "ssd": 0.3 + steps.cumsum() - steps}
    trials = read(table(columns | {"accuracy": ACCURACY}))
    assert list(trials["outcome"]) == list(TRUTH["outcome"])
    with pytest.raises(InputError, match="staircase"):  # this one scores the button
        read(table(columns | {"accuracy": per_outcome(TRUTH, (1, 0, 0, 0, 1))}))
