"""Broken participants, killed processes, full disks and jobs that run side by side."""

import os
import pkgutil
import resource
import signal
import time

import psutil
import pytest

from pstop.workflows.engine.stages import FIT
from tests.workflows.helpers import (
    GROUP,
    differences,
    exit_status,
    only,
    records,
    remade,
    replace_step,
    results,
    run,
    settings_file,
    start,
    wait_until,
)


def interfere(monkeypatch, action):
    """Call `action` when sub-02's maps are written and its record is not."""

    def fit(job, visit):
        real(job, visit)
        if visit.participant == "02":
            action()

    real = replace_step(monkeypatch, FIT, fit)


def hang_and_tell(path):
    def action():
        path.with_suffix(".part").write_text(str(os.getpid()))
        path.with_suffix(".part").rename(path)
        time.sleep(600)

    return action


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_broken_participant_stops_only_the_group(bids, finished, tmp_path, capfd):
    out, image = tmp_path / "out", only(bids, "sub-01*_bold.nii.gz")
    content = image.read_bytes()
    image.write_bytes(content[:-1000])
    assert run(bids, out, "all") == 2
    message = capfd.readouterr().err
    assert f"{image} is truncated" in message
    assert "Traceback" not in message
    assert {name for name in records(out) if "trials" not in name} == {"sub-02 fit", "sub-03 fit"}
    assert run(bids, out, "group") == 2
    image.write_bytes(content)
    assert remade(bids, out, "all") == {"sub-01 fit"} | GROUP
    assert not differences(results(out), results(finished))


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "The worker was killed"),
        (lambda: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_crash_is_status_1_and_spares_the_others(
    bids, tmp_path, monkeypatch, capfd, action, reason
):
    out = tmp_path / "out"
    interfere(monkeypatch, action)
    assert run(bids, out, "participant", "--n-cpus", "1") == 1
    assert f"sub-02: {reason}" in capfd.readouterr().err
    assert {name for name in records(out) if "fit" in name} == {"sub-01 fit", "sub-03 fit"}
    assert reason in only(out, "sub-02*_fit.log").read_text()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_stopping_the_command_stops_its_workers_and_can_be_resumed(
    bids, finished, tmp_path, monkeypatch, capfd, stop
):
    out, worker = tmp_path / "out", tmp_path / "worker"
    config = settings_file(tmp_path, 'first_level.modulators = ["expected_ssd"]')
    with monkeypatch.context() as patch:
        interfere(patch, hang_and_tell(worker))
        # A shell starts background jobs, such as a test run, with Ctrl-C ignored.
        listen = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
        command = start(bids, out, "all", "--n-cpus", "1", "--config", config, prepare=listen)
        wait_until(worker.exists)
    run(bids, out, "status", "--config", config)
    assert "1 done, 1 running, 1 missing" in capfd.readouterr().out
    os.kill(command.pid, stop)
    assert exit_status(command) == (1 if stop == signal.SIGINT else -stop)
    wait_until(lambda: has_ended(int(worker.read_text())))
    run(bids, out, "status", "--config", config)
    assert "1 done, 1 failed, 1 missing" in capfd.readouterr().out
    # With other settings, so that the killed fit's extra maps, which no record lists, must go.
    assert run(bids, out, "all") == 0
    assert not differences(results(out), results(finished))


def test_a_write_that_is_cut_short_leaves_no_partial_file(bids, finished, tmp_path, capfd):
    out, clean = tmp_path / "out", results(finished)
    size = max(map(len, clean.values())) // 2
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))  # noqa: E731
    assert exit_status(start(bids, out, "all", prepare=limit)) == 1
    assert "Make room, then run again" in capfd.readouterr().err
    assert results(out).items() <= clean.items()
    assert run(bids, out, "all") == 0
    assert not differences(results(out), clean)


def test_jobs_that_share_folders_and_participants_fit_each_once(
    bids, finished, tmp_path, monkeypatch
):
    out, fits = tmp_path / "out", tmp_path / "fits"

    def fit(job, visit):
        with fits.open("a") as file:
            print(visit.name, file=file)
        real(job, visit)

    real = replace_step(monkeypatch, FIT, fit)
    jobs = [start(bids, out, "all", "--work-dir", tmp_path / "work") for _ in range(3)]
    assert [exit_status(job) for job in jobs] == [0, 0, 0]
    assert sorted(fits.read_text().split()) == ["sub-01", "sub-02", "sub-03"]
    assert not differences(results(out), results(finished))


def test_jobs_with_different_settings_never_blend(bids, finished, tmp_path):
    out = tmp_path / "out"
    config = settings_file(tmp_path, "learner.alpha = 0.3")
    jobs = [start(bids, out, "participant", *more) for more in ([], ["--config", config])]
    assert [exit_status(job) for job in jobs] == [0, 0]
    assert run(bids, out, "all") == 0
    assert not differences(results(out), results(finished))


def test_a_participant_redone_under_the_group_level_is_noticed(
    bids, finished, tmp_path, monkeypatch, capfd
):
    resolve, config = pkgutil.resolve_name, settings_file(tmp_path, "confounds.motion = 6")

    def resolve_after_another_job(name):
        if name.endswith("analyse_rois"):
            other = ["participant", "--participant-label", "01", "--config", config]
            exit_status(start(bids, finished, *other))
        return resolve(name)

    monkeypatch.setattr(pkgutil, "resolve_name", resolve_after_another_job)
    (finished / "group" / "rois_summary.json").unlink()
    assert run(bids, finished, "group") == 1
    assert "sub-01 changed during this run" in capfd.readouterr().err
    assert (finished / "OUT_OF_DATE.txt").exists()


def test_the_input_is_only_read(bids, tmp_path):
    def listing():
        return {path: path.stat().st_mtime_ns for path in (bids, *bids.rglob("*"))}

    before = listing()
    for path in before:
        path.chmod(0o555)
    try:
        assert run(bids, tmp_path / "out", "all") == 0
        assert run(bids, tmp_path / "out", "all", "--work-dir", bids / "work") == 2
        assert listing() == before
    finally:
        for path in before:
            path.chmod(0o755)
