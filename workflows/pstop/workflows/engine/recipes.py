"""What a lab's own Nipype nodes did to a step's input, in a form that is the same for everyone."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pstop.study.study import Visit
from pstop.workflows.engine.fingerprint import digest


def recipe(folder: Path, visit: Visit) -> str:
    """For each node that feeds the one in `folder`, its interface and a digest of its settings."""
    return ", ".join(_describe(node, visit) for node in _earlier(_load(folder)))


def _earlier(node: Any) -> Iterator[Any]:
    results = sorted(node.input_source.items()) if node else []
    for folder in dict.fromkeys(Path(result).parent for _, (result, _) in results):
        source = _load(folder)
        if source and not type(source.interface).__module__.startswith("pstop."):
            yield from _earlier(source)
            yield source


def _load(folder: Path) -> Any:
    """Nipype saves each node in its folder before it runs it."""
    from nipype.utils.filemanip import loadpkl  # the interfaces have turned telemetry off by now

    return loadpkl(path) if (path := folder / "_node.pklz").exists() else None


def _describe(node: Any, visit: Visit) -> str:
    """Inputs that are connected, or that name files or the participant, differ between people."""
    stated = {
        name: repr(value)
        for name, value in sorted(node.inputs.get_traitsfree().items())
        if name not in (*node.input_source, "environ", "num_threads")
        if not _is_personal(value, visit)
    }
    return f"{type(node.interface).__name__} {digest(stated)[:6]}"


def _is_personal(value: object, visit: Visit) -> bool:
    if isinstance(value, list | tuple):
        return any(_is_personal(item, visit) for item in value)
    if not isinstance(value, str | Path):
        return False
    text = str(value)
    is_label = text in (visit.participant, visit.session, f"ses-{visit.session}")
    return is_label or visit.participant_id in text or Path(text).is_absolute()
