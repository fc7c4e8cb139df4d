"""Small events files and datasets whose right reading is known."""

import json

import nibabel as nib
import numpy as np
import pandas as pd

SPACE = "MNI152NLin2009cAsym"
MOTION = ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"]
OUTCOMES = ("go", "go_error", "go_omission", "stop_success", "stop_error")


def true_trials(seed=0):
    """Eighty trials with every outcome, in the columns that the reader returns."""
    rng = np.random.default_rng(seed)
    outcome = rng.permutation(np.repeat(OUTCOMES, [54, 3, 3, 10, 10]))
    is_stop = np.isin(outcome, OUTCOMES[3:])
    response_time = rng.normal(np.where(is_stop, 0.44, 0.5), 0.05).round(3)
    response_time[np.isin(outcome, ["go_omission", "stop_success"])] = np.nan
    return pd.DataFrame({
        "onset": np.cumsum(rng.choice([2, 2.5, 3.25], 80)),
        "outcome": outcome,
        "response_time": response_time,
        "stop_signal_delay": np.where(is_stop, rng.choice([0.15, 0.2, 0.25, 0.3], 80), np.nan),
    })  # fmt: skip


def as_events(trials, labels=OUTCOMES):
    """A clean events table, with one label for each of OUTCOMES."""
    events = trials.rename(columns={"outcome": "trial_type"})
    events["trial_type"] = per_outcome(trials, labels)
    events.insert(1, "duration", 1.3)
    return events


def per_outcome(trials, values):
    return trials["outcome"].map(dict(zip(OUTCOMES, values, strict=True)))


def write(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, **{"sep": "\t", "na_rep": "n/a", "index": False} | options)
    return path


def assert_same(read, expected):
    read = read.drop(columns="duration", errors="ignore")
    pd.testing.assert_frame_equal(read, expected.reset_index(drop=True), check_dtype=False)


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("{}" if name.endswith(".json") else "")
    return root


def motion_table(n_volumes, seed=0):
    steps = np.random.default_rng(seed).normal(size=(n_volumes, 6)) * np.repeat([0.02, 0.0004], 3)
    return pd.DataFrame(steps.cumsum(axis=0), columns=MOTION)


def write_study(root, labels=("01", "02", "03", "04"), n_volumes=115):
    """A whole dataset with images of 4 x 4 x 4 voxels."""
    for seed, label in enumerate(labels):
        stem = f"sub-{label}/func/sub-{label}_task-stop"
        write(root / f"{stem}_events.tsv", as_events(true_trials(seed)))
        derived = root / "derivatives/fmriprep" / stem
        write(
            derived.with_name(f"{derived.name}_desc-confounds_timeseries.tsv"),
            motion_table(n_volumes),
        )
        write_images(derived, n_volumes)
    (root / "task-stop_bold.json").write_text(json.dumps({"RepetitionTime": 2}))
    return root


def write_images(stem, n_volumes, voxel_size=3):
    affine = np.diag([voxel_size] * 3 + [1.0])
    bold = np.random.default_rng(0).normal(1000, 10, (4, 4, 4, n_volumes)).astype(np.int16)
    nib.save(nib.Nifti1Image(bold, affine), f"{stem}_space-{SPACE}_desc-preproc_bold.nii.gz")
    mask = np.ones((4, 4, 4), np.uint8)
    nib.save(nib.Nifti1Image(mask, affine), f"{stem}_space-{SPACE}_desc-brain_mask.nii.gz")
