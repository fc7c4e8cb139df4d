"""The file behind --bids-filter-file, in the form that fMRIPrep and XCP-D take."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pstop.errors import InputError, suggest
from pstop.study.metadata import read_json
from pstop.study.names import BidsFile, parse_name
from pstop.study.study import Run

_ANY = "*"
_OTHER_QUERIES = ("t1w", "t2w", "flair", "fmap", "sbref", "roi", "pet", "dwi")
# PyBIDS' names, and the keys in file names. An absent one of the first kind is a difference.
_OF_RUNS = {
    "subject": "sub", "session": "ses", "task": "task", "acquisition": "acq", "ceagent": "ce",
    "reconstruction": "rec", "direction": "dir", "run": "run",
}  # fmt: skip
_OF_IMAGES = {
    "echo": "echo", "part": "part", "space": "space", "cohort": "cohort", "resolution": "res",
    "density": "den", "atlas": "atlas",
}  # fmt: skip
_ALWAYS_THE_SAME = ("datatype", "suffix", "extension", "desc")
_NAME_A_RUN = ("raw", "bold", "confounds")


@dataclass(frozen=True)
class BidsFilter:
    """The values that each entity may have; None among them allows it to be absent."""

    allowed: dict[str, frozenset[str | None]] = field(default_factory=dict)
    path: Path | None = None

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Files that seem to be missing may only have been filtered out."""
        try:
            yield
        except InputError as error:
            if not self.allowed:
                raise
            raise InputError(f"{error}\nOnly files that match {self.path} were seen.") from None

    def allows(self, file: BidsFile) -> bool:
        """Events and sidecars that lack an entity stay, since a chosen run may inherit them."""
        return self._matches(file, in_full=file.role in _NAME_A_RUN)

    def keeps(self, run: Run) -> bool:
        """Events without a scan must match by their own name."""
        if not self.allowed or run.bold or run.raw or run.confounds or not run.events:
            return True
        events = parse_name(run.events.parent, run.events.name)
        return events is not None and self._matches(events, in_full=True)

    def _matches(self, file: BidsFile, *, in_full: bool) -> bool:
        for key, values in self.allowed.items():
            if (value := file.entities.get(key)) is not None:
                if value not in values and _ANY not in values:
                    return False
            elif in_full and key in _OF_RUNS.values() and None not in values:
                return False
        return True


def read_bids_filter(path: Path | None) -> BidsFilter:
    """Only the query `bold` counts. Those for other images let one file serve fMRIPrep too."""
    queries = read_json(path) if path else {}
    if unknown := [name for name in queries if name not in ("bold", *_OTHER_QUERIES)]:
        raise InputError(
            f'{path}: pstop has no query {unknown[0]!r}. Put the entities under "bold", as in '
            '{"bold": {"run": [1, 2]}}.'
        )
    query, names = queries.get("bold", {}), _OF_RUNS | _OF_IMAGES
    if not isinstance(query, dict):
        raise InputError(f'{path}: "bold" must hold entities, as in {{"run": [1, 2]}}.')
    allowed = {}
    for name, given in query.items():
        if name in _ALWAYS_THE_SAME:
            continue
        if (key := names.get(name, str(name))) not in names.values():
            raise InputError(f"{path}: pstop cannot filter by {name!r}. {suggest(name, names)}")
        values = given if isinstance(given, list) else [given]
        if not values or not all(value is None or type(value) in (str, int) for value in values):
            raise InputError(
                f'{path}: {name} is {given!r}. Give a label, a list of labels, "*" for any, or '
                "null for files without it."
            )
        allowed[key] = frozenset(_as_in_names(key, value) for value in values)
    return BidsFilter(allowed, path)


def _as_in_names(key: str, value: str | int | None) -> str | None:
    if value is None:
        return None
    label = str(value).removeprefix(f"{key}-")
    return str(int(label)) if key == "run" and label.isdecimal() else label
