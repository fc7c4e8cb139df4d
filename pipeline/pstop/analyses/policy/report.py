"""Figures of the stopping models, drawn from their tables."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pstop.analyses.policy.settings import PolicySettings
from pstop.report.blocks import PALETTE, Block, Paragraph, Plot, Section, Table
from pstop.report.figures import PAGE_WIDTH
from pstop.report.references import MA_2017
from pstop.report.text import listed

Tables = Mapping[str, pd.DataFrame]

_LABELS = {
    "p_stop": "P(stop)",
    "expected_ssd": "Expected delay (steps)",
    "q_d": "Clarity of the go cue, q_d",
    "stop_error_cost": "Cost of a stop error",
    "go_rt": "Go RT (steps)",
    "go_error_rate": "Go error rate",
    "omission_rate": "Omission rate",
    "stop_error_rate": "Stop error rate",
    "ssrt": "SSRT (steps)",
    "stop_latency": "Latency of Stop (steps)",
}
_KINDS = {"go": "Go trials", "stop_success": "Successful stops", "stop_error": "Failed stops"}


def policy_section(tables: Tables, settings: PolicySettings) -> Section:
    """The verdicts, and a figure for each of the thesis's simulations."""
    sample = (
        f"{settings.participants} simulated participants, each with {settings.trials} trials, or "
        f"{settings.curve_trials} at each point of a curve"
    )
    at_signal = f"with the signal at step {settings.ssd}"
    plots = (
        ("expectation", "2.5", "Go RT against the two expectations.", _expectation),
        ("go_regions", "3.3", "The beliefs at which Go is best.", _go_regions),
        (
            "discriminability",
            "3.4",
            f"Behaviour against the clarity of the go cue; stop errors in D are {at_signal}. The "
            "race in F has the same go times and a stop process of fixed length.",
            _discriminability,
        ),
        ("time_courses", "4.2", f"Mean beliefs and costs {at_signal}.", _time_courses),
        ("motivation", "4.3", f"The cost of a stop error; C and D are {at_signal}.", _motivation),
        ("stop_timing", "4.4 C and D", "The timing of Stop, against the SSRT.", _stop_timing),
    )
    blocks: tuple[Block, ...] = (
        Paragraph(f"Each condition has {sample}. Error bars are standard errors."),
        Table("The thesis's predictions", tables["predictions"].rename(columns=str.capitalize)),
        *(
            Plot(name, f"{caption} After thesis figure {number}.", draw(tables, settings))
            for name, number, caption, draw in plots
        ),
        Paragraph(f"The thesis is {MA_2017}"),
    )
    return Section("Predictions of the optimal stopping models", blocks)


def verdict_text(predictions: pd.DataFrame) -> str:
    """A line for each prediction, and a count of each verdict."""
    rows = predictions[["figure", "verdict", "prediction"]].to_numpy()
    lines = [f"{figure:<6}{verdict:<16}{prediction}" for figure, verdict, prediction in rows]
    counts = (f"{n} {verdict}" for verdict, n in predictions["verdict"].value_counts().items())
    heading = "Predictions of Ma's thesis (2017), by its figure numbers"
    return "\n".join([heading, "", *lines, "", f"Of {len(rows)} predictions: {listed(counts)}."])


