"""Where pip leaves glmm out, only the mixed models are missing."""

import html
import sys

from pstop.common.results import read_result
from tests.analyses.simulation.helpers import tiny_study
from tests.workflows.helpers import run


def test_the_report_says_how_to_get_the_mixed_models(tmp_path, monkeypatch):
    bids = tiny_study(tmp_path / "bids", participants=6, voxel_size=30)
    models = tmp_path / "out" / "group" / "behavior_models.tsv"
    monkeypatch.setitem(sys.modules, "glmm", None)
    assert run(bids, tmp_path / "out", "behavior", "--n-cpus", 1) == 0
    report = html.unescape((tmp_path / "out" / "report.html").read_text())
    assert 'pip install "glmm' in report
    assert read_result(models)["estimate"].isna().all()
    assert read_result(models.with_name("behavior.tsv"))["go_rt_mean"].notna().all()
