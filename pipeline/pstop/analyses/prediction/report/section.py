"""The report's section on outcome prediction."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from pstop.analyses.prediction.outputs import PredictionSummary, Procedure, prediction_table
from pstop.analyses.prediction.report.text import REFERENCES, SET_NAMES, state_methods
from pstop.common.results import read_result
from pstop.report.blocks import Block, Paragraph, Plot, Section, Table
from pstop.spaces.names import element_of
from pstop.study.study import Study

_MAX_DRAWN = 6
_MAX_LISTED = 20
_TITLES = {"nested": "Nested cross-validation", "half_split": "Half split"}
_HALF_SPLIT = (
    "The half split follows Harlé et al. (2015), for replication. The participants who select its "
    "variables also score them, so its figures grow optimistic with the number of candidate "
    "regions, and its intervals are too narrow. The nested estimate is the one to quote."
)
_REGION_CAVEATS = {
    "nested": "The same participants found these regions, so the odds ratios, intervals and "
    "accuracies overstate what a new sample would show, and are large even in pure noise.",
    "half_split": "The fits use the second half, which also selected the regions.",
}


def prediction_section(study: Study) -> Section | None:
    path = study.outputs.summary("prediction")
    if study.space is None or not path.exists():
        return None
    summary = PredictionSummary.read(path)
    blocks: list[Block] = [
        Paragraph(
            f"The outcome is {summary.settings.outcome}. Participants with the value "
            f"{summary.case} are cases, and those with {summary.control} are controls."
        ),
        *map(Paragraph, summary.notes),
        *_procedure_blocks(study, "nested", summary.case),
    ]
    if summary.settings.half_split:
        blocks += [Paragraph(_HALF_SPLIT), *_procedure_blocks(study, "half_split", summary.case)]
    methods = state_methods(summary.settings, element_of(study.space))
    return Section("Outcome prediction", tuple(blocks), summary.findings, methods, REFERENCES)


def _procedure_blocks(study: Study, procedure: Procedure, case: str) -> Iterator[Block]:
    # The figures need scikit-learn, whose import a report without a prediction can skip.
    from pstop.analyses.prediction.report import figures

    path, title = partial(prediction_table, study.outputs, procedure), _TITLES[procedure]
    stem = path("performance").stem
    performance = read_result(path("performance"))
    yield _performance_table(performance, title)
    for name, note in performance[["predictors", "note"]].dropna().to_numpy():
        yield Paragraph(f"{SET_NAMES[name]}: {note}")
    if not performance["n_candidates"].any():
        return
    yield _comparison_table(read_result(path("comparisons")), performance, title)
    curves = figures.draw_set_rocs(read_result(path("participants")), performance, case)
    yield Plot(f"{stem}_roc", f"{title}: ROC curves of the predictor sets.", curves)
    rois = read_result(path("rois")).query("kept == True")
    rois = rois.sort_values("importance", ascending=False)
    if len(rois):
        yield _region_table(rois, procedure, path("rois").name)
    if len(drawn := rois.dropna(subset="coefficient").head(_MAX_DRAWN)):
        values = read_result(path("roi_values"))
        which = "the most important regions, in the participants who selected them"
        yield Plot(
            f"{stem}_logistic",
            f"{title}: logistic curves of {which}. Ticks are people; dots mark the cut point.",
            figures.draw_logistic_curves(drawn, values, case),
        )
        curves = figures.draw_region_rocs(drawn, values, case)
        yield Plot(f"{stem}_roi_roc", f"{title}: ROC curves of {which}.", curves)


def _performance_table(table: pd.DataFrame, title: str) -> Table:
    rows = pd.DataFrame({"Predictors": table["predictors"].map(SET_NAMES)})
    for name in ("accuracy", "sensitivity", "specificity"):
        rows[f"{name.capitalize()}, %"] = _intervals(table, name, "{:z.0f}", scale=100)
    headings = {"lr_positive": "Positive LR", "lr_negative": "Negative LR", "auc": "AUC"}
    for name, heading in headings.items():
        rows[heading] = _intervals(table, name, "{:z.2f}")
    rows["p, accuracy"] = table["p_accuracy"].map(_p_value)
    if "p_permutation" in table and table["p_permutation"].notna().any():
        rows["p, AUC by permutation"] = table["p_permutation"].map(_p_value)
    first = table.iloc[0]
    return Table(
        f"{title}: test characteristics with 95% intervals, in {first['n']} participants of whom "
        f"{first['n_cases']} are cases. Accuracy is tested against the base rate of "
        f"{first['base_rate']:.0%}. LR is the likelihood ratio.",
        rows,
    )


def _comparison_table(table: pd.DataFrame, performance: pd.DataFrame, title: str) -> Table:
    has_baseline = performance.set_index("predictors")["n_candidates"]["baseline"] > 0
    table = table[has_baseline | (table["second"] != "baseline")]
    rows = {
        "Predictors": table["first"].map(SET_NAMES),
        "Against": table["second"].map(SET_NAMES),
        "Accuracy, points": (100 * table["accuracy_difference"]).map("{:+z.0f}".format),
        "AUC": table["auc_difference"].map("{:+z.2f}".format),
        "p": table["p"].map(_p_value),
    }
    caption = f"{title}: differences between the sets, with McNemar's test of accuracy."
    return Table(caption, pd.DataFrame(rows))


def _region_table(rois: pd.DataFrame, procedure: Procedure, file_name: str) -> Table:
    shown = rois.head(_MAX_LISTED)
    rows = pd.DataFrame({"Region": shown["roi"], "Label": shown["label"].fillna("n/a")})
    if shown["x"].notna().any():
        rows["Centre"] = [", ".join(map("{:z.0f}".format, at)) for at in shown[[*"xyz"]].to_numpy()]
    rows["B"], rows["SE"] = _numbers(shown["coefficient"]), _numbers(shown["se"])
    rows["Odds ratio"] = _intervals(shown, "odds_ratio", "{:.3g}")
    rows["Cut point"] = _numbers(shown["cut_point_z"])
    rows["10-fold accuracy"] = _numbers(shown["accuracy"], "{:.0%}")
    if procedure == "nested":
        rows["Selected in folds"] = _numbers(shown["selection_frequency"], "{:.0%}")
    else:
        rows["p"], rows["Cluster p, FWE"] = shown["p"].map(_p_value), shown["p_fwe"].map(_p_value)
    more = (
        f" {file_name} holds the other {len(rois) - len(shown)}." if len(rois) > len(shown) else ""
    )
    return Table(
        f"{_TITLES[procedure]}: the kept regions by importance, each with a bootstrapped robust "
        f"logistic fit. B, the odds ratio and the cut point are in SD units.{more} "
        + _REGION_CAVEATS[procedure],
        rows,
    )


def _numbers(values: "pd.Series[float]", form: str = "{:z.2f}") -> "pd.Series[str]":
    return values.map(lambda value: "n/a" if pd.isna(value) else form.format(value))


def _intervals(table: pd.DataFrame, name: str, form: str, scale: float = 1) -> list[str]:
    columns = (_numbers(scale * table[name + end], form) for end in ("", "_low", "_high"))
    return [
        value if low == "n/a" else f"{value} ({low} to {high})"
        for value, low, high in zip(*columns, strict=True)
    ]


def _p_value(p: float) -> str:
    return "n/a" if pd.isna(p) else "< 0.001" if p < 0.001 else f"{p:.3f}"
