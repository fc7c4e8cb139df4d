"""A digest of the source code that a stage can reach."""

import hashlib
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import pstop.steps

_LIBRARY = Path(pstop.steps.__file__).parents[1]
_IMPORT = re.compile(rb"^ *(?:from|import) (pstop[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)
_ALL_SETTINGS = "pstop.config.settings"  # imports every table, whether or not a stage uses it


@cache
def code_digest(module: str) -> str:
    digest = hashlib.sha256()
    for path in source_files(module):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def source_files(module: str) -> list[Path]:
    """The module, all of pstop that it imports, and the templates and data that lie beside them."""
    seen, waiting = set(), [module]
    while waiting:
        name = waiting.pop()
        if name not in seen:
            seen.add(name)
            waiting += _imports(name)
    sources = {path for name in seen if (path := _source(name))}
    return sorted(sources.union(*map(_data_files, {path.parent for path in sources})))


@cache
def _source(module: str) -> Path | None:
    path = _LIBRARY.joinpath(*module.split(".")[1:])
    return next((p for p in (path.with_suffix(".py"), path / "__init__.py") if p.is_file()), None)


@cache
def _imports(module: str) -> list[str]:
    """Found without parsing or importing, either of which would slow a rerun with nothing to do."""
    path = _source(module)
    if path is None or module == _ALL_SETTINGS:
        return []
    found = []
    for origin, names in _IMPORT.findall(path.read_bytes()):
        found.append(package := origin.decode())
        source = _source(package)
        if source is None or source.name == "__init__.py":
            found += [f"{package}.{name}" for name in re.findall(r"\w+", names.decode())]
    return found


def _data_files(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name.startswith((".", "__")) or path.suffix == ".py":
            continue
        if path.is_file():
            yield path
        elif not (path / "__init__.py").exists():
            yield from _data_files(path)
