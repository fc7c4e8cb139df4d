"""Other tools accept what pstop writes: the BIDS validator, viewers and NeuroVault."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from scipy import stats

from tests.analyses.simulation.helpers import tiny_study
from tests.spaces.test_regions import write_regions
from tests.workflows.helpers import only, run
from tests.workflows.pins import unpack_format_1

ROOT = Path(__file__).parents[2]
VALIDATOR = Path(sys.executable).with_name("bids-validator-deno")
SETTINGS = """
[group]
permutations = 99
contrasts = ["stopMinusGo"]
"""

pytestmark = pytest.mark.ci
needs_validator = pytest.mark.skipif(not VALIDATOR.exists(), reason="needs pstop's ci extra")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Three groups, so that there are F tests, in two sessions."""
    folder = tmp_path_factory.mktemp("ecosystem")
    more = {"groups": ["a", "b", "c"], "sessions": ["pre", "post"]}
    bids = tiny_study(folder / "bids", participants=12, voxel_size=20, **more)
    (folder / "settings.toml").write_text(SETTINGS)
    for level in ("all", "export"):
        arguments = ("--config", folder / "settings.toml", "--session-label", "pre")
        assert run(bids, folder / "out", level, *arguments, "--n-cpus", 1) == 0
    return folder


def errors(dataset):
    """Each derivative needs a call of its own, since --recursive passes over its .bidsignore."""
    done = subprocess.run([VALIDATOR, "--json", dataset], capture_output=True)
    whole = json.loads(done.stdout)
    issues = whole["issues"]["issues"]
    assert whole["summary"]["totalFiles"]
    own = [(each["code"], each.get("location")) for each in issues if each["severity"] == "error"]
    return own + [error for folder in dataset.glob("derivatives/*") for error in errors(folder)]


@needs_validator
@pytest.mark.parametrize("dataset", ["bids", "out", "out/export/bids"])
def test_a_simulated_study_and_its_results_are_valid(study, dataset):
    assert errors(study / dataset) == []


@needs_validator
def test_the_example_is_valid():
    assert errors(ROOT / "bids_example") == []


@needs_validator
def test_the_demo_is_valid(tmp_path):
    assert run("demo", tmp_path) == 0
    assert errors(tmp_path) == []
    assert errors(tmp_path / "sourcedata" / "simulated") == []


@needs_validator
def test_regional_results_and_named_analyses_are_valid(study, tmp_path):
    write_regions(tmp_path, 8)
    command = (tmp_path / "bids", tmp_path / "out")
    options = ("--derivatives", tmp_path / "xcp_d", "--config", study / "settings.toml")
    for level in ("all", "export"):
        assert run(*command, level, *options, "--analysis", "first") == 0
    assert (tmp_path / "out" / "analyses" / "first" / "export" / "README.md").exists()
    assert errors(tmp_path / "out") == []


@needs_validator
def test_a_folder_of_format_1_becomes_valid_and_keeps_the_users_lines(tmp_path):
    old = unpack_format_1(tmp_path)
    with (old / "out" / ".bidsignore").open("a") as file:
        file.write("notes.txt")
    (old / "out" / "notes.txt").write_text("mine")
    assert run(old / "bids", old / "out", "behavior", "--config", old / "settings.toml") == 0
    assert errors(old / "out") == []


def test_every_map_says_that_it_is_in_mni_space(study):
    paths = list((study / "out").rglob("*.nii.gz"))
    assert {int(nib.load(path).header["sform_code"]) for path in paths} == {4}


@pytest.mark.parametrize(
    ("pattern", "intent"),
    [
        ("sub-01*contrast-upe_stat-z_statmap", "z score"),
        ("sub-01*contrast-upe_stat-effect_statmap", "estimate"),
        ("*term-mean_stat-p_statmap", "p value"),
        ("*term-mean_dseg", "label"),
    ],
)
def test_maps_say_what_they_hold(study, pattern, intent):
    assert nib.load(only(study / "out", f"{pattern}.nii.gz")).header.get_intent()[0] == intent


@pytest.mark.parametrize(
    ("term", "stat", "null"), [("mean", "t", stats.t), ("group", "F", stats.f)]
)
def test_a_viewers_p_values_are_never_below_pstops(study, term, stat, null):
    image = nib.load(only(study / "out", f"*term-{term}_stat-{stat}_statmap.nii.gz"))
    z = nib.load(only(study / "out", f"*term-{term}_stat-z_statmap.nii.gz")).get_fdata()
    code, df, _ = image.header.get_intent()
    assert code == f"{stat.lower()} test"
    positive = image.get_fdata() > 0
    ratio = null.sf(image.get_fdata()[positive], *df) / stats.norm.sf(z[positive])
    # For F below about 1, fewer error df lower p slightly, far from any threshold.
    assert np.min(ratio[z[positive] > 1]) == pytest.approx(1, abs=0.2)
    assert np.min(ratio[z[positive] > 1]) > 0.99


@pytest.mark.skipif(not shutil.which("3dinfo"), reason="needs AFNI, which .ci/run installs")
def test_afni_reads_the_space_and_the_statistic(study):
    path = only(study / "out", "*term-mean_stat-t_statmap.nii.gz")
    info = subprocess.run(["3dinfo", path], capture_output=True, text=True, check=True).stdout
    assert re.search(r"Template Space:\s+MNI", info)
    found = float(re.search(r"statcode = fitt;\s+statpar = ([\d.]+)", info)[1])
    assert found == pytest.approx(nib.load(path).header.get_intent()[1][0])


def test_group_maps_have_what_neurovault_requires(study):
    maps = list((study / "out" / "group").glob("*term-*.nii.gz"))
    assert maps
    assert all(path.with_suffix("").with_suffix(".json").exists() for path in maps)
    sidecar = json.loads(only(study / "out", "*term-group_stat-F_statmap.json").read_text())
    required = {
        "map_type": "F",
        "modality": "fMRI-BOLD",
        "analysis_level": "G",
        "number_of_subjects": 12,
        "target_template_image": "GenericMNI",
        "cognitive_paradigm_cogatlas": "tsk_4a57abb949e1a",
        "contrast_definition": "+0.5 stop_success +0.5 stop_error -1 go",
    }
    assert required.items() <= sidecar["NeuroVault"].items()
    assert sidecar["DegreesOfFreedom"]["Effect"] == 2


def test_provenance_names_every_library_that_computes(study):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    names = {re.match(r"[\w-]+", each)[0] for each in declared}
    plumbing = {
        "cycler", "jinja2", "joblib", "lazy-loader", "markupsafe", "nipype", "pillow", "psutil",
        "pydantic", "rich", "threadpoolctl",
    }  # fmt: skip
    unused_here = {"scikit-learn", "statsmodels"}  # for prediction, and for FDR
    versions = json.loads((study / "out" / "provenance.json").read_text())["versions"]
    assert names - plumbing - unused_here - set(versions) == set()
