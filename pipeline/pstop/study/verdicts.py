"""What is left out of each visit: by its own steps, beside the others, and for motion."""

from collections.abc import Sequence
from dataclasses import dataclass

from pstop.errors import InputError
from pstop.study.copies import copied_visits
from pstop.study.scans import judge_visits
from pstop.study.study import Study, Visit
from pstop.study.summaries import Exclusion, FitSummary, TrialsSummary


@dataclass(frozen=True)
class Verdict:
    """A visit's exclusions, with its fit if the analysis uses images."""

    fit: FitSummary | None
    exclusions: list[Exclusion]


def read_verdicts(study: Study, visits: Sequence[Visit], *, imaging: bool) -> dict[str, Verdict]:
    """By the name of each visit."""
    trials = {visit.name: _trials_summary(study, visit) for visit in visits}
    paths = {visit.name: study.outputs_of(visit).fit_summary for visit in visits if imaging}
    fits = {name: FitSummary.read(path) for name, path in paths.items() if path.exists()}
    marks = {
        name: {run.run: run.marks for run in fit.runs if run.marks} for name, fit in fits.items()
    }
    compared = copied_visits(trials), judge_visits({k: own for k, own in marks.items() if own})
    verdicts = {}
    for name, summary in trials.items():
        exclusions, fit = list(summary.exclusions), fits.get(name)
        exclusions += fit.exclusions if fit else ()
        exclusions += [found[name] for found in compared if name in found]
        if fit and not fit.contrasts and not any(each.is_total for each in exclusions):
            exclusions.append(Exclusion(reason="No first-level contrast could be estimated"))
        limit = study.settings.exclude.max_mean_fd
        if fit and fit.mean_fd and limit and fit.mean_fd > limit:
            reason = (
                f"mean framewise displacement is {fit.mean_fd:.3g} mm, above "
                f"exclude.max_mean_fd = {limit:g}"
            )
            exclusions.append(Exclusion(reason=reason))
        verdicts[name] = Verdict(fit, exclusions)
    if study.settings.exclude.max_mean_fd and fits:
        _require_motion(list(fits.values()))
    return verdicts


def _require_motion(fits: Sequence[FitSummary]) -> None:
    if any(fit.runs for fit in fits) and all(fit.mean_fd is None for fit in fits):
        raise InputError(
            "exclude.max_mean_fd is set, but no run has a framewise displacement. Add confounds "
            "files with motion parameters, or remove the setting."
        )


def _trials_summary(study: Study, visit: Visit) -> TrialsSummary:
    outputs = study.outputs_of(visit)
    if not outputs.trials_summary.exists():
        raise InputError(
            f"{study.out_dir} has no trial table for {visit.name}. Run the participant level "
            "first, or list the participant under exclude.participants."
        )
    return TrialsSummary.read(outputs.trials_summary)
