"""The stages' declarations, against what their steps really read."""

import pkgutil
import sys

import pytest

from pstop.common.section import Section
from pstop.config.settings import Settings
from pstop.events.sample import sample_files
from pstop.study.discovery import find_study
from pstop.study.job import Job
from pstop.workflows.engine.fingerprint import input_identities, shared_fingerprint
from pstop.workflows.engine.stages import ANALYSIS_TABLES, GROUP_STAGES, VISIT_STAGES
from tests.analyses.simulation.helpers import tiny_study

pytestmark = pytest.mark.ci

QUICK = {
    "group": {"permutations": 99, "covariates": ["age"], "contrasts": ["upe"]},
    "predict": {"outcome": "relapse", "repeats": 1, "fold_trees": 20, "trees": 20},
}


def test_steps_read_no_setting_or_input_that_their_stage_does_not_follow(tmp_path, monkeypatch):
    bids = tiny_study(tmp_path / "bids", participants=24, outcome="relapse")
    study, visits = find_study(bids, tmp_path / "out", Settings.model_validate(QUICK))
    tables = {id(getattr(study.settings, name)): name for name in ANALYSIS_TABLES}
    keys, files = set(), set()

    def spy(section, name):
        if id(section) in tables and name in type(section).model_fields:
            keys.add(f"{tables[id(section)]}.{name}")
        return object.__getattribute__(section, name)

    def hear(event, arguments):
        if event == "open" and str(arguments[0]).startswith(str(bids)):
            files.add(str(arguments[0]).rpartition("/")[2])

    monkeypatch.setattr(Section, "__getattribute__", spy)
    sys.addaudithook(hear)
    unfollowed = set()
    for stage in VISIT_STAGES + GROUP_STAGES:
        fingerprint = shared_fingerprint(study, stage)
        settings, sampled = set(fingerprint["settings"]), set()
        if fingerprint["events_mapping"]:  # it follows the sample by what the sample decides
            settings.add("exclude.participants")
            sampled = {path.name for path in sample_files(study)}
        for visit in visits if stage.per_visit else [None]:
            names = input_identities(study, stage, visit)
            inputs = {name.partition(":")[2].rpartition("/")[2] for name in names} | sampled
            keys.clear()
            files.clear()
            pkgutil.resolve_name(stage.step)(Job(study), visit or visits)
            unfollowed |= {(stage.name, name) for name in (keys - settings) | (files - inputs)}
    assert sorted(unfollowed) == []
