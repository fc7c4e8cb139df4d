"""Ordinary commands that must neither lose results nor blend them."""

import json
import os
import shutil
import signal

import pytest

from pstop.common.results import read_result
from pstop.errors import InputError
from pstop.workflows.engine.fingerprint import changed_settings
from pstop.workflows.engine.stages import FIT, GROUP_STAGES, ROIS
from tests.analyses.simulation.helpers import tiny_study
from tests.study.spoilers import delay_onsets
from tests.workflows import helpers
from tests.workflows.helpers import (
    GROUP,
    SMALL,
    add_space,
    differences,
    noted,
    only,
    remade,
    replace_step,
    results,
    run,
    run_until_killed,
    settings_file,
    slow_first_response,
)

SPACE = "MNI152NLin2009cAsym"


def maps(out, person="sub-"):
    return {k: v for k, v in results(out).items() if k.startswith(person) and "statmap" in k}


def fmriprep(bids):
    return bids / "derivatives" / "fmriprep"


@pytest.mark.parametrize(
    ("gone", "options"),
    [
        ("sub-01", []),
        (".", ["--drop-missing"]),
        (".", ["--space", SPACE]),
        (".", ["--derivatives"]),
    ],
)
def test_maps_of_archived_images_stay_in_use(bids, finished, gone, options):
    before = results(finished)
    shutil.rmtree(fmriprep(bids) / gone)
    options = [*options, fmriprep(bids)] if options == ["--derivatives"] else options
    assert remade(bids, finished, "all", *options) == set()
    assert results(finished) == before


@pytest.mark.parametrize(
    "patterns",
    [
        ["sub-01"],
        ["sub-01", "derivatives/fmriprep/sub-01"],
        ["derivatives/fmriprep/sub-01/func/*_bold.json"],
    ],
)
def test_other_missing_input_stops_the_run_until_it_is_given_up(bids, finished, capfd, patterns):
    before = results(finished)
    for path in (path for pattern in patterns for path in list(bids.glob(pattern))):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    for level in ("participant", "group", "all"):
        assert run(bids, finished, level) == 2
        assert "--drop-missing" in capfd.readouterr().err
    run(bids, finished, "status")
    assert "2 done, 1 stale" in capfd.readouterr().out
    assert results(finished) == before
    assert run(bids, finished, "all", "--drop-missing") == 0
    assert bool(maps(finished, "sub-01")) == patterns[0].endswith(".json")
    assert remade(bids, finished, "all") == set()


def test_one_lost_run_is_stale_and_not_archived(bids, tmp_path, capfd):
    schedule = {"runs": 2, "trials_per_run": 48}
    two = tiny_study(tmp_path / "two", participants=1, voxel_size=30, schedule=schedule)
    assert run(two, tmp_path / "out", "participant") == 0
    for path in fmriprep(two).rglob("*run-2*"):
        path.unlink()
    assert run(two, tmp_path / "out", "participant") == 2
    assert "run-2" in capfd.readouterr().err


def test_a_trial_table_that_changed_under_archived_maps_can_come_back(bids, finished, tmp_path):
    before, config = results(finished), settings_file(tmp_path, "learner.alpha = 0.5")
    shutil.rmtree(bids / "derivatives")
    assert run(bids, finished, "all", "--config", config) == 2
    assert run(bids, finished, "behavior", "--config", config) == 0
    assert run(bids, finished, "all") == 0
    assert maps(finished).items() <= before.items()
    assert noted(finished, "report")["space"] == SPACE


def test_images_back_from_tape_without_their_times_need_no_refit(bids, finished):
    os.utime(only(bids, "sub-01*_bold.nii.gz"), ns=(0, 0))
    assert remade(bids, finished, "all") == set()


def test_a_killed_refit_leaves_the_old_maps(bids, finished, tmp_path, monkeypatch):
    def fit(job, visit):
        real(job, visit)
        os.kill(os.getpid(), signal.SIGKILL)

    before, config = maps(finished), settings_file(tmp_path, "confounds.motion = 6")
    real = replace_step(monkeypatch, FIT, fit)
    assert run(bids, finished, "all", "--config", config) == 1
    assert maps(finished) == before
    assert (finished / "OUT_OF_DATE.txt").exists()
    assert remade(bids, finished, "all") == set()
    assert not (finished / "OUT_OF_DATE.txt").exists()


