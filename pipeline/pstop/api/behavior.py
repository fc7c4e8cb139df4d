"""Behavioural statistics on trial tables."""

from collections.abc import Sequence

import pandas as pd

from pstop.analyses.behavior.maths import comparisons, curves, learner_fit, rivals
from pstop.analyses.behavior.maths.comparisons import Comparison
from pstop.analyses.behavior.maths.learner_fit import LearnerFit
from pstop.analyses.behavior.maths.mixed_models import MixedModels, fit_mixed_models
from pstop.analyses.behavior.maths.scans import Scanner
from pstop.analyses.behavior.settings import BehaviorSettings
from pstop.analyses.group.design import design_table
from pstop.analyses.group.settings import GroupSettings
from pstop.api.trial_tables import as_numbers, checked_trials
from pstop.config.load import validated
from pstop.errors import InputError, suggest
from pstop.learners.beliefs import add_beliefs
from pstop.learners.settings import LearnerSettings
from pstop.study.families import blocks_in
from pstop.study.people import choose_people
from pstop.study.performance.measures import participant_measures

Levels = Sequence[str] | None


def summarize_behavior(trials: pd.DataFrame, **learner: object) -> pd.DataFrame:
    """Each participant's go RT, error rates, SSRT and post-stop slowing.

    Parameters
    ----------
    trials : DataFrame
        A row for each trial, with `participant_id`, `outcome`, and `response_time` and
        `stop_signal_delay` in seconds. `session`, `run` and `onset` are used where present.
        No exclusion rule is applied.
    **learner
        Keys of `[learner]`. Without any, the table's own `p_stop` and `expected_ssd` are used.

    Returns
    -------
    DataFrame
        A row for each participant, with the measures of `behavior.tsv`. Times are in seconds.
    """
    return participant_measures(_with_beliefs(trials, learner))


def behavior_models(
    trials: pd.DataFrame,
    *,
    group: str | None = None,
    levels: Levels = None,
    covariates: Sequence[str] = (),
    blocks: str | None = None,
    **learner: object,
) -> MixedModels:
    """The mixed models of go RT and stop errors.

    Parameters
    ----------
    trials : DataFrame
        A row for each trial, with `participant_id`, `outcome`, and `response_time` and
        `stop_signal_delay` in seconds. `session`, `run` and `onset` are used where present.
        No exclusion rule is applied.
    group : str, optional
        The column of groups.
    levels : sequence of str, optional
        The groups to compare, in order. By default all, sorted or in a categorical's order.
    covariates : sequence of str
        Columns with one value for each participant. Each is crossed with every term.
    blocks : str, optional
        A column, such as the family, within which participants are not independent.
    **learner
        Keys of `[learner]`. Without any, the table's own `p_stop` and `expected_ssd` are used.

    Returns
    -------
    MixedModels
        The frames `estimates` (in seconds or log odds), `tests` and `fits`.
    """
    trials, found = _with_groups(_with_beliefs(trials, learner), group, levels)
    people = _columns(trials, covariates).assign(participant_id=trials["participant_id"])
    people = people.drop_duplicates().set_index("participant_id")
    if people.index.has_duplicates:
        raise InputError("A covariate varies within a participant. Give each person one value.")
    adjusting = _covariates(people, covariates)
    return fit_mixed_models(trials, found, covariates=adjusting, blocks=_blocks(trials, blocks))


def behavior_curves(
    trials: pd.DataFrame,
    *,
    group: str | None = None,
    levels: Levels = None,
    blocks: str | None = None,
    **learner: object,
) -> pd.DataFrame:
    """RT distributions, RT by belief and by recent trials, and inhibition functions.

    Parameters
    ----------
    trials : DataFrame
        A row for each trial, with `participant_id`, `outcome`, and `response_time` and
        `stop_signal_delay` in seconds. `session`, `run` and `onset` are used where present.
        No exclusion rule is applied.
    group : str, optional
        The column of groups.
    levels : sequence of str, optional
        The groups to compare, in order. By default all, sorted or in a categorical's order.
    blocks : str, optional
        A column, such as the family, within which participants are not independent.
    **learner
        Keys of `[learner]`. Without any, the table's own `p_stop` and `expected_ssd` are used.

    Returns
    -------
    DataFrame
        A row for each point of each `curve`: the mean of the participants' own means, in seconds
        or as a share, with its `se`. The rows for everyone have no value in `group`.
    """
    trials, found = _with_groups(_with_beliefs(trials, learner), group, levels)
    return curves.behavior_curves(trials, found, _blocks(trials, blocks))


def fit_learner(
    trials: pd.DataFrame,
    *,
    group: str | None = None,
    levels: Levels = None,
    blocks: str | None = None,
    fit_prior: bool = False,
    seed: int = 0,
    **learner: object,
) -> LearnerFit:
    """The learner's parameters that best explain go RT.

    Parameters
    ----------
    trials : DataFrame
        A row for each trial, with `participant_id`, `outcome`, and `response_time` and
        `stop_signal_delay` in seconds. `session`, `run` and `onset` are used where present.
        No exclusion rule is applied.
    group : str, optional
        The column of groups.
    levels : sequence of str, optional
        The groups to compare, in order. By default all, sorted or in a categorical's order.
    blocks : str, optional
        A column, such as the family, within which participants are not independent.
    fit_prior : bool
        Fit `prior_mean` and `prior_scale` together with `alpha`.
    seed : int
        For the resampling behind the groups' intervals.
    **learner
        Keys of `[learner]`, which hold while another parameter is varied.

    Returns
    -------
    LearnerFit
        The frames `groups` and `participants` (best values and 95% intervals), `profiles` and
        `participant_profiles` (R² at each value), and `sensitivity`.
    """
    settings = validated(BehaviorSettings, {"fit_prior": fit_prior, "seed": seed})
    trials, found = _with_groups(_with_beliefs(trials, learner), group, levels)
    scanner = Scanner(trials, validated(LearnerSettings, learner))
    return learner_fit.fit_learner(scanner, found, settings, _blocks(trials, blocks))


