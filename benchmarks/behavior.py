"""The behavior level, the learner, and each mixed model beside lme4."""

import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import PSTOP, Measurement, sized, time_call, time_command
from pstop.analyses.behavior.maths.mixed_models import fit_mixed_models
from pstop.api import behavior, learning
from tests.analyses.behavior.helpers import has_lmertest, real_trials, run_r, simulate, write_bids

UCLA = Path(__file__).parents[2] / "shared" / "data" / "events" / "ds000030"

# lme4 with its default settings; `summary` adds lmerTest's degrees of freedom.
LME4 = """
before <- function(x) ave(x, d$participant_id, d$run, FUN = function(v) c(NA, head(v, -1)))
d$ssd <- d$stop_signal_delay; d$previous_ssd <- before(d$ssd); d$id <- d$participant_id
d$last <- factor(before(d$outcome), c("go", "stop_success", "stop_error"))
d$rt <- d$response_time; d$error <- d$outcome == "stop_error"
go <- d[d$outcome == "go", ]; stops <- d[d$outcome %in% c("stop_success", "stop_error"), ]
linear <- function(f) system.time(summary(lmer(f, go)))[["elapsed"]]
logistic <- function(f) system.time(summary(glmer(f, stops, binomial)))[["elapsed"]]
warm_up <- linear(rt ~ 1 + (1 | id))
out <- data.frame(row.names = 1)
"""
_FORMULAS = {
    "go_rt": "linear(rt ~ p_stop * group + (p_stop | id))",
    "go_rt_delay": "linear(rt ~ (p_stop + expected_ssd) * group + (p_stop + expected_ssd | id))",
    "post_stop": "linear(rt ~ last * group + (last | id))",
    "previous_ssd": "linear(rt ~ previous_ssd * group + (previous_ssd | id))",
    "stop_error": "logistic(error ~ ssd * p_stop * group + (ssd + p_stop | id))",
    "stop_error_simple": "logistic(error ~ ssd + p_stop + (1 | id))",
}


def run(scratch):
    small = write_bids(scratch / "small", simulate(sized(40, 8), runs=6, length=48))
    yield Measurement(
        "`behavior`: 40 people, 288 trials each",
        *time_command(PSTOP, small, scratch / "small_out", "behavior", "--n-cpus", 2),
    )
    yield from large_studies(scratch, [(sized(1000, 12), 128)])
    if UCLA.is_dir():
        yield from mixed_models(["go_rt", "stop_error_simple"])


def run_large(scratch):
    yield from learners()
    yield from large_studies(scratch, [(3000, 128), (12_000, 128), (1, 199_000)])
    if UCLA.is_dir():
        yield whole_level(scratch)
        yield from mixed_models(list(_FORMULAS))
    for n_people in (30, 1000):
        yield from notebook(n_people)


def large_studies(scratch, sizes):
    def last_trial(stops):
        return 0.25 + 0.1 * np.roll(stops, 1)

    for n_people, length in sizes:
        trials = simulate(n_people, runs=1, length=length, learner=last_trial)
        bids = write_bids(scratch / f"large_{n_people}", trials)
        yield Measurement(
            f"`behavior`: {n_people:,} people, {length:,} trials each",
            *time_command(PSTOP, bids, scratch / f"out_{n_people}", "behavior", "--n-cpus", 2),
        )


def learners():
    rng = np.random.default_rng(0)
    many = rng.random((10_000, 288)) < 0.25

    def scan():
        for alpha in np.linspace(0, 0.95, 20):
            learning.dynamic_belief(many, alpha=alpha)

    yield Measurement("`dynamic_belief`, 10,000 sequences of 288, 20 alphas", time_call(scan, 1))
    for length in (288, 10_000, 100_000):
        stops = rng.random(length) < 0.25
        delays = np.where(stops, rng.uniform(0.1, 0.5, length), np.nan)
        for function, values in (
            (learning.dynamic_belief, stops),
            (learning.expected_delay, delays),
        ):
            job = f"`{function.__name__}`, one sequence of {length:,}"
            yield Measurement(job, time_call(partial(function, values), 2))


def whole_level(scratch):
    settings = scratch / "diagnosis.toml"
    settings.write_text('[group]\ncolumn = "diagnosis"\n')
    command = [PSTOP, UCLA, scratch / "ucla", "behavior", "--config", settings, "--n-cpus", 2]
    return Measurement("`behavior` level, ds000030 in four groups", *time_command(*command))


def mixed_models(names):
    trials = real_trials(UCLA)
    marks = []  # progress is reported before each model, and after the last
    result = fit_mixed_models(
        trials, sorted(trials["group"].unique()), lambda *_: marks.append(time.perf_counter())
    )
    script = LME4 + "\n".join(f"out${name} <- {_FORMULAS[name]}" for name in names)
    peer = run_r(script, trials).iloc[0] if has_lmertest() else {}
    seconds = dict(zip(result.fits["model"], np.diff(marks).tolist(), strict=True))
    for name in names:
        job = f"The mixed model `{name}`, ds000030 in four groups"
        yield Measurement(job, seconds[name], peer="lme4", peer_seconds=peer.get(name))


def notebook(n_people):
    trials = simulate(n_people, runs=1)
    people = behavior.summarize_behavior(trials).assign(group=np.arange(n_people) % 3)
    calls = [
        partial(learning.add_beliefs, trials),
        partial(behavior.summarize_behavior, trials),
        partial(behavior.compare_groups, people, ["ssrt", "go_rt_mean"], group="group"),
        partial(behavior.behavior_curves, trials, group="group"),
        partial(behavior.behavior_models, trials, group="group"),
        partial(behavior.fit_learner, trials, group="group"),
        partial(behavior.compare_learners, trials),
    ]
    for call in calls:
        job = f"`{call.func.__name__}`, {n_people:,} participants of 128 trials"
        yield Measurement(job, time_call(call, 1))