def _panels(letters: str, rows: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(PAGE_WIDTH, 2.4 * rows), layout="constrained")
    panels = list(figure.subplots(rows, len(letters) // rows, squeeze=False).flat)
    for letter, panel in zip(letters, panels, strict=True):
        panel.set_title(letter, loc="left", fontweight="bold")
    return figure, panels


def _means(panel: Axes, rows: pd.DataFrame, x: str, y: str, color: int = 0, name: str = "") -> None:
    panel.errorbar(
        rows[x], rows["mean"], rows["se"], fmt="o-", ms=3, lw=1, color=PALETTE[color], label=name
    )
    panel.set(xlabel=_LABELS[x], ylabel=_LABELS[y])
    if len(rows) <= 4:
        panel.set_xticks(rows[x])


def _measure(panel: Axes, table: pd.DataFrame, measure: str, name: str = "") -> None:
    _means(panel, table[table["measure"] == measure], table.columns[0], measure, name=name)


def _inhibition(panel: Axes, table: pd.DataFrame, title: str) -> None:
    for index, (value, rows) in enumerate(table.groupby(table.columns[0])):
        panel.plot(rows["ssd"], rows["mean"], color=PALETTE[index % len(PALETTE)], label=str(value))
    panel.set(xlabel="Stop-signal delay (steps)", ylabel=_LABELS["stop_error_rate"])
    panel.legend(title=title, handlelength=1)


def _expectation(tables: Tables, settings: PolicySettings) -> Figure:
    figure, (by_rate, by_delay, both) = _panels("ABC")
    table, swept = tables["expectation"], settings.expectation
    rates, delays = table["p_stop"], table["expected_ssd"]
    swept_rates, swept_delays = rates.isin(swept.p_stops), delays.isin(swept.expected_ssds)
    _means(by_rate, table[swept_rates & (delays == settings.expected_ssd)], "p_stop", "go_rt")
    _means(by_delay, table[swept_delays & (rates == swept.p_stop)], "expected_ssd", "go_rt")
    grid = table[swept_rates & swept_delays].set_index(["expected_ssd", "p_stop"])["mean"].unstack()
    figure.colorbar(both.pcolormesh(grid.columns, grid.index, grid), label=_LABELS["go_rt"])
    both.set(xlabel=_LABELS["p_stop"], ylabel=_LABELS["expected_ssd"])
    return figure


def _go_regions(tables: Tables, _settings: PolicySettings) -> Figure:
    steps = tables["go_regions"].groupby("step")
    figure, panels = _panels("ABC"[: len(steps)])
    top = min(1.0, max(0.1, 1.25 * tables["go_regions"]["p_signal_to"].max()))
    for panel, (step, rows) in zip(panels, steps, strict=True):
        mirrored = pd.concat([rows.assign(p_cue=1 - rows["p_cue"])[::-1], rows])
        ends = (mirrored["p_signal_from"], mirrored["p_signal_to"])
        panel.fill_between(mirrored["p_cue"], *ends, color=PALETTE[0], lw=0, label="Go")
        panel.set(title=f"Step {step}", xlabel="Belief in one go cue", xlim=(0, 1), ylim=(0, top))
    panels[0].set_ylabel("Belief that the signal has come")
    panels[0].legend(title="Elsewhere: Wait")
    return figure


def _discriminability(tables: Tables, _settings: PolicySettings) -> Figure:
    figure, panels = _panels("ABCDEF", rows=2)
    table = tables["discriminability"]
    measures = ("go_rt", "go_error_rate", "omission_rate", "stop_error_rate")
    for panel, measure in zip(panels, measures, strict=False):
        _measure(panel, table, measure)
    _inhibition(panels[4], tables["discriminability_inhibition"], "q_d")
    _measure(panels[5], table, "ssrt", "Optimal policy")
    _means(panels[5], table[table["measure"] == "race_ssrt"], "q_d", "ssrt", 1, "Race")
    panels[5].legend(handlelength=1)
    return figure


def _course(tables: Tables, kind: str, measure: str) -> "pd.Series[float]":
    table = tables["time_courses"]
    chosen = table[(table["trials"] == kind) & (table["measure"] == measure)]
    return chosen.set_index("step")["mean"]


def _time_courses(tables: Tables, settings: PolicySettings) -> Figure:
    figure, panels = _panels("A  B  ", rows=2)
    beliefs = {"p_cue": "True go cue", "p_signal": "Signal has come"}
    costs = {"go_cost": "Go", "wait_cost": "Wait", "stop_cost": "Stop"}
    for row, lines, ylabel, first in ((0, beliefs, "Belief", 3), (3, costs, "Expected cost", 0)):
        for panel, (kind, title) in zip(panels[row:], _KINDS.items(), strict=False):
            for color, (measure, name) in enumerate(lines.items(), start=first):
                # At the last step Wait means no response, and its cost leaps to that of Stop.
                panel.plot(
                    _course(tables, kind, measure).iloc[:-1], color=PALETTE[color], label=name
                )
            if kind != "go":
                panel.axvline(settings.ssd, color="grey", lw=0.8)
                panel.sharey(panels[row])
            panel.set(title=title, xlabel="Step")
        panels[row].set_ylabel(ylabel)
        panels[row].legend(handlelength=1)
    return figure


def _motivation(tables: Tables, _settings: PolicySettings) -> Figure:
    figure, (inhibition, *panels) = _panels("ABCD", rows=2)
    _inhibition(inhibition, tables["motivation_inhibition"], _LABELS["stop_error_cost"])
    for panel, measure in zip(panels, ("go_rt", "stop_error_rate", "stop_latency"), strict=True):
        _measure(panel, tables["motivation"], measure)
    return figure


def _stop_timing(tables: Tables, settings: PolicySettings) -> Figure:
    figure, (latency, value) = _panels("CD")
    shares = tables["stop_latency"]
    latency.bar(shares["latency"], shares["share"], color=PALETTE[0])
    latency.set_ylabel("Share of Stop actions")
    for color, kind, name in ((0, "slow_go", "Slow go trials"), (1, "stop_success", "Stopped")):
        cost = _course(tables, kind, "go_cost")
        value.plot(cost.index - settings.ssd, 1 - cost, color=PALETTE[color], label=name)
    value.set_ylabel("Value of Go (1 - expected cost)")
    for panel in (latency, value):
        if np.isfinite(ssrt := shares["ssrt"].iloc[0]):
            panel.axvline(ssrt, color="black", ls="--", lw=1, label="SSRT")
        panel.set_xlabel("Steps after the stop signal")
    value.legend()
    return figure
