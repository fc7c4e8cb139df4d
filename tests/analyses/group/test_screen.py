"""The rounded screen against exact sums, and screened draws against unscreened ones."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from pstop.analyses.group.maths.blocks import score_blocks
from pstop.analyses.group.maths.design import build_design
from pstop.analyses.group.maths.draws import BlockDraws, SignDraws
from pstop.analyses.group.maths.projection import project
from pstop.analyses.group.maths.screen import Batch, Bound, Screen, SignedSums
from pstop.analyses.group.maths.statistic import height_of

seeds = st.integers(0, 2**32 - 1)
quick = settings(max_examples=25, deadline=None, derandomize=True)


@quick
@given(seeds, st.sampled_from([2, 7, 64, 65, 96, 3001]), st.integers(1, 6), st.integers(1, 140))
def test_rounding_loses_no_place_that_only_just_reaches_the_bound(seed, n_people, n_sums, n_voxels):
    rng = np.random.default_rng(seed)
    signs = rng.choice(np.float32([-1, 1]), (20, n_people))
    signs[0], signs[1] = 1, -1  # with values of one sign, the largest sums that int16 must hold
    firsts = rng.integers(n_people, size=n_sums).tolist()
    values = [rng.standard_t(2, (n_voxels, n_people - first)) for first in firsts]
    values[0] = np.abs(values[0])
    directions, costs = rng.normal(size=(2, n_sums, n_voxels)), rng.random((n_sums, n_voxels))
    exact = np.array([signs[:, f:] @ part.T for f, part in zip(firsts, values, strict=True)])
    forms = (np.einsum("jkv,kdv->jdv", directions, exact) ** 2).sum(axis=0)
    forms += np.einsum("kv,kdv->dv", costs, exact**2)
    limits = forms[rng.integers(20, size=n_voxels), np.arange(n_voxels)]
    bound = Bound(directions, costs, limits[None] * (1 - 1e-5))
    places = Screen([part.astype("f4") for part in values], firsts, bound).candidates(Batch(signs))
    passes = np.zeros(forms.shape, bool)
    passes[places] = True
    assert passes[forms >= limits].all()
    assert passes.mean() <= (forms >= limits).mean() + 0.3
    scale = max(np.abs(part).sum(axis=1).max() for part in values)
    found = SignedSums(values, firsts).at(signs, places)
    np.testing.assert_allclose(found, exact[:, *places], atol=1e-6 * scale)


@quick
@given(
    seeds,
    st.sampled_from([14, 96, 700]),
    st.sampled_from([("a", "b"), ("a", "b", "c")]),
    st.sampled_from(["mean", "group", "age"]),
    st.booleans(),
    st.sampled_from([0.001, 0.05, 0.6]),
)
def test_screened_draws_have_the_hits_of_unscreened_ones(seed, n, levels, name, has_blocks, p):
    rng = np.random.default_rng(seed)
    people = pd.DataFrame({"participant_id": [f"sub-{i:03}" for i in range(n)]})
    people = people.assign(group=np.resize([*levels, "a"], n), age=rng.lognormal(size=n))
    families = pd.Series(rng.integers(2 * n, size=n).astype(str), people["participant_id"])
    design = build_design(people, levels, ["age"], blocks=families if has_blocks else None)
    values = rng.standard_t(3, (150, n)) * rng.lognormal(0, 0.5, n)
    values[100:][rng.random((50, n)) < 0.05], values[7] = np.nan, 0
    batch = Batch(rng.choice(np.float32([-1, 1]), (100, len(design.units))))

    def heights(p):
        if has_blocks:
            draws = BlockDraws(score_blocks(values, design, design.term(name)), p)
        else:
            draws = SignDraws(project(values, design, design.term(name)), design, p)
        hits, result = draws.hits(batch), np.zeros((100, 150))
        result[hits.draws, hits.voxels] = hits.heights
        return result

    everything = heights(1)
    is_clear = np.abs(np.abs(everything) - height_of(p)) > 1e-3
    expected = np.where(np.abs(everything) > height_of(p), everything, 0)
    np.testing.assert_allclose(heights(p)[is_clear], expected[is_clear], rtol=1e-3, atol=1e-3)
