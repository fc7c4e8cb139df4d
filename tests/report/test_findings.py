import re
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pstop.analyses.group.report.terms import TermWords, term_words
from pstop.analyses.report.effects import Effect, Finding, Standing, join_effects
from pstop.analyses.report.robustness import state_robustness
from pstop.common.results import read_result
from pstop.errors import InputError
from pstop.report.groups import group_style, named_groups
from pstop.report.settings import ReportSettings
from tests.report.test_content import section


def effect(contrast, members, sign, p_study=0.01, *, term="group", is_cluster=True, **more):
    row = {"contrast": contrast, "term": term, "p_study": p_study, "roi": "dacc"}
    row |= {"p_fwe": 0.001, "p_corrected": 0.001, "p": 0.001, "n_voxels": len(members)}
    standing = Standing.STUDY_WIDE if p_study <= 0.05 else Standing.EXPLORATORY
    words = TermWords(term, term, "higher", "lower")
    return Effect(row, words, np.array(members), sign, standing, is_cluster or None, **more)


@given(st.permutations(range(6)))
def test_twins_and_the_roi_inside_a_cluster_are_one_finding_in_any_order(order):
    effects = [
        effect("upe", [1, 2, 3], 1),
        effect("pstopStopMinusGo", [2, 3, 4], -1, 0.001),
        effect("upe", [3], 1, 0.0001, is_cluster=False),
        effect("upe", [8, 9], 1, 0.3),  # elsewhere
        effect("pstopStopMinusGo", [1], 1, 0.02),  # the other way
        effect("upe", [1, 2, 3], 1, 0.0001, term="mean"),
    ]
    findings = join_effects([effects[place] for place in order])
    assert [effects.index(finding.lead) for finding in findings] == [0, 4, 5, 3]
    assert set(findings[0].echoes) == {effects[1], effects[2]}


def test_a_failed_check_is_stated_even_if_only_the_roi_fails():
    check = {"check": "go_rt", "retained": 0.2, "p": 0.4}
    cluster = effect("upe", [1], 1, checks=(check | {"survives": True},))
    region = effect("upe", [1], 1, is_cluster=False, checks=(check | {"survives": False},))
    assert state_robustness(Finding(cluster), names_passed=True).startswith("It survives")
    assert state_robustness(Finding(cluster, [region]), names_passed=False) == (
        "In dacc, it does not survive adjusting for mean go RT (20% remains, p = 0.400)."
    )


def test_labels_and_colours_follow_the_settings_and_no_colour_is_used_twice():
    settings = ReportSettings(group_labels={"1": "Controls"}, group_colors={"2": "#0072b2"})
    summary = SimpleNamespace(levels=("1", "2"), tests=())
    with named_groups(summary.levels, settings):
        assert term_words(summary, "group").direction(-1) == "lower in Controls than in 2"
        assert [group_style(place)["color"] for place in (0, 1)] == ["#D55E00", "#0072b2"]
    with pytest.raises(InputError, match="group_labels names '1'"):
        settings.check_groups(["a", "2"])
    with pytest.raises(InputError, match="one name"):
        settings.check_groups(["1", "2", "Controls"])


def test_the_planted_difference_leads_once_with_its_study_wide_p(results):
    items = re.findall(r"<li><b>(.*?):</b> (.*?)</li>", section(results, "findings"), re.S)
    differences = [text for title, text in items if "(mean)" not in title]
    clusters = read_result(results / "group/clusters.tsv").query("term == 'group'")
    assert differences == [items[0][1]]
    assert f"study-wide p = {clusters['p_study'].min():.3f}" in differences[0]


@pytest.mark.parametrize("study", ["results", "null_results"])
def test_every_citation_has_a_full_reference(study, request):
    out_dir = request.getfixturevalue(study)
    references = re.findall(r"<li>(.*?)</li>", section(out_dir, "methods"))
    page = (out_dir / "report.html").read_text()
    page = re.sub(r'src="[^"]*"|<script.*?</script>', "", page, flags=re.S)
    citation = r"([A-Z]\w+)(?: et al\.| and [A-Z]\w+)?(?:, | \()((?:19|20)\d\d)\b"
    text = page.partition("<h3>References")[0]
    listed = {re.match(r"(\w+) .*?\((\d{4})\)", each).groups() for each in references}
    assert set(re.findall(citation, text)) == listed
    for each in references:
        assert re.search(r"\d+[:,] ?e?\d+|Dissertation|Computer software", each), each
