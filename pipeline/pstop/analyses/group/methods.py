"""The methods paragraph for the voxelwise tests that really ran."""

from collections.abc import Sequence

from pstop.analyses.group.settings import GroupSettings
from pstop.analyses.group.summary import TermSummary
from pstop.spaces.base import Space

_AAL3 = (
    "Rolls ET, Huang CC, Lin CP, Feng J, Joliot M (2020). Automated anatomical labelling atlas 3. "
    "NeuroImage 206, 116189. doi:10.1016/j.neuroimage.2019.116189"
)
_TOUCHING = {"faces": "faces", "edges": "faces or edges", "corners": "faces, edges or corners"}


def describe_group_tests(
    settings: GroupSettings, tests: Sequence[TermSummary], levels: Sequence[str], space: Space
) -> tuple[str, tuple[str, ...]]:
    """The paragraph, and what it cites."""
    if not tests:
        return "No voxelwise group test could be run.", ()
    has_labels = space.label_source == "AAL3"
    sentences = [
        _sessions(settings),
        _model(settings, levels),
        _blocks(settings, tests) or _variances(settings, levels),
        f"A voxel was tested if at least {settings.min_coverage:.0%} of participants"
        f"{', and half of each group,' if levels else ''} had data there, using only those "
        f"participants{f', within the mask {settings.mask_name}' if settings.mask else ''}.",
        _correction(settings, tests),
        _draws(settings, tests),
        _skew(tests),
        _study_wide(settings, tests),
        "Peaks were labelled with the AAL3 atlas (Rolls et al., 2020)." if has_labels else "",
    ]
    text = " ".join(filter(None, sentences))
    text = text.replace("voxel", space.element).replace("Voxel", space.element.capitalize())
    text = " ".join(filter(None, [text, space.geometry_note()]))
    return text, (_AAL3,) if has_labels else ()


def _sessions(settings: GroupSettings) -> str:
    if isinstance(settings.sessions, tuple):
        return "Each participant's map was session {} minus session {}.".format(*settings.sessions)
    return "Each participant's sessions were averaged." if settings.sessions else ""


def _model(settings: GroupSettings, levels: Sequence[str]) -> str:
    means = f"one mean for each group ({', '.join(levels)})" if levels else "a mean"
    covariates = ", ".join(settings.covariates)
    adjusted = f" and centred covariates ({covariates})" if covariates else ""
    weighted = (
        " Participants were weighted by the inverse of their first-level variance plus a "
        "between-participant variance estimated at each voxel by REML, without the tested term."
    )
    model = f"Each contrast entered a voxelwise linear model with {means}{adjusted}."
    if settings.interactions:
        model += f" Each group had its own slope of {', '.join(settings.interactions)}, centred."
    return model + (weighted if settings.weighting == "precision" else "")


def _blocks(settings: GroupSettings, tests: Sequence[TermSummary]) -> str:
    if not (n_blocks := max(test.n_blocks or 0 for test in tests)):
        return ""
    return (
        f"Participants formed {n_blocks:,} blocks by {settings.blocks}. Tests of one column took "
        "cluster-robust standard errors, corrected for leverage, with Bell-McCaffrey degrees of "
        "freedom; others took Hotelling's test of the blocks' scores. Draws flipped the signs of "
        "whole blocks' scores."
    )


def _skew(tests: Sequence[TermSummary]) -> str:
    skewed = ", ".join(f"{test.contrast}:{test.term}" for test in tests if test.skew)
    sentence = (
        f"Residuals were skewed for {skewed}, so t was reduced by a log transformation on the "
        "side that skew inflates, with one skewness pooled over voxels."
    )
    return sentence if skewed else ""


def _study_wide(settings: GroupSettings, tests: Sequence[TermSummary]) -> str:
    own = "Each contrast and term was corrected on its own."
    if not (primary := [f"{test.contrast}:{test.term}" for test in tests if test.is_primary]):
        return own
    how = (
        "by multiplying each corrected p-value by their number"
        if settings.correction == "fdr"
        else "from the smallest p-value in each of the draws, which they shared (Westfall-Young)"
    )
    chosen = "primary tests" if settings.primary else "tests that are primary by default"
    return (
        f"{own} The {chosen} ({', '.join(primary)}), in maps and any regions of interest, were "
        f"then corrected together, {how}. All other tests were exploratory."
    )


def _variances(settings: GroupSettings, levels: Sequence[str]) -> str:
    if not levels:
        return ""
    if settings.variances == "equal":
        return "The groups shared one variance."
    return "Each group had its own variance, with Welch-type degrees of freedom."


def _correction(settings: GroupSettings, tests: Sequence[TermSummary]) -> str:
    level = f"a family-wise error rate of {settings.fwe:g}"
    touching = f"touching by {_TOUCHING[settings.connectivity]}, with opposite signs apart"
    forming = f"Voxels with p < {settings.voxel_p:g} (two-sided) formed clusters, {touching}."
    beside = "Permutation p-values for cluster size are given alongside."
    widths = sorted(test.smoothness_fwhm or 0 for test in tests)
    width = " to ".join(dict.fromkeys(f"{value:.1f}" for value in (widths[0], widths[-1])))
    source = "given" if settings.smoothness else "Gaussian plus exponential, fitted to residuals"
    return {
        "cluster_size": f"{forming} Their size was tested at {level}.",
        "cluster_mass": f"{forming} Their mass, the sum of |z|, was tested at {level}.",
        "tfce": "The z maps underwent threshold-free cluster enhancement (E = 0.5, H = 2, voxels "
        f"{touching}), tested two-sided at {level}.",
        "voxel_fwe": f"Voxels were tested two-sided against the largest |z|, at {level}.",
        "fdr": "Two-sided parametric p-values were thresholded at a false discovery rate of "
        f"{settings.fwe:g} (Benjamini-Hochberg).",
        "monte_carlo": f"{forming} Their size was tested at a nominal {level[2:]} against "
        f"{settings.permutations:,} simulated Gaussian fields (autocorrelation {source}; "
        f"equivalent FWHM {width} mm). {beside}",
        "fixed_volume": f"{forming} Clusters of at least {settings.min_cluster_ul or 0:g} µl were "
        f"kept, a rule that does not itself control the error rate. {beside}",
    }[settings.correction]


def _draws(settings: GroupSettings, tests: Sequence[TermSummary]) -> str:
    kinds = {
        "signs": "sign flips",
        "labels": "permutations (at voxels that everyone had)",
        "both": "sign flips (and permutations too, the larger p-value being kept)",
    }
    terms: dict[str, dict[str, None]] = {}
    for test in tests:
        if test.resampling:
            count = "all possible" if test.exhaustive else f"{test.draws:,} random"
            terms.setdefault(f"{count} {kinds[test.resampling]}", {})[test.term] = None
    parts = [
        kind + (f" for {', '.join(names)}" if len(terms) > 1 else "")
        for kind, names in terms.items()
    ]
    sentence = (
        "Null distributions came from the residuals of the model without the tested term "
        f"(Freedman-Lane), by {' and '.join(parts)}, with seed {settings.seed}."
    )
    return sentence if parts else ""
