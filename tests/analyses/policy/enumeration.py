"""The stopping problem by brute force, over whole histories of samples and with no beliefs."""

import itertools

import numpy as np


def enumerate_policy(problem):
    """The lowest expected loss, and the best action and its margin after every history.

    A history is a tuple of (cue sample, signal sample) pairs. Each carries its joint probability
    with every hidden state, and the loss is the one that defines the task, paid at the trial's end.
    """
    deadline, hazard = problem.deadline, 1 / problem.expected_ssd
    onsets = np.arange(1, deadline + 1)
    on_time = problem.p_stop * hazard * (1 - hazard) ** (onsets - 1)
    # The last two states are a signal after the deadline, and a go trial.
    prior = np.append(on_time, [problem.p_stop - on_time.sum(), 1 - problem.p_stop])
    onsets = np.append(onsets, [np.inf, np.inf])
    attention = problem.attention_cost or 0
    actions = {}

    def loss(history, joint):
        step, total = len(history), joint.sum()
        go_trials = joint[:, -1]
        withhold = go_trials.sum() + total * (problem.time_cost * deadline + attention * step)
        if step == deadline:
            return withhold
        options = {"wait": 0}
        for cue, signal in itertools.product((0, 1), repeat=2):
            p_cue = np.where(np.arange(2) == cue, problem.q_d, 1 - problem.q_d)
            p_signal = np.where((onsets <= step + 1) == signal, problem.q_s, 1 - problem.q_s)
            options["wait"] += loss((*history, (cue, signal)), joint * np.outer(p_cue, p_signal))
        if step:
            errors = go_trials.min() + problem.stop_error_cost * joint[:, :-1].sum()
            options["go"] = errors + total * (problem.time_cost + attention) * step
            if problem.attention_cost is not None:
                options["stop"] = withhold
            best, second, *_ = sorted(options, key=options.get)
            p_signal = joint[:, onsets <= step].sum() / total
            actions[history] = best, (options[second] - options[best]) / total, p_signal
        return min(options.values())

    return loss((), np.outer([0.5, 0.5], prior)), actions


def response_time_shares(problem, actions, ssd):
    """The exact probability of a Go at each step, when the cue is 1 and the signal is at `ssd`."""
    shares, open_histories = np.zeros(problem.deadline), {(): 1.0}
    for step in range(1, problem.deadline):
        is_on, reached = ssd is not None and ssd <= step, {}
        for history, probability in open_histories.items():
            for cue, signal in itertools.product((0, 1), repeat=2):
                chance = probability * (problem.q_d if cue else 1 - problem.q_d)
                chance *= problem.q_s if signal == is_on else 1 - problem.q_s
                longer = (*history, (cue, signal))
                if actions[longer][0] == "go":
                    shares[step] += chance
                elif actions[longer][0] == "wait":
                    reached[longer] = chance
        open_histories = reached
    return shares
