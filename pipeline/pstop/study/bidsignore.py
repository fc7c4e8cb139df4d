"""The outputs that BIDS has no name for, which a validator should pass over."""

from pathlib import Path

# The validator does not honour a pattern that ends in a slash. BIDS has a name for none of a
# participant's tables, so they go by their type, and new ones need no entry. Masks are validated.
_NOT_BIDS = (
    "/analyses", "/export", "/figures", "/group", "/provenance.json", "log", "*.html",
    "/sub-*/**/*.json", "/sub-*/**/*.npy", "/sub-*/**/*.tsv", "*_statmap.*", "*.dscalar.nii",
    "*_midthickness.gii",
)  # fmt: skip


def completed_bidsignore(path: Path) -> bytes:
    """The file's content, with any of pstop's patterns that it lacks. The user's lines stay."""
    lines = path.read_bytes().splitlines() if path.exists() else []
    lines += [pattern for pattern in map(str.encode, _NOT_BIDS) if pattern not in lines]
    return b"".join(line + b"\n" for line in lines)
