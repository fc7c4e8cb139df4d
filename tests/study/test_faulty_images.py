"""Faults in a study's images are put right, left out or refused, and are listed."""

import shutil

import nibabel as nib
import numpy as np
import pytest

from pstop.analyses.check.group import check_group
from pstop.analyses.check.step import check_study
from pstop.errors import InputError
from pstop.spaces.kinds import space_of
from pstop.study.cohort import list_exclusions, load_cohort
from pstop.study.study import Visit
from pstop.study.summaries import FitSummary
from tests.analyses.simulation.helpers import tiny_study
from tests.study import spoilers
from tests.study.spoilers import bold, files, fitted, open_study, resave


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    schedule = {"runs": 3, "trials_per_run": 64}
    tiny_study(folder / "bids", participants=4, groups=[], voxel_size=14, schedule=schedule)
    fitted(folder / "bids")
    return folder


@pytest.fixture
def bids(original, tmp_path):
    return shutil.copytree(original, tmp_path / "study") / "bids"


def left_out(bids, refit=("01",), **settings):
    if refit:
        fitted(bids, refit, **settings)
    return list_exclusions(*open_study(bids, **settings), imaging=True).fillna("")


def included(bids, **settings):
    return list(load_cohort(*open_study(bids, **settings), imaging=True).members)


def checked(bids, people=("01",), **settings):
    return check_study(*open_study(bids, people, **settings))


def effect(bids):
    return nib.load(files(bids.parent, "stopMinusGo_stat-effect_statmap.nii.gz")[0]).get_fdata()


def test_a_clean_study_loses_nothing(bids):
    assert left_out(bids, refit=()).empty


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_spikes_are_censored_whatever_the_confounds_say(bids, dtype):
    def spoil(values):
        values[..., 0] = 0
        values[..., 20] *= 3
        values[:, :, 7, 33] *= 1.3

    before = effect(bids)
    resave(bold(bids)[1], spoil, dtype=dtype)
    ((run, part, reason),) = left_out(bids)[["run", "part", "reason"]].to_numpy()
    assert (run, part) == ("2", "volumes")
    assert reason.startswith("3 of")
    assert np.corrcoef(before.ravel(), effect(bids).ravel())[0, 1] > 0.95
    assert np.array_equal(before != 0, effect(bids) != 0)


def test_a_run_of_many_spikes_is_left_out(bids):
    resave(bold(bids)[0], lambda values: values[..., ::3].fill(0))
    ((run, reason),) = left_out(bids)[["run", "reason"]].to_numpy()
    assert run == "1"
    assert "spikes" in reason
    assert len(FitSummary.read(files(bids.parent, "fit_summary.json")[0]).runs) == 2


@pytest.mark.parametrize("level", [8, 250])
def test_voxels_of_noise_in_one_run_are_missing(bids, level):
    lost = np.s_[6:8, 8:10, 7:9]
    before = effect(bids)
    assert before[lost].all()

    def spoil(values):
        values[lost] = np.random.default_rng(0).rayleigh(level, values[lost].shape)

    resave(bold(bids)[2], spoil, dtype="int16")
    assert left_out(bids)[["run", "part"]].to_numpy().tolist() == [["3", "voxels"]]
    assert not effect(bids)[lost].any()
    assert np.count_nonzero(before) - np.count_nonzero(effect(bids)) == 8


def test_the_scan_after_the_last_trial_is_left_out(bids):
    spoilers.edit_table(files(bids, "events.tsv")[0], lambda rows: rows[:25])
    assert "far from any trial" in checked(bids).text
    assert left_out(bids)[["run", "part"]].to_numpy().tolist() == [["1", "volumes"]]
    before = effect(bids)
    resave(bold(bids)[0], lambda values: values[..., 30:].fill(5))
    fitted(bids, ["01"])
    np.testing.assert_allclose(effect(bids), before, atol=1e-4)


def test_a_run_with_next_to_no_trials_does_no_harm(bids):
    spoilers.edit_table(files(bids, "events.tsv")[0], lambda rows: rows[:5])
    before = effect(bids)
    fitted(bids, ["01"])
    assert np.corrcoef(before.ravel(), effect(bids).ravel())[0, 1] > 0.6


@pytest.mark.parametrize("ending", [".nii.gz", "bold.nii.gz"], ids=["with masks", "alone"])
def test_a_misplaced_person_is_left_out_and_a_small_field_of_view_is_not(bids, ending):
    for path in files(bids / "derivatives" / "fmriprep", ending):
        resave(path, lambda values: np.roll(values, -2, axis=0))
    for path in bold(bids, "02"):
        resave(path, lambda values: values[:, :, 6:].fill(0))
    assert "sub-01: run 1 has poor overlap" in checked(bids, ()).text
    assert "poor overlap" in left_out(bids, ["01", "02"])["reason"].item()
    assert included(bids) == ["sub-02", "sub-03", "sub-04"]


def test_one_misplaced_run_goes_alone(bids):
    before = effect(bids)
    for path in files(bids / "derivatives" / "fmriprep", "run-2*.nii.gz"):
        resave(path, lambda values: np.roll(values, 2, axis=1))
    assert left_out(bids)["run"].tolist() == ["2"]
    assert np.array_equal(before != 0, effect(bids) != 0)


