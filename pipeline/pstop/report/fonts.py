"""A small font for figures.

matplotlib cuts its font down anew for each PDF, and with the whole of DejaVu Sans that takes as
long as all the drawing. The Latin part is cut out once; other scripts fall back on the full font.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from fontTools.subset import Options, Subsetter
from fontTools.ttLib import TTFont
from matplotlib import get_data_path
from matplotlib.font_manager import FontEntry, fontManager

_FILES = {"normal": "DejaVuSans.ttf", "bold": "DejaVuSans-Bold.ttf"}
_CHARACTERS = (*range(0x20, 0x100), *map(ord, "\N{MINUS SIGN}…≤≥"))
_UNUSED_TABLES = ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]


@contextmanager
def font_families() -> Iterator[list[str]]:
    """The value for `font.family`, valid until the block ends."""
    name = uuid4().hex  # matplotlib remembers each family's file, which will be gone
    with TemporaryDirectory() as folder:
        entries = [
            FontEntry(_cut_font(file, Path(folder)), name=name, weight=weight, size="scalable")
            for weight, file in _FILES.items()
        ]
        fontManager.ttflist.extend(entries)
        try:
            yield [name, "DejaVu Sans"]
        finally:
            for entry in entries:
                fontManager.ttflist.remove(entry)


def _cut_font(file: str, folder: Path) -> str:
    subsetter = Subsetter(Options(drop_tables=_UNUSED_TABLES, legacy_kern=True, name_IDs=["*"]))
    subsetter.populate(unicodes=_CHARACTERS)
    with TTFont(Path(get_data_path(), "fonts", "ttf", file), recalcTimestamp=False) as font:
        subsetter.subset(font)
        font.save(folder / file)
    return str(folder / file)
