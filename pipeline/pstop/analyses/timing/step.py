"""The check that comes before any group result: at which offset does stop minus go fit best?"""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pandas as pd

from pstop.analyses.first_level.maths.lags import OFFSETS
from pstop.analyses.first_level.stored import read_lags
from pstop.analyses.timing.maths import curve as curves
from pstop.analyses.timing.summary import Stray, TimingSummary
from pstop.common.arrays import Floats
from pstop.errors import InputError
from pstop.study.cohort import load_cohort
from pstop.study.job import Job
from pstop.study.outputs import VisitOutputs
from pstop.study.study import Visit
from pstop.study.summaries import FitSummary

_COLUMNS = {
    "offset": "Seconds added to every onset, beyond any events.onset_offset",
    "mean_squared_t": "The group's t of stop minus go, squared and averaged over the brain",
}


class _Scores:
    """The fits' stored scores on the blocks that most of them cover, read one fit at a time."""

    def __init__(self, outputs: Sequence[VisitOutputs]) -> None:
        counts = Counter(label for each in outputs for label in read_lags(each)[0].tolist())
        self.blocks = np.array(sorted(k for k, n in counts.items() if 2 * n >= len(outputs)))
        self._outputs = outputs

    def by_run(self, *, all_trials: bool = False) -> Iterator[Floats]:
        for each in self._outputs:
            labels, stored = read_lags(each, all_trials=all_trials)
            _, ours, theirs = np.intersect1d(self.blocks, labels, return_indices=True)
            scores = np.full((*stored.shape[:2], len(self.blocks)), np.nan)
            scores[..., ours] = stored[..., theirs]
            yield scores

    def by_fit(self, *, all_trials: bool = False) -> Iterator[Floats]:
        return map(_over_runs, self.by_run(all_trials=all_trials))


def _over_runs(scores: Floats) -> Floats:
    return np.asarray(scores.sum(axis=0) / np.sqrt(len(scores)))


def check_timing(job: Job, visits: Sequence[Visit]) -> None:
    """Write the curve, or refuse onsets that no haemodynamic response could explain."""
    study, cohort = job.study, load_cohort(job.study, visits, imaging=True)
    fits = {
        member.visit: member.fit
        for members in cohort.members.values()
        for member in members
        if member.fit and study.outputs_of(member.visit).lags.exists()
    }
    summary = TimingSummary(n_fits=len(fits))
    if len(fits) > 1:
        _ = cohort.space  # refuses fits on different grids
        summary = _summarise(_Scores([study.outputs_of(visit) for visit in fits]), fits)
    if study.settings.events.onset_offset is None:
        _refuse_far_peak(summary, list(fits.values()))
    if summary.curve:
        table = pd.DataFrame({"offset": OFFSETS, "mean_squared_t": summary.curve})
        job.writer.write_table(study.outputs.table("timing"), table, _COLUMNS)
    job.writer.write_json(study.outputs.summary("timing"), summary.model_dump(mode="json"))


def _summarise(scores: _Scores, fits: dict[Visit, FitSummary]) -> TimingSummary:
    if not len(scores.blocks):
        return TimingSummary(n_fits=len(fits))
    pooled = curves.Pooled.of(scores.by_fit(), len(scores.blocks))
    noise = pooled.noise(islice(scores.by_fit(), curves.N_FOR_NOISE))
    is_clear = curves.has_clear_peak(pooled, noise)
    is_far = is_clear and abs(curves.peak_offset(pooled.curve)) >= curves.REFUSED_FROM
    is_overruled = is_far and curves.confirms_onsets(
        curves.Pooled.of(scores.by_fit(all_trials=True), len(scores.blocks)).curve, pooled.curve
    )
    return TimingSummary(
        n_fits=len(fits),
        curve=tuple(pooled.curve.round(4).tolist()),
        offset=round(curves.peak_offset(pooled.curve), 1) + 0 if is_clear else None,
        strays=tuple(_strays(scores, fits, pooled, noise)) if is_clear and not is_overruled else (),
        is_overruled=is_overruled,
    )


def _strays(
    scores: _Scores, fits: dict[Visit, FitSummary], pooled: curves.Pooled, noise: Floats
) -> Iterator[Stray]:
    for (visit, fit), by_run in zip(fits.items(), scores.by_run(), strict=True):
        person = _over_runs(by_run)
        labels: list[str | None] = [None, *(run.run for run in fit.runs)]
        for label, own in zip(labels, [person, *by_run], strict=True):
            if (offset := curves.own_offset(pooled, noise, person, own)) is not None:
                yield Stray(visit=visit.name, run=label, offset=round(offset, 1))
                if label is None:
                    break


def _refuse_far_peak(summary: TimingSummary, fits: Sequence[FitSummary]) -> None:
    offset, curve = summary.offset, np.array(summary.curve)
    if offset is None or summary.is_overruled or not curves.refutes_onsets(curve):
        return
    step = statistics.mode(run.repetition_time for fit in fits for run in fit.runs)
    n_volumes = round(offset / step)
    # A response's own shape moves the peak a little, and the usual fault is in whole volumes.
    likely = n_volumes * step if abs(n_volumes * step - offset) <= 0.75 else round(offset)
    raise InputError(
        f"The onsets seem to be {abs(likely):g} s too {'late' if offset < 0 else 'early'}, as when "
        "the events and the images disagree on whether dummy scans count. Over "
        f"{summary.n_fits} fits, stop minus go explains the most when they are moved by "
        f"{offset:+.1f} s: its mean squared t is {curve.max():.3g} there, and "
        f"{curve[OFFSETS == 0].item():.3g} as they stand. No group result was made.\n"
        "Check the scan protocol, then state events.onset_offset in a file given with --config. "
        f"The likely value is:\n    [events]\n    onset_offset = {likely:g}\n"
        "If the onsets are right, state 0."
    )
