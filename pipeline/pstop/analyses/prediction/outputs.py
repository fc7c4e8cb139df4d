"""The files of the predict level: their names, their columns, and the summary."""

from pathlib import Path
from typing import Literal

from pstop.analyses.prediction.settings import PredictSettings
from pstop.study.outputs import Outputs
from pstop.study.summaries import Summary

Procedure = Literal["nested", "half_split"]


class PredictionSummary(Summary):
    """What was predicted, and what the user should be told."""

    settings: PredictSettings
    case: str
    control: str
    findings: tuple[str, ...]
    notes: tuple[str, ...]


def prediction_table(outputs: Outputs, procedure: Procedure, name: str) -> Path:
    """`prediction.tsv` is always the nested estimate, whatever else was run."""
    parts = ["prediction", procedure, name]
    return outputs.table("_".join(part for part in parts if part not in ("nested", "performance")))


_ESTIMATES = {
    "accuracy": "Share of participants classified correctly, at a probability of 0.5",
    "sensitivity": "Share of cases classified correctly",
    "specificity": "Share of controls classified correctly",
    "auc": "Area under the ROC curve, computed within each fold and averaged",
    "lr_positive": "Positive likelihood ratio",
    "lr_negative": "Negative likelihood ratio",
}
_PREDICTORS = "Predictor set: baseline (the covariates), categorical, model_based or all"
_IMPORTANCE = "Out-of-bag accuracy lost when the variable is shuffled, averaged over trees"
_PERSON = {"participant_id": "The participant", "outcome": "The observed outcome"}
_ROI = "The region: its contrast and cluster number"

COLUMNS = {
    "performance": {
        "predictors": _PREDICTORS,
        **_ESTIMATES,
        **{f"{name}_low": f"Lower end of the 95% interval of {name}" for name in _ESTIMATES},
        **{f"{name}_high": f"Upper end of the 95% interval of {name}" for name in _ESTIMATES},
        "base_rate": "Accuracy of always predicting the more common outcome",
        "p_accuracy": "One-sided binomial p-value of accuracy against the base rate",
        "p_auc": "One-sided p-value of auc against 0.5",
        "p_permutation": "Share of reruns on shuffled outcomes with an auc at least as high",
        "n": "Participants scored",
        "n_cases": "Cases among them",
        "n_candidates": "Variables offered to the forest, averaged over folds",
        "n_kept": "Variables that it kept, averaged over folds",
        "note": "Why the result is wholly or partly chance",
    },
    "comparisons": {
        "first": _PREDICTORS,
        "second": "The set that it is compared with",
        "accuracy_difference": "First minus second",
        "auc_difference": "First minus second",
        "only_first_correct": "Participants whom only the first set gets right, per repeat",
        "only_second_correct": "Participants whom only the second set gets right, per repeat",
        "p": "McNemar's exact test, two-sided, not corrected for the six comparisons",
    },
    "participants": {
        **_PERSON,
        "predictors": _PREDICTORS,
        "repeat": "The repeat of the cross-validation",
        "fold": "The fold in which the participant was held out",
        "predicted": "The predicted outcome",
        "probability": "Share of trees that vote for a case; the base rate if there is no forest",
    },
    "importance": {
        "predictors": _PREDICTORS,
        "variable": "A region or a covariate",
        "importance": _IMPORTANCE,
        "kept": "Whether the importance exceeds the size of the set's most negative one",
    },
    "rois": {
        "roi": _ROI,
        "contrast": "The contrast whose map holds the cluster",
        "cluster": "Its value in that contrast's dseg image",
        "sign": "1 where higher values go with being a case, -1 where lower values do",
        "n_voxels": "Size in voxels",
        "volume_ul": "Size in microlitres",
        **{axis: f"{axis} of the centre of gravity, in mm" for axis in "xyz"},
        "label": "Anatomical label of the centre",
        "peak_z": "The most extreme Wald z",
        "p_fwe": "Permutation p-value of the size, corrected within the contrast",
        "selection_frequency": "Share of training folds that selected a voxel, region's mean",
        "importance": f"{_IMPORTANCE}, in the forest on all predictors",
        "kept": "Whether the forest of any predictor set kept the region",
        "intercept": "Log odds of being a case at the mean of the region's values",
        "coefficient": "Change in log odds per SD of the region's values",
        "se": "Half the width of the central 68% of the coefficient's bootstrap samples",
        "p": "Two-sided bootstrap p-value of the coefficient, which ignores the selection",
        "odds_ratio": "Odds ratio per SD",
        "odds_ratio_low": "2.5th percentile over bootstrap samples",
        "odds_ratio_high": "97.5th percentile over bootstrap samples",
        "cut_point_z": "The z-score at which both outcomes are equally likely",
        "cut_point_psc": "The same point in percent signal change",
        "auc": "Area under the region's ROC curve, in the direction of its coefficient",
        "accuracy": "10-fold accuracy of the logistic fit, with the region held fixed",
        "independent": "False: the participants in these fits also selected the region",
    },
    "roi_values": {**_PERSON, "roi": _ROI, "psc": "The region's mean, in percent signal change"},
}
