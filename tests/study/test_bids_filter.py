"""--bids-filter-file chooses runs as it does in fMRIPrep."""

import json

import pytest

from pstop.config.settings import Settings
from pstop.errors import InputError
from pstop.study.discovery import find_study
from tests.study.helpers import touch

SCANS = ("ses-a_task-stop_run-01", "ses-a_task-stop_run-02", "ses-b_task-stop_acq-mb_run-01")


def filter_file(folder, content):
    path = folder / "my filter.json"
    path.write_text(json.dumps(content))
    return path


def found(root, query, *, scans=SCANS, images=True, events=None, spaces=("MNI152NLin6Asym",)):
    for scan in events or scans:
        touch(root, f"sub-01/{scan[:5]}/func/sub-01_{scan}_events.tsv")
    for scan in scans if images else ():
        stem = f"derivatives/fmriprep/sub-01/{scan[:5]}/func/sub-01_{scan}"
        touch(root, *(f"{stem}_space-{space}_desc-preproc_bold.nii.gz" for space in spaces))
        touch(root, f"{stem}_desc-confounds_timeseries.tsv")
    path = filter_file(root, {"t1w": {"session": "z"}, "bold": query})
    out = root / "derivatives" / "pstop"
    return find_study(root, out, Settings(), bids_filter_file=path, needs_images=images)


@pytest.mark.parametrize("images", [True, False])
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"datatype": "func", "suffix": "bold"}, ["a1", "a2", "b1"]),
        ({"run": 2}, ["a2"]),
        ({"run": ["01"]}, ["a1", "b1"]),
        ({"session": "ses-b"}, ["b1"]),
        ({"acquisition": None}, ["a1", "a2"]),
        ({"acquisition": "*"}, ["b1"]),
        ({"acq": [None, "mb"], "run": 1}, ["a1", "b1"]),
    ],
)
def test_runs_are_chosen_by_their_entities(tmp_path, query, expected, images):
    _, visits = found(tmp_path, query, images=images)
    assert [visit.session + run.label for visit in visits for run in visit.runs] == expected


def test_a_chosen_reconstruction_keeps_the_events_that_both_share(tmp_path):
    scans = ("ses-a_task-stop_rec-raw", "ses-a_task-stop_rec-nordic")
    query = {"reconstruction": "nordic"}
    _, (visit,) = found(tmp_path, query, scans=scans, events=["ses-a_task-stop"])
    (run,) = visit.runs
    assert "rec-nordic" in run.bold.name
    assert run.events.name == "sub-01_ses-a_task-stop_events.tsv"


def test_it_can_choose_the_space(tmp_path):
    study, _ = found(tmp_path, {"space": "MNI305"}, spaces=("MNI305", "MNI152NLin6Asym"))
    assert study.space == "MNI305"


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"sesion": "a"}, "session"),
        ({"run": 1.5}, "Give a label"),
        ({"run": []}, "Give a label"),
        ({"run": 9}, "my filter.json"),
        ({"acquisition": "sb"}, "my filter.json"),
        ("run-1", "must hold entities"),
    ],
)
def test_a_mistake_is_named(tmp_path, query, message):
    with pytest.raises(InputError, match=message):
        found(tmp_path, query)
