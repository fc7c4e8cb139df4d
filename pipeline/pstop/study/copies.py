"""Events files that are copies of one another. Nobody gives the same response times twice."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd

from pstop.study.study import Visit
from pstop.study.summaries import Exclusion, TrialsSummary


def response_digests(trials: pd.DataFrame) -> dict[str, str]:
    """A digest of each run's response times, where they are varied enough to be its own."""
    labels, times = trials["run"].to_numpy(), trials["response_time"].to_numpy(float)
    runs = {label: times[(labels == label) & ~np.isnan(times)] for label in dict.fromkeys(labels)}
    return {
        label: hashlib.sha256(np.rint(own * 1e4).astype("<i8").tobytes()).hexdigest()[:16]
        for label, own in runs.items()
        if len(set(own.tolist())) > 5
    }


def copied_runs(visit: Visit, trials: pd.DataFrame) -> dict[str, str]:
    """For each run that repeats the response times of an earlier run, that earlier run.

    Its trials are real, but there is no telling during which of the two scans they took place.
    A file that several runs inherit is no copy: the dataset states that it describes them all.
    """
    if len(visit.runs) < 2:
        return {}
    seen: dict[str, str] = {}
    firsts = {run: seen.setdefault(mark, run) for run, mark in response_digests(trials).items()}
    files = {run.label: run.events for run in visit.runs}
    return {label: first for label, first in firsts.items() if files[first] != files[label]}


def copied_visits(summaries: Mapping[str, TrialsSummary]) -> dict[str, Exclusion]:
    """The visits, by name, that share a run with another. Nothing tells whose run it is."""
    owners = defaultdict(list)
    for name, summary in summaries.items():
        for mark in set(summary.digests.values()):
            owners[mark].append(name)
    return {
        name: Exclusion(
            reason=f"a run has the same response times as one of {names[name == names[0]]}, so "
            "an events file is a copy; restore it, or list the copy under exclude.runs",
            fault="copy",
        )
        for _, names in sorted(owners.items())
        if len(names) > 1
        for name in names
    }
