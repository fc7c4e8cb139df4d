"""The runs and sessions that the user leaves out by name, or has to choose between."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pstop.errors import InputError, suggest
from pstop.study.names import parse_name
from pstop.study.settings import ExcludeSettings, entities_of
from pstop.study.study import Run, Visit


def named_runs(rules: ExcludeSettings, task: str) -> dict[str, dict[str, str]]:
    """The entries of `exclude.runs` that concern a task, with their other entities."""
    entries = {entry: entities_of(entry) for entry in rules.runs}
    return {entry: own for entry, own in entries.items() if own.pop("task", task) == task}


def require_known(entry: str, wanted: dict[str, str], visits: Sequence[Visit]) -> None:
    """A mistyped name would leave in the very run that was meant to be left out."""
    runs = [_entities(visit, run) for visit in visits for run in visit.runs]
    matching = [own for own in runs if wanted.items() <= own.items()]
    if not matching:
        advice = suggest(entry, map(_name, runs)) if runs else "Nobody of that name has the task."
        raise InputError(f"exclude.runs names {entry}, which the study does not have. {advice}")
    if "run" in wanted and len(matching) > 1:
        raise InputError(
            f"exclude.runs names {entry}, which could be {' or '.join(map(_name, matching))}. "
            "List each run that is meant in full."
        )


def without_named(visits: Sequence[Visit], named: dict[str, dict[str, str]]) -> Iterator[Visit]:
    """The visits without the named runs. The others keep their labels."""
    people = {wanted["sub"] for wanted in named.values()}
    for visit in visits:
        runs = visit.runs
        if visit.participant in people:
            runs = tuple(run for run in runs if not _is_named(_entities(visit, run), named))
        if runs:
            yield replace(visit, runs=runs)


def require_one_reconstruction(visit: Visit) -> None:
    """Two reconstructions of one scan would count each trial twice."""
    if not any("rec-" in run.label for run in visit.runs):
        return
    scans: dict[str, dict[str, str]] = {}
    for run in visit.runs:
        own = _entities(visit, run, single="")
        first = scans.setdefault(_name(own | {"rec": ""}), own)
        if first is not own:
            choices = (f'"{each["rec"]}"' if "rec" in each else "null" for each in (first, own))
            filters = (f'{{"bold": {{"reconstruction": {choice}}}}}' for choice in choices)
            raise InputError(
                f"{_name(first)} and {_name(own)} are reconstructions of one scan, whose trials "
                "would count twice. Choose one: list the other under exclude.runs or, for the "
                f"whole study, give --bids-filter-file a file with {' or '.join(filters)}."
            )


def stated_exclusions(
    rules: ExcludeSettings, task: str
) -> Iterator[tuple[str, str | None, str | None, str]]:
    """The participant, session, run and reason of all that the settings name."""
    named = [("participants", name, entities_of(name)) for name in rules.participants]
    named += [("runs", *pair) for pair in named_runs(rules, task).items()]
    for key, entry, own in named:
        person, session = own.pop("sub"), own.pop("ses", None)
        run = own["run"] if own.keys() == {"run"} else _name(dict(sorted(own.items())))
        reason = ": ".join(filter(None, [f"Listed under exclude.{key}", rules.reasons.get(entry)]))
        yield f"sub-{person}", session, run or None, reason


def _is_named(own: dict[str, str], named: dict[str, dict[str, str]]) -> bool:
    return any(wanted.items() <= own.items() for wanted in named.values())


def _entities(visit: Visit, run: Run, single: str = "1") -> dict[str, str]:
    """A run without a number counts as run `single`, as in the outputs."""
    path = run.bold or run.raw or run.confounds or run.events
    file = parse_name(path.parent, path.name) if path else None
    own = {"sub": visit.participant, "ses": visit.session or ""}
    own |= sorted(file.run_key if file else ())
    own.setdefault("run", single if run.label == "1" else "")
    return {key: value for key, value in own.items() if value}


def _name(entities: dict[str, str]) -> str:
    return "_".join(f"{key}-{value}" for key, value in entities.items() if value)
