"""A power analysis in words and as a table for the terminal."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pandas as pd

from pstop.analyses.power.maths.curves import PowerTables
from pstop.analyses.power.maths.efficiency import ScanSize
from pstop.analyses.power.settings import MAX_SAMPLE_SIZE, PowerSettings
from pstop.report.text import MISSING, counted, listed

TITLES = {"random": "Random orders", "searched": "Searched orders", "given": "The given events"}
JITTER_TITLE = "What more jitter buys, with the same trials in random orders"
JITTER_LEGEND = (
    "Cells give the efficiency over the first row's and, in brackets, the same per minute of scan."
)
PAPERS_CAUTION = (
    "The papers' design has no trial types beside SPE and UPE, so the efficiency of those two\n"
    "mostly measures stop minus go, and not learning."
)


def power_text(
    designs: Mapping[str, PowerTables],
    assumptions: Sequence[str],
    settings: PowerSettings,
    jitter: pd.DataFrame,
) -> str:
    lines = [*assumptions, describe_test(settings)]
    for name, tables in designs.items():
        lines += ["", f"{TITLES[name]}:", *_aligned(overview(tables, settings)), *gaps(tables)]
    if len(jitter) > 1:
        lines += ["", f"{JITTER_TITLE}:", *_aligned(jitter_overview(jitter)), JITTER_LEGEND]
    return "\n".join([*lines, "", *gain(designs), *legend(settings)])


def describe_design(sizes: Sequence[ScanSize], events: Path | None) -> str:
    runs, trials, stops, step, minutes = np.median([astuple(size) for size in sizes], axis=0)
    lead = f"Events of {events}, typically" if events else "Design"
    return (
        f"{lead}: {trials:.0f} trials ({stops:.0f} stop) in {counted(round(runs), 'run')}, "
        f"{minutes:.1f} minutes at TR {step:g} s; {counted(len(sizes), 'design')} assessed."
    )


def describe_noise(settings: PowerSettings, source: str) -> str:
    return (
        f"ROI noise: SD {settings.noise_sd:.3g}%, ARMA({settings.noise_ar:g}, "
        f"{settings.noise_ma:g}), {source}."
    )


def describe_test(settings: PowerSettings) -> str:
    term = "the mean against zero"
    if settings.term == "group":
        term = f"two groups ({settings.group_share:.0%} of people in one), the effect between them"
    split = f" over {settings.comparisons} comparisons" if settings.comparisons > 1 else ""
    return f"Test: {term}, two-sided at {settings.alpha:g}{split}."


def legend(settings: PowerSettings) -> list[str]:
    return [
        "Effect, its SD between people, and one person's SE are in percent signal change;",
        "slopes are per unit of P(stop), SPE or UPE. The n= columns give power, and 'needed' the",
        f"people in all for {settings.target_power:.0%}. The effects are assumptions: "
        "state yours under [power].",
    ]


def overview(tables: PowerTables, settings: PowerSettings) -> pd.DataFrame:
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


def jitter_overview(jitter: pd.DataFrame) -> pd.DataFrame:
    rows = {"jitter": jitter["jitter"].map("{:g} s".format)}
    rows["minutes"] = jitter["minutes"].map("{:.1f}".format)
    longer = jitter["minutes"] / jitter["minutes"].iloc[0]
    for name in jitter.columns.drop(["jitter", "minutes"]):
        gains = jitter[name] / jitter[name].iloc[0]
        rows[name] = gains.combine(gains / longer, "{:.2f} ({:.2f})".format)
    return pd.DataFrame(rows)


def _aligned(table: pd.DataFrame) -> list[str]:
    rows = [list(table.columns), *table.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in rows
    ]


def gaps(tables: PowerTables) -> list[str]:
    lines = [f"{name} cannot be estimated: {reason}." for name, reason in tables.missing.items()]
    partial = tables.contrasts[tables.contrasts["estimable"] < 1]
    for _, rows in partial.groupby("estimable"):
        share, names = 1 - rows["estimable"].iloc[0], listed(rows["contrast"], limit=3)
        lines.append(f"{share:.0%} of people lack {names}; power allows for that.")
    return lines


def gain(designs: Mapping[str, PowerTables]) -> list[str]:
    if "searched" not in designs:
        return []
    before, after = (
        designs[name].contrasts.set_index("contrast")["efficiency"]
        for name in ("random", "searched")
    )
    ratios = (after / before).reindex(["pstop", "upe", "stopMinusGo"]).dropna()
    changes = listed(f"{name} {ratio - 1:+.0%}" for name, ratio in ratios.items())
    return [f"Efficiency after the search: {changes}.", ""] if changes else []
