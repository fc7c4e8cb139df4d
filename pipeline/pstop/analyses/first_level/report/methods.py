"""The methods text, from the settings and from what each participant's fit recorded."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from pstop.analyses.first_level.settings import FirstLevelSettings
from pstop.report.blocks import Block, Paragraph, Section
from pstop.report.page import Points
from pstop.report.references import HARLE_2016
from pstop.report.sources import ReportData
from pstop.report.text import counted, listed, spanned
from pstop.spaces.names import GRAYORDINATES, atlas_of, element_of
from pstop.study.by_hand import named_runs
from pstop.study.filters import FILTER_NOTE
from pstop.study.metadata import MIDDLE_OF_ACQUISITION, read_json
from pstop.study.provenance import pstop_version
from pstop.study.settings import ConfoundSettings, ExcludeSettings, entities_of
from pstop.study.summaries import FitSummary, RunSummary

_BASIS_NAMES = {
    "time": "its time derivative",
    "dispersion": "its dispersion derivative",
    "undershoot": "a function for its undershoot",
}
_MOTION_NAMES = {
    6: "six motion parameters",
    12: "six motion parameters with their derivatives",
    24: "six motion parameters with their derivatives and the squares of both",
    "rotations": "three rotation parameters",
}


def methods_section(sample: ReportData, sections: Sequence[Section]) -> Section:
    """A paragraph for each section that has methods, in order, and all their references."""
    # The checks of the data lead the report, but the sample leads the methods.
    ordered = sorted(sections, key=lambda section: section.title != "Participants")
    opening, *others = (list(section.methods) for section in ordered if section.methods)
    opening = [_software(sample), *opening, *_exclusion_rules(sample)]
    blocks: list[Block] = [Paragraph(" ".join(sentences)) for sentences in (opening, *others)]
    # Sections may word one source differently; its authors and year identify it.
    references = {
        reference.partition(")")[0]: reference
        for section in sections
        for reference in section.references
    }
    if references:
        blocks.append(Points("References", tuple(sorted(references.values()))))
    return Section("Methods", tuple(blocks))


def first_level_methods(sample: ReportData) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The sentences, and the references that they cite."""
    settings = sample.study.settings
    fits = [record.fit for record in sample.fitted if record.fit]
    runs = [run for fit in fits for run in fit.runs]
    sentences = (
        *_images(sample, fits, runs),
        *_models(settings.first_level, fits),
        *_nuisance(settings.confounds, settings.exclude, runs),
        *_estimation(settings.first_level, fits, element_of(sample.study.space)),
    )
    return sentences, (HARLE_2016,)


def _software(sample: ReportData) -> str:
    text = f"Data of the task “{sample.study.task}” were analysed with pstop {pstop_version()}."
    if kept := sample.study.kept_fits:
        text += (
            f" The trial tables and first-level maps are those that pstop {kept.pstop_version} "
            f"made, with version {kept.results_version} of the first-level model and the settings "
            "described here."
        )
    if kept and kept.has_substitutes:
        text += " Their input first passed through further nodes of the authors' own workflow."
    return text


def _exclusion_rules(sample: ReportData) -> Iterator[str]:
    rules = sample.study.settings.exclude
    limits = {
        f"go accuracy below {100 * rules.min_go_accuracy:g}%": rules.min_go_accuracy > 0,
        f"stop success below {100 * rules.min_stop_success:g}%": rules.min_stop_success > 0,
        f"stop success above {100 * rules.max_stop_success:g}%": rules.max_stop_success < 1,
    }
    if applied := [rule for rule, is_on in limits.items() if is_on]:
        yield f"The performance criterion for exclusion was {' or '.join(applied)}."
    if rules.max_mean_fd and sample.imaged is not None:
        yield (
            f"Participants with a mean framewise displacement above {rules.max_mean_fd:g} mm in a "
            "session were left out of its imaging analysis."
        )
    entries = dict.fromkeys([*rules.participants, *named_runs(rules, sample.study.task)])
    if counts := Counter((_kind_of_entry(name), rules.reasons.get(name)) for name in entries):
        parts = (
            counted(n, kind) + (f" ({why})" if why else "") for (kind, why), n in counts.items()
        )
        yield f"Excluded by hand: {listed(parts, len(counts))}."


