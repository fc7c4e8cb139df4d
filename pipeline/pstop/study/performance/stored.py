"""The trial tables that the participant level stored, and the covariates that come of them."""

from collections.abc import Sequence

import pandas as pd

from pstop.common.results import read_stacked
from pstop.study.performance.measures import participant_measures
from pstop.study.performance.names import COVARIATES
from pstop.study.study import Study, Visit
from pstop.study.summaries import TrialsSummary


def read_trials(study: Study, visits: Sequence[Visit]) -> pd.DataFrame:
    """The trials of every run that is not left out, indexed by the visit's place in `visits`."""
    outputs = [study.outputs_of(visit) for visit in visits]
    trials = read_stacked([each.trials for each in outputs])
    left_out = [
        (place, exclusion.run)
        for place, each in enumerate(outputs)
        for exclusion in TrialsSummary.read(each.trials_summary).exclusions
        if exclusion.run and not exclusion.contrast
    ]
    if left_out:
        trials = trials[~pd.MultiIndex.from_arrays([trials.index, trials["run"]]).isin(left_out)]
    labels = pd.DataFrame(
        [(visit.participant_id, visit.session) for visit in visits],
        columns=["participant_id", "session"],
        dtype="str",
    )
    return trials.assign(**{name: labels[name].array[trials.index] for name in labels.columns})


def measured_covariates(
    study: Study, visits: Sequence[Visit], names: Sequence[str]
) -> pd.DataFrame:
    """A column for each of these `COVARIATES`, by participant_id, with their sessions pooled."""
    measures = participant_measures(read_trials(study, visits).reset_index(drop=True))
    measures = measures.set_index("participant_id")
    return pd.DataFrame({name: measures[COVARIATES[name]].astype(float) for name in names})
