"""A twin who repeats a participant's trials adds nothing, so no error bar may shrink."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from pstop import api
from pstop.analyses.behavior.maths.mixed_fit import BlockFit, MixedData
from pstop.analyses.behavior.maths.mixed_models import _MODELS, _Design, _fit_or_simplify
from tests.analyses.behavior.helpers import simulate


@pytest.fixture(scope="module")
def twins():
    single = simulate(8, runs=1)
    single["kin"] = single["participant_id"]
    return pd.concat([single, single.assign(participant_id=single["participant_id"] + "twin")])


@pytest.mark.parametrize(
    "analyse",
    [
        api.behavior_curves,
        lambda trials, **options: api.fit_learner(trials, **options).profiles,
        api.compare_learners,
    ],
    ids=["curves", "profiles", "rivals"],
)
def test_twins_count_once(twins, analyse):
    found, by_person = analyse(twins, blocks="kin"), analyse(twins)
    n = by_person.get("n_participants", pd.Series(16, by_person.index)).where(lambda n: n > 2)
    assert by_person["se"].notna().mean() > 0.5
    assert_allclose(found["se"], by_person["se"] * np.sqrt((n - 1) / (n / 2 - 1)), atol=1e-12)
    if "p" in found:
        t = found["minus_dbm"] / found["minus_dbm_se"]
        assert_allclose(found["p"], 2 * stats.t.sf(t.abs(), 7))


def null_p_values(rng, n_families, model):
    """For like groups of families of one to three, who share 60% of their effects' variance."""
    family = np.repeat(np.arange(sum(n_families)), rng.integers(1, 4, sum(n_families)))
    shape = len(family), 30 if model.response == "error" else 12
    shared = rng.normal(size=(2, sum(n_families), 1))[:, family]
    level, slope = np.sqrt(0.6) * shared + np.sqrt(0.4) * rng.normal(size=shared.shape)
    p_stop, delay = rng.normal(0.25, 0.05, shape), rng.integers(1, 7, shape) / 10
    ids = np.arange(len(family)).astype(str)
    columns = {
        "participant_id": ids[:, None],
        "group": np.repeat(np.arange(len(n_families)), n_families)[family, None],
        "p_stop": p_stop,
        "ssd": delay,
        "rt": rng.normal(0.5 + 0.08 * level + (0.5 + 0.6 * slope) * (p_stop - 0.25), 0.05),
        "error": rng.logistic(size=shape) < 0.7 * level + (10 + 4 * slope) * (delay - 0.35),
    }
    trials = pd.DataFrame({key: np.broadcast_to(v, shape).ravel() for key, v in columns.items()})
    design = _Design(model, trials, range(len(n_families)), None, pd.Series(family, ids))
    fit, terms = _fit_or_simplify(design)[0], dict(design.tested_terms())
    return [fit.test(terms[name])["p"] for name in ("group", f"{model.slopes[0]}:group")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "n_families", "n_studies"),
    [("go_rt", (22, 23), 500), ("go_rt", (5, 40), 500), ("go_rt", (5,) * 8, 500),
     ("stop_error", (22, 23), 200)],
    ids=str,
)  # fmt: skip
def test_mixed_models_hold_their_level(name, n_families, n_studies):
    rng, model = np.random.default_rng(0), next(each for each in _MODELS if each.name == name)
    p = np.array([null_p_values(rng, n_families, model) for _ in range(n_studies)])
    rates = (p < 0.05).mean(axis=0)
    print(f"\n{name} {n_families}: group and slope by group {rates}")
    assert rates.max() < 0.05 + 2.5 * np.sqrt(0.05 * 0.95 / n_studies)


def test_a_small_group_of_families_leaves_few_degrees_of_freedom():
    pytest.importorskip("glmm")
    rng, people = np.random.default_rng(0), np.arange(90).repeat(8)
    in_small = (people < 10).astype(float)
    y = rng.normal(size=90)[people] + rng.normal(size=len(people))
    within, between = np.ones((len(y), 1)), np.column_stack([np.ones(90), in_small[::8]])
    data = MixedData(y, within, pd.Categorical(people), False, between, np.arange(90) // 2)
    fit = BlockFit(data, ())
    welch = (1 / 5 + 1 / 40) ** 2 / (1 / (5**2 * 4) + 1 / (40**2 * 39))
    assert fit.estimate(np.array([0.0, 1.0]))["df"] == pytest.approx(welch, rel=0.05)
    assert fit.test([1])["df_error"] == pytest.approx(welch, rel=0.05)
