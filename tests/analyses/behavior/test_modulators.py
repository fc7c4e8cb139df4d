"""A learner's columns, from the settings through to group maps and ROI tables."""

from pstop.common.results import read_result
from pstop.workflows.cli import main
from tests.analyses.simulation.helpers import tiny_study

PLUGIN = """
def learn(trials):
    stops = trials["outcome"].str.startswith("stop").astype(float)
    return {"stops_so_far": stops.cumsum().shift(fill_value=0)}
"""
SETTINGS = """
[learner]
plugin = "mine.py"
[first_level]
modulators = ["expected_ssd", "stops_so_far"]
[group]
contrasts = ["expectedSsd", "stopsSoFar"]
permutations = 50
"""


def test_built_in_and_plugged_in_columns_reach_the_group_level(tmp_path):
    bids, out = tiny_study(tmp_path / "bids"), tmp_path / "out"
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "settings.toml").write_text(SETTINGS)
    assert main([str(bids), str(out), "all", "--config", str(tmp_path / "settings.toml")]) == 0
    values = read_result(out / "group" / "roi_values.tsv").dropna(subset="psc")
    for contrast in ("expectedSsd", "stopsSoFar"):
        assert list(out.glob(f"group/*contrast-{contrast}_term-group_stat-z_statmap.nii.gz"))
        assert values["participant_id"][values["contrast"] == contrast].nunique() == 8
    learners = read_result(out / "group" / "learner_comparison.tsv")["learner"]
    assert "column:stops_so_far" in set(learners)
