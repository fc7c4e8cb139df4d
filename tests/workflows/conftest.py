import os
import shutil
from importlib import import_module

import pytest
from threadpoolctl import threadpool_limits

from pstop.workflows.engine.stages import VISIT_STAGES
from tests.analyses.simulation.helpers import tiny_study
from tests.workflows.helpers import SMALL, run, use_instant_group_steps


@pytest.fixture(autouse=True)
def _keep_thread_settings():
    """A command sets these for its whole process."""
    environment = dict(os.environ)
    with threadpool_limits():
        yield
    os.environ.clear()
    os.environ.update(environment)


@pytest.fixture(scope="session")
def _finished_study(tmp_path_factory):
    for stage in VISIT_STAGES:
        import_module(stage.module)  # once, and not in every forked worker
    folder = tmp_path_factory.mktemp("finished")
    tiny_study(folder / "bids", participants=3, groups=["control"], **SMALL)
    with pytest.MonkeyPatch.context() as monkeypatch, threadpool_limits():
        use_instant_group_steps(monkeypatch)
        environment = dict(os.environ)
        assert run(folder / "bids", folder / "out", "all") == 0
        os.environ.clear()
        os.environ.update(environment)
    return folder


@pytest.fixture
def bids(_finished_study, tmp_path, monkeypatch):
    """Three small participants. The first level is real; the group steps are instant."""
    use_instant_group_steps(monkeypatch)
    return shutil.copytree(_finished_study / "bids", tmp_path / "bids")


@pytest.fixture
def finished(_finished_study, tmp_path):
    """The output folder of `bids` after the `all` level."""
    return shutil.copytree(_finished_study / "out", tmp_path / "finished")
