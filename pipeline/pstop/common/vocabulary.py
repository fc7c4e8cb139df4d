"""The names of outcomes and contrasts, as settings and outputs spell them."""

import re

GO_OUTCOMES = ("go", "go_error", "go_omission", "go_other")
STOP_OUTCOMES = ("stop_success", "stop_error", "stop_other")
OUTCOMES = GO_OUTCOMES + STOP_OUTCOMES

MAX_GROUPS = 50

CONTRASTS = (
    "go", "stopSuccess", "stopError", "stopMinusGo", "errorMinusSuccess",
    "goPstop", "stopSuccessPstop", "stopErrorPstop",
    "pstop", "pstopStopMinusGo", "pstopErrorMinusSuccess", "spe", "upe",
)  # fmt: skip
GROUP_CONTRASTS = (
    "stopMinusGo", "errorMinusSuccess",
    "pstop", "pstopStopMinusGo", "pstopErrorMinusSuccess", "spe", "upe",
)  # fmt: skip


def as_label(name: str) -> str:
    """A name in the letters and digits that a BIDS file name allows.

    >>> as_label("expected_ssd")
    'expectedSsd'
    """
    words: list[str] = re.findall(r"[A-Za-z0-9]+", name)
    first, *rest = words or [""]
    return first + "".join(word[0].upper() + word[1:] for word in rest)
