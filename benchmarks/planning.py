"""Simulated studies, the stopping models and power."""

from benchmarks.harness import PSTOP, Measurement, time_call, time_command
from pstop.api import planning as api


def run(scratch):
    for job, arguments in (
        ("`pstop simulate`: 24 people, six runs, 4 mm", ["simulate", scratch / "study"]),
        ("`pstop policy`", ["policy", scratch / "policy"]),
        ("`pstop power OUT_DIR`", ["power", scratch / "power"]),
        ("`pstop power OUT_DIR --search`", ["power", scratch / "power", "--search"]),
    ):
        yield Measurement(job, *time_command(PSTOP, *arguments, "--n-cpus", 2))


def run_large(scratch):
    yield from _models()
    yield from _participants()
    yield from _power_functions()


def _models():
    for job, keys, note in (
        ("Go/Wait, deadline 50", {}, "goal 0.2 s"),
        ("Go/Wait/Stop, deadline 50", {"attention_cost": 0.002}, "goal 0.2 s"),
        ("Go/Wait/Stop, deadline 1,000", {"attention_cost": 0.002, "deadline": 1000}, ""),
    ):
        seconds = time_call(lambda keys=keys: api.solve_policy(q_d=0.55, **keys))
        yield Measurement(f"solve_policy: {job}", seconds, note=note)
    policy = api.solve_policy(q_d=0.55)
    for job, call, note in (
        ("1,000 go trials", lambda: policy.simulate(1000), ""),
        ("a million go trials", lambda: policy.simulate(10**6), "goal 3 s"),
        ("a million stop trials", lambda: policy.simulate(10**6, ssd=17), "goal 3 s"),
    ):
        yield Measurement(f"Policy.simulate: {job}", time_call(call), note=note)
    race = api.race_model()
    yield Measurement("race_model: a million trials", time_call(lambda: race.simulate(10**6, 0.3)))
    yield Measurement("policy_predictions", time_call(lambda: api.policy_predictions(n_cpus=2), 1))


def _participants():
    yield Measurement("trial_schedule: 288 trials", time_call(api.trial_schedule))
    schedules = [api.trial_schedule(seed=seed) for seed in range(100)]

    def simulate(model):
        for seed, trials in enumerate(schedules):
            api.simulate_participant(
                trials["is_stop"], trials["run"], model=model, delays="staircase", seed=seed
            )

    for model in ("race", "policy"):
        seconds = time_call(lambda model=model: simulate(model), 1)
        yield Measurement(f"simulate_participant: 100 people, {model}, staircase", seconds)


def _power_functions():
    api.design_power(participants=1)  # imports
    yield Measurement("design_power: 288 trials", time_call(api.design_power, 1))
    large = {"runs": 8, "trials_per_run": 180, "jitter": 1, "repetition_time": 0.8}
    seconds = time_call(lambda: api.design_power(**large), 1)
    yield Measurement("design_power: 1,440 trials, TR 0.8 s", seconds)
