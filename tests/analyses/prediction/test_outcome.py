import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from pstop.analyses.prediction.maths.outcome import code_clinical
from pstop.analyses.prediction.settings import PredictSettings
from pstop.errors import InputError


def code(outcome, positive=None, **covariates):
    ids = [f"sub-{i:02d}" for i in range(len(outcome))]
    table = pd.DataFrame({"relapse": outcome, **covariates}, index=ids)
    settings = PredictSettings(outcome="relapse", positive=positive, covariates=tuple(covariates))
    return code_clinical(table, settings, "participants.tsv")


@pytest.mark.parametrize(
    ("common", "rare", "positive", "case"),
    [
        (1, 0, None, "1"),
        (2.0, 10.0, None, "10"),
        (True, False, None, "True"),
        ("yes", "no", None, "yes"),
        ("case", "Control", None, "case"),
        ("DSU", "PSU", None, "PSU"),
        ("PSU", "DSU", "psu", "PSU"),
        (1.0, 0.0, 0, "0"),
        (0, 1, 1.0, "1"),
        ("true", "false", False, "false"),
    ],
)
def test_which_value_is_the_case(common, rare, positive, case):
    clinical = code([common] * 14 + [rare] * 10, positive)
    assert clinical.case == case
    assert clinical.is_case.sum() == (14 if str(common).startswith(case) else 10)


def test_spellings_of_one_value_are_one_value():
    clinical = code(["yes"] * 9 + [" Yes"] + ["no"] * 10)
    assert (clinical.case, clinical.is_case.sum()) == ("yes", 10)


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        (["yes", "no"] * 10 + ["maybe"], r"has 3 values: .*'maybe' \(1\).* is at sub-20"),
        (["yes"] * 9 + ["no"] * 30, r"too few cases.*'yes' \(9\).*at least 10"),
        (["no"] * 30, "too few cases"),
        (["yes", "no", None] * 9, "9 have no value"),
        ([np.nan] * 30, "30 have no value; the rest have none"),
        (list(np.arange(40) / 7), "has 40 values"),
    ],
)
def test_unusable_outcomes_are_refused(outcome, message):
    with pytest.raises(InputError, match=f"'relapse' in participants.tsv.*{message}"):
        code(outcome)


def test_people_with_no_outcome_are_left_out_by_name():
    clinical = code([None, *["yes", "no"] * 10, None])
    assert len(clinical.ids) == 20 and "sub-00" not in clinical.ids
    assert "missing for 2 of 22" in clinical.notes[0] and "sub-00, sub-21" in clinical.notes[0]


def test_text_covariates_become_indicators_and_stay_missing():
    clinical = code([0, 1] * 12, site=[None, *"bc", *"abc" * 7], age=range(24))
    assert list(clinical.covariates) == ["site=b", "site=c", "age"]
    expected = [[np.nan, np.nan, 0], [1, 0, 1], [0, 1, 2], [0, 0, 3]]
    np.testing.assert_array_equal(clinical.covariates[:4], expected)
    assert "'site' is missing for sub-00" in clinical.notes[0]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([3] * 24, "does not vary"),
        ([np.inf, *range(23)], "infinite for sub-00"),
        ([f"note {i}" for i in range(24)], "24 different values"),
    ],
)
def test_unusable_covariates_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        code([0, 1] * 12, use=values)


def test_an_unknown_positive_value_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'relapsed'"):
        code(["relapsed", "well"] * 10, positive="relapse")


@pytest.mark.parametrize(
    "keys",
    [
        {"outcome": "relapse", "covariates": ["relapse"]},
        {"categorical": ["spe"]},
        {"categorical": [], "model_based": []},
        {"voxel_p": 3.0},
        {"folds": 1},
    ],
)
def test_bad_settings_are_refused(keys):
    with pytest.raises(ValidationError):
        PredictSettings(**keys)
