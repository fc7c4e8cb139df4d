"""The sentences that state a prediction's results and methods."""

import pandas as pd

from pstop.analyses.prediction.settings import PredictSettings
from pstop.report.references import HARLE_2015

SET_NAMES = {
    "baseline": "Baseline covariates",
    "categorical": "Categorical contrasts",
    "model_based": "Model-based contrasts",
    "all": "All predictors",
}
REFERENCES = (HARLE_2015,)


def state_findings(performance: pd.DataFrame, outcome: str, case: str) -> tuple[str, ...]:
    """One sentence for each predictor set. Covariates alone may be why `all` beats chance."""
    sentences = []
    for row in performance.query("predictors != 'baseline' or n_candidates > 0").to_dict("records"):
        start = f"{SET_NAMES[row['predictors']]} for predicting {outcome} = {case}"
        if row["n_kept"] > 0:
            p = row["p_permutation"]
            is_above = row["auc_low"] > 0.5 if pd.isna(p) else p <= 0.05
            verdict = "above" if is_above else "not shown to be above"
            sentences.append(
                f"{start}: cross-validated AUC {row['auc']:.2f} (95% interval "
                f"{row['auc_low']:.2f} to {row['auc_high']:.2f}), {verdict} chance"
                + ("" if pd.isna(p) else f"; permutation p = {p:.3g}")
                + f"; accuracy {row['accuracy']:.0%} against a base rate of {row['base_rate']:.0%}."
            )
        else:
            sentences.append(f"{start}: {row['note'][0].lower()}{row['note'][1:]}")
    return tuple(sentences)


def state_methods(settings: PredictSettings, element: str = "voxel") -> tuple[str, ...]:
    is_regional = element == "region"
    found = "Regions" if is_regional else f"Clusters of at least {settings.min_cluster_ul:g} µl"
    covariates = f" and on {', '.join(settings.covariates)}" if settings.covariates else ""
    repeats = f", repeated {settings.repeats} times" if settings.repeats > 1 else ""
    sentences = [
        f"Following Harlé et al. (2015), {settings.outcome} was regressed in each {element} on the "
        f"standardised contrasts {', '.join(settings.contrasts)}{covariates}, by robust logistic "
        "regression (Cantoni-Ronchetti quasi-likelihood, Huber c = 1.345).",
        f"{found} at two-sided p < "
        f"{settings.voxel_p:g} were candidate regions for random forests, which kept a variable "
        "if its out-of-bag permutation importance exceeded the size of the most negative one.",
        f"Scaling, imputation, cluster finding, selection and the forests ({settings.fold_trees:,} "
        f"trees) used only the training folds of a stratified {settings.folds}-fold "
        f"cross-validation{repeats}.",
        "AUC was averaged over folds. Intervals and tests counted each participant once and "
        "doubled the variance, to allow for the overlap between training sets.",
        f"Regions are reported from a fit on all participants ({settings.trees:,} trees), with "
        f"{settings.bootstraps:,} bootstrap samples for each odds ratio.",
    ]
    if settings.permutations:
        sentences.append(
            f"The whole cross-validation was rerun on {settings.permutations:,} shuffles of the "
            "outcome, for a permutation test of each AUC."
        )
    if settings.half_split:
        sentences.append(
            "For replication, regions were also found in one stratified half of the sample, and "
            "variables were selected and scored out of bag in the other."
        )
    return tuple(sentences)
