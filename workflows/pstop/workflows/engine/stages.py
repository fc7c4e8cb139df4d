"""The stages of the analysis, and what each one's results depend on."""

from dataclasses import dataclass, field

from pstop.config.settings import Settings


@dataclass(frozen=True)
class Stage:
    """One node of the workflow. To add one, declare it and name it in a later stage's `after`.

    A setting is named as `table` or `table.key`. Naming whole tables, less the keys that are known
    not to matter, means that a new key counts until someone shows that it need not.
    """

    name: str
    title: str
    step: str  # "module:function", imported only by the process that runs it
    settings: tuple[str, ...]
    ignores: tuple[str, ...] = ()
    after: tuple["Stage", ...] = field(default=(), compare=False)
    per_visit: bool = False
    uses_images: bool = False
    results_version: int = 1  # raise it when the same inputs and settings give other results

    @property
    def module(self) -> str:
        return self.step.partition(":")[0]


_NOT_ANALYSIS = ("simulate", "policy", "power", "slurm")
ANALYSIS_TABLES = tuple(name for name in Settings.model_fields if name not in _NOT_ANALYSIS)
_COHORT = (
    "exclude", "group.column", "group.levels", "group.sessions", "group.tables",
    "group.covariates", "group.interactions", "group.blocks",
)  # fmt: skip

TRIALS = Stage(
    "trials",
    "Trial tables",
    "pstop.analyses.trials.step:write_trials",
    settings=("events", "learner", "exclude", "first_level.modulators"),
    # A run that is left out by hand is no input of its visit, so the other visits stand.
    ignores=(
        "exclude.participants",
        "exclude.runs",
        "exclude.reasons",
        "exclude.max_censored",
        "exclude.max_mean_fd",
    ),
    per_visit=True,
    results_version=2,
)
FIT = Stage(
    "fit",
    "First-level maps",
    "pstop.analyses.first_level.step:fit_participant",
    settings=("confounds", "first_level", "exclude.max_censored"),
    after=(TRIALS,),
    uses_images=True,
    per_visit=True,
    results_version=2,
)
EXCLUSIONS = Stage(
    "exclusions",
    "Exclusions",
    "pstop.study.cohort:write_exclusions",
    settings=(*_COHORT, "predict.outcome"),
    after=(TRIALS, FIT),
    results_version=2,
)
BEHAVIOR = Stage(
    "behavior",
    "Behaviour",
    "pstop.analyses.behavior.step:analyse_behavior",
    settings=(*_COHORT, "group.categorical", "learner", "behavior"),
    after=(TRIALS,),
    results_version=2,
)
TIMING = Stage(
    "timing",
    "Timing of onsets",
    "pstop.analyses.timing.step:check_timing",
    settings=(*_COHORT, "events.onset_offset"),
    after=(TRIALS, FIT),
    uses_images=True,
)
GROUP_MAPS = Stage(
    "maps",
    "Group maps",
    "pstop.analyses.group.step:infer_group_maps",
    settings=("exclude", "group", "first_level"),
    ignores=("group.default_rois", "group.scatter"),
    after=(TRIALS, FIT, TIMING),
    uses_images=True,
    results_version=2,
)
ROIS = Stage(
    "rois",
    "Regions of interest",
    "pstop.analyses.rois.step:analyse_rois",
    settings=("exclude", "group", "first_level", "rois"),
    ignores=("group.scatter",),
    after=(TRIALS, FIT, BEHAVIOR, TIMING, GROUP_MAPS),
    uses_images=True,
    results_version=2,
)
PREDICTION = Stage(
    "prediction",
    "Outcome prediction",
    "pstop.analyses.prediction.step:predict_outcome",
    settings=(*_COHORT, "first_level", "predict"),
    after=(TRIALS, FIT, TIMING),
    uses_images=True,
)
REPORT = Stage(
    "report",
    "Report",
    "pstop.analyses.report.step:build_report",
    settings=ANALYSIS_TABLES,
    after=(TRIALS, FIT, EXCLUSIONS, BEHAVIOR, TIMING, GROUP_MAPS, ROIS, PREDICTION),
    results_version=2,
)


def _with_earlier(stage: Stage) -> tuple[Stage, ...]:
    earlier = (each for source in stage.after for each in _with_earlier(source))
    return (*dict.fromkeys(earlier), stage)


STAGES = _with_earlier(REPORT)
VISIT_STAGES = tuple(stage for stage in STAGES if stage.per_visit)
GROUP_STAGES = tuple(stage for stage in STAGES if not stage.per_visit)
IMAGING_STAGES = tuple(stage for stage in STAGES if stage.uses_images)


def configured(stages: tuple[Stage, ...], settings: Settings) -> tuple[Stage, ...]:
    """The stages without prediction, unless there is an outcome to predict."""
    return tuple(stage for stage in stages if stage != PREDICTION or settings.predict.outcome)
