"""Family-wise error over null studies. `-m slow -s` prints the table in docs/validation.md."""

import numpy as np
import pytest

from pstop.analyses.group.maths.inference import Search, infer
from pstop.analyses.group.settings import GroupSettings
from tests.analyses.group.helpers import WORKERS, Scenario, all_voxels

SIGNS = {"resampling": "signs"}
MAIN = {
    "long-tailed correlation": Scenario((20, 20), long_tail=0.4),
    "34 against 62, SD doubled": Scenario((34, 62), sds=(2, 1)),
    "confounded covariate": Scenario((20, 20), confounded=True),
    "three groups": Scenario((12, 18, 24), sds=(1.5, 1, 1)),
    "one sample": Scenario((20,), term="mean"),
}
FURTHER = {
    "missing voxels": Scenario((15, 25), missing=True),
    "precision weights": Scenario((12, 20), weighted=True, settings={"weighting": "precision"}),
    "smoother small group": Scenario((17, 31), smoother_first_group=True),
    "skewed, 34 against 62": Scenario((34, 62), skew=0.3),
    "cluster mass": Scenario((12, 24), sds=(2, 1), settings=SIGNS | {"correction": "cluster_mass"}),
    "voxelwise": Scenario((12, 24), sds=(2, 1), settings=SIGNS | {"correction": "voxel_fwe"}),
    "TFCE": Scenario(
        (12, 24), sds=(2, 1), settings=SIGNS | {"correction": "tfce"}, shape=(12, 12, 12)
    ),
}


@pytest.mark.parametrize("name", MAIN)
def test_few_null_studies_have_a_cluster(name):
    scenario = Scenario(**vars(MAIN[name]) | {"shape": (12, 12, 12)})
    # At a true rate of .05, more than 11 of 100 has a probability of .004.
    assert scenario.rejection_rate(100, draws=39) <= 0.11
    assert scenario.rejection_rate(5, effect=3, draws=39) == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", MAIN)
def test_error_rate_and_power(name):
    rate = MAIN[name].rejection_rate(1000)
    power = MAIN[name].rejection_rate(100, effect=1, seed=1)
    print(f"\n{name}: FWE {rate:.3f}, power {power:.2f}")
    assert 0.03 <= rate <= 0.075
    assert power > 0.2


@pytest.mark.slow
@pytest.mark.parametrize("name", FURTHER)
def test_error_rate_of_further_cases(name):
    rate = FURTHER[name].rejection_rate(500, draws=99)
    print(f"\n{name}: FWE {rate:.3f}")
    assert 0.02 <= rate <= 0.08


@pytest.mark.slow
@pytest.mark.parametrize(
    ("study", "resampling", "holds"),
    [
        ({"sizes": (4, 4)}, "labels", True),
        ({"sizes": (7, 7)}, "labels", True),
        ({"sizes": (4, 10), "sds": (2, 1)}, "signs", True),
        ({"sizes": (4, 10), "sds": (2, 1)}, "labels", False),
        ({"sizes": (10, 40), "sds": (2, 1)}, "signs", True),
        ({"sizes": (10, 40), "skew": 0.3}, "signs", False),
        ({"sizes": (10, 40), "skew": 0.3}, "labels", True),
        ({"sizes": (4, 10), "sds": (2, 1)}, "auto", True),
        ({"sizes": (10, 40), "sds": (2, 1)}, "auto", True),
        ({"sizes": (10, 40), "skew": 0.3}, "auto", True),
    ],
    ids=str,
)
def test_where_each_scheme_holds_its_level(study, resampling, holds):
    scenario = Scenario(**study, settings={"resampling": resampling}, shape=(16, 16, 16))
    rate = scenario.rejection_rate(500, draws=99)
    print(f"\n{study}, {resampling}: FWE {rate:.3f}")
    assert (rate <= 0.075) == holds


def test_lopsided_groups_must_pass_both_kinds_of_draw():
    sample = Scenario((6, 20), skew=0.3, shape=(10, 10, 10))._sample(np.random.default_rng(0), 0)

    def null(resampling):
        settings = GroupSettings(permutations=99, voxel_p=0.01, resampling=resampling)
        search = Search(all_voxels((10, 10, 10)), settings)
        return np.sort(infer(sample, sample.design.term("group"), search, WORKERS).null)

    assert (null("signs") != null("labels")).any()
    np.testing.assert_array_equal(null("auto"), np.maximum(null("signs"), null("labels")))
