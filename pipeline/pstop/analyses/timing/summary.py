"""What the timing step tells the report."""

from pstop.study.summaries import Summary


class Stray(Summary):
    """A visit, or one of its runs, whose response comes at another time than the others'."""

    visit: str
    run: str | None
    offset: float


class TimingSummary(Summary):
    """Without a curve, the fits were too few or too old to give one."""

    n_fits: int = 0
    curve: tuple[float, ...] = ()  # the mean squared t at each of OFFSETS
    offset: float | None = None  # seconds to add to the onsets; None without a clear peak
    strays: tuple[Stray, ...] = ()
    is_overruled: bool = False  # the peak is far, but the response to all trials comes on time
