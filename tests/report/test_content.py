import html
import re
import shutil
from urllib.parse import unquote

import numpy as np
import pytest
from bids import BIDSLayout
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import apply_affine
from PIL import Image

from pstop.report.text import number, p_value
from pstop.spaces.volume.nifti import Grid
from pstop.spaces.volume.slices import Anatomy
from pstop.spaces.volume.voxels import sample_nearest
from tests.analyses.simulation.helpers import tiny_study
from tests.report.helpers import analyse, multiply_participants, rebuild_report


def section(out_dir, anchor):
    page = (out_dir / "report.html").read_text()
    return html.unescape(re.search(f'<section id="{anchor}">(.*?)</section>', page, re.S)[1])


@given(st.floats(-1e9, 1e9))
def test_a_number_reads_back_as_itself(value):
    text = number(value).replace("\N{MINUS SIGN}", "-").replace(",", "")
    assert float(text) == pytest.approx(value, rel=0.05 if abs(value) < 0.001 else 0.005)


@given(st.floats(0.049, 0.051) | st.floats(0.001, 1))
def test_rounding_never_moves_a_p_value_across_the_usual_level(p):
    assert (float(p_value(p)) < 0.05) == (p < 0.05)


@given(st.permutations(range(3)), st.tuples(*[st.sampled_from([-4, 4])] * 3))
def test_slices_have_left_on_the_left_however_the_image_is_stored(order, steps):
    affine = np.eye(4)
    affine[:3, :3] = np.diag(steps)[:, order]
    affine[:3, 3] = -affine[:3, :3] @ [5, 5, 5]
    grid, volume = Grid((11, 11, 11), affine), np.zeros((11, 11, 11))
    volume[tuple(apply_affine(np.linalg.inv(affine), [-12, 16, 8]).astype(int))] = 1
    points = Anatomy.of(False, volume >= 0, grid).plane(2, 8)
    rows, columns = np.nonzero(sample_nearest(volume, grid, points))
    assert len(rows) == 16
    assert rows.max() < points.shape[0] / 2
    assert columns.max() < points.shape[1] / 2


def test_every_link_leads_somewhere(results):
    for path in (results / "report.html", *results.glob("sub-01/*.html")):
        page = path.read_text()
        for target in re.findall(r'<a href="([^"]*)"', page):
            if target.startswith("#"):
                assert f'id="{target[1:]}"' in page
            else:
                assert (path.parent / unquote(target)).is_file()


def test_figure_files_suit_a_journal(results):
    for png in results.glob("figures/*.png"):
        with Image.open(png) as image:
            assert image.info["dpi"] == pytest.approx((300, 300), abs=0.1)
            assert image.width <= 7.2 * 300
        pdf = png.with_suffix(".pdf").read_bytes()
        assert b"/Type3" not in pdf
        assert b"/FontFile2" in pdf


def test_the_excluded_are_listed_with_the_reason(results):
    assert "included 16 of 17 participants" in section(results, "findings")
    assert re.search("sub-17.*Listed under exclude", section(results, "participants"))


def test_methods_follow_the_settings(results, null_results):
    default = section(results, "methods")
    for phrase in ("4 mm FWHM", "ARMA(1,1)", "dispersion", "128 s", "0.9 mm", "boxcars of 1.3 s"):
        assert phrase in default
    assert "fMRIPrep" not in default  # the simulator made these derivatives
    changed = section(null_results, "methods")
    for phrase in ("not smoothed", "ordinary least", "three rotation", "linear drift", "at 1 s"):
        assert phrase in changed
    for phrase in ("FWHM", "ARMA", "dispersion", "cosine", "0.9 mm"):
        assert phrase not in changed


def test_the_behavior_level_reports_no_imaging(tmp_path):
    bids_dir = tiny_study(tmp_path / "bids", participants=4, voxel_size=40, sessions=["a", "b"])
    shutil.rmtree(bids_dir / "derivatives")
    out_dir = analyse(bids_dir, tmp_path / "out", "behavior")
    assert "behavioural analysis included 4 of 4" in section(out_dir, "findings")
    assert "First-level" not in section(out_dir, "methods")
    assert len(list(out_dir.glob("sub-*/ses-*/*_quality.html"))) == 8


def test_pybids_indexes_the_maps(results):
    layout = BIDSLayout(results, validate=False, is_derivative=True)
    assert layout.description["GeneratedBy"][0]["Name"] == "pstop"
    assert layout.description["DatasetType"] == "derivative"
    maps = layout.get(suffix="statmap", extension=".nii.gz", task="stop")
    assert len(maps) == len(list(results.rglob("*_statmap.nii.gz")))
    assert len(layout.get(subject="01", suffix="statmap", space="MNI152NLin2009cAsym")) == 39


@pytest.mark.slow
def test_a_thousand_participants_stay_under_25_megabytes(tmp_path):
    bids_dir = tiny_study(tmp_path / "bids", participants=16, voxel_size=6)
    out_dir = analyse(bids_dir, tmp_path / "out", settings="group.permutations = 200")
    multiply_participants(bids_dir, out_dir, 1000)
    rebuild_report(bids_dir, out_dir)
    assert "1,000 of 1,000" in section(out_dir, "findings")
    assert (out_dir / "report.html").stat().st_size < 25e6
