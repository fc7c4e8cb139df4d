"""What each group map holds: an intent for its header, and a sidecar that suits NeuroVault."""

from typing import Any

import numpy as np

from pstop.analyses.first_level.maths.contrasts import contrast_weights
from pstop.analyses.group.results import TermResult
from pstop.spaces.intents import BY_STAT, LABELS, Intent, Z
from pstop.spaces.volume.atlas import is_mni
from pstop.study.study import Study

_STOP_SIGNAL_TASK = "tsk_4a57abb949e1a"  # in the Cognitive Atlas
_MAX_FIELD = 200  # characters in NeuroVault's name and contrast definition
# Each map's description, and NeuroVault's code for its type.
_KINDS = {
    "effect": ("The estimate", "U"),
    "t": ("t", "T"),
    "F": ("F", "F"),
    "z": ("z, with the tail area of t or F", "Z"),
    "thresholded": ("z where it survives the correction", "Z"),
    "p": ("Corrected p-values", "P"),
    "clusters": ("The number of each surviving cluster", "Pa"),
}


def map_intent(result: TermResult, name: str) -> Intent:
    """With unequal variances each voxel has its own df. The fewest never overstate a p-value."""
    fewest, _ = _error_df(result)
    intents = BY_STAT | {
        "t": Intent("t test", (fewest,)),
        "F": Intent("f test", (result.inference.term.rank, fewest)),
        "thresholded": Z,
        "p": Intent("p value"),
        "clusters": LABELS,
    }
    return intents[name]


def map_sidecar(study: Study, result: TermResult, name: str) -> dict[str, Any]:
    term, (kind, map_type) = result.inference.term, _KINDS[name]
    weights = contrast_weights(study.settings.first_level)[result.contrast]
    formula = " ".join(f"{weight:+g} {regressor}" for regressor, weight in weights.items())
    title = f"{result.contrast}, {term.name}"
    description = f"{kind}, for {title}: {term.description}"
    sidecar: dict[str, Any] = {"Description": description, "ContrastWeights": weights}
    neurovault = {
        "name": f"{title}, {name}"[:_MAX_FIELD],
        "description": description,
        "map_type": map_type,
        "modality": "fMRI-BOLD",
        "analysis_level": "G",
        "number_of_subjects": len(result.design.ids),
        "is_thresholded": name in ("thresholded", "clusters"),
        "target_template_image": "GenericMNI" if is_mni(study.space) else None,
        "cognitive_paradigm_cogatlas": _STOP_SIGNAL_TASK,
        "contrast_definition": formula[:_MAX_FIELD],
    }
    if name == "effect":
        sidecar["Units"] = result.search.elements.space.units()
    if name in ("t", "F"):
        fewest, most = _error_df(result)
        sidecar["DegreesOfFreedom"] = {"Effect": term.rank, "ErrorMin": fewest, "ErrorMax": most}
        neurovault["statistic_parameters"] = fewest
    if name in ("p", "thresholded", "clusters"):
        sidecar["Correction"] = result.search.settings.correction
    return sidecar | {"NeuroVault": neurovault}


def _error_df(result: TermResult) -> tuple[float, float]:
    df = result.inference.observed.df
    df = df[np.isfinite(df)]
    if not df.size:
        return float(result.design.residual_df), float(result.design.residual_df)
    return round(float(df.min()), 2), round(float(df.max()), 2)
