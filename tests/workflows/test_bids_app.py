"""The options that every BIDS App takes."""

import shlex
from pathlib import Path

import pytest

from pstop.common.results import read_result
from pstop.workflows.cli.arguments import parse
from tests.analyses.simulation.helpers import tiny_study
from tests.workflows.helpers import only, remade, run


@pytest.fixture(scope="module")
def two_runs(tmp_path_factory):
    schedule = {"runs": 2, "trials_per_run": 96}
    return tiny_study(
        tmp_path_factory.mktemp("two"), participants=2, voxel_size=30, schedule=schedule
    )


@pytest.fixture
def second_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my filter.json").write_text('{"bold": {"run": 2}}')
    return "--bids-filter-file", "my filter.json"


def fitted_runs(out):
    return set(read_result(only(out, "sub-01*expectation_design.tsv"))["run"])


def test_a_filter_chooses_the_runs_that_are_fitted(two_runs, second_run, tmp_path):
    out, arguments = tmp_path / "out", ("participant", "--participant_label", "01")
    assert run(two_runs, out, *arguments) == 0
    assert fitted_runs(out) == {"1", "2"}
    assert remade(two_runs, out, *arguments, *second_run) == {"sub-01 trials", "sub-01 fit"}
    assert fitted_runs(out) == {"2"}
    assert remade(two_runs, out, *arguments, *second_run) == set()


def test_slurm_jobs_get_the_filter_and_the_memory_limit(two_runs, second_run, tmp_path, capfd):
    options = ("--slurm", "--dry-run", "--mem_mb", "300", *second_run)
    assert run(two_runs, tmp_path / "out", "participant", *options) == 0
    script = capfd.readouterr().out
    assert shlex.quote(f"--bids-filter-file={tmp_path / 'my filter.json'}") in script
    memory = int(script.partition("--mem=")[2].partition("M")[0])
    assert memory == 287  # mebibytes


@pytest.mark.parametrize("skip", ["--skip-bids-validation", "--skip_bids_validator"])
@pytest.mark.parametrize("memory", ["--mem_mb", "--mem-mb"])
def test_other_apps_spellings_are_understood(skip, memory):
    assert parse(["in", "out", "group", skip, memory, "8000"]).mem_gb == 8
