"""Whether the findings withstand response time, motion and one participant, in words."""

from collections.abc import Sequence

import pandas as pd

from pstop.analyses.report.effects import Effect, Finding, Row, Standing
from pstop.report.blocks import Section, Table
from pstop.report.text import MISSING, listed, number, p_statement

_MAX_ROWS = 300
_CHECKS = {
    "go_rt": ("With go RT", "adjusting for mean go RT"),
    "mean_fd": ("With motion", "adjusting for motion"),
    "influence": ("Without one person", "leaving out the most influential participant"),
}
_STANDINGS = {
    Standing.STUDY_WIDE: "study-wide",
    Standing.EXPLORATORY: "exploratory",
    Standing.WITHIN_BOUND: "within the bound",
}


def state_robustness(finding: Finding, *, names_passed: bool) -> str:
    """What it does not survive, in the cluster or in an overlapping ROI; else what it does."""
    for effect in _checked(finding):
        if failed := effect.failed_checks:
            checks = " or ".join(f"{_CHECKS[c['check']][1]} ({_remainder(c)})" for c in failed)
            subject = "It" if effect is finding.lead else f"In {effect.place}, it"
            return f"{subject} does not survive {checks}."
    made = [check["check"] for check in finding.lead.checks if pd.notna(check["survives"])]
    if not made:
        return "Its robustness was not checked." if names_passed else ""
    if finding.lead.words.kind == "mean":  # which a centred covariate hardly moves
        made = [name for name in made if name == "influence"]
    return f"It survives {listed(_CHECKS[n][1] for n in made)}." if made and names_passed else ""


def robustness_section(findings: Sequence[Finding]) -> Section | None:
    effects = [effect for finding in findings for effect in _checked(finding) if effect.checks]
    if not effects:
        return None
    rows = [
        {"Effect": effect.title, "Place": effect.place, "Standing": _STANDINGS[effect.standing]}
        | {_CHECKS[check["check"]][0]: _cell(check, effect) for check in effect.checks}
        for effect in effects[:_MAX_ROWS]
    ]
    caption = (
        "Each finding, tested again with mean go RT as a covariate, with mean framewise "
        "displacement, and without the person whose removal shrinks it most. It holds if at least "
        "half of it remains and it stays significant, uncorrected. A cluster is tested on its mean "
        "at the voxel threshold, and its selection favours it. A centred covariate hardly moves "
        "a mean. group/robustness.tsv holds every check."
    )
    return Section("Robustness", (Table(caption, pd.DataFrame(rows)),))


def _checked(finding: Finding) -> list[Effect]:
    """The lead, and the ROIs that make the same test."""
    keys, lead = ("contrast", "term"), finding.lead
    return [lead] + [
        echo
        for echo in finding.echoes
        if echo.map is None
        and echo.standing == lead.standing
        and all(echo.row[key] == lead.row[key] for key in keys)
    ]


def _remainder(check: Row) -> str:
    text = f"{number(100 * check['retained'], 0)}% remains"
    return f"{text}, {p_statement(check['p'])}" if pd.notna(check["p"]) else text


def _cell(check: Row, effect: Effect) -> str:
    if pd.isna(check["survives"]):
        return f"Not checked. {check['note']}" if pd.notna(check["note"]) else MISSING
    if check["check"] != "influence" and str(check["note"]).endswith("already"):
        return "In the model already"
    verdict = "Fails" if any(check is failed for failed in effect.failed_checks) else "Holds"
    df = f"{round(check['df'], 1):g}"
    test = f"t({df})" if effect.sign else f"F on {df} error df"
    who = f", without {check['left_out']}" if pd.notna(check["left_out"]) else ""
    return (
        f"{verdict}: {_remainder(check)}; {test} = {number(check['statistic'], 2)}, "
        f"n = {check['n']:,.0f}{who}"
    )
