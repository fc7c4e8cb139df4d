import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.datasets import load_mni152_template

from pstop.analyses.simulation.images import build_head
from pstop.analyses.simulation.settings import SimulateSettings
from pstop.api.simulation import simulate_study
from pstop.errors import InputError
from pstop.spaces.volume.template import read_template
from pstop.study.simulated import is_simulated
from tests.analyses.simulation.helpers import read_truth, tiny_settings, tiny_study


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def first_image(bids_dir):
    return nib.load(min(bids_dir.rglob("*_bold.nii.gz")))


def test_the_finest_grid_is_that_of_fmriprep():
    head = build_head(SimulateSettings(voxel_size=2, effects={}))
    assert head.grid.shape == (97, 115, 97)
    assert list(head.grid.affine[:3, 3]) == [-96.5, -132.5, -78.5]
    assert 230_000 < head.mask.sum() < 240_000


def test_the_template_is_the_one_that_nilearn_loads():
    volume, grid = read_template()
    expected = load_mni152_template(resolution=1)
    np.testing.assert_allclose(grid.affine, expected.affine)
    np.testing.assert_allclose(volume[::5] / 255, expected.get_fdata()[::5], atol=1e-6)


def test_a_seed_gives_the_same_bytes_on_any_number_of_cores(tmp_path):
    for name, n_cpus, seed in (("a", 1, 0), ("b", 2, 0), ("c", 1, 1)):
        simulate_study(tmp_path / name, tiny_settings(participants=3, seed=seed), n_cpus=n_cpus)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert (
        first_image(tmp_path / "a").get_fdata() != first_image(tmp_path / "c").get_fdata()
    ).any()
    assert is_simulated(tmp_path / "a")
    assert not is_simulated(tmp_path, None)


def test_scaled_integers_hold_the_same_signal(tmp_path):
    floats, integers = (
        first_image(tiny_study(tmp_path / dtype, participants=1, dtype=dtype, repetition_time=0.7))
        for dtype in ("float32", "int16")
    )
    assert integers.get_data_dtype() == np.int16
    assert integers.dataobj.slope != 1
    assert integers.header.get_zooms()[3] == pytest.approx(0.7)
    np.testing.assert_allclose(integers.get_fdata(), floats.get_fdata(), atol=0.063)


def test_groups_and_the_outcome_scale_the_effect(tmp_path):
    effect = {"center": (0, 0, 0), "upe": 2, "group_gains": (1, 0.5), "outcome_gain": 2}
    effects = {"spot": effect | {"gain_sd": 0}}
    tiny_study(tmp_path, participants=12, groups=["b", "a", "c"], outcome="ill", effects=effects)
    people = pd.read_csv(tmp_path / "participants.tsv", sep="\t")
    truth = read_truth(tmp_path).query("contrast == 'upe'").merge(people)
    assert (pd.crosstab(people["group"], people["ill"]) == 2).all(axis=None)
    gains = np.where(truth["group"] == "b", 1, 0.5) + 2 * (truth["ill"] == "yes")
    np.testing.assert_allclose(truth["value"], 2 * gains)
    record = json.loads((tmp_path / "derivatives/truth/settings.json").read_text())
    assert record["groups"] == ["b", "a", "c"]


def test_existing_data_is_never_overwritten(tmp_path):
    (tmp_path / "participants.tsv").write_text("mine")
    with pytest.raises(InputError, match="not an empty folder"):
        tiny_study(tmp_path)
    assert list(contents(tmp_path).values()) == [b"mine"]


@pytest.mark.parametrize(
    ("simulate", "message"),
    [
        ({"effects": {"far": {"center": (300, 0, 0)}}}, "effects.far.center"),
        ({"outcome": "age"}, "simulate.outcome"),
        ({"group_column": "participant_id"}, "simulate.group_column"),
    ],
)
def test_a_refused_simulation_leaves_nothing_behind(tmp_path, simulate, message):
    with pytest.raises(InputError, match=message):
        tiny_study(tmp_path, **simulate)
    assert not list(tmp_path.iterdir())


def test_a_source_is_copied_and_left_unchanged(tmp_path):
    source = tiny_study(tmp_path / "source", participants=4, sessions=["a", "b"])
    before = contents(source)
    truth = simulate_study(tmp_path / "copy", tiny_settings(participants=2, seed=5), source=source)
    assert contents(source) == before
    copied = {p: text for p, text in contents(tmp_path / "copy").items() if "func" in p.parts}
    tables = [path for path in copied if path.suffix == ".tsv"]
    assert len(tables) == 8
    assert all(copied[path] == before[path] for path in tables)
    assert set(truth["participant_id"]) == {"sub-01", "sub-03"}
    with pytest.raises(InputError, match="inside the source"):
        simulate_study(source / "derivatives" / "new", source=source)
    with pytest.raises(InputError, match="Did you mean 'group'"):
        simulate_study(
            tmp_path / "bad", tiny_settings(participants=2, group_column="grop"), source=source
        )


def test_real_events_without_confounds_get_motion_and_keep_their_credit(tmp_path, shared_data):
    settings = tiny_settings(participants=6, group_column="diagnosis", groups=["CONTROL"])
    simulate_study(tmp_path, settings, source=shared_data / "events" / "ds000030")
    assert pd.read_csv(tmp_path / "participants.tsv", sep="\t")["diagnosis"].nunique() > 2
    confounds = pd.read_csv(min(tmp_path.rglob("*_timeseries.tsv")), sep="\t")
    assert len(confounds) == first_image(tmp_path).shape[3] > 170
    assert json.loads((tmp_path / "dataset_description.json").read_text())["Authors"]


def test_a_source_lends_only_the_columns_that_the_settings_name(tmp_path):
    source = tiny_study(tmp_path / "source", participants=2)
    people = pd.read_csv(source / "participants.tsv", sep="\t")
    people.assign(Site="north", address="3 Elm Lane").to_csv(
        source / "participants.tsv", sep="\t", index=False
    )
    settings = tiny_settings(participants=2)
    group = settings.group.model_copy(update={"covariates": ("site",)})
    simulate_study(tmp_path / "copy", settings.model_copy(update={"group": group}), source=source)
    copied = pd.read_csv(tmp_path / "copy/participants.tsv", sep="\t")
    assert list(copied) == ["participant_id", "group", "Site"]
