"""What a rerun makes again, and what it leaves alone."""

import json
import os
import shutil

import nibabel as nib
import pytest

from tests.workflows.helpers import (
    GROUP,
    differences,
    noted,
    only,
    remade,
    results,
    run,
    run_apart,
    settings_file,
    slow_first_response,
)

FITS = {f"sub-0{n} fit" for n in (1, 2, 3)}
TRIALS = {f"sub-0{n} trials" for n in (1, 2, 3)}


def test_a_rerun_writes_nothing_even_after_both_folders_moved(bids, finished):
    before = {path: path.stat().st_mtime_ns for path in finished.rglob("*")}
    assert run(bids, finished, "all", "--n-cpus", "1", "--mem-gb", "1") == 0
    assert {path: path.stat().st_mtime_ns for path in finished.rglob("*")} == before


def test_a_rerun_with_nothing_to_do_imports_nothing_heavy(bids, finished):
    done = run_apart(bids, finished, "all", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "pstop.workflows.engine.state" in imported
    assert not imported & {"nipype", "numpy", "pandas"}


def test_outputs_copied_without_their_times_still_count(bids, finished, tmp_path):
    copy = shutil.copytree(finished, tmp_path / "copy", copy_function=shutil.copyfile)
    assert remade(bids, copy, "all") == set()


def test_an_edit_that_keeps_size_and_time_redoes_that_participant_and_the_group(bids, finished):
    events = only(bids / "sub-02", "*_events.tsv")
    stat = events.stat()
    slow_first_response(events)
    os.utime(events, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert events.stat().st_size == stat.st_size
    assert remade(bids, finished, "all") == {"sub-02 trials", "sub-02 fit"} | GROUP


def test_another_image_under_the_same_name_and_time_is_refitted(bids, finished):
    first, second = (only(bids, f"sub-0{n}*_bold.nii.gz") for n in (1, 2))
    stat = second.stat()
    shutil.copyfile(first, second)
    os.utime(second, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert remade(bids, finished, "all") == {"sub-02 fit"} | GROUP - {"behavior"}


@pytest.mark.parametrize("pattern", ["sub-01*_timeseries.tsv", "sub-01*_bold.json"])
def test_the_fit_follows_its_small_inputs(bids, finished, pattern):
    path = only(bids / "derivatives", pattern)
    path.write_text(path.read_text() + "\n")
    assert remade(bids, finished, "participant") == {"sub-01 fit"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("group.permutations = 99", {"maps", "rois", "report"}),
        ("rois.dacc = { center = [0, 0, 0] }", {"rois", "report"}),
        ("behavior.seed = 1", {"behavior", "rois", "report"}),
        ('exclude.participants = ["03"]', GROUP),
        ("first_level.smoothing_fwhm = 30", FITS | GROUP - {"behavior"}),
        ("learner.alpha = 0.7", TRIALS | FITS | GROUP),
        ("learner.prior_scale = 10\nfirst_level.smoothing_fwhm = 4.0", set()),
        ('learner.alpha = 0.8\nslurm.partition = "x"\npolicy.seed = 1\nsimulate.seed = 1', set()),
    ],
)
def test_a_setting_redoes_only_the_stages_that_use_it(bids, finished, tmp_path, text, expected):
    assert remade(bids, finished, "all", "--config", settings_file(tmp_path, text)) == expected


def test_the_participants_table_is_an_input_of_the_group_alone(bids, finished):
    table = bids / "participants.tsv"
    table.write_text(table.read_text().replace("control", "healthy"))
    assert remade(bids, finished, "all") == GROUP


def test_a_file_that_a_setting_names_is_an_input(bids, finished, tmp_path):
    config = settings_file(tmp_path, 'rois.mine = { mask = "mine.nii.gz" }')
    brain = nib.load(only(bids, "sub-01*_mask.nii.gz"))
    for value in (1, 2):
        mask = nib.Nifti1Image(value * brain.get_fdata(), brain.affine)
        mask.to_filename(tmp_path / "mine.nii.gz")
        assert remade(bids, finished, "all", "--config", config) == {"rois", "report"}


def test_a_fit_of_another_results_version_is_run_again(bids, finished):
    path = only(finished, "sub-03*_fit.json")
    record = json.loads(path.read_bytes())
    record["basis"]["results_version"] += 1
    path.write_text(json.dumps(record))
    assert remade(bids, finished, "all") == {"sub-03 fit"}


def test_a_release_with_the_same_results_refits_nothing(bids, finished, monkeypatch):
    monkeypatch.setattr("pstop.study.provenance.pstop_version", lambda: "99.0")
    assert remade(bids, finished, "all") == set()


@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 10)])
def test_a_lost_output_is_made_again(bids, finished, damage):
    before = results(finished)
    damage(only(finished, "sub-03*contrast-upe_stat-z*"))
    assert remade(bids, finished, "all") == {"sub-03 fit"}
    assert not differences(results(finished), before)