def _kind_of_entry(name: str) -> str:
    narrowing = entities_of(name).keys() - {"sub", "task"}
    return "run" if narrowing - {"ses"} else "session" if narrowing else "participant"


def _images(sample: ReportData, fits: list[FitSummary], runs: list[RunSummary]) -> Iterator[str]:
    template = str(sample.study.space).partition("_atlas-")[0]
    counts = spanned(len(fit.runs) for fit in fits)
    yield (
        f"First-level models were fitted to {counts} run{'' if counts == '1' else 's'} of "
        f"{spanned(run.n_volumes for run in runs)} volumes (TR "
        f"{spanned(run.repetition_time for run in runs)} s) for each participant, in "
        f"{template} space{_preprocessing(sample.study.derivatives)}."
    )
    if any(run.start_time for run in runs):
        start = spanned(run.start_time for run in runs)
        yield f"Each volume was modelled at {start} s after the start of its acquisition."
        if any(MIDDLE_OF_ACQUISITION in note for fit in fits for note in fit.notes):
            yield "Where no slice-timing reference was recorded, that was its middle."
    if atlas := atlas_of(sample.study.space):
        yield from _regional_series(atlas, fits)
        return
    fwhm = sample.study.settings.first_level.smoothing_fwhm
    where = "within the brain mask"
    if sample.study.space == GRAYORDINATES:
        named = sample.study.settings.first_level.surfaces
        whose = (
            f"the surfaces {named[0].name} and {named[1].name}" if named else "each person's cortex"
        )
        where = f"along {whose}, and within each subcortical structure,"
    smoothed = f"smoothed {where} by a Gaussian of {fwhm:g} mm FWHM"
    yield f"Images were {smoothed if fwhm else 'not smoothed'}."


def _regional_series(atlas: str, fits: list[FitSummary]) -> Iterator[str]:
    yield f"The data were the denoised mean series of the regions of the {atlas} atlas."
    notes = (note.partition(FILTER_NOTE)[2] for fit in fits for note in fit.notes)
    if filters := dict.fromkeys(note.rstrip(".") for note in notes if note):
        yield (
            f"The design was given the series' filter ({'; '.join(filters)}). Both were then "
            "reduced to the frequencies that it passes, which set the degrees of freedom."
        )


def _preprocessing(derivatives: Path | None) -> str:
    """Named only if the derivatives say that fMRIPrep made them."""
    path = derivatives and derivatives / "dataset_description.json"
    description = read_json(path) if path and path.is_file() else {}
    makers = description.get("GeneratedBy") or [description.get("PipelineDescription")]
    for maker in makers:
        if isinstance(maker, dict) and str(maker.get("Name")).lower() == "fmriprep":
            return f", after preprocessing with fMRIPrep {maker.get('Version', '')}".rstrip()
    return ""


def _models(settings: FirstLevelSettings, fits: list[FitSummary]) -> Iterator[str]:
    types = "correct go trials, successful stops and failed stops"
    errors = "the signed (SPE) and unsigned (UPE) prediction errors"
    if settings.design == "papers":
        yield (
            f"As in Harlé et al. (2016), one general linear model held {types}, each scaled by "
            f"mean P(stop) and each modulated by uncentred P(stop). A second held {errors} and an "
            "indicator of failed stops, with no trial-type regressors."
        )
    else:
        yield (
            f"Two general linear models were adapted from Harlé et al. (2016). The first held "
            f"{types}, and each of them modulated by mean-centred P(stop). The second held the "
            f"same trial types, with {errors} as modulators, centred within trial type."
        )
    added = f" and {listed(settings.modulators)}" if settings.modulators else ""
    yield (
        "Both also modelled any other outcomes as events, with go response time and stop-signal "
        f"delay (where recorded){added} as centred modulators. These take up variation from "
        "trial to trial, and do not adjust for differences in mean response time between people "
        "or between trial types."
    )
    duration = spanned((fit.duration or 0 for fit in fits), "{:.3g}")
    shape = "impulses" if duration == "0" else f"boxcars of {duration} s"
    extra = listed(_BASIS_NAMES[name] for name in settings.derivatives)
    yield (
        f"Trials were {shape}, convolved with SPM's double-gamma haemodynamic response"
        + (f"; the event regressors also had {extra}." if extra else ".")
    )
    if settings.is_guarded:
        yield (
            "So that a response of another shape would not be read as a slope, slopes were "
            "estimated with random effects in place of those derivatives: the principal components "
            "of a broad family of response shapes for each trial type, linear trends of the go and "
            "stop responses over each run, and activity that grew or lasted with response time "
            "and stop-signal delay. Their prior variances were fixed, and all signals shared the "
            "resulting linear estimator."
        )


