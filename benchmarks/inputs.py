"""Finding files, reading tables, and the `check` level."""

import importlib.util
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import PSTOP, Measurement, time_call, time_command
from pstop.api import inputs
from pstop.config.settings import Settings
from pstop.study.discovery import find_study
from tests.study.helpers import (
    MOTION,
    SPACE,
    as_events,
    motion_table,
    touch,
    true_trials,
    write,
    write_study,
)

DS000030 = Path(__file__).parents[2] / "shared/data/events/ds000030"


def run(scratch: Path):
    yield from _finding(scratch / "many")
    yield from _tables(scratch)
    yield from _checking(scratch)


def _finding(bids, n_participants=10_000):
    for number in range(n_participants):
        stem = f"sub-{number:05d}/func/sub-{number:05d}_task-stop"
        derived = f"derivatives/fmriprep/{stem}_space-{SPACE}_desc-preproc_bold.nii.gz"
        touch(bids, f"{stem}_events.tsv", derived)
    out, settings = bids / "derivatives/pstop", Settings()
    yield Measurement(
        "Find one participant's files among 10,000",
        time_call(lambda: find_study(bids, out, settings, participants=["05000"])),
    )
    yield Measurement(
        "Find the files of 10,000 participants",
        time_call(lambda: find_study(bids, out, settings), repeats=1),
    )
    ids = [f"sub-{number:05d}" for number in range(n_participants)]
    write(bids / "participants.tsv", pd.DataFrame({"participant_id": ids, "age": 30.5}))
    yield Measurement(
        "api.read_participants, 10,000 rows",
        time_call(lambda: inputs.read_participants(bids, covariates=["age"])),
    )


def _tables(scratch):
    yield Measurement(
        "api.load_settings, a preset", time_call(lambda: inputs.load_settings("harle2016"))
    )
    for repeats in (1, 1000):
        trials = pd.concat([true_trials()] * repeats, ignore_index=True)
        path = write(scratch / "events.tsv", as_events(trials.assign(onset=trials.index * 2.5)))
        seconds = time_call(lambda path=path: inputs.read_events(path))
        yield Measurement(f"api.read_events, {len(trials):,} trials", seconds)
    for n_volumes, n_columns in ((200, 300), (1200, 2000)):
        yield _confounds(scratch, n_volumes, n_columns)


def _confounds(scratch, n_volumes, n_columns):
    table = motion_table(n_volumes)
    table[[f"{name}_derivative1" for name in MOTION]] = table.diff()
    noise = np.random.default_rng(0).normal(size=(n_volumes, n_columns - 12)).round(10)
    components = pd.DataFrame(noise).add_prefix("a_comp_cor_")
    stem = scratch / "sub-01_task-stop"
    path = write(Path(f"{stem}_desc-confounds_timeseries.tsv"), components.join(table))
    image = f"{stem}_space-{SPACE}_desc-preproc_bold.nii.gz"
    touch(scratch, Path(image).name, path.with_suffix(".json").name)
    from nilearn.interfaces.fmriprep import load_confounds

    return Measurement(
        f"api.read_confounds, {n_volumes:,} volumes by {n_columns:,} columns",
        time_call(lambda: inputs.read_confounds(path, repetition_time=2)),
        peer="nilearn load_confounds",
        peer_seconds=time_call(lambda: load_confounds(image, ("motion",), motion="derivatives")),
    )


def _checking(scratch):
    for size in (4, 100):
        bids = write_study(scratch / f"study{size}", [f"{number:03d}" for number in range(size)])
        job = f"check, {size} participants with images"
        yield Measurement(job, *time_command(PSTOP, bids, scratch / "out", "check"))
    if not DS000030.is_dir():
        return
    job = "check, ds000030 (266 participants)"
    yield Measurement(job, *time_command(PSTOP, DS000030, scratch / "out", "check"))
    for function in (inputs.check_dataset, inputs.read_trials):
        seconds = time_call(lambda function=function: function(DS000030), repeats=1)
        yield Measurement(f"api.{function.__name__}, ds000030", seconds)
    if importlib.util.find_spec("bids"):
        yield _beside_pybids(scratch)


def _beside_pybids(scratch):
    from bids import BIDSLayout

    return Measurement(
        "Find the events files of ds000030",
        time_call(lambda: find_study(DS000030, scratch / "out", Settings(), needs_images=False)),
        peer="pybids",
        peer_seconds=time_call(lambda: BIDSLayout(DS000030).get(suffix="events"), repeats=1),
    )