def test_outputs_that_are_no_longer_made_go_and_the_users_files_stay(bids, finished, tmp_path):
    clean = results(finished)
    config = settings_file(tmp_path, 'first_level.modulators = ["expected_ssd"]')
    assert run(bids, finished, "participant", "--config", config) == 0
    edited = only(finished, "sub-01*expectedSsd_stat-z*")
    lookalike = edited.with_name(edited.name.replace("expectedSsd", "mine"))
    for path in (edited, lookalike):
        path.write_text("the user's")
    assert run(bids, finished, "participant") == 0
    kept = sorted(str(path.relative_to(finished)) for path in (edited, lookalike))
    assert differences(results(finished), clean) == kept


@pytest.mark.parametrize("how", ["deleted", "dropped by DataLad"])
def test_the_group_level_needs_no_images(bids, finished, tmp_path, how):
    if how == "deleted":
        shutil.rmtree(bids / "derivatives")
    for image in list(bids.glob("derivatives/fmriprep/**/*.nii.gz")):
        image.unlink()
        image.symlink_to("absent")
    space = noted(finished, "maps")["space"]
    config = settings_file(tmp_path, "group.seed = 1")
    assert remade(bids, finished, "group", "--config", config) == {"maps", "rois", "report"}
    assert noted(finished, "maps")["space"] == space


def test_the_group_level_refuses_missing_and_mismatched_participants(
    bids, finished, tmp_path, capfd
):
    shutil.rmtree(finished / "sub-01")
    config = settings_file(tmp_path, "learner.alpha = 0.5")
    run(bids, finished, "participant", "--participant-label", "02", "--config", config)
    assert run(bids, finished, "group") == 2
    message = capfd.readouterr().err
    assert "sub-01: missing" in message
    assert "sub-02: stale (the setting learner.alpha changed)" in message
    assert "sub-03" not in message


def test_a_participant_with_no_image_needs_no_job_before_the_group(bids, finished):
    shutil.rmtree(finished / "sub-01")
    shutil.rmtree(bids / "derivatives" / "fmriprep" / "sub-01")
    assert remade(bids, finished, "group") >= {"sub-01 trials", "sub-01 fit"}
    summary = json.loads(only(finished, "sub-01*desc-fit_summary.json").read_text())
    assert "BOLD" in summary["exclusions"][0]["reason"]


def test_the_behavior_level_hides_stale_imaging_results_and_keeps_their_files(
    bids, finished, tmp_path
):
    assert remade(bids, finished, "behavior") == set()
    config = settings_file(tmp_path, "confounds.motion = 6")
    assert remade(bids, finished, "behavior", "--config", config) == {"exclusions", "report"}
    assert noted(finished, "report")["space"] is None
    assert remade(bids, finished, "all") == {"exclusions", "report"}


def test_a_prediction_that_is_no_longer_configured_leaves_the_report(
    bids, finished, tmp_path, capfd
):
    config, ends = settings_file(tmp_path, 'predict.outcome = "group"'), {"exclusions", "report"}
    assert remade(bids, finished, "predict", "--config", config) == ends | {"prediction"}
    assert "A finding of prediction." in capfd.readouterr().out
    assert "prediction_summary.json" in noted(finished, "report")["sees"]
    assert remade(bids, finished, "all") == ends
    assert "prediction_summary.json" not in noted(finished, "report")["sees"]


def test_status_gives_each_condition_and_changes_nothing(bids, finished, capfd):
    image = only(bids, "sub-01*_bold.nii.gz")
    os.truncate(image, image.stat().st_size // 2)
    assert run(bids, finished, "participant") == 2
    slow_first_response(only(bids, "sub-02*_events.tsv"))
    shutil.rmtree(finished / "sub-03")
    before = sorted(finished.rglob("*"))
    capfd.readouterr()
    assert run(bids, finished, "status") == 0
    lines = [" ".join(line.split()) for line in capfd.readouterr().out.splitlines()]
    assert lines[0].startswith(f"sub-01 failed {image} is truncated")
    assert lines[1] == f"log: {only(finished, 'sub-01*_fit.log')}"
    assert lines[2].startswith("sub-02 stale raw:sub-02/func/")
    assert lines[3] == "sub-03 missing"
    assert lines[4].startswith("group exclusions stale")
    assert lines[-1] == "3 participants: 1 stale, 1 failed, 1 missing."
    assert sorted(finished.rglob("*")) == before
