"""The methods text of the ROI step, and the works that it cites."""

from collections.abc import Iterator, Sequence

from pstop.report.references import ARON_2007, HARLE_2015, HARLE_2016, IDE_2013, ROLLS_2020
from pstop.report.text import counted
from pstop.spaces.base import Roi, Space

_MAX_LISTED = 20
# Each work, under the words that cite it in a region's definition.
_CITED = {
    "AAL3": ROLLS_2020,
    "Aron et al. (2007)": ARON_2007,
    "Harlé et al. (2015)": HARLE_2015,
    "Harlé et al. (2016)": HARLE_2016,
    "Ide et al. (2013)": IDE_2013,
}


def describe_rois(
    regions: Sequence[Roi], space: Space, *, has_courses: bool
) -> tuple[str, tuple[str, ...]]:
    """The paragraph and its references."""
    if not regions:
        return "", ()
    sentences = [*_sources(regions, space), *_tests(space, has_courses=has_courses)]
    text = " ".join(sentences)
    return text, tuple(reference for words, reference in _CITED.items() if words in text)


def _sources(regions: Sequence[Roi], space: Space) -> Iterator[str]:
    if not space.is_continuous:
        return
    if own := [region for region in regions if region.is_independent]:
        listed = "; ".join(f"{region.name}, {region.definition}" for region in own[:_MAX_LISTED])
        if len(own) > _MAX_LISTED:
            listed += f"; and {len(own) - _MAX_LISTED:,} more, listed in group/rois_summary.json"
        yield f"The analysis had {counted(len(own), 'ROI')}: {listed}."
        if "AAL3" in listed:
            yield "AAL3 is the atlas of Rolls et al. (2020)."
        if "grey matter" in listed:
            yield "Grey matter was where the ICBM 2009a template gives it a probability over 0.6."
    yield (
        "Effects were averaged over the part of each region that a participant's mask covered. "
        "A participant with under half of a region's median coverage was left out of its tests. "
        "Clusters found in these data were described and not tested."
    )


def _tests(space: Space, *, has_courses: bool) -> Iterator[str]:
    yield (
        "Regions were tested on the weights of the canonical response, with the design and "
        f"statistic of the {space.element}wise tests, unweighted, with parametric two-sided "
        "p-values and Holm's correction across the independent regions. "
        "Where the regions' residuals were clearly skewed, a mean's p-value allowed for it by "
        "transforming t. Each finding was tested again with mean go RT as a covariate, with "
        "mean framewise displacement, and without its most influential participant. Correlations "
        "with behaviour were Pearson's, with group and covariates partialled out."
    )
    if has_courses:
        yield (
            "Peak responses were read from each group's mean time course, a spline fitted to each "
            "trial type. Each slope was compared with the largest that a battery of simulated "
            "responses without learning left in these participants' designs, scaled to the "
            "region's own peaks."
        )
    beyond = ", each slope beyond that bound" if has_courses else ""
    yield (
        "An effect was called a prediction error only where its signature held in a group"
        f"{beyond}: for UPE, a P(stop) slope that is positive on go and negative on stop trials; "
        "for SPE, two negative slopes and a larger response to stop than to go trials. In regions, "
        "the largest p-value of these parts was corrected across regions and groups."
    )
    if space.is_continuous:
        yield (
            "Signature maps were the overlap of the parts' maps, each corrected by permutation, "
            "with the error rate shared among the groups, and between maps and regions."
        )
