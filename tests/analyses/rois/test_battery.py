"""Brains that learn nothing, from simulated images to the ROI tables and the report."""

import shutil
from itertools import product

import pytest

from pstop.brains.shapes import SHAPES
from pstop.common.results import read_result
from pstop.workflows.cli import main
from tests.analyses.simulation.helpers import tiny_study
from tests.report.helpers import analyse
from tests.report.test_content import section

pytestmark = pytest.mark.ci

PEAKS = {"go": 0.3, "stopSuccess": 0.8, "stopError": 0.8, "stopMinusGo": 0.5}
BRAINS = [*SHAPES, "balloon", "adaptation"]
PLACES = dict(zip(BRAINS, product((-36, 0, 36), (-64, -28, 8), (0, 36)), strict=False))
QUIET = {"sd": 0.02, "drift": 0, "motion": 0}
GROUP = 'group = { permutations = 199, contrasts = ["stopMinusGo", "pstop", "upe"]%s }\n'


@pytest.fixture(scope="module")
def battery(tmp_path_factory):
    """The group level runs after the images are gone."""
    folder = tmp_path_factory.mktemp("battery")
    sizes = {"go": 0.3, "stop_success": 0.8, "stop_error": 0.8, "gain_sd": 0, "radius": 17}
    effects = {
        brain.replace("_", ""): {"center": at, "brain": brain, **sizes}
        for brain, at in PLACES.items()
    }
    bids_dir = tiny_study(
        folder / "bids", groups=[], schedule={}, dtype="float32", noise=QUIET, effects=effects
    )
    rois = [f"rois.{brain} = {{ center = {list(at)}, radius = 1 }}" for brain, at in PLACES.items()]
    scatter = ', scatter = ["spm:upe:ssrt", "smp:upe:ssrt"]'
    settings = GROUP % scatter + "first_level.smoothing_fwhm = 0\n" + "\n".join(rois)
    analyse(bids_dir, folder / "out", "participant", settings)
    shutil.rmtree(bids_dir / "derivatives" / "fmriprep")
    return analyse(bids_dir, folder / "out", "group", settings)


def test_the_groups_peak_is_within_15_percent_for_every_shape(battery):
    courses = read_result(battery / "group/roi_timecourses.tsv")
    assert " ".join(courses) == "roi contrast group time psc ci_low ci_high"
    assert (courses["ci_low"] <= courses["psc"]).all()
    peaks = courses.groupby(["roi", "contrast"])["psc"].max().unstack()
    errors = peaks.loc[[*SHAPES, "balloon"], list(PEAKS)] / list(PEAKS.values()) - 1
    assert errors.abs().max(axis=None) < 0.15


def test_no_slope_of_these_brains_passes_its_bound_or_earns_a_name(battery):
    tests = read_result(battery / "group/roi_tests.tsv").query("independent")
    slopes = tests.dropna(subset="leak_bound").query("roi != 'adaptation'")
    assert len(slopes) == 132
    assert slopes["within_leak"].all()
    # Adaptation is no leak, so only the signature stands between it and the name.
    assert not tests.query("roi == 'adaptation' and contrast == 'upe'")["within_leak"].item()
    assert set(tests["signature"].dropna()) == {"none"}
    assert read_result(battery / "group/signature_clusters.tsv").empty
    assert "prediction error" not in section(battery, "findings")


def test_the_report_leads_with_peaks_and_names_a_plot_it_cannot_draw(battery):
    text = section(battery, "regions-of-interest")
    assert text.index(">Peak<") < text.index(">Weight<")
    assert "smp:upe:ssrt was not drawn" in text
    assert (battery / "figures/roi_scatter.png").exists()
    assert "cannot rule out" not in text


def test_the_papers_model_finds_no_false_difference_and_says_what_it_cannot_rule_out(tmp_path):
    effect = {"center": (-3, 14, 40), "radius": 25, "go": 1, "stop_success": 1, "stop_error": 1}
    bids_dir = tiny_study(
        tmp_path / "bids", groups=[], noise={"sd": 0.3}, brain="spm",
        effects={"surprise": effect | {"upe": 8}},
    )  # fmt: skip
    out_dir, own = tmp_path / "out", tmp_path / "own.toml"
    own.write_text(GROUP % "")
    assert (
        main([str(bids_dir), str(out_dir), "all", "--config", "harle2016", "--config", str(own)])
        == 0
    )
    tests = read_result(out_dir / "group/roi_tests.tsv").set_index(["roi", "contrast"])
    assert abs(tests.loc["dacc"].loc["stopMinusGo", "estimate"]) < 0.3
    assert tests.xs("stopMinusGo", level="contrast")["p_study"].min() > 0.05
    assert "cannot rule out" in section(out_dir, "regions-of-interest")