def test_a_kill_among_the_renames_leaves_whole_maps_without_a_refit(bids, finished, tmp_path):
    before = maps(finished, "sub-01")
    options = ("participant", "--participant-label", "01")
    options += ("--config", settings_file(tmp_path, "confounds.motion = 6"))
    assert run_until_killed(25, bids, finished, *options, in_worker=True) == 1
    assert 0 < len(differences(before, maps(finished, "sub-01"))) < 25
    assert run(bids, tmp_path / "fresh", *options) == 0
    shutil.rmtree(fmriprep(bids))
    assert run(bids, finished, *options) == 0
    assert maps(finished, "sub-01") == maps(tmp_path / "fresh", "sub-01")
    assert not list(finished.rglob("*.partial"))


def test_the_order_of_runs_counts(bids, tmp_path):
    schedule = {"runs": 2, "trials_per_run": 48}
    two = tiny_study(tmp_path / "two", participants=1, voxel_size=30, schedule=schedule)
    assert run(two, tmp_path / "out", "behavior") == 0
    rows = [f"func/sub-01_task-stop_run-{n}_bold.nii.gz\t2020-01-01T1{3 - n}:00:00" for n in (1, 2)]
    (two / "sub-01" / "sub-01_scans.tsv").write_text("\n".join(["filename\tacq_time", *rows]))
    assert "sub-01 trials" in remade(two, tmp_path / "out", "behavior")
    assert read_result(only(tmp_path / "out", "*_trials.tsv"))["run"][0] == "2"


@pytest.mark.parametrize("other", ["MNI152NLin6Asym", f"{SPACE}_res-3", f"{SPACE}_cohort-1"])
def test_spaces_live_side_by_side(bids, finished, capfd, other):
    before = results(finished)
    add_space(bids, other)
    assert run(bids, finished, "all", "--space", other) == 2
    assert "--analysis" in capfd.readouterr().err
    assert run(bids, finished, "all", "--space", other, "--analysis", "second") == 0
    assert set(differences(before, results(finished))) & set(before) == {"dataset_description.json"}
    assert (finished / f"sub-01/sub-01_task-stop_space-{other}_desc-fit_summary.json").exists()
    assert len(maps(finished)) == 2 * len([name for name in before if "statmap" in name])
    for path in list(fmriprep(bids).rglob(f"*{other}*")):
        path.unlink()
    assert remade(bids, finished, "all", "--space", other, "--analysis", "second") == set()
    assert remade(bids, finished, "group") == set()


def test_people_in_different_cohorts_are_not_pooled(bids, tmp_path, capfd):
    for path in list(fmriprep(bids).rglob("*space-*")):
        cohort = 1 if "sub-01" in path.name else 5
        path.rename(path.with_name(path.name.replace(SPACE, f"MNIPediatricAsym_cohort-{cohort}")))
    for label in ("01", "02", "03"):
        assert run(bids, tmp_path / "out", "participant", "--participant-label", label) == 0
    assert run(bids, tmp_path / "out", "group") == 2
    assert "cohort-1, MNIPediatricAsym:cohort-5" in capfd.readouterr().err


def test_another_task_needs_an_analysis_of_its_own(bids, finished, capfd):
    for path in list(bids.rglob("*task-stop*")):
        shutil.copy(path, path.with_name(path.name.replace("task-stop", "task-sst")))
    assert run(bids, finished, "all", "--task", "sst") == 2
    assert "--analysis" in capfd.readouterr().err
    assert run(bids, finished, "all", "--task", "sst", "--analysis", "sst") == 0
    assert remade(bids, finished, "all", "--task", "stop") == set()


def test_named_analyses_share_the_maps(bids, finished, tmp_path, capfd):
    before, config = results(finished), settings_file(tmp_path, "group.seed = 1")
    assert run(bids, finished, "group", "--analysis", "seeded", "--config", config) == 0
    added = differences(results(finished), before)
    assert added == sorted(f"analyses/seeded/group/{name}_summary.json" for name in GROUP)
    assert (finished / "analyses" / "seeded" / "provenance.json").exists()
    run(bids, finished, "status")
    assert f"seeded: task stop in {SPACE}" in capfd.readouterr().out
    assert run(bids, finished, "group", "--analysis", "seeded") == 0
    assert "group.seed was 1, and is now 0" in capfd.readouterr().err
    assert run(bids, finished, "group", "--analysis", "../up") == 2
    assert run(bids, finished, "group", "--analysis", "new", "--slurm", "--dry-run") == 0
    assert "--analysis=new" in capfd.readouterr().out


def test_a_smaller_sample_is_named_when_it_replaces_results(bids, finished, capfd):
    assert run(bids, finished, "group", "--participant-label", "02", "03") == 0
    assert "the participants no longer include sub-01" in capfd.readouterr().err


