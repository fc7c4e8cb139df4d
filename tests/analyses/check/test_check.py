"""The `check` level, and the step that writes trial tables."""

import gzip
import shutil

import pandas as pd
import pytest

from pstop.analyses.trials.step import write_trials
from pstop.api.inputs import check_dataset
from pstop.common.results import read_result
from pstop.config.settings import Settings
from pstop.errors import InputError
from pstop.study.discovery import find_study
from pstop.study.job import Job
from pstop.study.summaries import TrialsSummary
from pstop.workflows.cli import main
from tests.study.helpers import (
    SPACE,
    as_events,
    assert_same,
    motion_table,
    true_trials,
    write,
    write_images,
    write_study,
)

COLUMNS = "run onset outcome response_time stop_signal_delay p_stop spe upe expected_ssd"


@pytest.fixture
def bids(tmp_path):
    return write_study(tmp_path / "bids")


def file_of(bids, label, pattern):
    (path,) = bids.glob(f"**/sub-{label}/func/*{pattern}*")
    return path


def written(bids, **settings):
    study, visits = find_study(bids, bids.parent / "out", Settings(**settings), participants=["01"])
    write_trials(Job(study), visits[0])
    outputs = study.outputs_of(visits[0])
    return read_result(outputs.trials), TrialsSummary.read(outputs.trials_summary)


def test_a_sound_study_passes_and_nothing_is_written(bids, capfd):
    assert main([str(bids), str(bids.parent / "out"), "check"]) == 0
    text = capfd.readouterr().out
    for expected in ("216 go", "pstopStopMinusGo", "Time:", "Memory:", "Disk:", "No problems"):
        assert expected in text
    assert not (bids.parent / "out").exists()


def test_every_problem_is_found_at_once(bids):
    write(file_of(bids, "01", "events"), as_events(true_trials(), "abcde"))
    write(file_of(bids, "01", "confounds"), motion_table(114))
    bold = file_of(bids, "02", "preproc")
    bold.write_bytes(bold.read_bytes()[:-500])
    file_of(bids, "02", "confounds").unlink()
    write_images(bids / "derivatives/fmriprep/sub-03/func/sub-03_task-stop", 115, voxel_size=2)
    mask = file_of(bids, "04", "mask")
    mask.unlink()
    mask.symlink_to(bids / "annex")
    (bids / "participants.tsv").write_text("participant_id\tage\n01\t20\n02\t30\n03\told\n")
    config = {"group": {"covariates": ["age"], "column": "diagnosis", "contrasts": ["pstp"]}}
    problems = check_dataset(bids, config=config).problems
    expected = [
        "cannot be read as it is", "114 rows", "truncated", "no matching confounds", "datalad get",
        "sub-03 is on another voxel grid", "'pstp'", "'diagnosis'", "'old' for sub-03",
    ]  # fmt: skip
    assert [sum(part in problem for problem in problems) for part in expected] == [1] * 9
    assert len(problems) == 9
    assert main([str(bids), str(bids.parent / "out"), "check"]) == 2


def test_an_image_of_several_gzip_streams_is_whole(bids):
    bold = file_of(bids, "01", "preproc")
    content = gzip.decompress(bold.read_bytes())
    bold.write_bytes(gzip.compress(content[:1000]) + gzip.compress(content[1000:]))
    assert check_dataset(bids).problems == ()


def test_absent_data_and_motion_are_no_problems(bids):
    file_of(bids, "01", "preproc").unlink()
    write(file_of(bids, "02", "confounds"), motion_table(115) * 20)
    result = check_dataset(bids)
    assert result.problems == ()
    assert "sub-01, run 1: no preprocessed BOLD image" in result.text
    assert "volumes are censored" in result.text


def test_a_covariate_that_repeats_the_groups(bids):
    people = {"participant_id": ["01", "02", "03", "04"], "group": list("aabb"), "x": [1, 1, 2, 2]}
    write(bids / "participants.tsv", pd.DataFrame(people))
    (problem,) = check_dataset(bids, config={"group": {"covariates": ["x"]}}).problems
    assert problem.startswith("For the group level")


def test_the_trial_table_and_its_summary(bids):
    trials, summary = written(bids)
    assert list(trials) == COLUMNS.split()
    assert_same(trials.iloc[:, 1:5], true_trials())
    assert (summary.median_duration, summary.exclusions) == (1.3, ())
    assert "trial_type = stop_error, a response: stop_error (10)" in summary.understood["1"]


def test_modulators_are_kept_after_the_usual_columns(bids):
    events = as_events(true_trials()).assign(reward=range(80), unused=1)
    write(file_of(bids, "01", "events"), events[::-1])
    trials, _ = written(bids, first_level={"modulators": ["reward", "expected_ssd"]})
    assert list(trials) == [*COLUMNS.split(), "reward"]
    assert list(trials["reward"]) == list(range(80))
    with pytest.raises(InputError, match="'rewrd'"):
        written(bids, first_level={"modulators": ["rewrd"]})


def test_a_duration_column_that_holds_something_else(bids):
    assert written(bids, events={"stop_signal_delay": "duration"})[1].median_duration is None


@pytest.mark.parametrize(
    ("limits", "reason"),
    [
        ({"min_go_accuracy": 0.91}, "go accuracy is 90.0% (54 of 60 trials)"),
        ({"min_stop_success": 0.6}, "stop success is 50.0% (10 of 20 trials)"),
    ],
)
def test_poor_performers_keep_their_trial_tables(bids, limits, reason):
    trials, summary = written(bids, exclude=limits)
    (exclusion,) = summary.exclusions
    assert exclusion.is_total
    assert exclusion.reason.startswith(reason)
    assert len(trials) == 80


def test_images_without_events_are_left_out(bids):
    file_of(bids, "01", "events").unlink()
    trials, summary = written(bids)
    assert (list(trials), len(trials)) == (COLUMNS.split(), 0)
    assert [each.reason for each in summary.exclusions] == [
        "no events file",
        "no trials in any run",
    ]


def test_an_old_uncompressed_layout_gives_the_same_maps(tmp_path):
    new, old = (write_study(tmp_path / name, ["01"]) for name in ("new", "old"))
    folder = old / "derivatives/fmriprep/fmriprep/sub-01/func"
    folder.mkdir(parents=True)
    for pattern, suffix in (("preproc", "preproc"), ("mask", "brainmask")):
        image = file_of(old, "01", pattern)
        target = folder / f"sub-01_task-stop_bold_space-{SPACE}_{suffix}.nii"
        target.write_bytes(gzip.decompress(image.read_bytes()))
    motion = motion_table(115).set_axis(["X", "Y", "Z", "RotX", "RotY", "RotZ"], axis=1)
    write(folder / "sub-01_task-stop_bold_confounds.tsv", motion)
    shutil.rmtree(old / "derivatives/fmriprep/sub-01")
    maps = []
    for bids in (new, old):
        assert main([str(bids), str(bids / "derivatives/pstop"), "participant"]) == 0
        (path,) = bids.glob("derivatives/pstop/sub-01/*contrast-upe_stat-effect*")
        maps.append(path.read_bytes())
    assert maps[0] == maps[1]
