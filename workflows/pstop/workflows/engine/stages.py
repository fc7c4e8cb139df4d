"""The stages of the analysis, and what each one's results depend on."""

from dataclasses import dataclass

from pstop.config.settings import Settings


@dataclass(frozen=True)
class Stage:
    """One node of the workflow.

    A setting is named as `table` or `table.key`. Naming whole tables, less the keys that are known
    not to matter, means that a new key counts until someone shows that it need not.
    """

    name: str
    title: str
    step: str  # "module:function", imported only by the process that runs it
    settings: tuple[str, ...]
    ignores: tuple[str, ...] = ()
    after: tuple["Stage", ...] = ()
    per_visit: bool = False
    results_version: int = 1  # raise it when the same inputs and settings give other results

    @property
    def module(self) -> str:
        return self.step.partition(":")[0]


_NOT_ANALYSIS = ("simulate", "policy", "power", "slurm")
ANALYSIS_TABLES = tuple(name for name in Settings.model_fields if name not in _NOT_ANALYSIS)
_COHORT = ("exclude", "group.column", "group.levels", "group.sessions", "group.tables")

TRIALS = Stage(
    "trials",
    "Trial tables",
    "pstop.analyses.trials.step:write_trials",
    settings=("events", "learner", "exclude", "first_level.modulators"),
    ignores=("exclude.participants", "exclude.max_censored"),
    per_visit=True,
)
FIT = Stage(
    "fit",
    "First-level maps",
    "pstop.analyses.first_level.step:fit_participant",
    settings=("confounds", "first_level", "exclude.max_censored"),
    after=(TRIALS,),
    per_visit=True,
    results_version=2,
)
EXCLUSIONS = Stage(
    "exclusions",
    "Exclusions",
    "pstop.study.cohort:write_exclusions",
    settings=(*_COHORT, "group.covariates", "predict.outcome"),
    after=(TRIALS, FIT),
)
BEHAVIOR = Stage(
    "behavior",
    "Behaviour",
    "pstop.analyses.behavior.step:analyse_behavior",
    settings=(*_COHORT, "group.covariates", "group.categorical", "learner", "behavior"),
    after=(TRIALS,),
    results_version=2,
)
GROUP_MAPS = Stage(
    "maps",
    "Group maps",
    "pstop.analyses.group.step:infer_group_maps",
    settings=("exclude", "group", "first_level"),
    after=(TRIALS, FIT),
)
ROIS = Stage(
    "rois",
    "Regions of interest",
    "pstop.analyses.rois.step:analyse_rois",
    settings=("exclude", "group", "first_level", "rois"),
    after=(TRIALS, FIT, BEHAVIOR, GROUP_MAPS),
)
PREDICTION = Stage(
    "prediction",
    "Outcome prediction",
    "pstop.analyses.prediction.step:predict_outcome",
    settings=(*_COHORT, "first_level", "predict"),
    after=(TRIALS, FIT),
)
REPORT = Stage(
    "report",
    "Report",
    "pstop.analyses.report.step:build_report",
    settings=ANALYSIS_TABLES,
    after=(TRIALS, FIT, EXCLUSIONS, BEHAVIOR, GROUP_MAPS, ROIS, PREDICTION),
    results_version=2,
)

VISIT_STAGES = (TRIALS, FIT)
GROUP_STAGES = (EXCLUSIONS, BEHAVIOR, GROUP_MAPS, ROIS, PREDICTION, REPORT)
IMAGING_STAGES = (FIT, GROUP_MAPS, ROIS, PREDICTION)


def configured(stages: tuple[Stage, ...], settings: Settings) -> tuple[Stage, ...]:
    """The stages without prediction, unless there is an outcome to predict."""
    return tuple(stage for stage in stages if stage != PREDICTION or settings.predict.outcome)
