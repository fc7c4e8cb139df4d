"""The group and ROI steps on participant maps with known effects."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from pstop.analyses.group.step import infer_group_maps
from pstop.analyses.group.summary import GroupSummary
from pstop.analyses.rois.step import analyse_rois
from pstop.analyses.rois.summary import RoiSummary
from pstop.errors import InputError
from pstop.spaces.volume.nifti import read_volume
from tests.analyses.group.helpers import ball, people_table, smooth_noise
from tests.analyses.group.studies import GRID, Fitted

TARGET = ball(GRID.shape, 2)
GROUP = {"contrasts": ["upe", "spe"], "permutations": 99}
# Effects in groups a and b: the target is UPE-like in one and SPE-like in the other.
EFFECTS = {
    "upe": (3, 0), "goPstop": (2, -2), "stopSuccessPstop": (-2, -2), "stopErrorPstop": (-2, -2),
    "stopMinusGo": (0, 2),
}  # fmt: skip


def make(folder, sizes=(10, 12), **options):
    rng = np.random.default_rng(0)
    fitted, people = Fitted(folder, **options), people_table(sizes, rng)
    fitted.list_people(people)
    for number, (person, group) in enumerate(people[["participant_id", "group"]].to_numpy()):
        noise = smooth_noise(rng, len(EFFECTS), GRID.shape, fwhm=5)
        maps = {
            contrast: volume + effects[group == "b"] * TARGET
            for (contrast, effects), volume in zip(EFFECTS.items(), noise, strict=True)
        }
        mask = np.ones(GRID.shape, bool)
        mask[:, :, 0], mask[:, :, 7] = number > 7, number > 0
        fitted.add(person, maps, mask=mask)
    return fitted, people


def analyse(fitted, **tables):
    job = fitted.job(**{"group": GROUP} | tables)
    infer_group_maps(job, fitted.visits)
    analyse_rois(job, fitted.visits)
    return job.study.outputs


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    fitted, people = make(tmp_path_factory.mktemp("group"))
    people["ssrt"] = np.random.default_rng(1).normal(0.2, 0.03, len(people))
    path = fitted.study().outputs.table("behavior")
    path.parent.mkdir()
    people.to_csv(path, sep="\t", index=False)
    return fitted, analyse(fitted), people


def dacc_values(fitted, contrast):
    return fitted.table("roi_values").query("roi == 'dacc' and contrast == @contrast")


def test_the_planted_cluster_is_found_and_its_files_agree(done):
    fitted, outputs, _ = done
    table = fitted.table("clusters")
    assert " ".join(table) == (
        "contrast term cluster sign n_voxels volume_ul x y z peak_z p_fwe p_study label "
        "roi estimate leak_bound within_leak signature signature_groups"
    )
    (row,) = table.query("term == 'group'").itertuples()
    test = {"contrast": "upe", "term": "group"}
    kept = read_volume(outputs.image("statmap", **test, stat="z", desc="thresholded"))[0]
    assert (row.sign, row.p_fwe, row.n_voxels) == (1, 0.01, (kept != 0).sum())
    assert row.peak_z == pytest.approx(kept.max())
    assert np.linalg.norm([row.x + 3, row.y - 14, row.z - 40]) <= 8
    assert row.label.startswith(("Cingulate", "Supp_Motor", "Frontal_Sup_Medial"))
    effect = read_volume(outputs.image("statmap", **test, stat="effect"))[0]
    assert effect[TARGET].mean() == pytest.approx(3, abs=0.4)


def test_the_mask_tolerates_a_few_missing_people(done):
    _, outputs, _ = done
    coverage = read_volume(outputs.image("coverage"))[0][0, 0]
    np.testing.assert_allclose(coverage[[0, 1, 7]], [14 / 22, 1, 21 / 22])
    assert read_volume(outputs.image("mask"))[0][0, 0, [0, 1, 7]].tolist() == [0, 1, 1]


def test_the_summary_tells_what_ran_and_what_did_not(done):
    summary = GroupSummary.read(done[1].summary("group"))
    assert [(test.term, test.description) for test in summary.tests][1] == ("group", "a minus b")
    assert summary.notes[0].startswith("spe was not tested")
    assert "99 random sign flips" in summary.methods


def test_roi_values_are_means_over_covered_voxels(done):
    fitted = done[0]
    visit = fitted.study().outputs_of(fitted.visits[0])
    inside = read_volume(visit.statmap("upe", "effect"))[0][ball(GRID.shape, 1.5)]
    first = dacc_values(fitted, "upe").iloc[0]
    assert first["psc"] == pytest.approx(inside[inside != 0].mean())
    assert first["coverage"] == pytest.approx(14 / 19)
    np.testing.assert_array_equal(
        dacc_values(fitted, "stopErrorUpe")["psc"], -dacc_values(fitted, "stopErrorPstop")["psc"]
    )


def test_roi_tests_match_scipy(done):
    a, b = (part for _, part in dacc_values(done[0], "upe").groupby("group")["psc"])
    tests = done[0].table("roi_tests").query("roi == 'dacc' and contrast == 'upe'")
    for row, expected in (
        (tests.query("term == 'group'").iloc[0], stats.ttest_ind(a, b, equal_var=False)),
        (tests.query("group == 'b'").iloc[0], stats.ttest_1samp(b, 0)),
    ):
        found = row[["statistic", "df", "p", "ci_low", "ci_high"]].to_numpy(float)
        wanted = [expected.statistic, expected.df, expected.pvalue, *expected.confidence_interval()]
        np.testing.assert_allclose(found, wanted, rtol=1e-6)
    d = (a.mean() - b.mean()) / np.sqrt((a.var() + b.var()) / 2)
    g = tests.query("term == 'group'")["effect_size"].item()
    assert g == pytest.approx(d * (1 - 3 / (4 * 20 - 1)), rel=1e-3)


def test_signatures_tell_upe_from_spe(done):
    table = done[0].table("roi_signatures").query("roi == 'dacc'")
    assert dict(zip(table["group"], table["signature"], strict=True)) == {"a": "UPE", "b": "SPE"}


def test_correlations_match_scipy_and_statsmodels(done):
    fitted, _, people = done
    data = people.assign(psc=dacc_values(fitted, "upe")["psc"].to_numpy())
    table = fitted.table("roi_correlations").query("roi == 'dacc' and contrast == 'upe'")
    expected = stats.pearsonr(data["psc"][:10], data["ssrt"][:10])
    found = table.query("group == 'a'")[["r", "p", "ci_low", "ci_high"]].to_numpy()[0]
    np.testing.assert_allclose(found, [*expected, *expected.confidence_interval()], rtol=1e-6)
    p = smf.ols("psc ~ group + ssrt", data).fit().pvalues["ssrt"]
    assert table[table["group"].isna()]["p"].item() == pytest.approx(p)


@pytest.mark.parametrize("name", ["roi_tests", "roi_signatures", "roi_correlations"])
def test_clusters_get_no_inference(done, name):
    table = done[0].table(name)
    circular = table[table["roi"] == "upe_group_1"]
    assert len(circular)
    assert not circular["independent"].any()
    inferential = ["p", "p_corrected", "ci_low", "se", "statistic", "effect_size", "signature"]
    assert circular.filter(inferential).isna().all(axis=None)


def test_another_space_gets_no_labels_and_no_default_spheres(tmp_path):
    fitted, _ = make(tmp_path, space="T1w")
    outputs = analyse(fitted)
    assert fitted.table("clusters")["label"].isna().tolist() == [True, True]
    assert not any(roi.independent for roi in RoiSummary.read(outputs.summary("rois")).rois)


def test_no_regions_and_no_clusters_give_empty_tables(tmp_path):
    fitted, _ = make(tmp_path, sizes=(3, 3))
    outputs = analyse(fitted, rois={})
    assert all(fitted.table(name).empty for name in ("clusters", "roi_values", "roi_tests"))
    assert "sample is too small" in " ".join(GroupSummary.read(outputs.summary("group")).notes)


def test_masks_and_atlases_on_another_grid_become_regions(tmp_path):
    fitted, _ = make(tmp_path, sizes=(6, 7))
    labels = np.zeros((24, 24, 24), np.int16)
    labels[:4, 10:14, 10:14], labels[10:14, 10:14, 10:14] = 3, 7
    affine = GRID.affine @ np.array(
        [[-0.5, 0, 0, 11], [0, 0.5, 0, 0], [0, 0, 0.5, 0], [0, 0, 0, 1]]
    )
    atlas, graded = tmp_path / "atlas.nii.gz", tmp_path / "graded.nii.gz"
    nib.Nifti1Image(labels, affine).to_filename(atlas)
    nib.Nifti1Image(labels / 10, affine).to_filename(graded)
    rois = {
        "all": {"atlas": atlas}, "both": {"atlas": atlas, "labels": [3, 7]},
        "any": {"mask": atlas}, "likely": {"mask": graded, "threshold": 0.5},
    }  # fmt: skip
    outputs = analyse(fitted, rois=rois, group=GROUP | {"weighting": "precision"})
    found = RoiSummary.read(outputs.summary("rois")).rois[:5]
    assert {roi.name: roi.n_voxels for roi in found} == {
        "all_3": 8, "all_7": 8, "both": 16, "any": 16, "likely": 8,
    }  # fmt: skip
    tests = fitted.table("roi_tests").query("contrast == 'upe' and term == 'group' and independent")
    assert tests.set_index("roi")["estimate"].idxmax() == "all_7"
    assert tests["p_corrected"].min() == pytest.approx(5 * tests["p"].min())
    for roi, message in (
        ({"mask": graded}, "graded values"),
        ({"atlas": atlas, "labels": [4]}, "no label 4"),
        ({"center": [300, 0, 0]}, "holds no voxel"),
    ):
        with pytest.raises(InputError, match=message):
            analyse_rois(fitted.job(group=GROUP, rois={"x": roi}), fitted.visits)


def test_a_numeric_site_can_be_categorical(tmp_path):
    fitted, people = make(tmp_path)
    fitted.list_people(people.assign(site=pd.factorize(people["site"])[0]))
    outputs = analyse(fitted, group=GROUP | {"covariates": ["site"], "categorical": ["site"]})
    assert GroupSummary.read(outputs.summary("group")).tests[-1].statistic == "F"


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ({}, "'a' has only one participant"),
        ({"column": "", "contrasts": ["upee"]}, "Did you mean 'upe'"),
        ({"column": "", "covariates": ["mean_fd"]}, "'mean_fd' is the same for everyone"),
    ],
)
def test_an_impossible_design_is_refused_before_any_output(tmp_path, group, message):
    fitted, _ = make(tmp_path, sizes=(1, 4))
    with pytest.raises(InputError, match=message):
        infer_group_maps(fitted.job(group=group), fitted.visits)
    assert not (tmp_path / "out/group").exists()
