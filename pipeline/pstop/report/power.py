"""A power analysis as text for the terminal, and as a section with a figure."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.figure import Figure

from pstop.config.planning import MAX_SAMPLE_SIZE, PowerSettings
from pstop.models.power.curves import PowerTables
from pstop.report.blocks import PALETTE, Block, Paragraph, Plot, Section, Table
from pstop.report.figures import PAGE_WIDTH
from pstop.report.text import MISSING, listed

_TITLES = {"random": "Random orders", "searched": "Searched orders", "given": "The given events"}
_PLOTTED = ("stopMinusGo", "errorMinusSuccess", "pstop", "pstopStopMinusGo", "spe", "upe")


def power_text(
    designs: Mapping[str, PowerTables], assumptions: Sequence[str], settings: PowerSettings
) -> str:
    lines = [*assumptions, _test(settings)]
    for name, tables in designs.items():
        lines += ["", f"{_TITLES[name]}:", *_aligned(_overview(tables, settings)), *_gaps(tables)]
    return "\n".join([*lines, "", *_gain(designs), *_legend(settings)])


def power_section(
    designs: Mapping[str, PowerTables], assumptions: Sequence[str], settings: PowerSettings
) -> Section:
    blocks: list[Block] = [Paragraph(" ".join([*assumptions, _test(settings)]))]
    for name, tables in designs.items():
        blocks += [
            Table(_TITLES[name], _overview(tables, settings)),
            *map(Paragraph, _gaps(tables)),
        ]
    caption = "Power of the ROI test against sample size. The grey line is the target."
    blocks += [
        Paragraph(" ".join([*_gain(designs), *_legend(settings)])),
        Plot("curves", caption, _curves(designs, settings)),
    ]
    return Section("Power of the design", tuple(blocks))


def _test(settings: PowerSettings) -> str:
    term = "the mean against zero"
    if settings.term == "group":
        term = f"two groups ({settings.group_share:.0%} of people in one), the effect between them"
    split = f" over {settings.comparisons} comparisons" if settings.comparisons > 1 else ""
    return f"Test: {term}, two-sided at {settings.alpha:g}{split}."


def _legend(settings: PowerSettings) -> list[str]:
    return [
        "Effect, its SD between people, and one person's SE are in percent signal change;",
        "slopes are per unit of P(stop), SPE or UPE. The n= columns give power, and 'needed' the",
        f"people in all for {settings.target_power:.0%}. Effects and noise are assumptions: "
        "state yours under [power].",
    ]


def _overview(tables: PowerTables, settings: PowerSettings) -> pd.DataFrame:
    rows = tables.contrasts.set_index("contrast")
    power = tables.curves.pivot(index="contrast", columns="n", values="power").loc[rows.index]
    columns = {
        "efficiency": rows["efficiency"].map("{:.3g}".format),
        "SE": rows["first_level_se"].map("{:.3g}".format),
        "effect": rows["effect"].map("{:g}".format),
        "SD": rows["effect_sd"].map("{:g}".format),
        **{
            f"n={n}": power[n].map("{:.0%}".format, na_action="ignore")
            for n in settings.sample_sizes
        },
        "needed": rows["n_needed"].map(lambda n: f"{n:.0f}" if n > 0 else f">{MAX_SAMPLE_SIZE}"),
    }
    return pd.DataFrame(columns).astype(object).fillna(MISSING).reset_index()


def _aligned(table: pd.DataFrame) -> list[str]:
    rows = [list(table.columns), *table.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in rows
    ]


def _gaps(tables: PowerTables) -> list[str]:
    lines = [f"{name} cannot be estimated: {reason}." for name, reason in tables.missing.items()]
    partial = tables.contrasts[tables.contrasts["estimable"] < 1]
    for _, rows in partial.groupby("estimable"):
        share, names = 1 - rows["estimable"].iloc[0], listed(rows["contrast"], limit=3)
        lines.append(f"{share:.0%} of people lack {names}; power allows for that.")
    return lines


def _gain(designs: Mapping[str, PowerTables]) -> list[str]:
    if "searched" not in designs:
        return []
    before, after = (
        designs[name].contrasts.set_index("contrast")["efficiency"]
        for name in ("random", "searched")
    )
    ratios = (after / before).reindex(["pstop", "upe", "stopMinusGo"]).dropna()
    changes = listed(f"{name} {ratio - 1:+.0%}" for name, ratio in ratios.items())
    return [f"Efficiency after the search: {changes}.", ""] if changes else []


def _curves(designs: Mapping[str, PowerTables], settings: PowerSettings) -> Figure:
    figure = Figure(figsize=(PAGE_WIDTH, 4.4), layout="constrained")
    panels = figure.subplots(2, 3, sharex=True, sharey=True)
    for panel, contrast in zip(panels.flat, _PLOTTED, strict=True):
        for color, (name, tables) in zip(PALETTE, designs.items(), strict=False):
            rows = tables.curves[tables.curves["contrast"] == contrast]
            panel.plot(rows["n"], rows["power"], color=color, label=_TITLES[name])
        panel.axhline(settings.target_power, color="grey", lw=0.8)
        panel.set(title=contrast, xlabel="Participants", ylabel="Power", ylim=(0, 1.02))
        panel.label_outer()
    if len(designs) > 1:
        panels[0, 0].legend(loc="lower right")
    return figure
