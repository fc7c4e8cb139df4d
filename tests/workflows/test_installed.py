"""The demo and the tutorial as a new user meets them: installed, and away from the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

from pstop.common.results import read_result
from tests.docs.tutorial import assert_what_the_tutorial_says, follow_tutorial

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]


def call(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module", params=["wheel", "git"])
def python(request, tmp_path_factory):
    """That of a new environment, with pstop and the libraries that it declares."""
    tmp_path = tmp_path_factory.mktemp(request.param)
    python = tmp_path / "venv" / "bin" / "python"
    call(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    if request.param == "wheel":
        call(python, "-m", "pip", "wheel", "--no-deps", CHECKOUT, cwd=tmp_path)
        (requirement,) = tmp_path.glob("pstop-*.whl")
    elif (CHECKOUT / ".git").exists():
        requirement = f"git+{CHECKOUT.as_uri()}"
    else:
        pytest.skip("this copy is not a git repository")
    call(python, "-m", "pip", "install", requirement, cwd=tmp_path)
    location = call(python, "-c", "import pstop.study as s; print(s.__file__)", cwd=tmp_path)
    assert Path(location.strip()).is_relative_to(tmp_path)
    return python


def test_the_installed_tutorial_runs_as_written(python, tmp_path):
    follow_tutorial(
        tmp_path,
        run_pstop=lambda words: call(python.with_name("pstop"), *words, cwd=tmp_path),
        run_python=lambda code: call(python, "-c", code, cwd=tmp_path),
    )
    assert_what_the_tutorial_says(tmp_path)


def test_the_installed_demo_finds_its_planted_cluster(python, tmp_path):
    call(python.with_name("pstop"), "demo", "my results", "--n-cpus", "2", cwd=tmp_path)
    out = tmp_path / "my results"
    clusters = read_result(out / "group" / "clusters.tsv")
    planted = clusters.query("contrast == 'pstopStopMinusGo' and term == 'group'")
    assert (planted["p_fwe"] < 0.05).any()
    assert "simulated" in (out / "report.html").read_text().lower()
