"""What a model-based finding may be called. A row is one of clusters.tsv or roi_tests.tsv."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from pstop.report.groups import group_labels
from pstop.report.text import MISSING, number
from pstop.study.study import Study

Row = Mapping[Any, Any]

VERDICT_KEY = (
    "“Without learning” is the largest effect that tissue which learns nothing would leave, given "
    "the region's own response to go and stop trials; “within” marks an estimate whose 95% "
    "interval reaches it."
)
_SIGNATURE_NAMES = {
    "UPE": "an unsigned prediction error",
    "negative UPE": "an unsigned prediction error of reversed sign",
    "SPE": "a signed prediction error",
    "negative SPE": "a signed prediction error of reversed sign",
}


def is_headline(row: Row) -> bool:
    """False where tissue that learns nothing could give the effect.

    So it is for a cluster too far down its table to have been measured, since nothing is known.
    """
    is_measured = pd.notna(row.get("roi", ""))
    return is_measured and str(row.get("within_leak")).lower() != "true"


def signature_name(signature: str) -> str:
    return _SIGNATURE_NAMES[signature]


def state_verdicts(row: Row) -> str:
    """The sentences that follow a finding, each after a space; none for a trial-type contrast."""
    text = ""
    if pd.notna(row.get("leak_bound")):
        bound = number(row["leak_bound"])
        if not is_headline(row):
            return f" Tissue that learns nothing could give this effect (up to {bound})."
        text = f" A response of another shape would leave at most {bound}."
    signature = row.get("signature")
    if signature in _SIGNATURE_NAMES:
        where = f" in {_groups(row)}" if pd.notna(row.get("signature_groups")) else ""
        place = " within the cluster" if pd.notna(row.get("volume_ul")) else ""
        text += f" The signature of {signature_name(signature)} holds{place}{where}."
    elif signature == "none":
        text += " The full signature does not hold, so adaptation to stop signals would fit too."
    return text


def verdict_cells(row: Row) -> dict[str, str]:
    """Cells for a table, whose caption should hold `VERDICT_KEY`."""
    bound, signature = MISSING, row.get("signature")
    if pd.notna(row.get("leak_bound")):
        bound = number(row["leak_bound"]) + ("" if is_headline(row) else " (within)")
    if pd.notna(row.get("signature_groups")):
        signature = f"{signature} ({_groups(row)})"
    return {"Without learning": bound, "Signature": MISSING if pd.isna(signature) else signature}


def _groups(row: Row) -> str:
    return ", ".join(group_labels(row["signature_groups"].split(", ")))


def model_caveat(study: Study) -> str | None:
    """What the first-level model cannot rule out; None for the default one."""
    settings = study.settings.first_level
    if not study.has_fits_of(2):
        cause, remedy = "These fits were made by pstop 0.1.0, whose", "Fit the images again"
    elif settings.design == "papers":
        cause, remedy = "The papers'", "Fit the default model too"
    elif not settings.is_guarded:
        cause, remedy = "With first_level.hrf_basis set, the", "Remove that setting"
    else:
        return None
    return (
        f"{cause} first-level model cannot rule out that an effect of P(stop), SPE or UPE comes "
        "from tissue that learns nothing. A response of another shape, habituation or time on "
        f"task would each leave one. {remedy} before reading these effects as learning."
    )