def compare_learners(
    trials: pd.DataFrame,
    *,
    columns: Sequence[str] = (),
    blocks: str | None = None,
    **learner: object,
) -> pd.DataFrame:
    """Each learner's cross-validated fit to go RT.

    Parameters
    ----------
    trials : DataFrame
        A row for each trial, with `participant_id`, `outcome`, and `response_time` and
        `stop_signal_delay` in seconds. `session`, `run` and `onset` are used where present.
        No exclusion rule is applied.
    columns : sequence of str
        Further numeric columns of `trials` to score as learners.
    blocks : str, optional
        A column, such as the family, within which participants are not independent.
    **learner
        Keys of `[learner]`. Without any, the table's own `p_stop` and `expected_ssd` are used.

    Returns
    -------
    DataFrame
        A row for each learner. `cv_r_squared` is the share of a fixed belief's held-out squared
        error that it removes.
    """
    trials = _with_beliefs(trials, learner)
    names = [columns] if isinstance(columns, str) else columns
    trials = trials.assign(**{name: as_numbers(_column(trials, name), name) for name in names})
    scanner = Scanner(trials, validated(LearnerSettings, learner))
    return rivals.compare_learners(scanner, names, _blocks(trials, blocks))


def compare_groups(
    participants: pd.DataFrame,
    columns: Sequence[str],
    *,
    group: str,
    levels: Levels = None,
    covariates: Sequence[str] = (),
    blocks: str | None = None,
    seed: int = 0,
) -> Comparison:
    """Describe and compare groups.

    Parameters
    ----------
    participants : DataFrame
        A row for each participant.
    columns : sequence of str
        Numbers get Welch's t and F, and categories a chi-squared or Fisher's test.
    group : str
        The column of groups.
    levels : sequence of str, optional
        The groups to compare, in order. By default all, sorted or in a categorical's order.
    covariates : sequence of str
        Columns that adjust the tests of numbers. No column is adjusted for itself.
    blocks : str, optional
        A column, such as the family, within which participants are not independent.
    seed : int
        For simulated Fisher tests.

    Returns
    -------
    Comparison
        The frames `summary` and `tests`, in the units of each column.
    """
    if "participant_id" in participants and participants["participant_id"].duplicated().any():
        raise InputError("A participant_id has several rows. Give one row for each participant.")
    table, found = _with_groups(participants, group, levels)
    table = table.reset_index(drop=True)
    values, adjusting = _columns(table, columns), _covariates(table, covariates)
    families = blocks_in(table, blocks)
    return comparisons.compare_groups(values, table["group"], found, seed, adjusting, families)


def _blocks(trials: pd.DataFrame, column: str | None) -> pd.Series | None:
    people = trials.drop_duplicates("participant_id").astype({"participant_id": "str"})
    return blocks_in(people.set_index("participant_id"), column)


def _columns(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    names = [names] if isinstance(names, str) else names
    return pd.DataFrame({name: _column(table, name) for name in names}, table.index)


def _covariates(people: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    names = list(_columns(people, names).columns)
    return design_table(people, names, ())[names]


def _with_beliefs(trials: pd.DataFrame, learner: dict[str, object]) -> pd.DataFrame:
    trials = checked_trials(trials).reset_index(drop=True)
    if "participant_id" not in trials:
        raise InputError("trials needs a participant_id column, even for one participant.")
    if trials.empty:
        raise InputError("trials has no rows.")
    own = {name: trials[name] for name in ("p_stop", "expected_ssd") if name in trials}
    if learner or len(own) < 2:
        trials = add_beliefs(trials, validated(LearnerSettings, learner))
    for name, values in ({} if learner else own).items():
        trials[name] = as_numbers(values, name)
        if trials[name].isna().any():
            raise InputError(
                f"trials has rows with no {name}. Drop the column to have it computed."
            )
    return trials


def _with_groups(
    table: pd.DataFrame, group: str | None, levels: Levels
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """The rows that are not in an unwanted group, with `group` as text, and the groups' order."""
    if group is None:
        if levels:
            raise InputError("levels needs group, the name of a column.")
        return table, ()
    ids = table.get("participant_id", pd.Series(range(len(table)), table.index)).astype("str")
    column = "group" if group == "participant_id" else group
    people = pd.DataFrame({"participant_id": ids, column: _column(table, group)}).drop_duplicates()
    if len(twice := people["participant_id"][people["participant_id"].duplicated()]):
        raise InputError(f"{twice.iloc[0]} has several values of {group}. Give each person one.")
    wanted = [str(level) for level in levels] if levels else None
    settings = validated(GroupSettings, {"column": column, "levels": wanted})
    chosen = choose_people(people, people["participant_id"], settings, "The table")
    labels = ids.map(chosen.participants.set_index("participant_id")["group"])
    return table.assign(group=labels)[ids.isin(chosen.ids)], chosen.levels


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    if name not in table:
        raise InputError(f"There is no column {name!r}. {suggest(name, map(str, table))}")
    return table[name]
