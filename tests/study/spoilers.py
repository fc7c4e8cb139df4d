"""Ways to spoil a simulated study, and a quick way to fit it."""

import json

import nibabel as nib
import numpy as np
import pandas as pd

from pstop.analyses.first_level.step import fit_participant
from pstop.analyses.trials.step import write_trials
from pstop.config.settings import Settings
from pstop.study.discovery import find_study
from pstop.study.job import Job


def files(bids, ending, person="01"):
    return sorted(bids.glob(f"**/sub-{person}_*{ending}"))


def bold(bids, person="01"):
    return files(bids, "preproc_bold.nii.gz", person)


def resave(path, change=lambda values: values, *, source=None, dtype="float32", affine=None):
    """`change` edits the values in place, or returns new ones. Integers get a new scale."""
    image = nib.load(source or path)
    values = image.get_fdata(dtype=np.float32)
    changed = change(values)
    affine = image.affine if affine is None else affine
    values = values if changed is None else changed
    nib.Nifti1Image(values, affine, image.header, dtype=dtype).to_filename(path)


def edit_header(path, **fields):
    image = nib.load(path)
    copy = nib.Nifti1Image(image.get_fdata(dtype=np.float32), None, image.header, dtype="float32")
    for name, value in fields.items():
        copy.header[name] = value
    copy.to_filename(path)


def edit_table(path, change):
    change(pd.read_csv(path, sep="\t")).to_csv(path, sep="\t", index=False, na_rep="n/a")


def edit_json(path, **values):
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


def delay_onsets(paths, seconds):
    for path in paths:
        edit_table(path, lambda rows: rows.assign(onset=rows.onset + seconds))


def open_study(bids, participants=(), **settings):
    settings = Settings.model_validate(settings)
    return find_study(bids, bids.parent / "out", settings, participants=participants)


def fitted(bids, participants=(), **settings):
    """The job and the visits, after the participant level."""
    study, visits = open_study(bids, participants, **settings)
    job = Job(study)
    for visit in visits:
        write_trials(job, visit)
        fit_participant(job, visit)
    return job, visits
