from .behavior import (
    behavior_curves,
    behavior_models,
    compare_groups,
    compare_learners,
    fit_learner,
    summarize_behavior,
)
from .export import export_regressors
from .first_level import fit_first_level
from .group import group_inference
from .inputs import (
    check_dataset,
    load_settings,
    read_confounds,
    read_events,
    read_participants,
    read_trials,
)
from .learning import add_beliefs, dynamic_belief, expected_delay
from .logistic import robust_logistic
from .planning import (
    design_power,
    policy_predictions,
    race_model,
    simulate_participant,
    solve_policy,
    trial_schedule,
)
from .prediction import predict_outcome
from .results import load_results
from .rois import roi_values
from .simulation import simulate_study

__all__ = [
    "add_beliefs",
    "behavior_curves",
    "behavior_models",
    "check_dataset",
    "compare_groups",
    "compare_learners",
    "design_power",
    "dynamic_belief",
    "expected_delay",
    "export_regressors",
    "fit_first_level",
    "fit_learner",
    "group_inference",
    "load_results",
    "load_settings",
    "policy_predictions",
    "predict_outcome",
    "race_model",
    "read_confounds",
    "read_events",
    "read_participants",
    "read_trials",
    "robust_logistic",
    "roi_values",
    "simulate_participant",
    "simulate_study",
    "solve_policy",
    "summarize_behavior",
    "trial_schedule",
]
