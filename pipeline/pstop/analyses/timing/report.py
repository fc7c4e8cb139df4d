"""The report's account of timing."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pstop.analyses.first_level.maths.lags import OFFSETS
from pstop.analyses.timing.maths.curve import REFUSED_FROM, REPORTED_FROM
from pstop.analyses.timing.summary import TimingSummary
from pstop.report.blocks import PALETTE, Block, Paragraph, Plot, Table
from pstop.report.figures import PAGE_WIDTH
from pstop.report.text import counted, listed


def timing_blocks(summary: TimingSummary, stated: float | None) -> Iterator[Block]:
    """`stated` is `events.onset_offset`."""
    yield Paragraph(_verdict(summary, stated))
    if summary.curve:
        caption = (
            f"How well stop minus go fits over {counted(summary.n_fits, 'fit')} when every onset "
            "is moved. With the right onsets, the peak lies in the shaded range of fast and slow "
            "responses."
        )
        yield Plot("timing", caption, _figure(summary))
    if summary.strays:
        rows = [(each.visit, each.run or "all", each.offset) for each in summary.strays]
        yield Table(
            "Those whose response comes far from the others'. They are included: check their "
            "events, or list them under exclude.runs.",
            pd.DataFrame(rows, columns=["Participant", "Run", "Best offset, s"]),
        )


def timing_findings(summary: TimingSummary, stated: float | None) -> Iterator[str]:
    if abs(summary.offset or 0) >= REPORTED_FROM:
        yield _verdict(summary, stated)
    if names := list(dict.fromkeys(each.visit for each in summary.strays)):
        yield (
            f"In some or all runs of {listed(names, limit=5)}, the response comes "
            f"{REFUSED_FROM:g} s or more from the others'. Their onsets may be wrong."
        )


def timing_methods(summary: TimingSummary, stated: float | None) -> Iterator[str]:
    if stated:
        yield f"All onsets were moved by {stated:+g} s."
    if summary.offset is not None:
        yield (
            f"As a check of timing, stop minus go was fitted with onsets moved by up to "
            f"{OFFSETS[-1]:g} s either way, and fitted best at {summary.offset:+.1f} s."
        )


def _verdict(summary: TimingSummary, stated: float | None) -> str:
    if not summary.curve:
        return "The onsets could not be checked against the brain, which takes two or more fits."
    if summary.offset is None:
        return (
            "Stop minus go has no clear peak at any offset of the onsets, so the data can neither "
            "confirm nor refute their timing."
        )
    beyond = "" if stated is None else f", beyond events.onset_offset = {stated:g}"
    text = f"Stop minus go fits best when onsets are moved by {summary.offset:+.1f} s{beyond}. "
    if abs(summary.offset) < REPORTED_FROM:
        return text + "That agrees with their timing."
    if abs(summary.offset) < REFUSED_FROM:
        pace, fault = ("fast", "late") if summary.offset < 0 else ("slow", "early")
        return text + (
            f"A {pace} response could explain that, and so could onsets that are too {fault}. "
            "Check them against the scan protocol; events.onset_offset moves them."
        )
    if summary.is_overruled:
        return text + (
            "But the larger response to all trials comes on time, so the onsets as a whole seem "
            "right. A schedule that people share can give such a peak, and so can wrong onsets of "
            "the stop trials alone."
        )
    return text + (
        "No haemodynamic response explains that, and wrong onsets can reverse the sign of an "
        "effect. Check them, and events.onset_offset, against the scan protocol."
    )


def _figure(summary: TimingSummary) -> Figure:
    figure = Figure(figsize=(0.7 * PAGE_WIDTH, 2.1), layout="constrained")
    axes = figure.subplots()
    axes.axvspan(-REPORTED_FROM, REPORTED_FROM, color="0.9", lw=0)
    axes.plot(OFFSETS, summary.curve, color=PALETTE[0])
    if summary.offset is not None:
        peak = (summary.offset, np.max(summary.curve))
        axes.plot(*peak, "o", color=PALETTE[1], ms=4)
        axes.annotate(f"{summary.offset:+.1f} s", peak, (7, -2), textcoords="offset points")
    axes.set(xlabel="Seconds added to every onset", ylabel="Mean squared t", ylim=(0, None))
    axes.set_xlim(OFFSETS[0], OFFSETS[-1])
    return figure