def test_a_rescaled_copy_between_people_takes_both_until_it_is_named(bids):
    resave(bold(bids)[0], lambda v: 0.37 * v + 20, source=bold(bids, "03")[1], dtype="int16")
    assert "copy of run 2 of sub-03" in checked(bids, ()).text
    assert left_out(bids)["participant_id"].tolist() == ["sub-01", "sub-03"]
    assert included(bids) == ["sub-02", "sub-04"]
    fitted(bids, ["01"], exclude={"runs": ["sub-01_run-1"]})
    assert len(included(bids, exclude={"runs": ["sub-01_run-1"]})) == 4


def test_a_copy_between_runs_takes_both(bids):
    resave(bold(bids)[2], lambda values: 10 * values, source=bold(bids)[0])
    assert left_out(bids)["run"].tolist() == ["1", "3"]
    assert len(included(bids)) == 4


@pytest.mark.parametrize(
    ("header", "is_refused"), [(0, False), (1, False), (2000, False), (2.5, True), (2500, True)]
)
def test_a_header_that_states_another_repetition_time_is_refused(bids, header, is_refused):
    spoilers.edit_header(bold(bids)[0], pixdim=[1, 14, 14, 14, header, 1, 1, 1])
    problems = checked(bids).problems
    assert ["2.5 s in the image's header" in text for text in problems] == [True][:is_refused]


def test_a_wrong_sidecar_names_both_witnesses(bids):
    spoilers.edit_json(files(bids, "preproc_bold.json")[0], RepetitionTime=2.1)
    with pytest.raises(InputError, match=r"2\.1 s .*2 s in the image's header and 2 s in .*json"):
        fitted(bids, ["01"])
    assert not checked(bids, first_level={"trust_sidecars": True}).problems


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"srow_x": [0.014, 0, 0, 0]}, "metres"),
        ({"srow_x": [14000, 0, 0, 0]}, "another unit"),
        ({"srow_y": [0, 0, 0, 0]}, "singular"),
        ({"srow_z": [np.nan] * 4}, "singular"),
        ({"sform_code": 0, "qform_code": 0}, "states no position"),
    ],
)
def test_an_image_without_a_plausible_place_is_refused(original, tmp_path, fields, message):
    path = shutil.copy(files(original / "bids", "brain_mask.nii.gz")[0], tmp_path / "roi.nii.gz")
    spoilers.edit_header(path, **fields)
    for source in (path, nib.load(path)):
        with pytest.raises(InputError, match=message):
            space_of(source)


def test_check_finds_a_demeaned_image(bids):
    resave(bold(bids)[1], lambda values: values - values.mean(3, keepdims=True))
    assert "demeaned" in checked(bids).problems[0]


def test_check_finds_too_many_groups(bids):
    rows = "".join(f"sub-{index:02d}\tsite{index}\n" for index in range(1, 52))
    (bids / "participants.tsv").write_text("participant_id\tgroup\n" + rows)
    study, _ = open_study(bids)
    visits = [Visit(f"{index:02d}", None, ()) for index in range(1, 52)]
    assert "past the limit of 50" in check_group(study, visits, {}).problems[0]


def test_a_second_reconstruction_is_refused_until_one_is_chosen(bids):
    for path in files(bids / "derivatives" / "fmriprep", ""):
        shutil.copy(path, path.with_name(path.name.replace("_run-", "_rec-moco_run-")))
    with pytest.raises(InputError, match=r'reconstructions of one scan.*"reconstruction": "moco"'):
        open_study(bids)
    assert len(open_study(bids, exclude={"runs": ["sub-01_rec-moco"]})[1][0].runs) == 3


def test_exclusions_by_hand_reach_the_table(bids):
    rules = {
        "runs": ["01_run-02", "sub-02_task-other_run-9"],
        "participants": ["04"],
        "reasons": {"sub-01_run-2": "fell\nasleep", "04": "withdrew"},
    }
    assert left_out(bids, exclude=rules)[["run", "reason"]].to_numpy().tolist() == [
        ["2", "Listed under exclude.runs: fell asleep"],
        ["", "Listed under exclude.participants: withdrew"],
    ]
    fit = FitSummary.read(files(bids.parent, "fit_summary.json")[0])
    assert [run.run for run in fit.runs] == ["1", "3"]


def test_mean_motion_leaves_imaging_alone(bids):
    motion = [FitSummary.read(p).mean_fd for p in files(bids.parent, "fit_summary.json", "*")]
    rules = {"max_mean_fd": sum(sorted(motion)[-2:]) / 2}
    table = left_out(bids, refit=(), exclude=rules)
    assert table["participant_id"].item() == f"sub-0{np.argmax(motion) + 1}"
    assert len(load_cohort(*open_study(bids, exclude=rules), imaging=False).members) == 4


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"runs": ["sub-01_run-4"]}, "does not have. Did you mean 'sub-01_run-"),
        ({"runs": ["sub-1_run-1"]}, "does not have"),
        ({"runs": ["sub-01_ses-post"]}, "does not have"),
        ({"runs": ["sub-01_run2"]}, "does not name a run"),
        ({"runs": ["sub-01_run-1"], "reasons": {"sub-01_run-2": "slept"}}, "under neither"),
    ],
)
def test_a_mistyped_name_is_refused_in_any_job(original, rules, message):
    with pytest.raises((InputError, ValueError), match=message):
        open_study(original / "bids", ["03"], exclude=rules)
