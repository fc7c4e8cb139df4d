"""Files that must be there."""

from pathlib import Path

from pstop.errors import InputError


def require_content(path: Path) -> None:
    """Refuse a file that is absent, or that is a link to content that was not downloaded."""
    if path.is_file():
        return
    if path.is_symlink():
        raise InputError(
            f"{path} is a link whose content is missing. In a DataLad dataset, "
            "download it with `datalad get` and this path."
        )
    raise InputError(f"{path} is not a file. Check the path.")
