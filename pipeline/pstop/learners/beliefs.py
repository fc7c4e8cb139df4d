"""The learner's columns of a trial table."""

import pandas as pd

from pstop.common.arrays import Flags, Floats
from pstop.learners.learners import LEARNER_TITLES
from pstop.learners.plugin import plugin_columns
from pstop.learners.sequences import Sequences
from pstop.learners.settings import LearnerSettings

# Every column that the built-in learners can add, with its meaning.
BELIEF_COLUMNS = {
    "p_stop": "The learner's probability of a stop signal, before the trial is seen",
    "spe": "Signed prediction error: 1 on a stop trial and 0 otherwise, minus p_stop",
    "upe": "Unsigned prediction error: the absolute value of spe",
    "expected_ssd": "The stop-signal delay in seconds that is expected before the trial is seen",
} | {f"p_stop_{name}": f"P(stop) under the {title}" for name, title in LEARNER_TITLES.items()}


def add_beliefs(trials: pd.DataFrame, settings: LearnerSettings) -> pd.DataFrame:
    """A copy with `p_stop`, `spe`, `upe`, `expected_ssd`, and any rival's or plug-in's columns.

    `trials` needs `outcome` and `stop_signal_delay`, in order of time. Learning starts afresh
    with each `participant_id`, `session` and (unless `carry_over`) `run`, where these exist.
    """
    sequences = Sequences(trials, carry_over=settings.carry_over)
    columns = {
        "p_stop": sequences.p_stop(settings),
        "expected_ssd": sequences.expected_ssd(settings),
    }
    for name in settings.rivals:
        columns[f"p_stop_{name}"] = sequences.p_stop(settings.model_copy(update={"model": name}))
    if settings.plugin is not None:
        observed = trials.drop(columns=list(BELIEF_COLUMNS), errors="ignore")
        own = plugin_columns(str(settings.plugin), observed, sequences.numbers)
        columns |= {name: own[name].to_numpy() for name in own.columns}
    p_stop = columns.pop("p_stop")
    return trials.assign(p_stop=p_stop, **prediction_errors(sequences.is_stop, p_stop), **columns)


def prediction_errors(is_stop: Flags, p_stop: Floats) -> dict[str, Floats]:
    """The signed and unsigned prediction errors of each trial, as `spe` and `upe`."""
    error = is_stop - p_stop
    return {"spe": error, "upe": abs(error)}
