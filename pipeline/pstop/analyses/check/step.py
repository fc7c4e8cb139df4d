"""Every problem with a study's inputs at once, and what was understood of them."""

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from pstop.analyses.check.group import check_group, name_some
from pstop.analyses.check.visits import Findings, VisitFindings, check_visit
from pstop.events.reader import split_count, study_reader
from pstop.study.copies import copied_visits
from pstop.study.discovery import find_study
from pstop.study.folders import missing_derivatives
from pstop.study.scans import judge_visits
from pstop.study.study import Study, Visit
from pstop.study.summaries import Exclusion

_N_SKETCHES = 20  # designs built for a study without images
_HIGH_VIF = 10
_MAX_LINES = 60
_NUMBER = re.compile(r"\d+(?:\.\d+)?")

Checked = Mapping[str, VisitFindings]  # by the name of the visit


@dataclass(frozen=True)
class CheckResult:
    """The text to show, which ends with the problems, and each problem's own message."""

    text: str
    problems: tuple[str, ...]

    def __repr__(self) -> str:
        return self.text


def check_study(study: Study, visits: Sequence[Visit]) -> CheckResult:
    """Read all tables and the start of each image, and build the designs. Nothing is written."""
    reader = study_reader(study)
    checked = {
        visit.name: check_visit(study, visit, reader, sketch_design=index < _N_SKETCHES)
        for index, visit in enumerate(visits)
    }
    summaries = {name: found.trials for name, found in checked.items() if found.trials}
    marks = {name: found.marks for name, found in checked.items() if found.marks}
    for name, exclusion in (*copied_visits(summaries).items(), *judge_visits(marks).items()):
        checked[name].exclusions.append(exclusion)
    spaces = {name: found.space for name, found in checked.items() if found.space}
    overall = [
        _check_derivatives(study, visits),
        check_group(study, visits, spaces),
    ]
    problems = [problem for found in (*checked.values(), *overall) for problem in found.problems]
    problems = list(dict.fromkeys(problems))
    sections = {
        "Study": _overview(study, visits, checked),
        "Events": _understood(checked),
        "Collinearity": _collinearity(study, checked),
        "Expected cost of the participant level": _cost(checked),
        "Left out": _exclusions(checked),
        "Notes": [*(note for found in overall for note in found.notes), *_notes(checked)],
        f"Problems: {len(problems)}": _grouped_problems(problems),
    }
    blocks = [_block(title, lines) for title, lines in sections.items()]
    ending = [] if problems else ["No problems found."]
    return CheckResult("\n\n".join([*filter(None, blocks), *ending]), tuple(problems))


def _block(title: str, lines: Iterable[str]) -> str:
    body = "\n".join(lines)
    return body and f"{title}\n{textwrap.indent(body, '  ')}"


def _check_derivatives(study: Study, visits: Sequence[Visit]) -> Findings:
    """Why no images were found. Having none is no fault, but an unclear choice of space is."""
    found = Findings()
    if study.derivatives is None:
        found.notes.append(str(missing_derivatives(study.bids_dir)))
    elif not any(run.bold for visit in visits for run in visit.runs):
        with found.collecting():
            find_study(
                study.bids_dir, study.out_dir, study.settings, derivatives=study.derivatives,
                participants=[visit.participant for visit in visits], task=study.task,
                space=study.space,
            )  # fmt: skip
        if not any(re.search("--space|--atlas", problem) for problem in found.problems):
            return Findings(notes=found.problems)
    return found


def _overview(study: Study, visits: Sequence[Visit], checked: Checked) -> Iterator[str]:
    runs = [run for visit in visits for run in visit.runs]
    sessions = sorted({visit.session for visit in visits if visit.session})
    yield f"Task {study.task} in {study.bids_dir}"
    yield f"Participants: {len({visit.participant for visit in visits})}"
    if sessions:
        yield f"Sessions: {name_some(sessions)}"
    having = (
        sum(bool(getattr(run, part)) for run in runs) for part in ("events", "bold", "confounds")
    )
    yield "Runs: {} ({} with events, {} with images, {} with confounds)".format(len(runs), *having)
    if grids := Counter(str(found.space) for found in checked.values() if found.space):
        yield f"Images: {study.space}, {grids.most_common(1)[0][0]}"
    if times := sorted({time for found in checked.values() for time in found.repetition_times}):
        yield f"Repetition time: {name_some([f'{time:g}' for time in times])} s"


