"""Presets and settings files."""

import pytest

from pstop.config.load import load_settings, presets
from pstop.config.settings import Settings
from pstop.errors import InputError


def toml(folder, text, name="settings.toml"):
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(text.encode())
    return folder / name


def test_presets():
    assert set(presets()) >= {"default", "harle2015", "harle2016"}
    assert load_settings(["default"]) == load_settings() == Settings()
    assert load_settings(["harle2016"]).learner.alpha == 0.5


def test_a_later_file_wins_key_by_key_but_replaces_rules_and_regions(tmp_path):
    first = "learner = { alpha = 0.1, prior_mean = 0.3 }\nrois.a.center = [0, 0, 0]\n"
    first += "events.outcomes = { go = { code = 0 }, stop_error = { code = 1 } }"
    second = "learner.alpha = 0.2\nrois.b.center = [1, 1, 1]\n"
    second += "events.outcomes = { any_stop = { code = 1 }, go = { code = 0 } }"
    settings = load_settings([toml(tmp_path, first), toml(tmp_path, second, "second.toml")])
    assert (settings.learner.alpha, settings.learner.prior_mean) == (0.2, 0.3)
    assert list(settings.rois) == ["b"]
    assert list(settings.events.outcomes) == ["any_stop", "go"]
    assert Settings.model_validate_json(settings.model_dump_json()) == settings


def test_paths_start_from_the_file_that_names_them(tmp_path):
    first = toml(tmp_path / "lab", 'rois.caudate.mask = "masks/c.nii.gz"\ngroup.column = "site"')
    second = toml(tmp_path / "mine", 'learner.plugin = "learner.py"')
    settings = load_settings([first, second])
    assert settings.rois["caudate"].mask == tmp_path / "lab/masks/c.nii.gz"
    assert settings.learner.plugin == tmp_path / "mine/learner.py"
    assert settings.group.column == "site"


def test_a_file_saved_on_windows(tmp_path):
    assert (
        load_settings([toml(tmp_path, "\ufeff[learner]\r\nalpha = 0.5 \r\n")]).learner.alpha == 0.5
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[learner]\nalhpa = 0.5", "unknown setting `learner.alhpa`. Did you mean 'alpha'"),
        ("[lerner]\nalpha = 0.5", "Did you mean 'learner'"),
        ("[groups]\ncolumn = 'x'", "Did you mean 'group'"),
        ("[group]\ncovariate = ['x']", "Did you mean 'covariates'"),
        ("[group.learner]\nalpha = 0.5", r"Write \[learner\] as a table of its own"),
        ("alpha = 0.5", r"belongs under \[learner\]"),
        ("rois.a = { center = [0, 0, 0], raduis = 4 }", "Did you mean 'radius'"),
        ('events.response_time = { column = "rt", units = "s" }', "Did you mean 'unit'"),
        ('events.response_time = { unit = "s" }', "needs `column`"),
        ("group.voxel_p = 3.0", "`group.voxel_p` has 3.0, but should be a probability"),
        ("learner.alpha = nan", "finite"),
        ("learner.alpha = 0,5", "with a point"),
        ("learner.carry_over = True", "lower case"),
        ("group.column = \u201csex\u201d", "straight quotes"),
        ("group.column = sex", "in quotes"),
        ('group.covariates = "age"', "square brackets"),
        ("exclude.participants = [7]", "text in quotes"),
        ('group.mask = "C:\\Users\\mask.nii"', "use /"),
        ("confounds = { acompcor = 5, high_pass = 100 }", "fMRIPrep's own cosines"),
    ],
)
def test_faults_name_their_file_and_fix(tmp_path, text, message):
    path = toml(tmp_path, text)
    with pytest.raises(InputError, match=message) as refusal:
        load_settings(["default", path])
    assert str(refusal.value).startswith(str(path))


def test_an_unknown_preset():
    with pytest.raises(InputError, match="Did you mean 'harle2016'"):
        load_settings(["harle216"])
