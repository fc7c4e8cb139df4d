import json
from dataclasses import replace
from io import BytesIO

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from pstop.analyses.prediction.inputs import check_outcome
from pstop.analyses.prediction.report.section import prediction_section
from pstop.analyses.prediction.step import predict_outcome
from pstop.api import prediction as api
from pstop.common.resources import Resources
from pstop.common.results import read_result
from pstop.config.settings import Settings
from pstop.errors import InputError
from pstop.report.blocks import Paragraph, Plot, Table
from pstop.study.job import Job
from tests.analyses.prediction import helpers
from tests.analyses.prediction.helpers import QUICK, participants_of, simulate_sample, write_study

CASE = r"$\yes{ <b>"
KEYS = QUICK | {"covariates": ["use0"], "half_split": True, "cluster_permutations": 9}


def settings_with(**keys):
    return Settings.model_validate({"predict": {"outcome": "relapse"} | QUICK | keys})


@pytest.fixture(scope="module")
def sample():
    made = simulate_sample(0, d=2)
    made.maps[1, 3] = np.nan  # too few stop errors
    made.maps[:, 4, :300] = np.nan  # a smaller mask
    return made


@pytest.fixture(scope="module")
def participants(sample):
    table = participants_of(sample).replace({"yes": CASE})
    table.loc[0, "relapse"] = table.loc[1, "use0"] = np.nan
    return table


@pytest.fixture(scope="module")
def study(sample, participants, tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    study, visits = write_study(folder, sample, settings_with(**KEYS), participants)
    predict_outcome(Job(study), visits)
    return study


def test_the_table_follows_from_the_participants_predictions(study):
    table = read_result(study.outputs.table("prediction")).set_index("predictors")
    assert list(table.index) == ["baseline", "categorical", "model_based", "all"]
    people = read_result(study.outputs.table("prediction_participants"))
    for name, own in people.groupby("predictors"):
        assert len(own) == own["participant_id"].nunique() == table.loc[name, "n"] == 87
        is_right = own["outcome"] == own["predicted"]
        assert table.loc[name, "accuracy"] == pytest.approx(is_right.mean())
        is_case = own["outcome"] == CASE
        assert table.loc[name, "sensitivity"] == pytest.approx(is_right[is_case].mean())
        aucs = [
            roc_auc_score(f["outcome"] == CASE, f["probability"]) for _, f in own.groupby("fold")
        ]
        assert table.loc[name, "auc"] == pytest.approx(np.mean(aucs))
    assert table.loc["model_based", "auc_low"] > 0.5


def test_the_planted_region_is_in_the_table_and_the_maps(study):
    rois = read_result(study.outputs.table("prediction_rois"))
    best = rois.loc[rois["importance"].idxmax()]
    assert (best["contrast"], best["sign"], best["kept"]) == ("spe", -1, True)
    np.testing.assert_allclose(best[["x", "y", "z"]].astype(float), (0, -16, 12), atol=3)
    assert best["odds_ratio_low"] < best["odds_ratio"] < best["odds_ratio_high"] < 1
    assert "p" not in rois and not rois["independent"].any()
    which = {"contrast": "spe", "desc": "prediction"}
    frequency = nib.load(study.outputs.image("statmap", **which, stat="frequency")).get_fdata()
    clusters = nib.load(study.outputs.image("dseg", **which)).get_fdata()
    assert frequency[6, 6, 6] == 1 and clusters[6, 6, 6] == best["cluster"]
    assert (clusters == best["cluster"]).sum() == best["n_voxels"]


def test_the_half_split_is_written_beside_the_nested_estimate(study):
    assert set(read_result(study.outputs.table("prediction_half_split"))["n"]) == {44}
    rois = read_result(study.outputs.table("prediction_half_split_rois"))
    assert rois["p_fwe"].min() == 0.1 and rois["p"].min() < 0.05


def test_the_report_has_both_procedures_and_names_who_lacks_what(study):
    section = prediction_section(study)
    text = " ".join(block.text for block in section.blocks if isinstance(block, Paragraph))
    assert "left out of the prediction: sub-001" in text
    assert "'use0' is missing for sub-002" in text
    assert "no errorMinusSuccess map for sub-004" in text
    assert sum(isinstance(block, Table) for block in section.blocks) == 6
    plots = [block for block in section.blocks if isinstance(block, Plot)]
    assert len({plot.name for plot in plots}) == 6
    for plot in plots[:3]:
        plot.figure.savefig(BytesIO(), dpi=30)  # fails if the label is read as mathematics
    assert section.findings[0].startswith("Baseline covariates for predicting")
    assert "), above chance" in section.findings[2]
    assert prediction_section(replace(study, space=None)) is None


def test_python_gives_the_same_result_in_any_row_order(study, sample, participants):
    maps, affine = helpers.images_of(sample), helpers.grid_of(sample).affine
    mask = nib.Nifti1Image(sample.elements.mask.astype(np.uint8), affine)
    result = api.predict_outcome(maps, participants[::-1], mask=mask, outcome="relapse", **KEYS)
    for name, table in (("", result.performance), ("_half_split", result.half_split.performance)):
        written = read_result(study.outputs.table(f"prediction{name}"))
        np.testing.assert_allclose(table["auc"], written["auc"])
    assert result.selection_frequency["spe"].get_fdata()[6, 6, 6] == 1
    with pytest.raises(InputError, match="Did you mean 'folds'"):
        api.predict_outcome(maps, participants, mask=mask, outcome="relapse", fold=3)


def test_no_cluster_is_chance_with_a_plain_statement(tmp_path):
    sample = simulate_sample(0, shape=(5, 5, 5), n_cases=10, n_controls=14)
    settings = settings_with(min_cluster_ul=1e6, half_split=True, permutations=3)
    study, visits = write_study(tmp_path, sample, settings)
    predict_outcome(Job(study), visits)
    table = read_result(study.outputs.table("prediction"))
    assert set(table["auc"]) == {0.5} and set(table["p_permutation"]) == {1}
    assert table["accuracy"].to_numpy() == pytest.approx(14 / 24)
    assert table["note"][2] == "No cluster survived in any training fold, so the result is chance."
    findings = json.loads(study.outputs.summary("prediction").read_text())["findings"]
    assert all("no cluster survived" in finding for finding in findings)
    assert prediction_section(study).findings == tuple(findings)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    sample = simulate_sample(0, shape=(4, 4, 4), n_cases=12, n_controls=12)
    table = participants_of(sample).assign(stage=["a", "b"] * 11 + ["c"] * 2)
    table["sparse"] = pd.Series([1.0, 2.0, 3.0])
    table["rare"] = pd.Series([1] * 3 + [0] * 21)
    return write_study(tmp_path_factory.mktemp("tiny"), sample, settings_with(), table)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"outcome": None}, "Set predict.outcome"),
        ({"outcome": "relaps"}, "Did you mean 'relapse'"),
        ({"outcome": "stage"}, r"participants.tsv has 3 values.*'c' is at sub-023, sub-024"),
        ({"outcome": "rare"}, "too few cases"),
        ({"outcome": "participant_id"}, "participant_id"),
        ({"folds": 13}, "at least 13 participants each"),
        ({"covariates": ["uses0"]}, "Did you mean 'use0'"),
        ({"covariates": ["sparse"]}, "missing for 21 of 24"),
        ({"model_based": ["SPE"]}, "Did you mean 'spe'"),
        ({"model_based": ["spe", "pstop"]}, "Keep one of them"),
    ],
)
def test_the_check_and_the_level_refuse_alike(tiny, keys, message):
    study, visits = replace(tiny[0], settings=settings_with(**keys)), tiny[1]
    with pytest.raises(InputError, match=message):
        check_outcome(study, visits)
    with pytest.raises(InputError, match=message):
        predict_outcome(Job(study), visits)