def test_a_key_that_a_release_adds_to_an_roi_is_no_change():
    then = {"settings": {"rois.spot": {"radius": 6}}}
    assert not changed_settings(then, {"settings": {"rois.spot": {"radius": 6, "region": None}}})
    assert changed_settings(then, {"settings": {"rois.spot": {"radius": 8, "region": None}}})


def test_a_failed_run_leaves_the_last_whole_results(bids, finished, tmp_path, monkeypatch):
    def step(job, visits):
        seed, outputs = job.study.settings.group.seed, job.study.outputs
        job.writer.write_text(outputs.table(name := next(names)), str(seed))
        if name == "report":
            job.writer.write_text(outputs.report, f"<body>seed {seed}")
        if name == ROIS.name and broken.exists():
            raise InputError("Broken.")

    def stand_in(name):
        nonlocal names
        names = iter([name])
        return step

    names, broken = None, tmp_path / "broken"
    steps = {stage.step: stage.name for stage in GROUP_STAGES}
    monkeypatch.setattr(helpers.pkgutil, "resolve_name", lambda step: stand_in(steps[step]))
    assert run(bids, finished, "all", "--config", settings_file(tmp_path, "group.seed = 1")) == 0
    before, config = results(finished), settings_file(tmp_path, "group.seed = 2")
    broken.touch()
    assert run(bids, finished, "all", "--config", config) == 2
    assert differences(results(finished), before) == ["OUT_OF_DATE.txt", "report.html"]
    assert "out of date" in (page := (finished / "report.html").read_text())
    assert page.endswith("seed 1")
    broken.unlink()
    assert run_until_killed(6, bids, finished, "all", "--config", config, in_worker=False) < 0
    assert [(finished / "group" / f"{n}.tsv").read_text() for n in ("maps", "rois")] == ["2", "1"]
    assert (finished / "report.html").read_text() == page
    assert run(bids, finished, "all", "--config", config) == 0
    assert (finished / "report.html").read_text() == "<body>seed 2"
    assert (finished / "group" / "maps.tsv").read_text() == "2"
    assert results(finished).keys() == before.keys()
    assert not (finished / "log" / "replaced").exists()


def test_another_study_is_refused_even_in_the_same_place(bids, finished, capfd):
    before = results(finished)
    shutil.rmtree(bids)
    tiny_study(bids, participants=3, groups=["control"], seed=1, **SMALL)
    assert run(bids, finished, "all") == 2
    assert "another study" in capfd.readouterr().err
    assert results(finished) == before


def test_a_study_whose_events_were_all_corrected_is_the_same(bids, finished):
    for events in bids.rglob("*_events.tsv"):
        slow_first_response(events)
    assert run(bids, finished, "behavior") == 0


def test_behaviour_alone_tells_corrected_events_from_another_study(bids, tmp_path, capfd):
    out = tmp_path / "out"
    shutil.rmtree(bids / "derivatives")
    assert run(bids, out, "behavior") == 0
    delay_onsets(bids.rglob("*_events.tsv"), 1)
    assert run(bids, out, "behavior") == 0
    before = results(out)
    shutil.rmtree(bids)
    tiny_study(bids, participants=3, groups=["control"], seed=1, **SMALL)
    assert run(bids, out, "behavior") == 2
    assert "another study" in capfd.readouterr().err
    assert results(out) == before


@pytest.mark.parametrize("is_new", [True, False])
def test_the_users_own_report_is_refused(bids, tmp_path, capfd, is_new):
    (out := tmp_path / "out").mkdir()
    assert is_new or run(bids, out, "participant", "--participant-label", "01") == 0
    (out / "report.html").write_text("mine")
    assert run(bids, out, "all") == 2
    assert "pstop did not write" in capfd.readouterr().err
    assert (out / "report.html").read_text() == "mine"


def test_an_edited_result_is_set_aside_before_it_is_made_again(bids, finished):
    (finished / "group" / "maps_summary.json").write_text(json.dumps("my notes"))
    assert run(bids, finished, "group") == 0
    assert only(finished / "log" / "replaced", "maps_summary.json").read_text() == '"my notes"'


def test_an_roi_outside_the_image_is_refused_before_any_work(bids, finished, tmp_path, capfd):
    config = settings_file(tmp_path, "group.seed = 1\nrois.far = { center = [400, 0, 0] }")
    before = results(finished)
    for level in ("check", "all"):
        assert run(bids, finished, level, "--config", config) == 2
        assert "rois.far" in "".join(capfd.readouterr())
    shutil.rmtree(bids / "derivatives")
    assert run(bids, finished, "group", "--config", config) == 2
    assert "rois.far" in capfd.readouterr().err
    assert differences(results(finished), before) == ["OUT_OF_DATE.txt"]
