"""The style of figures, and their encoding for the page and for a journal."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontEntry, fontManager
from numpy.typing import NDArray
from PIL import Image

from pstop.report.blocks import PALETTE
from pstop.report.groups import group_style as group_style

DPI = 300
PAGE_WIDTH = 7.2  # inches: two columns of a journal
_SCREEN_DPI = 125
_STYLE = {
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # or each draw measures every tick label, to find the title a place
    "font.family": ["DejaVu Latin", "DejaVu Sans"],
    "font.size": 8,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "text.parse_math": False,  # a group's name may hold $
}
# Embedding the whole of DejaVu Sans takes as long as drawing, so it serves other scripts only.
# fonts/ holds the output of: pyftsubset FILE --unicodes=20-ff,2026,2212,2264-2265 --legacy-kern
#   --drop-tables+=FFTM,GDEF,GPOS,GSUB,MATH --name-IDs='*'
_FONTS = Path(__file__).with_name("fonts")
fontManager.ttflist += [
    FontEntry(str(_FONTS / file), name="DejaVu Latin", weight=weight, size="scalable")
    for weight, file in (("normal", "DejaVuSans.ttf"), ("bold", "DejaVuSans-Bold.ttf"))
]


@dataclass(frozen=True)
class Picture:
    """An image that is embedded in a page, with its size there in CSS pixels."""

    uri: str
    width: int
    height: int


@contextmanager
def figure_style() -> Iterator[None]:
    """Figures are both built and encoded inside this. It ignores the user's matplotlibrc."""
    defaults = {key: value for key, value in mpl.rcParamsDefault.items() if key != "backend"}
    style: Any = defaults | _STYLE
    with mpl.rc_context(style):
        yield


def encode_figure(figure: Figure) -> tuple[Picture, dict[str, bytes]]:
    """The picture for the page, and the content of a file for each extension."""
    figure.set_dpi(DPI)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()  # type: ignore[no-untyped-call]
    pixels = np.asarray(canvas.buffer_rgba())  # type: ignore[no-untyped-call]
    image = Image.fromarray(pixels).convert("RGB")
    png, pdf = BytesIO(), BytesIO()
    image.save(png, "png", dpi=(DPI, DPI), compress_level=3)
    figure.set_layout_engine(None)  # the layout is settled; this saves a second one
    figure.savefig(pdf, format="pdf", dpi=DPI, metadata={"CreationDate": None})
    width, height = (round(inches * _SCREEN_DPI) for inches in figure.get_size_inches())
    files = {"png": png.getvalue(), "pdf": pdf.getvalue()}
    return Picture(_data_uri("png", files["png"]), width, height), files


def encode_pixels(pixels: NDArray[np.uint8]) -> Picture:
    """A grey or RGB array, as it is."""
    webp = BytesIO()  # under half a PNG's size
    Image.fromarray(pixels).save(webp, "webp", lossless=True, method=1, quality=10)
    return Picture(_data_uri("webp", webp.getvalue()), pixels.shape[1], pixels.shape[0])


def draw_dots(axes: Axes, x: NDArray[Any], y: NDArray[Any], place: int, n_people: int) -> None:
    """A mark for each participant; smaller and fainter the more there are."""
    size, alpha = (3, 0.6) if n_people <= 150 else (1.5, 0.35)
    axes.plot(x, y, linestyle="", ms=size, alpha=alpha, mew=0, **group_style(place))


def spread(count: int, width: float) -> NDArray[np.float64]:
    """Sideways offsets that keep dots apart, the same on every run."""
    golden = (5**0.5 - 1) / 2
    return np.asarray(((np.arange(count) * golden + 0.5) % 1 - 0.5) * width)


def _data_uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
