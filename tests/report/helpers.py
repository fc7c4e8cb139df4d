"""Finished analyses to report on, and a way to make them large."""

import json
import os

import numpy as np
import pandas as pd

from pstop.analyses.behavior.step import analyse_behavior
from pstop.analyses.report.step import build_report
from pstop.analyses.simulation.records import write_tsv
from pstop.common.allocation import available_resources
from pstop.common.results import read_result
from pstop.config.load import load_settings
from pstop.study.discovery import find_study
from pstop.study.job import Job
from pstop.workflows.cli import main

GROUPS = ["<b id=x>A</b> &amp;", "_$\\b$</script>"]
REGION = "<i>$x_$</i>/.."
MARKUP_SETTINGS = f"""
[exclude]
participants = ["sub-17"]
[group]
levels = ['{GROUPS[0]}', '{GROUPS[1]}']
contrasts = ["stopMinusGo", "pstopStopMinusGo"]
permutations = 300
[rois]
'{REGION}' = {{ center = [-3, 14, 40], radius = 12 }}
"""


def analyse(bids_dir, out_dir, level="all", settings=""):
    path = out_dir.with_suffix(".toml")
    path.write_text(settings)
    assert main([str(bids_dir), str(out_dir), level, "--config", str(path)]) == 0
    return out_dir


def rebuild_report(bids_dir, out_dir):
    study, visits = find_study(bids_dir, out_dir, load_settings([out_dir.with_suffix(".toml")]))
    build_report(Job(study, available_resources()), visits)


def multiply_participants(bids_dir, out_dir, count):
    """Link the participants' files under further names, and extend the tables by participant.

    The report then has the work of a large study, without hours of fitting.
    """
    people = read_result(bids_dir / "participants.tsv")
    originals = np.resize(people["participant_id"], count)
    copies = {f"sub-x{place}": originals[place] for place in range(len(people), count)}
    for root in (bids_dir, bids_dir / "derivatives" / "fmriprep", out_dir):
        for copy, original in copies.items():
            for path in (root / original).rglob("*.*"):
                target = root / str(path.relative_to(root)).replace(original, copy)
                target.parent.mkdir(parents=True, exist_ok=True)
                if path.name.endswith("trials_summary.json"):  # or it is left out as a copy
                    target.write_text(json.dumps(json.loads(path.read_text()) | {"digests": {}}))
                else:
                    os.link(path, target)
    write_tsv(bids_dir / "participants.tsv", _with_copies(people, copies))
    values = _with_copies(read_result(out_dir / "group" / "roi_values.tsv"), copies)
    values["psc"] *= np.random.default_rng(0).normal(1, 0.3, len(values))
    write_tsv(out_dir / "group" / "roi_values.tsv", values)
    study, visits = find_study(bids_dir, out_dir, load_settings([out_dir.with_suffix(".toml")]))
    analyse_behavior(Job(study), visits)


def _with_copies(table, copies):
    names = pd.DataFrame({"copy": list(copies), "participant_id": list(copies.values())})
    copied = names.merge(table).drop(columns="participant_id")
    return pd.concat([table, copied.rename(columns={"copy": "participant_id"})], ignore_index=True)
