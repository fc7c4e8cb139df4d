"""Exclusions by hand, through the command line to the report."""

import pytest

from pstop.common.results import read_result
from tests.analyses.simulation.helpers import tiny_study
from tests.workflows.helpers import SMALL, run, settings_file

SETTINGS = """
group.sessions = "average"
exclude.runs = ["sub-03_ses-post"]
exclude.reasons.sub-03_ses-post = "fell asleep"
"""


@pytest.mark.slow
def test_a_session_and_its_reason_reach_the_table_and_the_methods(tmp_path):
    bids = tiny_study(tmp_path / "bids", sessions=["pre", "post"], **SMALL)
    out = tmp_path / "out"
    assert run(bids, out, "behavior", "--config", settings_file(tmp_path, SETTINGS)) == 0
    table = read_result(out / "group" / "exclusions.tsv")
    assert table[["participant_id", "session", "reason"]].to_numpy().tolist() == [
        ["sub-03", "post", "Listed under exclude.runs: fell asleep"]
    ]
    assert [path.name for path in (out / "sub-03").iterdir()] == ["ses-pre"]
    report = " ".join((out / "report.html").read_text().split())
    assert "Excluded by hand: 1 session (fell asleep)." in report