def test_group_levels_and_motion_pass_the_check_and_the_level(tiny):
    tables = {
        "predict": {"outcome": "stage", "covariates": ["mean_fd"]} | QUICK,
        "group": {"column": "stage", "levels": ["a", "b"]},
    }
    study, visits = replace(tiny[0], settings=Settings.model_validate(tables)), tiny[1]
    assert check_outcome(study, visits) == ()
    predict_outcome(Job(study), visits)
    assert set(read_result(study.outputs.table("prediction"))["n"]) == {22}


@pytest.mark.parametrize("column", ["site", ""])
def test_an_outcome_named_group_is_not_replaced_by_the_group_column(tmp_path, column):
    sample = simulate_sample(0, shape=(4, 4, 4), n_cases=10, n_controls=14)
    table = participants_of(sample).rename(columns={"relapse": "group"})
    table["site"] = ["north", "south"] * 12
    tables = {"predict": {"outcome": "group"} | QUICK, "group": {"column": column}}
    study, visits = write_study(tmp_path, sample, Settings.model_validate(tables), table)
    predict_outcome(Job(study), visits)
    people = read_result(study.outputs.table("prediction_participants"))
    assert dict(people[["participant_id", "outcome"]].to_numpy()) == dict(
        table[["participant_id", "group"]].to_numpy()
    )


def test_maps_that_cannot_be_held_or_do_not_exist_are_refused(tiny):
    study, visits = tiny
    with pytest.raises(InputError, match="Raise --mem-gb"):
        predict_outcome(Job(study, Resources(mem_gb=0.1)), visits)
    study = replace(study, settings=settings_with(model_based=["goPstop"]))
    with pytest.raises(InputError, match="24 of 24 participants have no goPstop map"):
        predict_outcome(Job(study), visits)


def test_python_names_what_is_wrong_with_its_input():
    sample = simulate_sample(0, shape=(4, 4, 4), n_cases=12, n_controls=12)
    maps, people = helpers.images_of(sample), participants_of(sample)
    good = {"maps": maps, "participants": people, "mask": maps["spe"]["sub-001"]}

    def with_image(image):
        return {"maps": maps | {"upe": maps["upe"] | {"sub-002": image}}}

    faults = {
        "no contrast 'stopMinusGo'": {"maps": maps["spe"]},
        "no column 'participant_id'": {"participants": people.drop(columns="participant_id")},
        "two rows for sub-001": {"participants": pd.concat([people, people[:1]])},
        "no row for the map of sub-001": {"participants": people[1:]},
        "upe map of sub-002 is not a 3D": with_image(np.ones((4, 4, 4))),
        "sub-002 is on another": with_image(nib.Nifti1Image(np.ones((4, 4, 4)), np.eye(4))),
        "mask is empty": {
            "mask": nib.Nifti1Image(np.zeros(good["mask"].shape), good["mask"].affine)
        },
    }
    for message, fault in faults.items():
        with pytest.raises(InputError, match=message):
            api.predict_outcome(**good | fault, outcome="relapse")