def _nuisance(
    settings: ConfoundSettings, rules: ExcludeSettings, runs: list[RunSummary]
) -> Iterator[str]:
    terms = ["a baseline"]
    has_confounds = any(run.mean_fd is not None or _count(run, "rot_") for run in runs)
    if settings.motion and has_confounds:
        terms.append(_MOTION_NAMES[settings.motion])
    if settings.acompcor:
        used = spanned(_count(run, r"[acw]_?comp_?cor") for run in runs)
        masks = "combined" if settings.acompcor_mask == "combined" else "separate"
        terms.append(f"{used} aCompCor components ({masks} white-matter and CSF masks)")
    terms += settings.columns
    if settings.drift == "linear":
        terms.append("a linear drift")
    elif any(_count(run, "cosine") for run in runs):
        is_own = not any(_count(run, r".*comp_?cor") for run in runs)
        cut_off = f"cosines for a {settings.high_pass:g} s high-pass filter"
        terms.append(cut_off if is_own else "fMRIPrep's cosine drift terms")
    yield f"Each run had its own nuisance regressors: {'; '.join(terms)}."
    kinds = {
        "non-steady-state volumes": settings.censor_non_steady,
        f"volumes with framewise displacement above {settings.censor_fd:g} mm": settings.censor_fd,
    }
    if not has_confounds:
        n_outliers = sum(run.n_censored - run.n_spikes - run.n_without_trials for run in runs)
        kinds = {"the volumes marked as outliers": n_outliers > 0}
    if any(run.marks for run in runs):
        kinds["volumes in which the data themselves were grossly off"] = settings.censor_spikes
    if censored := listed(kind for kind, is_on in kinds.items() if is_on):
        n_censored = sum(run.n_censored - run.n_without_trials for run in runs)
        share = n_censored / sum(run.n_volumes - run.n_without_trials for run in runs)
        yield (
            f"{censored[0].upper()}{censored[1:]} were censored ({share:.1%} of the fitted runs' "
            f"volumes), and runs with over {100 * rules.max_censored:g}% censored were excluded."
        )


def _estimation(
    settings: FirstLevelSettings, fits: list[FitSummary], element: str
) -> Iterator[str]:
    units = "the series' own units" if element == "region" else f"percent of the {element}'s mean"
    method = {
        "arma": f"generalised least squares, with a {element}wise ARMA(1,1) noise model corrected "
        "for the bias that the design puts into residual autocorrelation",
        "ols": "ordinary least squares",
    }[settings.noise]
    pooled = any(len(fit.runs) > 1 for fit in fits)
    start = "Runs shared the task effects in one fit" if pooled else "The models were fitted"
    yield f"{start} by {method}."
    yield (
        "Effects are weights of the canonical response to one isolated trial, scaled to a peak "
        f"of 1, in {units}; they understate the peak of a response of another "
        "shape. Slopes are per unit of the modulator. A contrast needed at least "
        f"{settings.min_trials} trials of each type that it uses."
    )
    for name, weights in settings.contrasts.items():
        terms = listed((f"{regressor} by {weight:g}" for regressor, weight in weights.items()), 99)
        yield f"The contrast {name} weighted {terms}."


def _count(run: RunSummary, pattern: str) -> int:
    return sum(bool(re.match(pattern, name, re.IGNORECASE)) for name in run.confounds)
