"""The tables, maps and figures of a finished run."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pandas as pd

from pstop.common.display import describe
from pstop.common.results import read_result
from pstop.errors import InputError, suggest
from pstop.spaces.kinds import space_of
from pstop.spaces.names import map_extension
from pstop.study.outputs import FORMAT_VERSION
from pstop.study.provenance import pstop_version

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Value = TypeVar("Value")

_GROUP_MAP = re.compile(r"_contrast-([A-Za-z0-9]+)_term-([A-Za-z0-9]+)_(.+)")


class Shelf(Mapping[str, Value], Generic[Value]):
    """A mapping whose values are read, or drawn, each time that they are asked for."""

    def __init__(self, kind: str, makers: Mapping[str, Callable[[], Value]]) -> None:
        self._kind, self._makers = kind, makers

    def __getitem__(self, name: str) -> Value:
        if name not in self._makers:
            advice = suggest(name, self._makers) if self._makers else ""
            raise KeyError(f"There is no {self._kind} {name!r}. {advice}".strip())
        return self._makers[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._makers

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)

    def __repr__(self) -> str:
        return f"{len(self)} {self._kind}s: {', '.join(self)}"


@dataclass(frozen=True)
class Results:
    """A finished run. Nothing is read until it is asked for."""

    report: Path
    tables: Shelf[pd.DataFrame]  # by the name of the file under group/
    maps: Shelf[Any]  # by "contrast:term:kind", as in "upe:group:z", and "mask" and "coverage"
    figures: "Shelf[Figure]"  # by the name of the file under figures/
    settings: dict[str, Any]  # every table, with defaults filled in

    __repr__ = describe


def load_results(out_dir: str | os.PathLike[str], analysis: str | None = None) -> Results:
    """Open the group results of a finished run. It needs the output folder alone.

    Parameters
    ----------
    out_dir : path
        The output folder of any version of pstop, or one of its folders under `analyses/`.
    analysis : str, optional
        The name that was given to ``--analysis``.

    Returns
    -------
    Results
        `tables` holds data frames. `maps` holds images, or for regions a Series; the kinds are
        z, t, F, effect, p, thresholded and clusters. `figures` holds the report's figures, drawn
        anew as Matplotlib figures; those of another version of pstop hold its stored picture.
    """
    root, folder = _folders(Path(out_dir), analysis)
    provenance = json.loads((folder / "provenance.json").read_bytes())
    if provenance["format_version"] > FORMAT_VERSION:
        raise InputError(f"A later version of pstop wrote {folder}. Upgrade pstop to read it.")
    extension = map_extension(provenance["space"])
    prefix = f"task-{provenance['task']}_space-{provenance['space']}"
    files = sorted((folder / "group").iterdir())
    tables = {
        path.stem: partial(read_result, path)
        for path in files
        if path.suffix == ".tsv" and not path.name.startswith(prefix)
    }
    maps = {
        _map_name(path.name.removeprefix(prefix).removesuffix(extension)): partial(
            _read_map, path, provenance["space"]
        )
        for path in files
        if path.name.startswith(prefix) and path.name.endswith(extension)
    }
    return Results(
        folder / "report.html",
        Shelf("table", tables),
        Shelf("map", maps),
        Shelf("figure", _figures(root, folder, provenance)),
        provenance["settings"],
    )


def _folders(given: Path, analysis: str | None) -> tuple[Path, Path]:
    """That of the participants' results, and that of the group's."""
    given = given.expanduser().resolve()
    is_named = given.parent.name == "analyses" and not (given / "dataset_description.json").exists()
    root = given.parents[1] if is_named else given
    folder = root / "analyses" / analysis if analysis else given
    if not ((folder / "provenance.json").is_file() and (folder / "group").is_dir()):
        names = sorted(path.parent.name for path in root.glob("analyses/*/provenance.json"))
        advice = "Give the output folder of a run of the behavior, group or all level."
        if names:
            advice = f"Set analysis to one of: {', '.join(names)}."
        raise InputError(f"{folder} holds no finished group results. {advice}")
    return root, folder


def _map_name(rest: str) -> str:
    """From what follows the task and space in a file's name."""
    if not (match := _GROUP_MAP.fullmatch(rest)):
        return rest.removeprefix("_")
    contrast, term, kind = match.groups()
    kind = "thresholded" if "thresholded" in kind else kind.replace("dseg", "clusters")
    return f"{contrast}:{term}:{kind.removeprefix('stat-').removesuffix('_statmap')}"


def _read_map(path: Path, space_name: str) -> Any:
    space = space_of(path, space_name)
    return space.as_image(space.read_map(path))


def _figures(
    root: Path, folder: Path, provenance: dict[str, Any]
) -> dict[str, Callable[[], "Figure"]]:
    is_current = (
        provenance["format_version"] == FORMAT_VERSION
        and pstop_version() in provenance["versions"]["pstop"]
    )

    @cache
    def redrawn() -> Any:
        from pstop.analyses.report.notebook import ReportFigures  # Matplotlib is slow to import

        return ReportFigures(root, folder, provenance if is_current else None)

    def draw(name: str) -> "Figure":
        figure: Figure = redrawn().draw(name)
        return figure

    names = sorted(path.stem for path in folder.glob("figures/*.png"))
    return {name: partial(draw, name) for name in names}
