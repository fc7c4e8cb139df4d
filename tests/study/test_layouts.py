"""Finding and pairing files. Only names matter here, so the files are empty."""

import subprocess
import sys

import pytest

from pstop.config.settings import Settings
from pstop.errors import InputError
from pstop.study.discovery import find_study
from tests.study.helpers import SPACE, touch

RAW = "sub-01/func/sub-01_task-stop"
PREP = f"derivatives/fmriprep/{RAW}"


def find(root, settings=None, **options):
    return find_study(root, root / "derivatives/pstop", settings or Settings(), **options)


def derived(stem, grid=f"space-{SPACE}", extension="nii.gz", confounds="timeseries"):
    return [
        f"{stem}_{grid}_desc-preproc_bold.{extension}",
        f"{stem}_{grid}_desc-brain_mask.{extension}",
        f"{stem}_desc-confounds_{confounds}.tsv",
    ]


def files_of(root, run):
    return [path and str(path.relative_to(root)) for path in (run.bold, run.mask, run.confounds)]


OLD = f"{PREP}_bold_space-{SPACE}"
LAYOUTS = {
    "current": (RAW, derived(PREP), []),
    "regressors": (RAW, derived(PREP, confounds="regressors"), []),
    "1.0": (
        RAW,
        [f"{OLD}_preproc.nii.gz", f"{OLD}_brainmask.nii.gz", f"{PREP}_bold_confounds.tsv"],
        [f"{OLD}_variant-smoothAROMAnonaggr_preproc.nii.gz"],
    ),
    "nested": (RAW, derived(f"derivatives/fmriprep/fmriprep/{RAW}"), []),
    "res": (RAW, derived(PREP, f"space-{SPACE}_res-2"), derived(PREP, "space-T1w")),
    "uncompressed": (RAW, derived(PREP, extension="nii"), []),
    "padding": (f"{RAW}_acq-mb_run-01", derived(f"{PREP}_acq-mb_run-1"), []),
    "echoes": (
        RAW,
        derived(PREP),
        [f"{RAW}_echo-{n}_bold.nii.gz" for n in (1, 2)]
        + [f"{PREP}_echo-1_desc-preproc_bold.nii.gz"],
    ),
    "root events": ("task-stop", derived(PREP), ["sub-01/anat/sub-01_T1w.nii.gz"]),
    "clutter": (
        RAW,
        derived(PREP),
        [
            "sub-01/func/._sub-01_task-stop_events.tsv",
            "sub-01/func/sub-01_task-faces_events.tsv",
            "derivatives/fmriprep/sub-01.html",
            f"{PREP}_space-MNI152NLin6Asym_desc-smoothAROMAnonaggr_bold.nii.gz",
        ],
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout):
    stem, expected, others = LAYOUTS[layout]
    study, (visit,) = find(touch(tmp_path, f"{stem}_events.tsv", *expected, *others))
    (run,) = visit.runs
    assert (study.task, study.space, run.label) == ("stop", SPACE, "1")
    assert run.events == tmp_path / f"{stem}_events.tsv"
    assert files_of(tmp_path, run) == expected


@pytest.mark.parametrize(
    ("listing", "n_runs"), [("ds000008_v21.0.2_res_run", 3), ("ds002790_acq", 1)]
)
def test_listings_of_real_derivatives(shared_data, tmp_path, listing, n_runs):
    names = (shared_data / f"confounds/file-names/{listing}.txt").read_text().split()
    touch(
        tmp_path / "derivatives/fmriprep", *(n.removeprefix("derivatives/fmriprep/") for n in names)
    )
    first = names[0].removeprefix("derivatives/fmriprep/").partition("/")[0]
    touch(tmp_path, f"{first}/func/{first}_task-stopsignal_events.tsv")
    _, (visit,) = find(tmp_path, participants=[first], space=SPACE)
    assert len(visit.runs) == n_runs
    assert all(None not in files_of(tmp_path, run) and run.sidecars for run in visit.runs)


def test_the_lowest_events_apply_and_sidecars_run_from_the_top_down(tmp_path):
    sidecars = ["bold.json", "task-stop_bold.json", f"{RAW}_run-2_bold.json"]
    sidecars.append(f"{PREP}_run-2_space-{SPACE}_desc-preproc_bold.json")
    images = derived(f"{PREP}_run-10") + derived(f"{PREP}_run-2")
    events = [f"{RAW}_run-2_events.tsv", "task-stop_events.tsv"]
    _, (visit,) = find(touch(tmp_path, *sidecars, *images, *events, "task-faces_bold.json"))
    assert [run.label for run in visit.runs] == ["2", "10"]
    assert [run.events for run in visit.runs] == [tmp_path / name for name in events]
    assert visit.runs[0].sidecars == tuple(tmp_path / name for name in sidecars)


def test_sessions_and_the_order_of_acquisition(tmp_path):
    stems = [
        f"sub-01/ses-{s}/func/sub-01_ses-{s}_task-stop_dir-{d}" for s in "ab" for d in ("ap", "pa")
    ]
    touch(tmp_path, *(f"{stem}_events.tsv" for stem in stems))
    rows = [
        f"func/{s.rpartition('/')[2]}_bold.nii.gz\t2020-01-01T{h}:00:00"
        for s, h in zip(stems[2:], (11, 10), strict=True)
    ]
    (tmp_path / "sub-01/ses-b/sub-01_ses-b_scans.tsv").write_text(
        "\n".join(["filename\tacq_time", *rows])
    )
    _, visits = find(tmp_path, needs_images=False)
    assert [[run.label for run in v.runs] for v in visits] == [
        ["dir-ap", "dir-pa"],
        ["dir-pa", "dir-ap"],
    ]
    assert find(tmp_path, needs_images=False, sessions=["ses-b"])[1] == visits[1:]


def test_absent_files_stay_visible(tmp_path):
    bold, _, _ = derived(f"{PREP}_run-2")
    touch(tmp_path, f"{RAW}_run-1_events.tsv", "sub-1/func/sub-1_task-stop_events.tsv")
    (tmp_path / bold).parent.mkdir(parents=True)
    (tmp_path / bold).symlink_to(tmp_path / "not-downloaded")
    _, (first, second) = find(tmp_path)
    assert [(bool(run.events), bool(run.bold)) for run in first.runs] == [
        (True, False),
        (False, True),
    ]
    assert find(tmp_path, participants=["1"]) == (find(tmp_path)[0], (second,))


def test_a_resolution_can_be_chosen(tmp_path):
    fine, coarse = (derived(PREP, f"space-{SPACE}_res-{size}") for size in (1, 2))
    touch(tmp_path, f"{RAW}_events.tsv", *fine, *coarse)
    with pytest.raises(InputError, match=f"--space from: {SPACE}:res-1, {SPACE}:res-2"):
        find(tmp_path)
    assert find(tmp_path, needs_images=False)[0].space is None
    study, (visit,) = find(tmp_path, space=f"{SPACE}:res-2")
    assert (study.space, files_of(tmp_path, visit.runs[0])) == (SPACE, coarse)


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        ([], {}, "fmriprep .* participant --output-spaces"),
        ([f"{PREP}_desc-confounds_timeseries.tsv"], {}, "--level minimal"),
        (derived(PREP, "space-T1w"), {}, "--space from: T1w"),
        (derived(f"{PREP}_echo-1") + derived(f"{PREP}_echo-2"), {}, "several echoes"),
        ([*derived(PREP), f"{RAW}vocal_events.tsv"], {}, "several tasks: stop, stopvocal"),
        ([*derived(PREP), "sub-01/func/sub-02_task-stop_events.tsv"], {}, "folder of sub-01"),
        (derived(PREP), {"task": "stopp"}, "Did you mean 'stop'"),
        (derived(PREP), {"participants": ["1"]}, "Did you mean sub-01"),
        (derived(PREP), {"sessions": ["pre"]}, "no session 'pre'"),
        (derived(PREP), {"settings": Settings(exclude={"participants": ["1"]})}, "mean sub-01"),
    ],
)
def test_refusals_give_the_fix(tmp_path, names, options, message):
    with pytest.raises(InputError, match=message):
        find(touch(tmp_path, f"{RAW}_events.tsv", *names), **options)


def test_excluded_participants_have_no_visits(tmp_path):
    touch(tmp_path, f"{RAW}_events.tsv", *derived(PREP))
    assert find(tmp_path, Settings(exclude={"participants": ["01"]}))[1] == ()


@pytest.mark.parametrize("out", [".", "results", "sub-01", "derivatives", "derivatives/fmriprep/x"])
def test_outputs_never_go_into_the_input(tmp_path, out):
    bids = touch(tmp_path / "bids", f"{RAW}_events.tsv", *derived(PREP))
    (tmp_path / "link").symlink_to(bids)
    with pytest.raises(InputError, match="would write into the input"):
        find_study(bids, tmp_path / "link" / out, Settings())


def test_finding_files_imports_no_pandas():
    script = (
        "import sys, pstop.study.discovery, pstop.config.load; sys.exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
