"""The ROI step on participant maps with known effects."""

import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from pstop.analyses.group.summary import GroupSummary
from pstop.analyses.rois.summary import RoiSummary
from pstop.common.results import read_result, read_rows
from pstop.common.writer import Writer
from pstop.spaces.volume.nifti import read_volume
from tests.analyses.group.studies import GRID, Fitted
from tests.analyses.group.test_steps import GROUP, TARGET, analyse, make


def test_each_group_gets_a_map_of_its_own_signature(tmp_path):
    fitted, _ = make(tmp_path)
    outputs = analyse(fitted)
    for group, signature in (("a", "UPE"), ("b", "SPE")):
        path = outputs.image("dseg", group=group, desc="signature")
        labels = read_volume(path)[0]
        names = json.loads(path.with_suffix("").with_suffix(".json").read_text())["Levels"]
        assert {names[str(code)] for code in np.unique(labels[labels > 0])} == {signature}
        assert labels[TARGET].astype(bool).mean() > 0.7
        assert not labels[~TARGET].any()
    cluster = fitted.table("clusters").query("contrast == 'upe' and term == 'group'").iloc[0]
    assert (cluster["signature"], cluster["signature_groups"]) == ("UPE", "a")
    assert cluster["estimate"] == pytest.approx(3, abs=0.5)
    # These fits, like those of format 1, have no time courses.
    assert np.isnan(cluster["leak_bound"])
    assert fitted.table("roi_timecourses").empty
    summary = RoiSummary.read(outputs.summary("rois"))
    notes = " ".join(summary.notes)
    assert "kept no time courses" in notes
    assert "skipped: thalamus, anterior_insula" in notes
    assert "thalamus" not in set(fitted.table("roi_values")["roi"])
    assert "from Ide et al. (2013)" in summary.methods
    assert any(reference.startswith("Ide JS") for reference in summary.references)


def test_a_named_roi_limits_the_search_and_lost_labels_are_named(tmp_path):
    fitted, _ = make(tmp_path, sizes=(6, 7))
    labels = np.zeros((40, 12, 12), np.int16)
    labels[5:7], labels[30:] = 1, 2
    nib.Nifti1Image(labels, GRID.affine).to_filename(atlas := tmp_path / "atlas.nii.gz")
    rois = {"cingulate": {"region": ["Cingulate_Mid"]}, "mine": {"atlas": atlas}}
    outputs = analyse(fitted, rois=rois, group=GROUP | {"mask": "cingulate"})
    group, summary = (
        GroupSummary.read(outputs.summary("group")),
        RoiSummary.read(outputs.summary("rois")),
    )
    assert group.search_mask == "AAL3's Cingulate_Mid"
    assert group.n_voxels == summary.rois[0].n_voxels < 300
    assert "No participant has data in these ROIs: mine_2." in summary.notes


@pytest.mark.parametrize("sessions", ["average", ["b", "a"]])
def test_sessions_keep_their_own_values_and_get_a_correlation(tmp_path, sessions):
    rng, fitted = np.random.default_rng(0), Fitted(tmp_path)
    values = rng.normal(size=(8, 1)) + rng.normal(0, 0.5, (8, 2))
    fitted.list_people(pd.DataFrame({"participant_id": [f"sub-{n}" for n in range(8)]}))
    for (number, place), value in np.ndenumerate(values):
        fitted.add(f"sub-{number}", {"upe": value}, session="ab"[place])
    group = {"contrasts": ["upe"], "permutations": 19, "sessions": sessions}
    analyse(fitted, group=group, rois={"dacc": {"center": [-3, 14, 40]}})
    found = fitted.table("roi_sessions").pivot(
        index="participant_id", columns="session", values="psc"
    )
    np.testing.assert_allclose(found, values, rtol=1e-6)
    covariance = np.cov(values.T)
    icc = fitted.table("roi_reliability").query("contrast == 'upe'")["icc"].item()
    assert icc == pytest.approx(2 * covariance[0, 1] / covariance.trace(), rel=1e-5)


def test_a_table_written_in_parts_reads_back_whole_or_by_label(tmp_path):
    table = pd.DataFrame({"roi": ["a", "b\tc", "=1+1", "NA"], "psc": [1.5, np.nan, 3, 4]})
    sizes = []
    writer = Writer(lambda _path, _partial, pieces: sizes.append(sum(map(len, pieces))))
    writer.write_tables(path := tmp_path / "t.tsv", [table[:2], table[2:]], {"roi": "", "psc": ""})
    pd.testing.assert_frame_equal(read_result(path), table)
    assert sizes[:2] == [0, path.stat().st_size]
    assert list(read_rows(path, "roi", {"=1+1", "b\tc"})["roi"]) == ["b\tc", "=1+1"]
