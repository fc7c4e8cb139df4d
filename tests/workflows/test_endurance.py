"""The whole analysis, with every real step, under kills and on full and read-only disks."""

import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace

import pytest

from pstop.workflows.engine.plans import Request, plan_level
from pstop.workflows.engine.stages import GROUP_STAGES, VISIT_STAGES
from pstop.workflows.engine.state import stage_log_of
from tests.analyses.simulation.helpers import tiny_study
from tests.workflows.helpers import differences, exit_status, results, run, settings_file, start

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Everything is imported beforehand, so that kills fall on work and not on imports."""
    for module in (
        "pstop.workflows.engine.plugin",
        *(s.module for s in VISIT_STAGES + GROUP_STAGES),
    ):
        import_module(module)
    folder = tmp_path_factory.mktemp("endurance")
    bids, out = tiny_study(folder / "bids"), folder / "clean"
    config = settings_file(folder, 'group = { permutations = 200, contrasts = ["upe"] }')
    seconds, clean = {}, {}
    for level in ("participant", "all"):
        started = time.monotonic()
        assert exit_status(start(bids, out, level, "--config", config)) == 0
        seconds[level], clean[level] = time.monotonic() - started, results(out)
        shutil.copytree(out, folder / level)
    return SimpleNamespace(folder=folder, bids=bids, config=config, seconds=seconds, clean=clean)


@contextmanager
def mounted(folder, *arguments):
    folder.mkdir()
    if not shutil.which("mount") or subprocess.call(["mount", *arguments, folder]):
        pytest.skip("this user cannot mount a file system")
    try:
        yield folder
    finally:
        subprocess.check_call(["umount", folder])


def files_counted_as_done(study, out, level):
    plan = plan_level(Request(level, study.bids, out, (str(study.config),)))
    for stage in plan.stages:
        for visit in plan.study_state.visits if stage.per_visit else [None]:
            if plan.study_state.state(stage, visit).is_done:
                yield from stage_log_of(plan.study_state.study, stage, visit).record()["outputs"]


@pytest.mark.parametrize(("level", "n_kills"), [("participant", 35), ("all", 15)])
def test_every_kill_is_recovered_from(study, tmp_path, level, n_kills):
    """Kills of `all` start from finished participants, and so fall on the group level."""
    rng, clean, duration, kills = random.Random(0), study.clean[level], study.seconds[level], 0
    options = [level, "--config", study.config, "--work-dir", tmp_path / "work"]
    while kills < n_kills:
        out = tmp_path / "out"
        if level == "all":
            shutil.copytree(study.folder / "participant", out)
        started, command = time.monotonic(), start(study.bids, out, *options, prepare=os.setpgrp)
        command.join(rng.uniform(0.01, duration))
        if command.is_alive():
            # Either the whole job, as Slurm kills it, or its main process alone.
            rng.choice([os.killpg, os.kill])(command.pid, signal.SIGKILL)
            command.join()
            kills += 1
            for name in files_counted_as_done(study, out, level):
                assert (out / name).read_bytes() == clean[name], name
            assert run(study.bids, out, *options) == 0
        else:
            duration = time.monotonic() - started
        assert not differences(results(out), clean)
        shutil.rmtree(out)


@pytest.mark.parametrize("share", [0.01, 0.5, 0.97])
def test_a_full_disk_is_recovered_from(study, tmp_path, capfd, share):
    clean = study.clean["all"]
    blocks = sum(path.stat().st_size // 4096 + 1 for path in (study.folder / "all").rglob("*.*"))
    with mounted(tmp_path / "disk", "-t", "tmpfs", "-o", f"size={8192 * blocks}", "tmpfs") as disk:
        (disk / "ballast").write_bytes(bytes(4096 * round((2 - share) * blocks)))
        command = [study.bids, disk / "out", "all", "--config", study.config]
        assert run(*command) == 1
        message = capfd.readouterr().err
        assert "No space left on device" in message
        assert "Traceback" not in message
        assert results(disk / "out").items() <= clean.items()
        (disk / "ballast").unlink()
        assert run(*command) == 0
        assert not differences(results(disk / "out"), clean)


def test_input_on_a_read_only_file_system(study, tmp_path):
    with mounted(tmp_path / "disk", "-t", "tmpfs", "tmpfs") as disk:
        bids = shutil.copytree(study.bids, disk / "bids")
        subprocess.check_call(["mount", "-o", "remount,ro", disk])
        with pytest.raises(OSError, match="Read-only"):
            (bids / "probe").touch()
        assert run(bids, tmp_path / "out", "all", "--config", study.config) == 0
        assert run(bids, bids / "derivatives" / "pstop", "all") == 2
    assert not differences(results(tmp_path / "out"), study.clean["all"])
