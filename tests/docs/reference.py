"""`python -m tests.docs.reference` rewrites the list that ends docs/python.md."""

import inspect
from pathlib import Path

from pstop import api

PAGE = Path(__file__).parents[2] / "docs" / "python.md"
HEADING = "\n## Reference\n"


def entry(name):
    summary = inspect.getdoc(getattr(api, name)).splitlines()[0]
    return f"- `{name}`: {summary}\n"


def page_with_reference():
    by_hand = PAGE.read_text().partition(HEADING)[0]
    return f"{by_hand}{HEADING}\n{''.join(map(entry, api.__all__))}"


if __name__ == "__main__":
    PAGE.write_text(page_with_reference())
