"""Who is included, and how sessions combine."""

import numpy as np
import pandas as pd
import pytest

from pstop.errors import InputError
from pstop.spaces.base import Elements
from pstop.spaces.volume.nifti import Grid
from pstop.study.cohort import list_exclusions, load_cohort, write_exclusions
from pstop.study.summaries import Exclusion
from tests.analyses.group.studies import GRID, Fitted

EVERYWHERE = np.ones(GRID.shape, bool)


@pytest.fixture
def mixed(tmp_path):
    fitted = Fitted(tmp_path)
    rows = {
        "01": ("NA", 20), "1": ("b", 21), "absent": ("b", 22), "named": ("b", 23),
        "noGroup": (None, 24), "noAge": ("b", None), "other": ("c", 25), "moved": ("b", 26),
        "guessed": ("b", 27), "partial": ("b", 28),
    }  # fmt: skip
    table = pd.DataFrame(rows.values(), columns=["diagnosis", "age"]).replace("NA", "a")
    fitted.list_people(table.assign(participant_id=[f"sub-{label}" for label in rows]))
    for label in ("01", "1", "noGroup", "noAge", "other"):
        fitted.add(label, {"upe": 1})
    fitted.add("moved", {}, fit=[Exclusion(reason="Moved")])
    fitted.add("guessed", {}, events=[Exclusion(reason="Guessed")])
    fitted.add("partial", {"go": 1}, fit=[Exclusion(reason="Few trials", contrast="upe")])
    return fitted


MIXED = {
    "group": {"column": "diagnosis", "levels": ["b", "a"], "covariates": ["age"]},
    "exclude": {"participants": ["named"]},
}


def test_every_kind_of_exclusion_is_listed_with_its_reason(mixed):
    write_exclusions(mixed.job(**MIXED), mixed.visits)
    table = mixed.table("exclusions")
    assert list(table) == ["participant_id", "run", "contrast", "reason"]
    expected = {
        "absent": "no data", "guessed": "Guessed", "moved": "Moved", "named": "exclude.part",
        "noAge": "No value of age", "noGroup": "No value of diagnosis", "other": "group.levels",
        "partial": "Few trials",
    }  # fmt: skip
    assert table["participant_id"].tolist() == [f"sub-{label}" for label in expected]
    assert all(
        part in whole for part, whole in zip(expected.values(), table["reason"], strict=True)
    )


def test_motion_excludes_from_imaging_only_and_missing_values_from_neither(mixed):
    imaging = load_cohort(mixed.study(**MIXED), mixed.visits, imaging=True)
    behaviour = load_cohort(mixed.study(**MIXED), mixed.visits, imaging=False)
    assert imaging.levels == ("b", "a")
    assert imaging.ids_with("upe") == ["sub-01", "sub-1", "sub-noAge", "sub-noGroup"]
    assert set(behaviour.members) - set(imaging.members) == {"sub-moved"}
    assert (imaging.participants["mean_fd"] == 0.1).all()


def test_fits_on_disk_are_ignored_without_a_space(mixed):
    mixed.space = None
    write_exclusions(mixed.job(**MIXED), mixed.visits)
    assert "Moved" not in mixed.table("exclusions")["reason"].tolist()


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ({"column": "diagnosys"}, "Did you mean 'diagnosis'"),
        ({"column": "diagnosis", "levels": ["a", "B"]}, "Did you mean 'b'"),
        ({"levels": ["a", "b"]}, "needs group.column"),
        ({"sessions": ["pre", "post"]}, "'pre', which nobody has"),
    ],
)
def test_wrong_names_are_refused(mixed, group, message):
    with pytest.raises(InputError, match=message):
        load_cohort(mixed.study(group=group), mixed.visits, imaging=True)


def test_sessions_are_averaged_or_differenced_and_never_independent(tmp_path):
    fitted, mask = Fitted(tmp_path), EVERYWHERE.copy()
    mask[0, 0, 1] = False
    fitted.add("01", {"upe": 1}, session="pre")
    fitted.add("01", {"upe": 4}, session="post", mask=mask)
    fitted.add("02", {"upe": 7}, session="pre")
    with pytest.raises(InputError, match="sub-01 has several sessions"):
        load_cohort(fitted.study(), fitted.visits, imaging=True)

    def cohort(sessions):
        return load_cohort(fitted.study(group={"sessions": sessions}), fitted.visits, imaging=True)

    average = cohort("average")
    voxels = Elements(average.space, EVERYWHERE)
    means = np.vstack([average.read_person(who, ["upe"], voxels) for who in ("sub-01", "sub-02")])
    np.testing.assert_array_equal(means[:, :2], [[2.5, np.nan], [7, 7]])
    change = cohort(["post", "ses-pre"])
    assert change.ids_with("upe") == ["sub-01"]
    assert change.read_person("sub-01", ["upe"], voxels)[0, 0] == 3
    assert (
        change.read_person("sub-01", ["upe"], Elements(change.space, mask), "variance")[0, 0] == 1
    )
    left_out = list_exclusions(change.study, fitted.visits, imaging=True)
    assert "needs both sessions" in left_out["reason"].item()


def test_a_participant_on_another_grid_is_named(tmp_path):
    fitted = Fitted(tmp_path)
    fitted.add("01", {"upe": 1}, grid=Grid((5, 5, 5), np.eye(4)))
    fitted.add("02", {"upe": 1})
    fitted.add("03", {"upe": 1})
    with pytest.raises(InputError, match=r"sub-01_.* is on another voxel grid"):
        _ = load_cohort(fitted.study(), fitted.visits, imaging=True).space
