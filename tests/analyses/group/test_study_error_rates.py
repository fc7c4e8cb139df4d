"""Errors over whole null studies, under skew and in families. `-m slow -s` prints the rates."""

from dataclasses import replace

import numpy as np
import pytest

from pstop.analyses.group.maths.estimates import estimate_term
from pstop.analyses.group.maths.inference import Search, infer, region_nulls
from pstop.analyses.group.maths.sample import Sample
from pstop.analyses.group.maths.skew import pooled_skew
from pstop.analyses.group.maths.study_wide import StudyNull
from pstop.analyses.group.settings import GroupSettings
from tests.analyses.group.helpers import (
    WORKERS,
    Scenario,
    all_voxels,
    ball,
    design_of,
    people_table,
    smooth_noise,
)
from tests.analyses.group.test_blocks import design_for, families, related_noise

SHAPE = (12, 12, 12)
TARGET = ball(SHAPE, 3).ravel()
ROIS = np.stack([np.roll(ball(SHAPE, 2), step, (0, 1)).ravel() for step in (0, 3, 6, 9)])


def one_study(seed, sizes, effect=0.0):
    """Four contrasts, of which two are near twins and one lacks three people.

    Returns whether anything passes its own correction, and whether it passes the study's. With an
    effect, only the group map of the first contrast counts.
    """
    rng = np.random.default_rng(seed)
    people = people_table(sizes, rng)
    maps = smooth_noise(rng, 4 * len(people), SHAPE).reshape(4, len(people), -1)
    maps[1] = 0.95 * maps[0] + 0.31 * maps[1]
    maps[:2, : sizes[0]] += effect * TARGET
    settings = GroupSettings(permutations=99, seed=seed)
    search, whole, tests = Search(all_voxels(SHAPE), settings), design_of(people), []
    for number, values in enumerate(maps):
        kept = people.drop([0, 5, len(people) - 1]) if number == 3 else people
        design, values = replace(design_of(kept), roster=whole.units), values[kept.index].T
        for term in design.terms[::-1]:
            found = infer(Sample(design, values), term, search, WORKERS)
            tests.append((found.scores * (TARGET if effect else 1), found.nulls, found.corrected_p))
            means = ROIS @ values.astype(float)
            own = len(ROIS) * estimate_term(means, design, term)["p"]
            tests.append((*region_nulls(means, design, term, settings, WORKERS), own))
    study = StudyNull([nulls for _, nulls, _ in tests])
    p = [
        (own[scores.argmax()], study.p_values(nulls, scores.max(keepdims=True))[0])
        for scores, nulls, own in tests[: 1 if effect else None]
    ]
    return np.maximum.accumulate(p, axis=1).min(axis=0) <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize(("sizes", "n_studies"), [((20, 20), 1500), ((10, 30), 500)], ids=str)
def test_p_study_holds_its_level(sizes, n_studies):
    each, study = np.mean([one_study(seed, sizes) for seed in range(n_studies)], axis=0)
    power = np.mean([one_study(seed, sizes, effect=1) for seed in range(100)], axis=0)
    print(f"\n{sizes}: {each:.3f} with each test's own correction, {study:.3f}; power {power}")
    assert each > 0.25
    assert 0.02 <= study <= 0.075


@pytest.mark.slow
@pytest.mark.parametrize(
    ("levels", "term", "within"),
    [("ab", "mean", 0), ("ab", "group", 0), ("ab", "group", 0.5), ("ab", "group", 1),
     ("abc", "group", 0.5)],
)  # fmt: skip
def test_families_hold_their_level(levels, term, within):
    rng, shape, hits = np.random.default_rng(0), (14, 14, 14), []
    for study in range(500):
        people = families(rng, rng.integers(1, 5, 45), levels, within)
        maps = related_noise(rng, people, lambda n: smooth_noise(rng, n, shape).reshape(n, -1))
        design, order = design_for(people, ["age", "site"])
        search = Search(all_voxels(shape), GroupSettings(permutations=99, seed=study))
        hits.append([
            infer(Sample(each, maps[order].T), design.term(term), search, WORKERS).survives.any()
            for each in (design, replace(design, families=None))
        ])  # fmt: skip
    blocked, ignored = np.mean(hits, axis=0)
    print(f"\n{levels} {term} {within}: {blocked:.3f} with blocks, {ignored:.3f} without")
    assert 0.02 <= blocked <= 0.075


@pytest.mark.slow
@pytest.mark.parametrize("skew", [0.12, 0.3, 0.55])
def test_a_skewed_mean_holds_its_level(skew):
    scenario = Scenario((20,), term="mean", skew=skew, shape=(16, 16, 16))
    rate = scenario.rejection_rate(500, draws=99)
    power = [scenario.rejection_rate(60, effect=size, draws=99) for size in (0.7, -0.7)]
    print(f"\nlog-normal {skew}: FWE {rate:.3f}; power with and against the skew {power}")
    assert rate <= 0.07
    assert min(power) > 0.6


def test_skewed_regions_get_no_more_than_their_share_and_symmetric_ones_keep_their_p():
    rng = np.random.default_rng(0)
    design = design_of(people_table((20,), rng))
    noise, term = rng.normal(size=(40_000, 20)), design.terms[0]
    assert pooled_skew(noise[:512], design, term) == 0
    values = np.exp(0.55 * noise) - np.exp(0.55**2 / 2)
    plain = estimate_term(values, design, term)["p"]
    allowed = estimate_term(values, design, term, skew=pooled_skew(values[:512], design, term))["p"]
    assert (allowed >= plain).all()
    assert (plain < 0.01).mean() > 0.02
    assert (allowed < 0.01).mean() < 0.01
    against = values[:512] - 1.5 * values.std()
    found = estimate_term(against, design, term, skew=pooled_skew(against, design, term))["p"]
    assert np.median(found) < 0.001  # a large effect still passes the default voxel_p