def _understood(checked: Checked) -> Iterator[str]:
    summaries = [found.trials for found in checked.values() if found.trials]
    totals: Counter[str] = Counter()
    outcomes: Counter[str] = Counter()
    for summary in summaries:
        outcomes.update(summary.outcome_counts)
        for lines in summary.understood.values():
            for sentence, count in map(split_count, lines):
                totals[sentence] += count
    yield from (sentence for sentence, count in totals.items() if not count)
    labels = sorted(+totals, key=lambda sentence: (sentence.rpartition(": ")[2], -totals[sentence]))
    yield from _at_most([f"{sentence} ({totals[sentence]})" for sentence in labels])
    if outcomes.total():
        yield "Trials: " + ", ".join(f"{count} {name}" for name, count in (+outcomes).items())


def _at_most(lines: list[str]) -> list[str]:
    more = [f"... and {len(lines) - _MAX_LINES} more"] if len(lines) > _MAX_LINES else []
    return lines[:_MAX_LINES] + more


def _collinearity(study: Study, checked: Checked) -> Iterator[str]:
    tables = {
        name: found.collinearity
        for name, found in checked.items()
        if found.collinearity is not None and len(found.collinearity)
    }
    if not tables:
        if any(found.trials for found in checked.values()):
            yield "No design was built: it needs trials, their duration and a RepetitionTime."
        return
    basis = "" if study.space else ", built without images"
    yield f"Variance inflation factors over {len(tables)} design(s){basis}"
    yield f"{'contrast':<24}{'median':>8}{'largest':>9}"
    everything = pd.concat(tables, names=["visit", "row"]).reset_index()
    for contrast, rows in everything.groupby("contrast", sort=False):
        vif = rows["vif"]
        high = name_some(list(rows["visit"][vif > _HIGH_VIF]), limit=3)
        warning = f"  over {_HIGH_VIF}: {high}" if high else ""
        yield f"{contrast!s:<24}{vif.median():8.1f}{vif.max():9.1f}{warning}"


def _cost(checked: Checked) -> Iterator[str]:
    if not (costs := [found.cost for found in checked.values() if found.cost]):
        if any(found.trials for found in checked.values()):
            yield "Time, memory and disk depend on the images, and there are none to fit."
        return
    seconds = sum(cost.seconds for cost in costs)
    total = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
    yield f"Time: about {total} on one core, for {len(costs)} fit(s)"
    yield f"Memory: up to {max(cost.mem_gb for cost in costs):.2g} GB for each running fit"
    yield f"Disk: about {max(1, sum(cost.disk_gb for cost in costs) * 1000):,.0f} MB"


def _exclusions(checked: Checked) -> list[str]:
    """Whole visits and runs one by one, and contrasts by the visits that lack them."""
    lines: list[str] = []
    lacking = defaultdict(list)
    for name, found in checked.items():
        contrasts = [each.contrast for each in found.exclusions if each.contrast]
        if contrasts:
            lacking[", ".join(contrasts)].append(name)
        lines += dict.fromkeys(_describe(name, e) for e in found.exclusions if not e.contrast)
    maps = [f"{name_some(names)}: no map of {contrasts}" for contrasts, names in lacking.items()]
    return _at_most(lines) + _at_most(maps)


def _describe(name: str, exclusion: Exclusion) -> str:
    return f"{name}{f', run {exclusion.run}' if exclusion.run else ''}: {exclusion.reason}"


def _notes(checked: Checked) -> Iterator[str]:
    """Notes that differ only in their numbers are shown once."""
    alike: dict[str, dict[str, str]] = defaultdict(dict)
    for name, found in checked.items():
        for note in found.notes:
            alike[_NUMBER.sub("", re.sub(r"^Run \S+: ", "", note))].setdefault(name, note)
    for notes in alike.values():
        (first, note), *others = notes.items()
        likewise = f" Likewise {name_some([name for name, _ in others], 3)}." if others else ""
        yield f"{first}: {note}{likewise}"


def _grouped_problems(problems: Sequence[str]) -> Iterator[str]:
    """Each kind of problem once in full, with the first line of each further case."""
    alike = defaultdict(list)
    for problem in problems:
        headline = problem.partition("\n")[0]
        alike[_NUMBER.sub("", re.sub(r"\S*sub-\S+", "", headline))].append(problem)
    for number, (first, *others) in enumerate(alike.values(), start=1):
        yield f"{number}. " + textwrap.indent(first, "   ").lstrip()
        if others:
            places = [_place(problem) for problem in others]
            yield f"   Likewise: {name_some(places, limit=10)}"


def _place(problem: str) -> str:
    """The file and line, or else the participant, that a message is about."""
    found = re.search(r"(sub-[^\s/:,]+)(, line \d+)?(?![^\s:,]*/)(?=[\s:,]|$)", problem)
    return found[0].replace(", line ", ":") if found else problem[:100]
