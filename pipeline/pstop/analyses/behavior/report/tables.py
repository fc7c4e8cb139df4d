"""The behaviour section's tables, in the units and words that readers expect."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import pandas as pd

from pstop.learners.learners import LEARNER_TITLES
from pstop.report.groups import group_labels
from pstop.report.text import MISSING, number, p_value

_MS, _PERCENT = 1000, 100
MEASURES = {
    "go_rt_mean": ("Go RT (ms)", _MS),
    "go_rt_sd": ("SD of go RT (ms)", _MS),
    "go_error_rate": ("Go errors (%)", _PERCENT),
    "go_omission_rate": ("Go omissions (%)", _PERCENT),
    "stop_error_rate": ("Stop errors (%)", _PERCENT),
    "hard_error_rate": ("Stop errors at long delays (%)", _PERCENT),
    "stop_error_rt": ("Failed-stop RT (ms)", _MS),
    "ssd_mean": ("Stop-signal delay (ms)", _MS),
    "ssrt": ("SSRT, integration (ms)", _MS),
    "ssrt_median": ("SSRT, median (ms)", _MS),
    "slowing_after_success": ("Slowing after a successful stop (ms)", _MS),
    "slowing_after_error": ("Slowing after a failed stop (ms)", _MS),
    "p_stop_slope": ("Go RT slope on P(stop) (ms)", _MS),
}
_RIVAL_TITLES = LEARNER_TITLES | {"column:p_stop": "P(stop) as set", "trend": "trial number"}
# For each model and effect: its title, and the term of its test between groups.
_EFFECTS = {
    ("go_rt", "intercept"): ("Go RT (ms)", "group"),
    ("go_rt", "p_stop"): ("Go RT on P(stop) (ms)", "p_stop:group"),
    ("go_rt_delay", "p_stop"): ("Go RT on P(stop), given expected delay (ms)", "p_stop:group"),
    ("go_rt_delay", "expected_ssd"): (
        "Go RT on expected delay, given P(stop) (ms per s)", "expected_ssd:group",
    ),
    ("post_stop", "after_success"): (
        "Slowing after a successful stop (ms)", "previous_outcome:group",
    ),
    ("post_stop", "after_error"): ("Slowing after a failed stop (ms)", "previous_outcome:group"),
    ("previous_ssd", "previous_ssd"): (
        "Go RT on the previous trial's delay (ms per s)", "previous_ssd:group",
    ),
    ("stop_error", "ssd"): ("Stop errors on delay (log odds per s)", "ssd:group"),
    ("stop_error", "p_stop"): ("Stop errors on P(stop) (log odds)", "p_stop:group"),
}  # fmt: skip


def group_table(
    summary: pd.DataFrame, tests: pd.DataFrame, levels: Sequence[str], *, measures: bool
) -> pd.DataFrame:
    """A row for each variable or category, a column for each group, and the groups' test."""
    omnibus = overall_tests(tests).to_dict("index")
    rows: list[list[object]] = []
    for (variable, level), cells in summary.groupby(
        ["variable", "level"], sort=False, dropna=False
    ):
        title, unit = MEASURES[str(variable)] if measures else (variable, 1)
        is_everyone = cells["group"].isna()
        shown = cells[~is_everyone] if levels else cells[is_everyone]
        is_first = not rows or rows[-1][0] != variable
        row = [variable, title if pd.isna(level) else f"{title}: {level}"]
        row += [_cell(cell, unit) for _, cell in shown.iterrows()]
        test = omnibus.get(variable) if is_first else None
        results = [statistic(test), effect_size(test), p_value(test["p"])] if test else [""] * 3
        rows.append([*row, *results])
    headings = [
        "Measure" if measures else "Characteristic",
        *(group_labels(levels) or ["Everyone"]),
    ]
    headings += ["Test", "Effect size", "p"]
    table = pd.DataFrame([row[1:] for row in rows], columns=headings)
    return table if levels else table.iloc[:, :-3]


def overall_tests(tests: pd.DataFrame) -> pd.DataFrame:
    """Each variable's test of all groups, which comes before those of its pairs."""
    return tests.drop_duplicates("variable").set_index("variable")


def statistic(test: Mapping[Hashable, Any]) -> str:
    """A row of a table of tests, as a paper gives it."""
    if pd.isna(test["p"]):
        return MISSING
    value, df = test["statistic"], test["df"]
    forms = {
        "t": t_statement(value, df),
        "F": f_statement(value, test["df_between"], df),
        "Chi-squared": f"χ²({_df(df)}) = {number(value, 2)}",
    }
    kind = test["test"].split()[-1] if pd.notna(value) else ""
    return f"{forms.get(kind, test['test'])}, n = {test['n']:,.0f}"


