"""The report's words for a go/no-go task."""

import pandas as pd
from matplotlib.figure import Figure

from pstop.report.blocks import Paragraph, Plot, Section, Table
from pstop.report.go_no_go import as_go_no_go, in_no_go_words


def test_a_section_loses_its_stops_and_delays():
    figure = Figure()
    axes = figure.subplots()
    axes.set_xticks([0, 1], ["Go", "Failed\nstop"])
    axes.set_ylabel("P(stop)")
    titles = ["Stop errors (%)", "SSRT, median (ms)", "delay discounting"]
    rows = pd.DataFrame({"Measure": titles, "Failed stops": ["40", "n/a", "0.3"]})
    blocks = (Paragraph("There is no SSRT for 3."), Table("", rows), Plot("ssrt", "", figure))
    section = as_go_no_go(Section("Behaviour", blocks, findings=("Stop minus go: none.",)))
    section.blocks[1].draw().draw_without_rendering()
    assert section.findings == ("No-go minus go: none.",)
    assert section.blocks[0].rows.to_dict("list") == {
        "Measure": ["No-go errors (%)", "delay discounting"],
        "Failed no-go trials": ["40", "0.3"],
    }
    assert [label.get_text() for label in axes.get_xticklabels()] == ["Go", "Failed\nno-go"]
    assert axes.get_ylabel() == "P(no-go)"


def test_names_and_the_users_cells_stay():
    text = "task “stop”, p_stop, stopMinusGo, trial_type = failed stop: stop_error (4)"
    assert in_no_go_words(text) == text
