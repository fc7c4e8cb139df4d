"""The report's words for a go/no-go task. Every section is written for the stop-signal task."""

import re
from dataclasses import fields, is_dataclass, replace
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FixedFormatter, FuncFormatter

from pstop.report.blocks import Paragraph, Plot
from pstop.report.text import MISSING

# Whole phrases only, so that the names of settings, files and the user's own things stay.
_PHRASES = {
    "P(stop)": "P(no-go)",
    "successful stop": "successful no-go trial",
    "failed stop": "failed no-go trial",
    "failed\nstop": "failed\nno-go",
    "failed-stop RT": "failed no-go RT",
    "stop trial": "no-go trial",
    "a stop signal": "a no-go trial",
    "stop signals": "no-go trials",
    "stop error": "no-go error",
    "stop-error rate": "no-go error rate",
    "stop minus go": "no-go minus go",
    "stop response": "no-go response",
    "stop slope": "no-go slope",
    "to stop than to go": "to no-go than to go",
    "stop success is": "no-go success is",
    "stopping and response times": "response times",
    " and stop-signal delay (where recorded)": "",
    " and stop-signal delay": "",
}
# What follows "= " is a cell of the user's events file.
_PHRASE = re.compile(
    rf"(?<!= )(?:{'|'.join(map(re.escape, _PHRASES))})(?=s?(?![\w-]))", re.IGNORECASE
)
_WORDS = {phrase.casefold(): words for phrase, words in _PHRASES.items()}
_NO_DELAYS = re.compile(r"There is no SSRT|Models? (go_rt_delay|previous_ssd|stop_error)\b")


def in_no_go_words(text: str) -> str:
    """
    >>> in_no_go_words("Failed stops, P(stop) and exclude.min_stop_success")
    'Failed no-go trials, P(no-go) and exclude.min_stop_success'
    """

    def reworded(match: re.Match[str]) -> str:
        words = _WORDS[match[0].casefold()]
        return words[:1].upper() + words[1:] if match[0][0].isupper() else words

    return _PHRASE.sub(reworded, text)


def as_go_no_go(part: Any) -> Any:
    """Any part of a page in the words of that task, and without what needs delays."""
    if isinstance(part, str):
        return in_no_go_words(part)
    if isinstance(part, pd.DataFrame):
        kept = [not _lacks_delays(row) for row in part.astype(str).to_numpy().tolist()]
        return part.loc[kept].map(as_go_no_go).rename(columns=as_go_no_go)
    if isinstance(part, Plot):
        return Plot(part.name, in_no_go_words(part.caption), lambda: _reworded(part.draw()))
    if isinstance(part, dict):
        return {key: as_go_no_go(value) for key, value in part.items()}
    if type(part) in (list, tuple):
        return type(part)(
            as_go_no_go(each)
            for each in part
            if not (isinstance(each, Paragraph) and _NO_DELAYS.match(each.text))
        )
    if is_dataclass(part) and not isinstance(part, type):
        return replace(part, **{f.name: as_go_no_go(getattr(part, f.name)) for f in fields(part)})
    return part


def _lacks_delays(row: list[object]) -> bool:
    title, *cells = map(str, row)
    return bool(re.search("SSRT|delay|errors on", title)) and cells[:1] == [MISSING]


def _reworded(figure: Figure) -> Figure:
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), FixedFormatter | FuncFormatter):
            # Tick labels are made afresh whenever the figure is drawn.
            labels = [label.get_text() for label in axis.get_ticklabels()]
            if labels != (reworded := as_go_no_go(labels)):
                axis.set_ticks(axis.get_ticklocs(), reworded)
    for text in figure.findobj(Text):
        text.set_text(in_no_go_words(text.get_text()))
    return figure
