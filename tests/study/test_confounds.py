"""Confound strategies, censoring, and the timing in sidecars."""

import json

import numpy as np
import pytest
from nilearn.signal import create_cosine_drift

from pstop.api.inputs import read_confounds
from pstop.errors import InputError
from pstop.study import confounds
from pstop.study.metadata import read_timing
from pstop.study.settings import ConfoundSettings
from pstop.study.study import Run
from tests.study.helpers import MOTION, motion_table, write


@pytest.fixture
def read(tmp_path):
    def written_and_read(table, **strategy):
        return read_confounds(write(tmp_path / "c.tsv", table), repetition_time=2, **strategy)

    return written_and_read


def with_noise(*names):
    noise = np.random.default_rng(1).normal(size=(len(names), 100))
    return motion_table(100).assign(**dict(zip(names, noise, strict=True)))


@pytest.mark.parametrize(("motion", "n"), [(0, 0), ("rotations", 3), (6, 6), (12, 12), (24, 24)])
def test_motion_terms(read, motion, n):
    regressors = read(motion_table(100), motion=motion, drift="linear").regressors
    assert regressors.shape == (100, n + 1)
    assert np.diff(regressors["linear_drift"], 2) == pytest.approx(0)


def test_old_names_give_the_same_regressors(read):
    old = motion_table(100).set_axis(["X", "Y", "Z", "RotX", "RotY", "RotZ"], axis=1)
    assert read(old).regressors.equals(read(motion_table(100)).regressors)


@pytest.mark.parametrize("n_volumes", [45, 100, 184])
def test_cosines_are_those_of_nilearn(read, n_volumes):
    own = read(motion_table(n_volumes)).regressors.filter(like="cosine").to_numpy()
    assert own == pytest.approx(create_cosine_drift(1 / 128, 2.0 * np.arange(n_volumes))[:, :-1])


def test_only_the_first_row_of_a_derivative_may_be_missing(read):
    table = motion_table(100)
    table["rot_x_derivative1"] = table["rot_x"].diff()
    assert read(table).regressors["rot_x_derivative1"][0] == 0
    table.loc[7, "rot_x_derivative1"] = np.nan
    with pytest.raises(InputError, match="line 9: rot_x_derivative1 is n/a"):
        read(table)


def test_one_row_short_gives_both_counts(tmp_path):
    path = write(tmp_path / "c.tsv", motion_table(99))
    with pytest.raises(InputError, match=r"99 rows.*100 volumes"):
        confounds.read_confounds(path, ConfoundSettings(), n_volumes=100, repetition_time=2)


def test_censoring(read):
    table = motion_table(100).assign(non_steady_state_outlier00=np.eye(100)[0])
    table.loc[40:, "trans_x"] += 1
    table.loc[60:, "rot_z"] += 0.02  # 1 mm on a 50 mm sphere
    assert list(np.flatnonzero(read(table).censored)) == [0, 40, 60]
    assert not read(table, censor_fd=False, censor_non_steady=False).censored.any()


def test_fewer_components_than_asked_for_come_with_fmripreps_cosines(read):
    names = ["a_comp_cor_00", "a_comp_cor_01", "a_comp_cor_02", "cosine00"]
    table = with_noise(*names, "w_comp_cor_00")
    result = read(table, motion=0, acompcor=5)
    assert result.regressors.to_numpy() == pytest.approx(table[names].to_numpy())
    assert "the 3 that exist were used" in result.notes[0]


def test_only_the_sidecar_tells_the_masks_of_old_components(read, tmp_path):
    masks = {f"a_comp_cor_{i:02d}": {"Mask": ["CSF", "WM", "combined"][i // 3]} for i in range(9)}
    options = {"motion": 0, "acompcor": 2}
    with pytest.raises(InputError, match="which mask"):
        read(with_noise(*masks), **options)
    (tmp_path / "c.json").write_text(json.dumps(masks))
    for mask, numbers in (("combined", [6, 7]), ("separate", [0, 1, 3, 4])):
        chosen = read(with_noise(*masks), acompcor_mask=mask, **options).regressors
        assert list(chosen.filter(like="comp")) == [f"a_comp_cor_{i:02d}" for i in numbers]


def test_named_columns(read):
    table = with_noise("csf", "white_matter", "aroma_motion_01", "aroma_motion_02")
    columns = ["csf", "aroma_*", "motion_outlier*"]
    chosen = read(table, motion=6, drift="none", columns=columns).regressors
    assert list(chosen) == [*MOTION, "csf", "aroma_motion_01", "aroma_motion_02"]
    with pytest.raises(InputError, match="Did you mean 'white_matter'"):
        read(table, columns=["white_mater"])


def timing(folder, *sidecars):
    paths = [folder / f"{index}.json" for index in range(len(sidecars))]
    for path, text in zip(paths, sidecars, strict=True):
        path.write_text(text)
    return read_timing(Run("1", sidecars=tuple(paths)))


def test_the_nearest_sidecar_wins_and_delay_time_is_no_offset(tmp_path):
    first = '{"RepetitionTime": 3, "DelayTime": 1, "StartTime": 0}'
    merged = timing(tmp_path, first, '\ufeff{"RepetitionTime": 2}')
    assert (merged.repetition_time, merged.start_time, merged.notes) == (2, 0, ())
    assert timing(tmp_path, '{"RepetitionTime": 2}', '{"StartTime": 0.97}').start_time == 0.97


@pytest.mark.parametrize(
    ("more", "middle"),
    [
        ('"SliceTimingCorrected": false', 1),
        ('"SliceTiming": [0, 1.5, 0.5, 1]', 0.75),
        ('"SliceTiming": [0, 1500, 500]', 1),
        ('"DelayTime": 0.8', 0.6),
    ],
)
def test_without_a_start_time_a_volume_is_modelled_at_its_middle(tmp_path, more, middle):
    read = timing(tmp_path, f'{{"RepetitionTime": 2, {more}}}')
    assert read.start_time == pytest.approx(middle)
    assert "no StartTime" in read.notes[0]
    assert f"the middle of its acquisition, {middle:g} s in" in read.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"RepetitionTime": 2000}', "seconds"),
        ('{"RepetitionTime": NaN}', "seconds"),
        ('{"RepetitionTime": 2,}', "0.json is not valid JSON"),
        ("{}", "No sidecar gives a RepetitionTime"),
    ],
)
def test_bad_sidecars(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        timing(tmp_path, text)
