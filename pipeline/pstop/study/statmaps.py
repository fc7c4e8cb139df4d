"""A participant's maps, which lie in a file each or, if the fit was compact, in stacks."""

from collections.abc import Iterator, Sequence

from pstop.spaces.base import Map, Space
from pstop.study.outputs import VisitOutputs
from pstop.study.summaries import FitSummary


def read_statmaps(
    outputs: VisitOutputs, fit: FitSummary, space: Space, contrasts: Sequence[str], stat: str
) -> Iterator[Map]:
    """The "effect", "variance" or "z" map of some of the fit's contrasts."""
    if fit.is_compact and contrasts:
        places = [fit.contrasts.index(contrast) for contrast in contrasts]
        return iter(space.read_stack(outputs.stack(stat), places))
    return (space.read_map(outputs.statmap(contrast, stat)) for contrast in contrasts)
