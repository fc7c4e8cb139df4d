"""How a simulated study marks itself, so that its results are never taken for real ones."""

from pathlib import Path

from pstop.study.provenance import pstop_version

TRUTH = Path("derivatives", "truth")

_GENERATOR = "pstop simulate"


def dataset_description(dataset_type: str) -> dict[str, object]:
    return {
        "Name": "A simulated stop-signal study",
        "BIDSVersion": "1.10.0",
        "DatasetType": dataset_type,
        "GeneratedBy": [{"Name": _GENERATOR, "Version": pstop_version()}],
    }


def is_simulated(*folders: Path | None) -> bool:
    """Whether any of these datasets names the simulator as its maker."""
    paths = (folder / "dataset_description.json" for folder in folders if folder)
    return any(path.is_file() and f'"{_GENERATOR}"'.encode() in path.read_bytes() for path in paths)
