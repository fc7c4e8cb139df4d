import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.analyses.simulation.helpers import tiny_study
from tests.report.helpers import GROUPS, MARKUP_SETTINGS, analyse

OTHER_SETTINGS = """
first_level = { smoothing_fwhm = 0, noise = "ols", hrf_basis = [], design = "papers" }
confounds = { motion = "rotations", drift = "linear", censor_fd = false }
group.contrasts = ["upe"]
rois.spot = { center = [0, 0, 0], radius = 20 }
"""


@pytest.fixture(scope="package")
def results(tmp_path_factory):
    """An analysis with clusters, whose groups and regions have markup in their names."""
    folder = tmp_path_factory.mktemp("report")
    bids_dir = tiny_study(folder / "bids", participants=17, groups=GROUPS, noise={"sd": 0.2})
    return analyse(bids_dir, folder / "out", settings=MARKUP_SETTINGS)


@pytest.fixture(scope="package")
def null_results(tmp_path_factory):
    """An analysis of pure noise, without groups, and with settings far from the defaults."""
    folder = tmp_path_factory.mktemp("null")
    study = {"participants": 6, "groups": [], "effects": {}, "voxel_size": 16, "start_time": 1}
    return analyse(tiny_study(folder / "bids", **study), folder / "out", settings=OTHER_SETTINGS)


@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser):
    """Opens a file offline. Any console message, error or further request fails the test."""
    faults, contexts = [], []

    def open_file(path, width=1366, scripts=True):
        viewport = {"width": width, "height": 800}
        contexts.append(
            browser.new_context(viewport=viewport, offline=True, java_script_enabled=scripts)
        )
        page = contexts[-1].new_page()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(request))
        page.goto(path.as_uri())
        return page

    yield open_file
    for context in contexts:
        context.close()
    assert not faults