def t_statement(t: float, df: float) -> str:
    return MISSING if pd.isna(t) else f"t({_df(df)}) = {number(t, 2)}"


def f_statement(f: float, df_term: float, df: float) -> str:
    return f"F({_df(df_term)}, {_df(df)}) = {number(f, 2)}"


def _df(df: float) -> str:
    return number(df, 1).removesuffix(".0").replace(",", "")


def effect_size(test: Mapping[Hashable, Any]) -> str:
    for column, symbol in {"hedges_g": "g", "eta_squared": "partial η²", "cramers_v": "V"}.items():
        if pd.notna(test[column]):
            return f"{symbol} = {number(test[column], 2)}"
    return MISSING


def _cell(cell: pd.Series, unit: float) -> str:
    if pd.notna(cell["level"]):
        count = f"{cell['n']:.0f} ({number(cell['percent'], 0)}%)"
        return count if cell["percent"] >= 0 else MISSING
    if pd.isna(cell["mean"]):
        return MISSING
    decimals = {_MS: 0, _PERCENT: 1}.get(int(unit))
    mean, sd = (number(cell[name] * unit, decimals) for name in ("mean", "sd"))
    return f"{mean} ({sd}), n = {cell['n']:.0f}"


def model_table(
    estimates: pd.DataFrame, tests: pd.DataFrame, fits: pd.DataFrame, *, by_group: bool
) -> pd.DataFrame:
    effects = estimates.set_index(["model", "term"]).to_dict("index")
    group_tests = tests.dropna(subset="p").set_index(["model", "term"]).to_dict("index")
    sizes = fits.set_index("model")["n_participants"]
    rows = []
    for (model, term), (title, group_term) in _EFFECTS.items():
        effect = effects[model, term]
        unit = 1 if model == "stop_error" else _MS
        estimate, lower, upper = (number(effect[k] * unit) for k in ("estimate", "lower", "upper"))
        row = {
            "Effect": title,
            "Estimate": estimate,
            "95% interval": MISSING if pd.isna(effect["lower"]) else f"{lower} to {upper}",
            "n": sizes[model],
            "Test": "" if term == "intercept" else t_statement(effect["statistic"], effect["df"]),
            "p": "" if term == "intercept" else p_value(effect["p"]),
        }
        if by_group:
            row["Groups"] = row["p, groups differ"] = MISSING
            if test := group_tests.get((model, group_term)):
                row["Groups"] = f_statement(test["f"], test["df"], test["df_error"])
                row["p, groups differ"] = p_value(test["p"])
        rows.append(row)
    return pd.DataFrame(rows)


def fit_table(fits: pd.DataFrame, sensitivity: pd.DataFrame) -> pd.DataFrame:
    fits = fits[fits["group"].isna() & fits["estimate"].notna()]
    lowest = sensitivity.groupby("parameter")["r_mean"].min()
    rows = [
        {
            "Parameter": fit["parameter"],
            "Best value": _marked(fit["estimate"], fit["at_boundary"]),
            "95% interval": (
                MISSING if pd.isna(fit["lower"]) else f"{fit['lower']:g} to {fit['upper']:g}"
            ),
            "Mean R²": number(fit["r_squared"], 3),
            "Mean r": number(fit["r"], 2),
            "Lowest r with the regressor in use": number(lowest[fit["parameter"]], 2),
        }
        for fit in fits.to_dict("records")
    ]
    return pd.DataFrame(rows)


def rival_table(rivals: pd.DataFrame) -> pd.DataFrame:
    rows = [
        {
            "Learner": learner_title(rival["learner"]),
            "Parameter": (
                ""
                if pd.isna(rival["value"])
                else f"{rival['parameter']} {_marked(rival['value'], rival['at_boundary'])}"
            ),
            "Held-out R²": number(rival["cv_r_squared"], 4),
            "Standard error": number(rival["se"], 4),
            "Better than fixed": f"{rival['n_above_fixed']} of {rival['n_participants']}",
            "p, against the DBM": "" if rival["learner"] == "dbm" else p_value(rival["p"]),
        }
        for rival in rivals.to_dict("records")
    ]
    return pd.DataFrame(rows)


def _marked(value: float, at_boundary: bool) -> str:
    return f"{value:g} (boundary)" if at_boundary else f"{value:g}"


def learner_title(name: str) -> str:
    title = _RIVAL_TITLES.get(name, name.replace(":", " ", 1))
    return title[0].upper() + title[1:]
