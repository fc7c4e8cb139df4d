"""The page on large studies, followed on a small study of the same shape."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pstop import api
from pstop.common.results import read_result
from tests.analyses.simulation.helpers import tiny_study
from tests.study.helpers import write
from tests.workflows.helpers import run_apart

PAGE = (Path(__file__).parents[2] / "docs/large-studies.md").read_text()
N_PEOPLE = 36


def as_abcd(trials):
    outcome, is_stop = trials["outcome"], trials["outcome"].str.startswith("stop")
    return pd.DataFrame(
        {
            "onset": trials["onset"],
            "duration": trials["duration"],
            "sst_expcon": np.where(is_stop, "VariableStopTrial", "GoTrial"),
            "sst_choiceacc": (outcome == "go").astype("Int64").mask(is_stop),
            "sst_inhibitacc": (outcome == "stop_success").astype("Int64").where(is_stop),
            "sst_primaryrt": (1000 * trials["response_time"]).round(),
            "sst_ssd_dur": (1000 * trials["stop_signal_delay"]).round(),
        }
    )


@pytest.mark.ci
def test_the_page_takes_siblings_at_several_sites_from_files_to_results(tmp_path):
    effect = {"center": (-3, 14, 40), "radius": 25, "upe": 16, "group_gains": (1, 0)}
    bids = tiny_study(
        tmp_path / "BIDS_DIR", space="fsLR", participants=N_PEOPLE, voxel_size=8,
        effects={"surprise": effect},
    )  # fmt: skip
    for path in bids.glob("sub-*/func/*_events.tsv"):
        write(path, as_abcd(api.read_events(path)))
    people = pd.read_csv(bids / "participants.tsv", sep="\t").rename(columns={"group": "diagnosis"})
    family = np.random.default_rng(0).permutation(N_PEOPLE) * 2 // 3
    ages = 9 + np.arange(N_PEOPLE) % 7 / 4
    write(bids / "participants.tsv", people.assign(rel_family_id=family, site=family % 3, age=ages))
    (tmp_path / "abcd.toml").write_text(re.search(r"```toml\n(.*?)```", PAGE, re.S)[1])
    for line in re.search(r"```shell\n(.*?)```", PAGE, re.S)[1].splitlines():
        words = [word for word in shlex.split(line)[1:] if word != "--slurm"]
        done = run_apart(*words, cwd=tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr

    out = tmp_path / "OUT_DIR"
    assert sum(path.is_file() for path in (out / "sub-01").rglob("*")) == 19
    clusters = read_result(out / "group/clusters.tsv").query("p_study < 0.05")
    assert set(clusters["contrast"] + ":" + clusters["term"]) == {"upe:group"}
    assert set(clusters["structure"]) >= {"CORTEX_LEFT", "CORTEX_RIGHT"}
    tests = read_result(out / "group/roi_tests.tsv").query("contrast == 'upe' & term == 'group'")
    p = tests.set_index("roi")["p_study"]
    assert p["dacc"] < 0.05 < p["caudate"]
