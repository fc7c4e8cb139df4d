"""The pages as a reader meets them, in headless Chromium."""

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine
from playwright.sync_api import expect

from pstop.common.results import read_result
from tests.report.helpers import GROUPS, REGION

ALL_IMAGES_LOAD = "[...document.images].every(image => image.naturalWidth > 0)"


@pytest.mark.parametrize("width", [1366, 380])
@pytest.mark.parametrize("name", ["report.html", "sub-01/sub-01_task-stop_quality.html"])
def test_pages_fit_the_window(results, open_page, name, width):
    page = open_page(results / name, width)
    if name == "report.html":
        expect(page.locator("#viewer")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(ALL_IMAGES_LOAD)


def test_figures_and_findings_need_no_script(results, open_page):
    page = open_page(results / "report.html", scripts=False)
    assert page.locator("h2").all_inner_texts() == [
        "Findings", "Data checks", "Participants", "Behaviour", "Design and collinearity",
        "Whole-brain maps", "Regions of interest", "Robustness", "Motion and coverage", "Methods",
    ]  # fmt: skip
    assert page.locator("img").count() == len(list(results.glob("figures/*.pdf"))) > 6
    expect(page.locator("#viewer")).to_be_hidden()


def test_markup_in_names_stays_text(results, open_page):
    page = open_page(results / "report.html")
    findings = page.locator("#findings").inner_text()
    assert f"lower in {GROUPS[0]} than in {GROUPS[1]}" in findings
    assert REGION in page.locator("#regions-of-interest").inner_text()
    assert page.locator("#x, i").count() == 0
    page = open_page(results / "sub-01" / "sub-01_task-stop_quality.html")
    assert GROUPS[0] in page.locator(".facts").inner_text()


def test_the_viewer_reads_the_values_of_the_map_on_disk(results, open_page):
    page = open_page(results / "report.html")
    page.locator("[name=map]").select_option("stopMinusGo_mean")
    expect(page.locator("#viewer")).to_have_attribute("data-map", "stopMinusGo_mean")
    image = nib.load(next(results.glob("group/*-stopMinusGo_term-mean_stat-z_statmap.nii.gz")))
    z = image.get_fdata()
    for voxel in np.random.default_rng(0).permutation(np.argwhere(z))[:3]:
        for axis, millimetres in zip("xyz", apply_affine(image.affine, voxel), strict=True):
            page.locator(f"[name={axis}]").fill(str(millimetres))
            page.keyboard.press("Enter")
        shown = page.locator("[name=value]").inner_text().replace("\N{MINUS SIGN}", "-")
        assert float(shown.removeprefix("z score ").partition(",")[0]) == pytest.approx(
            z[tuple(voxel)], abs=0.051
        )


def test_a_peak_opens_in_the_viewer_on_the_right_side(results, open_page):
    page = open_page(results / "report.html")
    expect(page.locator("#viewer")).to_be_visible()
    clusters = read_result(results / "group" / "clusters.tsv")
    peak = clusters.query("contrast == 'stopMinusGo' and term == 'mean' and sign > 0").iloc[0]
    assert peak["x"] > 30  # the planted response to stop signals
    page.locator(f"""[data-view^='["stopMinusGo_mean", {peak["x"]}, {peak["y"]},']""").click()
    expect(page.locator("[name=value]")).to_have_text(
        f"z score {peak['peak_z']:.1f}, survives correction"
    )
    warm_columns = page.locator(".planes canvas").last.evaluate(
        """canvas => {
            const { width, height } = canvas;
            const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
            const columns = [];
            for (let i = 0; i < data.length; i += 4)
                if (data[i] > data[i + 2] + 50) columns.push((i / 4) % width / width);
            return columns;
        }"""
    )
    assert np.median(warm_columns) > 0.7
    page.locator(".planes canvas").last.click(position={"x": 10, "y": 10})
    expect(page.locator("[name=value]")).to_have_text("Not tested here")


def test_tables_sort_by_value(results, open_page):
    page = open_page(results / "report.html")
    table = page.locator("details", has_text="Every participant")
    table.locator("summary").click()
    column = table.locator("th").all_inner_texts().index("Mean FD, mm") + 1
    table.get_by_role("button", name="Mean FD").click()
    values = list(map(float, table.locator(f"td:nth-child({column})").all_inner_texts()))
    assert len(values) == 16
    assert values == sorted(values)


def test_a_study_with_nothing_significant_says_so(null_results, open_page):
    page = open_page(null_results / "report.html")
    findings = page.locator("#findings").inner_text()
    assert "Nothing survived it" in findings
    expect(page.locator("[name=show]")).to_have_value("uncorrected")
