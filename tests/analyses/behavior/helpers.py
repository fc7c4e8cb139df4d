"""Simulated participants with known parameters, and the ways in which tests run pstop and R."""

import io
import shutil
import subprocess
from functools import cache

import numpy as np
import pandas as pd
import pytest

from pstop.analyses.behavior.step import analyse_behavior
from pstop.analyses.trials.step import prepare_trials, write_trials
from pstop.common.results import read_result
from pstop.config.settings import Settings
from pstop.events.reader import study_reader
from pstop.study.discovery import find_study
from pstop.study.job import Job
from tests.analyses.behavior.reference import beta_mixture


def simulate(
    n_people, *, alpha=0.8, slope=0.55, slope_sd=0.3, noise=0.1, ssrt=0.22, runs=2, length=128,
    learner=None, seed=0,
):  # fmt: skip
    """A race between a go time, which follows P(stop), and a stop time, on a 50 ms staircase."""
    rng = np.random.default_rng(seed)
    shape = (n_people, runs * length)
    is_stop = rng.permuted(np.tile(np.arange(length) < length // 4, (n_people * runs, 1)), axis=1)
    learner = learner or (lambda stops: beta_mixture(stops, alpha, 0.25, 10))
    belief = np.array([learner(run) for run in is_stop]).reshape(shape)
    is_stop = is_stop.reshape(shape)
    times = rng.normal(0.6, 0.06, (n_people, 1))
    times = times + rng.normal(slope, slope_sd, (n_people, 1)) * (belief - 0.25)
    times += noise * (rng.normal(size=shape) + rng.exponential(size=shape) - 1) / 2**0.5
    stop_times = rng.normal(ssrt, 0.03, shape)
    delays, failed = np.empty(shape), np.empty(shape, bool)
    delay = np.full(n_people, 0.25)
    for k in range(shape[1]):
        delays[:, k], failed[:, k] = delay, times[:, k] < delay + stop_times[:, k]
        delay = (delay + is_stop[:, k] * np.where(failed[:, k], -0.05, 0.05)).clip(0).round(2)
    outcome = np.where(is_stop, np.where(failed, "stop_error", "stop_success"), "go").ravel()
    people = np.arange(n_people).repeat(shape[1])
    return pd.DataFrame(
        {
            "participant_id": np.array([f"sub-{n:02}" for n in range(n_people)])[people],
            "group": np.array(["a", "b", "c"])[people % 3],
            "run": np.tile(np.arange(1, runs + 1).repeat(length), n_people),
            "onset": np.tile(2.0 * np.arange(length), n_people * runs),
            "outcome": outcome,
            "response_time": np.where(outcome == "stop_success", np.nan, times.ravel().clip(0.05)),
            "stop_signal_delay": np.where(is_stop, delays, np.nan).ravel(),
        }
    )


def one_person(*rows):
    """A trial table from `(outcome, response_time, stop_signal_delay)` rows."""
    table = pd.DataFrame(rows, columns=["outcome", "response_time", "stop_signal_delay"])
    return table.assign(participant_id="sub-1")


def write_bids(folder, trials, participants=None):
    keys = [key for key in ("participant_id", "session", "run") if key in trials]
    for labels, run in trials.groupby(keys):
        parts = [labels[0], *(f"ses-{session}" for session in labels[1:-1])]
        path = folder.joinpath(*parts, "func", f"{'_'.join(parts)}_task-stop_run-{labels[-1]}")
        path.parent.mkdir(parents=True, exist_ok=True)
        events = run.drop(columns=[*keys, "group"]).rename(columns={"outcome": "trial_type"})
        events = events.dropna(axis=1, how="all").assign(duration=1)
        events.to_csv(f"{path}_events.tsv", sep="\t", na_rep="n/a", index=False)
    if participants is None:
        participants = trials[["participant_id", "group"]].drop_duplicates()
    participants.to_csv(folder / "participants.tsv", sep="\t", na_rep="n/a", index=False)
    (folder / "dataset_description.json").write_text('{"Name": "x", "BIDSVersion": "1.9.0"}')
    return folder


def run_step(bids_dir, out_dir, **settings):
    study, visits = find_study(
        bids_dir, out_dir, Settings.model_validate(settings), needs_images=False
    )
    job = Job(study)
    for visit in visits:
        write_trials(job, visit)
    analyse_behavior(job, visits)
    return study


def table_of(study, name):
    return read_result(study.outputs.table(name))


@cache
def real_trials(bids_dir):
    """Everyone's trials with the default learner, and the group of each."""
    study, visits = find_study(bids_dir, "unused", Settings(), needs_images=False)
    reader = study_reader(study)
    trials = pd.concat(
        prepare_trials(visit, Settings(), reader)[0].assign(participant_id=visit.participant_id)
        for visit in visits
    )
    people = pd.read_csv(bids_dir / "participants.tsv", sep="\t", index_col="participant_id")
    groups = people["diagnosis" if "diagnosis" in people else "sex"]
    return trials.assign(group=trials["participant_id"].map(groups)).reset_index(drop=True)


def has_lmertest():
    check = ["Rscript", "-e", 'quit(status = !nzchar(system.file(package = "lmerTest")))']
    return bool(shutil.which("Rscript")) and subprocess.run(check, check=False).returncode == 0


def run_r(script, table):
    """Run R on `table`, which it sees as `d`, and read the data frame that it leaves in `out`."""
    if not has_lmertest():
        pytest.skip("R with lmerTest is not installed")
    program = (
        'suppressMessages(library(lmerTest)); d <- read.csv(file("stdin"))\n'
        f"{script}\nwrite.csv(out, row.names = FALSE)"
    )
    lines = [part for line in program.splitlines() if line.strip() for part in ("-e", line)]
    done = subprocess.run(
        ["Rscript", *lines], input=table.to_csv(index=False, na_rep="NA"), capture_output=True,
        text=True, check=False,
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    return pd.read_csv(io.StringIO(done.stdout))
